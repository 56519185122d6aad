import { delimiter } from "node:path";
import { startProcess, type Command, type Supervised } from "../system/process";
import { findProgram } from "../system/programs";
import { defer, untilAborted } from "../system/waiting";
import { NeedsPerson, type ConnectionHost, type WorkerProcess } from "./connection";

/** What a program needs to run at all. Keys and tokens reach a worker only when its `env` names them. */
const inherited = new Set(
  [
    "PATH HOME LOGNAME USER SHELL TERM TMPDIR TZ LANG LC_ALL LC_CTYPE",
    "APPDATA LOCALAPPDATA HOMEDRIVE HOMEPATH USERNAME USERPROFILE TEMP TMP COMSPEC PATHEXT",
    "SYSTEMDRIVE SYSTEMROOT WINDIR PROGRAMDATA PROGRAMFILES PROCESSOR_ARCHITECTURE",
    "HOLDFAST_ANCESTORS",
  ].flatMap((names) => names.split(" ")),
);
const loginShellMs = 10_000;
const loginPaths = new WeakMap<NodeJS.ProcessEnv, Promise<string | undefined>>();

/** The process is also released when `signal` aborts. */
export function startWorker(
  launch: Command,
  { env, signal, track }: Pick<ConnectionHost, "env" | "signal" | "track">,
): WorkerProcess {
  const released = new AbortController();
  let starting: Promise<Supervised> | undefined;
  const started = resolveCommand(launch, env).then(async (resolved) => {
    if (released.signal.aborted) throw new Error("The worker was closed before it started.");
    const child = await (starting = startProcess(resolved));
    // Node drops the output of a process that exits with nobody listening. Whoever reads it takes these off.
    for (const stream of [child.stdout, child.stderr]) stream.on("readable", () => {});
    return child;
  });
  const release = async (): Promise<void> => {
    released.abort();
    const child = await starting?.catch(() => undefined);
    await child?.stop();
    for (const stream of [child?.stdin, child?.stdout, child?.stderr]) stream?.destroy();
  };
  signal.addEventListener("abort", () => track(release()), { signal: released.signal });
  return { started, release };
}

/** Gives a worker's command its environment and its full path. */
async function resolveCommand(launch: Command, hostEnv: NodeJS.ProcessEnv): Promise<Command> {
  const basics = Object.fromEntries(
    Object.entries(normalised(hostEnv)).filter(([name]) => inherited.has(name)),
  );
  const own = normalised(launch.env);
  const env = { ...basics, ...own };
  const isPath = /[\\/]/.test(launch.command);
  const find = (): string | undefined =>
    findProgram(launch.command, isPath ? [launch.cwd] : (env.PATH ?? "").split(delimiter));
  let command = find();
  // An editor started from the desktop lacks what the user's profile adds, such as nvm's folder.
  if (!command && !isPath && own.PATH === undefined) {
    if (!loginPaths.has(hostEnv)) loginPaths.set(hostEnv, askLoginShell(basics));
    const folders = [await loginPaths.get(hostEnv), env.PATH].flatMap((path) => path?.split(delimiter) ?? []);
    env.PATH = [...new Set(folders)].join(delimiter);
    command = find();
  }
  if (command) return { ...launch, command, env };
  // The user may install it and restart the worker.
  loginPaths.delete(hostEnv);
  const where = isPath ? `from ${launch.cwd}` : `on this PATH: ${env.PATH}`;
  throw new NeedsPerson(`The command "${launch.command}" was not found ${where}`);
}

async function askLoginShell(env: Record<string, string>): Promise<string | undefined> {
  if (process.platform === "win32" || !env.SHELL) return undefined;
  // Interactive too, since version managers set themselves up in the interactive profile.
  const args = ["-i", "-l", "-c", "echo; /usr/bin/env"];
  const shell = await startProcess({ command: env.SHELL, args, env, cwd: "/" }).catch(() => undefined);
  if (!shell) return undefined;
  let output = "";
  const closed = defer();
  shell.stdin.end();
  shell.stderr.resume();
  shell.stdout
    .setEncoding("utf8")
    .on("data", (text: string) => (output += text))
    .on("close", closed.resolve);
  // Stopping after the exit ends whatever the profile left holding the output open.
  await untilAborted(shell.exited, AbortSignal.timeout(loginShellMs));
  await shell.stop();
  await untilAborted(closed.promise, AbortSignal.timeout(1000));
  return [...output.matchAll(/^PATH=(.*)$/gm)].at(-1)?.[1];
}

/** Windows ignores the case of variable names, so `Path` and `PATH` must not both be set. */
function normalised(env: NodeJS.ProcessEnv): Record<string, string> {
  const key = (name: string): string => (process.platform === "win32" ? name.toUpperCase() : name);
  return Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) => (value === undefined ? [] : [[key(name), value]])),
  );
}
