import { execFile, spawn, type ChildProcess, type ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { join } from "node:path";
import type { Readable, Writable } from "node:stream";
import { orNothing } from "./files";

export interface Command {
  command: string;
  args: string[];
  /** The whole environment: nothing is inherited. */
  env: Record<string, string>;
  cwd: string;
}

/**
 * If this process is killed, `file` is made once the child and its descendants have ended, so its time is that of
 * their end. `${file}.paths` then lists what the folders held, outside `.git`, with a NUL after each path.
 */
export interface EndRecord {
  file: string;
  folders: string[];
}

interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

export interface Supervised {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** The process itself has ended. What it started may live on, and hold its streams open, until `stop`. */
  exited: Promise<Exit>;
  /** Ends the process and its descendants, within about two seconds. Call it after an exit too. */
  stop(): Promise<void>;
  /** Replaces the record to make, which at first is none. */
  recordEnd(record: EndRecord | undefined): void;
}

/** Starts a process in a group of its own, which ends when this process does, however that happens. */
export async function startProcess({ command, args, env, cwd }: Command): Promise<Supervised> {
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Error(`The folder ${cwd} does not exist.`);
  }
  const { default: spawn } = await import("cross-spawn");
  const reaper = await startReaper();
  try {
    const options = { env, cwd, detached: process.platform !== "win32", windowsHide: true };
    const child = spawn(command, args, options) as ChildProcessWithoutNullStreams;
    if (child.pid !== undefined) reaper.watch(child);
    const exited = new Promise<Exit>((resolve) =>
      child.once("exit", (code, signal) => resolve({ code, signal })),
    );
    await once(child, "spawn");
    // A write to a process that has just died fails; `exited` reports why.
    child.stdin.on("error", () => {});
    child.on("error", () => {});
    let stopped: Promise<void> | undefined;
    const { stdin, stdout, stderr } = child;
    return {
      stdin,
      stdout,
      stderr,
      exited,
      stop: () => (stopped ??= reaper.reap()),
      recordEnd: reaper.recordEnd,
    };
  } catch (error) {
    await reaper.reap();
    throw error;
  }
}

export function describeExit({ code, signal }: Exit): string {
  return signal ? `was ended by ${signal}` : `exited with code ${code}`;
}

interface Reaper {
  watch(child: ChildProcess): void;
  recordEnd: Supervised["recordEnd"];
  reap(): Promise<void>;
}

/**
 * The reaper is a small shell that ends a child with all its descendants.
 * It waits for an empty line, which comes when the owner asks, or the end of its input, which comes when the owner is killed.
 * Other lines give the paths of an end record: `=` starts anew, `.` marks a path's last line, and `+` its others.
 * It then notes every process group below the child, since a browser or daemon leaves its parent's,
 * and closes its output to say so. They get half a second to go unasked, then TERM, then KILL.
 * Groups that hold only zombies count as gone, since a container may be slow to collect those.
 * Looking for zombies is dear, so it waits until a living owner has collected the child.
 */
const script = `
read -r root || exit 0
note() { record=$1; shift; : > "$record" && find "$@" -name .git -prune -o -print0 > "$record.part"; mv "$record.part" "$record.paths"; }
while IFS= read -r line || ! orphaned=1; do
  case $line in
    =) set -- ;;
    +*) part="$part\${line#?}\n" ;;
    .*) set -- "$@" "$part\${line#?}"; part= ;;
    *) break ;;
  esac
done
groups="$root $(ps -A -o pid= -o ppid= -o pgid= | awk -v root="$root" '
  { parent[$1] = $2; group[$1] = $3 }
  END {
    for (pid in parent) {
      up = pid
      for (steps = 0; steps < 100 && (up in parent) && group[up] != root; steps++) up = parent[up]
      if (group[up] == root && group[pid] != root && group[pid] > 1) print group[pid]
    }
  }')"
exec >&-
signal() { found=1; for group in $groups; do kill -s "$1" -- "-$group" && found=0; done; return $found; }
zombies() { ps -A -o pgid= -o stat= | awk -v groups=" $(echo $groups) " '
  index(groups, " " $1 " ") { if ($2 ~ /^Z/) dead = 1; else live = 1 } END { exit !(dead && !live) }' >/dev/null; }
alive() { [ -z "$orphaned" ] && kill -s 0 "$root"; }
gone() { for pause in "$@"; do signal 0 || return 0; ! alive && zombies && { signal KILL; return 0; }; sleep "$pause"; done; return 1; }
gone 0.05 0.05 0.1 0.1 0.2 || { signal TERM; gone 0.05 0.15 0.2 0.3 0.3 || signal KILL; }
[ -z "$orphaned" ] || [ $# = 0 ] || note "$@"
`;

/** Started before the child, so that no child ever runs unwatched. */
async function startReaper(): Promise<Reaper> {
  if (process.platform === "win32") return windowsReaper();
  const env = { PATH: "/usr/bin:/bin:/run/current-system/sw/bin" };
  const shell = spawn("/bin/sh", ["-c", script], {
    env,
    cwd: "/",
    detached: true,
    stdio: ["pipe", "pipe", "ignore"],
  });
  const finished = new Promise((resolve) => shell.once("close", resolve));
  await once(shell, "spawn");
  shell.stdin.on("error", () => {});
  let isWatching = false;
  return {
    watch(child) {
      isWatching = true;
      shell.stdin.write(`${child.pid}\n`);
      shell.stdout.once("end", () => child.stdin?.end());
      // The number of an empty group can be given to an unrelated process, which a late `reap` must not kill.
      const dismissIfEmpty = (): void => {
        if (shell.stdin.writableEnded) return;
        const hasMembers = orNothing(() => process.kill(-child.pid!, 0));
        if (hasMembers) setTimeout(dismissIfEmpty, 1000).unref();
        else shell.kill("SIGKILL");
      };
      child.once("exit", dismissIfEmpty);
    },
    recordEnd(record) {
      const paths = record ? [record.file, ...record.folders] : [];
      const lines = paths.flatMap((path) =>
        path.split("\n").map((line, at, all) => (at === all.length - 1 ? "." : "+") + line),
      );
      if (shell.stdin.writable) shell.stdin.write(["=", ...lines, ""].join("\n"));
    },
    async reap() {
      shell.stdout.resume();
      shell.stdin.end(isWatching ? "\n" : undefined);
      await finished;
    },
  };
}

/** Windows has no process groups. If the owner dies, Node's own job object ends the child. */
function windowsReaper(): Reaper {
  let watched: ChildProcess | undefined;
  return {
    watch: (child) => void (watched = child),
    recordEnd() {},
    async reap() {
      // The id of a process that has exited may already belong to another.
      if (!watched || watched.exitCode !== null || watched.signalCode !== null) return;
      const taskkill = join(process.env.SystemRoot ?? "C:\\Windows", "System32", "taskkill.exe");
      const args = ["/pid", String(watched.pid), "/t", "/f"];
      await new Promise((resolve) => execFile(taskkill, args, { windowsHide: true }, resolve));
    },
  };
}
