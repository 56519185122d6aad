// What the ledger's lines add up to. A write that is in both the workspace's file and a team's ledger is one entry,
// and reads the same in whatever order its lines arrive.
import { approvalLastsMs } from "../core/approval";
import { unfinishedForMs, type LedgerEntry, type Settlement, type WriteIntent } from "../core/ledger";
import type { Outcome } from "../core/tool";
import { digest } from "../system/ids";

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

export class Entries {
  readonly #all: Entry[] = [];
  #isSorted = true;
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
  /** Scripts' recent writes, by fingerprint. */
  readonly #ofScripts = new Map<string, Entry[]>();
  /** When each script last wrote, and when it last finished. */
  readonly #scripts = new Map<string, { wroteAt: number; finishedAt: number }>();
  /** Each entry as it is added, and again whenever it turns out not to have been sent, or to have been sent after all. */
  readonly #changes: Entry[] = [];
  #readings = 0;
  readonly #onlyKeyed: boolean;
  /** The ids of outcomes whose intent is missing. */
  protected readonly orphans = new Set<string>();
  protected readonly acknowledged = new Set<string>();

  /** With `onlyKeyed`, writes that have no key take no memory. */
  constructor(onlyKeyed: boolean) {
    this.#onlyKeyed = onlyKeyed;
  }

