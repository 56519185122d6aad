import type { BudgetTerms } from "./budget";
import type { Authority, Caller, Gate } from "./call";
import type { TeamSettings } from "./ledger";
import { count, oneLine } from "./text";
import type { Args, CommandLine } from "./tool";

export interface FilePosition {
  file: string;
  /** From 1. */
  line: number;
}

export interface Rule {
  /** A glob over tool names. */
  tool: string;
  /** Throws when it cannot be evaluated for these arguments. */
  when?: (args: Args, line?: CommandLine) => boolean;
  /** The first words of a command, for the shell. */
  command?: string;
  /** A grant's whole command line. */
  line?: string;
  /** The subcommands of git that a grant lets write in the repository. */
  subcommands?: string[];
  /** Lets the rule allow any line with `repository` access, or also those that run unconfined. */
  access?: "repository" | "full";
  /** `read` makes a call to a worker a read, whatever its tool's effect. */
  action: "deny" | "reject" | "ask" | "read" | "allow";
  reason?: string;
  /** For an `ask` rule: only a login other than the asker's may approve. */
  secondPerson?: boolean;
  repeatable?: boolean;
  /** Its limit is among the policy's `budgets`. It allows no read, since no ledger could count that. */
  hasBudget?: boolean;
  /**
   * Another agent's denial of an `mcp__` tool. It covers only workers' tools, and no served call,
   * since it may be there to force that agent's calls through the gate.
   */
  isAboutMcp?: boolean;
  source: Authority;
}

/** A limit on the writes that match a rule and that no person approved, whatever lets them through. */
export interface Budget {
  rule: Rule;
  terms: BudgetTerms;
  /** Evaluates `of`, and throws if it cannot. */
  measure?: (args: Args) => unknown;
  /** The same for budgets that count the same calls in the same way, whatever their limit or place. */
  key: string;
}

/** Such a rule must be sure that it matches, and waits for the user's acceptance. */
export function isPermission(action: Rule["action"]): boolean {
  return action === "allow" || action === "read";
}

/** What the gate obeys at this moment. */
export interface Policy {
  rules: Rule[];
  budgets: Budget[];
  /** Those that the user has accepted. Any other counts among the rules, as `ask`. */
  guards: Guard[];
  /** Such as `pypi.org` or `*.example.com`. A worker's read may be given an address on one of them. */
  hosts: string[];
  maxParallel: number;
  /** Absent if workers' writes are recorded only in this workspace's files. */
  ledger?: TeamSettings;
  /** Set while configuration cannot be read. Nothing runs then, since a rule may be missing. */
  fault?: string;
}

/** The globs under `files` in `config.json`. */
export type FileGlobs = Record<"secret" | "protected" | "notSecret" | "readable", FileGlob[]>;

/** Only another agent's denial makes exceptions, or names what programs need and so only searches leave out. */
export type FileGlob = string | { glob: string; except: string[]; isOnlyUnsearched?: boolean };

/** What one file forbids other agents. */
export interface Denials extends Pick<FileGlobs, "secret" | "protected"> {
  rules: Rule[];
  problems: Problem[];
}

export interface Problem extends FilePosition {
  /** An error stops runs. */
  severity: "error" | "warning";
  /** A warning that a rule or guard does not do what it was written for. It shows in the chat too. */
  weakensGate?: boolean;
  message: string;
}

/** What accepting the workspace's configuration would do. */
export interface Acceptance {
  /** Accepting names this, so that a change made after it was shown is not accepted with it. */
  digest: string;
  items: AcceptanceItem[];
}

export interface AcceptanceItem {
  /** Such as `Start worker "orders"`, or a file's name. */
  title: string;
  /** The exact definition as JSON, or a file's diff. */
  detail: string;
  change: "new" | "changed" | "removed" | "unchanged";
  /** The definition that was accepted before, when it has changed. */
  before?: string;
  /** Set for a file that the model changed unseen: the workers that may load it. */
  loadedBy?: string[];
}

/** The part of an acceptance that is workers' code. */
export interface CodeReview extends Acceptance {
  /** Covers these very versions of the files. */
  accept(): void;
}

export function describeProblem({ file, line, message }: Problem): string {
  return `${file}:${line}: ${message}`;
}

export function awaitsAcceptance({ items }: Acceptance): boolean {
  return items.some(({ change }) => change !== "unchanged");
}

/** Undefined when the model has changed no worker's code. */
export function describeChangedCode(items: AcceptanceItem[]): string | undefined {
  const files = items.filter(({ loadedBy }) => loadedBy);
  if (files.length === 0) return undefined;
  const workers = nameWorkers(files.flatMap(({ loadedBy = [] }) => loadedBy));
  return `The model changed ${count(files.length, "file")} that ${workers} may load. No worker starts on such changes until you accept them.`;
}

export function nameWorkers(names: string[]): string {
  return `the worker${new Set(names).size > 1 ? "s" : ""} ${nameSome(names.map((name) => `"${oneLine(name, 100)}"`))}`;
}

/** Such as "a, b, c and 2 more". */
export function nameSome(names: string[]): string {
  const all = [...new Set(names)];
  const shown = all.length > 4 ? [...all.slice(0, 3), `${all.length - 3} more`] : all;
  return [shown.slice(0, -1).join(", "), shown.at(-1)].filter(Boolean).join(" and ");
}

/** A value that a worker's definition asks the user for. */
export interface WorkerInput {
  /** Its name in secret storage. */
  key: string;
  worker: string;
  id: string;
  description?: string;
  password?: boolean;
  default?: string;
  options?: { label: string; value: string }[];
  isSet?: boolean;
}

export interface NewWorker {
  name: string;
  /** As it would stand under `workers` in `config.json`. */
  entry: { command?: string; args?: string[]; url?: string; type?: string };
  /** A `value` goes to secret storage, and never to the file. */
  inputs?: { id: string; password?: boolean; value?: string }[];
  /** Globs over its own tools' names. Each becomes a `deny` rule. */
  denied?: string[];
}

export interface ImportableWorker extends NewWorker {
  /** The tool that it was set up for. */
  source: string;
  file: string;
  /** That tool starts it only in this workspace. */
  isForWorkspace?: boolean;
  /** What that tool does for it and Holdfast will not, such as "its sandbox". */
  leftOut?: string[];
}

export interface Importable {
  workers: ImportableWorker[];
  /** A sentence for each file or server that could not be read. */
  faults: string[];
}

/** A business rule in code, from the workspace's files. It runs only once the user has accepted its digest. */
export interface Guard {
  name: string;
  file: string;
  /** A glob over tool names. Absent when the file's `meta` cannot be read. */
  guards?: string;
  /** The globs of the tools that it may read with. */
  tools: string[];
  /** The files that it imports, relative to the workspace. */
  imports: string[];
  /** Covers its own text and that of its imports. Its functions run exactly that text. */
  digest: string;
  /** That text, by file. */
  texts: Record<string, string>;
  /** Gives the reason to reject the call, if there is one. */
  check?: GuardFunction<string | undefined>;
  /** Gives a line for the person who is asked. */
  describe?: GuardFunction<string | undefined>;
  /** Gives the JSON that its `undo` will need, or null. */
  save?: GuardFunction<unknown>;
  canUndo: boolean;
}

/** Throws if the guard fails or times out. */
export type GuardFunction<Value> = (args: Args, gate: Gate, caller: Caller) => Promise<Value>;
