// Runs where there is no network, and prints each agent's times as JSON.
import { join } from "node:path";
import { contestants, least, play } from "./contestants.mjs";
import { forgetCompiledCode, inScratch, interleave } from "./rig.mjs";

const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const race = (rounds, measure, agents = contestants) =>
  interleave(
    rounds,
    Object.fromEntries(Object.entries(agents).map(([name, agent]) => [name, () => measure(agent, name)])),
  );
const start = async (agent, folder) => (await play(agent, folder, ["w0"], [])).toStart;

/** How many of these writes reach the worker, one to a step. A last, sound one brings the worker's count back. */
const countSent = (...slips) =>
  race(1, (agent) =>
    inScratch(async (folder) => {
      const steps = [...slips, { n: 99 }].map((args) => [["w0", "write", args]]);
      return (await play(agent, folder, ["w0"], steps, { mayRefuse: true })).written - 1;
    }),
  );

const results = await inScratch(async (homes) => {
  const reads = times(50, (n) => [["w0", "read", { n }]]);
  const eight = times(8, (n) => `w${n}`);
  const writes = [eight.map((name, n) => [name, "write", { n, ms: 500 }])];
  // Each agent keeps one home, so that it has whatever it sets up or caches on its first run.
  await race(1, (agent, name) => start(agent, join(homes, name)));
  return {
    later: await race(11, (agent, name) => start(agent, join(homes, name)), { ...contestants, least }),
    first: await race(7, (agent) => {
      if (agent === contestants.Holdfast) forgetCompiledCode();
      return inScratch((folder) => start(agent, folder));
    }),
    read: await race(3, async (agent, name) => {
      return (await play(agent, join(homes, name), ["w0"], reads)).toWork / reads.length;
    }),
    // In a new home each time, where Holdfast does not know these writes as repeats.
    writes: await race(3, (agent) =>
      inScratch(async (folder) => (await play(agent, folder, eight, writes)).toWork),
    ),
    repeated: await countSent({ n: 1 }, { n: 1 }),
    invalid: await countSent({ n: "one" }),
  };
});
console.log(JSON.stringify(results));
