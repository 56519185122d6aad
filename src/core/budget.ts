import { count } from "./text";

/** Amounts are added as whole numbers of units this many places behind the point. */
const places = 24;

/** What a rule may let through unasked. Without `of`, it counts calls. */
export interface BudgetTerms {
  of?: string;
  max: number;
  per: "run" | "hour" | "day";
}

/** How much of a budget is gone. */
export interface BudgetUse extends BudgetTerms {
  spent: number;
  left: number;
}

/** Such as "200 a day" or "5 calls a run". */
export function describeBudget({ of, max, per }: BudgetTerms): string {
  return `${of ? max : count(max, "call")} ${per === "hour" ? "an" : "a"} ${per}`;
}

/** Such as "180 of 200 spent in the last day, 20 left". */
export function describeUse({ of, max, per, spent, left }: BudgetUse): string {
  const when = per === "run" ? "this run" : `the last ${per}`;
  return `${spent} of ${of ? max : count(max, "call")} spent in ${when}, ${left} left`;
}

/** A fraction counts as the decimal of its first 15 digits, so that 0.1 + 0.2 and 0.1 * 3.0 are both 0.3. */
export function toUnits(amount: number): bigint {
  const [digits = "", exponent] = amount.toExponential(Number.isInteger(amount) ? 16 : 14).split("e");
  const whole = BigInt(digits.replace(".", ""));
  const shift = Number(exponent) + places - (digits.length - 2);
  if (shift >= 0) return whole * 10n ** BigInt(shift);
  // Rounded up, so that no amount is small enough to be free.
  const divisor = 10n ** BigInt(-shift);
  return (whole + divisor - 1n) / divisor;
}

export function fromUnits(units: bigint): number {
  return Number(`${units}e-${places}`);
}
