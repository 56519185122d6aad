import type { Usage } from "../../core/model";

/** Dollars for a million tokens, with the cache kept for five minutes. */
type Price = Omit<Usage, "costUsd">;

/** List prices of December 2026. The API reports none, so a model that is missing here has no cost. */
const prices = new Map<string, { usual: Price; long?: Price }>([
  ["claude-fable-5-2", { usual: { input: 8, output: 40, cacheWrite: 10, cacheRead: 0.2 } }],
  ["claude-opus-5-6", { usual: { input: 4, output: 20, cacheWrite: 5, cacheRead: 0.2 } }],
  ["claude-sonnet-5-6", { usual: { input: 2, output: 10, cacheWrite: 2.5, cacheRead: 0.1 } }],
  [
    "claude-haiku-5-5",
    {
      usual: { input: 0.1, output: 0.5, cacheWrite: 0.125, cacheRead: 0.01 },
      long: { input: 0.5, output: 2.5, cacheWrite: 0.625, cacheRead: 0.05 },
    },
  ],
]);

const longPromptTokens = 100_000;

export function withCost(model: string, usage: Usage): Usage {
  const listed = prices.get(model.replace(/-\d{8}$/, ""));
  if (!listed) return usage;
  const isLong = usage.input + usage.cacheWrite + usage.cacheRead > longPromptTokens;
  const price = (isLong && listed.long) || listed.usual;
  const kinds = Object.keys(price) as (keyof Price)[];
  return { ...usage, costUsd: kinds.reduce((sum, kind) => sum + usage[kind] * price[kind], 0) / 1e6 };
}
