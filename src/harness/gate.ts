// The path of every tool call. `CallGate` admits it and queues it in its lane. `PendingCall` then asks decide.ts
// what may happen, and waits for a turn or for a person (holding.ts) until sending.ts may run the tool.
import { setTimeout as sleep } from "node:timers/promises";
import type { Hold, Tick } from "../core/approval";
import {
  behindUnknown,
  hasTrait,
  leavesQuestions,
  type Call,
  type Caller,
  type CallResult,
  type Forecast,
  type Gate,
  type Lookahead,
  type ScriptPlan,
} from "../core/call";
import type { Wanted } from "../core/ledger";
import { errorMessage, showJson } from "../core/text";
import type { Tool } from "../core/tool";
import { findCall } from "../core/view";
import { digest } from "../system/ids";
import { unlessAborted, untilAborted } from "../system/waiting";
import { admit, decide, wantedFor, type Ruling } from "./decide";
import {
  askGuards,
  askToSave,
  describeCall,
  inGuardsTurn,
  isDescribedOtherwise,
  type Description,
  type GuardedCall,
} from "./guards";
import type { Batches } from "./holding";
import type { LanePlace, Lanes } from "./lanes";
import { fingerprint } from "./ledger";
import type { LedgerNotes } from "./ledger-notes";
import {
  assess,
  declined,
  givenAgain,
  leftWaiting,
  notRun,
  risksOf,
  stoppedBeforeSending,
  useEdit,
  withRemarks,
  type Grounds,
  type Proposal,
} from "./proposal";
import { assessCall } from "./reads";
import { describeUnused, forecastRows, leftWorkUndone, loadFor, ScriptReview, setbackOf } from "./reviews";
import { send, type SendingParts } from "./sending";

const pollMs = 50;
/** With nobody there, a write waits this long for a team's ledger to come back. */
const outageMs = 10_000;

const missedEarlierRun =
  "The team's ledger could not be read when this script began, so it has missed an earlier run. Nothing was sent. Run it again.";

interface GateParts extends SendingParts {
  lanes: Lanes;
  batches: Batches;
  notes: LedgerNotes;
  /** Whether somebody is there to mend a faulty configuration. */
  isAttended(): boolean;
}

interface PendingCallOptions {
  gate: Gate;
  call: Call;
  proposal: Proposal;
  place: LanePlace;
  /** The review of the script that made this call, if one did. */
  review?: ScriptReview;
}

/** Undefined means that the call has waited for something, and needs a new ruling. */
type ResultOrRetry = Promise<CallResult | undefined | void>;

/** Every call, whoever makes it, enters here. */
export class CallGate implements Gate {
  readonly #parts: GateParts;
  /** The latest open write for each run, tool and arguments. */
  readonly #openWrites = new Map<string, { proposal: Proposal; result: Promise<CallResult> }>();
  readonly #reviews = new WeakMap<Lookahead, ScriptReview>();
  readonly #pending = new Set<PendingCall>();

  constructor(parts: GateParts) {
    this.#parts = parts;
  }

  available(caller: Caller): Tool[] {
    return this.#parts.registry.available(caller, this.#parts.policy().rules);
  }

  find(name: string, caller: Caller): Tool | undefined {
    return this.#parts.registry.findFor(name, caller, this.#parts.policy().rules);
  }

