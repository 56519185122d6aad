import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { statOrNothing } from "../contents";
import { followLinks, isWithin } from "../paths";
import { pathFolders } from "../programs";
import type { Ripgrep } from "../ripgrep";
import { sensitiveGlobs } from "../sensitive-names";
import type { Territory } from "../territory";

/** Relative to the user's home. Where a tool keeps its sign-in beside its code, only the code is named. */
const toolchains = [
  ...[
    ".nvm",
    ".volta",
    ".fnm",
    ".bun",
    ".deno",
    ".asdf",
    ".pyenv",
    ".rbenv",
    ".sdkman",
    ".rustup",
    ".nix-profile",
  ],
  ...[".cargo/bin", ".cargo/registry", ".cargo/git", "go/bin", "go/pkg", ".m2/repository", ".nuget/packages"],
  ...[".local/bin", ".local/lib", ".cache/node/corepack", "miniconda3", "miniforge3", "anaconda3"],
  ...["fnm", "mise", "pnpm", "pipx", "uv/python", "uv/tools"].map((name) => `.local/share/${name}`),
];
const systemSecrets = ["/etc/shadow", "/etc/ssh", "/etc/ssl/private", "/run/secrets", "/var/run/secrets"];
const protectedFolders = [".git", ".holdfast", ".vscode", ".cursor"];

/** Real paths. Of two that overlap, the deeper one decides. */
export interface Confinement {
  unreadable: string[];
  readable: string[];
  writable: string[];
  unwritable: string[];
}

interface Setting {
  territory: Territory;
  ripgrep: Ripgrep;
  env: NodeJS.ProcessEnv;
  signal: AbortSignal;
}

export async function confinementFor(access: "read" | "workspace", setting: Setting): Promise<Confinement> {
  const { territory, env } = setting;
  const { folders, userHome } = territory;
  const found = await findSensitiveFiles(setting);
  // A link is left out of any listing, and its target may have an innocent name.
  const linked = folders.map((folder) => followLinks(join(folder, ".env")));
  const secrets = [...found.filter((path) => territory.isSecret(path)), ...linked.filter(isFile)];
  const stores = [...territory.secretPaths, ...systemSecrets].filter((path) => existsSync(path));
  const tools = [...toolchains.map((name) => join(userHome, name)), ...pathFolders(env)].filter(
    (path) => existsSync(path) && isWithin(userHome, path) && !isWithin(followLinks(path), userHome),
  );
  const isHomeHidden = !territory.contains(userHome) && !isWithin(userHome, "/usr");
  const reading = {
    unreadable: [...new Set([...(isHomeHidden ? [userHome] : []), ...stores, ...secrets])],
    readable: [...folders, ...tools],
  };
  if (access === "read") return { ...reading, writable: [], unwritable: [] };

  const unwritable = [
    ...found.flatMap((path) => territory.protectedPart(path) ?? []),
    ...territory.protectedPaths().map(asMountPoint),
    ...[...stores, ...secrets].filter((path) => territory.contains(path)),
  ];
  const all = [...new Set(unwritable)];
  const outermost = all.filter((path) => !all.some((other) => other !== path && isWithin(other, path)));
  return { ...reading, writable: folders, unwritable: outermost };
}

/** Linux guards a missing path by standing an empty one in its place. Naming a file inside makes that a folder. */
function asMountPoint(path: string): string {
  return protectedFolders.includes(basename(path)) && !existsSync(path) ? join(path, "config") : path;
}

function isFile(path: string): boolean {
  return statOrNothing(path)?.isFile() ?? false;
}

/** Linux takes paths and not patterns, so the files are looked for before each command. */
async function findSensitiveFiles({ territory, ripgrep, signal }: Setting): Promise<string[]> {
  const globs = [...sensitiveGlobs, "!node_modules", "!**/.git/*/"].map((glob) => `--iglob=${glob}`);
  const found: string[] = [];
  await ripgrep.run({
    args: ["--files", "--null", "--hidden", "--no-ignore", ...globs, "--", ...territory.folders],
    cwd: territory.root,
    separator: "\0",
    signal,
    take: (path) => found.push(path) > 0,
  });
  return found;
}
