// Keeps the caches of confined commands within a size. A tool's cache goes whole, since part of one may be corrupt.
import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { parseOrNothing } from "../../core/json";
import { makePrivateFolder, orNothing, readText } from "../../system/files";
import { newId } from "../../system/ids";
import { isAlive, thisOwner } from "../../system/owner";
import { isFolder, isLink, pathsIn, walk } from "../paths";
import { changedSince, isChangedSince } from "../undo/regenerated";
import { makeAccessible } from "./protected-files";

const maxBytes = 10 * 2 ** 30;
/** Measuring takes seconds, so it waits until the disk has filled by this much, or else for a day. */
const measureAfterBytes = 2 ** 30;
const measureAfterMs = 24 * 3_600_000;

/** When the caches were last measured, and the most room that the disk has had since. */
interface Measured {
  v: 1;
  at: number;
  free: number;
}

/** Call it before a command. The function that it returns trims the caches, if no other command uses them. */
export function useCaches(caches: string): () => void {
  const users = `${caches}-users`;
  makePrivateFolder(users);
  fs.writeFileSync(join(users, thisOwner()), "");
  const isShared = (): boolean => {
    for (const user of pathsIn(users)) if (!isAlive(basename(user))) fs.rmSync(user, { force: true });
    return pathsIn(users).length > 0;
  };
  return () => {
    fs.rmSync(join(users, thisOwner()), { force: true });
    const record = `${caches}-measured.json`;
    const write = (measured: Measured): void => fs.writeFileSync(record, JSON.stringify(measured));
    const last = parseOrNothing(readText(record) ?? "") as Measured | undefined;
    const free = freeBytes(caches);
    if (last?.v === 1 && Date.now() - last.at < measureAfterMs && last.free - free < measureAfterBytes) {
      if (free > last.free) write({ ...last, free });
      return;
    }
    if (isShared()) return;
    const excess = largestOver(caches);
    if (isShared()) return;
    drop(caches, excess);
    write({ v: 1, at: Date.now(), free: freeBytes(caches) });
  };
}

/** Drops each tool's cache in which anything has changed since then. */
export function dropChangedCaches(caches: string, since: number): void {
  const isChanged = (path: string): boolean =>
    isChangedSince(fs.lstatSync(path), since) ||
    (isRealFolder(path) && [...changedSince(path, since, opens)].some(Boolean));
  drop(caches, pathsIn(caches).filter(isChanged));
}

/** Those that must go for the rest to fit. */
function largestOver(caches: string): string[] {
  let total = 0;
  return pathsIn(caches)
    .map((path) => ({ path, bytes: sum(allIn(path).map(sizeOf)) }))
    .sort((a, b) => a.bytes - b.bytes)
    .filter(({ bytes }) => (total += bytes) > maxBytes)
    .map(({ path }) => path);
}

/** Each is first moved out of every command's reach, so none finds half a cache or can put a link in the way. */
function drop(caches: string, paths: string[]): void {
  const dropped = `${caches}-dropped`;
  for (const path of paths) {
    makePrivateFolder(dropped);
    [dirname(path), path].forEach(makeAccessible);
    fs.renameSync(path, join(dropped, newId()));
  }
  // Go makes its folders read-only, and listing opens them.
  allIn(dropped);
  fs.rmSync(dropped, { recursive: true, force: true });
}

function allIn(top: string): string[] {
  const inside = isRealFolder(top) && opens(top) ? [...walk([top], opens)] : [];
  return [top, ...inside.map(({ path }) => path)];
}

function opens(folder: string): boolean {
  if ((orNothing(() => fs.lstatSync(folder).mode & 0o700) ?? 0) !== 0o700) makeAccessible(folder);
  return true;
}

const isRealFolder = (path: string): boolean => !isLink(path) && isFolder(path);
const sizeOf = (path: string): number => orNothing(() => fs.lstatSync(path).size) ?? 0;
const sum = (numbers: number[]): number => numbers.reduce((a, b) => a + b, 0);

function freeBytes(folder: string): number {
  const { bfree, bsize } = fs.statfsSync(folder);
  return bfree * bsize;
}
