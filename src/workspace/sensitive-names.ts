import { readFileSync, statSync } from "node:fs";
import { basename } from "node:path";
import picomatch from "picomatch";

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
const maybeSecretFiles = [".npmrc", "*.pem", "id_{rsa,dsa,ecdsa,ed25519}?*", "*service*account*.json"];
const secretContent = /PRIVATE KEY|_auth|_password/;
const maxInspectedBytes = 1_000_000;
const secretFolders = [".ssh", ".aws", ".gnupg", ".kube", ".azure"];

/** Files and folders whose content some program outside the sandbox obeys. */
export const protectedNames = [
  ".holdfast",
  ".mcp.json",
  ".git",
  ".gitattributes",
  ".gitconfig",
  ".gitmodules",
  ".githooks",
  ".husky",
  ".vscode",
  ".cursor",
  ".idea",
  ".devcontainer",
  ".devcontainer.json",
  "*.code-workspace",
  ".{bashrc,bash_profile,zshrc,zshenv,zprofile,profile}",
];

/** Relative to the user's home. They matter when the workspace or a toolchain holds them. */
export const credentialStores = [
  ...secretFolders,
  ".config",
  ".docker",
  ".password-store",
  ".local/share/keyrings",
  ".claude",
  ".claude.json",
  ".bash_history",
  ".zsh_history",
  "Library",
  "AppData",
];

/** Finds every file for which the functions below might say yes. */
export const sensitiveGlobs = [
  ...secretFiles,
  ...maybeSecretFiles,
  ...protectedNames,
  ...[...secretFolders, ...protectedNames].map((name) => `**/${name}/**`),
];

function matcher(globs: string[]): (name: string) => boolean {
  let matches: picomatch.Matcher | undefined;
  // Most disks on macOS and Windows ignore case. Windows also drops a name's last dots and its stream.
  const plain = (name: string): string => name.replace(/[. ]*(:.*)?$/, "");
  return (name) => {
    matches ??= picomatch(globs, { dot: true, nocase: true });
    return matches(name) || matches(plain(name));
  };
}

const isSecretName = matcher(secretFiles);
const isTemplate = matcher(templates);
const mayBeSecret = matcher(maybeSecretFiles);
export const isSecretFolderName = matcher(secretFolders);
export const isProtectedName = matcher(protectedNames);

export function isSecretFile(path: string): boolean {
  const name = basename(path);
  return (isSecretName(name) && !isTemplate(name)) || (mayBeSecret(name) && holdsSecret(path));
}

function holdsSecret(path: string): boolean {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) return false;
    return stats.size > maxInspectedBytes || secretContent.test(readFileSync(path, "latin1"));
  } catch {
    return false;
  }
}
