import { distance } from "fastest-levenshtein";
import { matchesGlob, mayMatchToolOf } from "../core/glob";
import { isPermission, type Problem } from "../core/policy";
import type { JsonSchema, Tool } from "../core/tool";
import type { WorkerStatus } from "../core/worker";
import { declaredKeys, expand, schemasOfKey, takesAnyKey } from "../schema/walk";
import type { Clause, ClauseOf } from "./clauses";
import { outlineCondition } from "./condition";

/** A rule, guard or effect that can match nothing is usually misspelt, and protects nothing. */
export function findUnmatchedGlobs(clauses: Clause[], tools: Tool[], workers: WorkerStatus[]): Problem[] {
  return clauses.flatMap((clause): Problem[] => {
    const warning = { ...clause.place, severity: "warning" } as const;
    const unmatched = whyUnmatched(clause, tools, workers);
    if (unmatched) return [{ ...warning, message: unmatched, weakensGate: tightens(clause) }];
    const flaw = clause.kind === "rule" && ruleFlaw(clause, tools, workers);
    return flaw ? [{ ...warning, message: flaw, weakensGate: true }] : [];
  });
}

function tightens(clause: Clause): boolean {
  if (clause.kind === "rule") return clause.value.budget !== undefined || !isPermission(clause.value.then);
  return clause.kind === "guard" || clause.value === "irreversible";
}

function whyUnmatched(clause: Clause, tools: Tool[], workers: WorkerStatus[]): string | undefined {
  if (clause.kind === "effect") {
    const worker = workers.find(({ name, state }) => name === clause.worker && state === "connected");
    const isUnmatched = worker?.tools.every(({ ownName }) => !matchesGlob(clause.glob, ownName));
    return isUnmatched
      ? `"${clause.glob}" matches no tool. "effects" takes the worker's own names, with no prefix.`
      : undefined;
  }
  if (clause.kind === "rule" && clause.value.command && !matchesGlob(clause.value.tool, "shell")) {
    return 'This rule matches nothing, since only the tool "shell" has a "command".';
  }
  const glob = clause.kind === "rule" ? clause.value.tool : clause.kind === "guard" && clause.value.guards;
  if (!glob) return undefined;
  const unmatched = [glob, ...choicesOf(glob)].find(
    (each) => !mayMatchOfflineWorker(each, workers) && matching(each, tools).length === 0,
  );
  return unmatched && `"${unmatched}" matches no tool.`;
}

/** `{a,b}_x` still matches a tool when one of its choices is misspelt, so `a_x` and `b_x` are tried too. */
function choicesOf(glob: string): string[] {
  const [, before, choices, after] = /^([^{]*)\{([^{}]*)\}(.*)$/.exec(glob) ?? [];
  return choices?.includes(",") ? choices.split(",").map((choice) => `${before}${choice}${after}`) : [];
}

function matching(glob: string, tools: Tool[]): Tool[] {
  return tools.filter(
    ({ name, plainName = name }) => matchesGlob(glob, name) || matchesGlob(glob, plainName),
  );
}

function mayMatchOfflineWorker(glob: string, workers: WorkerStatus[]): boolean {
  return workers.some(({ name, state }) => state !== "connected" && mayMatchToolOf(glob, name));
}

function ruleFlaw({ value }: ClauseOf<"rule">, tools: Tool[], workers: WorkerStatus[]): string | undefined {
  const { tool, when, budget } = value;
  const inCondition = expressionFlaw(when, tool, tools, workers);
  if (inCondition) return `The condition cannot work. ${inCondition}`;
  const inAmount = expressionFlaw(budget?.of, tool, tools, workers);
  if (inAmount) return `The budget cannot work. ${inAmount}`;
  const hasNoWorker = (): boolean =>
    !mayMatchOfflineWorker(tool, workers) && matching(tool, tools).every(({ worker }) => !worker);
  if (value.then === "read" && hasNoWorker())
    return `The rule cannot work. "read" is only for workers' tools, and "${tool}" matches none.`;
  if (value.secondPerson && hasNoWorker())
    return `The rule denies what it matches. A second person is asked only about workers' tools, and "${tool}" matches none.`;
  const isAboutReads = (): boolean =>
    matching(tool, tools).every((each) => each.effect === "read" && each.assess === undefined);
  return budget && !mayMatchOfflineWorker(tool, workers) && isAboutReads()
    ? `The budget cannot work. It counts writes, and "${tool}" matches only reads or scripts.`
    : undefined;
}

function expressionFlaw(
  source: string | undefined,
  glob: string,
  tools: Tool[],
  workers: WorkerStatus[],
): string | undefined {
  if (!source) return undefined;
  const { paths, flaws } = outlineCondition(source);
  if (flaws.length > 0 || mayMatchOfflineWorker(glob, workers)) return flaws[0];
  const inputs = matching(glob, tools).map(({ inputSchema: root }) => ({ root, parts: [root] }));
  const unknown = paths.findLast((path) => !acceptsPath(path, inputs));
  return unknown && `No tool that "${glob}" matches declares args.${unknown.join(".")}.`;
}

/** Whether any of the inputs can hold this path. `parts` describe the value that it starts from. */
function acceptsPath([key, ...rest]: string[], inputs: { root: JsonSchema; parts: unknown[] }[]): boolean {
  if (key === undefined) return true;
  const expanded = inputs.map(({ root, parts }) => ({ root, schemas: expand(parts, root) }));
  const declared = declaredKeys(expanded.flatMap(({ schemas }) => schemas));
  // Even where any key is taken, one that is nearly a declared one counts as misspelt.
  if (!declared.includes(key) && declared.some((name) => distance(name, key) <= name.length / 4))
    return false;
  const below = expanded
    .map(({ root, schemas }) => ({ root, parts: takesAnyKey(schemas) ? [{}] : schemasOfKey(schemas, key) }))
    .filter(({ parts }) => parts.length > 0);
  return below.length > 0 && acceptsPath(rest, below);
}
