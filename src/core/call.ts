import { describeUse, type BudgetUse } from "./budget";
import type { RunEnding, RunEventBody } from "./events";
import type { Args, Tool, ToolResult } from "./tool";
import type { Undoing } from "./undoing";
import type { RunView } from "./view";

/** One request up to its final answer. Everything that happens in it is an event. */
export interface Run {
  id: string;
  chat: string;
  /** Aborts when the run is stopped. */
  signal: AbortSignal;
  /** The run's own events so far, folded. */
  view: RunView;
  emit(event: RunEventBody): void;
}

export interface Call {
  /** Unique within its chat. */
  id: string;
  tool: string;
  args: Args;
  /** Shared by the calls of one reply, so that they are reviewed together. */
  batch: string;
  /** Why the arguments could not be read exactly as they were written. */
  fault?: string;
  /** Why they may not be what the model meant. A write is then held, whatever the rules allow. */
  doubt?: string;
  /** Makes a script's write happen once in the workspace. */
  key?: string;
  /** A resumed script has met this call before, under the same id. If it was sent, it is not sent again. */
  isReplay?: boolean;
}

/** A call that ends as `HOLD` was declined or stopped while it waited. */
export type Verdict = "RUN" | "HOLD" | "DEDUP" | "REJECT" | "DENY";

export interface CallResult extends ToolResult {
  /** Absent when the run ended before the gate had decided. */
  verdict?: Verdict;
  declinedBy?: "person" | "nobody-to-ask";
  /** What the gate adds to the tool's own words, such as that the user edited the arguments. */
  remark?: string;
  /** The fault lay with a connection or the disk, so the same call may well work later. */
  isOutage?: boolean;
  /** The id under which the whole result is stored, when this is an excerpt. */
  stored?: string;
}

export const behindUnknown =
  "An earlier write in the same queue has an unknown outcome, so this one was not sent.";

/** Who let a write through. `detail` names the rule's place, the grant's scope or the glob. */
export interface Authority {
  by: "person" | "rule" | "grant" | "--approve" | "reversible";
  detail?: string;
  /** The tick in a script's review that this used up. */
  tick?: string;
  /** The budget that this left nearest to its end. */
  budget?: BudgetUse;
}

export interface Caller {
  /** Ask `hasTrait` what follows from this. */
  kind: "model" | "person" | "script" | "guard" | "look-ahead";
  run: Run;
  /** Stops this caller's calls. It aborts when the run's does, and perhaps sooner. */
  signal: AbortSignal;
  /** Always gives the same answer for a tool. */
  mayUse(tool: Tool): boolean;
  /** Why `mayUse` says no, if that can be put right. */
  whyNotUse?(tool: Tool): string | undefined;
  /** What the user has written in this chat. An address in it may be read without asking. */
  typedByUser?(): string[];
  /** The call on whose behalf these are made. */
  parent?: string;
  /** Lets a script's writes be reviewed together. Scripts that it calls share the same object. */
  script?: Lookahead;
  undoing?: Undoing;
}

/** How the gate and the tools treat a kind of caller. */
interface CallerTraits {
  /** Its writes are denied. It skips the lanes, and fails where it would be held. */
  onlyReads?: true;
  /** It is itself a check on a call, so its own reads meet no guard and no check of hosts. */
  isCheck?: true;
  /** It is code, which would take one page of a result for the whole. A reader gets pages, with a note. */
  wantsWhole?: true;
  /** A made-up argument of a read is dropped, and a write that it repeats at once gets the first one's result. */
  makesSlips?: true;
  /** Its results go to a provider, so they are stored masked, and shown unmasked only if a person agreed. */
  sharesResults?: true;
  /** The whole of a long result is kept for it as it came, with any secrets. */
  seesSecrets?: true;
  /** After an edit, it is told of the errors that the editor has newly found. */
  wantsDiagnostics?: true;
  /** A file that it reads counts as seen by the chat, which may then rewrite it. */
  seesFiles?: true;
  /** It may call the tools that are `scriptsOnly`. */
  usesScriptTools?: true;
}

const traitsByKind: Record<Caller["kind"], CallerTraits> = {
  model: { makesSlips: true, sharesResults: true, wantsDiagnostics: true, seesFiles: true },
  person: { seesSecrets: true },
  script: { wantsWhole: true, seesFiles: true, usesScriptTools: true },
  guard: { onlyReads: true, isCheck: true, wantsWhole: true },
  "look-ahead": { onlyReads: true, wantsWhole: true },
};

export function hasTrait({ kind }: Caller, trait: keyof CallerTraits): boolean {
  return traitsByKind[kind][trait] === true;
}

/** Whether the caller has gone in a way that leaves its questions standing. Only Stop withdraws them. */
export function leavesQuestions({ run, signal }: Caller): boolean {
  if (!run.signal.aborted) return signal.aborted && run.view.agent !== undefined;
  const { status } = run.signal.reason as RunEnding;
  return status === "interrupted" || status === "paused";
}

export interface Lookahead {
  /** The outermost script's call, on whose card the review shows. */
  call: string;
  earlier?: EarlierRun;
  /** The writes that the script has asked for and not finished, then those it would go on to make. */
  plan(): Promise<ScriptPlan>;
  /** The times and random numbers that it has been given, as JSON. */
  clock(): unknown;
}

interface PlannedWrite extends Pick<Call, "tool" | "args" | "key"> {
  /** The id that its call has, or will have. */
  id?: string;
  /** If it is declined, the script does not go on to the end of the plan. */
  stopsScript?: boolean;
  undoing?: Undoing;
}

/**
 * A run of the same script with the same input that ended while it waited for a person. The new run gets its clock
 * and random numbers, so that it asks the same questions, and the recorded results of its writes.
 */
export interface EarlierRun {
  /** A fingerprint of the script's name and input. */
  print: string;
  chat: string;
  call: string;
  /** When the first of these runs began. */
  since: number;
  /** What its `Lookahead.clock` gave, if it ran on another machine. */
  clock?: unknown;
}

export interface ScriptPlan {
  writes: PlannedWrite[];
  /** Why more may follow, if the look-ahead could not reach the end. */
  cutShort?: string;
}

/** What the gate would say of a planned write as things stand. Guards are not asked. */
export interface Forecast extends Pick<Call, "tool" | "args"> {
  verdict: Verdict;
  reasons: string[];
}

export interface Gate {
  /** The same array for the same caller, until a tool or a rule changes. */
  available(caller: Caller): Tool[];
  /** The one of those that has this name. */
  find(name: string, caller: Caller): Tool | undefined;
  /** Whether the call would enter as a read, as things stand. */
  isRead(call: Pick<Call, "tool" | "args">, caller: Caller): boolean;
  /** Never rejects: every call gets exactly one result. */
  call(call: Call, caller: Caller): Promise<CallResult>;
  /** Whether all of a run's open calls, or one with those under it, only wait for a person. Aborting them loses nothing. */
  isAtRest(run: string, call?: string): boolean;
  /** Sends nothing and asks nobody. */
  forecast(plan: ScriptPlan, caller: Caller): Promise<Forecast[]>;
}

export function describeAuthority({ by, detail, budget }: Authority): string {
  const words = {
    person: "approved by a person",
    rule: `allowed by the rule at ${detail}`,
    grant: `allowed by a grant for the ${detail}`,
    "--approve": `allowed by --approve ${detail}`,
    reversible: "reversible, so not asked",
  };
  return budget ? `${words[by]} (budget: ${describeUse(budget)})` : words[by];
}
