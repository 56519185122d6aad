// What the ledger's lines add up to. A write that is in both the workspace's file and a team's ledger is one entry,
// and reads the same in whatever order its lines arrive. A long file's older entries are recalled as they are asked for.
import { approvalLastsMs } from "../core/approval";
import { unfinishedForMs, type LedgerEntry, type Settlement, type WriteIntent } from "../core/ledger";
import type { Outcome } from "../core/tool";
import { digest } from "../system/ids";
import type { Indexing, JournalIndex } from "../system/journal-index";

export interface Intent extends WriteIntent {
  /** The process that sent it, on its own machine. */
  owner: string;
  /** That process's lease, if it wrote this in a team's ledger. */
  sender?: string;
  /** Names that ledger. */
  team?: string;
  /** Stored, so that opening a long ledger hashes nothing. */
  fingerprint: string;
  /** Stands in for a key that holds a secret, which a team sees masked. */
  keyDigest?: string;
}

type Ending =
  | { type: "outcome"; id: string; at: number; outcome: Outcome; isUnheard?: true; result?: string }
  | { type: "settled"; id: string; at: number; outcome: Settlement };

export type LedgerLine =
  | ({ type: "intent" } & Intent)
  | Ending
  /** A served agent has now been given the result that it missed. */
  | { type: "heard"; id: string }
  /** Its guard's undo has begun, or has run to its end. */
  | { type: "undoing" | "undone"; id: string; at: number }
  /** A script has run to its end with this input, so its earlier writes no longer count as repeats. */
  | { type: "finished"; script: string; at: number }
  /** A call of this chat was held for that entry's unknown outcome. */
  | { type: "doubted"; id: string; chat: string }
  /** A person knows of this damage, given as digests. */
  | { type: "acknowledged"; damage: string[]; at: number };

export interface Entry extends LedgerEntry, Intent {
  /** Its served agent had cancelled the call or gone when the result came, and has not been given it since. */
  isUnheard?: true;
  /** How much of it the team's ledger is known to have. */
  inTeam?: "intent" | "settlement" | "outcome";
}

/** How far a reader of `recent` has come. */
export interface LedgerMark {
  changes: number;
  /** How often such readers have had to start anew. */
  readings: number;
}

/** At least these. */
export interface Selection {
  since?: number;
  latest?: number;
  /** So many of the latest writes with a key. */
  keyed?: number;
  /** So many of the latest file edits and commands. */
  ofFiles?: number;
}

/** How the file's lines are found again. A change here needs a new version of the index. */
export const indexing: Omit<Indexing<LedgerLine>, "open"> = {
  topicsOf(line) {
    if (line.type === "acknowledged") return [line.type];
    if (line.type === "finished") return [`finished ${line.script}`];
    if (line.type === "doubted") return [`chat ${line.chat}`];
    if (line.type !== "intent") return [`id ${line.id}`];
    const { id, chat, run, key, hold, script, origin, undoes } = line;
    const topics = [`id ${id}`, `chat ${chat}`, `run ${run}`];
    if (key !== undefined) topics.push(`key ${key}`, "keyed");
    if (hold) topics.push(`hold ${hold}`);
    if (script) topics.push(`script ${script}`, `print ${line.fingerprint}`);
    if (origin?.startsWith("agent:")) topics.push(origin);
    if (undoes) topics.push(`id ${undoes}`);
    if (!isWorkers(line)) topics.push("files");
    return topics;
  },
  timeOf: (line) => (line.type === "intent" ? line.at : 0),
  // The writes that have not ended, and after a question mark the endings whose write may be missing.
  watch(line, watched) {
    if (line.type === "intent") watched.add(line.id);
    if (line.type !== "outcome" && line.type !== "settled") return;
    if (!watched.has(line.id)) watched.add(`?${line.id}`);
    else if (line.outcome !== "unknown") watched.delete(line.id);
  },
};

/** An entry rarely has more lines than this. */
const linesOfEntry = 4;
/** One search takes as long as reading so much of the file, so a topic's many lines may be quicker to read through. */
const bytesForSearch = 4_096;
const manyLines = 500;

