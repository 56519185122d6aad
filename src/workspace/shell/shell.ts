import { dirname, join } from "node:path";
import { startProcess, type Supervised } from "../../system/process";
import type { FilesOptions } from "../files";
import { findProgram, isProgram } from "../programs";
import type { Ripgrep } from "../ripgrep";
import { Territory } from "../territory";
import { bashArguments } from "./bash";
import type { ConfineRequest } from "./confine";
import { confinementFor } from "./confinement";
import { commandEnvironment } from "./environment";
import { findSandbox, type Sandbox } from "./sandbox";

const retrySandboxMs = 10_000;

export type Access = "read" | "workspace" | "full";

/** Starts commands with the access that they were given, and ends whatever they leave behind. */
export class Shell {
  readonly #options: FilesOptions;
  readonly #ripgrep: Ripgrep;
  readonly #started = new Set<Supervised>();
  #probe?: { sandbox: Sandbox; at: number };

  constructor(options: FilesOptions, ripgrep: Ripgrep) {
    this.#options = options;
    this.#ripgrep = ripgrep;
  }

  /** Only Windows is expected to have none. There, it comes with git. */
  bash(): string | undefined {
    const find = (name: string): string | undefined =>
      findProgram(name, this.#options.env, new Territory(this.#options));
    if (process.platform !== "win32") return ["/bin/bash"].find(isProgram) ?? find("bash");
    const git = find("git");
    return git && [join(dirname(git), "..", "bin", "bash.exe")].find(isProgram);
  }

  /** A lack is looked at again after a while, since the user may have followed its advice. */
  sandbox(): Sandbox {
    const probe = this.#probe;
    if (probe && (!("lack" in probe.sandbox) || Date.now() - probe.at < retrySandboxMs)) return probe.sandbox;
    this.#probe = { sandbox: findSandbox(this.#options, new Territory(this.#options)), at: Date.now() };
    return this.#probe.sandbox;
  }

  async start(line: string, access: Access, signal: AbortSignal): Promise<Supervised> {
    const child = await (access === "full"
      ? this.#startUnconfined(line)
      : this.#startConfined(line, access, signal));
    this.#started.add(child);
    return child;
  }

  async stop(child: Supervised): Promise<void> {
    await child.stop();
    this.#started.delete(child);
    // A daemon that got away would otherwise keep this process alive through its streams.
    for (const stream of [child.stdout, child.stderr]) stream.destroy();
  }

  async close(): Promise<void> {
    await Promise.all([...this.#started].map((child) => this.stop(child)));
  }

  async #startUnconfined(line: string): Promise<Supervised> {
    const { root: cwd, env: userEnv } = this.#options;
    const env = commandEnvironment(userEnv, false);
    const bash = this.bash();
    const program = bash ? { command: bash, args: bashArguments(line) } : powerShell(line, userEnv);
    const child = await startProcess({ ...program, env, cwd });
    child.stdin.end();
    return child;
  }

  async #startConfined(line: string, access: "read" | "workspace", signal: AbortSignal): Promise<Supervised> {
    const { root, assets, env } = this.#options;
    const [sandbox, bash, ripgrep] = [this.sandbox(), this.bash(), this.#ripgrep];
    if ("lack" in sandbox || !bash) throw new Error("A command cannot be confined here, so nothing ran.");
    const territory = new Territory(this.#options);
    const request: ConfineRequest = {
      ...(await confinementFor(access, { territory, ripgrep, env, signal })),
      ...sandbox,
      line,
      bash,
      env: commandEnvironment(env, true),
      ripgrep: ripgrep.program(),
    };
    const child = await startProcess({
      command: process.execPath,
      args: [join(assets, "confine.js")],
      env: { ELECTRON_RUN_AS_NODE: "1", PATH: "/usr/bin:/bin", HOME: territory.userHome },
      cwd: root,
    });
    child.stdin.write(`${JSON.stringify(request)}\n`);
    return child;
  }
}

function powerShell(
  line: string,
  { SystemRoot = "C:\\Windows" }: NodeJS.ProcessEnv,
): { command: string; args: string[] } {
  if (process.platform !== "win32") throw new Error("bash was not found. Install it to run commands.");
  const command = join(SystemRoot, "System32", "WindowsPowerShell", "v1.0", "powershell.exe");
  return { command, args: ["-NoProfile", "-NonInteractive", "-Command", line] };
}
