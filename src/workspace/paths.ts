import { lstatSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";

const maxLinks = 40;

/** Follows every link, even to a file that does not exist yet, since a write would follow it too. */
export function followLinks(path: string, linksFollowed = 0): string {
  try {
    return realpathSync.native(path);
  } catch {
    if (dirname(path) === path || linksFollowed > maxLinks) return path;
    const folder = followLinks(dirname(path), linksFollowed);
    const here = join(folder, basename(path));
    return isLink(here) ? followLinks(resolve(folder, readlinkSync(here)), linksFollowed + 1) : here;
  }
}

function isLink(path: string): boolean {
  try {
    return lstatSync(path).isSymbolicLink();
  } catch {
    return false;
  }
}

export function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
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
