import * as fs from "node:fs";
import { dirname, join, sep } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { hasCode, makePrivateFolder, orNothing } from "../../system/files";
import { hashBytes } from "../../system/ids";
import { Journal } from "../../system/journal";
import { foldersAbove, isInAny, subpathOf, walk } from "../paths";
import {
  hashFile,
  isRaw,
  isSameEntry,
  modeOf,
  onDisk,
  readLink,
  readPieces,
  SavedFiles,
  spell,
  sharedOf,
  type PathEntry,
} from "./entries";
import { isChangedSince, racyMs, regeneratedTest } from "./regenerated";
import { hasStamp, mayBeMissing, StampChecker, type StampBatch, type Stamp } from "./stamps";

const megabyte = 2 ** 20;
const maxFileBytes = 100 * megabyte;
const maxStoredBytes = 4_096 * megabyte;
const maxEntries = 1_000_000;
const tooMuch = "The workspace has over 4 GB, or a million files, outside its dependency and build folders.";
/** Smaller files go into one pack, since making a file costs far more than copying these bytes. */
const maxPackedBytes = megabyte / 4;
const entriesInALine = 1_000;
/** Other work waits while a batch is checked. */
const filesInABatch = 500;
export const snapshotKeptForMs = 30 * 24 * 60 * 60 * 1000;

interface Known {
  entry: PathEntry;
  stamp?: Stamp;
  /** Where its bytes are in the pack. */
  at?: number;
  /** Why its contents are not in the snapshot. */
  left?: "regenerated" | "secret" | "large" | "unreadable" | "no-room";
  /** A folder that could not be looked into, so what turns up in it later need not be new. */
  isUnlisted?: boolean;
  /** A repository among dependencies, which is not looked into. */
  isCheckout?: boolean;
}

export interface Difference {
  path: string;
  was?: Known;
  is?: Known;
}

export interface SnapshotScope {
  /** One may lie in a part of another that is not looked into. */
  folders: string[];
  /** They hold dependencies. Only their hard links are saved, and their repositories are noted. */
  areDependencies?: boolean;
  /** Holdfast's home, which may be inside one of them. */
  home: string;
  isSecret(path: string): boolean;
  /** Looks only at these and what is in them. */
  only?: string[];
  /** Lets a known folder start or cease to count as regenerated, which would look like a change of all its files. */
  mayReclassify?: boolean;
  /** Called now and then. It may throw, to give up. */
  onProgress?(entries: number): void;
}

/**
 * A copy of the workspace as it was last seen, which all runs and processes share. Each content is stored once,
 * and a file is read only when its stats have changed. Every user holds the workspace's file lock.
 */
export class Snapshot {
  readonly #folder: string;
  readonly #index: Journal<{ entries: [string, Known | null][] }>;
  readonly #pack: string;
  readonly #large: SavedFiles;
  readonly #known = new Map<string, Known>();
  readonly #children = new Map<string, Set<string>>();
  readonly #checkouts = new Set<string>();
  readonly #left = new Map<string, Known["left"]>();
  /** Each stored content, with its place if it is in the pack. */
  readonly #stored = new Map<string, number | undefined>();
  /** Each folder's children again, sorted for a quick scan. */
  readonly #batches = new Map<string, { batches: StampBatch[]; others: string[] }>();
  readonly #checker: StampChecker;
  #totals = { stored: 0, live: 0, lines: 0 };
  #packing?: { descriptor: number; size: number };

  constructor(folder: string, assets: string) {
    this.#folder = folder;
    this.#checker = new StampChecker(join(assets, "stamps-thread.js"));
    this.#index = new Journal(join(folder, "index.jsonl"));
    this.#pack = join(folder, "pack");
    this.#large = new SavedFiles(join(folder, "large"));
  }

