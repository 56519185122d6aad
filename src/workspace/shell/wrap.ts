// Turns a request into a bash line that runs the command confined.
//
// It uses the library's wrappers for each platform and not its manager, which would add shared writable folders,
// and one list of hosts for all commands.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  bwrapCanDisableUserns,
  wrapCommandWithSandboxLinux,
} from "@anthropic-ai/sandbox-runtime/dist/sandbox/linux-sandbox-utils.js";
import { wrapCommandWithSandboxMacOS } from "@anthropic-ai/sandbox-runtime/dist/sandbox/macos-sandbox-utils.js";
import { quote } from "@anthropic-ai/sandbox-runtime/dist/utils/shell-quote.js";
import { makePrivateFolder } from "../../system/files";
import type { PathPolicy } from "../path-policy";
import {
  anythingIn,
  followLinks,
  isFolder,
  isWithin,
  linksOnTheWay,
  namesIn,
  pathsIn,
  subpathOf,
  upwardsFrom,
} from "../paths";
import { isInSecretFolder, isSecretFile } from "../sensitive-names";
import { cachesIn, prepareCaches } from "./caches";
import type { ConfineRequest } from "./confinement";
import { hasRelay, macNetworkOptions, withMacListening, withProxy } from "./connect";
import { writeGitSettings } from "./git-settings";
import { writeSettings } from "./mirrors";
import { mountsFor, type Mounts } from "./mounts";
import { gitFoldersOf } from "./repositories";
import { makeStandIns, type StandIns } from "./stand-ins";
import { listeningSockets } from "./watch-mounts";

export interface Wrapped {
  line: string;
  /** Absent on macOS. The line reads their arguments from descriptor 3. */
  mounts?: Mounts;
  /** Whether the command can see what is at this real path. */
  shows: (path: string) => boolean;
  used: StandIns["used"];
  /** The folder that the command knows as /tmp. */
  tmp?: string;
}

interface Folders {
  /** The command can write in these two. On Linux, it knows the second as /tmp. */
  temporary: string;
  tmp: string;
  /** It can read this one. */
  own: string;
  unseen: string;
}

const devices = ["/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/dtracehelper"];

/** `base` is a folder of the command's own, which must last as long as it. `lookups` is from `hearLookups`. */
export async function wrap(
  request: ConfineRequest,
  pathPolicy: PathPolicy,
  base: string,
  lookups?: string,
): Promise<Wrapped> {
  const { access, builds, git, workspace, linux } = request;
  const folders = {
    temporary: join(base, "tmp"),
    tmp: join(base, "shared"),
    own: join(base, "own"),
    unseen: join(base, "unseen"),
  };
  for (const folder of Object.values(folders)) mkdirSync(folder);
  const { temporary, own } = folders;
  const caches = cachesIn(workspace.folder);
  makePrivateFolder(caches);
  // A command could have made a link in the workspace lead anywhere.
  const mayShow = (path: string): boolean =>
    ![...linksOnTheWay(path)].some((link) => pathPolicy.contains(link)) &&
    !isWithin(pathPolicy.holdfastHome, path) &&
    !isWithin(path, pathPolicy.userHome) &&
    !isSecretFile(path) &&
    !isInSecretFolder(path) &&
    !pathPolicy.globs.secret.matches(path) &&
    !pathPolicy.globs.secret.matches(anythingIn(path));
  const settings = writeGitSettings(git, workspace.root, own, mayShow);
  const identity = Object.entries(git.env).filter(([name]) => /NAME$|EMAIL$|NOSYSTEM$/.test(name));
  const hasPlaceholder =
    linux &&
    request.unwritable.some((path) => path.endsWith("/.git") && isFolder(path) && namesIn(path).length === 0);
  const variables = {
    ...prepareCaches(
      { folder: caches, home: pathPolicy.userHome, builds },
      request.env,
      own,
      access === "read",
    ),
    ...writeSettings(request.settingFiles ?? {}, own),
    ...Object.fromEntries(identity),
    GIT_CONFIG_GLOBAL: settings.file,
    // To git, the sandbox's mounts are different disks.
    ...(git.enclosing.length > 0 && { GIT_DISCOVERY_ACROSS_FILESYSTEM: "1" }),
    // Any folder of ordinary files can pass for a bare repository, with hooks of its own.
    ...(access === "repository" && {
      GIT_CONFIG_COUNT: "1",
      GIT_CONFIG_KEY_0: "safe.bareRepository",
      GIT_CONFIG_VALUE_0: "explicit",
    }),
    TMPDIR: temporary,
    // Go would take the placeholder for a repository, and fail to read it.
    ...(hasPlaceholder && { GOFLAGS: "-buildvcs=false" }),
  };
  const whole = {
    ...request,
    readable: [...request.readable, ...settings.hooks, temporary, own, caches],
    writable: [...request.writable, temporary, caches],
    unwritable: [...request.unwritable, ...settings.hooks.filter(isFolder), own],
  };
  return linux
    ? await forLinux(whole, linux, variables, folders, lookups)
    : forMac(whole, variables, folders);
}

