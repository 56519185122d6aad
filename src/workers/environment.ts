import type { Command } from "../system/process";
import { NeedsPerson } from "./connection";

/** What a program needs to run at all. Keys and tokens reach a worker only when its `env` names them. */
const inherited = new Set(
  [
    "HOME LOGNAME USER SHELL TERM TMPDIR TZ LANG LC_ALL LC_CTYPE",
    "APPDATA LOCALAPPDATA HOMEDRIVE HOMEPATH USERNAME USERPROFILE TEMP TMP COMSPEC PATHEXT",
    "SYSTEMDRIVE SYSTEMROOT WINDIR PROGRAMDATA PROGRAMFILES PROCESSOR_ARCHITECTURE PATH",
  ].flatMap((names) => names.split(" ")),
);

/** Gives a worker's command its environment and its full path. */
export async function resolveCommand(launch: Command, hostEnv: NodeJS.ProcessEnv): Promise<Command> {
  const basics = Object.entries(normalised(hostEnv)).filter(([name]) => inherited.has(name));
  const env = { ...Object.fromEntries(basics), ...normalised(launch.env) };
  if (!launch.command) throw new NeedsPerson("Its command is empty.");
  return { ...launch, env };
}

/** Windows ignores the case of variable names, so `Path` and `PATH` must not both be set. */
function normalised(env: NodeJS.ProcessEnv): Record<string, string> {
  const key = (name: string): string => (process.platform === "win32" ? name.toUpperCase() : name);
  return Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) => (value === undefined ? [] : [[key(name), value]])),
  );
}
