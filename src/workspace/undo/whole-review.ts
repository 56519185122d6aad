import { count } from "../../core/text";
import type { ChangedFile } from "../../core/view";
import { decode } from "../../system/encoding";
import { orNothing } from "../../system/files";
import { digest } from "../../system/ids";
import { entryOf, isSameEntry, type PathEntry, type SavedFiles } from "./entries";
import { FileReview, type Redoable, type ReviewHunk, type ReviewResult, type Rewrites } from "./review";
import type { FoundFile, PathStep, Replacement, UndoStep } from "./run-changes";

const maxTextBytes = 10 * 2 ** 20;

/** What is to be at the path. With no `entry`, nothing. */
export interface WholeResult extends Pick<ReviewResult, "moved" | "hunks"> {
  isWhole: true;
  entry?: PathEntry;
  /** Why this takes back only a part. */
  conflict?: string;
}

/** A step as a change from one entry to another. `bytes` are those that an edit found. */
type Change = Pick<Replacement, "by" | "was" | "is"> & {
  action: number;
  bytes?: Buffer;
  isUnsaved?: boolean;
};

/**
 * One run's work at a path that a command has changed. While nobody else has touched the path, Undo and Redo put
 * back exactly what was there, whatever it is. After that a text is reviewed by its lines, and the rest is a conflict.
 */
export class WholeReview {
  readonly now?: PathEntry;
  readonly #path: string;
  readonly #saved: SavedFiles;
  readonly #steps: PathStep[];
  readonly #changes: Change[] = [];
  /** The step that began the run's work, or began it again after an Undo. */
  readonly #first?: Change;
  readonly #origin?: PathEntry;
  readonly #isUntouched: boolean;
  /** The run's step that replaced somebody else's version, if only the run and its review have been here since. */
  readonly #resumed?: Change;
  readonly #found: () => FoundFile;
  #text?: { review?: FileReview };

