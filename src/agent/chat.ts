import { setMaxListeners } from "node:events";
import { rmSync, statSync, utimesSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Tick } from "../core/approval";
import type { Run } from "../core/call";
import { Emitter } from "../core/emitter";
import { UsageError } from "../core/errors";
import {
  isQuestion,
  withoutSecrets,
  type Attachment,
  type RunEnding,
  type RunEvent,
  type RunEventBody,
} from "../core/events";
import type { CallRecords } from "../core/ledger";
import type { Secrets } from "../core/masker";
import { ModelError } from "../core/model";
import { errorMessage, oneLine } from "../core/text";
import {
  applyEvent,
  callsOf,
  canResume,
  endOfBranch,
  findCall,
  type ChangedFile,
  type ChatView,
  type RunView,
  type SteerView,
} from "../core/view";
import { storedNames } from "../system/files";
import { digest, newId } from "../system/ids";
import { Journal, type Migration } from "../system/journal";
import { isLocked, tryLock } from "../system/lock";
import { untilAborted } from "../system/waiting";
import { History } from "./history";
import { tellWritesSetAside } from "./opening";

/** Version 1 kept the whole diff of an approved edit, where version 2 keeps its digest. */
const withChangeDigests: Migration = (line) => {
  const ticks = line.type === "plan-answered" ? (line.ticks as Tick[]) : [];
  for (const { hold } of ticks) hold.changeDigest = hold.change && digest(hold.change);
  return line;
};

export function chatJournal(file: string): Journal<RunEvent> {
  return new Journal(file, [withChangeDigests]);
}

export type Work = (run: Run) => Promise<RunEnding>;
type RunRequest = Omit<Extract<RunEventBody, { type: "run-started" }>, "type">;

/** A journal of events with its two folds. Only the process that holds its lock writes to it, for one run at a time. */
export class Chat {
  readonly id: string;
  readonly view: ChatView = { runs: [] };
  readonly history = new History();
  /** Fires after the view has taken the event, also for what another process writes. */
  readonly events = new Emitter<RunEvent>();
  readonly #journal: Journal<RunEvent>;
  readonly #locks: string;
  readonly #inbox: Inbox;
  readonly #records: CallRecords;
  readonly #secrets: Secrets;
  /** Events that can wait a moment, or that the disk has refused so far. They are written in order. */
  readonly #unsaved: RunEvent[] = [];
  #current?: { abort: AbortController; ended?: Promise<unknown> };

  constructor(file: string, records: CallRecords, secrets: Secrets) {
    this.#secrets = secrets;
    this.id = basename(file, ".jsonl");
    this.#journal = chatJournal(file);
    this.#locks = join(dirname(file), "locks");
    this.#inbox = new Inbox(join(dirname(file), "inbox", this.id));
    this.#records = records;
    this.refresh();
  }

  get isRunningHere(): boolean {
    return this.#current !== undefined;
  }

