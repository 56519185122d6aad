import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "./paths.mjs";
import { run } from "./programs.mjs";

/** Call this before importing any package, and import those with `import()`. */
export function ensureDependencies() {
  // While npm installs this package it is in charge of node_modules, unless it has put nothing there.
  const isBeingInstalled =
    process.env.npm_lifecycle_event === "prepare" && existsSync(join(root, "node_modules", "esbuild"));
  if (isBeingInstalled || matchesLockfile()) return;
  console.log("Installing dependencies with npm ci…");
  // No dependency needs its install script, and `npm install --global` would pass its own flag on to this.
  const flags = ["--include=dev", "--ignore-scripts", "--global=false", "--no-audit", "--no-fund"];
  // On Windows npm is a batch file, which only a shell can start.
  run("npm", ["ci", ...flags], { shell: process.platform === "win32" });
}

// Versions are compared, not file times, which every checkout changes.
function matchesLockfile() {
  const record = join(root, "node_modules", ".package-lock.json");
  if (!existsSync(record)) return false;
  const installed = packagesIn(record);
  return Object.entries(packagesIn(join(root, "package-lock.json"))).every(([path, { version, optional }]) =>
    installed[path] ? installed[path].version === version : path === "" || optional,
  );
}

function packagesIn(lockfile) {
  return JSON.parse(readFileSync(lockfile, "utf8")).packages;
}