  isRead({ tool: name, args }: Pick<Call, "tool" | "args">, caller: Caller): boolean {
    const tool = this.#parts.registry.find(name);
    return tool !== undefined && assessCall(this.#parts, tool, args, caller).effect === "read";
  }

  async forecast(plan: ScriptPlan, caller: Caller): Promise<Forecast[]> {
    await loadFor(this.#parts, plan, caller);
    return forecastRows(this.#parts, plan, caller).map(({ row: _row, ...forecast }) => forecast);
  }

  async call(call: Call, caller: Caller): Promise<CallResult> {
    const { id, tool, args, isReplay: again } = call;
    const { run, parent } = caller;
    run.emit({
      type: "call-asked",
      call: id,
      tool,
      worker: this.#parts.registry.find(tool)?.worker,
      args,
      parent,
      again,
    });
    const ended = await this.#admitAndQueue(call, caller).catch((error: unknown) =>
      notRun(undefined, `Holdfast could not check this call: ${errorMessage(error)}`),
    );
    const result = parent ? ended : this.#conclude(call, caller, ended);
    await untilAborted(this.#parts.secrets.upToDate(), caller.signal);
    this.#parts.notes.noteEnd(call, this.#parts.registry.find(tool), caller, result, this);
    run.emit({ type: "call-ended", call: id, result: this.#parts.records.forChat(result, caller) });
    return result;
  }

  isAtRest(run: string, call?: string): boolean {
    const open = [...this.#pending].filter(
      ({ id, caller }) => caller.run.id === run && (!call || id === call || caller.script?.call === call),
    );
    const parents = new Set(open.map(({ caller }) => caller.parent));
    return (
      open.length > 0 && open.every((each) => (each.isRunningScript ? parents.has(each.id) : each.isWaiting))
    );
  }

  /** Uses up the holds of an outermost call that has ended, or leaves them for whoever takes it up again. */
  #conclude({ id, tool, args }: Call, caller: Caller, result: CallResult): CallResult {
    const { questions, registry } = this.#parts;
    const hasLeft = leavesQuestions(caller);
    const wasWaiting =
      result.outcome === "not-run" && !result.declinedBy && (result.verdict ?? "HOLD") === "HOLD";
    try {
      const ended = hasLeft && wasWaiting && questions.holdOf(caller.run.id) ? leftWaiting(result) : result;
      questions.conclude(caller, id, {
        isLeft: ended.resumable === true && (hasLeft || !caller.signal.aborted),
        setback: caller.signal.aborted ? undefined : setbackOf(caller.run, id, ended.outcome === "done"),
        isDone: ended.outcome === "done",
        script:
          ended.verdict === "RUN" && registry.find(tool)?.makesCalls
            ? fingerprint(tool, findCall(caller.run.view, id)?.args ?? args)
            : undefined,
      });
      return ended;
    } catch {
      // The call's result must not be lost over this. The ledger keeps an approval from being spent twice.
      return result;
    }
  }

  /** Nothing may be awaited before `lanes.take`: calls run in the order in which they take their places. */
  async #admitAndQueue(call: Call, caller: Caller): Promise<CallResult> {
    const { records, lanes, ledger } = this.#parts;
    const recorded = call.isReplay ? records.replay(caller.run.chat, call.id) : undefined;
    if (recorded) return recorded;
    const admission = admit(this.#parts, call, caller);
    if (admission.kind === "refuse") return admission.result;

    const { proposal, dropped } = admission;
    const place = lanes.take(proposal);
    let result: CallResult | undefined;
    try {
      result = await this.#afterIdenticalWrite(proposal, place, () => this.#complete(call, proposal, place));
    } finally {
      place.leave(result?.outcome ?? "not-run");
    }
    if (
      proposal.tool.makesCalls &&
      !caller.script &&
      result.outcome === "done" &&
      !leftWorkUndone(caller.run, call.id)
    )
      await ledger.finishScript(fingerprint(proposal.tool.name, proposal.args));
    const remarks = dropped.map((key) => `"${key}" is not an argument of this tool, and was dropped.`);
    return withRemarks(
      result,
      proposal.tool.makesCalls ? describeUnused(ledger, caller.run, call.id) : remarks,
    );
  }

  /** A write that is asked for twice at once waits for the first, and is declined with it unless a script asked. */
  #afterIdenticalWrite(
    proposal: Proposal,
    place: LanePlace,
    complete: () => Promise<CallResult>,
  ): Promise<CallResult> {
    const { tool, args, caller, assessment } = proposal;
    if (assessment.effect !== "irreversible") return complete();
    const key = `${caller.run.id} ${fingerprint(tool.name, args)}`;
    const identical = this.#openWrites.get(key);
    const result =
      identical?.result.then((earlier) => {
        if (earlier.declinedBy && !caller.script) return earlier;
        // A person has replaced these very arguments, so no grant may send them.
        if (digest(identical.proposal.args) !== digest(args))
          proposal.marks = { isTicked: false, isTouched: true };
        return place.turn().then(complete);
      }) ?? complete();
    this.#openWrites.set(key, { proposal, result });
    return result.finally(() => this.#openWrites.get(key)?.result === result && this.#openWrites.delete(key));
  }

  #complete(call: Call, proposal: Proposal, place: LanePlace): Promise<CallResult> {
    const { script, run } = proposal.caller;
    const review = script && (this.#reviews.get(script) ?? new ScriptReview(this.#parts, this, script, run));
    if (review) this.#reviews.set(script, review);
    const claims = this.#parts.budgets.claimsOf(run);
    proposal.claim = { claims, call: call.id };
    const pending = new PendingCall(this.#parts, { gate: this, call, proposal, place, review });
    this.#pending.add(pending);
    return pending.complete().finally(() => {
      this.#pending.delete(pending);
      review?.release(proposal);
      // It set part of a budget aside and was not sent, so a held call may now fit.
      if (claims.end(call.id) && !place.signal.aborted) this.#parts.questions.reconsider();
    });
  }
}

/** One admitted call on its way to the tool. After every wait, `decide` is asked again what may happen to it. */
class PendingCall {
  readonly id: string;
  readonly caller: Caller;
  isRunningScript = false;
  readonly #parts: GateParts;
  readonly #options: PendingCallOptions;
  #wasHeld = false;
  #hasAskedReview = false;
  #hasLookedBack = false;
  #isWaiting = false;
  #lastNotice?: string;
  #outageSince?: number;
  /** What the person was told when they gave an approval that no longer counts for that reason. */
  #describedBefore?: string;

  constructor(parts: GateParts, options: PendingCallOptions) {
    this.#parts = parts;
    this.#options = options;
    this.id = options.call.id;
    this.caller = options.proposal.caller;
  }

  /** For a person, or for its turn. */
  get isWaiting(): boolean {
    return this.#isWaiting && !this.#options.review?.isPlanning;
  }

  async complete(): Promise<CallResult> {
    const { place, proposal, review } = this.#options;
    const mayBeShared = proposal.tool.worker !== undefined || proposal.tool.makesCalls;
    if (mayBeShared && this.#parts.ledger.team.store()) await this.#prepareForTeam();
    while (!place.signal.aborted) {
      proposal.caution = review?.cautionFor(proposal);
      const ruling = decide(this.#parts, proposal);
      // It keeps the place that it took as a write. One that a person is still editing may yet be a write.
      const { tool, assessment, isRead, marks } = proposal;
      if (
        tool.worker &&
        assessment.effect === "read" &&
        !isRead &&
        (ruling.kind === "send" || !marks.isTouched)
      ) {
        proposal.isRead = true;
        continue;
      }
      const result = await this.#actOn(ruling);
      if (!result) continue;
      if (!proposal.askedArgs) return result;
      return withRemarks(result, [
        `The user changed the arguments to ${showJson(proposal.args)} before approving.`,
      ]);
    }
    return notRun(
      this.#wasHeld ? "HOLD" : undefined,
      proposal.caller.signal.aborted ? stoppedBeforeSending : behindUnknown,
    );
  }

  /** All of a reply's writes wait for this together, so that they are asked about together. */
  #prepareForTeam(): Promise<void> {
    const { ledger, batches, secrets } = this.#parts;
    const { call, place, proposal } = this.#options;
    const { tool, isRead, caller } = proposal;
    const ready = Promise.all([
      tool.worker && !isRead ? ledger.team.load(wantedFor(this.#parts, proposal)) : undefined,
      // What the team is told can never be masked afterwards.
      caller.parent ? undefined : secrets.upToDate(),
    ]);
    return untilAborted(isRead ? ready : batches.together(call.batch, ready), place.signal);
  }

  async #actOn(ruling: Ruling): ResultOrRetry {
    const { lanes, repeats, records } = this.#parts;
    const { place, proposal, review } = this.#options;
    if (ruling.kind === "refuse") return ruling.result;
    if (ruling.kind === "await-configuration") {
      if (!this.#parts.isAttended()) return { ...notRun("DENY", ruling.fault), isOutage: true };
      return this.#waitFor("Calls wait until the configuration is valid again.");
    }
    if (ruling.kind === "await-ledger") return this.#awaitLedger(ruling.wanted);
    if (ruling.kind === "await-worker")
      return this.#waitFor(`Waiting for the worker "${proposal.tool.worker}" to start again.`);
    if (proposal.sharing && !proposal.isRead && this.#parts.questions.hasMissedEarlierRun(this.caller))
      return { ...notRun("DENY", missedEarlierRun), isOutage: true };
    // A repeat that a model insisted on looks like a slip again once its run is resumed.
    const maySeemSlip =
      ruling.kind === "duplicate" &&
      this.#options.call.isReplay &&
      this.caller.run.view.kind === "model" &&
      !review;
    if (!this.#hasLookedBack && (ruling.kind === "send" || ruling.kind === "hold" || maySeemSlip)) {
      const { marks } = proposal;
      const refusal = this.#lookBack();
      if (refusal) return refusal;
      if (proposal.marks !== marks) return this.#actOn(decide(this.#parts, proposal));
    }
    const awaitsReview = ruling.kind === "send" && !this.#hasAskedReview && review?.hasRowFor(proposal);
    proposal.claim?.claims.set(this.id, ruling.kind === "send" && !awaitsReview ? ruling.charges : undefined);
    // If a script's review listed this write, the person's answer there counts, even if a rule now allows it.
    if (awaitsReview) return this.#useReviewAnswer(review!);
    // A person can be asked at once, unless earlier calls may yet change the diff.
    if (ruling.kind === "hold" && (place.hasTurn || !ruling.grounds.change))
      return this.#hold(ruling.grounds);
    // Even a seeming duplicate waits for its turn: once a queued "off" has run, a second "on" is a new write.
    if (!place.hasTurn) return this.#whileWaiting(place.turn());
    if (ruling.kind === "await-identical") {
      const { tool, id } = ruling.entry;
      return this.#waitFor(
        `The same call to ${tool} is being sent elsewhere (ledger entry ${id}). Waiting for its outcome.`,
      );
    }
    if (ruling.kind === "futile") return notRun("REJECT", ruling.why);
    if (ruling.kind === "duplicate") {
      const recorded = await unlessAborted(records.fetch(ruling.entry), place.signal);
      if (!recorded) return this.#awaitLedger({});
      repeats.noteGivenAgain(ruling.entry, proposal.caller);
      return givenAgain(recorded, proposal.caller);
    }
    if (!proposal.approval) this.#parts.questions.withdrawEarlier(proposal, this.id);
    this.isRunningScript = proposal.tool.makesCalls === true;
    return lanes.occupy(place, () => this.#checkAndSend()).finally(() => (this.isRunningScript = false));
  }

  /** A person may have answered or marked this very call before, for a run that has ended since. */
  #lookBack(): CallResult | undefined {
    const { call, proposal, review } = this.#options;
    this.#hasLookedBack = true;
    if (hasTrait(proposal.caller, "onlyReads") || review?.hasRowFor(proposal)) return undefined;
    const tick = this.#parts.questions.meetAgain(proposal, call.id);
    return tick && this.#applyAnswer(tick);
  }

  async #whileWaiting<Value>(wait: Promise<Value>): Promise<Value> {
    this.#isWaiting = true;
    return wait.finally(() => (this.#isWaiting = false));
  }

  async #awaitLedger(wanted: Wanted): ResultOrRetry {
    const { team } = this.#parts.ledger;
    await untilAborted(team.load(wanted), this.#options.place.signal);
    const { state, problem, since = 0 } = team.status() ?? {};
    if (problem === undefined) return undefined;
    this.#outageSince ??= since;
    if (state === "unusable" || (!this.#parts.isAttended() && Date.now() > this.#outageSince + outageMs))
      return { ...notRun("DENY", `${problem} Nothing was sent.`), isOutage: true };
    return this.#waitFor("The team's ledger is unreachable. Writes wait until it is back.");
  }

  /** Sleeps briefly, and tells the user why unless that has just been said. */
  #waitFor(text: string): ResultOrRetry {
    if (this.#lastNotice !== text) this.#options.proposal.caller.run.emit({ type: "notice", text });
    this.#lastNotice = text;
    return sleep(pollMs);
  }

  async #hold(grounds: Grounds): ResultOrRetry {
    const { call, place, proposal, review } = this.#options;
    const { run } = proposal.caller;
    if (hasTrait(proposal.caller, "onlyReads"))
      return notRun("HOLD", `This read needs approval. ${grounds.reasons.join(" ")}`);
    // Guards go first, so that nobody is asked about a call that one rejects. They are skipped here while an
    // earlier write is queued, since it may change what they read. They always run before sending.
    const isForReview = (): boolean =>
      !this.#hasAskedReview && (!proposal.isRead || review?.hasRowFor(proposal) === true);
    const check = this.#checkAndDescribe(!place.followsWrite(), !(review && isForReview()));
    const { rejection, ...described } = await this.#parts.batches.together(call.batch, check);
    if (rejection ?? place.signal.aborted) return this.#unlessConfigurationIsFaulty(rejection);

    // The calls beside this one may have claimed part of a budget meanwhile, or given it back.
    if (this.#parts.policy().budgets.length > 0) {
      const ruling = decide(this.#parts, proposal);
      if (ruling.kind !== "hold") return undefined;
      grounds = ruling.grounds;
    }
    this.#wasHeld = true;
    // The call is asked about again, so an earlier approval must no longer count.
    if (proposal.approval) this.#parts.questions.close([proposal.approval.id]);
    proposal.approval = undefined;
    if (review && isForReview()) return this.#useReviewAnswer(review, grounds);
    const isCurrent = (hold: Hold): boolean => {
      const ruling = decide(this.#parts, proposal);
      if (ruling.kind === "await-ledger") this.#parts.ledger.team.loadSoon(ruling.wanted);
      if (ruling.kind.startsWith("await")) return true;
      return ruling.kind === "hold" && digest({ ...hold, ...ruling.grounds }) === digest(hold);
    };
    const [answered] = this.#parts.questions.ask(
      [
        {
          proposal,
          grounds: { ...grounds, ...described },
          place: { call: call.id, batch: call.batch },
          signal: place.signal,
          isCurrent,
        },
      ],
      ([hold]) => hold && run.emit({ type: "call-held", call: call.id, hold }),
    );
    const tick = await this.#whileWaiting(answered!);
    const refusal = tick && this.#applyAnswer(tick);
    if (!refusal) run.emit({ type: "call-released", call: call.id, args: proposal.args });
    return refusal;
  }

  async #useReviewAnswer(review: ScriptReview, grounds?: Grounds): ResultOrRetry {
    const { place, proposal } = this.#options;
    this.#hasAskedReview = true;
    const tick = await this.#whileWaiting(review.tickFor(proposal, grounds, place.signal));
    return tick && this.#applyAnswer(tick);
  }

  #applyAnswer({ hold, answer, answeredAt, approver }: Tick): CallResult | undefined {
    if (answer.kind !== "approve") return declined(answer, hold.reasons);
    const { proposal } = this.#options;
    proposal.approval = { ...hold, answeredAt, approver };
    proposal.marks = { isTicked: true, isTouched: false };
    // A question that was asked again after an edit is about the edited arguments.
    const args = answer.args ?? hold.args;
    if (digest(args) === digest(proposal.args)) return undefined;
    const asShown = assess(proposal.tool, hold.args, proposal.caller);
    const edited = assess(proposal.tool, args, proposal.caller);
    useEdit(proposal, args);
    // The person wrote these arguments, so the approval also covers their diff and their risks, but not a file
    // that has changed, or a risk that has arisen, since they were asked.
    const isStale = hold.changeDigest !== undefined && hold.changeDigest !== digest(asShown.change);
    const hasNewRisk = risksOf(asShown).some((risk) => !hold.reasons.includes(risk));
    if (!isStale) proposal.approval.changeDigest = edited.change && digest(edited.change);
    if (!hasNewRisk) proposal.approval.reasons = [...hold.reasons, ...risksOf(edited)];
    return undefined;
  }

  #guarded(): GuardedCall {
    const { gate, call, place, proposal } = this.#options;
    return { guards: this.#parts.policy().guards, gate, proposal, call: call.id, signal: place.signal };
  }

  async #checkAndDescribe(
    checks: boolean,
    describes: boolean,
  ): Promise<Description & { rejection?: CallResult }> {
    const rejection = checks ? await askGuards(this.#guarded()) : undefined;
    if (rejection ?? !describes) return { rejection };
    const described = await describeCall(this.#guarded());
    if (this.#describedBefore === undefined) return described;
    const before = `(when you approved it: ${this.#describedBefore})`;
    return { ...described, description: `${described.description ?? "No longer described"} ${before}` };
  }

  /** A guard cannot read while the configuration is faulty, so it is asked again afterwards. */
  #unlessConfigurationIsFaulty(rejection: CallResult | undefined): CallResult | undefined {
    return this.#parts.policy().fault ? undefined : rejection;
  }

  /** The yes was for another description. One that failed only for a stop or a faulty configuration is tried again. */
  #dropApproval(): undefined {
    const { proposal, place } = this.#options;
    if (!proposal.approval || place.signal.aborted || this.#parts.policy().fault) return undefined;
    this.#describedBefore =
      proposal.approval.description?.replace(/ \(when you approved it: .*\)$/, "") ?? "not described";
    this.#parts.questions.close([proposal.approval.id]);
    proposal.approval = undefined;
    return undefined;
  }

  #checkAndSend(): Promise<CallResult | undefined> {
    const { review } = this.#options;
    const guarded = this.#guarded();
    return inGuardsTurn(this.#parts.ledger, guarded, async (hasTurn) => {
      const rejection = await askGuards(guarded);
      if (rejection) return this.#unlessConfigurationIsFaulty(rejection);
      if (await isDescribedOtherwise(guarded)) return this.#dropApproval();
      const saving = await askToSave(guarded);
      if (saving.rejection) return this.#unlessConfigurationIsFaulty(saving.rejection);
      return send(this.#parts, {
        callId: this.id,
        script: review?.script,
        saved: saving.saved,
        hasTurn,
        ...guarded,
      });
    });
  }
}
