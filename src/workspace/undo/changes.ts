import { readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../../core/errors";
import { errorMessage } from "../../core/text";
import { withLock } from "../../system/lock";
import { readContents, sameBytes, type Contents } from "../contents";
import type { FilesEditor } from "../files";
import { missingFolder, removeEmptyFolders, writeContents } from "../writer";
import { reverse } from "./reverse";
import { review, type Review } from "./review";
import { RunChanges, type FileHistory, type StepKind } from "./run-changes";

const keptForMs = 30 * 24 * 60 * 60 * 1000;

export type Direction = "undo" | "redo";

export interface Reversal {
  direction: Direction;
  restored: string[];
  /** These files were left as they are. */
  conflicts: { path: string; reason: string }[];
}

/** Every change to a file passes through here, so each is recorded first and can be reversed. */
export class Changes {
  readonly #folder: string;
  readonly #editor?: FilesEditor;
  /** Only one run's bytes stay in memory. */
  #latest?: RunChanges;
  #isPruned = false;

  constructor(folder: string, editor?: FilesEditor) {
    this.#folder = folder;
    this.#editor = editor;
  }

  /** The files that a run has changed. */
  paths(run: string): string[] {
    return [...this.#of(run).files.keys()];
  }

  edit(run: string, path: string, expected: Contents, bytes: Buffer): Promise<void> {
    return this.#locked(run, (changes) => {
      this.#prune();
      return this.#write(changes, "edit", path, expected, bytes);
    });
  }

  /** With no direction, a run that is wholly undone is redone. */
  reverse(run: string, asked?: Direction): Promise<Reversal> {
    return this.#locked(run, async (changes) => {
      const files = [...changes.files.values()];
      const isUndone = files.length > 0 && files.every((file) => file.isUndone);
      const direction = asked ?? (isUndone ? "redo" : "undo");
      const reversal: Reversal = { direction, restored: [], conflicts: [] };
      // Newest first, so that a new folder is empty by the time of the file that made it.
      for (const file of files.filter((each) => each.isUndone === (direction === "redo")).reverse()) {
        try {
          await this.#reverseFile(changes, file, direction);
          reversal.restored.unshift(file.path);
        } catch (error) {
          reversal.conflicts.unshift({ path: file.path, reason: errorMessage(error) });
        }
      }
      return reversal;
    });
  }

  review(run: string, path: string): Review {
    return review(historyOf(this.#of(run), path), readContents(path, this.#editor));
  }

  /** Takes hunks out of the review. Undoing the run still takes them back. */
  keep(run: string, path: string, hunks: string[]): Promise<void> {
    return this.#locked(run, async (changes) => changes.keep(path, hunks));
  }

  /** Counts as one more edit of the run, so that undoing the run stays exact. */
  revert(run: string, path: string, hunks: string[]): Promise<void> {
    return this.#locked(run, (changes) => {
      const current = readContents(path, this.#editor);
      const shown = review(historyOf(changes, path), current);
      if (!hunks.every((hunk) => shown.hunks.some(({ id }) => id === hunk))) {
        throw new UsageError("The file has changed since that was shown, so nothing was reverted.");
      }
      return this.#write(changes, "edit", path, current, shown.without(hunks));
    });
  }

  async #reverseFile(changes: RunChanges, { path, steps }: FileHistory, direction: Direction): Promise<void> {
    const current = readContents(path, this.#editor);
    const reversed = reverse(steps, current);
    if (!reversed)
      throw new Error(current.bytes ? "Later edits overlap the run's." : "It has been removed since.");
    await this.#write(changes, direction, path, current, reversed.bytes);
  }

  async #write(
    changes: RunChanges,
    kind: StepKind,
    path: string,
    expected: Contents,
    after?: Buffer,
  ): Promise<void> {
    const before = expected.bytes;
    await changes.record({ kind, path, before, after, madeFolder: missingFolder(path) }, async () => {
      if (!sameBytes(before, after)) await writeContents(path, expected, after, this.#editor);
    });
    const madeFolder = changes.files.get(path)?.madeFolder;
    if (!after && madeFolder) removeEmptyFolders(path, madeFolder);
  }

  #locked<Result>(run: string, work: (changes: RunChanges) => Promise<Result>): Promise<Result> {
    return withLock(join(this.#folder, "locks"), "files", () => work(this.#of(run)));
  }

  #of(run: string): RunChanges {
    if (!/^\w+$/.test(run)) throw new UsageError(`"${run}" is not a run's id.`);
    if (this.#latest?.run !== run) this.#latest = new RunChanges(run, join(this.#folder, `${run}.jsonl`));
    this.#latest.refresh();
    return this.#latest;
  }

  #prune(): void {
    if (this.#isPruned) return;
    this.#isPruned = true;
    for (const name of readdirSync(this.#folder)) {
      const file = join(this.#folder, name);
      const isOld = name.endsWith(".jsonl") && Date.now() - statSync(file).mtimeMs > keptForMs;
      if (isOld && name !== `${this.#latest?.run}.jsonl`) rmSync(file);
    }
  }
}

function historyOf(changes: RunChanges, path: string): FileHistory {
  const history = changes.files.get(path);
  if (!history)
    throw new UsageError(`No change of that run to ${path} is on record. They are kept for 30 days.`);
  return history;
}
