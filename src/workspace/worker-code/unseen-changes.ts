import { existsSync, lstatSync, readFileSync, readlinkSync, utimesSync } from "node:fs";
import { basename, join } from "node:path";
import { makePrivateFolder, orNothing, removeIfOlder, stampOf } from "../../system/files";
import { digest, hashBytes } from "../../system/ids";
import { Journal } from "../../system/journal";
import { replaceFile } from "../../system/replace-file";
import { readContents, statOrNothing } from "../contents";
import { namesIn } from "../paths";
import { findHunks, type Hunk } from "../undo/hunks";
import type { ProjectFile } from "./loadable-files";

/** For each file, this many changes that are no longer in it are remembered, since Undo or Redo can bring one back. */
const pastStepsKept = 20;
/** An unused text is kept this long, since another process may be about to write the record that uses it. */
const newTextMs = 60_000;

/** One run's change to a file, as the ids of two versions. `replaced` means that a later version has taken its place. */
interface UnseenStep {
  id: string;
  run: string;
  before: string;
  after: string;
  /** The file's stamp when this was recorded. While that lasts, the change may be unsaved or about to be written. */
  stamp: string;
  state: "made" | "undone" | "replaced";
  /** For a replaced step, the version that a person has accepted since. */
  seen?: string;
}

type UnseenRecord =
  | ({ type: "changed" } & ProjectFile & Omit<UnseenStep, "state">)
  | { type: "made" | "undone"; path: string; steps: string[] }
  | { type: "accepted"; path: string; steps: string[]; version: string };

interface FileHistory extends ProjectFile {
  steps: UnseenStep[];
  /** The last answer of `changeIn`, which holds while the file has this stamp. */
  cached?: { stamp: string; change?: UnseenChange };
}

export interface UnseenChange {
  file: ProjectFile;
  before: Version;
  now: Version;
  steps: string[];
  /** Its diff, once that has been worked out. */
  shown?: string;
}

/**
 * The changes of the model that no person has reviewed. One record serves all workspaces, since a worker
 * of one can run the code of another.
 */
export class UnseenChanges {
  readonly #texts: string;
  /** Separate, so that no lock is needed: a line is appended whole, and read back like any other process's. */
  readonly #reader: Journal<UnseenRecord>;
  readonly #writer: Journal<UnseenRecord>;
  readonly #files = new Map<string, FileHistory>();
  /** Each step's id with its path, accepted ones included. */
  readonly #recorded = new Set<string>();

  constructor(folder: string) {
    this.#texts = join(folder, "texts");
    this.#reader = new Journal(join(folder, "changes.jsonl"));
    this.#writer = new Journal(this.#reader.file);
  }

