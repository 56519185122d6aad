import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import type { Readable, Writable } from "node:stream";
import { startReaper } from "./process-reaper";

export interface Command {
  command: string;
  args: string[];
  /** The whole environment: nothing is inherited. */
  env: Record<string, string>;
  cwd: string;
}

export interface Exit {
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
    // A write to a process that has just died fails; `exited` tells that story.
    child.stdin.on("error", () => {});
    child.on("error", () => {});
    let stopped: Promise<void> | undefined;
    const { stdin, stdout, stderr } = child;
    return { stdin, stdout, stderr, exited, stop: () => (stopped ??= reaper.reap()) };
  } catch (error) {
    await reaper.reap();
    throw error;
  }
}

export function describeExit({ code, signal }: Exit): string {
  return signal ? `was ended by ${signal}` : `exited with code ${code}`;
}
