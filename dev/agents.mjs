// Real Claude Code and Codex, which are only ever run where there is no network.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cache } from "./paths.mjs";
import { findProgram, run, SetupError } from "./programs.mjs";

export const agentPackages = { "@anthropic-ai/claude-code": "2.1.358", "@openai/codex": "0.177.4" };
export const agentsFolder = join(cache, `agents-${Object.values(agentPackages).join("-")}`);

export function installAgents() {
  // Written last, so an interrupted install is done again.
  const finished = join(agentsFolder, "installed");
  if (existsSync(finished)) return;
  mkdirSync(agentsFolder, { recursive: true });
  const manifest = { private: true, dependencies: agentPackages };
  writeFileSync(join(agentsFolder, "package.json"), JSON.stringify(manifest));
  run("npm", ["install", "--ignore-scripts", "--no-audit", "--no-fund"], { cwd: agentsFolder });
  writeFileSync(finished, "");
}

/** The start of a command line that runs Node with nothing but a loopback of its own. */
export function offlineNode() {
  const bwrap = process.platform === "linux" && findProgram(["bwrap"]);
  if (!bwrap) throw new SetupError("This needs Linux and bubblewrap, to keep the agents off the network.");
  return [bwrap, "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", process.execPath];
}
