// A program of its own, because the sandbox library protects paths relative to the current folder,
// and has to clean up after a command even when Holdfast has been killed.
// Its input is one line of JSON. The end of its input stops the command.
//
// It uses the library's wrappers for each platform and not its manager, which would add a network proxy
// and shared writable folders. A confined command is meant to have neither.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { basename, join } from "node:path";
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

/** A command can write only in `temporary`, and can read `own` as well. */
function makeFolders(): { temporary: string; own: string } {
  const base = realpathSync(mkdtempSync(join(tmpdir(), "holdfast-")));
  process.on("exit", () => rmSync(base, { recursive: true, force: true }));
  const folders = { temporary: join(base, "tmp"), own: join(base, "own") };
  for (const folder of Object.values(folders)) mkdirSync(folder);
  return folders;
}

/** git takes a hidden file for a changed one, and its diff would print the committed text. */
function keepOutOfDiffs(secretFiles: string[], folder: string): Record<string, string> {
  const attributes = join(folder, "attributes");
  const names = secretFiles.map((path) => basename(path).replace(/[^\w.-]/g, "*"));
  writeFileSync(attributes, names.map((name) => `${name} -diff\n`).join(""));
  return { GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: "core.attributesFile", GIT_CONFIG_VALUE_0: attributes };
}

async function wrap(request: ConfineRequest): Promise<string> {
  const { linux, secretFiles } = request;
  const { temporary, own } = makeFolders();
  // Linux would otherwise put a device in a secret file's place, on which git and many others fail.
  const fakePath = join(own, "hidden");
  writeFileSync(fakePath, "# Holdfast hides this file from confined commands.\n");
  // On macOS the library sets TMPDIR itself, from this.
  process.env.CLAUDE_CODE_TMPDIR = temporary;
  const readable = [...request.readable, temporary, own, ...(linux ? [linux.socketFilter] : [])];
  const common = {
    command: request.line,
    binShell: request.bash,
    needsNetworkRestriction: true,
    setEnvVars: { TMPDIR: temporary, ...keepOutOfDiffs(secretFiles, own) },
    maskedFileBinds: secretFiles.map((realPath) => ({ realPath, fakePath })),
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
    maskedFileStoreDir: own,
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
  const wrapped = await wrap(request);
  if (stopping.signal.aborted) return 1;
  const { env } = request;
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
