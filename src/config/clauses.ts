import type { Place, Problem } from "../core/policy";
import type { Effect } from "../core/tool";
import type { LaunchEntry, Limits, RuleEntry, WorkerOptions } from "./schema";

/** Whose way of writing variables a file follows. */
export type Dialect = "holdfast" | "vscode" | "claude";

/**
 * One thing that a configuration file says. Files are taken apart into clauses so that each can be
 * accepted, or wait, by itself. Accepted clauses are stored: a change here needs a new format version.
 */
export type Clause = { place: Place } & (
  | { kind: "launch"; worker: string; value: LaunchEntry; dialect: Dialect }
  | { kind: "options"; worker: string; value: WorkerOptions }
  | { kind: "effect"; worker: string; glob: string; value: Effect }
  | { kind: "rule"; value: RuleEntry }
  | { kind: "limit"; name: keyof Limits; value: number }
);

export type ClauseOf<Kind extends Clause["kind"]> = Extract<Clause, { kind: Kind }>;

export interface Reading {
  clauses: Clause[];
  problems: Problem[];
}

export function ofKind<Kind extends Clause["kind"]>(clauses: Clause[], kind: Kind): ClauseOf<Kind>[] {
  return clauses.filter((clause): clause is ClauseOf<Kind> => clause.kind === kind);
}
