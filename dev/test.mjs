// Sets up all that the suites need and runs them. Arguments are passed on to vitest.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { findChromium } from "./chromium.mjs";
import { ensureCodeServer } from "./code-server.mjs";
import { canUseDesktop, fetchDesktop } from "./desktop.mjs";
import { root } from "./paths.mjs";
import { main, runScript } from "./programs.mjs";

await main(async () => {
  findChromium();
  ensureCodeServer();
  runScript("package.mjs");
  // Fetched here, where no test's time limit is running, and tried only once.
  const editor = canUseDesktop() && (await fetchDesktop()) ? "desktop" : "code-server";

  const vitest = join(root, "node_modules", "vitest", "vitest.mjs");
  const reporters = ["--reporter=default", "--reporter=./dev/tally.mjs"];
  const args = [vitest, "run", "--config=test/vitest.config.ts", ...reporters, ...process.argv.slice(2)];
  const env = { ...process.env, HOLDFAST_EDITOR: editor, VITE_CONFIG_NATIVE_IGNORE_WARNING: "true" };
  process.exit(spawnSync(process.execPath, args, { cwd: root, env, stdio: "inherit" }).status ?? 1);
});
