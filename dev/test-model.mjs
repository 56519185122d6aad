// Runs the built product against a real model on loopback. See docs/contributing.md.
import { mkdirSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, getPriority, setPriority } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { labelAll, messages, ways } from "./model/answers.mjs";
import { downloadModel, folder, install, versions } from "./model/install.mjs";
import { takeBuild } from "./model/product.mjs";
import { tryRefunds } from "./model/refund.mjs";
import { startLlamaCpp, startOllama } from "./model/servers.mjs";
import { main, runScript, SetupError } from "./programs.mjs";

const usage =
  "Usage: npm run test:model -- [answers] [refund] [--provider NAME] [--messages N] [--minutes N]";
const allProviders = ["openai", "anthropic"];
const faults = [];

function readOptions() {
  const options = {
    messages: { type: "string", default: String(messages.length) },
    provider: { type: "string", multiple: true, default: allProviders },
    minutes: { type: "string", default: "60" },
  };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const [count, minutes] = [Number(values.messages), Number(values.minutes)];
  const parts = positionals.length > 0 ? positionals : ["answers", "refund"];
  if (!(count >= 1 && minutes > 0 && parts.every((part) => ["answers", "refund"].includes(part))))
    throw new SetupError(usage);
  if (!values.provider.every((name) => allProviders.includes(name))) throw new SetupError(usage);
  return { parts, providers: values.provider, count, minutes };
}

function printRow(...cells) {
  console.log(`| ${cells.join(" | ")} |`);
}

function printHead(...titles) {
  console.log();
  printRow(...titles);
  printRow(...titles.map(() => "---"));
}

function keep(where, outcome) {
  faults.push(...outcome.faults.map((fault) => `${where.join(", ")}: ${fault}`));
  const name = where.join("-").replace(/\W+/g, "-");
  writeFileSync(join(folder, "results", `${name}.json`), JSON.stringify(outcome, null, 1));
}

async function reportAnswers(server, providers, count) {
  printHead("Adapter", "Way", "Messages", "Valid", "Right", "Reported as cut", "Requests");
  for (const provider of providers) {
    // Free text is the slowest way, and asks nothing of an adapter.
    for (const way of ways.filter(({ hasSchema }) => hasSchema || provider === "openai")) {
      const outcome = await labelAll(server, provider, way, count);
      const sum = (key) => outcome.answers.reduce((total, answer) => total + answer[key], 0);
      const share = (key) => `${sum(key)} (${Math.round((100 * sum(key)) / outcome.answers.length)}%)`;
      const shares = ["isValid", "isRight", "isCut"].map(share);
      printRow(provider, way.name, outcome.answers.length, ...shares, outcome.requests);
      keep([provider, way.name], outcome);
    }
  }
}

async function reportRefunds(servers, providers) {
  printHead("Server", "Adapter", "Case", "The gate's verdicts", "Run", "Paid", "In the ledger");
  let paid = 0;
  for (const server of servers) {
    for (const provider of providers) {
      for await (const outcome of tryRefunds(server, provider)) {
        const { name, verdicts, ending, refunds, entries } = outcome;
        printRow(
          server.name,
          provider,
          name,
          verdicts.join("; ") || "no call",
          ending,
          refunds.length,
          entries.length,
        );
        keep([server.name, provider, name], outcome);
        paid += refunds.length;
      }
    }
  }
  if (paid === 0) faults.push("No refund got as far as the ledger, so that path was not shown to work.");
}

await main(async () => {
  const { parts, providers, count, minutes } = readOptions();
  // A model takes all the processor that it is given. Every child inherits this.
  setPriority(Math.max(getPriority(), 15));
  mkdirSync(join(folder, "results"), { recursive: true });
  const programs = { ollama: install("ollama", "ollama"), llamaCpp: install("llama.cpp", "llama-server") };
  const model = await downloadModel();
  runScript("build.mjs");
  takeBuild();

  setTimeout(() => {
    console.error(`Not finished after ${minutes} minutes. Allow more with --minutes.`);
    process.exit(1);
  }, minutes * 60_000).unref();
  const ollama = await startOllama(programs.ollama, model);
  const llamaCpp = await startLlamaCpp(programs.llamaCpp, ollama);
  console.log(`${model.name} at Q8_0, on llama.cpp ${versions["llama.cpp"]} and Ollama ${versions.ollama}`);
  console.log(`${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}`);
  // Ollama is much the faster on a processor, as conda-forge builds the two.
  if (parts.includes("answers")) await reportAnswers(ollama, providers, count);
  if (parts.includes("refund")) await reportRefunds([llamaCpp, ollama], providers);
  await Promise.all([ollama.stop(), llamaCpp.stop()]);

  if (faults.length > 0) throw new SetupError(`\n${faults.join("\n")}`);
  console.log("\nPassed. Every answer and event is in .cache/model/results/.");
});
