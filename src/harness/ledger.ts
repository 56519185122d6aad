import { join } from "node:path";
import { approvalLastsMs } from "../core/approval";
import { Emitter } from "../core/emitter";
import { UsageError } from "../core/errors";
import { unfinishedForMs, type LedgerEntry, type Settlement, type WriteIntent } from "../core/ledger";
import type { Args, Outcome } from "../core/tool";
import { digest } from "../system/ids";
import { Journal, unchanged } from "../system/journal";
import { isAlive, thisOwner } from "../system/owner";

interface Sender {
  /** The process that sent it. */
  owner: string;
  /** Stored, so that opening a long ledger hashes nothing. */
  fingerprint: string;
}

type LedgerLine =
  | ({ type: "intent" } & WriteIntent & Sender)
  | { type: "outcome"; id: string; at: number; outcome: Outcome; isUnheard?: true }
  /** A served agent has now been given the result that it missed. */
  | { type: "heard"; id: string }
  | { type: "settled"; id: string; at: number; outcome: Settlement }
  /** Its guard's undo has run to its end. */
  | { type: "undone"; id: string; at: number }
  /** A script has run to its end with this input, so its earlier writes no longer count as repeats. */
  | { type: "finished"; script: string; at: number }
  /** A call of this chat was held for that entry's unknown outcome. */
  | { type: "doubted"; id: string; chat: string }
  /** A person knows of this damage, given as digests. */
  | { type: "acknowledged"; damage: string[]; at: number };

export interface Entry extends LedgerEntry, Sender {
  /** Its served agent had cancelled the call or gone when the result came, and has not been given it since. */
  isUnheard?: true;
}

/** How far a reader of `recent` has come. */
export interface LedgerMark {
  entries: number;
  revised: number;
  /** How often the ledger has been read from its start. */
  readings: number;
}

export function fingerprint(tool: string, args: Args): string {
  return digest([tool, args]);
}

/** Every write of a workspace, shared by all of its windows and command lines. */
export class Ledger {
  readonly changed = new Emitter();
  readonly #journal: Journal<LedgerLine>;
  readonly #entries: Entry[] = [];
  readonly #byChat = new Map<string, Entry[]>();
  readonly #doubtsByChat = new Map<string, Entry[]>();
  readonly #byKey = new Map<string, Entry[]>();
  /** Those that are `running` or `unknown`, by id. Indexing all ids would double the time to open a long ledger. */
  readonly #open = new Map<string, Entry>();
  /** Recent writes that a person approved, by hold. An older approval has lapsed anyway. */
  readonly #byHold = new Map<string, Entry>();
  /** Served agents' recent writes, by origin. */
  readonly #ofAgents = new Map<string, Entry[]>();
  /** Scripts' recent writes, by fingerprint. */
  readonly #ofScripts = new Map<string, Entry[]>();
  /** When each script last wrote, and when it last finished. */
  readonly #scripts = new Map<string, { wroteAt: number; finishedAt: number }>();
  /** The ids of outcomes whose intent is missing. */
  readonly #orphans = new Set<string>();
  readonly #acknowledged = new Set<string>();
  /** An entry is added each time that it turns out not to have been sent, or to have been sent after all. */
  readonly #revised: Entry[] = [];
  #readings = 0;
  readonly #onlyKeyed: boolean;

  /** With `onlyKeyed`, writes that have no key take no memory. */
  constructor(folder: string, { onlyKeyed = false } = {}) {
    this.#onlyKeyed = onlyKeyed;
    this.#journal = new Journal(join(folder, "ledger.jsonl"), [unchanged]);
    this.refresh();
  }

  /** Oldest first. */
  entries(): readonly Entry[] {
    return this.#entries;
  }