async function forLinux(
  request: ConfineRequest,
  { bubblewrap, socketFilter }: NonNullable<ConfineRequest["linux"]>,
  setEnvVars: Record<string, string>,
  { tmp, unseen }: Folders,
  lookups?: string,
): Promise<Wrapped> {
  // The filter forbids every socket, a command's own too. It also keeps a command from making namespaces,
  // in which it could undo the mounts, so it is still needed where bubblewrap cannot do that.
  const allowAllUnixSockets = bwrapCanDisableUserns(bubblewrap);
  const view = {
    ...request,
    readable: [...request.readable, socketFilter],
    unreadable: [...new Set([...request.unreadable, ...listeningSockets()])],
  };
  const { byPath, used } = makeStandIns(view, unseen);
  const mounts = mountsFor({ ...view, tmp, standIns: byPath, lookups });
  const open = await wrapCommandWithSandboxLinux({
    command: request.line,
    binShell: request.bash,
    needsNetworkRestriction: true,
    setEnvVars: withProxy(setEnvVars, request.network),
    allowAllUnixSockets,
    bwrapPath: bubblewrap,
    seccompConfig: { applyPath: socketFilter },
  });
  // The library can only hide parts of the whole disk, so our mounts take the place of its one.
  const wholeDisk = " --unshare-net --bind / / ";
  if (!open.includes(wholeDisk)) throw new Error("The sandbox library's mounts were not recognised.");
  const line = open.replace(wholeDisk, `${hasRelay(request) ? "" : " --unshare-net"} --args 3 `);
  if (!mounts.table) return { line, mounts, shows: mounts.shows, used, tmp };

  // `mount` works only for root, so it runs in a namespace of its own around the sandbox.
  const table = join(unseen, "fstab");
  writeFileSync(table, mounts.table);
  mounts.args.push("--uid", String(process.getuid?.()), "--gid", String(process.getgid?.()));
  const asRoot = "--unshare-user --uid 0 --gid 0 --cap-add ALL --dev-bind / / --die-with-parent".split(" ");
  const script = 'command -p mount -n -c -a -T "$0" || exit 126; exec "$@"';
  const around = quote([bubblewrap, ...asRoot, request.bash, "--norc", "-c", script, table]);
  return { line: `${around} ${line}`, mounts, shows: mounts.shows, used, tmp };
}

function forMac(request: ConfineRequest, variables: Record<string, string>, { temporary }: Folders): Wrapped {
  const { home, readable, unreadable, writable, git, network } = request;
  // The library sets TMPDIR itself, from this.
  process.env.CLAUDE_CODE_TMPDIR = temporary;
  // Java does not look at TMPDIR. The library adds to this variable, so it is given in the same way.
  process.env.JAVA_TOOL_OPTIONS = `-Djava.io.tmpdir=${temporary}`;
  // The library can open all that a link leads to, so it gets only links whose targets are readable.
  const links = request.links.filter((link) => readable.some((path) => isWithin(path, followLinks(link))));
  const hidden = home ? [home, ...unreadable] : unreadable;
  // Here a denial beats whatever is allowed inside it, so it is given for the other entries instead.
  const around = (path: string): string[] => {
    if (writable.includes(path)) return [];
    return writable.some((each) => subpathOf(path, each)) ? pathsIn(path).flatMap(around) : [path];
  };
  const inNewGitFolders = request.access === "repository" ? gitFoldersOf(git.repositories) : [];
  const line = wrapCommandWithSandboxMacOS({
    command: request.line,
    binShell: request.bash,
    needsNetworkRestriction: true,
    setEnvVars: { ...variables, JAVA_TOOL_OPTIONS: process.env.JAVA_TOOL_OPTIONS },
    allowUnixSockets: [temporary],
    ...macNetworkOptions(network),
    readConfig: { denyOnly: [], literalDenyOnly: hidden, literalAllowWithinDeny: [...readable, ...links] },
    writeConfig: {
      allowOnly: devices,
      literalAllowOnly: writable,
      denyWithinAllow: inNewGitFolders.flatMap((folder) =>
        ["modules/**/config", "modules/**/hooks", "modules/**/commondir", "worktrees/*/commondir"].map(
          (glob) => join(folder, glob),
        ),
      ),
      literalDenyWithinAllow: request.unwritable.flatMap(around),
    },
  });
  const shows = (path: string): boolean => {
    const deciding = upwardsFrom(path).find((each) => hidden.includes(each) || readable.includes(each));
    return deciding === undefined || !hidden.includes(deciding);
  };
  return { line: withMacListening(line, network), shows, used: () => [] };
}
