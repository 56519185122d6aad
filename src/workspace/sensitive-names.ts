import { readFileSync, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { orNothing } from "../system/files";
import { isFile, isLink, pathsIn } from "./paths";

const secretFiles = [
  ".env",
  ".env[._~-]*",
  "*.env",
  ".envrc",
  ".dev.vars",
  ".netrc",
  ".pgpass",
  ".pypirc",
  ".git-credentials",
  "credentials",
  "credentials.{json,toml}",
  "secrets.{json,toml,yaml,yml}",
  "id_{rsa,dsa,ecdsa,ed25519}",
  "*.{key,p12,pfx,ppk,jks,keystore,tfstate,tfstate.backup}",
];
const templates = ["*[._-]{example,sample,template,dist}", "*.{js,ts}"];
/** Most files with these names are harmless, and tools need them, so their content decides. */
const maybeSecretFiles = [
  "{.,}npmrc",
  ".yarnrc.yml",
  "pip.conf",
  "*.pem",
  "id_{rsa,dsa,ecdsa,ed25519}?*",
  "*service*account*.json",
];
const secretContent =
  /PRIVATE KEY|_auth|_password|npmAuth(Token|Ident): *["']?[^\s"'$]|:\/\/[^\s/:@]+:[^\s/@$]+@/;
const maxInspectedBytes = 1_000_000;
export const secretFolders = [".ssh", ".aws", ".gnupg", ".kube", ".azure"];

/** Their commands, skills and subagents are Markdown, but can grant tools and run hooks. */
const agentFolders =
  ".{agents,amp,augment,claude,cline,codex,continue,cursor,devin,factory,gemini,junie,kilo,kilocode,opencode,qwen,roo,trae,windsurf}";

/** Folders of ordinary files, and the names in each that are not. */
const protectedInside = {
  ".amazonq": "{*.json,agents,cli-agents}",
  ".clinerules": "{hooks,workflows}",
  ".config": "{lefthook*,mise,mise.*}",
  ".github": "{agents,chatmodes,copilot,hooks,skills,lsp.json,mcp.json}",
  ".kiro": "{agents,hooks,settings}",
  ".vim": "coc-settings.json",
  mise: "{conf.d,config.toml,config.*.toml}",
};

/** What tells a program outside the sandbox to run something, or what it may do unasked. */
const protectedNames = [
  ".holdfast",
  // Version control, and the managers of git's hooks.
  ".{git,gitattributes,gitconfig,gitmodules,hg,jj}",
  ".{githooks,git-hooks,git_hooks,husky,lefthook,lefthook-local}",
  "{.,}lefthook{,-local}.{yml,yaml,toml,json,jsonc}",
  ".{pre-commit-config,overcommit,local-overcommit}.{yml,yaml}",
  "{prek.toml,hk.pkl,hk.local.pkl,captainhook.json,grumphp.yml}",
  ".{huskyrc,lintstagedrc}{,.*}",
  "{husky,lint-staged}.config.*",
  "{.,}simple-git-hooks.{json,js,cjs,mjs}",
  // Agents.
  agentFolders,
  ".{mcp.json,claude.json,roomodes,aider.conf.yml}",
  "{.,}{opencode,crush,kilo}.{json,jsonc}",
  ".{ai,aider,cline,codeium,cursor,gemini,kilocode,roo}ignore",
  ".aiexclude",
  // Editors.
  ".{vscode,idea,zed,fleet,helix,theia,devcontainer,devcontainer.json}",
  "*.{code-workspace,sublime-project}",
  ".{exrc,vimrc,lvimrc,nvimrc,nvim.lua,lazy.lua,dir-locals.el,dir-locals-2.el}",
  // Shells, and what they load on entering a folder.
  ".{bashrc,bash_profile,bash_login,zshrc,zshenv,zprofile,zlogin,profile,ripgreprc}",
  ".{envrc,direnv,mise,rtx.toml}",
  "{.,}mise{,.*}.toml",
  ...Object.entries(protectedInside).map(([folder, names]) => `${folder}/${names}`),
];
/** Prose in an agent's folder, which runs nothing. */
const agentDocuments = [`${agentFolders}/{{AGENTS,CLAUDE,GEMINI}.md,{rules,plans}/{*/,}*.{md,mdc}}`];

/** They show which toolchains' caches need preparing. */
export const buildFiles = ["Cargo.toml", "pom.xml", "gradlew"];

/** Relative to the user's home. They matter when the workspace or a toolchain holds them. */
export const credentialStores = [
  ...secretFolders,
  ".config",
  ".docker",
  ".password-store",
  ".local/share/keyrings",
  ".claude",
  ".claude.json",
  ".codex",
  ".gemini",
  ".bash_history",
  ".zsh_history",
  "Library",
  "AppData",
];

/**
 * One expression for whole names in a path with forward slashes, since every file of a workspace is tried.
 * Most disks on macOS and Windows ignore case. Windows also drops a name's last dots and its stream.
 */
function expression(globs: string[], place: "alone" | "last" | "anywhere"): RegExp {
  const nameEnd = "[. ]*(?::[^/]*)?";
  const syntax: Record<string, string> = {
    ".": "\\.",
    "*": "[^/]*",
    "?": "[^/]",
    "{": "(?:",
    ",": "|",
    "}": ")",
    "/": `${nameEnd}/`,
  };
  const source = globs.join(",").replace(/[.*?{,}/]/g, (sign) => syntax[sign]!);
  const [start, end] = [place === "alone" ? "^" : "(?:^|/)", place === "anywhere" ? "(?=/|$)" : "$"];
  return new RegExp(`${start}(?:${source})${nameEnd}${end}`, "iu");
}

/**
 * V8 compiles an expression twice, to bytecode and then to machine code, unless its first text is long.
 * For the large ones here, that would cost every process 10 ms.
 */
function compiledOnce(pattern: RegExp): (text: string) => boolean {
  let isCompiled = false;
  return (text) => {
    if (!isCompiled) pattern.test("/".repeat(1_000));
    isCompiled = true;
    return pattern.test(text);
  };
}

const secretName = expression(secretFiles, "alone");
const templateName = expression(templates, "alone");
const maybeSecretName = expression(maybeSecretFiles, "alone");
const secretFolder = expression(secretFolders, "anywhere");
const isProtected = compiledOnce(expression(protectedNames, "anywhere"));
const agentDocument = expression(agentDocuments, "last");
const mixedFolder = expression(Object.keys(protectedInside), "last");

/** False if a file of this name is secret or protected only in certain folders, or by the user's globs. */
export const isTellingName = compiledOnce(
  expression([...secretFiles, ...maybeSecretFiles, ...secretFolders, ...protectedNames], "alone"),
);

export function isInSecretFolder(subpath: string): boolean {
  return secretFolder.test(subpath);
}

/** `subpath` leads from the top of a workspace folder, with forward slashes. */
export function hasProtectedName(subpath: string): boolean {
  // Claude Code keeps whole checkouts in its folder.
  const inCheckout = subpath.replace(/^\.claude\/worktrees\/[^/]+\//, "");
  return isProtected(inCheckout) && isProtected(inCheckout.replace(agentDocument, ""));
}

export function mayHoldProtectedNames(subpath: string): boolean {
  return mixedFolder.test(subpath);
}

/** Packages ship their authors' editor settings, but no program loads them from there. */
export function isInDependencies(path: string): boolean {
  return /(^|[\\/])(node_modules|site-packages)([\\/]|$)/.test(path);
}

export function isSecretFile(path: string): boolean {
  const name = basename(path);
  return (secretName.test(name) && !templateName.test(name)) || (mayBeSecretFile(name) && holdsSecret(path));
}

/** Whether a file of this name is secret only if it holds a key or a password. */
export function mayBeSecretFile(name: string): boolean {
  return maybeSecretName.test(name);
}

function holdsSecret(path: string): boolean {
  const stats = orNothing(() => statSync(path));
  if (!stats?.isFile()) return false;
  if (stats.size > maxInspectedBytes) return true;
  return secretContent.test(orNothing(() => readFileSync(path, "latin1")) ?? "");
}

const agentSettings = [
  ".claude/settings.json",
  ".claude/settings.local.json",
  ".codex/hooks.json",
  ".cursor/hooks.json",
  ".gemini/settings.json",
  ".windsurf/hooks.json",
];

/** What configures git under any name: its own folder, hook folders, linked hooks and included files. */
export function gitHooks(repository: string, userHome: string): string[] {
  const { own, shared } = gitFolders(repository);
  // Not those under `~`, which belong to no one repository.
  const setting = (name: string, file = join(shared, "config")): string[] =>
    valuesIn(file, new RegExp(`^[ \\t]*${name}[ \\t]*=[ \\t]*"?([^\\s"~][^"#;\\r\\n]*)`, "gim"));
  const settings = [
    join(shared, "config"),
    join(userHome, ".gitconfig"),
    join(userHome, ".config/git/config"),
  ];
  const named = settings.flatMap((file) => setting("hooksPath", file));
  const folders = [join(shared, "hooks"), ...named.map((name) => resolve(repository, name))];
  const hooks = folders.flatMap(pathsIn);
  return [own, ...folders, ...hooks.filter(isLink), ...setting("path").map((name) => resolve(shared, name))];
}

/** A linked worktree has a folder of its own, but shares the repository's configuration and hooks. */
export function gitFolders(repository: string): { own: string; shared: string } {
  const [elsewhere = ".git"] = valuesIn(join(repository, ".git"), /^gitdir: *(.+)/g);
  const own = resolve(repository, elsewhere);
  const [common = "."] = valuesIn(join(own, "commondir"), /^(.+)/g);
  return { own, shared: resolve(own, common) };
}

/** The project's scripts that other agents' hooks name, as in `"$CLAUDE_PROJECT_DIR"/scripts/check.sh`. */
export function agentHooks(project: string): string[] {
  return agentSettings
    .flatMap((name) => valuesIn(join(project, name), /"command"\s*:\s*"((?:[^"\\]|\\.)*)/g))
    .flatMap((line) => line.replaceAll('\\"', "").split(/[\s=';&|]+/))
    .map((word) => resolve(project, word.replace(/^(\$\{?\w+\}?|.*\))\//, "")))
    .filter(
      (path) =>
        /(^|[\\/])[^.\\/]+$|\.([cm]?[jt]s|py|rb|(ba|z)?sh|ps1)$/.test(path) &&
        isFile(path) &&
        !isInDependencies(path),
    );
}

function valuesIn(file: string, pattern: RegExp): string[] {
  const text = (isFile(file) && orNothing(() => readFileSync(file, "utf8"))) || "";
  return [...text.matchAll(pattern)].map(([, value = ""]) => value.trim());
}
