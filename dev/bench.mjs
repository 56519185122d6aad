// Measures the built product. Names given as arguments pick some of the measures.
import { availableParallelism, cpus } from "node:os";
import { main, runScript, SetupError } from "./programs.mjs";

const measures = [
  "loop",
  "agents",
  "serve",
  "ledger",
  "team",
  "scripts",
  "search",
  "commands",
  "chat",
  "review",
  "package",
];

await main(async () => {
  const chosen = process.argv.length > 2 ? process.argv.slice(2) : measures;
  if (!chosen.every((name) => measures.includes(name)))
    throw new SetupError(`Choose from: ${measures.join(", ")}`);
  runScript("package.mjs");
  console.log(
    `\n${availableParallelism()} cores of ${cpus()[0].model}, ${process.platform}, Node ${process.version}\n`,
  );
  console.log("| Measure | Result | Target |\n|---|---|---|");
  for (const name of chosen) {
    const { default: measure } = await import(`./bench/${name}.mjs`);
    for (const row of await measure()) console.log(`| ${row.measure} | ${row.value} | ${row.target} |`);
  }
});
