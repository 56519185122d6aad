// Keeps a machine's holds in step with its team's. A question is stored here first, with its real arguments, and the
// team gets it masked. An answer goes the other way: it counts only once the database has taken it as the first.
import { hostname } from "node:os";
import { join } from "node:path";
import type { Answer, Hold } from "../../core/approval";
import type { Lookahead } from "../../core/call";
import { UsageError } from "../../core/errors";
import type { Secrets } from "../../core/masker";
import { count } from "../../core/text";
import { orNothing } from "../../system/files";
import { digest } from "../../system/ids";
import { Journal } from "../../system/journal";
import type { HoldLine, HoldRecord, HoldStore } from "../hold-store";
import type { LedgerNotes } from "../ledger-notes";
import type { AskedLine, SharedHoldLine } from "./lines";
import type { Team } from "./team";
import type { Member } from "./team-store";

type AnswerLine = Extract<SharedHoldLine, { type: "approved" | "declined" }>;

/** What the team's ledger says of a hold. */
interface Shared {
  asked: AskedLine;
  askedBy: string;
  answer?: AnswerLine & { login: string };
  isClosed?: boolean;
}

export interface SharedHoldsOptions {
  folder: string;
  team: Team;
  store: HoldStore;
  notes: LedgerNotes;
  secrets: Secrets;
  /** Answers to these have set out, or have failed to arrive. */
  onChange: (ids: Set<string>) => void;
}

export class SharedHolds {
  readonly #options: SharedHoldsOptions;
  readonly #shared = new Map<string, Shared>();
  #member?: Member;
  #changed = new Set<string>();
  /** The workspace has closed them, so a team that has yet to hear of that must not bring them back. */
  readonly #closedHere = new Set<string>();
  readonly #closings: Journal<{ id: string }>;
  #unpublished = new Map<string, SharedHoldLine>();
  readonly #clocks = new WeakMap<Lookahead, string>();
  readonly #onTheirWay = new Set<string>();
  #delivery?: { lines: AnswerLine[]; done: Promise<void> };
  #isTaking = false;