  /** Every file with a history, whether or not a change is still in it. */
  files(): FileHistory[] {
    this.#catchUp();
    return [...this.#files.values()].filter(({ steps }) => steps.length > 0);
  }

  isChanged(path: string): boolean {
    this.#catchUp();
    return this.#files.get(path)?.steps.some(({ state }) => state === "made") ?? false;
  }

  /** Safe from a power cut once `sync` has resolved. */
  record({ path, project }: ProjectFile, run: string, before: Version, after: Version): void {
    this.#keep(before);
    this.#keep(after);
    const id = digest([run, before.id, after.id]);
    const step = { id, run, before: before.id, after: after.id, stamp: stampOf(path) };
    this.#append({ type: "changed", path, project, ...step });
  }

  /** When a changed file is gone and one of the `present` files has its exact contents, records the change there too. */
  followRenames(present: Iterable<{ path: string; size: number }>, project: string[]): void {
    // Only a file of the same size is read or, where the text was not kept, one of the same name.
    const lost = new Map<number | string, UnseenStep[]>();
    for (const { path, steps } of this.files().filter((file) => !existsSync(file.path))) {
      for (const step of steps.filter(({ state }) => state !== "replaced")) {
        const key = statOrNothing(join(this.#texts, step.after))?.size ?? basename(path);
        if (!lost.get(key)?.push(step)) lost.set(key, [step]);
      }
    }
    for (const { path, size } of lost.size > 0 ? present : []) {
      const steps = [size, basename(path)].flatMap((key) => lost.get(key) ?? []);
      const now = steps.length > 0 && size > 0 && readVersion(path).id;
      for (const { id, run, before, after } of steps) {
        if (after === now && !this.#recorded.has(id + path))
          this.#append({ type: "changed", path, project, id, run, before, after, stamp: "" });
      }
    }
  }

  async sync(): Promise<void> {
    if (existsSync(this.#writer.file)) await this.#writer.sync();
  }

  /** The unreviewed change in a file on disk. Undone steps are recorded, so that later edits count as the user's. */
  changeIn({ path }: ProjectFile): UnseenChange | undefined {
    const history = this.#files.get(path);
    const stamp = stampOf(path);
    if (!history || history.cached?.stamp === stamp) return history?.cached?.change;
    const now = readVersion(path);
    const remaining = history.steps.filter(({ state, seen, ...ids }) => {
      const [before, after] = [this.#version(ids.before), this.#version(ids.after)];
      return state === "replaced"
        ? isBack(before, after, seen ? this.#version(seen) : before, now)
        : isStillThere(before, after, now, state === "undone");
    });
    const [first] = remaining;
    const steps = remaining.map(({ id }) => id);
    const change = first && { file: history, before: this.#version(first.before), now, steps };
    const landed = history.steps.filter((step) => step.state === "made" && (!stamp || step.stamp !== stamp));
    const gone = landed.filter((step) => !remaining.includes(step));
    const isCarriedOn = remaining.some(({ state }) => state !== "replaced");
    const back = remaining.filter(
      ({ state }) => state === "undone" || (state === "replaced" && !isCarriedOn),
    );
    history.cached = { stamp, change };
    if (gone.length > 0) this.#append({ type: "undone", path, steps: gone.map(({ id }) => id) });
    if (back.length > 0) this.#append({ type: "made", path, steps: back.map(({ id }) => id) });
    return change;
  }

  accept(changes: UnseenChange[]): void {
    for (const { file, now, steps } of changes) {
      const others = this.#files.get(file.path)?.steps.filter(({ after }) => after !== now.id);
      if (others?.some(({ after }) => this.#version(after).text)) this.#keep(now);
      this.#append({ type: "accepted", path: file.path, steps, version: now.id });
    }
  }

  close(): void {
    const texts = namesIn(this.#texts);
    const steps = texts.length > 0 ? this.files().flatMap((file) => file.steps) : [];
    const needed = new Set(steps.flatMap(({ before, after, seen }) => [before, after, seen]));
    for (const id of texts) if (!needed.has(id)) removeIfOlder(join(this.#texts, id), newTextMs);
    this.#reader.close();
  }

  #keep({ id, text }: Version): void {
    if (text === undefined || id === noFile.id) return;
    const [file, bytes] = [join(this.#texts, id), Buffer.from(text)];
    // One edit's result is the next one's start, so it is often there, and need only count as new again.
    const isKept = orNothing(() => {
      utimesSync(file, new Date(), new Date());
      return readFileSync(file).equals(bytes);
    });
    if (isKept) return;
    makePrivateFolder(this.#texts);
    replaceFile(file, bytes, { newMode: 0o600 });
  }

  #version(id: string): Version {
    return id === noFile.id ? noFile : { id, text: readContents(join(this.#texts, id)).bytes?.toString() };
  }

  #append(line: UnseenRecord): void {
    try {
      this.#writer.append(line);
    } finally {
      this.#writer.close();
    }
    this.#catchUp();
  }

  #catchUp(): void {
    this.#reader.readNew(
      (line) => this.#apply(line),
      () => [this.#files, this.#recorded].forEach((each) => each.clear()),
    );
  }

  #apply(line: UnseenRecord): void {
    const { path } = line;
    const known = this.#files.get(path);
    if (line.type === "changed") {
      const { id, run, before, after, stamp, project } = line;
      const steps = withStep(known?.steps ?? [], { id, run, before, after, stamp, state: "made" });
      this.#files.set(path, { path, project, steps });
      this.#recorded.add(id + path);
    } else if (known) {
      known.cached = undefined;
      known.steps = known.steps.flatMap((step) => {
        const isNamed = line.steps.includes(step.id);
        if (line.type !== "accepted") return isNamed ? { ...step, state: line.type } : step;
        if (step.after === line.version) return [];
        // What was accepted may be only part of a step, and Redo can bring the rest.
        return isNamed || step.state === "replaced"
          ? { ...step, state: "replaced", seen: line.version }
          : step;
      });
    }
  }
}

/** Merges the model's consecutive changes, so that a line which it changed back counts as unchanged. */
function withStep(steps: UnseenStep[], step: UnseenStep): UnseenStep[] {
  const last = steps.findLast(({ after, state }) => after === step.before && state !== "replaced");
  const joined = { ...step, before: last?.before ?? step.before };
  const earlier = steps.flatMap((each): UnseenStep | UnseenStep[] => {
    // The version before this one is kept, since the write may yet fail. Undo skips a run's earlier ones.
    if (each === last) return { ...each, state: "replaced" };
    return each.id === step.id || (each.state === "replaced" && each.run === last?.run) ? [] : each;
  });
  const past = earlier.filter(({ state }) => state !== "made").slice(-pastStepsKept);
  const kept = earlier.filter((each) => each.state === "made" || past.includes(each));
  return joined.before === joined.after ? kept : [...kept, joined];
}

// The rest compares versions of a file, to tell whether a change that the model made is still in it.

const maxTextBytes = 1024 * 1024;
const maxHashedBytes = 10 * maxTextBytes;

export interface Version {
  /** Equal for equal contents. */
  id: string;
  /** Absent if it is binary, large or secret, or was not kept. */
  text?: string;
}

export const noFile: Version = { id: "none", text: "" };
export const unknownVersion: Version = { id: "unknown" };

export function versionOf(bytes: Buffer | undefined): Version {
  if (!bytes) return noFile;
  // A compiled program has a zero byte at its very start. One further down must not hide a script's text.
  const isText = bytes.length <= maxTextBytes && !bytes.subarray(0, 16).includes(0);
  return { id: hashBytes(bytes), text: isText ? bytes.toString() : undefined };
}

export function readVersion(path: string): Version {
  try {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (!stats) return noFile;
    if (stats.isSymbolicLink()) return versionOf(Buffer.from(`A link to ${readlinkSync(path)}\n`));
    if (stats.isFile() && stats.size <= maxHashedBytes) return versionOf(readFileSync(path));
  } catch {
    // It is then known by its stamp alone.
  }
  return { id: hashBytes(Buffer.from(stampOf(path))) };
}

/**
 * Whether the change from `before` to `after` is still in the file. It is until those lines are as they were, or hold
 * none of the words that it added, so formatting does not hide it. After an undo, only its own lines count.
 */
export function isStillThere(before: Version, after: Version, now: Version, wasUndone: boolean): boolean {
  if (now.id === after.id) return true;
  if (now.id === before.id || now.id === noFile.id) return false;
  if (before.text === undefined || after.text === undefined || now.text === undefined) return !wasUndone;
  const current = findHunks(before.text, now.text);
  return findHunks(before.text, after.text).some((made) =>
    current.some((other) => (wasUndone ? repeats(other, made) : descendsFrom(other, made))),
  );
}

/** Whether the file has lines that the model once wrote and that were not in the `accepted` version, as after an undo. */
function isBack(before: Version, after: Version, accepted: Version, now: Version): boolean {
  if (now.id === accepted.id) return false;
  if (now.id === after.id && accepted.id === before.id) return true;
  const [made, kept, current] = [after, accepted, now].map(({ text }) =>
    before.text === undefined || text === undefined ? undefined : findHunks(before.text, text),
  );
  if (!made || !kept || !current) return now.id === after.id;
  const isAmong = (hunks: Hunk[], hunk: Hunk): boolean => hunks.some((other) => repeats(other, hunk));
  return made.some((hunk) => isAmong(current, hunk) && !isAmong(kept, hunk));
}

function descendsFrom(hunk: Hunk, made: Hunk): boolean {
  const [old, present] = [new Set(wordsOf(made.removed)), new Set(wordsOf(hunk.added))];
  const brought = wordsOf(made.added).filter((word) => !old.has(word));
  if (!touches(hunk, made)) return repeats(hunk, made);
  return brought.length === 0 || brought.some((word) => present.has(word));
}

function repeats(hunk: Hunk, made: Hunk): boolean {
  const side = made.added.some((line) => line.trim()) ? "added" : "removed";
  const letters = (lines: string[]): string => lines.join("").replace(/[\s"'`,;]/g, "");
  const wanted = letters(made[side]);
  return wanted !== "" && letters(hunk[side]).includes(wanted);
}

function touches(a: Hunk, b: Hunk): boolean {
  return a.oldStart <= b.oldStart + b.removed.length && b.oldStart <= a.oldStart + a.removed.length;
}

function wordsOf(lines: string[]): string[] {
  return lines.join("").match(/\w+/g) ?? [];
}
