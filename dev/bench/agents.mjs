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
    repeated,
    invalid,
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
    {
      measure: "Sends of a write that the model asks for twice in a row",
      value: each(repeated),
      target: "1",
    },
    { measure: "Sends of a write whose arguments break its schema", value: each(invalid), target: "0" },
  ];
}

function each(counts) {
  return Object.entries(counts)
    .map(([name, [count]]) => `${name} ${count}`)
    .join(", ");
}

function against(results) {
  const times = Object.entries(results).map(([name, values]) => [name, median(values)]);
  const [ours, ...theirs] = times.map(([, ms]) => ms);
  const listed = times.map(([name, ms]) => `${name} ${ms.toFixed(ms < 20 ? 1 : 0)} ms`);
  return `${(ours / Math.min(...theirs)).toFixed(2)}× (${listed.join(", ")})`;
}
