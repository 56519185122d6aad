// What a long ledger costs the built command line: in opening a workspace, and in each write.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { play } from "./parts/model.mjs";
import { cli, compare, inScratch, interleave, median, node, part, timed, write } from "./parts/rig.mjs";

const entries = 100_000;
const writes = 300;

/** A workspace whose ledger has `count` entries, each a copy of a real one under ids of its own. */
async function prepare(folder, count) {
  const workers = { w: { command: process.execPath, args: [part("worker.mjs")] } };
  write(
    join(folder, "project", ".holdfast", "config.json"),
    JSON.stringify({ workers, maxSteps: writes + 1 }),
  );
  const holdfast = (words, env) => node(folder, [cli, ...words, "--trust"], env);
  await holdfast(["call", "w__write", '{"n":0}', "--approve", "*"]);
  const states = join(folder, ".holdfast", "workspaces");
  const file = join(states, readdirSync(states)[0], "ledger.jsonl");
  const [intent, outcome] = readFileSync(file, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const lines = Array.from({ length: count }, (_, n) => {
    const [id, chat] = [n, Math.floor(n / 20)].map((number) => number.toString(16).padStart(16, "0"));
    const args = { order_id: `ord_${n}`, amount: 42, reason: "Delivered late" };
    return `${JSON.stringify({ ...intent, id, chat, run: chat, call: id, args, fingerprint: id + id })}\n${JSON.stringify({ ...outcome, id })}\n`;
  });
  writeFileSync(file, lines.join(""));
  const steps = Array.from({ length: writes }, (_, n) => [["w__write", { n }]]);
  return {
    open: () => timed(() => holdfast(["grants"])),
    write: async () =>
      (await play(steps, (env) => holdfast(["run", "Go", "--approve", "*"], env))).ms / writes,
  };
}

export default function measureLedger() {
  return inScratch(async (folder) => {
    const [long, empty] = [
      await prepare(join(folder, "long"), entries),
      await prepare(join(folder, "empty"), 0),
    ];
    const opening = await interleave(7, { long: long.open, empty: empty.open });
    const writing = await interleave(5, { long: long.write, empty: empty.write });
    return [
      {
        measure: "Opening a workspace with 100,000 ledger entries",
        value: `${Math.round(median(opening.long) - median(opening.empty))} ms longer`,
        target: "under 1 s longer",
      },
      {
        measure: "A write step then, against an empty ledger",
        value: compare(median(writing.long), median(writing.empty)),
        target: "about 1×",
      },
    ];
  });
}
