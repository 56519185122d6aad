import { execFile } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { repository } from "../support/folders";

const requirements = ["mcp-server-git==2026.10.19", "mcp==2.4.1"];
const isWindows = process.platform === "win32";

/** Installs mcp-server-git, once, and returns the Python that can run it. */
export async function installGitServer() {
  const venv = join(repository, ".cache/mcp-server-git");
  const python = join(venv, isWindows ? "Scripts/python.exe" : "bin/python");
  const mark = join(venv, requirements.join(" "));
  if (existsSync(mark)) return python;
  const steps = [
    [isWindows ? "python" : "python3", "-m", "venv", venv],
    [python, "-m", "pip", "install", "--quiet", ...requirements],
  ];
  for (const [command, ...args] of steps) {
    await promisify(execFile)(command!, args).catch((cause) => {
      const line = [command, ...args].join(" ");
      throw new Error(`This test needs Python 3.10 or later with venv, and this command failed: ${line}`, {
        cause,
      });
    });
  }
  writeFileSync(mark, "");
  return python;
}
