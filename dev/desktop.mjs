// Desktop VS Code: the user's own, or a copy fetched into .cache/.
import { join } from "node:path";
import { cache } from "./paths.mjs";
import { findProgram } from "./programs.mjs";

/** The release that the pinned code-server is built from. */
const version = "1.114.0";

export function canUseDesktop() {
  if (process.env.HOLDFAST_EDITOR === "code-server") return false;
  return process.platform !== "linux" || Boolean(process.env.DISPLAY || process.env.WAYLAND_DISPLAY);
}

export function findDesktop() {
  const onWindows = (folder, path) => (folder ? [join(folder, path, "Microsoft VS Code/bin/code.cmd")] : []);
  return findProgram(
    ["code", "code-insiders"],
    [
      "/Applications/Visual Studio Code.app/Contents/Resources/app/bin/code",
      ...onWindows(process.env.LOCALAPPDATA, "Programs"),
      ...onWindows(process.env.PROGRAMFILES, ""),
    ],
  );
}

/** The executable's path, or nothing if the download fails or stalls for ten seconds. */
export async function fetchDesktop() {
  const { downloadAndUnzipVSCode } = await import("@vscode/test-electron");
  try {
    return await downloadAndUnzipVSCode({ version, cachePath: join(cache, "vscode"), timeout: 10_000 });
  } catch (error) {
    console.log(`Desktop VS Code could not be fetched (${error.message}). Using code-server instead.`);
    return undefined;
  }
}
