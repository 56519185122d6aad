import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished, vi } from "vitest";

export const repository = fileURLToPath(new URL("../..", import.meta.url));

/** Has a space in its path, as users' folders do. It is removed when the test ends. */
export function makeFolder() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "holdfast test-")));
  // What tidies up after a killed Holdfast may still be writing here.
  onTestFinished(() => vi.waitFor(() => discard(folder), 10_000));
  return folder;
}

/** The bin is bin.ts's, and a run without that set-up has none. */
export function discard(folder: string) {
  const bin = process.env.HOLDFAST_TEST_BIN;
  if (bin && existsSync(folder)) renameSync(folder, join(bin, basename(folder)));
  else rmSync(folder, { recursive: true, force: true });
}

export function write(file: string, content: string | Buffer | object) {
  mkdirSync(dirname(file), { recursive: true });
  const isRaw = typeof content === "string" || Buffer.isBuffer(content);
  writeFileSync(file, isRaw ? content : JSON.stringify(content, null, 2));
}

export function parseLines(text: string): any[] {
  return text
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));
}

export function readLines(file: string) {
  return existsSync(file) ? parseLines(readFileSync(file, "utf8")) : [];
}

export function filesUnder(folder: string) {
  const entries = readdirSync(folder, { recursive: true, withFileTypes: true });
  return entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
}
