import {
  accessSync,
  constants,
  existsSync,
  lstatSync,
  readdirSync,
  readlinkSync,
  realpathSync,
  statSync,
} from "node:fs";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { hasCode, orNothing } from "../system/files";

const maxLinks = 40;

/** Undefined if nothing is there. Most protected paths are missing, and an error for each would be slow. */
function realPathOf(path: string): string | undefined {
  return existsSync(path) ? orNothing(() => realpathSync.native(path)) : undefined;
}

/** Follows every link, even to a file that does not exist yet, since a write would follow it too. */
export function followLinks(path: string, linksFollowed = 0): string {
  const real = realPathOf(path);
  if (real) return real;
  if (dirname(path) === path || linksFollowed > maxLinks) return path;
  const folder = followLinks(dirname(path), linksFollowed);
  const here = join(folder, basename(path));
  return isLink(here) ? followLinks(resolve(folder, readlinkSync(here)), linksFollowed + 1) : here;
}

/** The links that are followed on the way to a path. Whoever replaces one changes where the path leads. */
export function linksOnTheWay(path: string, found = new Set<string>()): Set<string> {
  if (dirname(path) === path) return found;
  const realFolder = realPathOf(dirname(path));
  const here = join(realFolder ?? followLinks(dirname(path)), basename(path));
  if (isLink(here) && !found.has(here))
    linksOnTheWay(resolve(dirname(here), readlinkSync(here)), found.add(here));
  return realFolder === dirname(path) ? found : linksOnTheWay(dirname(path), found);
}

/** Empty for anything but a folder that can be read. */
export function namesIn(folder: string): string[] {
  return orNothing(() => readdirSync(folder)) ?? [];
}

export function pathsIn(folder: string): string[] {
  return namesIn(folder).map((name) => join(folder, name));
}

export function isLink(path: string): boolean {
  return orNothing(() => lstatSync(path, { throwIfNoEntry: false }))?.isSymbolicLink() ?? false;
}

export function isFile(path: string): boolean {
  return orNothing(() => statSync(path, { throwIfNoEntry: false }))?.isFile() ?? false;
}

export function isFolder(path: string): boolean {
  return orNothing(() => statSync(path, { throwIfNoEntry: false }))?.isDirectory() ?? false;
}

/** An id that all the hard links to a file share. Undefined for a file with only one name. */
export function sharedInode(path: string): string | undefined {
  const stats = orNothing(() => statSync(path, { bigint: true, throwIfNoEntry: false }));
  return stats?.isFile() && stats.nlink > 1 ? `${stats.dev} ${stats.ino}` : undefined;
}

/** A folder counts as within itself. */
export function isWithin(folder: string, path: string): boolean {
  const subpath = relative(folder, path);
  return subpath !== ".." && !subpath.startsWith(`..${sep}`) && !isAbsolute(subpath);
}

export function withSlashes(path: string): string {
  return sep === "/" ? path : path.replaceAll(sep, "/");
}

/** The rest of `path` after `folder`. Both must be normal, which makes it far quicker than `relative`. */
export function subpathOf(folder: string, path: string): string | undefined {
  if (!path.startsWith(folder)) return undefined;
  if (path.length === folder.length || folder.endsWith(sep)) return path.slice(folder.length);
  return path[folder.length] === sep ? path.slice(folder.length + 1) : undefined;
}

/** Whether the path is one of these folders or inside one. All must be normal, as for `subpathOf`. */
export function isInAny(folders: string[], path: string): boolean {
  return folders.some((folder) => subpathOf(folder, path) !== undefined);
}

/** For comparing paths as disks do that ignore case and the Unicode form of accents. */
export function foldCase(path: string): string {
  return path.normalize("NFC").toLowerCase();
}

/** A made-up path below a folder. A glob or a rule that matches it matches everything in the folder. */
export function anythingIn(folder: string): string {
  return `${folder}${folder.endsWith(sep) ? "" : sep}\u0001${sep}\u0001`;
}

export function foldersAbove(path: string): string[] {
  return dirname(path) === path ? [] : [dirname(path), ...foldersAbove(dirname(path))];
}

export function upwardsFrom(path: string): string[] {
  return [path, ...foldersAbove(path)];
}

/** Drops each path that is inside another of them. */
export function outermost(paths: string[]): string[] {
  const all = new Set(paths);
  return [...all].filter((path) => !foldersAbove(path).some((folder) => all.has(folder)));
}

/** Where the workspace is. All of these are real paths. */
export interface WorkspaceFolders {
  root: string;
  folders: string[];
  userHome: string;
  contains(path: string): boolean;
}

const entriesInATurn = 2_000;

export interface WalkEntry {
  path: string;
  /** A folder that cannot be looked into comes a second time, as `closed`. */
  kind: "file" | "folder" | "link" | "closed";
  /** It counts as a file. */
  isSocket?: boolean;
}

export interface Child {
  name: string;
  kind: "file" | "folder" | "link" | "socket";
}

/** Everything below these folders, the nearest first. Unlike ripgrep it lists links, and follows none. */
export function* walk(
  tops: string[],
  enters: (folder: string, depth: number) => boolean,
  list: typeof childrenOf = childrenOf,
): Generator<WalkEntry> {
  const queue = tops.map((folder) => ({ folder, depth: 1 }));
  for (const { folder, depth } of queue) {
    const children = list(folder);
    if (!children) yield { path: folder, kind: "closed" };
    const prefix = folder.endsWith(sep) ? folder : folder + sep;
    for (const { name, kind } of children ?? []) {
      const path = prefix + name;
      yield kind === "socket" ? { path, kind: "file", isSocket: true } : { path, kind };
      if (kind === "folder" && enters(path, depth)) queue.push({ folder: path, depth: depth + 1 });
    }
  }
}

/** Lets other work go on meanwhile, since a workspace may hold a million files. */
export async function visitAll(
  entries: Iterable<WalkEntry>,
  visit: (entry: WalkEntry) => void,
  signal?: AbortSignal,
): Promise<void> {
  let seen = 0;
  for (const entry of entries) {
    visit(entry);
    if (++seen % entriesInATurn === 0) await nextTurn();
    if (signal?.aborted) throw new Error("Stopped.");
  }
}

/** Undefined if it cannot be looked into. */
export function childrenOf(folder: string): Child[] | undefined {
  try {
    const children = readdirSync(folder, { withFileTypes: true });
    accessSync(folder, constants.X_OK);
    return children.map((child) => ({
      name: child.name,
      kind: child.isDirectory()
        ? "folder"
        : child.isSymbolicLink()
          ? "link"
          : child.isSocket()
            ? "socket"
            : "file",
    }));
  } catch (error) {
    return hasCode(error, "ENOENT", "ENOTDIR") ? [] : undefined;
  }
}
