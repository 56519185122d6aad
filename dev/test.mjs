// Sets up all that the suites need and runs them. With --slow, the slow tests run too. Other arguments go to vitest.
import { findChromium } from "./chromium.mjs";
import { ensureCodeServer } from "./code-server.mjs";
import { canUseDesktop, fetchDesktop } from "./desktop.mjs";
import { main, runVitest, startScript } from "./programs.mjs";

await main(async () => {
  findChromium();
  const untilPackaged = startScript("package.mjs");
  try {
    ensureCodeServer();
  } finally {
    await untilPackaged();
  }
  // Fetched here, where no test's time limit is running, and tried only once.
  const editor = canUseDesktop() && (await fetchDesktop()) ? "desktop" : "code-server";
  const args = process.argv.slice(2);
  const env = { HOLDFAST_EDITOR: editor, ...(args.includes("--slow") && { HOLDFAST_SLOW_TESTS: "1" }) };
  runVitest(
    args.filter((arg) => arg !== "--slow"),
    env,
  );
});
