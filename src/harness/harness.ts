import type { Hold } from "../core/approval";
import type { Gate } from "../core/call";
import type { Secrets } from "../core/masker";
import { joined, memoize } from "../core/memoize";
import type { Policy, Rule } from "../core/policy";
import type { Tool } from "../core/tool";
import type { WorkerStatus } from "../core/worker";
import { Approvals } from "./approvals";
import { Budgets } from "./budgets";
import { CallGate } from "./gate";
import { Grants } from "./grants";
import { Batches } from "./holding";
import { KeptWrites } from "./kept-writes";
import { Lanes } from "./lanes";
import { Ledger } from "./ledger";
import { LedgerNotes } from "./ledger-notes";
import { readResultTool, Records, Results } from "./records";
import { Registry } from "./registry";
import { OtherWorkspaces, Repeats } from "./repeats";
import type { TeamOptions } from "./team/team";

export interface HarnessOptions {
  /** The workspace's state folder. */
  folder: string;
  /** The same array until a tool changes. */
  tools: () => Tool[];
  workers: () => WorkerStatus[];
  /** See `Bridge.startingAt`. */
  startingAt: (worker: string) => string | undefined;
  policy: () => Policy;
  secrets: Secrets;
  /** Globs from `--approve`. */
  approve: string[];
  askedFrom: Hold["askedFrom"];
  /** How many bytes of the ledger may lie outside its index. */
  longestTail?: number;
}

/** Puts the gate together from its parts, and exposes those that a person deals with. */
export class Harness {
  readonly gate: Gate;
  readonly registry: Registry;
  readonly approvals: Approvals;
  readonly ledger: Ledger;
  readonly notes: LedgerNotes;
  readonly others: OtherWorkspaces;
  readonly grants: Grants;
  readonly records: Records;
  readonly kept: KeptWrites;
  /** A line on how much is spent of each budget that outlasts a run. */
  readonly describeBudgets: () => Promise<string[]>;
  readonly tools: () => Tool[];
  /** With nobody there to mend a faulty configuration, calls are denied and do not wait for that. */
  isAttended = true;

  constructor(options: HarnessOptions) {
    const { folder, tools, workers, policy: configured, secrets, approve, askedFrom, longestTail } = options;
    const approved = approve.map((tool): Rule => ({
      tool,
      action: "allow",
      source: { by: "--approve", detail: tool },
    }));
    const withApproved = memoize((current: Policy) => ({
      ...current,
      rules: [...current.rules, ...approved],
    }));
    const policy = (): Policy => withApproved(configured());
    const results = new Results(folder);
    const ownTools = [readResultTool(results)];
    this.tools = joined(() => [tools(), ownTools]);
    const registry = (this.registry = new Registry(this.tools, workers));
    const team: TeamOptions = {
      configured,
      secrets,
      resultOf: (entry) => this.records.toShare(entry),
      holdIds: () => this.approvals.sharedIds(),
    };
    this.ledger = new Ledger(folder, { team, longestTail });
    this.grants = new Grants(folder, registry);
    this.notes = new LedgerNotes(folder, secrets);
    const { ledger, notes, grants } = this;
    const addressOf = (tool: string): string | undefined => registry.find(tool)?.workerAddress;
    const approvals = (this.approvals = new Approvals(folder, grants, secrets, {
      ledger,
      notes,
      askedFrom,
      addressOf,
    }));
    const { questions } = approvals;
    const records = (this.records = new Records(ledger, results, secrets, questions));
    const lanes = new Lanes(() => configured().maxParallel);
    const others = (this.others = new OtherWorkspaces(folder));
    const repeats = new Repeats(ledger, others);
    const budgets = new Budgets(ledger);
    this.describeBudgets = async () => {
      await ledger.team.load({ since: budgets.countFrom(policy().budgets) });
      return ledger.team.status()?.problem ? [] : budgets.describe(policy().budgets);
    };
    this.kept = new KeptWrites(folder, ledger, () => configured().guards);
    this.gate = new CallGate({
      policy,
      budgets,
      registry,
      startingAt: options.startingAt,
      repeats,
      grants,
      questions,
      lanes,
      batches: new Batches(),
      ledger,
      notes,
      others,
      secrets,
      records,
      kept: this.kept,
      isAttended: () => this.isAttended,
    });
    for (const { changed } of [ledger, grants]) changed.on(() => approvals.reconsider());
  }

  refresh(): void {
    this.approvals.refresh();
    this.ledger.refresh();
    this.grants.refresh();
    this.kept.tidy();
  }

  /** Waits for what is on its way to a team's ledger. */
  async close(): Promise<void> {
    if (this.ledger.team.isOpen) await this.ledger.team.close(this.approvals.finish());
    this.approvals.close();
    this.ledger.close();
    this.notes.close();
    this.grants.close();
  }
}
