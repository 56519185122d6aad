// A program of its own, because the sandbox library protects paths relative to the current folder,
// and has to clean up after a command even when Holdfast has been killed.
// Its input is one line of JSON. The end of its input stops the command.
//
// It uses the library's wrappers for each platform and not its manager, which would add a network proxy
// and shared writable folders. A confined command is meant to have neither.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { wrapCommandWithSandboxLinux } from "@anthropic-ai/sandbox-runtime/dist/sandbox/linux-sandbox-utils.js";
import { wrapCommandWithSandboxMacOS } from "@anthropic-ai/sandbox-runtime/dist/sandbox/macos-sandbox-utils.js";
import { errorMessage } from "../../core/text";
import { bashArguments } from "./bash";
import type { Confinement } from "./confinement";

export interface ConfineRequest extends Confinement {
  line: string;
  env: Record<string, string>;
  bash: string;
  ripgrep: string;
  /** Absent on macOS. */
  linux?: { bubblewrap: string; socketFilter: string };
}

const devices = ["/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/dtracehelper"];

async function wrap(request: ConfineRequest, temporary: string): Promise<string> {
  const { linux } = request;
  const readable = [...request.readable, temporary, ...(linux ? [linux.socketFilter] : [])];
  const common = {
    // On macOS the library names a temporary folder of its own.
    command: `export TMPDIR="$HOLDFAST_TMP"; unset HOLDFAST_TMP; ${request.line}`,
    binShell: request.bash,
    needsNetworkRestriction: true,
    readConfig: { denyOnly: [], literalDenyOnly: request.unreadable, literalAllowWithinDeny: readable },
    writeConfig: {
      allowOnly: linux ? [] : devices,
      literalAllowOnly: [...request.writable, temporary],
      denyWithinAllow: [],
      literalDenyWithinAllow: request.unwritable,
    },
  };
  if (!linux) return wrapCommandWithSandboxMacOS(common);
  return wrapCommandWithSandboxLinux({
    ...common,
    bwrapPath: linux.bubblewrap,
    seccompConfig: { applyPath: linux.socketFilter },
    ripgrepConfig: { command: request.ripgrep },
  });
}

async function main(): Promise<number> {
  const stopping = new AbortController();
  const input = createInterface({ input: process.stdin }).once("close", () => stopping.abort());
  process.on("SIGTERM", () => stopping.abort());
  const [json] = (await once(input, "line")) as [string];
  const request = JSON.parse(json) as ConfineRequest;
  const temporary = realpathSync(mkdtempSync(join(tmpdir(), "holdfast-")));
  process.on("exit", () => rmSync(temporary, { recursive: true, force: true }));

  const wrapped = await wrap(request, temporary);
  if (stopping.signal.aborted) return 1;
  const env = { ...request.env, HOLDFAST_TMP: temporary };
  const child = spawn(request.bash, bashArguments(wrapped), { env, stdio: ["ignore", "inherit", "inherit"] });
  stopping.signal.addEventListener("abort", () => child.kill("SIGKILL"));
  const [code, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
  return code ?? 128 + constants.signals[signal];
}

main().then(
  (status) => process.exit(status),
  (error: unknown) => {
    process.stderr.write(`The sandbox could not start, so nothing ran: ${errorMessage(error)}\n`);
    process.exit(126);
  },
);
