import { hashBytes } from "../../system/ids";
import { Journal, unchanged } from "../../system/journal";
import { sameBytes } from "../contents";
import { isSameEntry, SavedFiles, type PathEntry } from "./entries";
import { sharedEnds } from "./hunks";

/** A file as it was just before a write or a review. */
export interface FoundFile {
  /** Absent if there was no file. */
  before?: Buffer;
  /** The bytes were an editor's unsaved text. */
  isUnsaved?: boolean;
  /** The `stampOf` the file on disk. */
  stamp?: string;
  /** The window or command line that recorded it. Absent from what is found now. */
  window?: string;
  /** What the disk held under unsaved text, which is what discarding brings back. Recorded once for each stamp. */
  saved?: Buffer;
}

export interface FileWrite extends FoundFile {
  /** An `edit` is the run's. The others are the user's commands. */
  type: "edit" | "undo" | "revert" | "redo";
  after?: Buffer;
  /** The ids of the lines that a command took out or put back. Only a hint: the bytes decide. */
  moved?: number[];
  /** The ids of the hunks that a revert was for. */
  hunks?: string[];
  /** The mode of the file that this removed. */
  mode?: number;
  /** The outermost folder that this made. */
  madeFolder?: string;
}

export interface KeptHunks extends FoundFile {
  type: "kept";
  hunks: string[];
  /** Format 1 did not record the text in which the hunks were kept. */
  isTextUnknown?: boolean;
}

/** `action` rises through the run, and is shared by the files of one Undo. */
export type UndoStep = (FileWrite | KeptHunks) & { action: number };

/** A change of a whole file, link or folder. The contents that it names are among the run's saved files. */
export interface Replacement extends Pick<FileWrite, "moved" | "hunks" | "window"> {
  type: "replaced";
  /** An `unsure` one was made while only a job ran, or may be somebody else's for another reason. */
  by: "run" | "unsure" | "undo" | "revert" | "redo";
  was?: PathEntry;
  is?: PathEntry;
}

export type PathStep = UndoStep | ((Replacement | KeptWhole) & { action: number });

/** The user has kept a change that has no lines. */
interface KeptWhole {
  type: "marked";
}

type RunFact =
  /** Precedes a run's first change, and each command. `covered` is the call, if the sandbox keeps it to what is saved. */
  | { type: "began"; path?: undefined; branch?: string; covered?: string }
  /** That call's snapshot was lost while it ran. */
  | { type: "uncovered"; path?: undefined; call: string }
  /** A folder that is not saved has changed. `until` is the end of the command that changed it. */
  | { type: "regenerated"; path: string; isMade?: boolean; until?: number }
  /** A protected file or folder that a command made, with all that was in it. No entries once it is put back. */
  | { type: "aside"; path: string; entries?: [string, PathEntry][] }
  /** The user has said that the unsure changes so far are the run's. */
  | { type: "ticked"; path: string };

type Bytes = "before" | "after" | "saved";
type Stored<Kind> = Omit<Kind, Bytes> & { path: string } & Partial<Record<Bytes, ByteDelta>>;

type UndoRecord =
  /** `before` is stored as a delta from the file's last write, and the other bytes as deltas from `before`. */
  | Stored<FileWrite>
  | Stored<KeptHunks>
  | ((Replacement | KeptWhole) & { path: string })
  | RunFact
  /** The write before this line was recorded, and then could not be made. */
  | { type: "failed"; path: string };

const migrations = [
  (line: Record<string, unknown>): object =>
    line.type === "kept" ? { ...line, isTextUnknown: true } : unchanged(line),
];

/** Bytes, stored as the lengths of the start and end that they share with other bytes, and what lies between. */
interface ByteDelta {
  head: number;
  base64: string;
  tail: number;
  hash: string;
}

/** What was done to files in one run and its review, with the bytes. Writers hold the workspace's file lock. */
export class RunChanges {
  readonly file: string;
  readonly saved: SavedFiles;
  /** Where Undo moves the dependency and build folders that the run made. */
  readonly movedFolder: string;
  readonly files = new Map<string, PathStep[]>();
  readonly regenerated = new Map<string, { isMade?: boolean; until?: number }>();
  readonly aside = new Map<string, [string, PathEntry][]>();
  readonly coveredCalls = new Map<string, boolean>();
  began?: { branch?: string };
  readonly #journal: Journal<UndoRecord>;
  #latest?: { path: string; step: PathStep; earlier?: PathStep[] };

  constructor(file: string) {
    this.file = file;
    this.saved = new SavedFiles(file.replace(/\.jsonl$/, ".files"));
    this.movedFolder = file.replace(/\.jsonl$/, ".moved");
    this.#journal = new Journal(file, migrations);
  }

