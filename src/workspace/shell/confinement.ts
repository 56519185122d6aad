import { existsSync, realpathSync, statSync } from "node:fs";
import { basename, delimiter, dirname, isAbsolute, join, resolve } from "node:path";
import type { FileGlobs } from "../../core/policy";
import { orNothing } from "../../system/files";
import { isProgram, pathFolders } from "../../system/programs";
import { listingsOf, notableChildrenOf, type Listings } from "../listings";
import { PathPolicy, type FileSurvey } from "../path-policy";
import {
  anythingIn,
  childrenOf,
  followLinks,
  isFile,
  isFolder,
  isInAny,
  isLink,
  isWithin,
  linksOnTheWay,
  outermost,
  pathsIn,
  subpathOf,
  walk,
  type Child,
} from "../paths";
import { isInSecretFolder, isSecretFile } from "../sensitive-names";
import type { Git } from "./git-settings";
import type { NetworkAccess } from "./network";
import { enclosingRepositories, gitFoldersOf, protectedInGit, repositoriesAt } from "./repositories";

export type ConfinedAccess = "read" | "workspace" | "repository";

/** Real paths. Of two that overlap, the deeper one decides. */
export interface Confinement {
  access: ConfinedAccess;
  /** Looks empty but for what is readable. Programs may keep files there, which end with the command. */
  home?: string;
  readable: string[];
  /** The links on the way to what is readable. */
  links: string[];
  unreadable: string[];
  writable: string[];
  /** Some may not exist. */
  unwritable: string[];
  git: Git;
  /** The names of the build files in the workspace. */
  builds: string[];
  /** What to compare the workspace with after a command that can write. */
  before?: StateBeforeCommand;
}

/** What `confine.ts` is told. */
export interface ConfineRequest extends Confinement {
  line: string;
  env: Record<string, string>;
  /** Files to give the command, by the variable that is to name each. */
  settingFiles?: Record<string, string>;
  bash: string;
  /** `home` is Holdfast's, and `folder` the workspace's state folder. */
  workspace: {
    root: string;
    home: string;
    folder: string;
    assets: string;
    folders: string[];
    globs: FileGlobs;
  };
  /** Where new protected files are moved to. */
  asideFolder?: string;
  /** Absent if the command has nothing to reach. */
  network?: NetworkAccess;
  /** Absent on macOS. */
  linux?: { bubblewrap: string; socketFilter: string };
}

export interface StateBeforeCommand {
  /** What is protected by its name, outermost. */
  protected: string[];
  /** To be put back if the command changes them, since nothing can be mounted on a link. */
  links: string[];
  /** Protected whatever they are called, and missing. */
  missing: string[];
  /** Folders that could not be looked into. */
  closed: string[];
  sockets: string[];
  /** They spare the survey after the command the folders that have not changed. */
  listings: Listings;
}

