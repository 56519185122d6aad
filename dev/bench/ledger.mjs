// What a long ledger costs the built command line: in opening a workspace, and in each write.
import { appendFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { play } from "./parts/model.mjs";
import { cli, compare, inScratch, interleave, median, node, part, timed, write } from "./parts/rig.mjs";

const entries = 1_000_000;
/** Nearly as many as may lie outside the index, which is the worst case for opening. */
const unindexed = 5_500;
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
  const linesOf = (n) => {
    const [id, chat] = [n, Math.floor(n / 20)].map((number) => number.toString(16).padStart(16, "0"));
    const args = { order_id: `ord_${n}`, amount: 42, reason: "Delivered late" };
    const own = { id, chat, run: chat, call: id, key: `refund:${n}`, args, fingerprint: id + id };
    return `${JSON.stringify({ ...intent, ...own })}\n${JSON.stringify({ ...outcome, id })}\n`;
  };
  const add = (from, to) => {
    for (let at = from; at < to; at += 10_000)
      appendFileSync(
        file,
        Array.from({ length: Math.min(10_000, to - at) }, (_, n) => linesOf(at + n)).join(""),
      );
  };
  writeFileSync(file, "");
  add(0, count - unindexed);
  const indexingMs = await timed(() => holdfast(["grants"]));
  add(Math.max(0, count - unindexed), count);
  let keys = 0;
  const steps = Array.from({ length: writes }, (_, n) => [["w__write", { n }]]);
  return {
    indexingMs,
    /** With one keyed write, so that what opening has put off is counted too. */
    open: async () => {
      const words = ["call", "w__write", '{"n":0}', "--key", `new:${++keys}`, "--approve", "*", "--trust"];
      let stdout;
      const ms = await timed(
        async () => ({ stdout } = await node(folder, ["-r", part("peak.cjs"), cli, ...words])),
      );
      return { ms, megabytes: (Number(/peak (\d+)/.exec(stdout)[1]) * 1024) / 1e6 };
    },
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
    const more = (what) =>
      Math.round(
        median(opening.long.map((each) => each[what])) - median(opening.empty.map((each) => each[what])),
      );
    return [
      {
        measure: "Opening a workspace with 1,000,000 ledger entries, and one keyed write",
        value: `${more("ms")} ms and ${more("megabytes")} MB more than an empty one`,
        target: "0.2 s and 20 MB more",
      },
      {
        measure: "Building its index from nothing, once",
        value: `${((long.indexingMs - empty.indexingMs) / 1000).toFixed(1)} s`,
        target: "",
      },
      {
        measure: "A write step then, against an empty ledger",
        value: compare(median(writing.long), median(writing.empty)),
        target: "about 1×",
      },
    ];
  });
}
