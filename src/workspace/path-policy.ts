import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import type { FileGlobs } from "../core/policy";
import type { WorkerSpec } from "../core/worker";
import { findProgram, isProgram, pathFolders, programFile } from "../system/programs";
import { GlobList } from "./globs";
import { notableChildrenOf } from "./listings";
import type { FilesEditor, FilesOptions } from "./options";
import {
  anythingIn,
  childrenOf,
  foldCase,
  foldersAbove,
  followLinks,
  isFile,
  isFolder,
  isLink,
  isWithin,
  linksOnTheWay,
  outermost,
  pathsIn,
  sharedInode,
  subpathOf,
  visitAll,
  walk,
  withSlashes,
  type Child,
  type WalkEntry,
} from "./paths";
import {
  agentHooks,
  buildFiles,
  credentialStores,
  gitHooks,
  hasProtectedName,
  isInDependencies,
  isInSecretFolder,
  isSecretFile,
  isTellingName,
  mayHoldProtectedNames,
  secretFolders,
} from "./sensitive-names";

const maxPathLength = 4_096;
/** A file tool cannot wait for a whole survey, so it looks for links among this many entries nearest the top. */
const entriesInAScan = 20_000;
/** A scan of more entries than this is reused for a while, so that scanning takes a twentieth of the time at most. */
const entriesInACheapScan = 300;

/** Guarded even before they exist. Any of them may be a link to a file with an innocent name. */
const configuration = [
  ".holdfast",
  ".holdfast/config.json",
  ".git",
  ".vscode",
  ".vscode/settings.json",
  ".vscode/tasks.json",
  ".vscode/mcp.json",
  ".cursor",
  ".cursor/mcp.json",
  ".mcp.json",
];

export interface Location {
  /** The real path. */
  path: string;
  /** What the model and the user call it. The tools accept it as a path. */
  label: string;
  /** The label, and that of the path as it was named if a link makes the two differ. */
  names: string[];
  /** Why a person must agree before it is read. */
  readRisk?: string;
  /** Why a person must agree before it is written. */
  writeRisk?: string;
}

/** What the workspace and the readable folders hold. */
export interface FileSurvey {
  /** Real paths. A folder is listed if all in it is secret, or if it cannot be looked into. */
  secrets: WalkEntry[];
  /** What its own name, or that of a folder above, protects. Links are not followed. */
  protected: WalkEntry[];
  /** Hard links to protected files. */
  otherNames: string[];
  sockets: string[];
  /** The names of the build files of toolchains whose caches need preparing. */
  builds: Set<string>;
}

/** Files that are secret or protected only because a link or a hard link to them has such a name. */
interface LinkedFiles {
  /** Where each link leads. */
  secretLinks: Map<string, string>;
  protectedTargets: string[];
  secretInodes: Set<string>;
}

type PathPolicyOptions = Pick<FilesOptions, "root" | "home" | "assets" | "env" | "workers" | "globs"> & {
  editor?: Pick<FilesEditor, "folders">;
};

interface SeenLinks {
  /** The links and hard links with a secret or protected name. */
  paths: Set<string>;
  /** Their settings and links can make a hook of any file. */
  repositories: Set<string>;
  scanAgainAt: number;
}

/** For each workspace. */
const seenLinks = new WeakMap<PathPolicyOptions, SeenLinks>();

/** Says of any path whether it is the workspace's own, secret or protected. Make one for each call. */
export class PathPolicy {
  readonly root: string;
  /** None is inside another. */
  readonly folders: string[];
  readonly userHome: string;
  readonly holdfastHome: string;
  readonly globs: Record<keyof FileGlobs | "unsearched", GlobList>;
  /** The folders and files outside the workspace in which something is readable. */
  readonly readableBases: string[];
  readonly #options: PathPolicyOptions;
  /** Unlike `folders`, this includes those inside another, since each has its own configuration. */
  readonly #allFolders: string[];
  /** Secret whatever they are called. `open` are the folders inside that the user means to work with. */
  readonly #stores: { path: string; key: string; open: string[] }[];
  #aliases?: LinkedFiles;
  #protectedPaths?: string[];
  #lastFolder?: { path: string; isOrdinary: boolean };

