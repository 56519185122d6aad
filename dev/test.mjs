// Sets up all that the suites need and runs them. Arguments are passed on to vitest.
import { findChromium } from "./chromium.mjs";
import { ensureCodeServer } from "./code-server.mjs";
import { canUseDesktop, fetchDesktop } from "./desktop.mjs";
import { main, runScript, runVitest } from "./programs.mjs";

await main(async () => {
  findChromium();
  ensureCodeServer();
  runScript("package.mjs");
  // Fetched here, where no test's time limit is running, and tried only once.
  const editor = canUseDesktop() && (await fetchDesktop()) ? "desktop" : "code-server";
  runVitest(process.argv.slice(2), { HOLDFAST_EDITOR: editor });
});