/** Linux takes paths and not patterns, so the files are looked for before each command. */
export async function confinementFor(
  access: ConfinedAccess,
  pathPolicy: PathPolicy,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<Confinement & { secrets: string[] }> {
  const { folders, userHome } = pathPolicy;
  const survey = await pathPolicy.survey(signal);
  const secrets = secretsFound(survey, pathPolicy);
  // macOS refuses the connection, wherever a socket is.
  const sockets = process.platform === "linux" ? survey.sockets : [];
  const outside = systemAndToolchains(pathPolicy, env);
  const opened = [...folders, ...openedByTheUser(pathPolicy)];
  const byName = outermost(survey.protected.map(({ path }) => path));
  const marks = byName.filter(
    (path) => basename(path) === ".git" && !pathPolicy.globs.protected.matches(anythingIn(dirname(path))),
  );
  const repositories = repositoriesAt(marks, pathPolicy);
  const gitFolders = gitFoldersOf(repositories);
  const named = [...opened, ...outside.readable, ...gitFolders];
  // A container's user may have the root folder as home, and a service's may have /bin.
  const hasHome =
    !opened.some((path) => isWithin(path, userHome)) &&
    !["/usr/bin", "/usr/sbin"].some((path) => isWithin(userHome, path));
  const links = [...named, env.HOME ?? userHome, ...pathPolicy.globs.readable.spellings].flatMap((path) => [
    ...linksOnTheWay(path),
  ]);
  const gitVariables = Object.entries(env).filter(
    (entry): entry is [string, string] =>
      entry[1] !== undefined &&
      /^(XDG_CONFIG_HOME|GIT_CONFIG_(GLOBAL|NOSYSTEM)|DEVELOPER_DIR|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)|EMAIL)$/.test(
        entry[0],
      ),
  );
  const reading = {
    access,
    secrets,
    builds: [...survey.builds],
    git: {
      program: pathPolicy.findTrustedProgram("git"),
      env: { ...Object.fromEntries(gitVariables), HOME: userHome },
      repositories,
      enclosing: enclosingRepositories(pathPolicy),
    },
    home: hasHome ? userHome : undefined,
    readable: [...new Set(named.map((path) => followLinks(path)))],
    links: [...new Set(links)],
    unreadable: [...new Set([...outside.unreadable, ...secrets, ...sockets])],
  };
  if (access === "read") return { ...reading, writable: [], unwritable: [] };

  // Nothing can be mounted on a link, so it is kept in place by keeping its folder's entries as they are.
  const withLinks = pathPolicy.protectedLinks().map((link) => dirname(link));
  const everything = outermost([
    ...byName.filter((path) => !isLink(path)),
    ...survey.otherNames,
    ...pathPolicy.protectedPaths(),
    ...secrets.filter((path) => pathPolicy.contains(path)),
    ...withLinks.filter((folder) => !folders.includes(folder)),
  ]);
  const openInGit = access === "repository" ? gitFolders : [];
  const inGit = access === "repository" ? protectedInGit(repositories) : [];
  const guarded = [
    ...everything.filter((path) => !openInGit.includes(path)),
    ...inGit.filter((path) => !isLink(path)),
  ];
  const entriesOf = (folder: string): string[] =>
    pathsIn(folder).filter((path) => !isLink(path) && !guarded.includes(path));
  return {
    ...reading,
    writable: [
      ...folders.flatMap((folder) => (withLinks.includes(folder) ? entriesOf(folder) : [folder])),
      ...openInGit,
    ],
    unwritable: guarded,
    before: {
      protected: byName,
      links: [...byName, ...pathPolicy.aliases()]
        .flatMap((path) => [...linksOnTheWay(path)])
        .filter((link) => pathPolicy.contains(link))
        .concat(inGit.filter(isLink)),
      missing: [...guarded, ...pathPolicy.envFiles().map((path) => followLinks(path))].filter(
        (path) => pathPolicy.contains(path) && !existsSync(path),
      ),
      closed: closedFolders(survey),
      sockets,
      listings: listingsOf((path) => isInAny(folders, path)),
    },
  };
}

/** For what goes to and from `confine.ts`. Some versions of Node end a line at Unicode's separators too. */
export function asLine(message: object): string {
  const escaped = (sign: string): string => `\\u${sign.charCodeAt(0).toString(16)}`;
  return `${JSON.stringify(message).replace(/[\u2028\u2029]/g, escaped)}\n`;
}

/** The rules that a command started under, for another process. */
export function pathPolicyOf(workspace: ConfineRequest["workspace"], env: NodeJS.ProcessEnv): PathPolicy {
  const { folders, globs } = workspace;
  return new PathPolicy({
    ...workspace,
    env,
    workers: () => [],
    globs: () => globs,
    editor: { folders: () => folders },
  });
}

export function secretsFound(survey: FileSurvey, pathPolicy: PathPolicy): string[] {
  return [...survey.secrets.map(({ path }) => path), ...pathPolicy.secretPaths].filter((path) =>
    existsSync(path),
  );
}

export function closedFolders({ secrets }: FileSurvey): string[] {
  return secrets.filter(({ kind }) => kind === "closed").map(({ path }) => path);
}

/** What `files.readable` names: whole folders where it can, else single files. */
function openedByTheUser(pathPolicy: PathPolicy): string[] {
  const { readableBases, globs } = pathPolicy;
  const isWhole = (folder: string): boolean => globs.readable.matches(anythingIn(folder));
  const inPart = readableBases.filter((base) => !isWhole(base));
  const parts = [...walk(inPart, (folder) => !isWhole(folder))]
    .filter(({ path, kind }) =>
      kind === "file" ? globs.readable.matches(path) : kind === "folder" && isWhole(path),
    )
    .map(({ path }) => path);
  return [...readableBases.filter(isWhole), ...parts].filter(
    (path) => !pathPolicy.isSecret(isFile(path) ? path : anythingIn(path)),
  );
}

