// Most files are ruled out by their names alone, so a survey need not list a folder again until its names change.
import * as fs from "node:fs";
import { orNothing } from "../system/files";
import { childrenOf, type Child } from "./paths";
import { buildFiles, isTellingName } from "./sensitive-names";
import { isChangedSince, racyMs } from "./undo/regenerated";

type Stamp = [dev: number, ino: number, ctimeMs: number];
export type Listings = [folder: string, { stamp: Stamp; children: Child[] }][];

/** ext4, XFS, Btrfs, ZFS, tmpfs and overlayfs, where any change to a folder's names sets its ctime. No program can set it back. */
const trustedDisks = new Set([0xef53, 0x58465342, 0x9123683e, 0x2fc12fc1, 0x01021994, 0x794c7630]);
const maxFolders = 200_000;
const known = new Map<Listings[number][0], Listings[number][1]>();

/** Like `childrenOf`, but it may leave out the files whose names tell nothing. */
export function notableChildrenOf(folder: string): Child[] | undefined {
  return (
    (process.platform === "linux" && orNothing(() => recall(folder) ?? list(folder))) || childrenOf(folder)
  );
}

/** For another process, which gives them to `adoptListings`. */
export function listingsOf(isWanted: (folder: string) => boolean): Listings {
  return [...known].filter(([folder]) => isWanted(folder));
}

export function adoptListings(listings: Listings): void {
  for (const [folder, listing] of listings) known.set(folder, listing);
}

function recall(folder: string): Child[] | undefined {
  const listing = known.get(folder);
  if (!listing) return undefined;
  const isSame = stampOf(fs.statSync(folder)).every((part, at) => part === listing.stamp[at]);
  return isSame ? listing.children : undefined;
}

function list(folder: string): Child[] | undefined {
  const racyFrom = Date.now() - racyMs;
  const descriptor = fs.openSync(folder, fs.constants.O_RDONLY | fs.constants.O_DIRECTORY);
  try {
    // So the stamp and the names are those of one folder, whatever is renamed meanwhile.
    const opened = `/proc/self/fd/${descriptor}`;
    if (!trustedDisks.has(fs.statfsSync(opened).type)) return undefined;
    const stats = fs.fstatSync(descriptor);
    const children = childrenOf(opened)?.filter(isNotable);
    if (known.size >= maxFolders) known.clear();
    if (children && !isChangedSince(stats, racyFrom)) known.set(folder, { stamp: stampOf(stats), children });
    return children;
  } finally {
    fs.closeSync(descriptor);
  }
}

function isNotable({ name, kind }: Child): boolean {
  return kind !== "file" || isTellingName(name) || buildFiles.some((build) => name.endsWith(build));
}

function stampOf({ dev, ino, ctimeMs }: fs.Stats): Stamp {
  return [dev, ino, ctimeMs];
}
