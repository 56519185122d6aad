// A mount guards one file and not its name. When a program outside replaces the file, as editors do in saving it,
// Linux drops the mount. It cannot be made again in a running sandbox, so the command has to end.
import { lstatSync, readFileSync, statSync, watch, type FSWatcher } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { orNothing } from "../../system/files";
import { followLinks, namesIn } from "../paths";

const lookEveryMs = 100;
/** A file's times come from a coarser clock. */
const clockSlackMs = 20;

/** A guarded path, and its `fileIdentity` before the command. */
export interface GuardedPath {
  path: string;
  identity?: string;
  /** Its removal counts too: a secret that is gone may be a new one, which the command has renamed. */
  mustStay: boolean;
}

export function isLost({ path, identity, mustStay }: GuardedPath): boolean {
  const now = fileIdentity(path);
  return now !== identity && (mustStay || now !== undefined);
}

interface MountWatch {
  /** Looks at once, and lists all the paths that are exposed. */
  exposed: () => string[];
  /** The last time at which none was, by the disk's clock. */
  guardedAt: () => number;
}

/** Calls `onExposed` with the first guarded path that is replaced, or socket that is opened where the command can reach it. */
export function watchMounts(
  guards: GuardedPath[],
  shows: (path: string) => boolean,
  onExposed: (path: string) => void,
  until: AbortSignal,
): MountWatch {
  const byPath = new Map(guards.map((guard) => [guard.path, guard]));
  const guarded = [...byPath.keys()];
  let guardedAt = Date.now();
  const exposed = new Set<string>();
  const report = (paths: string[]): void => {
    if (paths[0] && exposed.size === 0) onExposed(paths[0]);
    for (const path of paths) exposed.add(path);
  };
  const isReplaced = (path: string): boolean => byPath.has(path) && isLost(byPath.get(path)!);
  const unwatched = new Set<string>();
  const watchers: FSWatcher[] = [];
  for (const folder of new Set(guarded.map((path) => dirname(path)))) {
    const onChange = (_kind: string, name: string | null): void =>
      report([join(folder, name ?? "")].filter(isReplaced));
    const watcher = orNothing(() => watch(folder, onChange).on("error", () => unwatched.add(folder)));
    if (watcher) watchers.push(watcher);
    else unwatched.add(folder);
  }
  const timer = setInterval(() => {
    const now = Date.now();
    // By then the watchers have told of all that happened before now.
    setImmediate(() => {
      if (exposed.size === 0) guardedAt = now;
    });
    report(guarded.filter((path) => unwatched.has(dirname(path)) && isReplaced(path)));
    report(listeningSockets().filter(shows));
  }, lookEveryMs);
  until.addEventListener("abort", () => {
    clearInterval(timer);
    for (const watcher of watchers) watcher.close();
  });
  return {
    exposed() {
      report(guarded.filter(isReplaced));
      return [...exposed];
    },
    guardedAt: () => guardedAt - clockSlackMs,
  };
}

/** The sockets of the user's programs. A confined command has a network of its own, so its own are not among them. */
export function listeningSockets(): string[] {
  return [...new Set(socketNames("self").filter((name) => isAbsolute(name)))]
    .filter((path) => orNothing(() => statSync(path, { throwIfNoEntry: false }))?.isSocket())
    .map((path) => followLinks(path));
}

/** Those that no program has open under such a name, in a container or a sandbox either. */
export function abandonedAmong(sockets: string[]): string[] {
  if (sockets.length === 0) return [];
  const processes = namesIn("/proc").filter((name) => /^\d+$/.test(name));
  const networks = new Map(processes.map((id) => [inodeOf(`/proc/${id}/net/unix`), id]));
  const names = [...networks.values()].flatMap(socketNames).map((name) => basename(name));
  return sockets.filter((path) => !names.some((name) => name.startsWith(basename(path))));
}

function socketNames(processId: string): string[] {
  const table = orNothing(() => readFileSync(`/proc/${processId}/net/unix`, "utf8")) ?? "";
  return [...table.matchAll(/^\w+:(?: +\w+){6} (.+)$/gm)].map(([, name]) => name!);
}

/** A disk may give a new file the inode of one that was just removed. */
export function fileIdentity(path: string): string | undefined {
  const stats = orNothing(() => lstatSync(path, { bigint: true, throwIfNoEntry: false }));
  return stats && `${stats.ino} ${stats.birthtimeNs}`;
}

function inodeOf(path: string): bigint | undefined {
  return orNothing(() => lstatSync(path, { bigint: true, throwIfNoEntry: false }))?.ino;
}