  start(request: RunRequest, work: Work): Promise<RunView> {
    return this.#run(work, () => {
      const { replaces } = request;
      if (replaces && !this.view.runs.some(({ id, isSetAside }) => id === replaces && !isSetAside)) {
        throw new UsageError("That message is no longer part of this chat.");
      }
      if (this.view.runs.length > 0) this.#records.withdraw(this.id);
      this.#emit(newId(), { type: "run-started", ...request });
    });
  }

  resume(work: Work): Promise<RunView> {
    return this.#run(work, () => {
      const latest = this.view.runs.at(-1);
      if (!latest || !canResume(latest)) throw new UsageError("This chat has no unfinished run.");
      this.#emit(latest.id, { type: "run-resumed" });
    });
  }

  /**
   * Tells the model and the user of something that was done to a run's files or writes. If the chat is running,
   * here or in another process, the model gets it before its next step.
   */
  tell(run: string, text: string | undefined, files: ChangedFile[] = [], more: RunEventBody[] = []): void {
    if (text === undefined && files.length === 0) return;
    const events: RunEventBody[] = files.length > 0 ? [{ type: "files-changed", files }, ...more] : [...more];
    if (text) events.push({ type: "model-told", role: "user", text }, { type: "notice", text });
    this.#inbox.post(run, events);
    this.refresh();
  }

  /** Reaches the model before its next step. */
  steer(text: string, attachments?: Attachment[]): void {
    const run = this.view.runs.at(-1);
    if (!this.#current || run?.kind !== "model")
      throw new UsageError("The model is not running, so it cannot be steered.");
    this.#emit(run.id, { type: "steered", id: newId(), text, attachments });
  }

  /** Takes back one message that the model has not been given yet, or all of them. */
  withdrawSteering(id?: string): SteerView[] {
    let messages: SteerView[] = [];
    const withdraw = (): void => {
      const run = this.view.runs.at(-1);
      messages = run?.steering?.filter((each) => id === undefined || each.id === id) ?? [];
      if (run && messages.length > 0) this.#emit(run.id, { type: "steering-withdrawn", id });
      else if (id !== undefined) throw new UsageError("The model already has that message.");
    };
    if (this.#current) withdraw();
    else this.#betweenRuns(withdraw);
    return messages;
  }

  /** Goes back to the branch of a run that was set aside, and sets aside the present one. */
  async switchTo(run: string): Promise<RunView> {
    const work: Work = async (started) => {
      tellWritesSetAside(started, this.view);
      return { status: "finished" };
    };
    return this.#run(work, () => {
      const wanted = this.view.runs.find(({ id }) => id === run);
      if (!wanted?.isSetAside) throw new UsageError("That message is not set aside.");
      this.#records.withdraw(this.id);
      const text = `Went back to the branch of “${oneLine(wanted.text, 60)}”`;
      this.#emit(newId(), {
        type: "run-started",
        kind: "switch",
        text,
        restores: endOfBranch(this.view, run),
      });
    });
  }

  rename(title: string): void {
    const emit = (): void => this.#emit("", { type: "chat-renamed", title });
    if (this.#current) emit();
    else this.#betweenRuns(emit);
  }

  stop(): void {
    this.#abort({ status: "stopped" });
  }

  /** Waits for a run that has been told to end, which can take a moment. Any other run is not waited for. */
  async windDown(): Promise<void> {
    if (this.#current?.abort.signal.aborted) await this.#current.ended?.catch(() => {});
  }

  /** Ends the run and leaves its questions, to be answered from anywhere. */
  park(): void {
    this.#abort({
      status: "paused",
      isParked: true,
      message: "The run is parked until its calls are answered.",
    });
  }

  /** Follows another process's run, closes a run whose process has died, and takes in what the chat was told. */
  refresh(): void {
    if (this.#current) return this.#deliverDuringCalls();
    const needsWriter = (): boolean => {
      this.#readNew();
      const latest = this.view.runs.at(-1);
      return latest !== undefined && (!latest.ending || !this.#inbox.isEmpty);
    };
    // Asked twice, since the run may have ended just before its process let go of the lock.
    if (needsWriter() && !isLocked(this.#locks, this.id) && needsWriter()) this.#take()?.();
  }

  async close(): Promise<void> {
    this.#abort({ status: "interrupted" });
    await this.#current?.ended;
    this.#journal.close();
  }

  /** Removes the chat from disk. The ledger keeps its writes. */
  delete(spared?: string): void {
    const release = this.#lock();
    this.#journal.close();
    rmSync(this.#journal.file, { force: true });
    this.#inbox.delete();
    this.#records.forget(this.id, spared);
    release();
  }

  async #run(work: Work, begin: () => void): Promise<RunView> {
    const release = this.#lock();
    const abort = new AbortController();
    setMaxListeners(0, abort.signal);
    this.#current = { abort };
    try {
      begin();
    } catch (error) {
      this.#current = undefined;
      release();
      throw error;
    }
    const ended = this.#carryOut(work, abort.signal).finally(release);
    this.#current.ended = ended;
    return ended;
  }

  async #carryOut(work: Work, signal: AbortSignal): Promise<RunView> {
    const view = this.view.runs.at(-1) as RunView;
    const emit = (event: RunEventBody): void => {
      // Delivered first, so that the news is in the next request and older counts replace no newer ones.
      if (event.type === "call-ended" || event.type === "files-changed") this.#deliverDuringCalls();
      this.#emit(view.id, event);
      if (event.type === "replied" || event.type === "run-ended") this.#deliver();
    };
    const loading = this.#records.loadSettlements(this.id);
    if (loading) await untilAborted(loading, signal);
    for (const { run, event } of settlementEvents(this, this.#records)) this.#emit(run, event);
    const ending = await work({ id: view.id, chat: this.id, signal, view, emit }).catch(
      (error: unknown): RunEnding => ({
        status: "failed",
        message: errorMessage(error),
        failure: failureOf(error),
      }),
    );
    this.#current = undefined;
    emit({ type: "run-ended", ...(signal.aborted ? (signal.reason as RunEnding) : ending) });
    return view;
  }

  #betweenRuns(write: () => void): void {
    const release = this.#lock();
    try {
      this.#keepingTime(write);
    } finally {
      release();
    }
  }

  /** Chats are ordered by their files' times, and only a run should make one the latest. */
  #keepingTime(write: () => void): void {
    const before = statSync(this.#journal.file, { throwIfNoEntry: false });
    write();
    if (before) utimesSync(this.#journal.file, before.atime, before.mtime);
  }

  /**
   * News must not be put before a reply that is on its way, whose signature would break. While calls run,
   * there is none.
   */
  #deliverDuringCalls(): void {
    const kind = this.view.runs.at(-1)?.kind;
    if (kind === "served" || this.#inbox.isEmpty) return;
    if (kind === "call" || this.history.unansweredCalls().length > 0) this.#deliver();
  }

  #deliver(): void {
    this.#inbox.take((run, event) => this.#emit(run, event));
  }

  #lock(): () => void {
    if (this.#current) throw new UsageError("This chat is still running. Stop it first, or start a new one.");
    const release = this.#take();
    if (!release) throw new UsageError("This chat is running in another window or terminal.");
    return release;
  }

  /** Takes the lock and catches up. A run that is still open then belongs to a process that has died. */
  #take(): (() => void) | undefined {
    const release = tryLock(this.#locks, this.id);
    if (!release) return undefined;
    try {
      this.#readNew();
      const latest = this.view.runs.at(-1);
      if (latest && !latest.ending) {
        for (const event of recoveryEvents(this, latest, this.#records)) this.#emit(latest.id, event);
      }
      if (!this.#inbox.isEmpty) this.#keepingTime(() => this.#deliver());
      return release;
    } catch (error) {
      release();
      throw error;
    }
  }

  #abort(ending: RunEnding): void {
    this.#current?.abort.abort(ending);
  }

  #readNew(): void {
    this.#journal.readNew(
      (event) => this.#apply(event),
      () => {
        throw new UsageError("This chat has been deleted or replaced from elsewhere. Start a new one.");
      },
    );
  }

  #emit(run: string, body: RunEventBody): void {
    // Adding to a spread is several times slower, and slows whatever reads the event too.
    const event = Object.assign({}, body, { run, at: Date.now() });
    const masked = withoutSecrets(event, this.#secrets);
    this.#unsaved.push(masked);
    if (this.#current && this.#canWait(event)) setImmediate(() => this.#current && this.#save());
    else this.#save();
    this.#apply(isQuestion(event) ? event : masked);
  }

  /** A read whose result is lost in a crash counts as failed, so its result need not wait for the disk. */
  #canWait(event: RunEvent): boolean {
    const run = this.view.runs.at(-1);
    const call = event.type === "call-ended" && run ? findCall(run, event.call) : undefined;
    return call?.sentAt !== undefined && !call.entry && !call.nests;
  }

  #save(): void {
    try {
      for (let next = this.#unsaved[0]; next; next = this.#unsaved[0]) {
        this.#journal.append(next, true);
        this.#unsaved.shift();
      }
    } catch (error) {
      this.#abort({
        status: "failed",
        message: `The chat could not be saved, so the run was stopped: ${errorMessage(error)}`,
      });
    }
  }

  #apply(event: RunEvent): void {
    applyEvent(this.view, event);
    this.history.apply(event);
    this.events.fire(event);
  }
}

