import { readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Answer, Hold, Marks } from "../core/approval";
import { Emitter } from "../core/emitter";
import type { WriteFacts } from "../core/ledger";
import type { JsonSchema } from "../core/tool";
import { orNothing, storedNames } from "../system/files";
import { Journal } from "../system/journal";
import { isLocked, tryLock, withLockNow } from "../system/lock";

/** A question and what has become of it, from when it is asked until its answer has been used. */
export interface HoldRecord {
  hold: Hold;
  /** A digest of the origin, tool, arguments and key, by which the same call finds this again. */
  print: string;
  /** A digest of what the person is asked, by which a call that meets it again tells whether it still asks that. */
  question: string;
  /** For a hold from another machine, whose arguments are masked: the digest of the real ones. */
  argsDigest?: string;
  marks: Marks;
  /** The digest of the tool's schema, for a grant. A process that answers may have no workers running. */
  schemaDigest: string;
  /** What an edit is checked against. Absent if the call cannot be edited. */
  inputSchema?: JsonSchema;
  /** What is recorded of it if it is declined. Absent for a read. */
  facts?: WriteFacts;
  answer?: Answer;
  answeredAt?: number;
  approver?: string;
  /** The window or command line that is acting on the answer, or "" once it has left. */
  takenBy?: string;
}

export type HoldLine =
  | ({ type: "asked" } & HoldRecord)
  | ({ type: "marked" | "answered" | "taken"; id: string } & Partial<HoldRecord>)
  | { type: "closed"; id: string };

/** How long a closed hold may stay on disk beside many open ones. */
const lingersMs = 10_000;

/**
 * The workspace's holds, shared by all of its windows and command lines. They have real arguments, secrets
 * included, so the journal is often replaced by a new one, under the next number, that has only those still in use.
 */
export class HoldStore {
  /** This process has written a line about this record. */
  readonly written = new Emitter<{ line: HoldLine; record: HoldRecord }>();
  readonly #folder: string;
  readonly #locks: string;
  readonly #records = new Map<string, HoldRecord>();
  readonly #idsByPrint = new Map<string, Set<string>>();
  readonly #onChange: (ids: Set<string>) => void;
  #journal: Journal<HoldLine>;
  #number = 0;
  #closedLines = 0;
  /** When the journal must be replaced, because this process has closed a hold in it. */
  #tidyAt = Infinity;
  #changed = new Set<string>();
  #isLocked = false;

  /** `onChange` is told of every change, whoever made it, once the lock is free again. */
  constructor(folder: string, onChange: (ids: Set<string>) => void) {
    this.#folder = join(folder, "holds");
    this.#locks = join(folder, "locks");
    this.#onChange = onChange;
    this.#journal = this.#journalOf(0);
  }

  /** Oldest first. */
  records(): HoldRecord[] {
    return [...this.#records.values()];
  }

  get isEmpty(): boolean {
    return this.#records.size === 0;
  }

  get(id: string): HoldRecord | undefined {
    return this.#records.get(id);
  }

  withPrint(print: string): HoldRecord[] {
    return [...(this.#idsByPrint.get(print) ?? [])].map((id) => this.#records.get(id)!);
  }

  refresh(): void {
    if (this.#isLocked) return;
    // Without the lock, a journal that is being replaced could be taken for an empty one.
    if (this.#latestNumber() !== this.#number || Date.now() >= this.#tidyAt) return this.transact(noop);
    this.#journal.readNew((line) => this.#apply(line), noop);
    this.#announce();
  }

  /** Locks, catches up and runs `work`, which alone may call `write`. It may be nested. */
  transact<Result>(work: () => Result): Result {
    if (this.#isLocked) return work();
    try {
      return withLockNow(this.#locks, "holds", () => {
        this.#isLocked = true;
        this.#catchUp();
        const result = work();
        const isDue = this.#closedLines >= this.#records.size || Date.now() >= this.#tidyAt;
        if (isDue) this.#tidyAt = Infinity;
        if (isDue && this.#closedLines > 0) this.#startNextJournal();
        return result;
      });
    } finally {
      this.#isLocked = false;
      this.#announce();
    }
  }

  write(line: HoldLine): void {
    const record = line.type === "asked" ? line : this.#records.get(line.id);
    if (!record) return;
    this.#journal.append(line);
    this.#apply(line);
    this.written.fire({ line, record });
    if (line.type === "closed") this.#tidyAt = Math.min(this.#tidyAt, Date.now() + lingersMs);
  }

  tryLock(name: string): (() => void) | undefined {
    return tryLock(this.#locks, name);
  }

  isLocked(name: string): boolean {
    return isLocked(this.#locks, name);
  }

  close(): void {
    if (this.#tidyAt < Infinity) {
      this.#tidyAt = 0;
      orNothing(() => this.refresh());
    }
    this.#journal.close();
  }

  #catchUp(): void {
    const startOver = (): void => {
      for (const id of this.#records.keys()) this.#apply({ type: "closed", id });
      this.#closedLines = 0;
    };
    const latest = this.#latestNumber();
    if (latest !== this.#number) {
      startOver();
      this.#switchTo(latest);
    }
    this.#journal.readNew((line) => this.#apply(line), startOver);
  }

  #startNextJournal(): void {
    const next = this.#journalOf(this.#number + 1);
    const draft = new Journal<HoldLine>(join(this.#folder, "draft"));
    try {
      rmSync(draft.file, { force: true });
      // The first line closes nothing. It makes the file exist even if no hold is left.
      draft.append({ type: "taken", id: "" });
      for (const record of this.#records.values()) draft.append({ ...record, type: "asked" });
      draft.close();
      renameSync(draft.file, next.file);
      this.#switchTo(this.#number + 1);
      this.#journal.readNew(noop);
      this.#closedLines = 0;
      for (const name of readdirSync(this.#folder))
        if (Number.parseInt(name) < this.#number) rmSync(join(this.#folder, name));
    } catch {
      // This only tidies. The journal with the highest number is whole either way.
      draft.close();
    }
  }

  #switchTo(number: number): void {
    this.#journal.close();
    this.#number = number;
    this.#journal = this.#journalOf(number);
  }

  #journalOf(number: number): Journal<HoldLine> {
    return new Journal(join(this.#folder, `${number}.jsonl`));
  }

  #latestNumber(): number {
    return Math.max(0, ...storedNames(this.#folder).map((name) => Number.parseInt(name) || 0));
  }

  #apply(line: HoldLine): void {
    const id = line.type === "asked" ? line.hold.id : line.id;
    const known = this.#records.get(id);
    if (line.type === "asked") {
      this.#records.set(id, line);
      this.#idsByPrint.set(line.print, (this.#idsByPrint.get(line.print) ?? new Set<string>()).add(id));
    } else if (!known) return;
    else if (line.type === "closed") {
      this.#records.delete(id);
      const ids = this.#idsByPrint.get(known.print);
      if (ids?.delete(id) && ids.size === 0) this.#idsByPrint.delete(known.print);
      this.#closedLines += 1;
    } else this.#records.set(id, { ...known, ...line });
    this.#changed.add(id);
  }

  #announce(): void {
    const ids = this.#changed;
    if (ids.size === 0) return;
    this.#changed = new Set();
    this.#onChange(ids);
  }
}

function noop(): void {}
