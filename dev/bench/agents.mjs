// The built command line beside real Claude Code and Codex, on the same scripted work and with no network.
import { execFileSync } from "node:child_process";
import { installAgents, offlineNode } from "../agents.mjs";
import { median, part } from "./parts/rig.mjs";

export default function measureAgents() {
  const [bwrap, ...node] = offlineNode();
  installAgents();
  const output = execFileSync(bwrap, [...node, part("agents.mjs")], { stdio: ["ignore", "pipe", "inherit"] });
  const {
    later: { least, ...later },
    first,
    read,
    writes,
  } = JSON.parse(output);
  const { Holdfast: _ours, ...others } = later;
  return [
    {
      measure: "From the command to the first request, with one worker, against the fastest other",
      value: against(later),
      target: "at most 0.7×",
    },
    {
      measure: "The same for a Node program that only lists the worker's tools",
      value: against({ "that program": least, ...others }),
      target: "none",
    },
    { measure: "The first run after installing, in an empty home", value: against(first), target: "none" },
    { measure: "A read step, over 50 steps", value: against(read), target: "under 1×" },
    { measure: "8 writes of 500 ms on 8 workers", value: against(writes), target: "under 1×" },
  ];
}

function against(results) {
  const times = Object.entries(results).map(([name, values]) => [name, median(values)]);
  const [ours, ...theirs] = times.map(([, ms]) => ms);
  const each = times.map(([name, ms]) => `${name} ${ms.toFixed(ms < 20 ? 1 : 0)} ms`);
  return `${(ours / Math.min(...theirs)).toFixed(2)}× (${each.join(", ")})`;
}
