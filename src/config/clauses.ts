import type { Price } from "../core/model";
import type { FileGlobs, FilePosition, Guard, Problem } from "../core/policy";
import type { Effect } from "../core/tool";
import type { InputEntry, LaunchEntry, TeamEntry, ConfigLimits, RuleEntry, WorkerOptions } from "./schema";

/** Whose way of writing variables a file follows. */
export type Dialect = "holdfast" | "vscode" | "claude" | "cline";

/**
 * One thing that a configuration file says. Files are taken apart into clauses so that each can be
 * accepted, or wait, by itself. Accepted clauses are stored: a change here needs a new format version.
 */
export type Clause = { place: FilePosition } & (
  | { kind: "launch"; worker: string; value: LaunchEntry & { inputs?: InputEntry[] }; dialect: Dialect }
  | { kind: "options"; worker: string; value: WorkerOptions }
  | { kind: "effect"; worker: string; glob: string; value: Effect }
  | { kind: "rule"; value: RuleEntry }
  /** The `texts` are only to be shown, since the digest covers them. Format 1 has none. */
  | {
      kind: "guard";
      name: string;
      value: Pick<Guard, "guards" | "tools" | "imports" | "digest">;
      texts?: Guard["texts"];
    }
  /** `value` has the address less its passwords, and a digest of the whole. `url` has them, and is never stored. */
  | { kind: "ledger"; value: TeamEntry & { digest: string }; url?: string }
  | { kind: "files"; list: keyof FileGlobs; value: string }
  | { kind: "host"; value: string }
  | { kind: "price"; glob: string; value: Price }
  | { kind: "ask-for-commands"; value: true }
  | { kind: "limit"; name: keyof ConfigLimits; value: number }
);

export type ClauseOf<Kind extends Clause["kind"]> = Extract<Clause, { kind: Kind }>;

export interface ParsedConfigFile {
  clauses: Clause[];
  problems: Problem[];
}

export function ofKind<Kind extends Clause["kind"]>(clauses: Clause[], kind: Kind): ClauseOf<Kind>[] {
  return clauses.filter((clause): clause is ClauseOf<Kind> => clause.kind === kind);
}

/** The inputs that a worker uses are part of its definition, and are accepted with it. */
export function launchClause(
  about: Pick<ClauseOf<"launch">, "worker" | "dialect" | "place">,
  entry: LaunchEntry,
  declared: InputEntry[],
): Clause {
  const inputs = inputsUsedBy(entry, declared);
  return { kind: "launch", ...about, value: inputs.length > 0 ? { ...entry, inputs } : entry };
}

export function inputsUsedBy(entry: LaunchEntry, declared: InputEntry[]): InputEntry[] {
  return declared.filter(({ id }) => JSON.stringify(entry).includes(`\${input:${id}}`));
}

export function guardClause({ name, file, guards, tools, imports, digest, texts }: Guard): Clause {
  return { kind: "guard", name, value: { guards, tools, imports, digest }, texts, place: { file, line: 1 } };
}
