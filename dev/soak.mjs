// The long form of the tests that kill the command line, a served client, a review or a team's processes in the
// middle of their writes. --kills is shared between the first two, and paths given as arguments pick some of them.
import { parseArgs } from "node:util";
import { main, runScript, runVitest, SetupError } from "./programs.mjs";

const soaks = ["test/cli/soak.test.ts", "test/serve/soak.test.ts", "test/team/soak.test.ts"];
/** Each of those kills takes three times as long as one of a run. */
const servedShare = 0.1;

await main(async () => {
  const options = { kills: { type: "string", default: "1000" } };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const kills = Number(values.kills);
  if (!Number.isInteger(kills) || kills < 10)
    throw new SetupError("--kills takes a whole number of at least 10.");
  const served = Math.round(kills * servedShare);
  runScript("build.mjs");
  runVitest(positionals.length > 0 ? positionals : soaks, {
    SOAK_KILLS: String(kills - served),
    SOAK_SERVED_KILLS: String(served),
    SOAK_WRITES: "500",
  });
});
