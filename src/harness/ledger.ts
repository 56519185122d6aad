import { Emitter } from "../core/emitter";
import { UsageError } from "../core/errors";
import type { Settlement } from "../core/ledger";
import type { Args, Outcome } from "../core/tool";
import { digest } from "../system/ids";
import type { JournalIndex } from "../system/journal-index";
import { isAlive, thisOwner } from "../system/owner";
import { unlessAborted } from "../system/waiting";
import { Entries, isWorkers, type Entry, type Intent, type LedgerLine } from "./entries";
import { FileStore, type Turn } from "./store";
import type { TeamLine } from "./team/lines";
import { Team, type TeamOptions } from "./team/team";
import type { TeamStore } from "./team/team-store";

/** A write is given up after so many of its transactions have failed at their end. */
const mostTries = 3;

type Cleared = Omit<Intent, "owner">;

interface LedgerOptions {
  /** Writes that have no key then take no memory. */
  onlyKeyed?: boolean;
  team?: TeamOptions;
  /** How many bytes of the file may lie outside its index. */
  longestTail?: number;
}

export function fingerprint(tool: string, args: Args): string {
  return digest([tool, args]);
}

/**
 * Every write of a workspace, shared by all of its windows and command lines. With a team, the team's store decides
 * on workers' writes, and the file gets a copy of those that were made here.
 */
export class Ledger extends Entries {
  readonly changed = new Emitter();
  readonly team: Team;
  readonly #file: FileStore;
  #hasChanged = false;

