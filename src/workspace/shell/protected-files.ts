// The sandbox guards existing paths and not names, so a command could make a protected file where there was none.
// Placeholders prevent that for known paths, and any other such file is moved away afterwards.
import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { parseOrNothing } from "../../core/json";
import { count, errorMessage, listFirst } from "../../core/text";
import { hasCode, makePrivateFolder, orNothing, readText } from "../../system/files";
import { newId } from "../../system/ids";
import { withLock } from "../../system/lock";
import { isAlive, thisOwner } from "../../system/owner";
import { adoptListings } from "../listings";
import type { FileSurvey, PathPolicy } from "../path-policy";
import { foldersAbove, isFile, isFolder, isLink, namesIn, outermost, walk } from "../paths";
import { hasLinkAbove } from "../undo/entries";
import { closedFolders, pathPolicyOf, type ConfineRequest, type StateBeforeCommand } from "./confinement";
import { hazardsSince, type SavedRefs } from "./repositories";
import { abandonedAmong, fileIdentity } from "./watch-mounts";

/** A placeholder is an empty folder, which git does not see. But git fails on a folder with one of these names. */
const placeholderFiles = new Map([
  ["commondir", ".\n"],
  ["config.worktree", ""],
]);

/**
 * Linux guards a missing path only by mounting something on an empty placeholder. Removing one frees the path
 * in every command that still runs, so each command lists those that it made, and the last to end removes them all.
 * Returns what to guard for each path: the path, or what stands in the way of it.
 */
export function makePlaceholders(stateFolder: string, paths: string[]): Promise<string[]> {
  const lists = join(stateFolder, "placeholders");
  return withLock(join(stateFolder, "locks"), "placeholders", () => {
    const guarded = paths.map(
      (path) => [path, ...foldersAbove(path)].findLast((each) => !isFolder(each)) ?? path,
    );
    const missing = [...new Set(guarded)].filter((path) => !fs.existsSync(path));
    // Listed before they are made, in case this process is killed in between.
    makePrivateFolder(lists);
    fs.writeFileSync(join(lists, thisOwner()), missing.join("\0"));
    missing.forEach(create);
    return guarded;
  });
}

/** Also removes those of commands that were killed before they could. */
export async function releasePlaceholders(stateFolder: string): Promise<void> {
  const lists = join(stateFolder, "placeholders");
  if (!fs.existsSync(lists)) return;
  await withLock(join(stateFolder, "locks"), "placeholders", () => {
    const own = join(lists, thisOwner());
    if (fs.existsSync(own)) fs.renameSync(own, join(lists, `ended-${newId()}`));
    const owners = namesIn(lists);
    if (owners.some(isAlive)) return;
    const paths = owners.flatMap((owner) => readText(join(lists, owner))?.split("\0") ?? []).filter(Boolean);
    for (const path of paths.sort((a, b) => b.length - a.length)) {
      if (!hasLinkAbove(path) && isEmpty(path)) (isFolder(path) ? fs.rmdirSync : fs.rmSync)(path);
    }
    fs.rmSync(lists, { recursive: true, force: true });
  });
}

function isEmpty(path: string): boolean {
  if (isLink(path) || !fs.existsSync(path)) return false;
  if (isFolder(path)) return namesIn(path).length === 0;
  const text = placeholderFiles.get(basename(path));
  return text ? isFile(path) && readText(path) === text : fs.lstatSync(path).size === 0;
}

/** Where this fails, the command can create nothing either. */
function create(path: string): void {
  const text = placeholderFiles.get(basename(path));
  orNothing(() => (text === undefined ? fs.mkdirSync(path) : fs.writeFileSync(path, text, { flag: "wx" })));
}

const maxNamed = 20;

const beatEveryMs = 500;
/** How long after the last beat a killed command may still have run, on a busy machine. */
const unnoticedMs = 3_000;

/** What the workspace is compared with after a command. It is kept in a file, in case the watcher is killed. */
interface Watch {
  v: 1;
  workspace: ConfineRequest["workspace"];
  before: Omit<StateBeforeCommand, "listings">;
  /** Each link's target. */
  targets: [string, string][];
  /** Whoever removes a placeholder frees its path, so one counts as old only while it is the same file. */
  placeholders: [string, string][];
  old: string[];
  refs?: SavedRefs;
}

