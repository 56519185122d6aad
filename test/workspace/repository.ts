import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { FilesEditor, WorkspaceOptions } from "../../src/app/workspace";
import { resultText } from "../../src/core/tool";
import { orNothing } from "../../src/system/files";
import { write } from "../support/folders";
import { call } from "../support/model-server";
import { makeProject, type ProjectOptions } from "../support/project";
import { openWindow } from "../support/workspace";

export const edit = (path: string, old: string, replacement: string, all?: boolean) =>
  call("edit_file", { path, old, new: replacement, all });
export const create = (path: string, content: string) => call("write_file", { path, content });
export const read = (path: string, page = {}) => call("read_file", { path, ...page });
export const shell = (command: string, access = "read", timeoutSeconds?: number) =>
  call("shell", { command, access, timeoutSeconds });

/** Unconfined commands included. */
export const allowing = (tool: string) => ({ config: { rules: [{ tool, then: "allow", access: "full" }] } });
export const asking = (tool: string) => ({ config: { rules: [{ tool, then: "ask" }] } });

/** An open workspace that holds these files. */
export async function openRepository(
  files: Record<string, string | Buffer> = {},
  setup: ProjectOptions = {},
  options: Partial<WorkspaceOptions> = {},
) {
  const project = await makeProject(setup);
  // npm puts its tools on the PATH. No user has them there, and each command would search them for secrets.
  project.env.PATH = project.env.PATH?.split(delimiter)
    .filter((folder) => !folder.includes("node_modules"))
    .join(delimiter);
  const at = (name: string) => join(project.root, name);
  for (const [name, content] of Object.entries(files)) write(at(name), content);
  const window = openWindow(project, options);
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"];
  return {
    ...window,
    project,
    steps: window.steps.bind(window),
    answer: window.answer.bind(window),
    expectUsable: window.expectUsable.bind(window),
    at,
    put: (name: string, content: string | Buffer) => write(at(name), content),
    bytes: (name: string) => readFileSync(at(name)),
    text: (name: string) => readFileSync(at(name), "utf8"),
    has: (name: string) => existsSync(at(name)),
    git: (...args: string[]) =>
      execFileSync("git", [...identity, ...args], {
        cwd: project.root,
        env: project.env,
        stdio: "pipe",
      }).toString(),
    /** The text of one call made by hand. */
    use: async (tool: string, args = {}) => resultText(await window.call(tool, args)),
    lastRun: () => ({ ...window.chat.view.runs.at(-1)!, chat: window.chat.id }),
    /** Makes one call, expects it to be held, and declines it. */
    declined: async (block: ReturnType<typeof call>) => {
      const running = window.steps([block]);
      const hold = await window.answer({ kind: "decline" });
      const [result] = await running;
      return { hold, reasons: hold.reasons.join(" "), told: result!.text };
    },
  };
}

/** An editor with these folders open, and nothing else. */
export function editorWith(folders: () => string[]): FilesEditor {
  return {
    folders,
    unsavedPaths: () => [],
    unsavedText: () => undefined,
    editUnsaved: async () => false,
    diagnostics: () => [],
    stalePaths: async () => [],
    analyse: async () => ({ isStale: false }),
    ripgrep: [],
  };
}

export function isRunning(commandLine: string) {
  // Tests ask this a hundred times a second, and starting `ps` takes longer than that allows.
  const lines =
    process.platform === "linux"
      ? readdirSync("/proc")
          .filter((name) => /^\d+$/.test(name))
          .map((id) => orNothing(() => readFileSync(`/proc/${id}/cmdline`, "utf8").replaceAll("\0", " ")))
      : execFileSync("ps", ["-A", "-o", "args="], { encoding: "utf8" }).split("\n");
  return lines.some((line) => line?.trim() === commandLine);
}