// What a confined command can read outside the workspace, since programs need it.

const words = (text: string): string[] => text.trim().split(/\s+/);

const systemFolders = words(`
  /usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix /gnu /snap
  /run/current-system /run/opengl-driver /var/cache/fontconfig
  /var/lib/alternatives /var/lib/dpkg /var/lib/gems /var/lib/ghc /var/lib/rpm /var/lib/snapd/snap /var/lib/texmf`);
/** Where people keep projects among the system's folders. */
const projectFolders = words("/usr/src /usr/local/src /usr/home /opt");
/** On macOS the rest is the system's. On Linux nothing is there unless it is named. */
const macDataFolders = words(`
  /Users /Volumes /Network /private/tmp /private/var/tmp /private/var/folders /private/var/root /private/var/log`);

/** Relative to the user's home. Where a tool keeps its sign-in beside its code, only the code is named. */
const homeToolchains = words(`
  .nvm .volta .fnm .bun .deno .asdf .pyenv .rbenv .sdkman .rustup .nix-profile
  .cargo/bin .cargo/registry .cargo/git go/bin go/pkg .m2/repository .nuget/packages
  .local/bin .local/lib .cache/node/corepack miniconda3 miniforge3 anaconda3
  .local/share/fnm .local/share/mise .local/share/pnpm .local/share/pipx
  .local/share/uv/python .local/share/uv/tools
  .gradle/caches/modules-2 .gradle/wrapper/dists .cache/ms-playwright .cache/pre-commit`);
const variables = words(`
  JAVA_HOME RUSTUP_HOME VOLTA_HOME PNPM_HOME GEM_HOME PYENV_ROOT RBENV_ROOT DOTNET_ROOT GOROOT NVM_DIR ASDF_DIR
  VIRTUAL_ENV CONDA_PREFIX DEVELOPER_DIR SDKROOT CARGO_HOME/bin CARGO_HOME/registry CARGO_HOME/git GOPATH/bin GOPATH/pkg`);
/** Beside a `bin` folder, these show that all around it is one installation: Go, Java, a venv and so on. */
const installationMarks = words(
  "pkg/tool lib/modules lib/rt.jar pyvenv.cfg conda-meta Cellar shims bin/m2.conf bin/cache",
);
const installationParts = words("lib lib64 libexec include share");

/** The readable paths are as they were named, which may be through links. */
function systemAndToolchains(
  pathPolicy: PathPolicy,
  env: NodeJS.ProcessEnv,
): Pick<Confinement, "readable" | "unreadable"> {
  const { folders, userHome } = pathPolicy;
  const system = systemFolders.filter((path) => existsSync(path));
  const surroundings = folders.flatMap((folder) => {
    const among = projectFolders.find((each) => subpathOf(each, folder));
    const isInSystem = /^\/(usr|etc)\/[^/]+\/[^/]+\//.test(folder);
    return among ?? (isInSystem ? dirname(folder) : []);
  });
  const isMac = process.platform === "darwin";
  const unreadable = [...surroundings, "/usr/home", ...(isMac ? macDataFolders : [])].filter(
    (path) =>
      existsSync(path) && !pathPolicy.contains(path) && !pathPolicy.globs.readable.matches(anythingIn(path)),
  );
  const isSystem = (path: string): boolean =>
    isInAny(system, path) && !isInAny(unreadable, path) && !(userHome !== "/" && subpathOf(userHome, path));
  const toolchains = toolchainsOf(pathPolicy, env, isSystem);
  const shown = [...(isMac ? [] : system.filter((path) => !unreadable.includes(path))), ...toolchains];
  return { readable: shown, unreadable: [...unreadable, ...secretsAmong(toolchains, pathPolicy, isSystem)] };
}

