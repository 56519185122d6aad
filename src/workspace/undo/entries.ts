// Files, links and folders as wholes: what is at a path, a copy of it, and putting that back.
import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { hasCode, makePrivateFolder, orNothing, unlessMissing } from "../../system/files";
import { hashBytes, newId } from "../../system/ids";
import { replaceFile } from "../../system/replace-file";
import { followLinks } from "../paths";

/** What is at a path. An edit records no `mode`, and a file that was not read has no `hash`. */
export type PathEntry =
  | { kind: "file"; mode?: number; size: number; hash?: string; shared?: string }
  | { kind: "link"; target: string }
  | { kind: "folder"; mode?: number };

/** Opens neither a link nor a pipe that has just taken a file's place. */
const readOnly = fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK;
let chunk: Buffer | undefined;

/** A name need not be UTF-8. Then each of its bytes past ASCII is spelt as a lone surrogate, which `onDisk` reverses. */
export function spell(name: Buffer): string {
  if (isUtf8(name)) return name.toString();
  return String.fromCharCode(...[...name].map((byte) => (byte < 128 ? byte : 0xdc00 + byte)));
}

/** Such a path works only in this file's functions. */
export function isRaw(path: string): boolean {
  return process.platform !== "win32" && !path.isWellFormed();
}

export function onDisk(path: string): string | Buffer {
  if (!isRaw(path)) return path;
  return Buffer.concat(
    Array.from(path, (each) => (isRaw(each) ? Buffer.of(each.charCodeAt(0) & 255) : Buffer.from(each))),
  );
}

export function readLink(path: string): string {
  return spell(fs.readlinkSync(onDisk(path), "buffer"));
}

export function modeOf({ mode }: fs.Stats): number {
  return mode & 0o7777;
}

/** Tells a file that has other names from any other file. */
export function sharedOf({ nlink, ino, birthtimeMs }: fs.Stats): { shared?: string } {
  return nlink > 1 ? { shared: `${ino} ${birthtimeMs}` } : {};
}

export function entryOf(bytes: Buffer | undefined): PathEntry | undefined {
  return bytes && { kind: "file", size: bytes.length, hash: hashBytes(bytes) };
}

export function isSameEntry(a: PathEntry | undefined, b: PathEntry | undefined): boolean {
  if (!a || !b) return a === b;
  if (a.kind === "link" || b.kind === "link")
    return a.kind === "link" && b.kind === "link" && a.target === b.target;
  if (a.kind !== b.kind || (a.mode ?? b.mode) !== (b.mode ?? a.mode)) return false;
  return a.kind !== "file" || b.kind !== "file" || (a.hash !== undefined && a.hash === b.hash);
}

/** Follows no link: what lies behind one is not at this path. Pipes and sockets hold nothing, and count as nothing. */
export function readEntry(path: string): PathEntry | undefined {
  const stats = hasLinkAbove(path) ? undefined : unlessMissing(() => fs.lstatSync(onDisk(path)));
  if (stats?.isSymbolicLink()) return { kind: "link", target: readLink(path) };
  if (stats?.isDirectory()) return { kind: "folder", mode: modeOf(stats) };
  if (!stats?.isFile()) return undefined;
  return {
    kind: "file",
    mode: modeOf(stats),
    size: stats.size,
    hash: orNothing(() => hashFile(path)),
    ...sharedOf(stats),
  };
}

/** Holdfast is not confined, so it goes through no link that a command may have made. */
export function hasLinkAbove(path: string): boolean {
  return followLinks(dirname(path)) !== dirname(path);
}

/** Hands over a file's bytes in pieces, each of which is overwritten by the next. */
export function readPieces(path: string, take: (piece: Buffer) => void): void {
  const buffer = (chunk ??= Buffer.allocUnsafe(2 ** 20));
  const descriptor = fs.openSync(onDisk(path), readOnly);
  try {
    for (let size; (size = fs.readSync(descriptor, buffer)) > 0;) take(buffer.subarray(0, size));
  } finally {
    fs.closeSync(descriptor);
  }
}

export function hashFile(path: string): string {
  const hash = createHash("sha256");
  whileReadable(path, () => readPieces(path, (piece) => hash.update(piece)));
  return hash.digest("hex");
}

