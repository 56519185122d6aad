import { matchesGlob } from "../core/glob";
import type { Problem } from "../core/policy";
import type { Tool } from "../core/tool";
import type { WorkerStatus } from "../core/worker";
import type { Clause } from "./clauses";

/** A rule, guard or effect that matches nothing is usually misspelt, and protects nothing. */
export function findIdleGlobs(clauses: Clause[], tools: Tool[], workers: WorkerStatus[]): Problem[] {
  return clauses.flatMap((clause) => {
    const message = whyIdle(clause, tools, workers);
    return message ? { ...clause.place, severity: "warning", message } : [];
  });
}

function whyIdle(clause: Clause, tools: Tool[], workers: WorkerStatus[]): string | undefined {
  if (clause.kind === "effect") {
    const worker = workers.find(({ name, state }) => name === clause.worker && state === "connected");
    const isIdle = worker?.tools.every(({ ownName }) => !matchesGlob(clause.glob, ownName));
    return isIdle
      ? `"${clause.glob}" matches no tool. "effects" takes the worker's own names, with no prefix.`
      : undefined;
  }
  if (clause.kind === "rule" && clause.value.command && !matchesGlob(clause.value.tool, "shell")) {
    return 'This rule matches nothing, since only the tool "shell" has a "command".';
  }
  const glob = clause.kind === "rule" ? clause.value.tool : clause.kind === "guard" && clause.value.guards;
  if (!glob || mayMatchAbsent(glob, workers)) return undefined;
  const isIdle = tools.every(
    ({ name, plainName = name }) => !matchesGlob(glob, name) && !matchesGlob(glob, plainName),
  );
  return isIdle ? `"${glob}" matches no tool.` : undefined;
}

function mayMatchAbsent(glob: string, workers: WorkerStatus[]): boolean {
  const [start = ""] = glob.split(/[*?[{(]/);
  return workers
    .filter(({ state }) => state !== "connected")
    .map(({ name }) => `${name.replace(/[^\w-]/g, "_")}__`)
    .some((prefix) => start.startsWith(prefix) || prefix.startsWith(start));
}
