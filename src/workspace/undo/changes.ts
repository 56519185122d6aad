import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../../core/errors";
import type { Run } from "../../core/run";
import { errorMessage } from "../../core/text";
import { withLock } from "../../system/lock";
import { readContents, sameBytes, type Contents } from "../contents";
import type { FilesEditor } from "../files";
import { namesIn } from "../paths";
import { missingFolder, removeEmptyFolders, writeContents } from "../writer";
import { reverse } from "./reverse";
import { review, type Review } from "./review";
import { RunChanges, type FileHistory, type StepKind } from "./run-changes";

const keptForMs = 30 * 24 * 60 * 60 * 1000;

export type RunName = Pick<Run, "id" | "chat">;

export type Direction = "undo" | "redo";

export interface Reversal {
  direction: Direction;
  restored: string[];
  /** These files were left as they are. */
  conflicts: { path: string; reason: string }[];
}

/** Every change to a file passes through here, so each is recorded first and can be reversed. */
export class Changes {
  readonly #chatFolders: string;
  readonly #locks: string;
  readonly #editor?: FilesEditor;
  /** Only one run's bytes stay in memory. */
  #latest?: RunChanges;
  #isPruned = false;

  constructor(chatFolders: string, locks: string, editor?: FilesEditor) {
    this.#chatFolders = chatFolders;
    this.#locks = locks;
    this.#editor = editor;
  }

  /** The files that a run has changed. */
  paths(run: RunName): string[] {
    return [...this.#of(run).files.keys()];
  }

  edit(run: RunName, path: string, expected: Contents, bytes: Buffer): Promise<void> {
    return this.#locked(run, (changes) => {
      this.#prune(changes.file);
      return this.#write(changes, "edit", path, expected, bytes);
    });
  }

  /** With no direction, a run that is wholly undone is redone. */
  reverse(run: RunName, asked?: Direction): Promise<Reversal> {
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

  review(run: RunName, path: string): Review {
    return review(historyOf(this.#of(run), path), readContents(path, this.#editor));
  }

  /** Takes hunks out of the review. Undoing the run still takes them back. */
  keep(run: RunName, path: string, hunks: string[]): Promise<void> {
    return this.#locked(run, async (changes) => changes.keep(historyOf(changes, path).path, hunks));
  }

  /** Counts as one more edit of the run, so that undoing the run stays exact. */
  revert(run: RunName, path: string, hunks: string[]): Promise<void> {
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

  #locked<Result>(run: RunName, work: (changes: RunChanges) => Promise<Result>): Promise<Result> {
    return withLock(this.#locks, "files", () => work(this.#of(run)));
  }

  #of({ id, chat }: RunName): RunChanges {
    if (!/^\w+$/.test(chat + id)) throw new UsageError(`"${id}" is not a run's id.`);
    const file = join(this.#undoFolder(chat), `${id}.jsonl`);
    if (this.#latest?.file !== file) this.#latest = new RunChanges(file);
    this.#latest.refresh();
    return this.#latest;
  }

  #undoFolder(chat: string): string {
    return join(this.#chatFolders, chat, "undo");
  }

  #prune(inUse: string): void {
    if (this.#isPruned) return;
    this.#isPruned = true;
    const folders = namesIn(this.#chatFolders).map((chat) => this.#undoFolder(chat));
    for (const file of folders.flatMap((folder) => namesIn(folder).map((name) => join(folder, name)))) {
      const writtenAt = statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
      if (file !== inUse && Date.now() - writtenAt > keptForMs) rmSync(file, { force: true });
    }
  }
}

function historyOf(changes: RunChanges, path: string): FileHistory {
  const history = changes.files.get(path);
  if (!history)
    throw new UsageError(
      `No change of that run to ${path} is on record. They go with their chat, or after 30 days.`,
    );
  return history;
}