  /**
   * The entries from this time on, for a running sum. Given its last mark, only those that are new since, or whose
   * outcome has changed to or from `not-run`, unless it has to start anew.
   */
  recent(from: number, last?: LedgerMark): { entries: Entry[]; mark: LedgerMark; isAnew: boolean } {
    const mark = { entries: this.#entries.length, revised: this.#revised.length, readings: this.#readings };
    if (last?.readings !== mark.readings)
      return { entries: this.#entries.filter(({ at }) => at >= from), mark, isAnew: true };
    return {
      entries: [...this.#entries.slice(last.entries), ...this.#revised.slice(last.revised)],
      mark,
      isAnew: false,
    };
  }

  get(id: string): Entry | undefined {
    return this.#open.get(id) ?? this.#entries.findLast((entry) => entry.id === id);
  }

  unsettled(): Entry[] {
    return [...this.#open.values()].filter(({ outcome }) => outcome === "unknown");
  }

  running(): Entry[] {
    return [...this.#open.values()].filter(({ outcome }) => outcome === "running");
  }

  ofChat(chat: string): readonly Entry[] {
    return this.#byChat.get(chat) ?? [];
  }

  /** The other chats' entries that this chat's calls were held for while their outcome was unknown. */
  doubtsOf(chat: string): readonly Entry[] {
    return this.#doubtsByChat.get(chat) ?? [];
  }

  hasSpent(hold: string): boolean {
    return (this.#byHold.get(hold)?.outcome ?? "not-run") !== "not-run";
  }

  /** A served agent's writes, from a day before this was opened. */
  ofAgent(origin: string): readonly Entry[] {
    return this.#ofAgents.get(origin) ?? [];
  }

  sentWithKey(key: string): readonly Entry[] {
    return this.#byKey.get(key) ?? [];
  }

  /** The sends of this call by scripts that have not run to their end since. */
  sentByUnfinishedScripts(print: string): Entry[] {
    return (this.#ofScripts.get(print) ?? []).filter(({ at, script = "" }) => {
      return at > Math.max(Date.now() - unfinishedForMs, this.#scripts.get(script)?.finishedAt ?? 0);
    });
  }

  /**
   * The places, as digests, where writes may have been lost and no person has acknowledged it. `elsewhere`
   * adds other ledgers'.
   */
  damage(elsewhere: string[] = []): string[] {
    const places = [...this.#journal.damaged(), ...this.#orphans].map(digest);
    return [...places, ...elsewhere].filter((place) => !this.#acknowledged.has(place));
  }

  /** Whether what is left of a damaged line shows that it was this keyed write's intent. */
  hasTraceOf(key: string, print: string): boolean {
    const isTrace = (line: string): boolean =>
      line.includes(print) || line.includes(`"key":${JSON.stringify(key)}`);
    return this.#journal.damaged().some(isTrace);
  }

  /** Reads what other processes have written, and notices those that died in the middle of a write. */
  refresh(): void {
    const readNew = (): boolean =>
      this.#journal.readNew(
        (line) => this.#apply(line),
        () => this.#forget(),
      );
    const hasNew = readNew();
    const orphans = this.running().filter(({ owner }) => !isAlive(owner));
    // An owner may have recorded its outcome and left since the first read.
    if (orphans.length > 0) readNew();
    for (const entry of orphans) if (entry.outcome === "running") entry.outcome = "unknown";
    if (hasNew || orphans.length > 0) this.changed.fire();
  }

  /**
   * Runs the last check and writes the intent as one step that no other process can come between.
   * Resolves once the intent is on disk; if it rejects, nothing may be sent.
   */
  async begin(
    lastCheck: () => (WriteIntent & Pick<Sender, "fingerprint">) | undefined,
  ): Promise<WriteIntent | undefined> {
    const intent = await this.#journal.locked(() => {
      this.refresh();
      const cleared = lastCheck();
      if (!cleared) return undefined;
      this.#write({ type: "intent", ...cleared, owner: thisOwner() });
      return cleared;
    });
    if (!intent) return undefined;
    try {
      await this.#journal.sync();
      return intent;
    } catch (error) {
      await this.end(intent.id, "not-run");
      throw error;
    }
  }

  /** An outcome that is lost reads as `unknown` later, which is safe. */
  end(id: string, outcome: Outcome, isUnheard?: true): Promise<void> {
    return this.#tryToWrite({ type: "outcome", id, at: Date.now(), outcome, isUnheard });
  }

  /** Takes effect in memory at once. If the line is lost, the result is given once more, which is safe. */
  noteHeard(entry: Entry): void {
    entry.isUnheard = undefined;
    void this.#tryToWrite({ type: "heard", id: entry.id });
  }

  /** If this is lost, the script's writes count as repeats for a while, which is safe. */
  async finishScript(script: string): Promise<void> {
    const { wroteAt = 0, finishedAt = 0 } = this.#scripts.get(script) ?? {};
    if (wroteAt > finishedAt) await this.#tryToWrite({ type: "finished", script, at: Date.now() });
  }

  /** Takes effect in memory before the line is written, so that a review of many rows writes it only once. */
  async noteDoubt(chat: string, id: string): Promise<void> {
    const line = { type: "doubted", id, chat } as const;
    if (this.#addDoubt(line)) await this.#tryToWrite(line);
  }

  /** Takes what `damage` gave when the person was told, so that later damage is not acknowledged with it. */
  acknowledge(damage: string[]): Promise<void> {
    return this.#catchUpAndWrite({ type: "acknowledged", damage, at: Date.now() });
  }

  async noteUndone(id: string): Promise<void> {
    await this.#catchUpAndWrite({ type: "undone", id, at: Date.now() });
    await this.#journal.sync();
  }

  /** Settling an entry again corrects the first settlement. */
  async settle(id: string, outcome: Settlement): Promise<void> {
    await this.#journal.locked(() => {
      this.refresh();
      const entry = this.get(id);
      if (!entry) throw new UsageError(`The ledger has no entry "${id}".`);
      if (entry.undone) throw new UsageError(`Entry ${id} has been undone, so its settlement stands.`);
      if (entry.outcome !== "unknown" && !entry.settledAt) {
        throw new UsageError(
          `Entry ${id} is ${entry.outcome}. Only an unknown outcome can be settled, or a settlement corrected.`,
        );
      }
      this.#write({ type: "settled", id, at: Date.now(), outcome });
    });
    await this.#journal.sync();
  }

  close(): void {
    this.#journal.close();
  }

  #catchUpAndWrite(line: LedgerLine): Promise<void> {
    return this.#journal.locked(() => {
      this.refresh();
      this.#write(line);
    });
  }

  /** Not synced, and never rejects. */
  #tryToWrite(line: LedgerLine): Promise<void> {
    return this.#catchUpAndWrite(line).catch(() => {
      this.#apply(line);
      this.changed.fire();
    });
  }

  #forget(): void {
    this.#entries.length = this.#revised.length = 0;
    this.#readings += 1;
    const indexes = [this.#byChat, this.#byKey, this.#open, this.#ofScripts, this.#scripts, this.#orphans];
    for (const each of [...indexes, this.#doubtsByChat, this.#byHold, this.#ofAgents]) each.clear();
  }

  #write(line: LedgerLine): void {
    this.#journal.append(line);
    this.#apply(line);
    this.changed.fire();
  }

  #apply(line: LedgerLine): void {
    if (line.type === "intent") return this.#add(line);
    if (line.type === "finished") return void (this.#scriptTimes(line.script).finishedAt = line.at);
    if (line.type === "heard") return void Object.assign(this.get(line.id) ?? {}, { isUnheard: undefined });
    if (line.type === "undone") return void Object.assign(this.get(line.id) ?? {}, { undone: "wholly" });
    if (line.type === "doubted") return void this.#addDoubt(line);
    if (line.type === "acknowledged") return line.damage.forEach((place) => this.#acknowledged.add(place));
    // Searching all entries for each write that was left out would take too long.
    const entry = this.#onlyKeyed && line.type === "outcome" ? this.#open.get(line.id) : this.get(line.id);
    if (!entry && !this.#onlyKeyed) this.#orphans.add(line.id);
    if (!entry) return;
    if ((entry.outcome === "not-run") !== (line.outcome === "not-run")) this.#revised.push(entry);
    entry.outcome = line.outcome;
    if (line.type === "settled") entry.settledAt = line.at;
    else if (line.isUnheard) entry.isUnheard = true;
    if (line.outcome !== "unknown") this.#open.delete(entry.id);
  }

  #add(intent: WriteIntent & Sender): void {
    if (this.#onlyKeyed && intent.key === undefined) return;
    const undone = intent.undoes === undefined || this.#onlyKeyed ? undefined : this.get(intent.undoes);
    if (undone) undone.undone ??= "begun";
    const entry: Entry = Object.assign(intent, { outcome: "running" as const });
    index(this.#byChat, entry.chat, entry);
    if (entry.key !== undefined) index(this.#byKey, entry.key, entry);
    this.#entries.push(entry);
    this.#open.set(entry.id, entry);
    if (entry.hold && entry.at >= Date.now() - approvalLastsMs) this.#byHold.set(entry.hold, entry);
    if (entry.origin?.startsWith("agent:") && entry.at > Date.now() - unfinishedForMs)
      index(this.#ofAgents, entry.origin, entry);
    if (entry.script === undefined || entry.at < Date.now() - unfinishedForMs) return;
    index(this.#ofScripts, entry.fingerprint, entry);
    this.#scriptTimes(entry.script).wroteAt = entry.at;
  }

  #addDoubt({ id, chat }: { id: string; chat: string }): boolean {
    const entry = this.get(id);
    if (!entry || entry.chat === chat || this.doubtsOf(chat).includes(entry)) return false;
    index(this.#doubtsByChat, chat, entry);
    return true;
  }

  #scriptTimes(script: string): { wroteAt: number; finishedAt: number } {
    const times = this.#scripts.get(script) ?? { wroteAt: 0, finishedAt: 0 };
    this.#scripts.set(script, times);
    return times;
  }
}

function index(entries: Map<string, Entry[]>, by: string, entry: Entry): void {
  const others = entries.get(by);
  if (others) others.push(entry);
  else entries.set(by, [entry]);
}
