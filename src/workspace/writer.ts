import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { hasCode } from "../system/files";
import { newId } from "../system/ids";
import { readContents, sameBytes, statOrNothing, type Contents } from "./contents";
import type { FilesEditor } from "./editor";
import { followLinks, isWithin } from "./paths";

export const staleMessage = "The file changed in the meantime, so nothing was written. Read it again.";

/**
 * The only code that changes a user's file. It writes all of `bytes` or nothing, and only over `expected`.
 * No bytes means no file.
 */
export async function writeContents(
  path: string,
  expected: Contents,
  bytes: Buffer | undefined,
  editor?: FilesEditor,
): Promise<void> {
  const checkUnchanged = (): void => {
    const now = readContents(path, editor);
    const isSame = now.isUnsaved === expected.isUnsaved && sameBytes(now.bytes, expected.bytes);
    if (!isSame || followLinks(path) !== path) throw new Error(staleMessage);
  };
  checkUnchanged();
  if (expected.isUnsaved) {
    if (!bytes) throw new Error("The file has unsaved changes, so it was not removed.");
    const isEdited = await editor?.editUnsaved(path, String(expected.bytes), String(bytes));
    if (!isEdited) throw new Error(staleMessage);
  } else if (bytes) writeToDisk(path, bytes, checkUnchanged);
  else fs.rmSync(path);
}

function writeToDisk(path: string, bytes: Buffer, checkUnchanged: () => void): void {
  const stats = statOrNothing(path);
  if (stats && !(stats.mode & 0o222)) throw new Error(`${path} is read-only.`);
  if (stats) fs.accessSync(path, fs.constants.W_OK);
  // A rename would part the file from its other names.
  if (stats && stats.nlink > 1) return overwrite(path, bytes, stats.size);
  fs.mkdirSync(dirname(path), { recursive: true });
  const temporary = join(dirname(path), `.holdfast-${newId()}.tmp`);
  try {
    fs.writeFileSync(temporary, bytes, { flag: "wx", mode: stats ? 0o600 : 0o666, flush: true });
    if (stats) fs.chownSync(temporary, stats.uid, stats.gid);
    if (stats) fs.chmodSync(temporary, stats.mode);
    checkUnchanged();
    fs.renameSync(temporary, path);
  } catch (error) {
    // The file is somebody else's, a mount point, or held open on Windows.
    if (!stats || !hasCode(error, "EPERM", "EACCES", "EBUSY")) throw error;
    checkUnchanged();
    overwrite(path, bytes, stats.size);
  } finally {
    fs.rmSync(temporary, { force: true });
  }
}

/** Grows the file first, so that a full disk is met before any old byte is gone. */
function overwrite(path: string, bytes: Buffer, oldSize: number): void {
  try {
    fs.appendFileSync(path, bytes.subarray(oldSize));
  } catch (error) {
    fs.truncateSync(path, oldSize);
    throw error;
  }
  fs.writeFileSync(path, bytes, { flag: "r+", flush: true });
  fs.truncateSync(path, bytes.length);
}

/** The outermost folder that writing this file would make. */
export function missingFolder(path: string): string | undefined {
  const folder = dirname(path);
  return folder === path || fs.existsSync(folder) ? undefined : (missingFolder(folder) ?? folder);
}

export function removeEmptyFolders(path: string, outermost: string): void {
  try {
    for (let folder = dirname(path); isWithin(outermost, folder); folder = dirname(folder))
      fs.rmdirSync(folder);
  } catch {
    // Something else lives there now.
  }
}
