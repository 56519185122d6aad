import type * as Cel from "@marcbachmann/cel-js";
import { compileRe2 } from "../core/pattern";
import { errorMessage } from "../core/text";
import type { Args } from "../core/tool";
import { isReadOnlySql } from "../sql/read-only";

let environment: Cel.Environment | undefined;

/** Compiles a rule's `when`. Throws if it is no condition; the result throws when it cannot be evaluated. */
export function compileCondition(source: string): (args: Args) => boolean {
  const evaluate = compile(source, ["bool"], "true or false");
  return (args) => {
    const result = evaluate(args);
    if (typeof result !== "boolean") throw new Error("It gave neither true nor false.");
    return result;
  };
}

/** The same for a budget's `of`. What it gives depends on the arguments, and may be no number. */
export function compileAmount(source: string): (args: Args) => unknown {
  const evaluate = compile(source, ["double", "int"], "a number");
  return (args) => {
    const result = evaluate(args);
    return typeof result === "bigint" ? Number(result) : result;
  };
}

function compile(source: string, types: string[], wanted: string): (args: Args) => unknown {
  const { valid, type = "", error } = cel().check(source);
  if (!valid) throw new Error(summary(error));
  if (!types.includes(type) && type !== "dyn") throw new Error(`It gives ${type}, not ${wanted}`);
  const evaluate = cel().parse(source);
  return (args) => {
    try {
      return evaluate({ args }) as unknown;
    } catch (failure) {
      throw new Error(`${summary(failure)}.`);
    }
  };
}

interface ConditionOutline {
  /** The keys of each argument that it names: `args.order.id` is `["order", "id"]`. */
  paths: string[][];
  /** Why a part of it fails, whatever the arguments. */
  flaws: string[];
}

/** What can be told of a valid condition without evaluating it. */
export function outlineCondition(source: string): ConditionOutline {
  const nodes = nodesIn(cel().parse(source).ast);
  return {
    paths: nodes.map(pathOf).filter((path): path is string[] => Boolean(path?.length)),
    flaws: nodes.flatMap((node) => flawIn(node) ?? []),
  };
}

function nodesIn(part: unknown): Cel.ASTNode[] {
  if (Array.isArray(part)) return part.flatMap(nodesIn);
  const node = part as Cel.ASTNode | null;
  return node?.op ? [node, ...nodesIn(node.args)] : [];
}

function pathOf(node: Cel.ASTNode): string[] | undefined {
  const step = (from: Cel.ASTNode, key: unknown): string[] | undefined =>
    typeof key === "string" ? pathOf(from)?.concat(key) : undefined;
  if (node.op === "id") return node.args === "args" ? [] : undefined;
  if (node.op === ".") return step(...node.args);
  if (node.op === "[]") return step(node.args[0], literalOf(node.args[1]));
  const isKeyTest = node.op === "in" && pathOf(node.args[1])?.length === 0;
  return isKeyTest ? step(node.args[1], literalOf(node.args[0])) : undefined;
}

function flawIn(node: Cel.ASTNode): string | undefined {
  if (node.op === "+" || node.op === "-" || node.op === "*" || node.op === "/") {
    const whole = node.args.map(literalOf).find((value) => typeof value === "bigint");
    if (whole !== undefined && node.args.some(pathOf))
      return `An argument's number is a double, so write ${whole}.0 for ${whole}.`;
  }
  const pattern = node.op === "rcall" && node.args[0] === "matches" && literalOf(node.args[2][0]);
  try {
    if (typeof pattern === "string") matches("", pattern);
    return undefined;
  } catch (error) {
    return `${errorMessage(error)}.`;
  }
}

function literalOf(node: Cel.ASTNode | undefined): unknown {
  return node?.op === "value" ? node.args : undefined;
}

/** Loaded on first use, since most workspaces have no condition and start-up would pay for it. */
function cel(): Cel.Environment {
  const { Environment } = require("@marcbachmann/cel-js") as typeof Cel;
  // The library's `string.matches` uses JavaScript's engine, and cannot be declared again. A macro is
  // found by its name alone, so one that is declared for another type takes its place.
  return (environment ??= new Environment()
    .registerVariable("args", "map")
    .registerFunction("isReadOnlySql(string): bool", isReadOnlySql)
    .registerFunction("bytes.matches(ast): bool", expandMatches));
}

interface Checker {
  check(node: Cel.ASTNode, scope: unknown): unknown;
  getType(name: string): unknown;
}

interface Evaluator {
  run(node: Cel.ASTNode, scope: unknown): unknown;
}

function expandMatches({ receiver, args }: { receiver: Cel.ASTNode; args: [Cel.ASTNode] }): object {
  return {
    async: false,
    typeCheck(checker: Checker, _macro: unknown, scope: unknown): unknown {
      for (const node of [receiver, ...args]) checker.check(node, scope);
      return checker.getType("bool");
    },
    evaluate: (evaluator: Evaluator, _macro: unknown, scope: unknown) =>
      matches(evaluator.run(receiver, scope), evaluator.run(args[0], scope)),
  };
}

function matches(text: unknown, pattern: unknown): boolean {
  if (typeof text !== "string" || typeof pattern !== "string") throw new Error("matches takes only strings");
  try {
    return compileRe2(pattern)(text);
  } catch (error) {
    throw new Error(`RE2 does not accept the pattern: ${errorMessage(error)}`);
  }
}

/** The lines after the first only point at the source. */
function summary(error: unknown): string {
  return errorMessage(error).replace(/\n.*/s, "");
}
