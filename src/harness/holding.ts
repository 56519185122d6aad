// The asking side of a hold. A question is a record in the store, so the same call finds it, or its answer, again
// after a crash, in a new command or on a served agent's retry. approvals.ts is the answering side.
import { approvalLastsMs, mayRepeat, type Hold, type Tick } from "../core/approval";
import { leavesQuestions, type Caller, type EarlierRun, type Run } from "../core/call";
import type { Emitter } from "../core/emitter";
import { errorMessage } from "../core/text";
import { findCall, isLedByModel } from "../core/view";
import { digest, newId } from "../system/ids";
import { isAlive, thisOwner } from "../system/owner";
import { defer, untilAborted } from "../system/waiting";
import type { HoldRecord, HoldStore } from "./hold-store";
import { fingerprint, type Ledger } from "./ledger";
import type { LedgerNotes } from "./ledger-notes";
import { originOf, requestOf, useEdit, type Grounds, type Proposal } from "./proposal";
import type { SharedHolds } from "./team/shared-holds";

/** A decline that nobody has come back for is forgotten after this. */
const declineLastsMs = 30 * approvalLastsMs;

export interface QuestionsOptions {
  store: HoldStore;
  shared: SharedHolds;
  /** See `Tool.workerAddress`. */
  addressOf: (tool: string) => string | undefined;
  ledger: Ledger;
  notes: LedgerNotes;
  changed: Emitter;
  askedFrom: Hold["askedFrom"];
}

export interface Question {
  proposal: Proposal;
  grounds: Grounds;
  place: Pick<Hold, "call" | "batch" | "planned">;
  signal: AbortSignal;
  /** False once a rule, a grant or the ledger has changed why the call is held. */
  isCurrent(hold: Hold): boolean;
}

export type Setback = "outage" | "failure";

interface CallEnding {
  /** It can be taken up again. */
  isLeft: boolean;
  isDone: boolean;
  /** After one, the script may still mean to ask what it did not ask this time. */
  setback?: Setback;
  /** Its fingerprint, if it is a script that ran. */
  script?: string;
}

interface Waiter extends Question {
  hold: Hold;
  /** No other call had asked this. */
  isFirstAsker: boolean;
  grantSaved?: Promise<void>;
  resolve(tick?: Tick): void;
}

/** The questions that this window or command line has put, and the answers that it is acting on. */
export class Questions {
  readonly #options: QuestionsOptions;
  readonly #store: HoldStore;
  readonly #self = `${thisOwner()}@${newId()}`;
  readonly #waiters = new Map<string, Waiter>();
  /** The records that a call here has met, each with that call's outermost one. No second call may meet them. */
  readonly #met = new Map<string, { run: string; call: string }>();
  readonly #claims = new Set<string>();
  /** For each run, its script that began while the team's ledger could not be read, and whether that is known to matter. */
  readonly #unconnected = new WeakMap<Run, { script: string; hasMissed: boolean }>();
  readonly #askedBefore = new WeakSet<Proposal>();
  /** For each batch that has been asked about in this turn of the event loop, whether it was open before. */
  readonly #wasOpen = new Map<string, boolean>();

  constructor(options: QuestionsOptions) {
    this.#options = options;
    this.#store = options.store;
  }

  awaited(): Hold[] {
    return [...this.#waiters.values()].flatMap(({ hold }) =>
      this.#store.get(hold.id)?.answer || this.#options.shared.isAnswerOnItsWay(hold.id) ? [] : hold,
    );
  }

