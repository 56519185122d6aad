// What rules with a budget have let through, and whether one more write fits. The ledger is the only record of that.
import { describeUse, fromUnits, toUnits, type BudgetUse } from "../core/budget";
import type { Caller, Run } from "../core/call";
import { matchesGlob } from "../core/glob";
import type { Budget } from "../core/policy";
import { errorMessage } from "../core/text";
import type { Args, Tool } from "../core/tool";
import { Claims, type Charges } from "./claims";
import { wasSent, type Entry, type LedgerMark } from "./entries";
import { fingerprint, type Ledger } from "./ledger";
import { originOf, type Proposal } from "./proposal";
import { agentRemembersMs } from "./repeats";
import { judge, matchesAnyName } from "./rules";

const windowsMs = { hour: 3_600_000, day: 86_400_000 };

/** What the budgets say of one write. */
export interface Costing {
  /** Why a person must be asked. */
  reasons: string[];
  charges?: Charges;
  /** The budget that is nearest to its end, once this write is counted. */
  use?: BudgetUse;
}

export class Budgets {
  readonly #ledger: Ledger;
  readonly #ofWindows = new Map<string, Tally>();
  readonly #ofRuns = new WeakMap<Run, Map<string, Tally>>();
  readonly #claims = new WeakMap<Run, Claims>();
  /** A question's words must not change as the calls that it counted leave, or it would be asked anew. */
  readonly #countedOthers = new WeakSet<Proposal>();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  claimsOf(run: Run): Claims {
    if (!this.#claims.has(run)) this.#claims.set(run, new Claims());
    return this.#claims.get(run)!;
  }

  /** The time from which the budgets count, or those that cover this tool. Undefined if none goes by time. */
  countFrom(budgets: Budget[], tool?: Tool): number | undefined {
    const windows = budgets.flatMap(({ rule, terms: { per } }) =>
      per === "run" || (tool && !matchesAnyName(rule.tool, tool)) ? [] : windowsMs[per],
    );
    return windows.length > 0 ? Date.now() - Math.max(...windows) : undefined;
  }

  /** As of the ledger's last refresh. Only under its lock is the answer final. */
  cost(budgets: Budget[], proposal: Proposal): Costing {
    const { tool, args, caller, assessment, claim } = proposal;
    const costing: Costing = { reasons: [] };
    for (const budget of proposal.isRead ? [] : budgets) {
      const { rule, key, terms } = budget;
      if (!matchesAnyName(rule.tool, tool)) continue;
      const charges = (costing.charges ??= {});
      charges[key] ??= 0;
      // A budget tightens, so it covers whatever the same rule would deny, such as any spelling of a path.
      if (!judge([{ ...rule, action: "deny" }], tool, args, assessment).deny) continue;
      const named = `the budget of the rule at ${rule.source.detail}`;
      const amount = amountOf(budget, args);
      if (typeof amount === "string") {
        costing.reasons.push(`This cannot be counted against ${named}: ${amount}`);
        continue;
      }
      charges[key] = amount;
      const claimed = claim?.claims.before(claim.call, key) ?? 0n;
      if (claimed > 0n) this.#countedOthers.add(proposal);
      const before = this.#spent(budget, caller) + claimed;
      const after = before + toUnits(amount);
      if (after > toUnits(terms.max)) {
        const others = this.#countedOthers.has(proposal) ? ", counting the calls that go with this one" : "";
        costing.reasons.push(`This would pass ${named}: ${describeUse(useOf(budget, before))}${others}.`);
      }
      const use = useOf(budget, after);
      if (!costing.use || use.left * costing.use.max < costing.use.left * use.max) costing.use = use;
    }
    costing.reasons = [...new Set(costing.reasons)];
    return costing;
  }

  /** A line for each budget that outlasts a run. It may hold foreign text. */
  describe(budgets: Budget[]): string[] {
    this.#ledger.refresh();
    return budgets.flatMap((budget) => {
      const { rule, terms } = budget;
      if (terms.per === "run") return [];
      const use = useOf(budget, this.#spentInWindow(budget, windowsMs[terms.per]));
      return `The budget for ${rule.tool} (${rule.source.detail}): ${describeUse(use)}.`;
    });
  }

  #spent(budget: Budget, caller: Caller): bigint {
    const { per } = budget.terms;
    return per === "run" ? this.#spentInRun(budget, caller) : this.#spentInWindow(budget, windowsMs[per]);
  }

