// Real Claude Code and Codex, on a scripted model, through `holdfast serve` and the real editor.
// Arguments go to vitest.
import { join } from "node:path";
import { agentsFolder, installAgents, offlineNode } from "./agents.mjs";
import { findChromium } from "./chromium.mjs";
import { ensureCodeServer } from "./code-server.mjs";
import { root } from "./paths.mjs";
import { main, run, runScript } from "./programs.mjs";

await main(async () => {
  // The model and the editor go in with the agents, since nothing outside can be reached from there.
  const [bwrap, ...node] = offlineNode();
  findChromium();
  ensureCodeServer();
  installAgents();
  runScript("package.mjs");
  const vitest = [
    join(root, "node_modules/vitest/vitest.mjs"),
    "run",
    "--config=test/agents/vitest.config.ts",
  ];
  const env = { ...process.env, HOLDFAST_AGENTS: agentsFolder, VITE_CONFIG_NATIVE_IGNORE_WARNING: "true" };
  run(bwrap, [...node, ...vitest, ...process.argv.slice(2)], { env });
});