  /** `steps` holds no change that is unsure to be the run's. `found` reads the file as the user sees it. */
  constructor(
    path: string,
    steps: PathStep[],
    saved: SavedFiles,
    now: PathEntry | undefined,
    found: () => FoundFile,
  ) {
    [this.#path, this.#steps, this.#saved, this.now, this.#found] = [path, steps, saved, now, found];
    let isUntouched = true;
    let resumed: Change | undefined;
    const changes = steps.flatMap((step) => changeOf(step) ?? []);
    for (const [at, change] of changes.entries()) {
      // A step is recorded before it is written, so Holdfast may have been killed in between.
      const next = changes[at + 1];
      const isUnwritten =
        change.by !== "run" && next?.by !== "run" && !change.isUnsaved && !isSameEntry(change.was, change.is);
      if (isUnwritten && isSameEntry(change.was, next ? next.was : now)) continue;
      const last = this.#changes.at(-1);
      const isAnew =
        !last || (change.by === "run" && last.by === "undo" && !isSameEntry(last.is, change.was));
      if (isAnew) [this.#first, this.#origin, isUntouched] = [change, change.was, true];
      else isUntouched &&= isSameEntry(last.is, change.was);
      isUntouched &&= !change.isUnsaved;
      if (isAnew || change.isUnsaved) resumed = undefined;
      else if (!isSameEntry(last.is, change.was)) resumed = change.by === "run" ? change : undefined;
      // An edit keeps a file's mode, so the next command found the original one.
      if (this.#origin?.kind === "file" && change.was?.kind === "file")
        this.#origin = { ...this.#origin, mode: this.#origin.mode ?? change.was.mode };
      this.#changes.push(change);
    }
    const isAsLeft = isSameEntry(this.#changes.at(-1)?.is, now);
    this.#isUntouched = isUntouched && isAsLeft;
    this.#resumed = isAsLeft ? resumed : undefined;
  }

  hasWork(): boolean {
    if (this.#resumed && !this.#lines()) return !isSameEntry(this.now, this.#resumed.was);
    if (!this.#first || (isSameEntry(this.now, this.#origin) && !this.#resumed)) return false;
    if (this.#isUntouched) return true;
    const text = this.#lines();
    const mode = this.now && this.#modeAfter(this.#lastOfRun()?.is, this.#origin);
    if (text) return text.hasWork() || mode !== modeOf(this.now);
    const { by, is } = this.#changes.at(-1)!;
    return by !== "undo" && by !== "revert" && !isSameEntry(is, this.#origin);
  }

  remaining(): { added: number; removed: number; id: string } {
    return this.#lines()?.remaining() ?? { added: 0, removed: 0, id: "" };
  }

  /** What there is to say beside the counts of lines. */
  state(): ChangedFile["state"] {
    if (!this.hasWork()) return undefined;
    if (!this.now) return "deleted";
    const { added, removed } = this.remaining();
    return added + removed > 0 ? undefined : this.#origin ? "changed" : "new";
  }

  /** A change that no line shows is one hunk. */
  hunks(): ReviewHunk[] {
    const hunks = this.#lines()?.hunks() ?? [];
    if (hunks.length > 0 || !this.hasWork() || this.#isKept()) return hunks;
    const id = `whole ${digest([this.#origin, this.now])}`;
    return [{ id, oldStart: 0, newStart: 0, removed: [], added: [], isRewritten: false }];
  }

  before(): string {
    return this.#isShownAsText() ? this.#lines()!.before() : describe(this.#origin);
  }

  /** What to show in place of the file, if it is gone or its text does not show the change. */
  after(): string | undefined {
    if (!this.now) return "";
    return this.#isShownAsText() ? undefined : describe(this.now);
  }

  redoable(): Redoable[] {
    const last = this.#changes.at(-1);
    const isTakenBack = (last?.by === "undo" || last?.by === "revert") && !isSameEntry(this.now, last.was);
    const whole = isTakenBack ? [{ action: last.action, type: last.by as "undo" | "revert", line: 0 }] : [];
    const isExact = isTakenBack && isSameEntry(this.now, last.is);
    if (isExact && last.by === "undo") return whole;
    const lines = this.#lines()?.redoable();
    if (!lines) return whole;
    return isExact && !lines.some(({ action }) => action === last.action) ? [...lines, ...whole] : lines;
  }

  undo(): WholeResult {
    const text = this.#isUntouched ? undefined : this.#lines();
    const resumed = this.#resumed;
    try {
      if (text) return this.#fromLines(text.undo(), this.#lastOfRun()?.is, this.#origin);
    } catch (error) {
      // The user's version may now be nowhere else, so a conflict must not keep it from them.
      if (!resumed?.was || isSameEntry(this.now, resumed.was)) throw error;
      const conflict = "It is back at your version, in which your edits touch the run's earlier ones.";
      return { ...this.#restoring(resumed.was, resumed.bytes), conflict };
    }
    if (resumed) return this.#restoring(resumed.was, resumed.bytes);
    if (!this.#isUntouched && (this.now || this.#origin?.kind !== "folder"))
      throw new Error(this.now ? "It has been changed since." : "It has been removed since.");
    return this.#restoring(this.#origin, this.#first?.bytes);
  }

  revert(ids: string[], rewrites: Rewrites): WholeResult {
    const hunks = this.#lines()?.hunks() ?? [];
    const isAll =
      hunks.every(({ id }) => ids.includes(id)) && !this.#steps.some(({ type }) => type === "kept");
    if (hunks.length === 0 || (isAll && this.#isUntouched)) return { ...this.undo(), hunks: ids };
    return this.#fromLines(this.#lines()!.revert(ids, rewrites), undefined, this.#origin);
  }

  redo(action: number, isForced: boolean): WholeResult {
    const taken = this.#changes.findLast((change) => change.action === action);
    const isExact = taken === this.#changes.at(-1) && isSameEntry(this.now, taken?.is) && !taken?.isUnsaved;
    const text = isExact ? undefined : this.#lines();
    if (text) return this.#fromLines(text.redo(action, isForced), taken?.is, taken?.was);
    if (!isExact && !isForced) throw new Error("It has been changed since.");
    return this.#restoring(taken?.was, taken?.bytes);
  }

  /** Undefined unless the path has only ever held text, all of which was kept. */
  #lines(): FileReview | undefined {
    this.#text ??= {
      review: orNothing(() => {
        if (this.now && this.now.kind !== "file") return undefined;
        const steps = textSteps(this.#steps, this.#saved);
        return new FileReview(this.#path, steps, this.#found());
      }),
    };
    return this.#text.review;
  }

  #isShownAsText(): boolean {
    const text = this.#lines();
    return text !== undefined && (text.hasWork() || !this.hasWork());
  }

  #isKept(): boolean {
    const last = this.#steps.findLast(
      (step) => changeOf(step)?.by === "run" || step.type === "kept" || step.type === "marked",
    );
    return last?.type === "kept" || last?.type === "marked";
  }

  #lastOfRun(): Change | undefined {
    return this.#changes.findLast(({ by }) => by === "run");
  }

  #restoring(entry: PathEntry | undefined, bytes?: Buffer): WholeResult {
    if (bytes) this.#saved.addBytes(bytes);
    if (entry?.kind !== "file") return { isWhole: true, entry };
    if (!this.#saved.has(entry.hash)) throw new Error("It was secret or too large, so Holdfast has no copy.");
    return { isWhole: true, entry: { ...entry, mode: entry.mode ?? modeOf(this.now) } };
  }

  #fromLines({ after, moved, hunks }: ReviewResult, from?: PathEntry, to?: PathEntry): WholeResult {
    const entry = entryOf(after);
    const withMode = entry?.kind === "file" ? { ...entry, mode: this.#modeAfter(from, to) } : undefined;
    return { ...this.#restoring(withMode, after), moved, hunks };
  }

  /** A mode that the user has set since stays. */
  #modeAfter(from: PathEntry | undefined, to: PathEntry | undefined): number | undefined {
    const now = modeOf(this.now);
    return !this.now || now === modeOf(from) ? (modeOf(to) ?? now) : now;
  }
}

function modeOf(entry: PathEntry | undefined): number | undefined {
  return entry?.kind === "link" ? undefined : entry?.mode;
}

function changeOf(step: PathStep): Change | undefined {
  if (step.type === "replaced") return step;
  if (step.type === "kept" || step.type === "marked") return undefined;
  const { type, action, before, after, isUnsaved } = step;
  return {
    by: type === "edit" ? "run" : type,
    was: entryOf(before),
    is: entryOf(after),
    action,
    bytes: before,
    isUnsaved,
  };
}

/** The steps as changes of a text. Throws if one of them is anything else. */
export function textSteps(steps: PathStep[], saved: SavedFiles): UndoStep[] {
  const bytesOf = (entry: PathEntry | undefined): Buffer | undefined => {
    if (!entry) return undefined;
    if (entry.kind !== "file" || entry.size > maxTextBytes || !saved.has(entry.hash))
      throw new Error("It is not a text that Holdfast can compare.");
    return saved.read(entry.hash ?? "");
  };
  return steps.flatMap((step) => {
    if (step.type !== "replaced") return step.type === "marked" ? [] : step;
    const { by, was, is, ...rest } = step;
    return {
      ...rest,
      type: by === "run" || by === "unsure" ? "edit" : by,
      before: bytesOf(was),
      after: bytesOf(is),
    };
  });
}

/** For a diff: what kind of thing it is and, given `saved`, its text. */
export function describe(entry: PathEntry | undefined, saved?: SavedFiles): string {
  if (!entry) return "";
  if (entry.kind === "link") return `A link to ${entry.target}\n`;
  const mode = entry.mode === undefined ? "" : `, mode ${entry.mode.toString(8)}`;
  if (entry.kind === "folder") return `A folder${mode}\n`;
  const bytes = entry.size <= maxTextBytes ? orNothing(() => saved?.read(entry.hash ?? "")) : undefined;
  const text = bytes && decode(bytes)?.text;
  return `A file of ${count(entry.size, "byte")}${mode}, SHA-256 ${entry.hash?.slice(0, 12) ?? "unknown"}\n${text ?? ""}`;
}
