import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Tool } from "../core/tool";
import { orNothing, readSmallFile } from "../system/files";
import type { FilesOptions } from "./options";
import { PathPolicy, type Location } from "./path-policy";
import { upwardsFrom } from "./paths";
import { Ripgrep, visibleFiles } from "./ripgrep";
import { SecretValues } from "./secret-values";
import { SeenFiles } from "./seen-files";
import { gitFolders } from "./sensitive-names";
import { Jobs } from "./shell/jobs";
import { releasePlaceholders } from "./shell/protected-files";
import { Shell } from "./shell/shell";
import { editFile, writeFile } from "./tools/editing";
import type { ToolParts } from "./tools/parts";
import { diagnostics, listFiles, readFile, searchFiles } from "./tools/reading";
import { jobTool, shellTool } from "./tools/shell";
import { Changes } from "./undo/changes";
import { CommandUndo } from "./undo/commands";
import { WorkerCode } from "./worker-code/worker-code";

/** The workspace's files, the tools that work on them, and Undo. Making one touches no file. */
export class Files {
  readonly changes: Changes;
  readonly commands: CommandUndo;
  readonly workerCode: WorkerCode;
  readonly secrets: SecretValues;
  readonly jobs: Jobs;
  readonly #parts: ToolParts;
  readonly #shell: Shell;
  readonly #options: FilesOptions;
  #tools?: Tool[];

  constructor(options: FilesOptions) {
    const { folder, editor } = options;
    this.#options = options;
    // Each chat has a folder in here, which is deleted with it.
    const chatFolders = join(folder, "results");
    this.changes = new Changes({
      chatFolders,
      locks: join(folder, "locks"),
      editor,
      branch: () => branchOf(options.root),
      apart: (paths, write) => this.commands.apart(paths, write),
    });
    this.workerCode = new WorkerCode(options, () => void this.commands.recover());
    this.commands = new CommandUndo(options, this.changes, this.workerCode);
    this.secrets = new SecretValues(options);
    this.#parts = {
      pathPolicy: () => new PathPolicy(options),
      editor,
      ripgrep: new Ripgrep(options),
      seenFiles: new SeenFiles(chatFolders),
      changes: this.changes,
    };
    this.#shell = new Shell(options);
    this.jobs = new Jobs(this.#shell, this.secrets);
  }

  tools(): Tool[] {
    const { editor } = this.#options;
    return (this.#tools ??= [
      ...[readFile, listFiles, searchFiles].map((define) => define(this.#parts)),
      ...[editFile, writeFile].map((define) => this.workerCode.recordingEdits(define(this.#parts))),
      shellTool(
        this.#shell,
        this.jobs,
        this.secrets,
        this.commands,
        () => this.#options.isTrusted(),
        this.#parts.pathPolicy,
      ),
      jobTool(this.jobs),
      ...(editor ? [diagnostics(this.#parts, editor)] : []),
    ]);
  }

  /** For judging many paths at one moment. */
  pathPolicy(): PathPolicy {
    return this.#parts.pathPolicy();
  }

  /** Where a path really leads, and whether a person must agree to its use. */
  locate(given: string): Location {
    return this.#parts.pathPolicy().locate(given);
  }

  /** Whether a file is secret, wherever it is. */
  isSecret(given: string): boolean {
    const pathPolicy = this.#parts.pathPolicy();
    return pathPolicy.isSecret(pathPolicy.locate(given).path) || pathPolicy.isSecret(given);
  }

  /** A real path as the model and the user know it. */
  label(path: string): string {
    return this.#parts.pathPolicy().label(path);
  }

  labels(paths: string[]): string[] {
    const pathPolicy = this.#parts.pathPolicy();
    return paths.map((path) => pathPolicy.label(path));
  }

  /** Deals with what killed commands have left. After a failure, the next command tries again. */
  async tidy(): Promise<void> {
    await Promise.all([releasePlaceholders(this.#options.folder).catch(() => {}), this.commands.recover()]);
  }

  /** The labels of the workspace's files, for a person to choose from. Ignored ones and packages are left out. */
  async listVisible(most: number): Promise<string[]> {
    const pathPolicy = this.#parts.pathPolicy();
    const labels: string[] = [];
    const packages = "--glob=!{node_modules,.venv,__pycache__}";
    await this.#parts.ripgrep.run({
      args: ["--files", "--null", "--follow", ...visibleFiles, packages, "--", ...pathPolicy.folders],
      cwd: pathPolicy.root,
      separator: "\0",
      signal: new AbortController().signal,
      take: (path) => labels.push(pathPolicy.label(path)) < most,
    });
    return labels;
  }

  /** Ends every command and job. */
  async close(): Promise<void> {
    this.workerCode.close();
    this.secrets.close();
    await Promise.all([this.jobs.close(), this.#shell.close()]);
    await this.commands.close();
    await releasePlaceholders(this.#options.folder).catch(() => {});
  }
}

/** Undefined outside a repository. */
function branchOf(root: string): string | undefined {
  const top = upwardsFrom(root).find((folder) => existsSync(join(folder, ".git")));
  const head = top && orNothing(() => readSmallFile(join(gitFolders(top).own, "HEAD")))?.trim();
  return head && (/^ref: (?:refs\/heads\/)?(.+)/.exec(head)?.[1] ?? `commit ${head.slice(0, 12)}`);
}