  /** Throws the reason if a first snapshot is bound to fail. It needs no lock, and leaves nothing but a folder. */
  check({ folders, home }: SnapshotScope): void {
    makePrivateFolder(this.#folder);
    fs.accessSync(this.#folder, fs.constants.W_OK);
    if (fs.existsSync(this.#index.file)) return;
    const isRegenerated = regeneratedTest();
    const enters = (path: string): boolean => !isSkipped(path, home) && !isRegenerated(path);
    let [entries, bytes] = [0, 0];
    for (const { path, kind } of walk(folders, enters)) {
      const size = (kind === "file" && orNothing(() => fs.lstatSync(path).size)) || 0;
      if (size <= maxFileBytes) bytes += size;
      if (++entries > maxEntries || bytes > maxStoredBytes) throw new Error(tooMuch);
    }
    const { bavail, bsize } = fs.statfsSync(this.#folder);
    if (bavail * bsize < bytes) throw new Error(`The disk of ${home} has no room for it.`);
  }

  /** Starts anew once much of what is stored is no longer in the workspace. No command may be under way. */
  dropIfStale(): void {
    this.#catchUp();
    const { stored, live, lines } = this.#totals;
    const madeAt = orNothing(() => fs.statSync(this.#index.file).birthtimeMs) || Date.now();
    const isStale =
      stored - live > Math.min(live + 64 * megabyte, maxStoredBytes / 4) ||
      lines > 3 * this.#known.size + 50_000 ||
      Date.now() - madeAt > snapshotKeptForMs ||
      this.#index.damaged().length > 0 ||
      [...this.#stored.values()].reduce((a = 0, b = 0) => Math.max(a, b), 0)! > sizeOf(this.#pack);
    if (!isStale) return;
    // The index goes first, so that it never names contents that are gone.
    fs.rmSync(this.#index.file, { force: true });
    fs.rmSync(this.#folder, { recursive: true, force: true });
  }

  /** The differences count as seen only once `record` has dealt with them, so a crash loses none. */
  async update(scope: SnapshotScope, record: (differences: Difference[]) => Promise<void>): Promise<void> {
    this.#catchUp();
    let found: Map<string, Known | undefined>;
    try {
      found = await this.#scan(scope);
      if (this.#packing) fs.fdatasyncSync(this.#packing.descriptor);
    } finally {
      if (this.#packing) fs.closeSync(this.#packing.descriptor);
      this.#packing = undefined;
    }
    const differences = [...found].map(([path, is]) => ({ path, was: this.#known.get(path), is }));
    const wasHidden = ({ path, was }: Difference): boolean =>
      !was && closed.some((folder) => subpathOf(folder, path));
    const closed = this.leftAs("unreadable").filter((path) => this.#known.get(path)?.isUnlisted);
    await record(withMoves(differences.filter((each) => !isSame(each.was, each.is) && !wasHidden(each))));
    for (let from = 0; from < differences.length; from += entriesInALine) {
      const part = differences.slice(from, from + entriesInALine);
      const entries = part.map(({ path, is }): [string, Known | null] => [path, is ?? null]);
      this.#index.append({ entries });
      this.#apply(entries);
    }
    if (differences.length > 0) await this.#index.sync();
  }

  /** What a command could destroy for good. Throws if that is not just a few odd files. */
  unsaved(): string[] {
    if (this.#known.size > maxEntries || this.leftAs("no-room").length > 0) throw new Error(tooMuch);
    // The sandbox can neither find nor be told a name that is not UTF-8.
    const paths = [
      ...this.leftAs("large"),
      ...this.leftAs("unreadable"),
      ...this.leftAs("secret").filter(isRaw),
    ];
    return paths.map((path) => (isRaw(path) ? dirname(path) : path));
  }

  has(folder: string): boolean {
    this.#catchUp();
    return this.#known.has(folder);
  }

  checkouts(): string[] {
    this.#catchUp();
    return [...this.#checkouts];
  }

  /** The ids of the files that have several names. */
  shared(): Set<string> {
    return new Set([...this.#known.values()].flatMap((known) => sharedId(known) ?? []));
  }

  /** Undefined if they were not saved. */
  bytesOf({ entry, at, left }: Known): Buffer | undefined {
    if (entry.kind !== "file" || !entry.hash || left) return undefined;
    if (at === undefined) return orNothing(() => this.#large.read(entry.hash ?? ""));
    const bytes = Buffer.alloc(entry.size);
    const descriptor = orNothing(() => fs.openSync(this.#pack, "r"));
    if (descriptor === undefined) return undefined;
    try {
      fs.readSync(descriptor, bytes, 0, bytes.length, at);
    } finally {
      fs.closeSync(descriptor);
    }
    return hashBytes(bytes) === entry.hash ? bytes : undefined;
  }

  /** A run keeps the contents that it needs, so they go with its chat and outlast this snapshot. */
  copyTo(saved: SavedFiles, known: Known): void {
    const { entry, at, left } = known;
    if (entry.kind !== "file" || !entry.hash || left || saved.has(entry.hash)) return;
    const bytes = at === undefined ? undefined : this.bytesOf(known);
    if (bytes) saved.addBytes(bytes);
    else if (this.#large.has(entry.hash)) saved.share(entry.hash, this.#large);
  }

  close(): void {
    this.#index.close();
    this.#checker.close();
  }

  #batchesIn(folder: string): { batches: StampBatch[]; others: string[] } {
    let made = this.#batches.get(folder);
    if (made) return made;
    this.#batches.set(folder, (made = { batches: [], others: [] }));
    const plain: [string, Stamp][] = [];
    for (const path of this.#children.get(folder) ?? []) {
      const { entry, stamp, left } = this.#known.get(path)!;
      if (entry.kind !== "folder" && stamp && stamp[3] > 0 && !left && !isRaw(path))
        plain.push([path, stamp]);
      else made.others.push(path);
    }
    for (let from = 0; from < plain.length; from += filesInABatch) {
      const part = plain.slice(from, from + filesInABatch);
      const stamps = new Float64Array(4 * part.length);
      part.forEach(([, stamp], at) => stamps.set(stamp, 4 * at));
      made.batches.push({ files: part.map(([path]) => path), stamps });
    }
    return made;
  }

  /** In the order in which a scan comes to them. */
  #batchesBelow(tops: string[]): StampBatch[] {
    const folders = [...tops];
    for (const folder of folders)
      for (const path of this.#batchesIn(folder).others) if (this.#children.has(path)) folders.push(path);
    return folders.flatMap((folder) => this.#batchesIn(folder).batches);
  }

  leftAs(why: Known["left"]): string[] {
    return [...this.#left].flatMap(([path, left]) => (left === why ? path : []));
  }

  /** Finds what is new, changed or, as undefined, gone. */
  async #scan(scope: SnapshotScope): Promise<Map<string, Known | undefined>> {
    const { folders, areDependencies, home, only, mayReclassify } = scope;
    const found = new Map<string, Known | undefined>();
    const isRegenerated = areDependencies ? () => false : regeneratedTest();
    const racyFrom = Date.now() - racyMs;
    const isUnchanged = this.#checker.begin(only ? [] : this.#batchesBelow(folders));
    const forget = (path: string): void => {
      if (this.#known.has(path)) found.set(path, undefined);
      this.#children.get(path)?.forEach(forgetUnlessTop);
    };
    const forgetUnlessTop = (path: string): void => {
      if (!tops.has(path)) forget(path);
    };
    const tops = new Set(folders);
    // Dependency folders come and go.
    for (const [folder, children] of areDependencies && !only ? this.#children : [])
      if (!this.#known.has(folder)) children.forEach(forgetUnlessTop);

    const lookAtFolder = (path: string, stats: fs.Stats, old?: Known): (string | StampBatch)[] => {
      const children = this.#children.get(path) ?? new Set<string>();
      const entry: PathEntry = { kind: "folder", mode: modeOf(stats) };
      const isKnown = old?.entry.kind === "folder";
      const isLeft = isKnown && !mayReclassify ? old.left === "regenerated" : isRegenerated(path);
      if (isLeft && !tops.has(path)) {
        if (old?.left !== "regenerated") found.set(path, { entry, left: "regenerated" });
        children.forEach(forgetUnlessTop);
        return [];
      }
      if (isKnown && hasStamp(stats, old.stamp)) {
        const { batches, others } = this.#batchesIn(path);
        return [...batches, ...others];
      }
      const listed = listFolder(path);
      if (areDependencies && !tops.has(path) && listed?.includes(join(path, ".git"))) {
        found.set(path, { entry, stamp: stampOf(stats, racyFrom), isCheckout: true });
        children.forEach(forgetUnlessTop);
        return [];
      }
      const paths = listed?.filter((each) => !isSkipped(each, home));
      found.set(
        path,
        paths ? { entry, stamp: stampOf(stats, racyFrom) } : { entry, left: "unreadable", isUnlisted: true },
      );
      const present = new Set(paths ?? children);
      for (const child of children) if (!present.has(child)) forget(child);
      return paths ?? [];
    };

    /** Gives the paths inside it that are to be looked at. */
    const look = (path: string): (string | StampBatch)[] | undefined => {
      const old = this.#known.get(path);
      let stats: fs.Stats | undefined;
      try {
        stats = fs.lstatSync(onDisk(path), mayBeMissing);
      } catch (error) {
        if (!hasCode(error, "ENOTDIR")) {
          leaveFolder(dirname(path), true);
          return undefined;
        }
      }
      if (stats?.isDirectory()) {
        if (!isRaw(path)) return lookAtFolder(path, stats, old);
        forget(path);
        leaveFolder(dirname(path));
        return undefined;
      }
      if (old && stats && hasStamp(stats, old.stamp) && (!old.left || this.#isStillLeft(path, old, scope)))
        return undefined;
      forget(path);
      if (areDependencies && !(stats?.isFile() && stats.nlink > 1)) return undefined;
      const read = stats && this.#read(path, stats, scope);
      if (stats && read) found.set(path, { ...read, stamp: stampOf(stats, racyFrom) });
      return undefined;
    };
    const leaveFolder = (path: string, isUnlisted?: boolean): void => {
      const entry = (found.get(path) ?? this.#known.get(path))?.entry;
      if (entry) found.set(path, { entry, left: "unreadable", isUnlisted });
    };

    const isInside = (path: string): boolean => isInAny(folders, path);
    const entered = new Map<string, boolean>();
    const wayTo = (path: string): string[] => {
      const above = foldersAbove(path);
      return above.slice(0, above.findIndex((folder) => tops.has(folder)) + 1).reverse();
    };
    /** Notes the folders on the way with no stamp, since their other entries are not looked at. */
    const isReachable = (path: string): boolean =>
      !isSkipped(path, home) &&
      (tops.has(path) ? [] : wayTo(path)).every((folder) => {
        if (!entered.has(folder)) entered.set(folder, enter(folder));
        return entered.get(folder);
      });
    const enter = (folder: string): boolean => {
      const [old, stats] = [this.#known.get(folder), orNothing(() => fs.lstatSync(folder))];
      if (isSkipped(folder, home)) return false;
      if (!stats?.isDirectory()) return Boolean(look(folder));
      if (old?.entry.kind === "folder") return old.left !== "regenerated" && !old.isCheckout;
      const left = isRegenerated(folder) ? "regenerated" : undefined;
      found.set(folder, { entry: { kind: "folder", mode: modeOf(stats) }, left });
      return !left;
    };

    const queue: (string | StampBatch)[][] = [
      only?.filter((path) => isInside(path) && isReachable(path)) ?? folders,
    ];
    let [seen, pauseAt] = [0, performance.now() + 20];
    for (const paths of queue) {
      for (const each of paths) {
        const isPath = typeof each === "string";
        const inside = isPath ? look(each) : isUnchanged(each) ? undefined : each.files;
        if (inside) queue.push(inside);
        seen += isPath ? 1 : inside ? 0 : each.files.length;
        if (performance.now() < pauseAt) continue;
        scope.onProgress?.(seen);
        await nextTurn();
        pauseAt = performance.now() + 20;
      }
    }
    return found;
  }

  #isStillLeft(path: string, { left }: Known, scope: SnapshotScope): boolean {
    return left === "large" || (left === "secret" && scope.isSecret(path));
  }

  /** Saves a file's contents too, unless they are secret: a copy of those would be one more place to guard. */
  #read(path: string, stats: fs.Stats, scope: SnapshotScope): Known | undefined {
    if (stats.isSymbolicLink()) {
      const target = orNothing(() => readLink(path));
      return target === undefined ? undefined : { entry: { kind: "link", target } };
    }
    if (!stats.isFile()) return undefined;
    const entry: PathEntry = { kind: "file", mode: modeOf(stats), size: stats.size, ...sharedOf(stats) };
    if (scope.isSecret(path)) return { entry, left: "secret" };
    if (stats.size > maxFileBytes) return { entry, left: "large" };
    if (this.#totals.stored + stats.size > maxStoredBytes) return { entry, left: "no-room" };
    if (stats.size > maxPackedBytes) {
      if (!orNothing(() => (fs.accessSync(onDisk(path), fs.constants.R_OK), true)))
        return { entry, left: "unreadable" };
      const hash = this.#large.addFile(path);
      this.#count(hash, stats.size, undefined);
      return { entry: { ...entry, hash } };
    }
    const pieces: Buffer[] = [];
    try {
      readPieces(path, (piece) => pieces.push(Buffer.from(piece)));
    } catch {
      return { entry, left: "unreadable" };
    }
    const bytes = pieces.length === 1 ? pieces[0]! : Buffer.concat(pieces);
    const hash = hashBytes(bytes);
    if (!this.#stored.has(hash)) this.#count(hash, bytes.length, this.#addToPack(bytes));
    return { entry: { ...entry, size: bytes.length, hash }, at: this.#stored.get(hash) };
  }

  #addToPack(bytes: Buffer): number {
    if (!this.#packing) {
      makePrivateFolder(this.#folder);
      const descriptor = fs.openSync(this.#pack, "a", 0o600);
      this.#packing = { descriptor, size: fs.fstatSync(descriptor).size };
    }
    const { descriptor, size } = this.#packing;
    for (let done = 0; done < bytes.length;) done += fs.writeSync(descriptor, bytes, done);
    this.#packing.size += bytes.length;
    return size;
  }

  #count(hash: string, size: number, at: number | undefined): void {
    if (this.#stored.has(hash)) return;
    this.#stored.set(hash, at);
    this.#totals.stored += size;
  }

  #catchUp(): void {
    const startOver = (): void => {
      this.#checkouts.clear();
      for (const each of [this.#known, this.#children, this.#batches, this.#left, this.#stored]) each.clear();
      this.#totals = { stored: 0, live: 0, lines: 0 };
    };
    // A first snapshot that was given up has left contents that no index names.
    if (this.#known.size === 0) startOver();
    this.#index.readNew(({ entries }) => this.#apply(entries), startOver);
    if (this.#known.size === 0)
      for (const path of [this.#pack, this.#large.folder]) fs.rmSync(path, { recursive: true, force: true });
  }

  #apply(entries: [string, Known | null][]): void {
    this.#totals.lines += entries.length;
    for (const [path, known] of entries) {
      const [old, folder] = [this.#known.get(path), dirname(path)];
      this.#batches.delete(folder);
      this.#totals.live += savedSize(known) - savedSize(old);
      if (known?.left) this.#left.set(path, known.left);
      else this.#left.delete(path);
      if (known?.isCheckout) this.#checkouts.add(path);
      else this.#checkouts.delete(path);
      if (!known) {
        this.#known.delete(path);
        this.#children.get(folder)?.delete(path);
        continue;
      }
      this.#known.set(path, known);
      if (!this.#children.get(folder)?.add(path)) this.#children.set(folder, new Set([path]));
      const { entry, at } = known;
      if (entry.kind === "file" && entry.hash) this.#count(entry.hash, entry.size, at);
    }
  }
}

/** Undo never touches the user's git. */
function isSkipped(path: string, home: string): boolean {
  return path === home || path.endsWith(`${sep}.git`);
}

function listFolder(folder: string): string[] | undefined {
  const prefix = folder.endsWith(sep) ? folder : folder + sep;
  let names = orNothing(() => fs.readdirSync(folder));
  if (names?.some((name) => name.includes("\uFFFD")))
    names = orNothing(() => fs.readdirSync(folder, "buffer").map(spell));
  return names?.map((name) => prefix + name);
}

function stampOf(stats: fs.Stats, racyFrom: number): Stamp {
  // A file that is not read has only its stamp to show a change by.
  const isRacy = isChangedSince(stats, racyFrom) && stats.size <= maxFileBytes;
  return [stats.ino, stats.size, stats.mtimeMs, isRacy ? -stats.ctimeMs : stats.ctimeMs];
}

function isSame(was: Known | undefined, is: Known | undefined): boolean {
  if (!was || !is) return was === is;
  if (was.entry.kind !== "file" || (!was.left && !is.left)) return isSameEntry(was.entry, is.entry);
  return was.stamp?.map(Math.abs).join() === is.stamp?.map(Math.abs).join();
}

/** A file that was never read gets its hash from where it has moved to, so that Undo can bring it back from there. */
function withMoves(differences: Difference[]): Difference[] {
  const identity = (known?: Known): string | undefined =>
    known?.left && known.entry.kind === "file" ? known.stamp?.slice(0, 3).join() : undefined;
  const isUnread = differences.some(({ was }) => identity(was));
  const places = new Map(
    differences.flatMap(({ path, is }) =>
      isUnread && is?.stamp ? [[is.stamp.slice(0, 3).join(), path]] : [],
    ),
  );
  return differences.map((difference) => {
    const { path, was } = difference;
    const place = places.get(identity(was) ?? "");
    if (!place || place === path || was?.entry.kind !== "file") return difference;
    return {
      ...difference,
      was: { ...was, entry: { ...was.entry, hash: orNothing(() => hashFile(place)) } },
    };
  });
}

export function sharedId(known: Known | undefined): string | undefined {
  return known?.entry.kind === "file" ? known.entry.shared : undefined;
}

function savedSize(known: Known | null | undefined): number {
  return known?.entry.kind === "file" && !known.left ? known.entry.size : 0;
}

function sizeOf(file: string): number {
  return fs.statSync(file, mayBeMissing)?.size ?? 0;
}
