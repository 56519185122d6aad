import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { parseLines, repository } from "./folders";
import { commandFlags, snapshot } from "./node-flags";
import type { Project } from "./project";

export const cli = join(repository, "dist/cli.js");

/**
 * Node's arguments for a quick start. Under our engine flags it would compile its built-in modules again in each
 * process and thread, so it starts from the snapshot of an empty program that bundle-workers.ts makes with them.
 */
export const cliArgs = [...commandFlags, `--snapshot-blob=${snapshot}`, cli];

type Where = Pick<Project, "root" | "env">;

export function launch({ root, env }: Where, command: string, args: string[]) {
  const child = spawn(command, args, { cwd: root, env });
  onTestFinished(() => void child.kill("SIGKILL"));
  const output = { stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => (output.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text));
  const ended = once(child, "close").then(([status]) => ({
    status,
    ...output,
    lines: () => parseLines(output.stdout),
  }));
  return Object.assign(ended, { child, output });
}

/** Runs the built command line with no terminal. Await it for its status and output, or use `child` meanwhile. */
export function holdfast(where: Where, ...args: string[]) {
  const running = launch(where, process.execPath, [...cliArgs, ...args]);
  // `run` would wait a moment for piped input.
  if (args[0] === "run") running.child.stdin.end();
  return running;
}

/** The same on a real pseudo-terminal. Both of its streams arrive as `stdout`. */
export function holdfastOnTerminal(where: Where, ...args: string[]) {
  const onTerminal = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
  return launch(where, "python3", ["-c", onTerminal, process.execPath, ...cliArgs, ...args]);
}

/** Whether a terminal has drawn all of its prompt. The cursor is placed last, and that may arrive apart. */
export const isAtPrompt = ({ stdout }: { stdout: string }) => stdout.endsWith("> \u001b[3G");