  constructor(options: PathPolicyOptions) {
    const { root, home, env, editor } = options;
    this.#options = options;
    this.root = root;
    this.#allFolders = [...new Set([root, ...(editor?.folders() ?? [])])];
    this.folders = outermost(this.#allFolders);
    this.userHome = followLinks(env.HOME ?? env.USERPROFILE ?? homedir());
    this.holdfastHome = followLinks(home);
    const globs = options.globs();
    const secrets = (isMild: boolean): FileGlobs => ({
      ...globs,
      secret: globs.secret.filter((each) => (typeof each !== "string" && !!each.isOnlyUnsearched) === isMild),
    });
    const readable = new GlobList("readable", globs, this);
    this.readableBases = readable.bases.filter(
      (base) => !this.contains(base) && followLinks(base) === base && existsSync(base),
    );
    this.globs = {
      readable,
      secret: new GlobList("secret", secrets(false), this, this.readableBases),
      unsearched: new GlobList("secret", secrets(true), this),
      protected: new GlobList("protected", globs, this),
      notSecret: new GlobList("notSecret", globs, this),
    };
    this.#stores = [home, ...credentialStores.map((store) => join(this.userHome, store)), ...this.envFiles()]
      .map((path) => followLinks(path))
      // A store that contains a workspace folder is not secret, since the user opened it to work there.
      .filter((path) => !this.folders.some((folder) => isWithin(path, folder)))
      .map((path) => ({
        path,
        key: foldCase(path),
        open: path === this.holdfastHome ? [] : this.readableBases.filter((base) => subpathOf(path, base)),
      }));
  }

  /** Files and folders that are secret whatever they are called. Some may not exist. */
  get secretPaths(): string[] {
    const stores = this.#stores.map(({ path }) => path).filter((path) => this.#hasSecretName(path));
    return [...new Set([...stores, ...this.#knownAliases().secretLinks.values()])];
  }

  locate(given: string): Location {
    if (given.length > maxPathLength) throw new Error(`A path can have ${maxPathLength} characters at most.`);
    const named = resolve(
      this.root,
      given.replace(/^~(?=$|[\\/])/, () => this.userHome),
    );
    // On Windows, merely resolving a network path signs in to its host.
    const path = named.startsWith("\\\\") && !this.#isOpen(named) ? named : followLinks(named);
    const label = this.label(path);
    const readRisk = this.#readRisk(path, named);
    const names = [...new Set([label, this.label(named)])];
    return { path, label, names, readRisk, writeRisk: readRisk ?? this.#writeRisk(path, named) };
  }

  contains(path: string): boolean {
    return this.folders.some((folder) => isWithin(folder, path));
  }

  label(path: string): string {
    return isWithin(this.root, path) ? withSlashes(relative(this.root, path)) || "." : path;
  }

  isSecret(path: string): boolean {
    if (this.#hasSecretName(path)) return true;
    const { secretLinks, secretInodes } = this.#knownAliases();
    return (
      [...secretLinks.values()].some((target) => covers(target, path)) ||
      (secretInodes.size > 0 && secretInodes.has(sharedInode(path) ?? ""))
    );
  }

  /** A program on the PATH but not in the workspace: Holdfast runs it unconfined, and the model can write there. */
  findTrustedProgram(name: string): string | undefined {
    const isTrusted = (file: string): boolean =>
      isProgram(file) && !this.contains(file) && !this.contains(followLinks(file));
    return findProgram(programFile(name), pathFolders(this.#options.env), isTrusted);
  }

  envFiles(): string[] {
    return this.#options.workers().flatMap((worker) => worker.envFiles ?? []);
  }

  /** Files and folders that are protected whatever they are called. Some may not exist. */
  protectedPaths(): string[] {
    return (this.#protectedPaths ??= [
      ...this.#protectedAsNamed(),
      ...this.#allFolders.flatMap(agentHooks),
      ...this.#otherGitHooks(),
    ]
      .map((path) => followLinks(path))
      .concat(this.#knownAliases().protectedTargets)
      .filter((path) => this.contains(path)));
  }

  /** The workspace's links on the way to what Holdfast, git or the editor may load at any moment. */
  protectedLinks(): string[] {
    return this.#protectedAsNamed()
      .flatMap((path) => [...linksOnTheWay(path)])
      .filter((link) => this.contains(link));
  }

  /** Paths that may lead through links to secret or protected files. A command must not change those links. */
  aliases(): string[] {
    const links = [...this.#knownAliases().secretLinks].filter(([, target]) => !this.#hasSecretName(target));
    return [
      ...links.map(([link]) => link),
      ...this.globs.secret.spellings,
      ...this.globs.protected.spellings,
    ];
  }

  /** The secret files among this many entries nearest the top, for what cannot wait for a survey. */
  nearestSecrets(entries: number): string[] {
    const found: string[] = [];
    for (const entry of this.#walk(false)) {
      if (entries-- === 0) break;
      if (entry.kind === "file" && !this.#isOrdinary(entry) && this.#isSecretEntry(entry))
        found.push(entry.path);
    }
    return found;
  }

  /** Looks at every file, in dependencies too unless told not to. The links that it finds are remembered for the file tools. */
  async survey(signal?: AbortSignal, withDependencies = true): Promise<FileSurvey> {
    const survey: FileSurvey = { secrets: [], protected: [], otherNames: [], sockets: [], builds: new Set() };
    const uncovered: string[] = [];
    const visit = (entry: WalkEntry): void => {
      const { path, kind } = entry;
      const isOrdinary = this.#isOrdinary(entry);
      const isSecret = !isOrdinary && this.#isSecretEntry(entry);
      const isProtected = !isOrdinary && this.#isProtectedEntry(entry);
      if (isSecret || isProtected) this.#note(entry);
      if (isProtected) survey.protected.push(entry);
      if (entry.isSocket) survey.sockets.push(path);
      const build = buildFiles.find((name) => path.endsWith(name));
      if (build && !isInDependencies(path)) survey.builds.add(build);
      if (kind === "closed" || (isSecret && kind !== "link")) survey.secrets.push(entry);
      else if (kind === "file" && this.globs.notSecret.matches(path)) uncovered.push(path);
    };
    const { secret, protected: guarded, notSecret } = this.globs;
    const hasGlobs = [secret, guarded, notSecret].some(({ bases }) => bases.length > 0);
    // What this leaves out is ordinary. A glob could name any file.
    const list = (folder: string): Child[] | undefined =>
      !hasGlobs && this.#isOrdinaryFolder(folder) ? notableChildrenOf(folder) : childrenOf(folder);
    await visitAll(this.#walk(withDependencies, list), visit, signal);
    this.#aliases = this.#aliasesAmong(this.#seenLinks().paths);
    this.#protectedPaths = undefined;
    const isPartlyOpen = ({ path, kind }: WalkEntry): boolean =>
      kind === "folder" && uncovered.some((file) => subpathOf(path, file));
    survey.secrets = survey.secrets.filter((entry) => !isPartlyOpen(entry));
    await this.#addHardLinks(survey, withDependencies, signal);
    return survey;
  }

  async #addHardLinks(survey: FileSurvey, withDependencies: boolean, signal?: AbortSignal): Promise<void> {
    const { secretInodes } = this.#knownAliases();
    const protectedFiles = [...survey.protected.map(({ path }) => path), ...this.protectedPaths()];
    const protectedInodes = new Set(protectedFiles.flatMap((path) => sharedInode(path) ?? []));
    if (secretInodes.size + protectedInodes.size === 0) return;
    const visit = (entry: WalkEntry): void => {
      const inode = (entry.kind === "file" && sharedInode(entry.path)) || "";
      if (secretInodes.has(inode)) survey.secrets.push(entry);
      if (protectedInodes.has(inode)) survey.otherNames.push(entry.path);
    };
    await visitAll(this.#walk(withDependencies), visit, signal);
  }

  #walk(withDependencies: boolean, list?: typeof childrenOf): Generator<WalkEntry> {
    const isShut = (folder: string): boolean =>
      this.#stores.some(({ path, open }) => path === folder && open.length === 0);
    // A branch may have any name, and git needs the file that is named after it.
    const enters = (folder: string): boolean =>
      basename(dirname(folder)) !== ".git" &&
      !isShut(folder) &&
      (withDependencies || !isInDependencies(this.#subpath(folder) ?? folder));
    return walk(outermost([...this.folders, ...this.readableBases]), enters, list);
  }

  #seenLinks(): SeenLinks {
    const known = seenLinks.get(this.#options) ?? {
      paths: new Set(),
      repositories: new Set(),
      scanAgainAt: 0,
    };
    seenLinks.set(this.#options, known);
    return known;
  }

  #note({ path, kind }: WalkEntry): void {
    if (basename(path) === ".git") this.#seenLinks().repositories.add(dirname(path));
    if (
      kind === "link" ||
      (kind === "file" && !isInDependencies(this.#subpath(path) ?? path) && sharedInode(path))
    )
      this.#seenLinks().paths.add(path);
  }

  #knownAliases(): LinkedFiles {
    if (this.#aliases) return this.#aliases;
    const known = this.#seenLinks();
    const start = performance.now();
    if (start >= known.scanAgainAt) {
      let seen = 0;
      for (const entry of this.#walk(false)) {
        if (
          (!this.#isOrdinary(entry) && this.#isSecretEntry(entry)) ||
          ((entry.kind === "link" || entry.path.endsWith(".git")) && this.#isProtectedEntry(entry))
        )
          this.#note(entry);
        if (++seen === entriesInAScan) break;
      }
      if (seen > entriesInACheapScan) known.scanAgainAt = start + 20 * (performance.now() - start);
    }
    return (this.#aliases = this.#aliasesAmong(known.paths));
  }

  #aliasesAmong(paths: Set<string>): LinkedFiles {
    const links = [...paths].filter(isLink).flatMap((path) => {
      const target = followLinks(path);
      return this.folders.some((folder) => isWithin(target, folder))
        ? []
        : [{ path, kind: "link" as const, target }];
    });
    const secretLinks = new Map(
      links.filter((link) => this.#isSecretEntry(link)).map(({ path, target }) => [path, target]),
    );
    const keys = secretFolders.flatMap((name) => pathsIn(join(this.userHome, name)));
    const secrets = [...paths, ...keys, ...this.envFiles()].filter(
      (path) => !isLink(path) && this.#hasSecretName(path),
    );
    return {
      secretLinks,
      protectedTargets: links.filter((link) => this.#isProtectedEntry(link)).map(({ target }) => target),
      secretInodes: new Set([...secrets, ...secretLinks.values()].flatMap((path) => sharedInode(path) ?? [])),
    };
  }

  /** A quick way to rule out most files of a walk, which comes to those of one folder in a row. */
  #isOrdinary({ path, kind }: WalkEntry): boolean {
    if (kind !== "file") return false;
    const end = path.lastIndexOf(sep);
    const folder = path.slice(0, end);
    if (this.#lastFolder?.path !== folder)
      this.#lastFolder = { path: folder, isOrdinary: this.#isOrdinaryFolder(folder) };
    return (
      this.#lastFolder.isOrdinary &&
      !isTellingName(path.slice(end + 1)) &&
      !this.globs.secret.matches(path) &&
      !this.globs.protected.matches(path)
    );
  }

  /** Whether being in it makes no file secret or protected. */
  #isOrdinaryFolder(folder: string): boolean {
    const [subpath, key] = [this.#subpath(folder), foldCase(folder)];
    return (
      subpath !== undefined &&
      !isInSecretFolder(subpath) &&
      !mayHoldProtectedNames(subpath) &&
      !hasProtectedName(`${subpath}/\u0001`) &&
      this.#stores.every((store) => (subpathOf(store.key, key) ?? subpathOf(key, store.key)) === undefined)
    );
  }

  /** A folder is not secret for having a secret file's name: one called `.env` is Python's. */
  #isSecretEntry(entry: WalkEntry): boolean {
    return holdsFor(entry, (path) => this.#hasSecretName(path));
  }

  #isProtectedEntry({ path, kind }: WalkEntry): boolean {
    const subpath = this.#subpath(path);
    if (subpath === undefined) return false;
    if (holdsFor({ path, kind }, (each) => this.globs.protected.matches(each))) return true;
    // No package ships a repository, so one that is there is somebody's work.
    if (isInDependencies(subpath)) return basename(path) === ".git";
    // Behind a link, `.github/hooks` would have another name.
    return hasProtectedName(subpath) || (kind === "link" && mayHoldProtectedNames(subpath) && !isFile(path));
  }

  #hasSecretName(path: string): boolean {
    if (this.globs.secret.matches(path)) return true;
    const key = foldCase(path);
    const stores = this.#stores.filter(
      (store) =>
        subpathOf(store.key, key) !== undefined && !store.open.some((folder) => isWithin(folder, path)),
    );
    if (stores.some((store) => store.path === this.holdfastHome)) return true;
    const isUsually =
      stores.length > 0 || isSecretFile(path) || isInSecretFolder(this.#subpath(path) ?? withSlashes(path));
    return isUsually && !this.globs.notSecret.matches(path);
  }

  #protectedAsNamed(): string[] {
    return [
      this.#options.assets,
      ...["config.json", "workspaces"].map((name) => join(this.holdfastHome, name)),
      ...this.#allFolders.flatMap((folder) => [
        ...configuration.map((name) => join(folder, name)),
        ...gitHooks(folder, this.userHome),
      ]),
      ...this.#options.workers().flatMap(filesNamedBy),
    ];
  }

  /** Those of the repositories inside and around the workspace. */
  #otherGitHooks(): string[] {
    this.#knownAliases();
    return [...this.#seenLinks().repositories, ...this.folders.flatMap(foldersAbove)]
      .filter((top) => existsSync(join(top, ".git")))
      .flatMap((top) => gitHooks(top, this.userHome));
  }

  #isOpen(path: string): boolean {
    return this.contains(path) || this.globs.readable.matches(path);
  }

  #readRisk(path: string, named: string): string | undefined {
    if (!this.#isOpen(path)) return `${path} is outside the workspace.`;
    if (this.globs.secret.matches(path))
      return `${this.label(path)} is among the secrets in files.secret, or is denied to other agents.`;
    return this.isSecret(path) || this.#hasSecretName(named)
      ? `${this.label(path)} usually holds secrets.`
      : undefined;
  }

  #writeRisk(path: string, named: string): string | undefined {
    if (!this.contains(path)) return `${path} is outside the workspace.`;
    const because = (why: string): string => `${this.label(path)} is protected: ${why}.`;
    if ([path, named].some((each) => this.globs.protected.matches(each)))
      return because("files.protected names it");
    const isProtected =
      [path, named].some((each) => hasProtectedName(this.#subpath(each) ?? "")) ||
      this.protectedPaths().some((each) => covers(each, path));
    if (!isProtected) return undefined;
    const worker = this.#options
      .workers()
      .find((each) => filesNamedBy(each).some((file) => covers(followLinks(file), path)));
    return because(
      worker
        ? `the worker "${worker.name}" starts from it`
        : "it configures Holdfast, git, a shell, an editor or another agent",
    );
  }

  /** From the top of its workspace folder, with forward slashes. */
  #subpath(path: string): string | undefined {
    for (const folder of this.folders) {
      // On Windows, the same folder can be spelled in another case.
      const subpath =
        subpathOf(folder, path) ??
        (sep === "\\" && isWithin(folder, path) ? relative(folder, path) : undefined);
      if (subpath !== undefined) return withSlashes(subpath);
    }
    return undefined;
  }
}

/** Tests a file, or all that a folder could hold. A link is followed only if the two answers differ. */
function holdsFor({ path, kind }: WalkEntry, test: (path: string) => boolean): boolean {
  if (kind !== "link") return test(kind === "file" ? path : anythingIn(path));
  const [asFile, asFolder] = [test(path), test(anythingIn(path))];
  return asFile !== asFolder && isFolder(path) ? asFolder : asFile;
}

function covers(folder: string, path: string): boolean {
  return subpathOf(foldCase(folder), foldCase(path)) !== undefined;
}

function filesNamedBy({ launch, commandLines = [] }: WorkerSpec): string[] {
  const running =
    launch.transport === "stdio" ? [{ cwd: launch.cwd, words: [launch.command, ...launch.args] }] : [];
  // A path can also be part of a word, as in `--config=a.json` or `sh -c "node a.js"`.
  const paths = [...running, ...commandLines].flatMap(({ cwd, words }) =>
    words.flatMap((word) => [word, ...word.split(/[\s="';&|]+/)]).map((word) => resolve(cwd, word)),
  );
  return [...new Set(paths)].filter(mayBeCode);
}

/** Of the words in a command line, only files count: a folder is data, and most words are not paths at all. */
function mayBeCode(path: string): boolean {
  return existsSync(path) ? isFile(path) : /\.([cm]?[jt]s|py|rb|sh|jar|json|toml|ya?ml)$/.test(path);
}
