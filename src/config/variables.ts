import { homedir } from "node:os";
import { basename, sep } from "node:path";
import type { Dialect } from "./clauses";

export interface Surroundings {
  root: string;
  env: NodeJS.ProcessEnv;
}

/** Fills in variables. What is not a variable of this dialect stays as it is, since it may be meant for a shell. */
export function fillVariables(text: string, dialect: Dialect, { root, env }: Surroundings): string {
  const named = new Map([
    ["workspaceFolder", root],
    ["workspaceFolderBasename", basename(root)],
    ["userHome", homedir()],
    ["pathSeparator", sep],
    ["/", sep],
  ]);
  return text.replace(/\$\{([^{}]+)\}/g, (whole, name: string) => {
    if (!name.startsWith("env:")) return named.get(name) ?? whole;
    const value = env[name.slice("env:".length)];
    if (value === undefined && dialect === "holdfast") {
      throw new Error(`The environment variable ${name.slice("env:".length)} is not set.`);
    }
    return value ?? "";
  });
}
