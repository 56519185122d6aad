import type { Hold, Tick } from "../core/approval";
import type { Caller, Forecast, Gate, Lookahead, Run, ScriptPlan } from "../core/call";
import { count, errorMessage, listFirst, shorten, showJson } from "../core/text";
import { resultText } from "../core/tool";
import { callsOf, findCall } from "../core/view";
import { newId } from "../system/ids";
import { untilAborted } from "../system/waiting";
import { admit, decide, hasMoved, wantedFor, type Ruling, type RulingParts } from "./decide";
import { wasSent } from "./entries";
import { describeRows } from "./guards";
import type { Question, Questions, Setback } from "./holding";
import { fingerprint, type Ledger } from "./ledger";
import type { Grounds, Proposal } from "./proposal";

const unusedNamed = 10;

export interface AskingParts extends RulingParts {
  questions: Questions;
}

/** A planned write that would be held. */
interface PlannedRow {
  proposal: Proposal;
  grounds: Grounds;
  print: string;
  repeatsRow?: boolean;
  stopsScript?: boolean;
}

/** One running script's review: its coming writes are asked about together, and each tick serves one call. */
export class ScriptReview {
  /** A fingerprint of the script's name and input. */
  readonly script: string;
  readonly #parts: AskingParts;
  readonly #gate: Gate;
  readonly #script: Lookahead;
  readonly #run: Run;
  /** Ticks whose call has not ended, each with the call that has taken it. */
  readonly #ticks = new Map<Tick, { print: string; takenBy?: Proposal }>();
  /** Calls that are held and have no tick. */
  readonly #waiting = new Map<Proposal, Grounds>();
  /** The writes that a person has been shown, and the tools of those that they declined. */
  readonly #shown = new Set<string>();
  readonly #declinedTools = new Set<string>();
  #asking?: Promise<void>;
  /** The look-ahead is under way, so the list is not yet known. */
  isPlanning = false;

  constructor(parts: AskingParts, gate: Gate, script: Lookahead, run: Run) {
    this.#gate = gate;
    this.#parts = parts;
    this.#script = script;
    this.#run = run;
    const { tool = "", args = {} } = findCall(run.view, script.call) ?? {};
    this.script = fingerprint(tool, args);
    this.#keep(unspentTicks(parts.ledger, run, script.call));
    if (script.earlier)
      for (const each of parts.questions.declinedTools(run, this.script)) this.#declinedTools.add(each);
  }

  hasRowFor({ tool, args }: Proposal): boolean {
    return this.#shown.size > 0 && this.#shown.has(fingerprint(tool.name, args));
  }