  #spentInWindow(budget: Budget, windowMs: number): bigint {
    const tally = tallyIn(this.#ofWindows, `${budget.key} ${windowMs}`, (entry) =>
      // An old entry comes up again when it is settled.
      entry.at < Date.now() - windowMs ? 0 : chargeOf(budget, entry),
    );
    const from = Date.now() - windowMs;
    tally.catchUp(this.#ledger, from);
    tally.dropBefore(from);
    return tally.sum;
  }

  /** Neither running a parked script anew nor reconnecting an agent fills the budget again. */
  #spentInRun(budget: Budget, { run, script }: Caller): bigint {
    const { print, since = Infinity } = script?.earlier ?? {};
    const { startedAt, agent } = run.view;
    const origin = originOf(run);
    const agentSince = agent === undefined ? Infinity : startedAt - agentRemembersMs;
    const isIts = (entry: Entry): boolean =>
      entry.run === run.id ||
      (entry.origin === origin &&
        this.#ledger.team.isOwn(entry) &&
        (entry.at >= agentSince || (entry.at >= since && entry.script === print)));
    const tallies = this.#ofRuns.get(run) ?? new Map<string, Tally>();
    this.#ofRuns.set(run, tallies);
    const tally = tallyIn(tallies, `${budget.key} ${print} ${since}`, (entry) =>
      isIts(entry) ? chargeOf(budget, entry) : 0,
    );
    tally.catchUp(this.#ledger, Math.min(startedAt, since, agentSince));
    return tally.sum;
  }
}

/** A running sum over the ledger's recent entries, which looks at each only when it is new or has changed. */
class Tally {
  sum = 0n;
  readonly #chargeOf: (entry: Entry) => number;
  /** Oldest first. */
  readonly #counted = new Map<Entry, bigint>();
  #mark?: LedgerMark;

  constructor(charge: (entry: Entry) => number) {
    this.#chargeOf = charge;
  }

  catchUp(ledger: Ledger, from: number): void {
    const { entries, mark, isAnew } = ledger.recent(from, this.#mark);
    this.#mark = mark;
    if (isAnew) this.dropBefore(Infinity);
    for (const entry of entries) {
      const charge = this.#chargeOf(entry);
      if (charge === 0) continue;
      // A write that failed, or whose outcome is unknown, may have taken effect.
      const units = wasSent(entry) ? toUnits(charge) : 0n;
      this.sum += units - (this.#counted.get(entry) ?? 0n);
      this.#counted.set(entry, units);
    }
  }

  dropBefore(time: number): void {
    for (const [entry, units] of this.#counted) {
      if (entry.at >= time) return;
      this.sum -= units;
      this.#counted.delete(entry);
    }
  }
}

function tallyIn(tallies: Map<string, Tally>, name: string, charge: (entry: Entry) => number): Tally {
  if (!tallies.has(name)) tallies.set(name, new Tally(charge));
  return tallies.get(name)!;
}

/** An entry notes its charges, since its arguments may be masked. One from before the rule is judged now. */
function chargeOf(budget: Budget, entry: Entry): number {
  const { rule, key } = budget;
  const { tool, args, authority, charges = {} } = entry;
  if (authority.by === "person") return 0;
  if (charges[key] !== undefined) return charges[key];
  if (!matchesGlob(rule.tool, tool)) return 0;
  const measured = amountOf(budget, args);
  const amount = typeof measured === "number" ? measured : 0;
  if (fingerprint(tool, args) === entry.fingerprint) return didMatch(budget, args) ? amount : 0;
  // These are not the arguments that were sent, so the worst is assumed.
  return budget.measure ? Math.max(amount, ...Object.values(charges)) : amount;
}

function didMatch({ rule: { when, command } }: Budget, args: Args): boolean {
  try {
    return (!command || String(args.command).includes(command)) && (when?.(args) ?? true);
  } catch {
    return false;
  }
}

/** The amount, or a sentence on why there is none. */
function amountOf({ measure, terms: { of } }: Budget, args: Args): number | string {
  try {
    const value = measure ? measure(args) : 1;
    if (typeof value === "string") return `${of} is text, not a number. "of" can convert it with double().`;
    if (typeof value !== "number" || !Number.isFinite(value)) return `${of} is not a number.`;
    return value < 0 ? `${of} is negative.` : value;
  } catch (error) {
    return errorMessage(error);
  }
}

function useOf({ terms }: Budget, spent: bigint): BudgetUse {
  const left = toUnits(terms.max) - spent;
  return { ...terms, spent: fromUnits(spent), left: left > 0n ? fromUnits(left) : 0 };
}
