// A program that the sandbox hinders says only that something failed. These notes say what was in its way,
// and the narrowest means of allowing it.
import { existsSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { PathPolicy } from "../path-policy";
import { foldersAbove, followLinks, isWithin, namesIn, subpathOf } from "../paths";
import type { Confinement } from "./confinement";
import { listSome } from "./protected-files";
import { gitFoldersOf } from "./repositories";

export interface CommandEnding {
  line: string;
  hasFailed: boolean;
  /** The end of the output. */
  output: string;
  /** The hidden files that were read. */
  used: { path: string; isTracked: boolean }[];
  shows(path: string): boolean;
  /** The folder that the command knew as /tmp. */
  tmp?: string;
}

const refused =
  /read-only file system|permission denied|not permitted|resource busy|EROFS|EACCES|EPERM|EBUSY/i;
const missing = /no such file|not found|cannot find|does not exist|ENOENT|not permitted/i;

export function explainRefusals(
  confinement: Confinement,
  pathPolicy: PathPolicy,
  ending: CommandEnding,
): string[] {
  const { access, git, unreadable, unwritable } = confinement;
  const { line, hasFailed, output } = ending;
  const list = (paths: string[]): string =>
    listSome([...new Set(paths)].map((path) => pathPolicy.label(path)));
  const linesWith = (pattern: RegExp): string[] => output.split("\n").filter((each) => pattern.test(each));
  const complaints = linesWith(refused);
  const named = [...new Set(pathsNamedIn(complaints, pathPolicy.root))];
  // A path that is not there may have been given from another folder.
  const names = named.filter((path) => !existsSync(path)).map((path) => basename(path));
  const isNamed = (path: string): boolean =>
    named.some((each) => subpathOf(path, each) !== undefined) || names.includes(basename(path));
  // What is in the way of a `mv` or an `rm` is further down.
  const isBelowNamed = (path: string): boolean =>
    named.some(
      (each) => !pathPolicy.folders.includes(each) && pathPolicy.contains(each) && subpathOf(each, path),
    );
  const isInTheWay = (path: string): boolean =>
    pathPolicy.contains(path) && (isNamed(path) || isBelowNamed(path));

  // git reads the stub of each tracked file to no effect.
  const read = ending.used
    .filter(({ path, isTracked }) => pathPolicy.contains(path) && !(isTracked && /\bgit\b/.test(line)))
    .map(({ path }) => path);
  const secrets = unreadable.filter(isInTheWay);
  const gitFolders = gitFoldersOf(git.repositories);
  const needsRepository = access !== "repository" && gitFolders.some(isNamed);
  const guarded = unwritable.filter(
    (path) => isInTheWay(path) && !secrets.includes(path) && !(needsRepository && gitFolders.includes(path)),
  );
  const outside = pathsNamedIn(hasFailed ? linesWith(missing) : [], pathPolicy.root).filter(
    (path) =>
      !/^\/(proc|dev)\//.test(path) &&
      existsSync(path) &&
      !ending.shows(followLinks(path)) &&
      !pathPolicy.contains(path) &&
      !pathPolicy.folders.some((folder) => isWithin(path, folder)) &&
      dirname(path) !== "/",
  );
  const files = outside.filter((path) => !/\.sock(et)?$|\.s\.PGSQL/.test(path));
  const unhide =
    "If one holds no secret, the user can list it under files.notSecret in .holdfast/config.json.";
  const socket = hasFailed
    ? linesWith(/\.s\.PGSQL|\.sock(et)?\b/).find((each) => /connect|dial/i.test(each))
    : undefined;
  const dropped = (ending.tmp ? namesIn(ending.tmp) : [])
    .map((name) => `/tmp/${name}`)
    .filter((path) => line.includes(path) && !confinement.readable.some((each) => isWithin(path, each)));
  return [
    dropped.length > 0 && `/tmp is private to each command, so these are gone: ${list(dropped)}.`,
    read.length > 0 &&
      `Hidden as secret, so the command read, or copied, a stub in place of: ${list(read)}. ${unhide}`,
    secrets.length > 0 &&
      `Hidden as secret, so these cannot be read, changed or moved, nor can a folder above them: ${list(secrets)}. ${unhide}`,
    guarded.length > 0 &&
      `Protected, so these cannot be changed or moved, nor can a folder above them: ${list(guarded)}. Use edit_file or write_file, which ask the user, or else "full" access.`,
    hasFailed &&
      git.repositories.length === 0 &&
      (/not a git repository/.test(output) || gitFoldersOf(git.enclosing).some(isNamed)) &&
      pathPolicy.folders.flatMap(foldersAbove).some((folder) => existsSync(join(folder, ".git"))) &&
      `The repository is outside the workspace. To read it, the user can list its .git under files.readable in .holdfast/config.json. Writing to it needs "full" access.`,
    needsRepository && `Writing to git's folder needs "repository" access.`,
    access === "read" &&
      hasFailed &&
      !needsRepository &&
      named.some((path) => pathPolicy.contains(path) && existsSync(dirname(path))) &&
      /read-only|EROFS|not permitted/i.test(output) &&
      `Writing to the workspace needs "workspace" access.`,
    files.length > 0 &&
      `Hidden, being outside the workspace: ${list(files)}. The user can list them under files.readable in .holdfast/config.json.`,
    socket !== undefined &&
      `A confined command reaches only the sockets that it made. If that server has a port too, connect to 127.0.0.1 with "hosts": ["localhost:${/PGSQL\.(\d+)/.exec(socket)?.[1] ?? "PORT"}"].`,
    hasFailed &&
      /failed to sign|failed to write commit object/.test(output) &&
      `Signing needs the user's key, which only "full" access can reach.`,
  ].filter((note) => note !== false);
}

/** Every word or quoted text that could be a path. */
function pathsNamedIn(lines: string[], root: string): string[] {
  return lines.slice(-50).flatMap((line) => {
    const quoted = [...line.matchAll(/['"‘`]([^'"’`]+)['"’`]/g)].map(([, text]) => text!);
    // The first word is the program's name.
    const words = line.replace(/^\S+: /, "").split(/[\s'"‘’`:,()]+/);
    return [...quoted, ...words]
      .filter((word) => word && word.length < 1_000 && !word.includes("\0"))
      .filter((word) => quoted.includes(word) || /[./]/.test(word) || existsSync(resolve(root, word)))
      .map((word) => resolve(root, word));
  });
}
