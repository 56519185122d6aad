import type { Authority, Caller, EarlierRun, Gate, Run } from "./call";

export type Args = Record<string, unknown>;
export type JsonSchema = Record<string, unknown>;

/** Reads and reversible calls run unasked; irreversible ones are held. */
export type Effect = "read" | "reversible" | "irreversible";

/** `not-run` never reached the tool. `unknown` was sent, and nobody can tell whether it took effect. */
export type Outcome = "done" | "failed" | "not-run" | "unknown";

export type Content =
  /** A note is Holdfast's own words to a reader, such as that a page ends here. It is never given to a script. */
  | { type: "text"; text: string; isNote?: boolean }
  | { type: "image"; mediaType: string; data: string }
  /** Loads a deferred tool into the model's prompt. */
  | { type: "tool"; name: string };

export interface ToolResult {
  outcome: Outcome;
  content: Content[];
  /** What a tool with an output schema returned. */
  structured?: unknown;
  /** Why `content` is not all of the data, or not exactly. A script then gets this as an error. */
  incomplete?: string;
  /** A person has agreed to the model's seeing all of this, secrets included. */
  isUnmasked?: boolean;
  timedOut?: boolean;
  /** A script that was cut short, or a call that was left waiting. If its run is resumed, the same call is made again and carries on. */
  resumable?: boolean;
}

export interface ToolDeclaration {
  name: string;
  description: string;
  inputSchema: JsonSchema;
}

/** Calls that share a lane take effect in the order asked. */
export interface Lane {
  name: string;
  /** Reads take turns too. */
  exclusive?: boolean;
}

export interface Tool extends ToolDeclaration {
  worker?: string;
  /** Its worker's address or launch, less its secrets. It reads the same in every clone, and an approval binds it. */
  workerAddress?: string;
  outputSchema?: JsonSchema;
  /** The name before a hash was added, so that a clash cannot lift a rule that tightens. */
  plainName?: string;
  /** Present when the model cannot be given `inputSchema` as it is. */
  forModel?: { inputSchema: JsonSchema; toOriginal(args: Args): Args };
  /** A built-in that only helps to use workers' tools, so a run that is limited to those keeps it. */
  servesWorkers?: boolean;
  scriptsOnly?: boolean;
  /** For a tool that only some callers may see and use. */
  isFor?: (caller: Caller) => boolean;
  /** The arguments that are a file's text, of which the ledger keeps only a digest. */
  fileTexts?: string[];
  /** Its worker says that it reaches nothing outside, so an address among its arguments is only data. */
  isClosedWorld?: boolean;
  /** Neither its worker nor the user's `effects` say whether it writes. */
  isUndeclared?: boolean;
  /** The user's `effects` call it irreversible, so no rule or grant makes a call of it a read. */
  isPinnedWrite?: boolean;
  lane?: Lane;
  effect: Effect;
  /** For a tool whose risk depends on its arguments. Asked afresh at each ruling, and changes nothing. */
  assess?(args: Args, run: Run): Assessment;
  /** It acts only through calls of its own, which may be writes whatever its `effect` says. Events call this `nests`. */
  makesCalls?: boolean;
  /** The calls that follow it in a reply wait until it has ended. */
  blocksLaterCalls?: boolean;
  /** Sends the call once. Settles promptly when the signal aborts. */
  run(args: Args, context: CallContext): Promise<ToolResult>;
}

export interface CallContext {
  run: Run;
  callId: string;
  signal: AbortSignal;
  /** Set for every write, so that a worker can recognise one it has seen. */
  idempotencyKey?: string;
  /** What the gate last ruled on. A file's writer checks that it still holds. */
  assessment: Assessment;
  authority?: Authority;
  /** For an outermost script. */
  earlier?: EarlierRun;
  /** For nested calls. */
  gate: Gate;
  caller: Caller;
  /** The tools that this call's caller may use. */
  available(): Tool[];
}

export function textResult(outcome: Outcome, text: string): ToolResult {
  return { outcome, content: [{ type: "text", text }] };
}

export function note(text: string): Content {
  return { type: "text", text, isNote: true };
}

/** A `done` result of data, with notes for a reader after it. */
export function dataResult(data: string, ...notes: (string | false | undefined)[]): ToolResult {
  const text: Content[] = data ? [{ type: "text", text: data }] : [];
  return { outcome: "done", content: [...text, ...notes.flatMap((each) => (each ? note(each) : []))] };
}

/** A result's text without its notes and images. */
export function resultData({ content }: Pick<ToolResult, "content">): string {
  return content.flatMap((part) => (part.type === "text" && !part.isNote ? part.text : [])).join("\n");
}

export function resultText({ content }: Pick<ToolResult, "content">): string {
  return content.map(contentText).join("\n");
}

const headings = { failed: "Error:", "not-run": "Not run:", unknown: "Outcome unknown:" };

/** A result as a model reads it. The outcome is put into words, since not every provider passes an error flag on. */
export function inWords({ outcome, content, remark }: ToolResult & { remark?: string }): Content[] {
  const parts = [...content];
  if (outcome !== "done") parts.unshift({ type: "text", text: headings[outcome] });
  if (remark) parts.push({ type: "text", text: `[Holdfast] ${remark}` });
  return parts;
}

function contentText(content: Content): string {
  if (content.type === "text") return content.text;
  return content.type === "image" ? `[${content.mediaType}]` : content.name;
}

/** What a tool says that one call would do. The tool describes; only the gate decides. */
export interface Assessment {
  effect: Effect;
  /** Why an irreversible call is so, for the card. */
  reason?: string;
  /** Why the path is protected, secret or outside. Only a person, or an `allow` rule with a `when`, lifts this. */
  sensitive?: string;
  /** What conditions see as `args.path`: where it really leads, then its tidied spelling if a link makes that differ. */
  paths?: string[];
  /** Making the same call again deserves no warning. */
  repeatable?: boolean;
  /** The call cannot succeed, so nobody is asked. Believed only once earlier calls on its lane have ended. */
  failure?: string;
  /** Shown as a diff. An approval holds only while this stays the same. */
  change?: FileChange;
  commandLine?: CommandLine;
  /** Its SQL is read-only, though no rule or grant makes it a read. */
  query?: Query;
}

/** Where a call has its one SQL argument, and what goes with that. */
export interface Query {
  argument: string;
  /** The names of the other arguments that matter, such as `database`. */
  others: string[];
  /** Covers their values, which may be secret. */
  othersDigest: string;
}

export interface FileChange {
  /** The real path. */
  path: string;
  /** Absent for a new file. */
  before?: string;
  after: string;
}

export interface CommandLine {
  /** The words of every command in the line, those in substitutions too. */
  commands: string[][];
  /** `commands` may be incomplete: the line did not parse, or a command's name is computed. */
  isOpaque: boolean;
  /** It does more than its commands' first words say, such as redirecting to a file. No `command` rule allows it. */
  hasExtras: boolean;
  needsFullAccess: boolean;
  /** Set if it may write in git's folder. `subcommands` is absent if no grant may cover the line. */
  repository?: { subcommands?: string[] };
  /** What it may connect to, if it is confined. */
  hosts?: string[];
  /** The line as it was written. */
  source: string;
}
