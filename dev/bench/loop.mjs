// The built command line, with its gate and journal, beside a bare fetch loop and the SDK's tool runner.
import { join } from "node:path";
import { play } from "./parts/model.mjs";
import { cli, compare, inScratch, interleave, median, node, part, write } from "./parts/rig.mjs";

const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));

function contest(workerCount, steps, toolCount = 2) {
  const names = times(workerCount, (n) => `w${n}`);
  const worker = { command: process.execPath, args: [part("worker.mjs"), String(toolCount)] };
  const config = {
    workers: Object.fromEntries(names.map((name) => [name, worker])),
    maxSteps: steps.length + 1,
  };
  const contestant =
    (...args) =>
    () =>
      inScratch((folder) => {
        write(join(folder, "project", ".holdfast", "config.json"), JSON.stringify(config));
        return play(steps, (env) => node(folder, ["--require", part("peak.cjs"), ...args], env));
      });
  return {
    bare: contestant(part("peer.mjs"), "bare", ...names),
    runner: contestant(part("peer.mjs"), "runner", ...names),
    holdfast: contestant(cli, "run", "Go", "--trust", "--approve", "*"),
  };
}

const race = (rounds, workerCount, steps) => interleave(rounds, contest(workerCount, steps));
const medianMs = (results) => median(results.map(({ ms }) => ms));

function against({ bare, runner, holdfast }, steps = 1) {
  const time = (results) => medianMs(results) / steps;
  return `${compare(time(holdfast), time(bare))}; tool runner ${(time(runner) / time(bare)).toFixed(2)}×`;
}

function each(results, describe) {
  return `${describe(results.holdfast)}; bare loop ${describe(results.bare)}; tool runner ${describe(results.runner)}`;
}

export default async function measureLoop() {
  const reads = (count) => times(count, (n) => [["w0__read", { n }]]);
  const fanOut = await race(7, 8, [times(8, (n) => [`w${n}__write`, { n, ms: 500 }])]);
  const order = await race(1, 1, [times(5, (n) => ["w0__write", { n, ms: 100 - n * 20 }])]);
  const short = await race(7, 1, reads(200));
  const long = await race(3, 1, reads(2_000));
  const among = await interleave(5, {
    few: contest(1, reads(200), 20).holdfast,
    many: contest(1, reads(200), 2_000).holdfast,
  });
  const isInOrder = ([{ results }]) =>
    results.every(({ content }, n) => content[0].text === `finished as ${n + 1}`) ? "yes" : "no";
  const peak = (results) =>
    `${Math.round(median(results.map(({ output }) => Number(/peak (\d+)/.exec(output.stdout)[1]))) / 1024)} MiB`;
  return [
    {
      measure: "8 writes of 500 ms on 8 workers, against the bare loop",
      value: against(fanOut),
      target: "at most 1.03×",
    },
    { measure: "5 writes to one worker keep their order", value: each(order, isInOrder), target: "yes" },
    { measure: "A read step, over 200 steps", value: against(short, 200), target: "at most 1.2×" },
    { measure: "A read step, over 2,000 steps", value: against(long, 2_000), target: "at most 1.1×" },
    {
      measure: "A read step among 2,000 tools, against 20",
      value: compare(medianMs(among.many) / 200, medianMs(among.few) / 200),
      target: "about 1×",
    },
    { measure: "Peak memory at 2,000 steps", value: each(long, peak), target: "under 250 MiB" },
  ];
}
