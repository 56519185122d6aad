import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { isFile, isLink, namesIn } from "./paths";

/** Where a repository's hooks are. A folder of them can have any name, and a hook can be a link to any file. */
export function gitHooks(repository: string): string[] {
  const folders = [".git/hooks", ...configuredFolders(repository)].map((name) => resolve(repository, name));
  const hooks = folders.flatMap((folder) => namesIn(folder).map((name) => join(folder, name)));
  return [...folders, ...hooks.filter(isLink)];
}

/** Not those under `~`, which belong to no one repository. */
function configuredFolders(repository: string): string[] {
  const file = join(repository, ".git/config");
  try {
    const config = isFile(file) ? readFileSync(file, "utf8") : "";
    return [...config.matchAll(/^[ \t]*hooksPath[ \t]*=[ \t]*"?([^\s"~][^"#;\r\n]*)/gim)].map(
      ([, name = ""]) => name.trim(),
    );
  } catch {
    return [];
  }
}
