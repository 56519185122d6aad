// The long form of the test that kills the command line in the middle of its writes.
import { main, runScript, runVitest } from "./programs.mjs";

await main(async () => {
  runScript("build.mjs");
  runVitest(["test/cli/soak.test.ts"], { SOAK_KILLS: "200" });
});
