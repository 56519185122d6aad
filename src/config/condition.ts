import type * as Cel from "@marcbachmann/cel-js";
import { errorMessage } from "../core/text";
import type { Args } from "../core/tool";

let environment: Cel.Environment | undefined;

/** Compiles a rule's `when`. Throws if it is no condition; the result throws when it cannot be evaluated. */
export function compileCondition(source: string): (args: Args) => boolean {
  // Loaded here, since most workspaces have no condition and start-up would pay for it.
  const { Environment } = require("@marcbachmann/cel-js") as typeof Cel;
  environment ??= new Environment().registerVariable("args", "map");
  const { valid, type, error } = environment.check(source);
  if (!valid) throw new Error(summary(error));
  if (type !== "bool" && type !== "dyn") throw new Error(`It gives ${type}, not true or false`);
  const evaluate = environment.parse(source);
  return (args) => {
    let result: unknown;
    try {
      result = evaluate({ args });
    } catch (failure) {
      throw new Error(`${summary(failure)}.`);
    }
    if (typeof result !== "boolean") throw new Error("It gave neither true nor false.");
    return result;
  };
}

/** The lines after the first only point at the source. */
function summary(error: unknown): string {
  return errorMessage(error).replace(/\n.*/s, "");
}
