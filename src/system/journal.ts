import { closeSync, constants, fdatasync, fstatSync, openSync, readSync, statSync, writeSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { promisify } from "node:util";
import { UsageError } from "../core/errors";
import { isObject, parseOrNothing } from "../core/json";
import { makePrivateFolder, syncFolder, unlessMissing } from "./files";
import { withLock } from "./lock";

const tornMark = " torn";
const existingOnly = constants.O_RDWR | constants.O_APPEND;
const newline = 0x0a;
const chunkBytes = 64 * 1024;
const syncData = promisify(fdatasync);

/** Turns a line of one format version into a line of the next. */
export type Migration = (line: Record<string, unknown>) => object;

/** For a version that only adds kinds of line or fields, which an older Holdfast must not pass over. */
export const unchanged: Migration = (line) => line;

export function refuseNewerFormat(file: string, found: number, known: number): void {
  if (found > known)
    throw new UsageError(`${file} was written by a newer Holdfast (format ${found}). Update to open it.`);
}

/**
 * An append-only file of JSON lines, each with its format version as `v`.
 * A damaged line is skipped and left where it is. Writers in several processes must hold a lock.
 */
export class Journal<Line extends object> {
  readonly file: string;
  readonly #migrations: Migration[];
  readonly #version: number;
  #descriptor?: number;
  #readTo = 0;
  /** The last thing done with the file was a whole append. */
  #hasAppended = false;
  #folderSynced = false;
  #inode?: number;
  #skipped: string[] = [];
  #unended = "";

  /** The first migration leads from version 1 to 2, and so on. They apply as lines are read: the file is never rewritten. */
  constructor(file: string, migrations: Migration[] = []) {
    this.file = file;
    this.#migrations = migrations;
    this.#version = migrations.length + 1;
  }

  /** Where the next line to be read starts. */
  get readTo(): number {
    return this.#readTo;
  }

  /** Leaves out what comes before this offset, in a file that exists. */
  startAt(offset: number): void {
    if (offset > 0) this.#open(existingOnly);
    this.#readTo = offset;
  }

  /** Undefined if no whole line starts there. */
  lineAt(offset: number): Line | undefined {
    this.#open(existingOnly);
    for (let length = 2_048; ; length *= 4) {
      const bytes = this.#read(offset, length);
      const end = bytes.indexOf(newline);
      if (end >= 0) return this.#parse(bytes.toString("utf8", 0, end));
      if (bytes.length < length) return undefined;
    }
  }

  /** The lines that were whole once and can no longer be read. One that a crash cut short is not among them. */
  damaged(withUnended = true): string[] {
    // oxlint-disable-next-line no-control-regex -- JSON holds none, so they are a disk's or a program's doing.
    const isOverwritten = (line: string): boolean => /[\0-\x1F]/.test(line);
    const lines = this.#skipped.flatMap((line) => {
      const text = line.endsWith(tornMark) ? line.slice(0, -tornMark.length) : line;
      return text === line || isOverwritten(text) ? text : [];
    });
    return withUnended && isOverwritten(this.#unended) ? [...lines, this.#unended] : lines;
  }

  /**
   * Hands over the lines that this object has not yet read or written, and says whether there were any.
   * If the file has been deleted or replaced, `startOver` is called and it is read from its start.
   */
  readNew(take: (line: Line, offset: number) => void, startOver?: () => void, until = Infinity): boolean {
    this.#hasAppended = false;
    const { size: wholeSize = 0, ino } = statSync(this.file, { throwIfNoEntry: false }) ?? {};
    const size = Math.min(wholeSize, until);
    if (this.#inode !== undefined && (ino !== this.#inode || size < this.#readTo)) {
      startOver?.();
      this.close();
      [this.#inode, this.#readTo, this.#folderSynced, this.#skipped] = [undefined, 0, false, []];
    }
    // A reader must not bring back a file that has just been deleted.
    if (size > this.#readTo && unlessMissing(() => this.#open(existingOnly)) === undefined) return false;
    const from = this.#readTo;
    let length = chunkBytes;
    this.#unended = "";
    while (this.#readTo < size) {
      const bytes = this.#read(this.#readTo, Math.min(length, size - this.#readTo));
      const whole = bytes.lastIndexOf(newline) + 1;
      // A last line with no end is torn, or is being written just now.
      if (whole === 0 && this.#readTo + length >= size) {
        this.#unended = bytes.toString();
        break;
      }
      length = whole === 0 ? length * 2 : chunkBytes;
      // All are parsed first, so that one of a newer format leaves none of them half read.
      const lines: [Line, number][] = [];
      for (let start = 0, end = 0; start < whole; start = end + 1) {
        end = bytes.indexOf(newline, start);
        const text = bytes.toString("utf8", start, end);
        const line = this.#parse(text);
        if (line) lines.push([line, this.#readTo + start]);
        else if (text) this.#skipped.push(text);
      }
      for (const [line, offset] of lines) take(line, offset);
      this.#readTo += whole;
    }
    return this.#readTo > from;
  }

  /**
   * A writer that also reads calls `readNew` first, under the same lock. One that has kept the lock since then
   * can say so, and the file's end is not looked for again.
   */
  append(line: Line, hasKeptLock = false): void {
    const descriptor = this.#open();
    const size = hasKeptLock && this.#hasAppended ? this.#readTo : fstatSync(descriptor).size;
    this.#hasAppended = false;
    // A line that a crash cut short gets a mark that makes it invalid JSON, so every later reader skips it too.
    const isTorn = size !== this.#readTo && this.#read(size - 1, 1)[0] !== newline;
    if (isTorn && this.#unended) this.#skipped.push(`${this.#unended}${tornMark}`);
    this.#unended = "";
    const seal = isTorn ? `${tornMark}\n` : "";
    const bytes = Buffer.from(`${seal}${JSON.stringify({ v: this.#version, ...line })}\n`);
    for (let at = 0; at < bytes.length;) at += writeSync(descriptor, bytes, at);
    this.#readTo = size + bytes.length;
    this.#hasAppended = true;
  }

  /** Runs `work` while no other process writes here. */
  locked<Result>(work: () => Result): Promise<Result> {
    return withLock(join(dirname(this.file), "locks"), basename(this.file), work);
  }

  /** Resolves once everything appended so far would survive a power cut. */
  async sync(): Promise<void> {
    // A descriptor of its own, which closing the journal meanwhile cannot take away.
    const descriptor = openSync(this.file, "a", 0o600);
    await syncData(descriptor).finally(() => closeSync(descriptor));
    if (!this.#folderSynced) syncFolder(dirname(this.file));
    this.#folderSynced = true;
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
    this.#hasAppended = false;
  }

  #open(flags: string | number = "a+"): number {
    if (this.#descriptor === undefined) {
      if (flags === "a+") makePrivateFolder(dirname(this.file));
      this.#descriptor = openSync(this.file, flags, 0o600);
      this.#inode = fstatSync(this.#descriptor).ino;
    }
    return this.#descriptor;
  }

  #read(offset: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    return bytes.subarray(0, readSync(this.#open(), bytes, 0, length, offset));
  }

  #parse(text: string): Line | undefined {
    const line = parseOrNothing(text);
    if (!isObject(line) || typeof line.v !== "number" || line.v < 1) return undefined;
    refuseNewerFormat(this.file, line.v, this.#version);
    let current: object = line;
    for (const migrate of this.#migrations.slice(line.v - 1)) current = migrate(current as typeof line);
    return current as Line;
  }
}
