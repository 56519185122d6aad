// How tokens and cost are put into a few words.
import { addSpend, describeCost, type Spend } from "../core/model";
import type { ChatView } from "../core/view";
import type { Excerpt } from "./protocol";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function chatSpend({ view, otherSpend }: Excerpt): Spend {
  return view.runs.reduce((sum, { spend }) => addSpend(sum, spend), otherSpend);
}

export function tokensSent({ input, cacheWrite, cacheRead }: Spend): number {
  return input + cacheWrite + cacheRead;
}

export function showShare(part: number, whole: number): string {
  return `${whole > 0 ? Math.round((100 * part) / whole) : 0}%`;
}

/** Such as "12.4K tokens · 80% cached · about $0.02". */
export function describeSpend(spend: Spend): string {
  const cached = spend.cacheRead > 0 && `${showShare(spend.cacheRead, tokensSent(spend))} cached`;
  const tokens = `${compact.format(tokensSent(spend) + spend.output)} tokens`;
  return [tokens, cached, describeCost(spend)].filter(Boolean).join(" · ");
}

export function describeContext({ used, window }: NonNullable<ChatView["context"]>): string {
  return `${compact.format(used)}${window ? ` of ${compact.format(window)}` : ""} tokens in context`;
}