  constructor(folder: string, { onlyKeyed = false, team, longestTail }: LedgerOptions = {}) {
    super(onlyKeyed);
    const take = (line: LedgerLine, login?: string): void => {
      this.#hasChanged = true;
      this.apply(line, login);
    };
    this.#file = new FileStore(
      folder,
      {
        take,
        startOver: () => {
          this.forget();
          this.team.rewind();
        },
      },
      longestTail,
    );
    this.team = new Team(team, {
      entries: this,
      take,
      recount: () => this.recount(),
      startOver: () => {
        this.forget();
        this.#file.rewind();
        this.recallOpen();
        this.#file.catchUp();
      },
      onNews: () => {
        this.#hasChanged = true;
        this.refresh();
      },
    });
    this.recallOpen();
    this.refresh();
  }

  /**
   * The places, as digests, where writes may have been lost and no person has acknowledged it. `elsewhere`
   * adds other ledgers'.
   */
  damage(elsewhere: string[] = []): string[] {
    const places = [...this.#damaged(), ...this.orphans()].map(digest);
    return [...places, ...elsewhere].filter((place) => !this.acknowledged.has(place));
  }

  /** Whether what is left of a damaged line shows that it was this keyed write's intent. */
  hasTraceOf(key: string, print: string): boolean {
    const isTrace = (line: string): boolean =>
      line.includes(print) || line.includes(`"key":${JSON.stringify(key)}`);
    return this.#damaged().some(isTrace);
  }

  /** Reads what this machine's other processes have written, and notices senders that died in the middle of a write. */
  refresh(): void {
    this.#file.catchUp();
    const hasDied = (entry: Entry): boolean =>
      (!entry.isRemote && !isAlive(entry.owner)) || this.team.hasLeaseEnded(entry);
    const abandoned = this.running().filter(hasDied);
    // An owner may have recorded its outcome and left since the first read.
    if (abandoned.length > 0) this.#file.catchUp();
    for (const entry of abandoned) if (entry.outcome === "running") entry.outcome = "unknown";
    this.#hasChanged ||= abandoned.length > 0;
    this.#announce();
  }

  /**
   * Runs the last check and writes the intent as one step that no other process can come between. Resolves once
   * the intent is on disk. If it rejects, nothing may be sent. If it gives nothing, the call needs a new ruling.
   * Once `signal` aborts, a team's answer is not waited for.
   */
  async begin(
    isWorkers: boolean,
    lastCheck: () => Cleared | undefined,
    signal?: AbortSignal,
  ): Promise<Intent | undefined> {
    const storeOf = (): TeamStore | undefined => (isWorkers ? this.team.store() : undefined);
    const team = storeOf();
    const check = (): Intent | undefined => {
      this.refresh();
      const cleared = storeOf() === team && !signal?.aborted ? lastCheck() : undefined;
      const shared = team && { sender: team.sender, team: team.member?.team, user: team.member?.login };
      return cleared && { ...cleared, ...shared, owner: thisOwner() };
    };
    return team ? this.#beginInTeam(team, check, signal) : this.#beginInFile(check);
  }

  /** An outcome that is lost reads as `unknown` later, which is safe. */
  async end(id: string, outcome: Outcome, isUnheard?: true): Promise<void> {
    await this.#tryToWrite({ type: "outcome", id, at: Date.now(), outcome, isUnheard });
    this.team.noteEnd(id, outcome);
  }

  /** Takes effect in memory at once. If the line is lost, the result is given once more, which is safe. */
  noteHeard(entry: Entry): void {
    entry.isUnheard = undefined;
    void this.#tryToWrite({ type: "heard", id: entry.id });
  }

  /** If this is lost, the script's writes count as repeats for a while, which is safe. */
  async finishScript(script: string): Promise<void> {
    if (!this.isUnfinished(script)) return;
    const line = { type: "finished", script, at: Date.now() } as const;
    await this.#tryToWrite(line);
    void this.team.store()?.append(line);
  }

  /** Takes effect in memory before the line is written, so that a review of many rows writes it only once. */
  async noteDoubt(chat: string, id: string): Promise<void> {
    const line = { type: "doubted", id, chat } as const;
    if (this.addDoubt(line)) await this.#tryToWrite(line);
  }

  /** Takes what `damage` gave when the person was told, so that later damage is not acknowledged with it. */
  async acknowledge(damage: string[]): Promise<void> {
    await this.#file.append({ type: "acknowledged", damage, at: Date.now() });
    this.#announce();
  }

  async noteUndone(id: string): Promise<void> {
    const line = { type: "undone", id, at: Date.now() } as const;
    await this.#file.transact(() => [line]);
    this.#announce();
    if (this.get(id) && isWorkers(this.get(id)!)) void this.team.store()?.append(line);
  }

  /** Settling an entry again corrects the first settlement. */
  async settle(id: string, outcome: Settlement): Promise<void> {
    let line: LedgerLine | undefined;
    const check = (): LedgerLine[] => {
      this.refresh();
      const entry = this.get(id);
      if (!entry) throw new UsageError(`The ledger has no entry "${id}".`);
      if (entry.undone) throw new UsageError(`Entry ${id} has been undone, so its settlement stands.`);
      if (entry.outcome !== "unknown" && !entry.settledAt) {
        throw new UsageError(
          `Entry ${id} is ${entry.outcome}. Only an unknown outcome can be settled, or a settlement corrected.`,
        );
      }
      line = { type: "settled", id, at: Math.max(Date.now(), (entry.settledAt ?? 0) + 1), outcome };
      return [line];
    };
    const known = this.get(id);
    const team = !known || isWorkers(known) ? await this.team.connected({ ids: [id] }) : undefined;
    await team?.transact(check);
    if (!this.get(id)?.isRemote) await this.#file.transact(() => (line ? [line] : check()));
    this.#announce();
  }

  /**
   * Waits for a turn that this workspace's processes share, and with `isWorkers` its team too. Undefined if
   * `signal` aborts first, or the team's ledger cannot be reached.
   */
  async takeTurn(name: string, isWorkers: boolean, signal: AbortSignal): Promise<Turn | undefined> {
    const givesUp = (): boolean => signal.aborted;
    const here = await this.#file.takeTurn(name, givesUp);
    const team = isWorkers ? this.team.store() : undefined;
    const there = here && (await team?.takeTurn(name, givesUp, signal));
    if (team && !there) here?.release();
    if (!here || (team && !there)) return undefined;
    return {
      isHeld: () => (there ? there.isHeld() : !isWorkers || !this.team.store()),
      release() {
        there?.release();
        here.release();
      },
    };
  }

  /** The file can still be read afterwards. */
  close(): void {
    this.#file.close();
  }

  protected older(): JournalIndex<LedgerLine> | undefined {
    return this.#file.older;
  }

  async #beginInFile(check: () => Intent | undefined): Promise<Intent | undefined> {
    let intent: Intent | undefined;
    try {
      await this.#file.transact(() => {
        intent = check();
        return intent ? [{ type: "intent", ...intent }] : [];
      });
    } catch (error) {
      if (intent && this.get(intent.id)) await this.end(intent.id, "not-run");
      throw error;
    }
    this.#announce();
    return intent;
  }

  async #beginInTeam(
    team: TeamStore,
    check: () => Intent | undefined,
    signal?: AbortSignal,
    tries = 1,
  ): Promise<Intent | undefined> {
    let intent: Intent | undefined;
    let inFile: Promise<unknown> | undefined;
    let failure: unknown;
    const lines = (): TeamLine[] => {
      intent = check();
      if (!intent) return [];
      // The next check in the same transaction must see it.
      this.apply({ type: "intent", ...intent });
      // The file is synced while the team's commit is under way. A failure is met below.
      inFile = this.#beginInFile(() => intent);
      inFile.catch(() => {});
      return this.team.noteIntent(intent, team);
    };
    const isLeased = await unlessAborted(team.transact(lines), signal).catch(
      (error: unknown) => void (failure = error),
    );
    if (!intent && failure && !team.status.problem) throw failure;
    if (!intent) return undefined;
    const { id } = intent;
    await inFile?.catch(async (error: unknown) => {
      // The team would otherwise wait for it as long as this process lives.
      if (this.get(id)?.outcome === "running") await this.end(id, "not-run");
      throw error;
    });
    if (isLeased?.()) return intent;
    // A transaction that failed may have been stored all the same, so its intent is ended like any other.
    await this.end(id, "not-run");
    if (signal?.aborted) return undefined;
    if (tries < mostTries) return this.#beginInTeam(team, check, signal, tries + 1);
    throw failure ?? new Error("This process's lease ran out each time before it could send.");
  }

  #damaged(): string[] {
    return [...this.#file.damaged(), ...(this.team.store()?.damaged() ?? [])];
  }

  /** Not synced, and never rejects. */
  async #tryToWrite(line: LedgerLine): Promise<void> {
    await this.#file.append(line).catch(() => this.apply(line));
    this.#hasChanged = true;
    this.#announce();
  }

  #announce(): void {
    if (!this.#hasChanged) return;
    this.#hasChanged = false;
    this.changed.fire();
  }
}
