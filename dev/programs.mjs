// Finding and running other programs. No package is imported here: this runs before `npm ci` has.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { root } from "./paths.mjs";

/** A failure whose message says all there is to say, so it is printed without a stack. */
export class SetupError extends Error {}

export async function main(script) {
  try {
    await script();
  } catch (error) {
    console.error(error instanceof SetupError ? error.message : error);
    process.exit(1);
  }
}

export function isFile(path) {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The first of `names` that is on the PATH, else the first of `places` that exists. */
export function findProgram(names, places = []) {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  const endings = process.platform === "win32" ? [".exe", ".cmd", ".bat"] : [""];
  const files = names.flatMap((name) => endings.map((ending) => name + ending));
  return [...files.flatMap((file) => folders.map((folder) => join(folder, file))), ...places].find(isFile);
}

export function run(command, args, options = {}) {
  const { status, signal, error } = spawnSync(command, args, { cwd: root, stdio: "inherit", ...options });
  if (status === 0) return;
  throw new SetupError(
    `${[command, ...args].join(" ")} failed: ${error?.message ?? signal ?? `status ${status}`}`,
  );
}

export function runScript(name) {
  run(process.execPath, [join(root, "dev", name)]);
}

/** Starts a script now, and gives the function that waits for it. */
export function startScript(name) {
  const child = spawn(process.execPath, [join(root, "dev", name)], { cwd: root, stdio: "inherit" });
  return async () => {
    if (child.exitCode === null && child.signalCode === null) await once(child, "exit");
    if (child.exitCode !== 0) throw new SetupError(`dev/${name} failed.`);
  };
}

/** Ends this process with vitest's status. */
export function runVitest(args, env) {
  const vitest = [
    join(root, "node_modules", "vitest", "vitest.mjs"),
    "run",
    "--config=test/vitest.config.ts",
  ];
  const reporters = ["--reporter=default", "--reporter=./dev/tally.mjs"];
  const options = {
    cwd: root,
    stdio: "inherit",
    env: { ...process.env, ...env, VITE_CONFIG_NATIVE_IGNORE_WARNING: "true" },
  };
  process.exit(spawnSync(process.execPath, [...vitest, ...reporters, ...args], options).status ?? 1);
}