  /** Oldest first. Of a team's writes it has those that are open, that came while connected, or were loaded. */
  entries(): readonly Entry[] {
    if (!this.#isSorted) this.#all.sort((a, b) => a.at - b.at);
    this.#isSorted = true;
    return this.#all;
  }

  /**
   * The entries from this time on, for a running sum. Given its last mark, only those that are new since, or whose
   * outcome has changed to or from `not-run`, unless it has to start anew.
   */
  recent(from: number, last?: LedgerMark): { entries: Entry[]; mark: LedgerMark; isAnew: boolean } {
    const mark = { changes: this.#changes.length, readings: this.#readings };
    if (last?.readings === mark.readings)
      return { entries: this.#changes.slice(last.changes), mark, isAnew: false };
    return { entries: this.entries().filter(({ at }) => at >= from), mark, isAnew: true };
  }

  get(id: string): Entry | undefined {
    return this.#byId.get(id);
  }

  unsettled(): Entry[] {
    return [...this.#open].filter(({ outcome }) => outcome === "unknown");
  }

  running(): Entry[] {
    return [...this.#open].filter(({ outcome }) => outcome === "running");
  }

  ofChat(chat: string): readonly Entry[] {
    return this.#byChat.get(chat) ?? [];
  }

  /** The other chats' entries that this chat's calls were held for while their outcome was unknown. */
  doubtsOf(chat: string): readonly Entry[] {
    return this.#doubtsByChat.get(chat) ?? [];
  }

  hasSpent(hold: string): boolean {
    return this.#byHold.get(hold)?.some(wasSent) ?? false;
  }

  /** A served agent's writes in this workspace, from a day before this was opened. */
  ofAgent(origin: string): readonly Entry[] {
    return this.#ofAgents.get(origin) ?? [];
  }

  sentWithKey(key: string): readonly Entry[] {
    const masked = this.#byKeyDigest.size > 0 ? this.#byKeyDigest.get(digest(key)) : undefined;
    return [...(this.#byKey.get(key) ?? []), ...(masked ?? [])];
  }

  /** The sends of this call by scripts that have not run to their end since. */
  sentByUnfinishedScripts(print: string): Entry[] {
    return (this.#ofScripts.get(print) ?? []).filter(({ at, script = "" }) => {
      return at > Math.max(Date.now() - unfinishedForMs, this.#scripts.get(script)?.finishedAt ?? 0);
    });
  }

  protected isUnfinished(script: string): boolean {
    const { wroteAt = 0, finishedAt = 0 } = this.#scripts.get(script) ?? {};
    return wroteAt > finishedAt;
  }

  /** Makes the readers of `recent` start anew, as when older entries have been loaded. */
  protected recount(): void {
    this.#readings += 1;
  }

  protected forget(): void {
    this.#all.length = this.#changes.length = 0;
    this.recount();
    const indexes = [this.#byId, this.#byChat, this.#byKey, this.#byKeyDigest, this.#byHold, this.#open];
    const others = [this.#ofScripts, this.#scripts, this.#doubtsByChat, this.#ofAgents];
    for (const each of [...indexes, ...others, this.orphans]) each.clear();
  }

  /** A line from a team's ledger comes with the login that wrote it. */
  protected apply(line: LedgerLine, login?: string): void {
    if (line.type === "intent") return this.#add(line, login);
    if (line.type === "acknowledged") return line.damage.forEach((place) => this.acknowledged.add(place));
    if (line.type === "doubted") return void this.addDoubt(line);
    if (line.type === "finished") {
      const times = this.#scriptTimes(line.script);
      return void (times.finishedAt = Math.max(times.finishedAt, line.at));
    }
    const entry = this.get(line.id);
    if (line.type === "outcome" || line.type === "settled") {
      if (entry) this.#end(entry, line, login !== undefined);
      else if (!this.#onlyKeyed && login === undefined) this.orphans.add(line.id);
    } else if (!entry) return;
    else if (line.type === "heard") entry.isUnheard = undefined;
    else if (entry.undone !== "wholly") entry.undone = line.type === "undone" ? "wholly" : "begun";
  }

  protected addDoubt({ id, chat }: { id: string; chat: string }): boolean {
    const entry = this.get(id);
    if (!entry || entry.chat === chat || this.doubtsOf(chat).includes(entry)) return false;
    index(this.#doubtsByChat, chat, entry);
    return true;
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

  #add(intent: Intent, login?: string): void {
    if (this.#onlyKeyed && intent.key === undefined) return;
    if (intent.undoes !== undefined && !this.#onlyKeyed)
      this.apply({ type: "undoing", id: intent.undoes, at: 0 });
    const known = this.get(intent.id);
    if (known && login !== undefined) return void (known.inTeam ??= "intent");
    if (known?.isRemote) this.#indexOwn(Object.assign(known, intent, { isRemote: undefined }));
    if (known) return;
    const entry: Entry = Object.assign(intent, { outcome: "running" as const });
    if (login === undefined) this.#indexOwn(entry);
    else Object.assign(entry, { user: login, isRemote: true, inTeam: "intent", settledAt: undefined });
    this.#isSorted &&= login === undefined || entry.at >= (this.#all.at(-1)?.at ?? 0);
    this.#all.push(entry);
    this.#changes.push(entry);
    this.#byId.set(entry.id, entry);
    this.#open.add(entry);
    if (entry.keyDigest) index(this.#byKeyDigest, entry.keyDigest, entry);
    else if (entry.key !== undefined) index(this.#byKey, entry.key, entry);
    if (entry.hold && entry.at >= Date.now() - approvalLastsMs) index(this.#byHold, entry.hold, entry);
    if (entry.script === undefined || entry.at < Date.now() - unfinishedForMs) return;
    index(this.#ofScripts, entry.fingerprint, entry);
    const times = this.#scriptTimes(entry.script);
    times.wroteAt = Math.max(times.wroteAt, entry.at);
  }

  #indexOwn(entry: Entry): void {
    index(this.#byChat, entry.chat, entry);
    if (entry.origin?.startsWith("agent:") && entry.at > Date.now() - unfinishedForMs)
      index(this.#ofAgents, entry.origin, entry);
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
export function isWorkers({ lane }: Entry): boolean {
  return lane?.startsWith("worker:") === true;
}

function index(entries: Map<string, Entry[]>, by: string, entry: Entry): void {
  const others = entries.get(by);
  if (others) others.push(entry);
  else entries.set(by, [entry]);
}
