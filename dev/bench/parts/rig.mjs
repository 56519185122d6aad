// What every measure needs: a scratch workspace, the built command line, and fair repetition.
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { root } from "../../paths.mjs";

export const cli = join(root, "dist", "cli.js");
export const part = (name) => join(root, "dev", "bench", "parts", name);

/** Leaves the build as it is when just installed. */
export function forgetCompiledCode() {
  rmSync(join(root, "dist", "compiled"), { recursive: true, force: true });
}

export async function inScratch(work) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "holdfast-bench-")));
  try {
    return await work(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }
}

export function write(file, text) {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text);
}

/** Runs Node in `folder/project`, with `folder` as its home and an environment built from nothing. */
export function node(folder, args, more = {}) {
  const cwd = join(folder, "project");
  mkdirSync(cwd, { recursive: true });
  const env = { PATH: process.env.PATH, HOME: folder, USERPROFILE: folder, ...more };
  const running = promisify(execFile)(process.execPath, args, { cwd, env, maxBuffer: 2 ** 28 });
  // `run` would wait a moment for piped input.
  running.child.stdin.end();
  return running;
}

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Each contestant's results. They take turns, so that a busy moment of the machine does not fall on just one. */
export async function interleave(rounds, contestants) {
  const results = Object.fromEntries(Object.keys(contestants).map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, measure] of Object.entries(contestants)) results[name].push(await measure());
  }
  return results;
}

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export function compare(ours, theirs) {
  const ms = (value) => `${value.toFixed(value < 20 ? 2 : 0)} ms`;
  return `${(ours / theirs).toFixed(2)}× (${ms(ours)} against ${ms(theirs)})`;
}