export abstract class Entries {
  readonly #all: Entry[] = [];
  /** Where in the file the recalled entries are. The others come after them. */
  readonly #offsets = new Map<Entry, number>();
  /** The lists that have been given an entry out of its order. */
  readonly #unsorted = new WeakSet<Entry[]>();
  /** The lists with entries from a team's ledger, which have no place in the file and so go by the clock. */
  readonly #mixed = new WeakSet<Entry[]>();
  /** For each topic, the offset from which its older lines have been recalled, and how many at most. */
  readonly #recalled = new Map<string, { from: number; most: number }>();
  #recalledFrom = Infinity;
  readonly #byId = new Map<string, Entry>();
  readonly #byChat = new Map<string, Entry[]>();
  readonly #doubtsByChat = new Map<string, Entry[]>();
  readonly #byKey = new Map<string, Entry[]>();
  readonly #byKeyDigest = new Map<string, Entry[]>();
  /** Those that are `running` or `unknown`. */
  readonly #open = new Set<Entry>();
  /** Recent writes that a person approved, by hold. An older approval has lapsed anyway. */
  readonly #byHold = new Map<string, Entry[]>();
  /** Served agents' recent writes, by origin. */
  readonly #ofAgents = new Map<string, Entry[]>();
  readonly #byPrint = new Map<string, Entry[]>();
  /** When each script last wrote, and when it last finished. */
  readonly #scripts = new Map<string, { wroteAt: number; finishedAt: number }>();
  /** Each entry as it is added, and again whenever it turns out not to have been sent, or to have been sent after all. */
  readonly #changes: Entry[] = [];
  #readings = 0;
  readonly #onlyKeyed: boolean;
  /** The unkeyed writes whose outcome is still to be read. Searching the index for each would take too long. */
  readonly #leftOut = new Set<string>();
  /** The ids of outcomes whose intent is missing. */
  readonly #orphans = new Set<string>();
  protected readonly acknowledged = new Set<string>();

  /** With `onlyKeyed`, writes that have no key take no memory. */
  constructor(onlyKeyed: boolean) {
    this.#onlyKeyed = onlyKeyed;
  }

  /** Whether all of the file's entries are in memory. */
  get isWhole(): boolean {
    return !this.older() || this.#recalledFrom === 0;
  }

  /**
   * Oldest first: those that are selected, or else all, with any others that are in memory. Of a team's writes it
   * has those that are open, that came while connected, or were loaded.
   */
  entries({ since, latest, keyed, ofFiles }: Selection = { since: -Infinity }): readonly Entry[] {
    const older = this.older();
    if (older && since !== undefined) this.#recallFrom(older.startOfTime(since));
    if (older && latest !== undefined) this.#recallFrom(older.startOfLast(latest * linesOfEntry));
    if (keyed) this.#recall("keyed", -Infinity, keyed);
    if (ofFiles) this.#recall("files", -Infinity, ofFiles);
    return this.#inOrder(this.#all);
  }

