import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { hasCode } from "./files";
import { newId } from "./ids";

interface ReplaceOptions {
  /** Called at the last moment. If it throws, nothing is written. */
  checkUnchanged?: () => void;
  newMode?: number;
}

/** Writes all of `bytes` to a real path or nothing, and keeps the file's mode, owner, attributes and other names. */
export function replaceFile(
  path: string,
  bytes: Buffer,
  { checkUnchanged, newMode = 0o666 }: ReplaceOptions,
): void {
  const stats = fs.statSync(path, { throwIfNoEntry: false });
  if (stats && !(stats.mode & 0o222)) throw new Error(`${path} is read-only.`);
  if (stats) fs.accessSync(path, fs.constants.W_OK);
  // A rename would part the file from its other names.
  if (stats && stats.nlink > 1) return overwrite(path, bytes, stats.size);
  fs.mkdirSync(dirname(path), { recursive: true });
  const temporary = join(dirname(path), `.holdfast-${newId()}.tmp`);
  try {
    const descriptor = fs.openSync(temporary, "wx", stats ? 0o600 : newMode);
    try {
      if (stats) copyAttributes(path, temporary);
      fs.ftruncateSync(descriptor);
      fs.writeFileSync(descriptor, bytes);
      fs.fsyncSync(descriptor);
    } finally {
      fs.closeSync(descriptor);
    }
    if (stats) fs.chownSync(temporary, stats.uid, stats.gid);
    if (stats) fs.chmodSync(temporary, stats.mode);
    checkUnchanged?.();
    fs.renameSync(temporary, path);
  } catch (error) {
    // The file is somebody else's, a mount point, or held open on Windows.
    if (!stats || !hasCode(error, "EPERM", "EACCES", "EBUSY")) throw error;
    checkUnchanged?.();
    overwrite(path, bytes, stats.size);
  } finally {
    fs.rmSync(temporary, { force: true });
  }
}

/**
 * Node has no call for extended attributes and ACLs, so the system's `cp` copies them.
 * It copies those that it may, and one that it may not is no reason to refuse the write.
 */
function copyAttributes(from: string, to: string): void {
  if (process.platform === "win32") return;
  const options = process.platform === "linux" ? ["--attributes-only", "--preserve=mode,xattr"] : ["-p"];
  const env = { PATH: "/bin:/usr/bin:/run/current-system/sw/bin" };
  spawnSync("cp", [...options, "--", from, to], { env, stdio: "ignore", timeout: 5_000 });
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
