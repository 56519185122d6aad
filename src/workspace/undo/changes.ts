import { existsSync, lstatSync, renameSync, rmdirSync, rmSync, statSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import type { Run } from "../../core/call";
import { UsageError } from "../../core/errors";
import { errorMessage } from "../../core/text";
import type { ChangedFile } from "../../core/view";
import { makePrivateFolder, orNothing, stampOf } from "../../system/files";
import { digest, newId } from "../../system/ids";
import { withLock } from "../../system/lock";
import {
  missingFolder,
  readContents,
  removeEmptyFolders,
  sameBytes,
  statOrNothing,
  writeContents,
  type Contents,
} from "../contents";
import type { FilesEditor } from "../options";
import { foldersAbove, isWithin, namesIn, pathsIn } from "../paths";
import { hasLinkAbove, isRaw, isSameEntry, readEntry, writeEntry, type PathEntry } from "./entries";
import { hasChanged } from "./regenerated";
import { FileReview, type Redoable, type ReviewHunk, type ReviewResult, type Rewrites } from "./review";
import {
  asTheRuns,
  isTextStep,
  isUnsure,
  RunChanges,
  type FileWrite,
  type FoundFile,
  type PathStep,
  type Replacement,
} from "./run-changes";
import { describe, textSteps, WholeReview, type WholeResult } from "./whole-review";

const recentRuns = 10;
const dayMs = 24 * 60 * 60 * 1000;
const keptForMs = 30 * dayMs;
/** Past this, the workspace's oldest runs lose their undo data. */
const maxSavedBytes = 4 * 2 ** 30;
const pruneEveryMs = 60_000;
/** The most files that one change adds to a chat's list. */
export const maxListedFiles = 1_000;

export const undoFolderName = "undo";

export type RunName = Pick<Run, "id" | "chat">;

export type Direction = "undo" | "redo";

export interface Reversal {
  direction: Direction;
  restored: string[];
  /** These have unsaved changes, so they were restored in the editor and not on disk. */
  unsaved: string[];
  /** These files were left as they are. */
  conflicts: { path: string; reason: string }[];
  /** Changes that may not be the run's, and were left since nobody ticked them. */
  apart: string[];
  /** Dependency and build folders that stay as the run's commands left them. */
  regenerated: string[];
  /** Set if nothing was done, since the run began on another branch. */
  otherBranch?: { was: string; is: string };
}

export interface ReversalOptions {
  /** One file alone, and perhaps one of its reverts. */
  only?: { path: string; action?: number };
  /** Puts lines back even where the file has changed since. */
  isForced?: boolean;
  /** The files, of those listed apart, that Undo is to take back too. */
  ticked?: string[];
  isOnAnyBranch?: boolean;
}

/** The changes of one run to one file, as the user sees that file now. */
export interface ChangesToReview {
  /** Those that nobody has kept or reverted yet. */
  hunks: ReviewHunk[];
  /** The text without them. */
  before: string;
  /** What to show in place of the file, if it is gone, is set aside or is no text. */
  after?: string;
  redoable: Redoable[];
  lines: Omit<ChangedFile, "path" | "label">;
}

interface ChangesOptions {
  /** Each chat has a folder in here, which is deleted with it. */
  chatFolders: string;
  locks: string;
  editor?: FilesEditor;
  branch(): string | undefined;
  /** Wraps each write, so that it is not taken for a running command's. */
  apart<Result>(paths: () => string[], write: () => Promise<Result>): Promise<Result>;
}

interface OpenedFile {
  file: FileReview | WholeReview;
  /** Absent for a review of the whole. */
  contents?: Contents;
}

/** Every change to a file passes through here, so each is recorded first and can be reversed. */
export class Changes {
  readonly #options: ChangesOptions;
  readonly #editor?: FilesEditor;
  readonly #window = newId();
  /** Only one run's bytes stay in memory. */
  #latest?: RunChanges;
  /** The runs last looked at, oldest first. */
  readonly #recent = new Map<string, { run: RunName; paths: string[] }>();
  #prunedAt = 0;

  constructor(options: ChangesOptions) {
    this.#options = options;
    this.#editor = options.editor;
  }

  /** The files that a run has changed. */
  paths(run: RunName): string[] {
    const { files, aside, regenerated } = this.#of(run);
    return this.listed(run, [...new Set([...files.keys(), ...aside.keys(), ...regenerated.keys()])]);
  }

  /** Leaves out the folders that changed along with something in them. */
  listed(run: RunName, paths: string[]): string[] {
    const { files, regenerated } = this.#of(run);
    const parents = new Set([...files.keys(), ...regenerated.keys()].map((path) => dirname(path)));
    const isFolderOnly = (step: PathStep): boolean =>
      step.type === "replaced" && [step.was, step.is].every((entry) => !entry || entry.kind === "folder");
    return paths.filter((path) => !parents.has(path) || !files.get(path)?.every(isFolderOnly));
  }

  setAside(run: RunName): string[] {
    return [...this.#of(run).aside.keys()];
  }

  /** The paths at or below this one whose changes Undo takes back only when ticked. */
  apartBelow(run: RunName, top: string): string[] {
    return [...this.#of(run).files].flatMap(([path, steps]) =>
      steps.some(isUnsure) && isWithin(top, path) ? path : [],
    );
  }

  /** The calls of commands that could write only where Undo reaches, each with whether its snapshot lasted. */
  coveredCalls(run: RunName): Map<string, boolean> {
    return this.#of(run).coveredCalls;
  }

  /** For a caller that holds the file lock. */
  recordOf(run: RunName): RunChanges {
    return this.#of(run);
  }

  /** Notes the branch before a change. The caller holds the file lock. */
  begin(run: RunName, covered?: string): void {
    const changes = this.#of(run);
    if (!changes.began || covered) changes.add({ type: "began", branch: this.#options.branch(), covered });
  }

  /** The runs that this process has lately edited in or looked at, with their files. */
  recent(): { run: RunName; paths: string[] }[] {
    return [...this.#recent.values()];
  }

  edit(run: RunName, path: string, expected: Contents, bytes: Buffer): Promise<void> {
    return this.#writing(run, [path], async (changes) => {
      this.prune([run]);
      this.begin(run);
      const outermost = missingFolder(path);
      await this.#write(changes, "edit", path, expected, { after: bytes });
      for (const folder of foldersAbove(path).filter((each) => outermost && isWithin(outermost, each)))
        changes.replace(folder, { by: "run", is: readEntry(folder) });
    });
  }

  /**
   * Undo takes back all of the run's edits that the files still hold. Redo puts back the latest Undo or Revert.
   * With no direction, a run that an Undo has wholly taken back is redone.
   */
  reverse(run: RunName, asked?: Direction, options: ReversalOptions = {}): Promise<Reversal> {
    const { only, isForced = false, ticked = [], isOnAnyBranch } = options;
    return this.#writing(run, only && [only.path], async (changes) => {
      const reversal: Reversal = {
        direction: asked ?? "undo",
        restored: [],
        unsaved: [],
        conflicts: [],
        apart: [],
        regenerated: [],
      };
      const [was, is] = [changes.began?.branch, this.#options.branch()];
      if (was && is && was !== is && !isOnAnyBranch && !only)
        return { ...reversal, otherBranch: { was, is } };
      for (const path of ticked) tick(changes, path);
      const attempt = async (path: string, work: () => unknown): Promise<void> => {
        try {
          await work();
        } catch (error) {
          if (reversal.conflicts.some((conflict) => conflict.path === path)) return;
          reversal.conflicts.unshift({ path, reason: errorMessage(error) });
        }
      };
      const all = only ? [only.path] : [...changes.files.keys()].reverse();
      const paths = all.filter((path) => !isApart(changes.files.get(path)));
      const remaining = new Set<string>();
      const redoable: (Redoable & { path: string })[] = [];
      for (const path of paths) {
        await attempt(path, () => {
          const { file } = this.#open(changes, path);
          // A folder that the run made stays while anything else is in it.
          if (file.hasWork() && !(isFilledFolder(file, path) && !file.undo().entry)) remaining.add(path);
          for (const each of file.redoable()) redoable.push({ ...each, path });
        });
      }
      redoable.sort((a, b) => b.action - a.action);
      const direction = asked ?? (remaining.size === 0 && redoable[0]?.type === "undo" ? "redo" : "undo");

      const written = new Set<string>();
      type Outcome = (file: OpenedFile["file"]) => ReviewResult | WholeResult | undefined;
      const write = async (path: string, outcome: Outcome, isOnlyRemoving: boolean): Promise<void> => {
        const opened = this.#open(changes, path);
        const result = outcome(opened.file);
        const isRemoval = result && !("isWhole" in result ? result.entry : result.after);
        if (!result || (isOnlyRemoving && !isRemoval) || (isRemoval && isFilledFolder(opened.file, path)))
          return;
        await this.#apply(changes, direction, path, opened, result);
        written.add(path);
        if ("isWhole" in result && result.conflict)
          reversal.conflicts.push({ path, reason: result.conflict });
      };
      /** Removes from the inside out, and then makes from the outside in. */
      const writeAll = async (some: string[], outcome: Outcome): Promise<void> => {
        const sorted = some.toSorted((a, b) => b.length - a.length);
        for (const path of sorted) await write(path, outcome, true).catch(() => {});
        for (const path of sorted.reverse())
          if (!written.has(path)) await attempt(path, () => write(path, outcome, false));
      };
      if (direction === "undo") {
        await moveRegenerated(changes, "undo");
        await writeAll(paths, (file) => (file.hasWork() ? file.undo() : undefined));
      }
      // Redo the newest action. If all of its files are in conflict, try the one before it.
      for (const action of direction === "redo" ? new Set(redoable.map((each) => each.action)) : []) {
        if (written.size > 0 || (only?.action ?? action) !== action) continue;
        const some = new Set(redoable.filter((each) => each.action === action).map((each) => each.path));
        await writeAll([...some], (file) => file.redo(action, isForced));
      }
      if (direction === "redo" && !only) await moveRegenerated(changes, "redo");
      if (written.size > 0) await changes.sync();
      const places = new Map(paths.map((path, at) => [path, at]));
      reversal.conflicts.sort((a, b) => (places.get(b.path) ?? 0) - (places.get(a.path) ?? 0));

      for (const path of paths) {
        await attempt(path, () => {
          // Undoing a second time writes nothing, and must still say that the disk has the edits.
          const isUndone = direction === "undo" && !remaining.has(path);
          const isBehind = (written.has(path) || isUndone) && this.#isDiskBehind(changes, path);
          if (isBehind || written.has(path)) reversal[isBehind ? "unsaved" : "restored"].unshift(path);
        });
      }
      if (direction === "undo") {
        const isLeft = (path: string): boolean => this.summary(run, path).apart !== undefined;
        reversal.apart = this.listed(
          run,
          all.filter((path) => changes.files.get(path)?.some(isUnsure)),
        ).filter(isLeft);
        reversal.regenerated = [...changes.regenerated].flatMap(([path, { isMade }]) =>
          isMade && !existsSync(path) ? [] : path,
        );
      }
      return { ...reversal, restored: this.listed(run, reversal.restored), direction };
    });
  }

  review(run: RunName, path: string): ChangesToReview {
    const changes = this.#of(run);
    const aside = changes.aside.get(path);
    if (aside) {
      const after = aside
        .map(([each, entry]) => `${relative(dirname(path), each)}: ${describe(entry, changes.saved)}`)
        .join("\n");
      const hunk = {
        id: digest(aside),
        oldStart: 0,
        newStart: 0,
        removed: [],
        added: [],
        isRewritten: false,
      };
      return {
        before: "",
        after,
        hunks: [hunk],
        redoable: [],
        lines: { added: 0, removed: 0, state: "aside" },
      };
    }
    const opened = this.#open(changes, path);
    const { file } = opened;
    const after = file instanceof WholeReview ? file.after() : undefined;
    const lines = this.#count(changes, path, opened);
    return { before: file.before(), after, hunks: file.hunks(), redoable: file.redoable(), lines };
  }

  /** What the chat's list says of a file. */
  summary(run: RunName, path: string): ChangesToReview["lines"] {
    const changes = this.#of(run);
    const none = { added: 0, removed: 0 };
    if (changes.aside.has(path)) return { ...none, state: "aside" };
    if (!changes.files.has(path))
      return changes.regenerated.has(path) ? { ...none, state: "regenerated" } : none;
    // If it can no longer be read as a text, it holds none of the run's lines.
    return orNothing(() => this.#count(changes, path, this.#open(changes, path))) ?? none;
  }

  /** Whether the file, as the user sees it, holds changes that Undo would take back unticked. */
  hasWork(run: RunName, path: string): boolean {
    const changes = this.#of(run);
    if (changes.aside.has(path) || isApart(changes.files.get(path))) return false;
    const { file } = orNothing(() => this.#open(changes, path)) ?? {};
    // A folder that the run made stays while anything else is in it.
    return file?.hasWork() === true && !(isFilledFolder(file, path) && file.state() === "new");
  }

  /** Takes hunks out of the review, or puts back what was set aside. Undoing the run still takes them back. */
  keep(run: RunName, path: string, hunks: string[]): Promise<void> {
    return this.#writing(run, [path], async (changes) => {
      if (changes.aside.has(path)) return this.#putBack(changes, path, hunks);
      findShown(this.#open(changes, path).file, hunks, "kept");
      if (hunks.some((id) => id.startsWith("whole"))) changes.add({ type: "marked", path });
      else
        changes.keep(path, { type: "kept", hunks, ...this.#found(path, readContents(path, this.#editor)) });
    });
  }

  /** Where the user has rewritten the run's lines, `rewrites` must give the user's choice. */
  revert(run: RunName, path: string, hunks: string[], rewrites?: Rewrites): Promise<ReviewHunk[]> {
    return this.#writing(run, [path], async (changes) => {
      if (changes.aside.has(path)) return [];
      const opened = this.#open(changes, path);
      const { file } = opened;
      const shown = findShown(file, hunks, "reverted");
      if (!rewrites && shown.some(({ isRewritten }) => isRewritten))
        throw new UsageError("You have rewritten some of those lines, so nothing was reverted.");
      if (shown.length === 0) return shown;
      if (isApart(changes.files.get(path))) tick(changes, path);
      await this.#apply(changes, "revert", path, opened, file.revert(hunks, rewrites ?? "keep"));
      return shown;
    });
  }

  /** Removes what is too old, and then the oldest of what is too much, but never the latest run's. */
  prune(inUse: RunName[]): void {
    if (Date.now() - this.#prunedAt < pruneEveryMs) return;
    this.#prunedAt = Date.now();
    const folders = namesIn(this.#options.chatFolders).map((chat) => this.#undoFolder(chat));
    const journals = folders.flatMap(pathsIn).filter((file) => file.endsWith(".jsonl"));
    const dated = journals.map((file) => ({
      file,
      age: Date.now() - (orNothing(() => statSync(file).mtimeMs) ?? 0),
    }));
    let bytes = 0;
    for (const { file, age } of dated.sort((a, b) => a.age - b.age)) {
      const { saved, movedFolder } = new RunChanges(file);
      if (inUse.some((run) => this.#fileOf(run) === file)) continue;
      const isLatest = bytes === 0;
      for (const each of pathsIn(saved.folder)) {
        const { size = 0, nlink = 1 } = orNothing(() => lstatSync(each)) ?? {};
        bytes += size / nlink;
      }
      const isDropped = age > keptForMs || (!isLatest && bytes > maxSavedBytes && existsSync(saved.folder));
      const dropped = isDropped ? [file, saved.folder, movedFolder] : age > dayMs ? [movedFolder] : [];
      for (const path of dropped) orNothing(() => rmSync(path, { recursive: true, force: true }));
      // A finished errand has nothing else in its folder.
      if (isDropped) orNothing(() => [dirname(file), dirname(dirname(file))].map((each) => rmdirSync(each)));
    }
  }

  #count(changes: RunChanges, path: string, { file, contents }: OpenedFile): ChangesToReview["lines"] {
    const onDisk = contents?.isUnsaved ? this.#open(changes, path, true).file : file;
    const { added, removed, id } = onDisk.remaining();
    const shown = contents?.isUnsaved ? file.remaining() : undefined;
    const unsaved = shown && shown.id !== id ? { added: shown.added, removed: shown.removed } : undefined;
    const state = onDisk instanceof WholeReview ? onDisk.state() : undefined;
    const steps = changes.files.get(path);
    const apart = !steps?.some(isUnsure)
      ? undefined
      : !isApart(steps)
        ? "also"
        : onDisk.hasWork()
          ? "only"
          : undefined;
    const canRedo = onDisk.redoable().length > 0 || undefined;
    const wasReviewed = steps?.some(({ type }) => type === "kept" || type === "marked");
    const isKept = (wasReviewed && file.hasWork() && file.hunks().length === 0) || undefined;
    return { added, removed, unsaved, canRedo, isKept, state, apart };
  }

  #putBack(changes: RunChanges, path: string, shown: string[]): void {
    const entries = changes.aside.get(path) ?? [];
    if (!shown.includes(digest(entries)))
      throw new UsageError("That has changed since it was shown, so nothing was kept.");
    // An empty file may be the placeholder of a running command, and loses nothing.
    const isFree = ([each, entry]: (typeof entries)[number]): boolean => {
      const now = readEntry(each);
      return (
        !now ||
        (now.kind === entry.kind && (now.kind === "folder" || (now.kind === "file" && now.size === 0)))
      );
    };
    if (!entries.every(isFree))
      throw new UsageError("Another file has taken its place, so nothing was put back.");
    for (const [each, is] of entries) {
      // From here on a repository is the user's, and Undo never touches their git.
      if (each.split(sep).includes(".git")) writeEntry(each, readEntry(each), is, changes.saved);
      else this.#replace(changes, "run", each, readEntry(each), { isWhole: true, entry: is });
    }
    changes.add({ type: "aside", path });
  }

  /** A file whose only changes are unsure ones is shown as if they were the run's. */
  #open(changes: RunChanges, path: string, isOnDisk = false): OpenedFile {
    const recorded = changes.files.get(path);
    const steps =
      recorded && (isApart(recorded) ? asTheRuns(recorded) : recorded.filter((step) => !isUnsure(step)));
    if (!steps) {
      throw new UsageError(
        `No change of that run to ${path} is on record. They go with their chat, or after 30 days.`,
      );
    }
    const editor = isOnDisk ? undefined : this.#editor;
    const found = ({ bytes, isUnsaved }: Contents): FoundFile => ({
      before: bytes,
      isUnsaved,
      stamp: stampOf(path),
    });
    if (!steps.every(isTextStep) && editor?.unsavedText(path) === undefined) {
      const now = readEntry(path);
      const read = (): FoundFile => {
        if (isRaw(path)) throw new Error("Its name is not UTF-8.");
        return found(now ? readContents(path) : { isUnsaved: false });
      };
      return { file: new WholeReview(path, steps, changes.saved, now, read) };
    }
    const contents = readContents(path, editor);
    return { file: new FileReview(path, textSteps(steps, changes.saved), found(contents)), contents };
  }

  /** Whether the saved file and the editor's unsaved text hold different parts of the run's edits. */
  #isDiskBehind(changes: RunChanges, path: string): boolean {
    if (this.#editor?.unsavedText(path) === undefined) return false;
    const [shown, saved] = [this.#open(changes, path), this.#open(changes, path, true)];
    return shown.file.remaining().id !== saved.file.remaining().id;
  }

  async #apply(
    changes: RunChanges,
    type: Exclude<FileWrite["type"], "edit">,
    path: string,
    { file, contents }: OpenedFile,
    outcome: ReviewResult | WholeResult,
  ): Promise<void> {
    if (file instanceof WholeReview && "isWhole" in outcome)
      this.#replace(changes, type, path, file.now, outcome);
    else if (contents) await this.#write(changes, type, path, contents, outcome);
  }

  /** Saves whatever it replaces. */
  #replace(
    changes: RunChanges,
    by: Replacement["by"],
    path: string,
    was: PathEntry | undefined,
    { entry: is, moved, hunks }: WholeResult,
  ): void {
    if (was?.kind === "folder" && is?.kind !== "folder" && namesIn(path).length > 0)
      throw new Error("It is now a folder with other files in it.");
    if (was?.kind === "file" && !changes.saved.has(was.hash)) changes.saved.addFile(path);
    if (!isSameEntry(readEntry(path), was)) throw new Error("It is being changed, or cannot be read.");
    changes.replace(path, { by, was, is, moved, hunks, window: this.#window }, () =>
      writeEntry(path, was, is, changes.saved),
    );
  }

  async #write(
    changes: RunChanges,
    type: FileWrite["type"],
    path: string,
    expected: Contents,
    outcome: ReviewResult,
  ): Promise<void> {
    const { after } = outcome;
    const writes = (changes.files.get(path) ?? []).filter(isTextStep).filter((step) => step.type !== "kept");
    const mode = after ? undefined : statOrNothing(path)?.mode;
    const step = {
      type,
      ...this.#found(path, expected),
      ...outcome,
      mode,
      madeFolder: missingFolder(path),
    };
    await changes.record(path, step, async () => {
      if (sameBytes(expected.bytes, after)) return;
      await writeContents(path, expected, after, this.#editor, writes.at(-1)?.mode);
    });
    const madeFolder = writes.findLast((write) => !write.before)?.madeFolder;
    // Undo deals with the folders that are on record in their turn.
    if (!after && madeFolder && (type !== "undo" || !changes.files.has(madeFolder)))
      removeEmptyFolders(path, madeFolder);
  }

  #found(path: string, { bytes, isUnsaved }: Contents): FoundFile {
    const saved = isUnsaved ? readContents(path).bytes : undefined;
    return { before: bytes, isUnsaved, saved, stamp: stampOf(path), window: this.#window };
  }

  /** With no `paths`, it may write any of the run's. */
  #writing<Result>(
    run: RunName,
    paths: string[] | undefined,
    work: (changes: RunChanges) => Promise<Result>,
  ): Promise<Result> {
    const written = (): string[] => paths ?? [...this.#of(run).files.keys()];
    return withLock(this.#options.locks, "files", () =>
      this.#options.apart(written, () => work(this.#of(run))),
    );
  }

  #of({ id, chat }: RunName): RunChanges {
    if (!/^\w+$/.test(chat + id)) throw new UsageError(`"${id}" is not a run's id.`);
    const file = this.#fileOf({ id, chat });
    if (this.#latest?.file !== file) this.#latest = new RunChanges(file);
    this.#latest.refresh();
    const { files } = this.#latest;
    const known = this.#recent.get(id)?.paths;
    this.#recent.delete(id);
    this.#recent.set(id, {
      run: { id, chat },
      paths: known?.length === files.size ? known : [...files.keys()],
    });
    for (const old of [...this.#recent.keys()].slice(0, -recentRuns)) this.#recent.delete(old);
    return this.#latest;
  }

  #fileOf({ id, chat }: RunName): string {
    return join(this.#undoFolder(chat), `${id}.jsonl`);
  }

  #undoFolder(chat: string): string {
    return join(this.#options.chatFolders, chat, undoFolderName);
  }
}

/** Whether nothing but unsure changes, and the user's Keep of them, is on record. */
function isApart(steps: PathStep[] = []): boolean {
  return (
    steps.some(isUnsure) &&
    steps.every((step) => isUnsure(step) || step.type === "kept" || step.type === "marked")
  );
}

/** The folders above it go with it, since the chat does not list them. */
function tick(changes: RunChanges, path: string): void {
  for (const each of [path, ...foldersAbove(path)])
    if (changes.files.get(each)?.some(isUnsure)) changes.add({ type: "ticked", path: each });
}

function isFilledFolder(file: OpenedFile["file"], path: string): file is WholeReview {
  return file instanceof WholeReview && file.now?.kind === "folder" && namesIn(path).length > 0;
}

/**
 * A dependency or build folder that the run made, and that nobody has used since, is moved out by Undo and back by Redo.
 * Where that would take a copy, it stays.
 */
async function moveRegenerated(changes: RunChanges, direction: Direction): Promise<void> {
  for (const [path, { isMade, until }] of changes.regenerated) {
    const moved = join(changes.movedFolder, digest(path));
    if (!isMade || until === undefined || hasLinkAbove(path)) continue;
    if (direction === "redo" && !readEntry(path) && existsSync(moved)) {
      orNothing(() => renameSync(moved, path));
      // Moving it is no use of it.
      changes.add({
        type: "regenerated",
        path,
        until: (orNothing(() => lstatSync(path).ctimeMs) ?? 0) + 0.001,
      });
    } else if (
      direction === "undo" &&
      readEntry(path)?.kind === "folder" &&
      !(await hasChanged(path, until))
    ) {
      makePrivateFolder(changes.movedFolder);
      orNothing(() => renameSync(path, moved));
    }
  }
}

function findShown(file: OpenedFile["file"], ids: string[], done: string): ReviewHunk[] {
  const hunks = file.hunks().filter(({ id }) => ids.includes(id));
  if (hunks.length < new Set(ids).size)
    throw new UsageError(`The file has changed since that was shown, so nothing was ${done}.`);
  return hunks;
}
