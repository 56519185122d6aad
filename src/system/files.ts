import {
  closeSync,
  existsSync,
  fsyncSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
} from "node:fs";
import { errorMessage } from "../core/text";

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && "code" in error && codes.includes(String(error.code));
}

export function makePrivateFolder(folder: string): void {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
}

/** Undefined if `read` throws. For questions about files, where any failure means "no". */
export function orNothing<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** Undefined if `read` meets a path that does not exist. Any other failure is thrown. */
export function unlessMissing<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch (error) {
    if (hasCode(error, "ENOENT", "ENOTDIR")) return undefined;
    throw error;
  }
}

/** The names in one of Holdfast's own folders, which may not have been made yet. Any other failure is thrown. */
export function storedNames(folder: string): string[] {
  return existsSync(folder) ? readdirSync(folder) : [];
}

/** Reads a UTF-8 file that a program wrote. Undefined when there is no such file. */
export function readText(file: string): string | undefined {
  return unlessMissing(() => new TextDecoder().decode(readFileSync(file)));
}

/**
 * Reads a text file that a user wrote. Undefined when there is no such file. Its errors are worded to
 * follow the file's name. A pipe or a device would hang the reader, so it is refused.
 */
export function readSmallFile(file: string, mostMegabytes = 1): string | undefined {
  return unlessMissing(() => {
    const stats = statSync(file);
    // An empty folder is the sandbox's placeholder for a file that is missing.
    if (stats.isDirectory() && readdirSync(file).length === 0) return undefined;
    if (!stats.isFile()) throw new Error("it is not an ordinary file.");
    if (stats.size > mostMegabytes * 2 ** 20)
      throw new Error(`it is larger than the limit of ${mostMegabytes} MB.`);
    return decodeText(readFileSync(file));
  });
}

const byteOrderMarks = { "utf-8": "efbbbf", "utf-16le": "fffe", "utf-16be": "feff" };

function decodeText(bytes: Buffer): string {
  const start = bytes.toString("hex", 0, 3);
  const [encoding] = Object.entries(byteOrderMarks).find(([, mark]) => start.startsWith(mark)) ?? [];
  const decoder = new TextDecoder(encoding, { fatal: true });
  try {
    const text = decoder.decode(bytes);
    // UTF-16 without its mark passes for UTF-8, with a NUL beside each letter.
    if (!text.includes("\0")) return text;
  } catch (error) {
    if (!hasCode(error, "ERR_ENCODING_INVALID_ENCODED_DATA")) throw error;
  }
  throw new Error(`it is not text in ${decoder.encoding.toUpperCase()}. Save it as UTF-8.`);
}

/** A short text that changes whenever the file does. Empty when there is no such file. */
export function stampOf(file: string): string {
  try {
    const stats = statSync(file, { throwIfNoEntry: false });
    return stats ? `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}` : "";
  } catch (error) {
    return errorMessage(error);
  }
}

export function removeIfOlder(file: string, ageMs: number): void {
  const writtenAt = statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (Date.now() - writtenAt > ageMs) rmSync(file, { force: true });
}

/** A new file survives a power cut only once its folder is synced. Windows has no such call. */
export function syncFolder(folder: string): void {
  if (process.platform === "win32") return;
  const descriptor = openSync(folder, "r");
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}