function toolchainsOf(
  pathPolicy: PathPolicy,
  env: NodeJS.ProcessEnv,
  isSystem: (path: string) => boolean,
): string[] {
  const { folders, userHome, holdfastHome } = pathPolicy;
  // The model can turn a link in the workspace to anything.
  const isFixed = (path: string): boolean =>
    existsSync(path) && ![path, ...linksOnTheWay(path)].some((each) => pathPolicy.contains(each));
  const own = [...folders, userHome, "/tmp", join(userHome, ".local")];
  const isTooWide = (real: string): boolean => own.some((folder) => isWithin(real, folder));
  const around = (folder: string): string[] => {
    const prefix = dirname(folder);
    const packages = /^.*?\/node_modules(?=\/|$)/.exec(folder)?.[0];
    if (packages) return [packages];
    if (!/^(s?bin|shims|condabin)$/.test(basename(folder))) return [];
    if (isTooWide(followLinks(prefix))) return [folder];
    const isWhole = installationMarks.some((mark) => existsSync(join(prefix, mark)));
    return isWhole ? [prefix] : [folder, ...installationParts.map((part) => join(prefix, part))];
  };
  const onPath = [...new Set(pathFolders(env).map((folder) => resolve(folder)))].filter(isFixed);
  const leavesSystem = (link: string): boolean =>
    orNothing(() => !isSystem(realpathSync.native(link))) ?? false;
  // Programs to show one by one: links that leave the system's folders, and those in a folder too wide to show.
  const programs = [...new Set(onPath.map((folder) => followLinks(folder)))].flatMap((folder) => {
    const isHidden = isTooWide(folder);
    return [...walk([folder], () => false, isHidden ? childrenOf : notableChildrenOf)]
      .filter(({ path, kind }) => (kind === "link" ? leavesSystem(path) : isHidden))
      .map(({ path }) => path)
      .filter((path) => isProgram(path) && isFixed(path));
  });
  const named = variables.flatMap((variable) => {
    const [name = "", part = ""] = variable.split("/");
    return (env[name]?.split(delimiter) ?? [])
      .filter((path) => isAbsolute(path))
      .map((path) => resolve(path, part));
  });
  const candidates = [
    ...homeToolchains.map((name) => join(userHome, name)),
    ...named,
    ...onPath.flatMap((folder) => [folder, ...around(followLinks(folder))]),
    ...programs.flatMap((program) => [program, ...around(dirname(followLinks(program)))]),
  ];
  return [...new Set(candidates)].filter((path) => {
    const real = isFixed(path) && followLinks(path);
    return real && !isTooWide(real) && !isWithin(holdfastHome, real);
  });
}

/** Looks two levels into each toolchain. Deeper would take seconds, and find only their tests' keys. */
function secretsAmong(
  toolchains: string[],
  pathPolicy: PathPolicy,
  isSystem: (path: string) => boolean,
): string[] {
  const real = outermost(toolchains.map((path) => followLinks(path)).filter((path) => !isSystem(path)));
  const isShown = (path: string): boolean => isSystem(path) || real.some((each) => isWithin(each, path));
  const named = pathPolicy.globs.secret.bases.filter((base) => !pathPolicy.contains(base) && isShown(base));
  const settings = [...walk([followLinks("/etc")], () => true)];
  // What this leaves out is not secret. A glob could name any file.
  const list = (folder: string): Child[] | undefined =>
    pathPolicy.globs.secret.bases.length > 0 || isInSecretFolder(folder)
      ? childrenOf(folder)
      : notableChildrenOf(folder);
  const installed = [...real, ...["/opt", "/usr/local", "/usr/src"].filter(isSystem)];
  const entries = [
    ...settings,
    ...walk(installed, (_folder, depth) => depth < 2, list),
    ...walk(named, () => true),
    ...[...named, ...real].map((path) => ({ path, kind: isFolder(path) ? "folder" : "file" })),
  ];
  // A toolchain may lie in a store of secrets, such as ~/Library, so those do not count here.
  // Go keeps its defaults in go.env.
  const isSecret = (path: string): boolean =>
    pathPolicy.globs.secret.matches(path) ||
    ((isSecretFile(path) || isInSecretFolder(path)) &&
      basename(path) !== "go.env" &&
      !pathPolicy.globs.notSecret.matches(path));
  return [
    ...entries.filter(
      ({ path, kind }) => kind !== "link" && isSecret(kind === "file" ? path : anythingIn(path)),
    ),
    ...settings.filter(({ path, kind }) => kind !== "link" && isPrivate(path)),
  ]
    .map(({ path }) => path)
    .filter((path) => !pathPolicy.contains(path));
}

/** Not readable by all users. It must be hidden, since in a container the user is often root. */
function isPrivate(path: string): boolean {
  return orNothing(() => statSync(path).mode & 0o004) === 0;
}