/** Its mtime says when the command last ran. */
const watchFile = (asideFolder: string): string => join(dirname(asideFolder), "watch.json");

/**
 * Call it before a command, with the paths that are guarded as `unwritable`. The function that it returns moves each
 * new protected file into `asideFolder`, puts back the links that were changed, and says what it did.
 * With `refs`, what git would run or write through is moved too.
 */
export function watchProtected(
  pathPolicy: PathPolicy,
  request: ConfineRequest & { before: StateBeforeCommand },
  refs?: SavedRefs,
): () => Promise<string[]> {
  const { workspace, unwritable: guarded, asideFolder } = request;
  const { listings, ...before } = request.before;
  const watch: Watch = {
    v: 1,
    workspace,
    before,
    targets: before.links.filter(isLink).map((link) => [link, fs.readlinkSync(link)]),
    placeholders: guarded.filter(isEmpty).map((path) => [path, fileIdentity(path) ?? ""]),
    old: [...before.protected, ...guarded.filter(fileIdentity)],
    refs,
  };
  const file = asideFolder && watchFile(asideFolder);
  if (file) fs.writeFileSync(file, JSON.stringify(watch), { mode: 0o600 });
  const beat =
    file && setInterval(() => orNothing(() => fs.utimesSync(file, new Date(), new Date())), beatEveryMs);
  return async () => {
    adoptListings(listings);
    const notes = await setAsideNew(pathPolicy, watch, asideFolder).finally(() => clearInterval(beat));
    if (file) fs.rmSync(file, { force: true });
    return notes;
  };
}

/** Does what a watcher that was killed has left undone. That may be days later, so what has changed since then stays. */
export async function finishWatch(asideFolder: string, env: NodeJS.ProcessEnv): Promise<void> {
  const file = watchFile(asideFolder);
  const watch = parseOrNothing(readText(file) ?? "") as Watch | undefined;
  const beatAt = watch && orNothing(() => fs.statSync(file).mtimeMs);
  if (watch?.v !== 1 || !beatAt) return;
  const isAsLeft = (top: string): boolean =>
    [top, ...[...walk(isLink(top) ? [] : [top].filter(isFolder), () => true)].map(({ path }) => path)].every(
      (path) => (orNothing(() => fs.lstatSync(path).ctimeMs) ?? Infinity) <= beatAt + unnoticedMs,
    );
  await setAsideNew(pathPolicyOf(watch.workspace, env), watch, asideFolder, isAsLeft);
  fs.rmSync(file, { force: true });
}

async function setAsideNew(
  pathPolicy: PathPolicy,
  { before, ...watch }: Watch,
  asideFolder: string | undefined,
  isAsLeft: (path: string) => boolean = () => true,
): Promise<string[]> {
  const [targets, placeholders, old] = [
    new Map(watch.targets),
    new Map(watch.placeholders),
    new Set(watch.old),
  ];
  const isChanged = (link: string): boolean => !isLink(link) || fs.readlinkSync(link) !== targets.get(link);
  const isNew = (path: string): boolean => {
    if (targets.has(path)) return isChanged(path);
    if (placeholders.has(path)) return placeholders.get(path) !== fileIdentity(path) && !isEmpty(path);
    return !old.has(path);
  };

  const survey = await surveyAll(pathPolicy, before.closed, isAsLeft);
  // To the next command, a socket that this one left would be another program's, to be hidden and kept in place.
  const sockets = survey.sockets.filter(
    (path) => pathPolicy.contains(path) && !before.sockets.includes(path) && isAsLeft(path),
  );
  for (const path of process.platform === "linux" ? abandonedAmong(sockets) : [])
    orNothing(() => fs.rmSync(path));
  const found = outermost(survey.protected.map(({ path }) => path));
  const candidates = [...found, ...before.missing, ...placeholders.keys(), ...targets.keys()];
  const made = outermost(
    [
      ...candidates.filter((path) => fileIdentity(path) && isNew(path)),
      ...(watch.refs ? hazardsSince(watch.refs) : []),
    ].filter((path) => !hasLinkAbove(path) && isAsLeft(path)),
  );
  const failures: string[] = [];
  const attempt = (path: string, work: () => void): string[] => {
    try {
      work();
      return [pathPolicy.label(path)];
    } catch (error) {
      failures.push(
        `The command changed ${pathPolicy.label(path)}, which is protected, and that could not be taken back: ${errorMessage(error)}. Tell the user.`,
      );
      return [];
    }
  };
  const moved = made.flatMap((path) => attempt(path, () => move(path, placeFor(path, asideFolder))));
  const restored = [...targets]
    .filter(([link]) => isChanged(link) && (made.includes(link) || isAsLeft(link)))
    .flatMap(([link, target]) => attempt(link, () => restore(link, target)));
  return [
    moved.length > 0 &&
      `Moved aside, since a confined command may not make protected files: ${listSome(moved)}. They are among the run's changed files, where the user's Keep puts them back.`,
    restored.length > 0 &&
      `Put back, since a confined command may not change links to secret or protected files: ${listSome(restored)}.`,
    ...failures.slice(0, maxNamed),
  ].filter((note) => note !== false);
}

