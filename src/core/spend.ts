import type { Usage } from "./model";

/** What some requests used, added up. */
export interface Spend extends Required<Usage> {
  requests: number;
  /** Requests whose price is not known. `costUsd` leaves them out. */
  unpriced: number;
}

export const noSpend: Spend = {
  requests: 0,
  unpriced: 0,
  input: 0,
  cacheWrite: 0,
  cacheRead: 0,
  output: 0,
  costUsd: 0,
};

export function toSpend({ costUsd, ...tokens }: Usage): Spend {
  return { ...tokens, requests: 1, unpriced: costUsd === undefined ? 1 : 0, costUsd: costUsd ?? 0 };
}

export function addSpend(a: Spend, b: Spend): Spend {
  const sum = { ...a };
  for (const key of Object.keys(noSpend) as (keyof Spend)[]) sum[key] += b[key];
  return sum;
}

export function describeCost({ requests, unpriced, costUsd }: Spend): string {
  if (unpriced > 0 && unpriced === requests) return "price unknown";
  const dollars = costUsd > 0 && costUsd < 0.01 ? "under $0.01" : `about $${costUsd.toFixed(2)}`;
  return unpriced > 0 ? `${dollars}, plus requests whose price is unknown` : dollars;
}
