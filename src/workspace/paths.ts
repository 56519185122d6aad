import { existsSync, lstatSync, readdirSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";

const maxLinks = 40;

/** Follows every link, even to a file that does not exist yet, since a write would follow it too. */
export function followLinks(path: string, linksFollowed = 0): string {
  const real = existingRealPath(path);
  if (real) return real;
  if (dirname(path) === path || linksFollowed > maxLinks) return path;
  const folder = followLinks(dirname(path), linksFollowed);
  const here = join(folder, basename(path));
  return isLink(here) ? followLinks(resolve(folder, readlinkSync(here)), linksFollowed + 1) : here;
}

function existingRealPath(path: string): string | undefined {
  try {
    // Most protected paths are missing, and an error for each would be slow.
    return existsSync(path) ? realpathSync.native(path) : undefined;
  } catch {
    return undefined;
  }
}

/** The links that are followed on the way to a path. Whoever replaces one changes where the path leads. */
export function linksOnTheWay(path: string, found = new Set<string>()): Set<string> {
  if (dirname(path) === path) return found;
  const here = join(followLinks(dirname(path)), basename(path));
  if (isLink(here) && !found.has(here))
    linksOnTheWay(resolve(dirname(here), readlinkSync(here)), found.add(here));
  return linksOnTheWay(dirname(path), found);
}

/** Empty for anything but a folder that can be read. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

export function isLink(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ?? false;
  } catch {
    return false;
  }
}

export function isFile(path: string): boolean {
  try {
    return statSync(path, { throwIfNoEntry: false })?.isFile() ?? false;
  } catch {
    return false;
  }
}

/** A folder counts as within itself. */
export function isWithin(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way !== ".." && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}

export function withSlashes(path: string): string {
  return path.replaceAll(sep, "/");
}
