// Where the ledger's lines are kept. The gate knows only `Store`, of which team/team-store.ts is the other kind.
import { join } from "node:path";
import { Journal, unchanged } from "../system/journal";
import { awaitLock } from "../system/lock";
import type { LedgerLine } from "./entries";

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

export interface Reader {
  take(line: LedgerLine): void;
  /** The file has been deleted or replaced, and is now read from its start. */
  startOver(): void;
}

export class FileStore implements Store<LedgerLine> {
  readonly #folder: string;
  readonly #reader: Reader;
  #journal: Journal<LedgerLine>;

  constructor(folder: string, reader: Reader) {
    this.#folder = folder;
    this.#reader = reader;
    this.#journal = this.#open();
  }

  catchUp(): void {
    this.#journal.readNew(
      (line) => this.#reader.take(line),
      () => this.#reader.startOver(),
    );
  }

  async transact(lastCheck: () => LedgerLine[]): Promise<void> {
    if (await this.#write(lastCheck)) await this.#journal.sync();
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
    return this.#journal.damaged();
  }

  rewind(): void {
    this.close();
    this.#journal = this.#open();
  }

  close(): void {
    this.#journal.close();
  }

  #write(lastCheck: () => LedgerLine[]): Promise<boolean> {
    return this.#journal.locked(() => {
      this.catchUp();
      const lines = lastCheck();
      for (const line of lines) {
        this.#journal.append(line);
        this.#reader.take(line);
      }
      return lines.length > 0;
    });
  }

  #open(): Journal<LedgerLine> {
    return new Journal(join(this.#folder, "ledger.jsonl"), [unchanged]);
  }
}