function failureOf(error: unknown): RunEnding["failure"] {
  if (error instanceof ModelError) return error.failure;
  return error instanceof UsageError ? "configuration" : undefined;
}

/** Ends a run whose process died. Lazy, so each event is in the view before the next is worked out. */
function* recoveryEvents(chat: Chat, run: RunView, records: CallRecords): Generator<RunEventBody> {
  for (const { id, name, args } of chat.history.unansweredCalls()) {
    if (!findCall(run, id)) yield { type: "call-asked", call: id, tool: name, args };
  }
  for (const call of callsOf(run)) {
    if (!call.result)
      yield { type: "call-ended", call: call.id, result: records.recover(chat.id, run.id, call) };
  }
  yield { type: "run-ended", status: "interrupted" };
}

/** Passes on what the user has found out about this chat's `unknown` calls. */
function* settlementEvents(
  chat: Chat,
  records: CallRecords,
): Generator<{ run: string; event: RunEventBody }> {
  for (const run of chat.view.runs) {
    for (const call of callsOf(run)) {
      if (call.result?.outcome !== "unknown") continue;
      const outcome = records.settlementOf(chat.id, call);
      if (outcome && outcome !== call.settled)
        yield { run: run.id, event: { type: "call-settled", call: call.id, tool: call.tool, outcome } };
    }
  }
}

interface Posting {
  run: string;
  events: RunEventBody[];
}

/**
 * Events for a chat, kept on disk until whoever holds the chat's lock can add them to it.
 * Each posting is a file of its own, so posting needs no lock.
 */
class Inbox {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  get isEmpty(): boolean {
    return this.#names().length === 0;
  }

  post(run: string, events: RunEventBody[]): void {
    const place = Number.parseInt(this.#names().at(-1) ?? "0") + 1;
    const name = `${String(place).padStart(9, "0")}-${newId()}.jsonl`;
    const journal = new Journal<Posting>(join(this.#folder, name));
    try {
      journal.append({ run, events });
    } finally {
      journal.close();
    }
  }

  /** Oldest first. A file that is still being written stays for the next time. */
  take(deliver: (run: string, event: RunEventBody) => void): void {
    for (const name of this.#names()) {
      const journal = new Journal<Posting>(join(this.#folder, name));
      const postings: Posting[] = [];
      const isWhole = journal.readNew((posting) => postings.push(posting));
      journal.close();
      if (isWhole) rmSync(journal.file, { force: true });
      for (const { run, events } of postings) for (const event of events) deliver(run, event);
    }
  }

  delete(): void {
    rmSync(this.#folder, { recursive: true, force: true });
  }

  #names(): string[] {
    return storedNames(this.#folder).sort();
  }
}