  constructor(options: SharedHoldsOptions) {
    this.#options = options;
    this.#closings = new Journal(join(options.folder, "closed-holds.jsonl"));
    options.team.holdLines.on(({ line, login }) => this.#fold(line, login));
    options.store.written.on(({ line, record }) => this.#noteWritten(line, record));
    options.team.caughtUp.on(() => this.#takeChanges());
  }

  /** False for a hold of a team that this process is not in now, which it can neither answer nor use. */
  isCurrent({ team }: Hold): boolean {
    return team === undefined || team === this.#options.team.member()?.team;
  }

  /** Whether this process's login, or no login at all, asked it. */
  isOwn(hold: Hold): boolean {
    return !hold.team || (this.isCurrent(hold) && hold.askedBy === this.#options.team.member()?.login);
  }

  isAnswerOnItsWay(id: string): boolean {
    return this.#onTheirWay.has(id);
  }

  close(): void {
    this.#closings.close();
  }

  #noteWritten(line: HoldLine, record: HoldRecord): void {
    const { id, team } = record.hold;
    if (!team || this.#isTaking || (line.type !== "asked" && line.type !== "closed")) return;
    if (line.type === "closed") this.#noteClosed(id);
    if (!this.isOwn(record.hold)) return;
    if (this.#unpublished.size === 0) setImmediate(() => this.publish());
    // A question that is withdrawn at once, as when nobody is there to ask, never reaches the team.
    if (line.type === "asked") this.#unpublished.set(id, this.#toLine(record));
    else if (this.#unpublished.get(id)?.type === "asked" && !this.#shared.has(id))
      this.#unpublished.delete(id);
    else this.#unpublished.set(id, { type: "closed", id, at: Date.now() });
  }

  /** Under the holds' lock, since an append passes over whatever has not been read. */
  #noteClosed(id: string): void {
    this.#closedHere.add(id);
    this.#readClosings();
    orNothing(() => this.#closings.append({ id }));
  }

  #readClosings(): void {
    this.#closings.readNew(({ id }) => this.#closedHere.add(id));
  }

  publish(): void {
    const lines = [...this.#unpublished.values()];
    this.#unpublished = new Map();
    for (const line of lines)
      if (line.type !== "asked" || !this.#shared.has(line.id)) void this.#options.team.store()?.append(line);
  }

  /** Another machine that runs the script anew needs its clock and random numbers, to ask the same questions. */
  shareClock(chat: string, script: Lookahead): void {
    const attachment = script.clock();
    if (this.#clocks.get(script) === digest(attachment)) return;
    this.#clocks.set(script, digest(attachment));
    const id = digest([chat, script.call]);
    void this.#options.team.store()?.append({ type: "clock", id, at: Date.now(), attachment });
  }

  clockOf(chat: string, call: string): Promise<unknown> | undefined {
    return this.#options.team.store()?.attachmentOf(digest([chat, call]));
  }

  /** Resolves once the answer is stored, with all others that are given in this turn. */
  answer({ hold: { id } }: HoldRecord, answer: Answer): Promise<void> {
    const at = Date.now();
    const line: AnswerLine =
      answer.kind === "approve"
        ? { type: "approved", id, at, args: answer.args, argsDigest: digest(answer.args) }
        : { type: "declined", id, at, reason: "reason" in answer ? answer.reason : undefined };
    this.#onTheirWay.add(id);
    if (!this.#delivery) {
      const lines: AnswerLine[] = [];
      this.#delivery = { lines, done: Promise.resolve().then(() => this.#deliver(lines)) };
      this.#delivery.done.catch(() => {});
    }
    this.#delivery.lines.push(line);
    return this.#delivery.done;
  }

  async #deliver(lines: AnswerLine[]): Promise<void> {
    const { team, secrets, onChange } = this.#options;
    const ids = new Set(lines.map(({ id }) => id));
    this.#delivery = undefined;
    onChange(ids);
    this.publish();
    const masked = (line: AnswerLine): AnswerLine =>
      line.type === "approved"
        ? { ...line, args: secrets.maskAll(line.args) }
        : { ...line, reason: secrets.maskAll(line.reason) };
    const send = async (): Promise<unknown> => team.store()?.transact(() => lines.map(masked));
    try {
      if (lines.some((line) => (line.type === "approved" ? line.args : line.reason))) {
        secrets.search();
        await secrets.upToDate();
      }
      // The database stores an answer once, so one whose reply was lost may be sent again.
      await send().catch(send);
      await team.load({ ids: [...ids].filter((id) => !this.#shared.has(id)) });
      this.#takeChanges();
    } catch (error) {
      throw new UsageError(`Your answer may not have been stored. ${(error as Error).message}`);
    } finally {
      for (const id of ids) this.#onTheirWay.delete(id);
      onChange(ids);
    }
    const lost = lines.filter(({ id, type, at }) => {
      const { answer } = this.#shared.get(id) ?? {};
      return answer?.type !== type || answer.at !== at || answer.login !== this.#member?.login;
    });
    if (lost.length === 0) return;
    const first = this.#shared.get(lost[0]!.id)?.answer;
    const calls = lines.length === 1 ? "This call" : `Of these, ${count(lost.length, "call")}`;
    const fate = first ? `${first.type} by ${first.login}` : "withdrawn";
    throw new UsageError(`${calls} had already been ${fate}, so your answer did not count there.`);
  }

  #fold(line: SharedHoldLine, login: string): void {
    this.#follow();
    const known = this.#shared.get(line.id);
    if (line.type === "asked") this.#shared.set(line.id, known ?? { asked: line, askedBy: login });
    else if (!known) return;
    else if (line.type === "closed") known.isClosed = true;
    else known.answer ??= { ...line, login };
    this.#changed.add(line.id);
  }

  /** When the log is read from its start, each of the machine's holds is compared with it. */
  #follow(): void {
    const { team, store } = this.#options;
    if (this.#member === team.member()) return;
    this.#member = team.member();
    this.#shared.clear();
    this.#changed = new Set(store.records().flatMap(({ hold }) => (hold.team ? hold.id : [])));
  }

  #takeChanges(): void {
    const { team, store } = this.#options;
    if (team.status()?.state !== "connected") return;
    this.#follow();
    if (this.#changed.size === 0) return;
    store.transact(() => {
      this.#readClosings();
      this.#isTaking = true;
      try {
        for (const id of this.#changed) this.#takeChange(id);
        this.#changed.clear();
      } finally {
        this.#isTaking = false;
      }
    });
  }

  #takeChange(id: string): void {
    const { store, team, notes } = this.#options;
    const shared = this.#shared.get(id);
    const local = store.get(id);
    if (local && !this.isCurrent(local.hold)) return;
    if (!shared) {
      // Its asker ended before it could be shared, or the database has lost it.
      const isOpen = local && !local.answer && !local.hold.remoteHost;
      if (isOpen && this.isOwn(local.hold)) void team.store()?.append(this.#toLine(local));
      else if (local?.hold.remoteHost) store.write({ type: "closed", id });
      return;
    }
    const isOwn = shared.askedBy === this.#member?.login;
    if (!local && !shared.isClosed) {
      if (!this.#closedHere.has(id)) {
        if (isOwn || !shared.answer) store.write({ type: "asked", ...this.#toRecord(shared) });
      } else if (isOwn) void team.store()?.append({ type: "closed", id, at: Date.now() });
    }
    const record = store.get(id);
    if (record && !record.answer && shared.answer) {
      const { at: answeredAt, login: approver } = shared.answer;
      const answer = toAnswer(shared.answer, shared, record);
      store.write({ type: "answered", id, answer, answeredAt, approver });
      if (answer.kind === "decline" && record.facts)
        notes.noteDecline(id, record.facts, answer.reason, approver);
    }
    if (shared.isClosed) store.write({ type: "closed", id });
  }

  #toLine({ hold, marks, print, question, facts }: HoldRecord): AskedLine {
    const { args, key, request, reasons, description, repeats, planned, script, askedAt } = hold;
    const masked = this.#options.secrets.maskAll({
      args,
      key,
      request,
      reasons,
      description,
      repeats,
      planned,
    });
    const since = script && { ...script, since: script.since + this.#skewMs() };
    return {
      type: "asked",
      id: hold.id,
      at: askedAt,
      hold: { ...hold, ...masked, script: since, readOffers: undefined, grantOnly: undefined },
      host: hostname(),
      marks: { isTicked: marks.isTicked, isTouched: false, isLate: marks.isLate },
      print,
      question,
      argsDigest: digest(args),
      facts,
    };
  }

  #toRecord({ asked, askedBy }: Shared): HoldRecord {
    const { id, at: askedAt, hold, host, marks, print, question, argsDigest, facts } = asked;
    const script = hold.script && { ...hold.script, since: hold.script.since - this.#skewMs() };
    const own = { id, askedAt, askedBy, team: this.#member?.team, remoteHost: host || "another machine" };
    const limits = { grantable: false, grantOnly: undefined, readOffers: undefined, change: undefined };
    return {
      hold: { ...hold, ...own, ...limits, script },
      marks: { isTicked: marks.isTicked === true, isTouched: false, isLate: marks.isLate },
      print,
      question,
      argsDigest,
      schemaDigest: "",
      facts,
    };
  }

  #skewMs(): number {
    return this.#options.team.store()?.skewMs ?? 0;
  }
}

/** The machine on which an edit was typed still has its secrets. Nobody but the asker may edit. */
function toAnswer(line: AnswerLine & { login: string }, { askedBy }: Shared, { marks }: HoldRecord): Answer {
  if (line.type === "declined") return { kind: "decline", reason: line.reason };
  if (!line.args) return { kind: "approve" };
  if (line.login !== askedBy) return { kind: "decline" };
  return { kind: "approve", args: digest(marks.args) === line.argsDigest ? marks.args : line.args };
}