  /** Why no grant may cover this write: it may be a declined row whose arguments came out differently in the real run. */
  cautionFor(proposal: Proposal): string | undefined {
    if (!this.#declinedTools.has(proposal.tool.name) || this.hasRowFor(proposal)) return undefined;
    return "You declined one of this script's calls to this tool, and this one was not in that list.";
  }

  /**
   * The person's answer for this call. Undefined if it should be asked about alone, or was stopped. Without
   * `grounds`, no new review is opened.
   */
  async tickFor(
    proposal: Proposal,
    grounds: Grounds | undefined,
    signal: AbortSignal,
  ): Promise<Tick | undefined> {
    if (grounds) this.#waiting.set(proposal, grounds);
    try {
      while (this.#asking && !signal.aborted) await untilAborted(this.#asking, signal);
      const tick = signal.aborted ? undefined : this.#take(proposal);
      if (tick ?? (signal.aborted || !grounds)) return tick;
      this.#asking = this.#ask(proposal.caller).finally(() => (this.#asking = undefined));
      await untilAborted(this.#asking, signal);
      return this.#take(proposal);
    } finally {
      this.#waiting.delete(proposal);
    }
  }

  release(proposal: Proposal): void {
    for (const [tick, { takenBy }] of this.#ticks) if (takenBy === proposal) this.#ticks.delete(tick);
  }

  #take(proposal: Proposal): Tick | undefined {
    const { tool, args } = proposal;
    const wanted = fingerprint(tool.name, args);
    for (const [tick, state] of this.#ticks) {
      // These are dropped together, so that one new review asks about them all.
      if (tick.answer.kind === "approve" && tick.hold.tool === tool.name && hasMoved(tick.hold, tool)) {
        this.#ticks.delete(tick);
        continue;
      }
      if (state.print !== wanted || state.takenBy) continue;
      state.takenBy = proposal;
      return tick;
    }
    return undefined;
  }

  #keep(ticks: Tick[]): void {
    for (const tick of ticks) {
      const { hold, answer } = tick;
      const print = fingerprint(hold.tool, hold.args);
      this.#ticks.set(tick, { print });
      this.#shown.add(print);
      if (answer.kind === "decline") this.#declinedTools.add(hold.tool);
    }
  }

  async #ask(caller: Caller): Promise<void> {
    this.isPlanning = true;
    const plan = await this.#script
      .plan()
      .catch((error: unknown): ScriptPlan => ({ writes: [], cutShort: errorMessage(error) }));
    await loadFor(this.#parts, plan, { ...caller, mayUse: () => true });
    this.isPlanning = false;
    const rows = this.#unanswered(plan, caller);
    if (caller.signal.aborted || (rows.length <= 1 && !plan.cutShort)) return;
    const { call } = this.#script;
    const about = { guards: this.#parts.policy().guards, gate: this.#gate, call, signal: caller.signal };
    this.isPlanning = true;
    const described = await describeRows(
      rows.map(({ proposal }) => proposal),
      about,
    );
    this.isPlanning = false;
    if (caller.signal.aborted) return;
    const batch = newId();
    const questions = rows.map(({ proposal, grounds, print, repeatsRow, stopsScript }): Question => {
      this.#shown.add(print);
      const place = { call, batch, planned: { cutShort: plan.cutShort, repeatsRow, stopsScript } };
      // A row stays open even if its reasons change, since the real call is ruled on again.
      const isCurrent = ({ team }: Hold): boolean => {
        const ruling = decideAndClaim(this.#parts, proposal);
        if (ruling.kind === "await-ledger") this.#parts.ledger.team.loadSoon(ruling.wanted);
        return ruling.kind === "hold" ? ruling.grounds.team === team : ruling.kind.startsWith("await");
      };
      return {
        proposal,
        grounds: { ...grounds, ...described.get(proposal) },
        place,
        signal: caller.signal,
        isCurrent,
      };
    });
    const answers = this.#parts.questions.ask(questions, (holds) =>
      this.#run.emit({ type: "plan-held", call, holds }),
    );
    // A decline is stored at once. Otherwise a crash could lose it, and a grant given in the same review
    // would send the write.
    const early: Tick[] = [];
    const stored = new Set<Tick>();
    const storeEarly = (): void => {
      const ticks = early.splice(0);
      for (const tick of ticks) stored.add(tick);
      if (ticks.length > 0) this.#run.emit({ type: "plan-answered", call, ticks, isPartial: true });
    };
    const answered = await Promise.all(
      answers.map(async (answer): Promise<Tick[]> => {
        const tick = await answer;
        if (tick?.answer.kind === "decline" && early.push(tick) === 1) setImmediate(storeEarly);
        return tick ? [tick] : [];
      }),
    );
    early.length = 0;
    const ticks = answered.flat();
    this.#run.emit({ type: "plan-answered", call, ticks: ticks.filter((tick) => !stored.has(tick)) });
    this.#keep(ticks);
  }

  /** The plan's held writes, with any waiting call that the plan missed, less those that have a tick. */
  #unanswered(plan: ScriptPlan, caller: Caller): PlannedRow[] {
    // The script's allowed writes have gone on leaving while the plan was made.
    const left = new Set(
      this.#parts.ledger.ofChat(this.#run.chat).flatMap((entry) => (wasSent(entry) ? entry.call : [])),
    );
    const writes = plan.writes.filter(({ id = "" }) => !left.has(id));
    // Planned writes may come from nested scripts with other lists of tools, so `mayUse` is checked only on
    // the real call.
    const planned = forecastRows(this.#parts, { writes }, { ...caller, mayUse: () => true }).flatMap(
      ({ row }) => row ?? [],
    );
    const known = new Set(planned.map(({ print }) => print));
    const missed = [...this.#waiting]
      .map(([proposal, grounds]) => ({
        proposal,
        grounds,
        print: fingerprint(proposal.tool.name, proposal.args),
      }))
      .filter(
        ({ print, proposal }) => !known.has(print) && decideAndClaim(this.#parts, proposal).kind !== "send",
      );
    const answered = Array.from(this.#ticks.values(), ({ print }) => print);
    return [...missed, ...planned].filter(({ print }) => {
      const index = answered.indexOf(print);
      if (index >= 0) answered.splice(index, 1);
      return index < 0;
    });
  }
}

/** The ledger, not the chat, says which ticks are spent, so that a crash can neither lose nor double one. */
function unspentTicks(ledger: Ledger, run: Run, call: string): Tick[] {
  const ticks = findCall(run.view, call)?.ticks ?? [];
  if (ticks.length === 0) return ticks;
  const spent = new Set(ledger.ofChat(run.chat).map(({ authority }) => authority.tick));
  // A read is in no ledger.
  for (const { authority, entry } of callsOf(run.view)) if (!entry) spent.add(authority?.tick);
  return ticks.filter(({ hold }) => !spent.has(hold.id));
}

/** What to say when a script has ended without making every write that was approved. */
export function describeUnused(ledger: Ledger, run: Run, call: string): string[] {
  const unspent = unspentTicks(ledger, run, call).filter(({ answer }) => answer.kind === "approve");
  if (unspent.length === 0) return [];
  // A row whose tick went stale may have been approved again by itself.
  const alone = ledger
    .ofChat(run.chat)
    .filter((entry) => entry.call.startsWith(`${call}.`) && !entry.authority.tick);
  const made = new Set(alone.map((entry) => entry.fingerprint));
  const unused = unspent.filter(({ hold }) => !made.delete(fingerprint(hold.tool, hold.args)));
  if (unused.length === 0) return [];
  const named = unused.map(({ hold }) => `${hold.tool} ${shorten(showJson(hold.args), 200)}`);
  return [`${count(unused.length, "approved write")} not made: ${listFirst(named, unusedNamed)}.`];
}

/** Whether some call of a script failed or was declined, so that the user may well run the script again. */
export function leftWorkUndone(run: Run, call: string): boolean {
  // In plan mode none of its writes was sent.
  if (run.view.isPlan) return true;
  return callsOf(run.view).some(
    ({ id, entry, result }) =>
      id.startsWith(`${call}.`) &&
      (entry ? result?.outcome !== "done" : result?.isOutage === true || result?.declinedBy !== undefined),
  );
}

/** What kept a script that a person ran from its work: a worker that was down, caught or not, or a call that failed. */
export function setbackOf(run: Run, call: string, isDone: boolean): Setback | undefined {
  if (run.view.kind !== "call" || run.view.agent !== undefined) return undefined;
  const results = callsOf(run.view).flatMap(({ id, result, nests }) =>
    id.startsWith(`${call}.`) && result && !nests ? result : [],
  );
  if (results.some(({ isOutage }) => isOutage)) return "outage";
  return !isDone && results.some(({ outcome }) => outcome === "failed") ? "failure" : undefined;
}

/** A write that may go unasked sets its part of any budget aside, so that the next finds only the rest. */
function decideAndClaim(parts: RulingParts, proposal: Proposal): Ruling {
  const ruling = decide(parts, proposal);
  if (ruling.kind === "send") proposal.claim?.claims.set(proposal.claim.call, ruling.charges);
  return ruling;
}

/** Reads what a team's ledger has on a plan's writes, in one go. */
export async function loadFor(parts: RulingParts, { writes }: ScriptPlan, caller: Caller): Promise<void> {
  const { team } = parts.ledger;
  if (!team.store()) return;
  const admitted = writes.map((write) => admit(parts, write, caller));
  const wanted = admitted.flatMap((each) =>
    each.kind === "admit" && each.proposal.tool.worker ? wantedFor(parts, each.proposal) : [],
  );
  if (wanted.length > 0) await untilAborted(team.load(...wanted), caller.signal);
}

/** What the gate would say of each of a plan's writes, as things stand. */
export function forecastRows(
  parts: RulingParts,
  { writes }: ScriptPlan,
  caller: Caller,
): (Forecast & { row?: PlannedRow })[] {
  const prints = new Set<string>();
  const keys = new Set<string | undefined>();
  const claims = parts.budgets.claimsOf(caller.run).forForecast();
  return writes.map((write, index): Forecast & { row?: PlannedRow } => {
    const { tool, args, key, stopsScript } = write;
    const admission = admit(parts, write, { ...caller, undoing: write.undoing });
    const call = write.id ?? String(index);
    if (admission.kind === "admit") admission.proposal.claim = { claims, call };
    const ruling = admission.kind === "admit" ? decide(parts, admission.proposal) : admission;
    if (ruling.kind === "refuse")
      return { tool, args, verdict: ruling.result.verdict ?? "DENY", reasons: [resultText(ruling.result)] };
    if (ruling.kind === "await-configuration")
      return { tool, args, verdict: "HOLD", reasons: [ruling.fault] };
    if (ruling.kind === "await-ledger")
      return { tool, args, verdict: "DENY", reasons: [parts.ledger.team.status()?.problem ?? ""] };
    if (ruling.kind === "await-worker")
      return { tool, args, verdict: "HOLD", reasons: ["Its worker is starting."] };
    if (ruling.kind === "futile") return { tool, args, verdict: "REJECT", reasons: [ruling.why] };
    if (ruling.kind === "duplicate" || (key !== undefined && keys.has(key))) {
      return { tool, args, verdict: "DEDUP", reasons: ["A write with this key comes before it."] };
    }
    if (ruling.kind === "await-identical")
      return { tool, args, verdict: "HOLD", reasons: ["The same call is being sent now."] };

    const { proposal } = admission as Extract<typeof admission, { kind: "admit" }>;
    const print = fingerprint(tool, proposal.args);
    const repeatsRow = prints.has(print);
    prints.add(print);
    keys.add(key);
    const flag = repeatsRow ? ["This repeats an earlier write in this list."] : [];
    claims.set(call, ruling.kind === "send" ? ruling.charges : undefined);
    if (ruling.kind === "send") return { tool, args, verdict: "RUN", reasons: flag };
    const grounds = { ...ruling.grounds, reasons: [...flag, ...ruling.grounds.reasons] };
    return {
      tool,
      args,
      verdict: "HOLD",
      reasons: grounds.reasons,
      row: { proposal, grounds, print, repeatsRow, stopsScript },
    };
  });
}