/** Takes what may be copies of a secret out of every later command's reach. Even their names could spell it. */
export function removeCopies(copies: string[], asideFolder?: string): string[] {
  for (const path of copies)
    if (!hasLinkAbove(path) && fileIdentity(path)) move(path, placeFor(path, asideFolder));
  return copies.length > 0
    ? [
        `Moved aside, as written while the command could read a secret: ${count(copies.length, "file")}. Tell the user, who may have saved some. They are among the run's changed files, where Keep puts them back.`,
      ]
    : [];
}

/** A folder that the command closed could hide anything, so it is opened again. */
async function surveyAll(
  pathPolicy: PathPolicy,
  leftClosed: string[],
  isAsLeft: (path: string) => boolean,
): Promise<FileSurvey> {
  const survey = await pathPolicy.survey();
  const closed = closedFolders(survey).filter(
    (path) => pathPolicy.contains(path) && !leftClosed.includes(path) && isAsLeft(path),
  );
  if (closed.length === 0) return survey;
  closed.forEach(makeAccessible);
  return surveyAll(pathPolicy, [...leftClosed, ...closed], isAsLeft);
}

/** Undo takes it from there into the run's changes. */
function placeFor(path: string, asideFolder: string | undefined): string {
  if (!asideFolder) throw new Error("there is no place to move it to");
  const folder = join(asideFolder, newId());
  makePrivateFolder(folder);
  fs.writeFileSync(join(folder, "path"), path);
  return join(folder, "item");
}

function move(from: string, to: string): void {
  [dirname(from), from].forEach(makeAccessible);
  try {
    fs.renameSync(from, to);
  } catch (error) {
    if (!hasCode(error, "EXDEV")) throw error;
    // It is renamed first, so that no program reads it as configuration even if the copy fails.
    const renamed = join(dirname(from), `set-aside-${newId()}`);
    fs.renameSync(from, renamed);
    const filter = (path: string): boolean => {
      makeAccessible(path);
      // Pipes and sockets hold nothing, and cannot be copied.
      return isLink(path) || isFolder(path) || isFile(path);
    };
    fs.cpSync(renamed, to, { recursive: true, verbatimSymlinks: true, preserveTimestamps: true, filter });
    fs.rmSync(renamed, { recursive: true });
  }
}

function restore(link: string, target: string): void {
  if (hasLinkAbove(link)) throw new Error("its folder is now a link");
  fs.mkdirSync(dirname(link), { recursive: true });
  makeAccessible(dirname(link));
  fs.symlinkSync(target, link);
}

export function makeAccessible(folder: string): void {
  try {
    if (!isLink(folder) && isFolder(folder)) fs.chmodSync(folder, fs.statSync(folder).mode | 0o700);
  } catch {
    // It is somebody else's, so the command did not close it.
  }
}

export function listSome(labels: string[]): string {
  return listFirst(labels.toSorted(), maxNamed);
}
