// Between the loss of a secret's mount and the command's end, the command could copy the file in any encoding.
// So what was written in that moment is judged by its time, and not by what it holds.
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { orNothing } from "../../system/files";
import type { PathPolicy } from "../path-policy";
import { isLink, subpathOf, walk } from "../paths";
import { gitFolders } from "../sensitive-names";
import { isChangedSince } from "../undo/regenerated";
import type { Confinement } from "./confinement";
import { trackedFiles } from "./git-settings";

const checkoutMs = 3_000;

/** The workspace's ordinary files and links that were written in that moment. Linux does not say by whom. */
export async function writtenBetween(
  since: number,
  until: number,
  confinement: Confinement,
  pathPolicy: PathPolicy,
): Promise<string[]> {
  const written = [...walk(pathPolicy.folders, (folder) => basename(folder) !== ".git")]
    .filter(({ path, kind }) => {
      const stats = kind === "file" || kind === "link" ? statsOf(path) : undefined;
      if (!stats || !isChangedSince(stats, since) || stats.ctimeMs > until) return false;
      return kind === "link" || !pathPolicy.locate(path).writeRisk;
    })
    .map(({ path }) => path);
  const ofGit = await checkedOut(written, confinement);
  // git may have gone on meanwhile, as from a stash to its pop.
  return written.filter((path) => !ofGit.has(path) && (statsOf(path)?.ctimeMs ?? Infinity) <= until);
}

/** A checkout may be what replaced the secret. What matches an index that the command could not write is no copy. */
async function checkedOut(paths: string[], { access, git }: Confinement): Promise<Set<string>> {
  const same = new Set<string>();
  for (const { top } of access === "repository" ? [] : [...git.repositories, ...git.enclosing]) {
    const inside = new Set(paths.filter((path) => subpathOf(top, path)));
    if (inside.size === 0) continue;
    // git writes the index last.
    const lock = join(gitFolders(top).own, "index.lock");
    for (const end = Date.now() + checkoutMs; fs.existsSync(lock) && Date.now() < end;) await sleep(20);
    for (const { path, id } of trackedFiles(git, top, [...inside]))
      if (inside.has(path) && orNothing(() => blobId(path, id.length > 40 ? "sha256" : "sha1")) === id)
        same.add(path);
  }
  return same;
}

function blobId(path: string, hash: string): string | undefined {
  // Reading a pipe would never end.
  if (!isLink(path) && !statsOf(path)?.isFile()) return undefined;
  const bytes = isLink(path) ? fs.readlinkSync(path, "buffer") : fs.readFileSync(path);
  return createHash(hash).update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
}

function statsOf(path: string): fs.Stats | undefined {
  return orNothing(() => fs.lstatSync(path));
}