  /**
   * The entries from this time on, for a running sum. Given its last mark, only those that are new since, or whose
   * outcome has changed to or from `not-run`, unless it has to start anew.
   */
  recent(from: number, last?: LedgerMark): { entries: Entry[]; mark: LedgerMark; isAnew: boolean } {
    const all = last?.readings === this.#readings ? undefined : this.entries({ since: from });
    const mark = { changes: this.#changes.length, readings: this.#readings };
    if (all) return { entries: all.filter(({ at }) => at >= from), mark, isAnew: true };
    return { entries: this.#changes.slice(last?.changes), mark, isAnew: false };
  }

  get(id: string): Entry | undefined {
    if (this.#byId.has(id)) return this.#byId.get(id);
    for (const [line, offset] of this.older()?.find(`id ${id}`) ?? []) {
      if (line.type !== "intent") this.#applyToKnown(line, this.#byId.get(id));
      else if (line.id === id) this.#add(line, undefined, offset);
      else this.#applyToKnown({ type: "undoing", id, at: 0 }, this.#byId.get(id));
    }
    return this.#byId.get(id);
  }

  ofRun(run: string): Entry[] {
    this.#recall(`run ${run}`);
    return this.#inOrder(this.#all).filter((entry) => entry.run === run);
  }

  /** At least the writes that a script has made with one input from this time on. */
  ofScript(script: string, since: number): Entry[] {
    this.#recall(`script ${script}`, since);
    return this.#inOrder(this.#all).filter((entry) => entry.script === script);
  }

  unsettled(): Entry[] {
    return [...this.#open].filter(({ outcome }) => outcome === "unknown");
  }

  running(): Entry[] {
    return [...this.#open].filter(({ outcome }) => outcome === "running");
  }

  /** With a fingerprint, only the sends of that call, which are found without going through the others. */
  ofChat(chat: string, print?: string): readonly Entry[] {
    this.#recall(`chat ${chat}`);
    if (print === undefined) return this.#inOrder(this.#byChat.get(chat));
    return this.#inOrder(this.#byPrint.get(print)).filter((entry) => entry.chat === chat && !entry.isRemote);
  }

  /** The other chats' entries that this chat's calls were held for while their outcome was unknown. */
  doubtsOf(chat: string): readonly Entry[] {
    this.#recall(`chat ${chat}`);
    return this.#doubtsByChat.get(chat) ?? [];
  }

  hasSpent(hold: string): boolean {
    this.#recall(`hold ${hold}`, Date.now() - approvalLastsMs);
    return this.#byHold.get(hold)?.some(wasSent) ?? false;
  }

  /** A served agent's writes in this workspace, from a day before this was opened. */
  ofAgent(origin: string): readonly Entry[] {
    this.#recall(origin, Date.now() - unfinishedForMs);
    return this.#inOrder(this.#ofAgents.get(origin));
  }

  sentWithKey(key: string): readonly Entry[] {
    this.#recall(`key ${key}`);
    const masked = this.#byKeyDigest.size > 0 ? this.#byKeyDigest.get(digest(key)) : undefined;
    return [...this.#inOrder(this.#byKey.get(key)), ...(masked ?? [])];
  }

  /** The sends of this call by scripts that have not run to their end since. */
  sentByUnfinishedScripts(print: string): Entry[] {
    this.#recall(`print ${print}`, Date.now() - unfinishedForMs);
    return this.#inOrder(this.#byPrint.get(print)).filter(({ at, script }) => {
      if (script === undefined || at < Date.now() - unfinishedForMs) return false;
      this.#recall(`finished ${script}`, -Infinity, 1);
      return at > (this.#scripts.get(script)?.finishedAt ?? 0);
    });
  }

  /** The index of the lines that were not read when the file was opened. */
  protected abstract older(): JournalIndex<LedgerLine> | undefined;

  /** Recalls what must always be in memory: the writes that have not ended, and what is known of damage. */
  protected recallOpen(): void {
    // Before any search, which may bring in an index that covers more.
    const watched = this.older()?.watched ?? [];
    this.#recall("acknowledged");
    for (const name of watched) if (!name.startsWith("?")) this.get(name);
  }

  /** The ids of outcomes whose intent is missing. An index that is built again may have met more. */
  protected orphans(): ReadonlySet<string> {
    for (const name of this.#onlyKeyed ? [] : (this.older()?.watched ?? [])) {
      const id = name.slice(1);
      if (name.startsWith("?") && !this.#orphans.has(id) && !this.get(id)) this.#orphans.add(id);
    }
    return this.#orphans;
  }

  protected isUnfinished(script: string): boolean {
    this.#recall(`script ${script}`, Date.now() - unfinishedForMs, 1);
    this.#recall(`finished ${script}`, -Infinity, 1);
    const { wroteAt = 0, finishedAt = 0 } = this.#scripts.get(script) ?? {};
    return wroteAt > finishedAt;
  }

  /** Makes the readers of `recent` start anew, as when older entries have been loaded. */
  protected recount(): void {
    this.#readings += 1;
  }

  protected forget(): void {
    this.#all.length = this.#changes.length = 0;
    this.#recalledFrom = Infinity;
    this.recount();
    const indexes = [this.#byId, this.#byChat, this.#byKey, this.#byKeyDigest, this.#byHold, this.#open];
    const others = [this.#byPrint, this.#scripts, this.#doubtsByChat, this.#ofAgents, this.#recalled];
    for (const each of [...indexes, ...others, this.#orphans, this.#offsets, this.#leftOut]) each.clear();
  }

  /** A line from a team's ledger comes with the login that wrote it. */
  protected apply(line: LedgerLine, login?: string): void {
    if (line.type === "intent") return void this.#add(line, login);
    if (line.type === "acknowledged") return line.damage.forEach((place) => this.acknowledged.add(place));
    if (line.type === "doubted") return void this.addDoubt(line);
    if (line.type === "finished") {
      const times = this.#scriptTimes(line.script);
      return void (times.finishedAt = Math.max(times.finishedAt, line.at));
    }
    if (line.type === "outcome" && this.#leftOut.delete(line.id)) return;
    const entry = this.get(line.id);
    const isEnding = line.type === "outcome" || line.type === "settled";
    if (!entry && isEnding && !this.#onlyKeyed && login === undefined) this.#orphans.add(line.id);
    this.#applyToKnown(line, entry, login !== undefined);
  }

  protected addDoubt({ id, chat }: { id: string; chat: string }): boolean {
    const entry = this.get(id);
    if (!entry || entry.chat === chat || this.doubtsOf(chat).includes(entry)) return false;
    this.#list(this.#doubtsByChat, chat, entry);
    return true;
  }

  #recall(topic: string, since = -Infinity, most = Infinity): void {
    const older = this.older();
    if (!older) return;
    const from = since === -Infinity ? 0 : older.startOfTime(since);
    const before = this.#recalled.get(topic);
    if (before && before.from <= from && before.most >= most) return;
    const lines = older.find(topic, from, most);
    const start = lines[0]?.[1] ?? 0;
    if (lines.length >= manyLines && older.upTo - start < lines.length * bytesForSearch)
      this.#recallFrom(start);
    // Noted first, since a doubt's line asks for its own topic.
    this.#recalled.set(topic, { from, most });
    try {
      for (const [line] of lines)
        if (line.type === "intent") this.get(line.id);
        else this.apply(line);
    } catch (error) {
      this.#recalled.delete(topic);
      throw error;
    }
  }

  /** An entry that is in memory has had all of its lines, so only the others take theirs. */
  #recallFrom(offset: number): void {
    const older = this.older()!;
    if (offset >= Math.min(this.#recalledFrom, older.upTo)) return;
    const added = new Map<string, Entry | undefined>();
    older.read(offset, (line, place) => {
      if (line.type === "intent" && !this.#byId.has(line.id))
        added.set(line.id, this.#add(line, undefined, place));
      else if ("id" in line) this.#applyToKnown(line, added.get(line.id));
    });
    this.#recalledFrom = offset;
  }

  #applyToKnown(line: LedgerLine, entry: Entry | undefined, isFromTeam = false): void {
    if (!entry) return;
    if (line.type === "outcome" || line.type === "settled") this.#end(entry, line, isFromTeam);
    else if (line.type === "heard") entry.isUnheard = undefined;
    else if (line.type === "undone") entry.undone = "wholly";
    else if (line.type === "undoing") entry.undone ??= "begun";
  }

  /** The sender's own word beats a person's settlement, unless that word is `unknown`. */
  #end(entry: Entry, line: Ending, isFromTeam: boolean): void {
    const { outcome } = line;
    if (line.type === "outcome" && line.isUnheard) entry.isUnheard = true;
    if (line.type === "outcome" && line.result !== undefined) entry.result = String(line.result);
    if (outcome === "unknown" && entry.outcome === "running") entry.outcome = outcome;
    if (outcome === "unknown") return;
    if (isFromTeam && entry.inTeam !== "outcome")
      entry.inTeam = line.type === "outcome" ? "outcome" : "settlement";
    if (line.type === "settled") {
      if (hasOwnOutcome(entry))
        return void (entry.overrode = outcome === entry.outcome ? undefined : line.outcome);
      if (entry.inTeam && line.at < (entry.settledAt ?? 0)) return;
      entry.settledAt = line.at;
    } else if (entry.settledAt) {
      if (entry.outcome !== outcome) entry.overrode = entry.outcome as Settlement;
      entry.settledAt = undefined;
    }
    if (wasSent(entry) !== (outcome !== "not-run")) this.#changes.push(entry);
    entry.outcome = outcome;
    this.#open.delete(entry);
  }

  #add(intent: Intent, login?: string, offset?: number): Entry | undefined {
    if (this.#onlyKeyed && intent.key === undefined) {
      if (offset === undefined) this.#leftOut.add(intent.id);
      return undefined;
    }
    if (intent.undoes !== undefined && !this.#onlyKeyed)
      this.apply({ type: "undoing", id: intent.undoes, at: 0 });
    const known = login === undefined ? this.#byId.get(intent.id) : this.get(intent.id);
    if (known && login !== undefined) known.inTeam ??= "intent";
    else if (known?.isRemote) this.#listOwn(Object.assign(known, intent, { isRemote: undefined }));
    if (known) return known;
    const entry: Entry = Object.assign(intent, { outcome: "running" as const });
    if (offset !== undefined) this.#offsets.set(entry, offset);
    if (login === undefined) this.#listOwn(entry);
    else Object.assign(entry, { user: login, isRemote: true, inTeam: "intent", settledAt: undefined });
    this.#push(this.#all, entry);
    this.#changes.push(entry);
    this.#byId.set(entry.id, entry);
    this.#open.add(entry);
    if (entry.keyDigest) this.#list(this.#byKeyDigest, entry.keyDigest, entry);
    else if (entry.key !== undefined) this.#list(this.#byKey, entry.key, entry);
    if (entry.hold && entry.at >= Date.now() - approvalLastsMs) this.#list(this.#byHold, entry.hold, entry);
    this.#list(this.#byPrint, entry.fingerprint, entry);
    if (entry.script === undefined || entry.at < Date.now() - unfinishedForMs) return entry;
    const times = this.#scriptTimes(entry.script);
    times.wroteAt = Math.max(times.wroteAt, entry.at);
    return entry;
  }

  #listOwn(entry: Entry): void {
    this.#list(this.#byChat, entry.chat, entry);
    if (entry.origin?.startsWith("agent:") && entry.at > Date.now() - unfinishedForMs)
      this.#list(this.#ofAgents, entry.origin, entry);
  }

  #list(lists: Map<string, Entry[]>, by: string, entry: Entry): void {
    const others = lists.get(by);
    if (others) this.#push(others, entry);
    else lists.set(by, [entry]);
  }

  /** The file's own order stands, whatever the clock did, unless entries come from elsewhere too. */
  #push(list: Entry[], entry: Entry): void {
    const last = list.at(-1);
    if (entry.isRemote || last?.isRemote) this.#mixed.add(list);
    const mayBeEarlier = entry.isRemote || this.#offsets.has(entry);
    if (last && mayBeEarlier && this.#orderOf(list)(last, entry) > 0) this.#unsorted.add(list);
    list.push(entry);
  }

  #inOrder(list: Entry[] = []): Entry[] {
    return this.#unsorted.delete(list) ? list.sort(this.#orderOf(list)) : list;
  }

  #orderOf(list: Entry[]): (a: Entry, b: Entry) => number {
    const placeOf = (entry: Entry): number => this.#offsets.get(entry) ?? Number.MAX_SAFE_INTEGER;
    const isMixed = this.#mixed.has(list);
    return (a, b) => (isMixed && a.at - b.at) || placeOf(a) - placeOf(b);
  }

  #scriptTimes(script: string): { wroteAt: number; finishedAt: number } {
    const times = this.#scripts.get(script) ?? { wroteAt: 0, finishedAt: 0 };
    this.#scripts.set(script, times);
    return times;
  }
}

export function wasSent({ outcome }: Entry): boolean {
  return outcome !== "not-run";
}

/** Its sender has said what became of it. */
export function hasOwnOutcome({ outcome, settledAt }: Entry): boolean {
  return outcome !== "running" && outcome !== "unknown" && !settledAt;
}

/** Only these are shared with a team. */
export function isWorkers({ lane }: Intent): boolean {
  return lane?.startsWith("worker:") === true;
}
