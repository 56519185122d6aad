// The long form of the tests that kill the command line, a served client, a review or a team's processes in the
// middle of their writes. Paths given as arguments pick some of them.
import { main, runScript, runVitest } from "./programs.mjs";

const soaks = ["test/cli/soak.test.ts", "test/team/soak.test.ts"];

await main(async () => {
  runScript("build.mjs");
  runVitest(process.argv.length > 2 ? process.argv.slice(2) : soaks, {
    SOAK_KILLS: "200",
    SOAK_WRITES: "500",
  });
});
