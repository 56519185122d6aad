// What a guard needs to undo a write: its real arguments, what `save` gave and its result. These may be large and
// hold secrets, so each write has a private file that only its undo reads, and the ledger has just the file's name.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { LedgerEntry, WriteIntent } from "../core/ledger";
import type { Guard } from "../core/policy";
import { resultData, type Args, type ToolResult } from "../core/tool";
import { describeWrite, type UndoInput, type UndoJob, type UndoRecords } from "../core/undoing";
import { orNothing, storedNames } from "../system/files";
import { newId } from "../system/ids";
import { Journal } from "../system/journal";
import { awaitLock } from "../system/lock";
import type { Ledger } from "./ledger";

const dayMs = 24 * 60 * 60 * 1000;
const keptForDays = 30;
/** Two that try a lock at the same moment may both fail. */
const claimMs = 300;

export interface Saved {
  guard: Guard;
  saved: unknown;
}

type Kept = NonNullable<WriteIntent["kept"]>;
type KeptLine = Partial<UndoInput> & { digest?: string };

export class KeptWrites implements UndoRecords {
  readonly #folder: string;
  readonly #locks: string;
  readonly #ledger: Ledger;
  readonly #guards: () => Guard[];
  #tidiedOn?: number;

  /** `guards` gives those that are accepted. */
  constructor(folder: string, ledger: Ledger, guards: () => Guard[]) {
    this.#folder = join(folder, "kept-writes");
    this.#locks = join(folder, "locks");
    this.#ledger = ledger;
    this.#guards = guards;
  }

  /** Resolves once it would survive a power cut. */
  async keep({ guard, saved }: Saved, args: Args): Promise<Kept> {
    this.tidy();
    const kept = { guard: guard.name, name: `${today()}-${newId()}` };
    const journal = this.#journal(kept);
    try {
      journal.append({ digest: guard.digest, args, saved });
      await journal.sync();
      return kept;
    } finally {
      journal.close();
    }
  }

  /** As a script would be given it. A full disk must not turn a finished call into a failed one. */
  addResult(kept: Kept, given: ToolResult): void {
    const { outcome, structured, incomplete } = given;
    if (outcome === "not-run") return this.drop(kept);
    if (outcome !== "done" || (structured === undefined && incomplete)) return;
    const journal = this.#journal(kept);
    orNothing(() => journal.append({ result: structured === undefined ? resultData(given) : structured }));
    journal.close();
  }

  drop(kept: Kept): void {
    orNothing(() => rmSync(this.#journal(kept).file));
  }

  /** Deletes what has been kept for long enough. It looks once a day. */
  tidy(): void {
    if (this.#tidiedOn === today()) return;
    this.#tidiedOn = today();
    for (const name of storedNames(this.#folder))
      if (hasLapsed(name)) rmSync(join(this.#folder, name), { force: true });
  }

  /** Why this write cannot be undone now, as a sentence. Undefined if it can. */
  whyNot({ kept, outcome, undone, undoes, isRemote, host }: LedgerEntry): string | undefined {
    if (undone === "wholly") return "It has been undone already.";
    if (outcome === "not-run") return "It was never sent.";
    if (undoes) return "It is part of an undo. To redo the write, make it again.";
    if (!kept) return "No guard saved a way back.";
    if (isRemote) return `What its guard saved is in the workspace that sent it, on ${host}.`;
    if (outcome === "running") return "It is still running.";
    if (outcome === "unknown") return "Its outcome is unknown. Settle it first.";
    if (hasLapsed(kept.name)) return `What its guard saved is kept for only ${keptForDays} days.`;
    const guard = this.#guardOf(kept);
    if (!guard) return `The guard ${kept.guard} has been removed, or waits to be accepted.`;
    if (!guard.canUndo) return `The guard ${kept.guard} has no undo that can run.`;
    return existsSync(this.#journal(kept).file) ? undefined : lost;
  }

  jobFor(write: string): UndoJob | undefined {
    this.#ledger.refresh();
    const entry = this.#ledger.get(write);
    if (!entry) throw new Error(`The ledger has no entry "${write}".`);
    if (entry.undone === "wholly") return undefined;
    const why = this.whyNot(entry);
    const { digest, args, saved = null, result = null } = why ? {} : this.#load(entry.kept!);
    if (!args) throw new Error(`Entry ${write} cannot be undone. ${why ?? lost}`);
    const guard = this.#guardOf(entry.kept!)!;
    const doubts = [
      entry.outcome === "failed" && "The write that this undoes failed, so it may never have taken effect.",
      guard.digest !== digest && `The guard ${guard.name} has changed since the write that this undoes.`,
    ];
    const about = `Undoes ${describeWrite(entry)}`;
    return {
      guard,
      about,
      input: { args, saved, result },
      doubt: doubts.filter(Boolean).join(" ") || undefined,
    };
  }

  claim(write: string): Promise<(() => void) | undefined> {
    const deadline = Date.now() + claimMs;
    let tries = 0;
    return awaitLock(this.#locks, `undo-${write}`, () => ++tries > 3 && Date.now() > deadline);
  }

  async noteUndone(write: string): Promise<void> {
    await this.#ledger.noteUndone(write);
    const kept = this.#ledger.get(write)?.kept;
    if (kept) this.drop(kept);
  }

  #guardOf(kept: Kept): Guard | undefined {
    return this.#guards().find(({ name }) => name === kept.guard);
  }

  #load(kept: Kept): KeptLine {
    const journal = this.#journal(kept);
    const all: KeptLine = {};
    journal.readNew((line) => Object.assign(all, line));
    journal.close();
    return all;
  }

  #journal({ name }: Kept): Journal<KeptLine> {
    return new Journal(join(this.#folder, `${name}.jsonl`));
  }
}

const lost = "What its guard saved is missing or damaged.";

function today(): number {
  return Math.floor(Date.now() / dayMs);
}

/** A name starts with its day, so that tidying opens no file. */
function hasLapsed(name: string): boolean {
  return Number.parseInt(name) < today() - keptForDays;
}