  refresh(): void {
    try {
      this.#journal.readNew(
        (line) => this.#apply(line),
        () => {
          for (const each of [this.files, this.regenerated, this.aside, this.coveredCalls]) each.clear();
          this.began = undefined;
        },
      );
    } finally {
      this.#journal.close();
    }
  }

  /** What Undo needs is safely on disk before `write` is called. */
  async record(path: string, step: FileWrite, write: () => Promise<void>): Promise<void> {
    const after = step.after && toDelta(step.after, step.before);
    this.#append({ ...step, path, ...this.#store(path, step), after });
    try {
      await this.#journal.sync();
      await write();
    } catch (error) {
      this.#append({ type: "failed", path });
      throw error;
    }
  }

  /** With `write`, that is called once the step is on record. */
  replace(path: string, step: Omit<Replacement, "type">, write?: () => void): void {
    const last = this.files.get(path)?.at(-1);
    // After a crash, a command's change is found a second time.
    if (
      !write &&
      last?.type === "replaced" &&
      isSameEntry(last.was, step.was) &&
      isSameEntry(last.is, step.is)
    )
      return;
    this.#append({ type: "replaced", path, ...step });
    try {
      write?.();
    } catch (error) {
      this.#append({ type: "failed", path });
      throw error;
    }
  }

  add(line: RunFact | (KeptWhole & { path: string })): void {
    this.#append(line);
  }

  sync(): Promise<void> {
    return this.#journal.sync();
  }

  keep(path: string, step: KeptHunks): void {
    this.#append({ ...step, path, ...this.#store(path, step) });
  }

  #store(
    path: string,
    { before, saved, stamp }: FoundFile,
  ): Record<"before" | "saved", ByteDelta | undefined> {
    const steps = this.files.get(path);
    return {
      before: before && toDelta(before, lastWrite(steps)?.after),
      saved: saved && stamp !== steps?.findLast(isTextStep)?.stamp ? toDelta(saved, before) : undefined,
    };
  }

  #append(line: UndoRecord): void {
    try {
      this.#journal.append(line);
      this.#apply(line);
    } finally {
      this.#journal.close();
    }
  }

  #apply(line: UndoRecord): void {
    if (line.type === "began") {
      this.began ??= { branch: line.branch };
      if (line.covered) this.coveredCalls.set(line.covered, true);
      return;
    }
    if (line.type === "uncovered") {
      this.coveredCalls.set(line.call, false);
      return;
    }
    const { path } = line;
    if (line.type === "regenerated") {
      const { isMade, until } = this.regenerated.get(path) ?? line;
      this.regenerated.set(path, { isMade, until: line.until ?? until });
      return;
    }
    if (line.type === "aside") {
      if (line.entries) this.aside.set(path, line.entries);
      else this.aside.delete(path);
      return;
    }
    if (line.type === "ticked") {
      this.files.set(path, asTheRuns(this.files.get(path) ?? []));
      return;
    }
    const latest = this.#latest;
    if (line.type === "failed") {
      if (latest?.path !== path) return;
      if (latest.earlier) this.files.set(path, latest.earlier);
      else this.files.delete(path);
      return;
    }
    const earlier = this.files.get(path);
    const undoer = undoerOf(line);
    const isSameAction = undoer !== undefined && latest && undoerOf(latest.step) === undoer;
    const action = (latest?.step.action ?? 0) + (isSameAction ? 0 : 1);
    let step: PathStep;
    if (line.type === "replaced" || line.type === "marked") step = { ...line, action };
    else {
      const before = line.before && this.#load(line.before, lastWrite(earlier)?.after);
      const after = line.after && this.#load(line.after, before);
      const saved = line.saved && this.#load(line.saved, before);
      step = { ...line, before, after, saved, action } as UndoStep;
    }
    this.#latest = { path, step, earlier };
    this.files.set(path, withStep(earlier ?? [], step));
  }

  #load(delta: ByteDelta, base: Buffer | undefined): Buffer {
    const bytes = fromDelta(delta, base);
    // Missing bytes must never read as "there was no file", which undo would act on.
    if (!bytes) throw new Error(`The undo data in ${this.file} is damaged.`);
    return bytes;
  }
}

/** The window that made this step, if it is an Undo. */
function undoerOf(step: { type: string; by?: string; window?: string }): string | undefined {
  return (step.by ?? step.type) === "undo" ? (step.window ?? "") : undefined;
}

export function isTextStep(step: PathStep): step is UndoStep {
  return step.type !== "replaced" && step.type !== "marked";
}

export function isUnsure(step: PathStep): boolean {
  return step.type === "replaced" && step.by === "unsure";
}

export function asTheRuns(steps: PathStep[]): PathStep[] {
  return steps.map((step) =>
    step.type === "replaced" && step.by === "unsure" ? { ...step, by: "run" } : step,
  );
}

export function lastWrite(steps: PathStep[] = []): FileWrite | undefined {
  return steps.filter(isTextStep).findLast((step) => step.type !== "kept");
}

/** Merges consecutive edits on disk, so that a file edited 500 times is held and compared once. */
function withStep(steps: PathStep[], step: PathStep): PathStep[] {
  const last = steps.at(-1);
  const areEdits = last?.type === "edit" && step.type === "edit" && !last.isUnsaved && !step.isUnsaved;
  if (!areEdits || !sameBytes(last.after, step.before)) return [...steps, step];
  return steps.with(-1, { ...last, after: step.after });
}

function toDelta(bytes: Buffer, base: Buffer = Buffer.of()): ByteDelta {
  const [head, tail] = sharedEnds(base, bytes);
  return { head, base64: bytes.toString("base64", head, bytes.length - tail), tail, hash: hashBytes(bytes) };
}

/** Undefined if the delta is damaged, or was made against other bytes. */
function fromDelta({ head, base64, tail, hash }: ByteDelta, base: Buffer = Buffer.of()): Buffer | undefined {
  const middle = Buffer.from(base64, "base64");
  const bytes = Buffer.concat([base.subarray(0, head), middle, base.subarray(base.length - tail)]);
  return hashBytes(bytes) === hash ? bytes : undefined;
}
