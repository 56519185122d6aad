import { existsSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { safeStoredName } from "../core/text";
import { digest } from "../system/ids";

export function holdfastHome(env: NodeJS.ProcessEnv): string {
  return resolve(env.HOLDFAST_HOME || join(homedir(), ".holdfast"));
}

/** The nearest folder upwards that has `.holdfast` or `.git`, other than the user's home. */
export function findWorkspaceRoot(from: string, env: NodeJS.ProcessEnv): string {
  const start = realPath(from);
  const userHome = realPath(homedir());
  const stateHome = realPath(holdfastHome(env));
  const isMarked = (folder: string): boolean =>
    [".holdfast", ".git"]
      .map((mark) => join(folder, mark))
      .some((mark) => mark !== stateHome && existsSync(mark));
  for (let folder = start; ; folder = dirname(folder)) {
    if (folder !== userHome && isMarked(folder)) return folder;
    if (folder === dirname(folder)) return start;
  }
}

/** Where a workspace's chats, ledger and grants are kept. Never inside the repository. */
export function stateFolder(home: string, root: string): string {
  const readable = safeStoredName(basename(root)).slice(0, 40);
  return join(home, "workspaces", `${readable}-${digest(root).slice(0, 12)}`);
}

export function realPath(path: string): string {
  return existsSync(path) ? realpathSync.native(path) : resolve(path);
}