  /**
   * Looks for what a person made of this call before. An answer is taken and given. An open question only
   * lends the call its ticks and edits, so that no rule or grant overrides them.
   */
  meetAgain(proposal: Proposal, call: string): Tick | undefined {
    this.#store.refresh();
    if (this.#store.isEmpty || !this.#find(proposal, call)) return undefined;
    return this.#store.transact(() => {
      const record = this.#find(proposal, call);
      if (!record) return undefined;
      proposal.wasAsked = true;
      const tick = this.#take(record, proposal.caller.run);
      if (tick) this.#noteMet(record.hold.id, proposal, call);
      else if (!record.answer) {
        proposal.marks = { ...record.marks };
        useEdit(proposal, record.hold.args);
      }
      return tick;
    });
  }

  /** The call goes ahead unasked, so an earlier question about it no longer stands. */
  withdrawEarlier(proposal: Proposal, call: string): void {
    const record = this.#store.isEmpty ? undefined : this.#find(proposal, call);
    if (record && !record.answer) this.close([record.hold.id]);
  }

  /**
   * Puts questions to a person, and tells `announce` of those that have no answer yet. Each gives undefined
   * if it is withdrawn, because its call stopped or its grounds changed.
   */
  ask(questions: Question[], announce: (holds: Hold[]) => void): Promise<Tick | undefined>[] {
    const { run, script } = questions.find(({ grounds }) => grounds.team)?.proposal.caller ?? {};
    if (run && script) this.#options.shared.shareClock(run.chat, script);
    const answers = this.#store.transact(() => {
      this.#closeLapsed();
      const found = questions.map(({ proposal, place }) => {
        const record = this.#find(proposal, place.call);
        if (record) this.#noteMet(record.hold.id, proposal, place.call);
        return record;
      });
      const joinsOthers = found.some((record) => record && !record.answer);
      const waiting = questions.map((question, at) => this.#put(question, found[at], joinsOthers));
      announce(waiting.flatMap(({ waiter: { hold } }) => (this.#store.get(hold.id)?.answer ? [] : hold)));
      return waiting;
    });
    this.update(answers.map(({ waiter }) => waiter.hold.id));
    this.#options.changed.fire();
    return answers.map(({ waiter, answered }) => this.#await(waiter, answered));
  }

  /** Passes on to waiting calls what has changed in these records. */
  update(ids: Iterable<string>): void {
    const waiters = [...ids].flatMap((id) => this.#waiters.get(id) ?? []);
    const settled = waiters.filter(({ hold, proposal }) => {
      const record = this.#store.get(hold.id);
      if (record) proposal.marks = record.marks;
      return !record || record.answer;
    });
    if (settled.length === 0) return;
    this.#store.transact(() => {
      for (const waiter of settled) this.#finishIfAnswered(waiter);
    });
  }

  /** Takes lapsed answers off the disk, since they have real arguments. */
  tidy(): void {
    if (this.#store.records().some((record) => record.answer && this.#hasLapsed(record)))
      this.#store.transact(() => this.#closeLapsed());
  }

  /** A call that waits while another process acts on its approval takes that over, should the process die. */
  takeAbandoned(): void {
    this.update([...this.#waiters.keys()].filter((id) => this.#store.get(id)?.answer));
  }

  reconsider(): void {
    if (this.#waiters.size === 0) return;
    this.#store.refresh();
    const isStale = (waiter: Waiter): boolean => !waiter.isCurrent(waiter.hold);
    const stale = [...this.#waiters.values()].filter(isStale);
    if (stale.length === 0) return;
    this.#store.transact(() => {
      for (const waiter of stale) {
        // An answer or a mark may have come from elsewhere meanwhile.
        waiter.proposal.marks = this.#store.get(waiter.hold.id)?.marks ?? waiter.proposal.marks;
        if (this.#finishIfAnswered(waiter) || !isStale(waiter)) continue;
        if (!this.#store.get(waiter.hold.id)?.answer)
          this.#store.write({ type: "closed", id: waiter.hold.id });
        this.#finish(waiter);
      }
    });
  }

  /** Nobody is here to ask. That is no answer, so an earlier question stays, unless its chat now goes on without it. */
  giveUp(id: string): boolean {
    const waiter = this.#waiters.get(id);
    if (!waiter) return false;
    this.#finish(waiter, { hold: waiter.hold, answer: { kind: "nobody-to-ask" } });
    if (waiter.isFirstAsker || waiter.hold.origin.startsWith("chat")) this.close([id]);
    else this.#options.changed.fire();
    return true;
  }

  isBeingWithdrawn(id: string): boolean {
    const waiter = this.#waiters.get(id);
    return waiter !== undefined && waiter.signal.aborted && !leavesQuestions(waiter.proposal.caller);
  }

  /** A call that was approved with a grant goes on only once that is saved, so that the next one is covered. */
  afterGrant(id: string, saved: Promise<void>, onFailure: (text: string) => void): void {
    const waiter = this.#waiters.get(id);
    const grantSaved = saved.catch((error: unknown) => {
      const text = `The grant could not be saved: ${errorMessage(error)}`;
      if (waiter) waiter.proposal.caller.run.emit({ type: "notice", text });
      else onFailure(text);
    });
    if (waiter) waiter.grantSaved = grantSaved;
  }

  /** The latest run of this script, from this origin, that has left questions or answers behind. */
  async earlierRun(run: Run, script: string): Promise<EarlierRun | undefined> {
    const { ledger, shared } = this.#options;
    this.#store.refresh();
    // Another process may have just spent the last of its answers.
    ledger.refresh();
    const latest = this.#ofScript(run, script).toSorted((a, b) => b.hold.askedAt - a.hold.askedAt)[0]?.hold;
    // Its earlier writes are gathered at its first write, and a file edit would not wait for the team's.
    if (latest?.script && ledger.team.status()?.state === "connected")
      await ledger.team.load({ script: latest.script });
    if ((ledger.team.status()?.state ?? "connected") === "connected") this.#unconnected.delete(run);
    else this.#unconnected.set(run, { script, hasMissed: latest !== undefined && latest.run !== run.id });
    if (!latest?.script) return undefined;
    const asked = latest.remoteHost ? shared.clockOf(latest.chat, latest.script.call) : undefined;
    const clock = await asked?.catch(() => void this.#unconnected.set(run, { script, hasMissed: true }));
    return { ...latest.script, chat: latest.chat, clock: latest.remoteHost && (clock ?? []) };
  }

  /**
   * Whether a script that began in an outage should have carried on an earlier run, whose writes it would now repeat.
   * Only for when the team's ledger is back.
   */
  hasMissedEarlierRun({ run, script }: Caller): boolean {
    const began = script && this.#unconnected.get(run);
    if (!began) return false;
    began.hasMissed ||= this.#ofScript(run, began.script).some(({ hold }) => hold.run !== run.id);
    if (!began.hasMissed) this.#unconnected.delete(run);
    return began.hasMissed;
  }

  /**
   * Says that this process is running a script for a person or an agent. Two that carried on the same earlier run would each
   * take some of its answers, and wait for the other's. Gives the release, or undefined if another has it.
   */
  async claim(run: Run, script: string, signal: AbortSignal): Promise<(() => void) | undefined> {
    const { team } = this.#options.ledger;
    const origin = originOf(run);
    if (team.store()) await untilAborted(team.load(), signal);
    // A chat has a lock of its own.
    if (origin.startsWith("chat:")) return () => {};
    const lock = lockOf(origin, script);
    const release = this.#store.tryLock(lock);
    if (!release) return undefined;
    const store = team.status()?.state === "connected" ? team.store() : undefined;
    // A machine that has died keeps its turn until its lease ends.
    const deadline = Date.now() + (store?.leaseMs ?? 0) * 1.1;
    const givesUp = (): boolean =>
      signal.aborted || Date.now() > deadline || this.#ofScript(run, script).length === 0;
    const turn = await store?.takeTurn(`${lock} ${team.member()?.login}`, givesUp, signal);
    if (store && !turn) {
      release();
      return undefined;
    }
    this.#claims.add(lock);
    return () => {
      this.#claims.delete(lock);
      turn?.release();
      release();
    };
  }

  /** The tools of which a person has declined a call in an earlier run of this script. */
  declinedTools(run: Run, script: string): string[] {
    const declined = this.#ofScript(run, script).filter(({ answer }) => answer?.kind === "decline");
    return declined.map(({ hold }) => hold.tool);
  }

  /** The hold of one of a run's calls, answered or not. */
  holdOf(run: string, call?: string): Hold | undefined {
    this.#store.refresh();
    const isIts = ({ hold }: HoldRecord): boolean => hold.run === run && (call ?? hold.call) === hold.call;
    return this.#store.records().find(isIts)?.hold;
  }

  /**
   * An outermost call has ended. If it can be taken up again, what it met is left for whoever does that.
   * Otherwise its questions and answers are used up.
   */
  conclude(caller: Caller, call: string, end: CallEnding): void {
    const { run } = caller;
    const met = new Set<string>();
    for (const [id, by] of this.#met) if (by.run === run.id && by.call === call) met.add(id);
    for (const id of met) this.#met.delete(id);
    // A script that failed before it reached any of them, as when its worker is down, has not spoilt them.
    const ofScript = end.script && (met.size > 0 || end.isDone) ? this.#ofScript(run, end.script) : [];
    if (ofScript.length === 0 && ![...met].some((id) => this.#store.get(id))) return;
    const startedAt = findCall(run.view, call)?.askedAt ?? 0;
    const isStillWanted = ({ hold, answer, answeredAt = Infinity }: HoldRecord): boolean => {
      if (met.has(hold.id) && answer?.kind !== "approve") return false;
      // A script that always fails must not be held to its earlier clock for as long as a decline lasts.
      const isRecent = hold.run !== run.id && answeredAt > Date.now() - approvalLastsMs;
      return end.setback === "outage" || isRecent;
    };
    const isCutShort = end.setback !== undefined && ofScript.some(isStillWanted);
    this.#store.transact(() => {
      const isOpen = (id: string): boolean =>
        this.#store.get(id) !== undefined && !this.#store.get(id)?.answer;
      const goesOn = end.isLeft || isCutShort || [...met].some(isOpen);
      const stays = ({ hold, answer }: HoldRecord): boolean => {
        if (this.#options.ledger.hasSpent(hold.id)) return false;
        // A question stays if the script may still ask it, or another run has asked it since.
        if (!answer) return met.has(hold.id) || isCutShort || hold.askedAt > startedAt;
        // Stop takes approvals back, but the next run must still find an earlier one's declines.
        return goesOn || (answer.kind === "decline" && caller.signal.aborted && hold.run !== run.id);
      };
      for (const id of new Set([...met, ...ofScript.map(({ hold }) => hold.id)])) {
        const record = this.#store.get(id);
        if (!record || (record.takenBy !== this.#self && this.#isTaken(record.takenBy))) continue;
        if (!stays(record)) this.#store.write({ type: "closed", id });
        else if (record.takenBy) this.#store.write({ type: "taken", id, takenBy: "" });
      }
    });
  }

  /** The chat has gone on to something else, or been deleted. What a command or a served agent asked stays. */
  forget(chat: string): void {
    this.#store.refresh();
    const isIts = ({ origin, askedFrom, chat: its }: Hold): boolean =>
      its === chat && (origin.startsWith("chat") || (askedFrom === "window" && !origin.startsWith("agent")));
    const ids = this.#store.records().flatMap(({ hold }) => (isIts(hold) ? hold.id : []));
    if (ids.length > 0) this.close(ids);
  }

  close(ids: string[]): void {
    this.#store.transact(() => {
      for (const id of ids) this.#store.write({ type: "closed", id });
    });
  }

  #find(proposal: Proposal, call: string): HoldRecord | undefined {
    const unmet = this.#store
      .withPrint(printOf(proposal))
      // Any member can store any print, and a record lends its arguments to the call that meets it.
      .filter(({ hold }) => !this.#met.has(hold.id) && this.#options.shared.isOwn(hold))
      .filter((record) => !this.#isUsedUp(record));
    // In a chat, a call that is taken up again has the same id, which tells it from an identical one beside it.
    const own = unmet.find(({ hold }) => hold.call === call && hold.run === proposal.caller.run.id);
    const found = own ?? unmet.find(({ answer }) => answer) ?? unmet[0];
    return found && withRealArgs(found, proposal);
  }

  #ofScript(run: Run, script: string): HoldRecord[] {
    if (this.#store.isEmpty) return [];
    const origin = originOf(run);
    const isIts = ({ hold }: HoldRecord): boolean => hold.origin === origin && hold.script?.print === script;
    return this.#store
      .records()
      .filter((record) => isIts(record) && this.#isMeantForHere(record.hold) && !this.#isUsedUp(record));
  }

  /** A run by another login, or against another system, is not carried on. A worker that is down has no address. */
  #isMeantForHere(hold: Hold): boolean {
    const { shared, addressOf } = this.#options;
    if (hold.team && !shared.isOwn(hold)) return false;
    return (addressOf(hold.tool) ?? hold.workerAddress) === hold.workerAddress;
  }

  #isUsedUp(record: HoldRecord): boolean {
    return this.#hasLapsed(record) || this.#options.ledger.hasSpent(record.hold.id);
  }

  #hasLapsed({ answer, answeredAt = Infinity }: HoldRecord): boolean {
    return answeredAt < Date.now() - (answer?.kind === "approve" ? approvalLastsMs : declineLastsMs);
  }

  #closeLapsed(): void {
    for (const record of this.#store.records())
      if (record.answer && this.#isUsedUp(record)) this.#store.write({ type: "closed", id: record.hold.id });
  }

  #noteMet(id: string, { caller }: Proposal, call: string): void {
    this.#met.set(id, { run: caller.run.id, call: caller.script?.call ?? call });
  }

  /** Stores the question, under the id of an earlier one if that asks the same. */
  #put(
    question: Question,
    earlier: HoldRecord | undefined,
    joinsOthers: boolean,
  ): { waiter: Waiter; answered: Promise<Tick | undefined> } {
    const { proposal, grounds, place } = question;
    const { tool, args, caller, isRead } = proposal;
    let hold = this.#makeHold(question);
    const asked = digest([grounds, args]);
    if (earlier?.answer) hold = earlier.hold;
    else {
      if (earlier) {
        proposal.marks = earlier.marks;
        this.#askedBefore.add(proposal);
        const { id, askedAt, planned } = earlier.hold;
        if (earlier.question === asked && !planned === !place.planned) hold = { ...hold, id, askedAt };
        else this.#store.write({ type: "closed", id });
      }
      if (hold.id !== earlier?.hold.id) this.#setFirstTick(proposal, hold, joinsOthers);
      const inputSchema = place.planned ? undefined : tool.inputSchema;
      const terms = {
        print: printOf(proposal),
        question: asked,
        schemaDigest: digest(tool.inputSchema),
        inputSchema,
      };
      const facts = isRead ? undefined : this.#options.notes.factsOf(tool, args, caller.run);
      this.#store.write({ type: "asked", hold, marks: proposal.marks, facts, ...terms });
    }
    this.#noteMet(hold.id, proposal, place.call);
    const { promise: answered, resolve } = defer<Tick | undefined>();
    const waiter = { ...question, hold, isFirstAsker: !earlier, resolve };
    this.#waiters.set(hold.id, waiter);
    return { waiter, answered };
  }

  #makeHold({ proposal: { tool, args, key, caller }, grounds, place }: Question): Hold {
    const { run, script } = caller;
    const outer = script && findCall(run.view, script.call);
    return {
      id: newId(),
      askedAt: Date.now(),
      askedFrom: this.#options.askedFrom,
      origin: originOf(run),
      request: requestOf(run),
      chat: run.chat,
      run: run.id,
      ...place,
      tool: tool.name,
      worker: tool.worker,
      args,
      key,
      script: outer && {
        print: fingerprint(outer.tool, outer.args),
        call: outer.id,
        since: script.earlier?.since ?? outer.askedAt,
      },
      ...grounds,
    };
  }

  /** A call starts unticked if it may be a repeat, or joins a review that the person may already have read. */
  #setFirstTick(proposal: Proposal, hold: Hold, joinsOthers: boolean): void {
    const { batch } = hold;
    if (this.#wasOpen.size === 0) setImmediate(() => this.#wasOpen.clear());
    const wasOpen = this.#wasOpen.get(batch) ?? this.awaited().some((other) => other.batch === batch);
    this.#wasOpen.set(batch, wasOpen);
    const isLate = !this.#askedBefore.has(proposal) && (wasOpen || joinsOthers);
    this.#askedBefore.add(proposal);
    if (isLate) proposal.marks = { ...proposal.marks, isTicked: false, isLate };
    if (mayRepeat(hold)) proposal.marks = { ...proposal.marks, isTicked: false };
  }

  async #await(waiter: Waiter, answered: Promise<Tick | undefined>): Promise<Tick | undefined> {
    const { hold, proposal, signal } = waiter;
    // The model is about to learn of these unknown outcomes. That is recorded, so that its retry is still
    // held in a later process, after they have been settled.
    const { run } = proposal.caller;
    const noted = (isLedByModel(run.view) ? hold.repeats : []).flatMap(({ id, outcome }) =>
      outcome === "unknown" ? this.#options.ledger.noteDoubt(run.chat, id) : [],
    );
    await untilAborted(answered, signal);
    if (this.#waiters.get(hold.id) === waiter) {
      const isWithdrawn = this.isBeingWithdrawn(hold.id);
      this.#finish(waiter);
      if (isWithdrawn) this.close([hold.id]);
      else this.#options.changed.fire();
    }
    await Promise.all([...noted, waiter.grantSaved]);
    return answered;
  }

  /** False while there is no answer, or another process is acting on it. */
  #finishIfAnswered(waiter: Waiter): boolean {
    if (this.#waiters.get(waiter.hold.id) !== waiter) return true;
    const record = this.#store.get(waiter.hold.id);
    const isGone = !record || this.#isUsedUp(record);
    const tick = isGone
      ? undefined
      : this.#take(withRealArgs(record, waiter.proposal), waiter.proposal.caller.run);
    if (isGone || tick) this.#finish(waiter, tick);
    return isGone || tick !== undefined;
  }

  #finish(waiter: Waiter, tick?: Tick): void {
    this.#waiters.delete(waiter.hold.id);
    waiter.resolve(tick);
  }

  /** One process at a time acts on an approval. The ledger has the last word on whether it is spent. */
  #take({ hold, answer, answeredAt, approver, takenBy }: HoldRecord, run: Run): Tick | undefined {
    if (!answer || (answer.kind === "approve" && (this.#isTaken(takenBy) || this.#isAnothersRow(hold))))
      return undefined;
    this.#store.write({ type: "taken", id: hold.id, takenBy: this.#self });
    return { hold: { ...hold, chat: run.chat, run: run.id }, answer, answeredAt, approver };
  }

  /** A review goes on only with all of its answers, so two runs that began together must not share them out. */
  #isAnothersRow({ planned, origin, script }: Hold): boolean {
    const lock = planned && script && !origin.startsWith("chat:") ? lockOf(origin, script.print) : undefined;
    if (lock === undefined || this.#claims.has(lock)) return false;
    const { team } = this.#options.ledger;
    return (
      this.#store.isLocked(lock) || team.store()?.isOthersTurn(`${lock} ${team.member()?.login}`) === true
    );
  }

  #isTaken(takenBy = ""): boolean {
    return isAlive(takenBy.replace(/@.*/, ""));
  }
}

function lockOf(origin: string, script: string): string {
  return `script-${digest([origin, script])}`;
}

/** Whoever makes the call again knows nothing of an edit, so the arguments count as they were asked. */
function printOf({ caller, tool, args, askedArgs = args, key, sharing }: Proposal): string {
  return digest([originOf(caller.run), tool.name, askedArgs, key, sharing ?? tool.workerAddress]);
}

/** A hold that came through a team's ledger has its secrets masked. The call that meets it has them. */
function withRealArgs(record: HoldRecord, { args }: Proposal): HoldRecord {
  return record.argsDigest !== undefined && record.argsDigest === digest(args)
    ? { ...record, hold: { ...record.hold, args } }
    : record;
}

/** Keeps one reply's holds together and in order, though a guard may take a while over some of them. */
export class Batches {
  readonly #checks = new Map<Promise<unknown>, string>();

  /** The check's result, once the other checks of its batch have ended too. */
  async together<Result>(batch: string, check: Promise<Result>): Promise<Result> {
    this.#checks.set(check, batch);
    // A reply's calls reach the gate with no await between them, so after this one all their checks are listed.
    await Promise.resolve();
    await Promise.allSettled([...this.#checks].flatMap(([other, its]) => (its === batch ? other : [])));
    this.#checks.delete(check);
    return check;
  }
}