/** A private folder of files' contents, each named by its hash. */
export class SavedFiles {
  readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
  }

  has(hash: string | undefined): boolean {
    return hash !== undefined && fs.existsSync(this.pathOf(hash));
  }

  pathOf(hash: string): string {
    return join(this.folder, hash);
  }

  read(hash: string): Buffer {
    const bytes = fs.readFileSync(this.pathOf(hash));
    if (hashBytes(bytes) !== hash) throw new Error("Its saved copy is damaged.");
    return bytes;
  }

  addBytes(bytes: Buffer): void {
    const hash = hashBytes(bytes);
    if (!this.has(hash)) this.#add((file) => (fs.writeFileSync(file, bytes, { mode: 0o600 }), hash));
  }

  /** By reflink, where the disk can. It is the copy that is hashed, since the file may be changing. */
  addFile(path: string): string {
    return this.#add((file) => {
      whileReadable(path, () => fs.copyFileSync(onDisk(path), file, fs.constants.COPYFILE_FICLONE));
      fs.chmodSync(file, 0o600);
      // The original may be deleted next, and a power cut must not then take both.
      const descriptor = fs.openSync(file, "r+");
      try {
        fs.fdatasyncSync(descriptor);
      } finally {
        fs.closeSync(descriptor);
      }
      return hashFile(file);
    });
  }

  /** Both folders then have the file, and the disk holds it once. */
  share(hash: string, from: SavedFiles): void {
    makePrivateFolder(this.folder);
    try {
      fs.linkSync(from.pathOf(hash), this.pathOf(hash));
    } catch {
      if (!this.has(hash)) this.addFile(from.pathOf(hash));
    }
  }

  #add(write: (file: string) => string): string {
    makePrivateFolder(this.folder);
    const temporary = join(this.folder, `${newId()}.part`);
    try {
      const hash = write(temporary);
      fs.renameSync(temporary, this.pathOf(hash));
      return hash;
    } catch (error) {
      fs.rmSync(temporary, { force: true });
      throw error;
    }
  }
}

/**
 * Puts `entry` where `now` is. A file is renamed into place, since a command may have made the path another
 * name of some other file. But a hard link that is still the same file is written through, as the command did.
 */
export function writeEntry(
  path: string,
  now: PathEntry | undefined,
  entry: PathEntry | undefined,
  saved: SavedFiles,
): void {
  if (hasLinkAbove(path)) throw new Error("A folder above it is now a link.");
  if (now?.kind === "folder" && entry?.kind === "folder") return setMode(path, entry);
  if (
    now?.kind === "file" &&
    entry?.kind === "file" &&
    entry.shared &&
    entry.shared === now.shared &&
    !isRaw(path)
  ) {
    const bytes = saved.read(entry.hash ?? "");
    fs.chmodSync(path, (now.mode ?? 0) | 0o600);
    replaceFile(path, bytes, {});
    return setMode(path, entry);
  }
  if (entry) fs.mkdirSync(dirname(path), { recursive: true });
  whileWritable(dirname(path), () => {
    const owner = orNothing(() => fs.lstatSync(onDisk(path))) ?? fs.statSync(dirname(path));
    const temporary = join(dirname(path), `.holdfast-${newId()}.tmp`);
    try {
      if (entry) make(temporary, entry, saved, owner);
      if (now?.kind === "folder") fs.rmdirSync(path);
      else if (now && (!entry || entry.kind === "folder")) fs.unlinkSync(onDisk(path));
      if (entry) fs.renameSync(temporary, onDisk(path));
    } catch (error) {
      fs.rmSync(temporary, { force: true, recursive: true });
      throw error;
    }
  });
}

function make(path: string, entry: PathEntry, saved: SavedFiles, { uid, gid }: fs.Stats): void {
  if (entry.kind === "link") fs.symlinkSync(onDisk(entry.target), path);
  else if (entry.kind === "folder") fs.mkdirSync(path);
  else {
    fs.writeFileSync(path, "", { flag: "wx" });
    const usual = modeOf(fs.statSync(path));
    fs.copyFileSync(saved.pathOf(entry.hash ?? ""), path, fs.constants.COPYFILE_FICLONE);
    if (hashFile(path) !== entry.hash) throw new Error("Its saved copy is damaged.");
    fs.chmodSync(path, usual);
  }
  // In a container, Holdfast is often root while the files are a user's.
  orNothing(() => fs.lchownSync(path, uid, gid));
  setMode(path, entry);
}

function setMode(path: string, entry: PathEntry): void {
  if (entry.kind !== "link" && entry.mode !== undefined) fs.chmodSync(path, entry.mode);
}

/** A command may have left a file that even its owner cannot read. */
function whileReadable(file: string, work: () => void): void {
  try {
    work();
  } catch (error) {
    const stats = hasCode(error, "EACCES") ? fs.lstatSync(onDisk(file)) : undefined;
    if (!stats?.isFile() || stats.mode & 0o400) throw error;
    fs.chmodSync(onDisk(file), modeOf(stats) | 0o400);
    try {
      work();
    } finally {
      fs.chmodSync(onDisk(file), modeOf(stats));
    }
  }
}

/** A command may have left a folder read-only, or Undo may just have made it so again. */
function whileWritable(folder: string, work: () => void): void {
  const mode = modeOf(fs.statSync(folder));
  if ((mode & 0o300) === 0o300) return work();
  fs.chmodSync(folder, mode | 0o300);
  try {
    work();
  } finally {
    fs.chmodSync(folder, mode);
  }
}
