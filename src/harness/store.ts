// Where the ledger's lines are kept. The gate knows only `Store`, of which team/team-store.ts is the other kind.
import { join } from "node:path";
import { Journal, unchanged } from "../system/journal";
import { JournalIndex } from "../system/journal-index";
import { awaitLock } from "../system/lock";
import { indexing, type LedgerLine } from "./entries";

/** A log that several processes share. Each is handed every line, its own included, in the log's order. */
export interface Store<Line> {
  /** Reads what other processes have appended. */
  catchUp(): void | Promise<void>;
  /**
   * Locks, catches up, and appends what `lastCheck` gives, as one step that no other process can come between.
   * Resolves once that would survive a power cut. If it rejects, the lines may be stored all the same.
   */
  transact(lastCheck: () => Line[]): Promise<unknown>;
  /** For a line that needs no check, and may be lost. */
  append(line: Line): Promise<void>;
  /** Waits until no other living process has the turn of this name. Undefined if `givesUp` says so first. */
  takeTurn(name: string, givesUp: () => boolean): Promise<Turn | undefined>;
  /** What is left of the lines that can no longer be read. */
  damaged(): string[];
  /** Forgets what has been read, so that it is handed over again. */
  rewind(): void;
  close(): void | Promise<void>;
}

export interface Turn {
  /** False once it has gone to another process, which took this one for dead. */
  isHeld(): boolean;
  release(): void;
}

export interface LedgerReader {
  take(line: LedgerLine): void;
  /** The file has been deleted or replaced, and is now read from its start. */
  startOver(): void;
}

interface Writing {
  lastCheck(): LedgerLine[];
  resolve(hasWritten: boolean): void;
  reject(error: unknown): void;
}

export class FileStore implements Store<LedgerLine> {
  readonly #folder: string;
  readonly #reader: LedgerReader;
  readonly #longestTail?: number;
  #journal!: Journal<LedgerLine>;
  #index?: JournalIndex<LedgerLine>;
  #writings: Writing[] = [];
  #sync?: Promise<void>;

  /** A reader is handed only the lines after those in `older`. */
  constructor(folder: string, reader: LedgerReader, longestTail?: number) {
    this.#folder = folder;
    this.#reader = reader;
    this.#longestTail = longestTail;
    this.#open();
  }

  get older(): JournalIndex<LedgerLine> | undefined {
    return this.#index;
  }

  catchUp(): void {
    this.#journal.readNew(
      (line) => this.#reader.take(line),
      () => {
        this.#index?.close();
        this.#index = undefined;
        this.#reader.startOver();
      },
    );
  }

  /** Writes that leave together share one lock and one sync. */
  async transact(lastCheck: () => LedgerLine[]): Promise<void> {
    if (!(await this.#write(lastCheck))) return;
    await (this.#sync ??= afterOthers().then(() => {
      this.#sync = undefined;
      return this.#journal.sync();
    }));
  }

  async append(line: LedgerLine): Promise<void> {
    await this.#write(() => [line]);
  }

  async takeTurn(name: string, givesUp: () => boolean): Promise<Turn | undefined> {
    let tries = 0;
    const release = await awaitLock(join(this.#folder, "locks"), name, () => tries++ > 0 && givesUp());
    return release && { release, isHeld: () => true };
  }

  damaged(): string[] {
    return [...new Set([...(this.#index?.damaged ?? []), ...this.#journal.damaged()])];
  }

  rewind(): void {
    this.close();
    this.#open();
  }

  close(): void {
    this.#journal.close();
    this.#index?.close();
  }

  #write(lastCheck: () => LedgerLine[]): Promise<boolean> {
    return new Promise((resolve, reject) => {
      if (this.#writings.push({ lastCheck, resolve, reject }) === 1) void this.#writeAll();
    });
  }

  async #writeAll(): Promise<void> {
    await afterOthers();
    let taken: Writing[] | undefined;
    try {
      await this.#journal.locked(() => {
        this.catchUp();
        taken = this.#writings.splice(0);
        for (const writing of taken) this.#writeOne(writing);
      });
    } catch (error) {
      for (const writing of taken ?? this.#writings.splice(0)) writing.reject(error);
    }
  }

  #writeOne(writing: Writing): void {
    try {
      const lines = writing.lastCheck();
      for (const line of lines) {
        this.#journal.append(line);
        this.#reader.take(line);
      }
      writing.resolve(lines.length > 0);
    } catch (error) {
      writing.reject(error);
    }
  }

  #open(): void {
    const open = (): Journal<LedgerLine> => new Journal(join(this.#folder, "ledger.jsonl"), [unchanged]);
    const index = new JournalIndex({ ...indexing, open, longestTail: this.#longestTail });
    this.#index = index.upTo > 0 ? index : undefined;
    if (!this.#index) index.close();
    this.#journal = open();
    this.#journal.startAt(index.upTo);
  }
}

/** Once all that is under way without waiting has got as far as it can. */
function afterOthers(): Promise<void> {
  return new Promise((resolve) => process.nextTick(resolve));
}
