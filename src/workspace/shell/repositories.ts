// The workspace's git repositories, and what `repository` access may write in them.
import * as fs from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { makePrivateFolder, orNothing } from "../../system/files";
import type { PathPolicy } from "../path-policy";
import {
  anythingIn,
  foldersAbove,
  followLinks,
  isFile,
  isFolder,
  isLink,
  isWithin,
  namesIn,
  pathsIn,
  walk,
} from "../paths";
import { gitFolders } from "../sensitive-names";

/** Real paths. `own` and `shared` differ in a linked worktree. */
export interface Repository {
  top: string;
  own: string;
  shared: string;
}

/** Objects, refs, logs, the index and an operation's state. Whatever else is in git's folder stays protected. */
const state =
  /^([A-Z_]+|objects|refs|reftable|logs|index|sharedindex\..+|packed-refs|shallow|rebase-(merge|apply)|sequencer|rr-cache|lfs|lint-staged.*|.+\.lock)$/;
/** These make git run or load something, so they are guarded before they exist. */
const loadedByEach = ["commondir", "config.worktree", "modules"];
const loadedWhenShared = ["config", "hooks", "info", "objects/info", "worktrees", "remotes", "branches"];
const maxSaved = 50;

/** `marks` are the workspace's files and folders that are called `.git`. */
export function repositoriesAt(marks: string[], pathPolicy: PathPolicy): Repository[] {
  return marks.flatMap((mark) => {
    const top = dirname(mark);
    const folders = gitFolders(top);
    const [own, shared] = [followLinks(folders.own), followLinks(folders.shared)];
    if (!isFile(join(own, "HEAD")) || !isFolder(join(shared, "objects"))) return [];
    // A `.git` file can name any repository of the user's, so one outside must name this folder in return.
    const named = [
      dirname(textOf(join(own, "gitdir")).trim()),
      /^\s*worktree\s*=\s*(.+)/m.exec(textOf(join(own, "config")))?.[1] ?? ".",
    ];
    const isOurs =
      pathPolicy.contains(own) && pathPolicy.contains(shared)
        ? true
        : !pathPolicy.contains(own) && named.some((path) => followLinks(resolve(own, path.trim())) === top);
    return isOurs ? [{ top, own, shared }] : [];
  });
}

/** The repositories that a workspace folder is a part of, where the user has made git's folder readable. */
export function enclosingRepositories({ folders, globs }: PathPolicy): Repository[] {
  return [...new Set(folders.flatMap(foldersAbove))]
    .filter((top) => globs.readable.matches(anythingIn(join(top, ".git"))) && isFolder(join(top, ".git")))
    .map((top) => ({ top, own: join(top, ".git"), shared: join(top, ".git") }));
}

export function gitFoldersOf(repositories: Repository[]): string[] {
  return [...new Set(repositories.flatMap(({ own, shared }) => [shared, own]))];
}

/** What stays protected in git's folders. Some may not exist, and some may be links. */
export function protectedInGit(repositories: Repository[]): string[] {
  const paths = [
    ...gitFoldersOf(repositories).flatMap((folder) => [
      ...pathsIn(folder).filter((path) => !state.test(basename(path))),
      ...loadedByEach.map((name) => join(folder, name)),
    ]),
    ...repositories.flatMap(({ shared }) => loadedWhenShared.map((name) => join(shared, name))),
  ];
  return [...new Set(paths)];
}

export interface SavedRefs {
  /** Each git folder, with the folder of its copies. */
  copies: [folder: string, copy: string][];
  hazards: [path: string, hazard: string][];
}

/** Copies the refs and reflogs into the state folder, before a command. */
export function saveRefs(repositories: Repository[], stateFolder: string): SavedRefs {
  const saves = join(stateFolder, "saved-refs");
  const save = join(saves, `${new Date().toISOString().replaceAll(":", "-")}-${process.pid}`);
  const folders = gitFoldersOf(repositories);
  const copyOf = (folder: string): string => join(save, folder);
  for (const folder of folders) {
    makePrivateFolder(copyOf(folder));
    for (const path of pathsIn(folder)) {
      if (!/^(HEAD|packed-refs|refs|reftable|logs)$/.test(basename(path))) continue;
      const filter = (each: string): boolean => !each.endsWith(".lock");
      fs.cpSync(path, copyOf(path), { recursive: true, filter, mode: fs.constants.COPYFILE_FICLONE });
    }
  }
  for (const name of namesIn(saves).sort().slice(0, -maxSaved))
    fs.rmSync(join(saves, name), { recursive: true, force: true });

  return { copies: folders.map((folder) => [folder, copyOf(folder)]), hazards: folders.flatMap(hazardsIn) };
}

/** Lists what the user's own git must not come upon, and puts back a HEAD without which git would look elsewhere. */
export function hazardsSince({ copies, hazards }: SavedRefs): string[] {
  const present = copies.filter(([folder]) => isFolder(folder));
  for (const [folder, copy] of present) {
    const head = join(folder, "HEAD");
    if (isLink(head) || /^(ref: refs\/|[0-9a-f]{40})/.test(textOf(head)) || !isFolder(copy)) continue;
    fs.rmSync(head, { recursive: true, force: true });
    fs.copyFileSync(join(copy, "HEAD"), head, fs.constants.COPYFILE_EXCL);
  }
  const before = new Map(hazards);
  return present
    .flatMap(([folder]) => hazardsIn(folder))
    .filter(([path, hazard]) => !before.get(path)?.endsWith(hazard))
    .map(([path]) => path);
}

/** Links, which git would write through, and the commands that a stopped rebase would go on to run. */
function hazardsIn(folder: string): [path: string, hazard: string][] {
  const isState = (path: string): boolean =>
    dirname(path) === folder ? state.test(basename(path)) : !isWithin(join(folder, "objects"), path);
  const links = [...walk([folder], isState)].filter(({ kind }) => kind === "link");
  const runs: [string, RegExp][] = [
    ["rebase-merge/git-rebase-todo", /^\s*(x|exec)\s.*/gm],
    ["rebase-merge/strategy", /^(?!(ort|recursive|resolve|octopus|ours|subtree)$).+/gm],
  ];
  return [
    ...links.map(({ path }): [string, string] => [path, fs.readlinkSync(path)]),
    ...runs.flatMap(([name, pattern]): [string, string][] => {
      const found = textOf(join(folder, name)).match(pattern);
      return found ? [[join(folder, name), found.join("\n")]] : [];
    }),
  ];
}

function textOf(file: string): string {
  return (isFile(file) && orNothing(() => fs.readFileSync(file, "utf8"))) || "";
}
