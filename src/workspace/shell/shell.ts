import { spawnSync } from "node:child_process";
import { chmodSync, existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { errorMessage, oneLine } from "../../core/text";
import { startProcess } from "../../system/process";
import { isProgram } from "../../system/programs";
import type { FilesOptions } from "../options";
import { PathPolicy } from "../path-policy";
import { isFolder } from "../paths";
import type { Cover } from "../undo/cover";
import { confinementFor, type ConfinedAccess, type ConfineRequest } from "./confinement";
import { Confiner, type RunningCommand } from "./confiner";
import { emptyNetwork } from "./connect";
import { inBash, inPowerShell } from "./invocation";
import { certificatesOf, hostsOfMirrors, mirrorsOf } from "./mirrors";
import { Networks, type CommandNetwork, type NetworkRequest } from "./network";

const retrySandboxMs = 10_000;
/** How long a confiner waits for the next command. It holds about 60 MB. */
const idleMs = 120_000;
/** Linux takes no argument over 128 KiB. */
const maxLineBytes = 120_000;

export type Access = ConfinedAccess | "full";

export interface StartedCommand extends RunningCommand {
  /** Absent if it is unconfined, or has nothing to reach. */
  network?: CommandNetwork;
  /** What it cannot read. Absent if it is unconfined. */
  hidden?: string[];
}

const modelKeys = /^(ANTHROPIC_(API_KEY|AUTH_TOKEN|CUSTOM_HEADERS)|OPENAI_API_KEY|HOLDFAST_API_KEY)$/i;
/** The editor's own plumbing, which would turn a program built on Electron into plain Node. */
const editorVariables = /^(ELECTRON_|VSCODE_)/i;
const harmless = new RegExp(
  "^(PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_[A-Z]+|TZ|" +
    "(JAVA|CARGO|RUSTUP|VOLTA|PNPM|GEM)_HOME|(PYENV|RBENV|DOTNET)_ROOT|GO(ROOT|PATH)|" +
    "NVM_DIR|ASDF_DIR|VIRTUAL_ENV|CONDA_PREFIX|DEVELOPER_DIR|SDKROOT)$",
);

/** Nobody is there to page, type or close an editor. */
const unattended = {
  TERM: "dumb",
  NO_COLOR: "1",
  PAGER: "cat",
  GIT_PAGER: "cat",
  EDITOR: "false",
  VISUAL: "false",
  GIT_EDITOR: "false",
  GIT_SEQUENCE_EDITOR: "false",
  GIT_MERGE_AUTOEDIT: "no",
  GIT_TERMINAL_PROMPT: "0",
};

/** `fault` says why commands cannot be confined here, and how to change that. */
type ShellSandbox = Pick<ConfineRequest, "linux"> | { fault: string };

/** Starts commands with the access that they were given, and ends whatever they leave behind. */
export class Shell {
  readonly networks: Networks;
  /** Is given the secret files before each confined command starts. */
  beforeConfined?: (secrets: string[]) => Promise<unknown>;
  readonly #options: FilesOptions;
  readonly #started = new Set<RunningCommand>();
  /** By whether the sandbox is to have a network. */
  readonly #probes = new Map<boolean, { sandbox: ShellSandbox; at: number }>();
  #idle?: { confiner: Confiner; timer: NodeJS.Timeout };
  #retired?: Promise<void>;
  #isClosed = false;

  constructor(options: FilesOptions) {
    this.#options = options;
    this.networks = new Networks(options.env);
  }

  /** Only Windows is expected to have none. There, it comes with git. */
  bash(): string | undefined {
    const find = (name: string): string | undefined => new PathPolicy(this.#options).findTrustedProgram(name);
    if (process.platform !== "win32") return ["/bin/bash"].find(isProgram) ?? find("bash");
    const git = find("git");
    return git && [join(dirname(git), "..", "bin", "bash.exe")].find(isProgram);
  }

  /** A missing sandbox is looked for again after a while, since the user may have installed it. */
  sandbox(hasNetwork = false): ShellSandbox {
    const probe = this.#probes.get(hasNetwork);
    if (probe && (!("fault" in probe.sandbox) || Date.now() - probe.at < retrySandboxMs))
      return probe.sandbox;
    const sandbox = findSandbox(this.#options, hasNetwork);
    this.#probes.set(hasNetwork, { sandbox, at: Date.now() });
    return sandbox;
  }

  mirrorHosts(): string[] {
    return hostsOfMirrors(mirrorsOf(this.#options.env, new PathPolicy(this.#options).userHome));
  }

  async start(
    line: string,
    access: Access,
    signal: AbortSignal,
    wanted: NetworkRequest,
    cover?: Cover,
  ): Promise<StartedCommand> {
    if (line.includes("\0")) throw new Error("A command cannot hold a NUL character, so nothing ran.");
    if (Buffer.byteLength(line) > maxLineBytes)
      throw new Error("A command can have 120 KB at most, so nothing ran. Put long text in a file.");
    const child = await (access === "full"
      ? this.#startUnconfined(line, cover)
      : this.#withNetwork(wanted, (network) => this.#startConfined(line, access, signal, network, cover)));
    this.#started.add(child);
    // The window closed while it was starting.
    if (this.#isClosed) await this.stop(child);
    return child;
  }

  async stop(child: RunningCommand): Promise<void> {
    await child.stop();
    this.#started.delete(child);
    // A daemon that got away would otherwise keep this process alive through its streams.
    for (const stream of [child.stdout, child.stderr]) stream.destroy();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#retireIdle();
    await Promise.all([...this.#started].map((child) => this.stop(child)));
    await this.#retired;
  }

  async #withNetwork(
    wanted: NetworkRequest,
    start: (network: ConfineRequest["network"]) => Promise<StartedCommand>,
  ): Promise<StartedCommand> {
    const network = await this.networks.open(wanted, process.platform === "linux");
    try {
      const child = await start(network?.access);
      void child.exited.then(() => network?.close());
      return { ...child, network };
    } catch (error) {
      network?.close();
      throw error;
    }
  }

  async #startUnconfined(line: string, cover?: Cover): Promise<RunningCommand> {
    const { root: cwd, env: userEnv } = this.#options;
    const env = commandEnvironment(this.#options, false);
    const bash = this.bash();
    if (!bash && process.platform !== "win32")
      throw new Error("bash was not found. Install it to run commands.");
    const { input, ...program } = bash ? inBash(bash, line) : inPowerShell(userEnv, line);
    const child = await startProcess({ ...program, env, cwd });
    child.recordEnd(cover?.endRecord);
    child.stdin.end(input);
    return child;
  }

  async #startConfined(
    line: string,
    access: ConfinedAccess,
    signal: AbortSignal,
    network: ConfineRequest["network"],
    cover?: Cover,
  ): Promise<StartedCommand> {
    const { root, home, folder, assets, env } = this.#options;
    const [sandbox, bash] = [this.sandbox(), this.bash()];
    if ("fault" in sandbox || !bash) throw new Error("A command cannot be confined here, so nothing ran.");
    const pathPolicy = new PathPolicy(this.#options);
    // A new one starts up during the survey.
    const confiner = await this.#takeConfiner(pathPolicy.userHome);
    try {
      const { secrets, ...confinement } = await confinementFor(access, pathPolicy, env, signal);
      await this.beforeConfined?.(secrets);
      confinement.unwritable.push(...(cover?.unsaved ?? []));
      const { variables, npmrc } = mirrorsOf(env, pathPolicy.userHome);
      const request: ConfineRequest = {
        ...confinement,
        asideFolder: cover?.asideFolder,
        ...sandbox,
        line,
        bash,
        network,
        settingFiles: { npm_config_userconfig: npmrc, ...(network && certificatesOf(env)) },
        env: { ...commandEnvironment(this.#options, true), ...variables },
        workspace: { root, home, folder, assets, folders: pathPolicy.folders, globs: this.#options.globs() },
      };
      const child = confiner.run(request, cover?.endRecord, () => this.#keep(confiner));
      return { ...child, hidden: confinement.unreadable };
    } catch (error) {
      await confiner.close();
      throw error;
    }
  }

  async #takeConfiner(userHome: string): Promise<Confiner> {
    const { root, assets } = this.#options;
    if (!this.#idle?.confiner.isUsable || !isFolder(root)) {
      this.#retireIdle();
      return Confiner.start(assets, userHome, root);
    }
    const { confiner, timer } = this.#idle;
    clearTimeout(timer);
    this.#idle = undefined;
    return confiner;
  }

  #keep(confiner: Confiner): void {
    this.#retireIdle();
    this.#idle = { confiner, timer: setTimeout(() => this.#retireIdle(), idleMs) };
    if (this.#isClosed) this.#retireIdle();
  }

  #retireIdle(): void {
    if (!this.#idle) return;
    clearTimeout(this.#idle.timer);
    this.#retired = Promise.all([this.#retired, this.#idle.confiner.close()]).then(() => {});
    this.#idle = undefined;
  }
}

function commandEnvironment(options: FilesOptions, isConfined: boolean): Record<string, string> {
  const { env } = options;
  const ofLedger = options.ledgerCredentials().variables;
  const variables = Object.entries(env).filter((entry): entry is [string, string] => entry[1] !== undefined);
  // The key may also be there under another name. A short one is a placeholder for a local model.
  const keys = variables
    .filter(([name, value]) => modelKeys.test(name) && value.length >= 6)
    .map(([, key]) => key);
  const passed = variables
    .filter(([name, value]) => !modelKeys.test(name) && !keys.some((key) => value.includes(key)))
    .filter(([name]) => !ofLedger.includes(name))
    .filter(([name]) => (isConfined ? harmless.test(name) : !editorVariables.test(name)));
  return { ...Object.fromEntries(passed), ...unattended };
}

/** Tries the sandbox out, since containers and security modules often forbid one that is installed. */
function findSandbox(options: FilesOptions, hasNetwork: boolean): ShellSandbox {
  if (process.platform === "darwin") {
    const refusal = whyRefused("/usr/bin/sandbox-exec", [
      "-p",
      "(version 1)(allow default)",
      "/usr/bin/true",
    ]);
    return refusal ? { fault: `macOS refused to start one (${refusal}).` } : {};
  }
  if (process.platform !== "linux") return { fault: "Open the folder in WSL or a dev container to get one." };
  const bubblewrap = new PathPolicy(options).findTrustedProgram("bwrap");
  if (!bubblewrap) return { fault: "Install bubblewrap to get one, as with `sudo apt install bubblewrap`." };
  const socketFilter = join(options.assets, `apply-seccomp-${process.arch}`);
  if (!existsSync(socketFilter)) return { fault: `Holdfast has no socket filter for ${process.arch}.` };
  try {
    // Some installers drop the mode.
    if (!isProgram(socketFilter)) chmodSync(socketFilter, 0o755);
  } catch (error) {
    return { fault: `The socket filter cannot be run: ${errorMessage(error)}` };
  }
  const isolation = "--unshare-user --unshare-pid --unshare-net --ro-bind / / --dev /dev --proc /proc".split(
    " ",
  );
  const around = hasNetwork ? [...emptyNetwork, bubblewrap] : [];
  const refusal = whyRefused(bubblewrap, [...around, ...isolation, socketFilter, "/bin/sh", "-c", ":"]);
  if (!refusal) return { linux: { bubblewrap, socketFilter } };
  const remedy =
    "Allow unprivileged user namespaces to get one (on Ubuntu, with an AppArmor profile for bwrap).";
  return { fault: `bubblewrap failed (${refusal}). ${remedy}` };
}

function whyRefused(program: string, args: string[]): string | undefined {
  const { status, stderr, error } = spawnSync(program, args, { env: {}, encoding: "utf8", timeout: 10_000 });
  return status === 0 ? undefined : oneLine(error?.message ?? stderr, 200) || `status ${status}`;
}
