import { matchesGlob } from "../core/glob";
import type { Problem } from "../core/policy";
import type { Tool } from "../core/tool";
import type { WorkerStatus } from "../core/worker";
import { ofKind, type Clause } from "./clauses";

/** A rule whose glob matches nothing is usually misspelt, and protects nothing. */
export function findIdleGlobs(clauses: Clause[], tools: Tool[], workers: WorkerStatus[]): Problem[] {
  const names = tools.flatMap(({ name, plainName }) => [name, plainName ?? name]);
  const absent = workers
    .filter(({ state }) => state !== "connected")
    .map(({ name }) => name.replace(/[^\w-]/g, "_"));
  const mayMatchAbsent = (glob: string): boolean => {
    const [start = ""] = glob.split(/[*?[{(]/);
    return absent.some((worker) => start.startsWith(`${worker}__`) || `${worker}__`.startsWith(start));
  };
  return ofKind(clauses, "rule")
    .filter(({ value: { tool } }) => !mayMatchAbsent(tool) && !names.some((name) => matchesGlob(tool, name)))
    .map(({ place, value }) => ({
      ...place,
      severity: "warning",
      message: `"${value.tool}" matches no tool.`,
    }));
}
