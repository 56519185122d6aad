import type { Call, Caller, CallResult, Gate } from "../../core/call";
import { matchesGlob } from "../../core/glob";
import { parseArgs } from "../../core/json";
import { errorMessage } from "../../core/text";
import { resultData, resultText, type Args, type Tool } from "../../core/tool";
import type { Undoing } from "../../core/undoing";
import type { CallReply } from "../api/surface";
import type { CallRequest, Job, Program } from "../sandbox/protocol";
import type { ThreadPool } from "../sandbox/sandbox";

/** Code that is ready to run: a script, a guard, or what the model wrote. */
export interface Script {
  program: Program;
  main: Job["main"];
  /** Globs of the tools that it may call. */
  tools: string[];
  seconds: number;
  /** In place of its call's arguments, which the chat stores. */
  input?: Args;
  undoing?: Undoing;
}

/** A script counts as a read, since each call that it makes passes the gate by itself. */
export const scriptTraits = {
  outputSchema: {},
  effect: "read",
  makesCalls: true,
  blocksLaterCalls: true,
} as const;

/** One call of a script, with the caller that its own calls are made as. */
export interface Invocation {
  id: string;
  script: Script;
  input: Args;
  caller: Caller;
  /** 1 for the outermost. */
  depth: number;
}

/** What all scripts of a workspace run with. */
export interface Runner {
  /** The workspace's state folder. */
  folder: string;
  threads: ThreadPool;
  /** The script behind a tool's call. Throws if there is none, or if its code is at fault. */
  scriptOf(tool: string, args: Args): Script;
}

/** A script can never do more than whoever called it. */
export function narrow(caller: Caller, { program, tools, undoing }: Script): Caller {
  const isListed = (tool: Tool): boolean => tools.some((glob) => matchesGlob(glob, tool.name));
  // Another script's writes would have no keys, so an undo that is begun again would send them twice.
  const isScriptInUndo = (tool: Tool): boolean => undoing?.write !== undefined && tool.makesCalls === true;
  return {
    ...caller,
    undoing: undoing ?? caller.undoing,
    mayUse: (tool) => isListed(tool) && !isScriptInUndo(tool) && caller.mayUse(tool),
    whyNotUse(tool) {
      if (isScriptInUndo(tool)) return "An undo cannot call a script. Import the code that they share.";
      return isListed(tool)
        ? caller.whyNotUse?.(tool)
        : `"${tool.name}" is not in meta.tools of ${program.entry}. Add it there to allow the call.`;
    },
  };
}

export function mayWrite(tool: Tool): boolean {
  return tool.effect !== "read" || tool.assess !== undefined;
}

/** The id is the same on every replay, which is how the gate knows a call that it has sent. */
export function toCall(parent: string, { id, tool, args, key }: CallRequest): Call {
  const call = { id: `${parent}.${id}`, batch: parent, tool, key };
  try {
    return { ...call, args: parseArgs(args) };
  } catch (error) {
    return { ...call, args: {}, fault: errorMessage(error) };
  }
}

export function toReply(result: CallResult): string {
  const { outcome, verdict, content, structured, timedOut, remark } = result;
  const gap = outcome === "done" ? whyNotWhole(result) : undefined;
  if (outcome === "done" && !gap)
    return valueReply(structured === undefined ? resultData(result) : structured);
  const otherwise = timedOut ? "ToolTimeout" : "ToolCallError";
  const reply: CallReply = {
    error: verdict === "DENY" || verdict === "HOLD" ? "ToolNotAllowed" : otherwise,
    message: gap
      ? `The call was made, but its result is not whole. ${gap}`
      : [resultText(result), remark].filter(Boolean).join(" "),
    raw: { outcome, verdict, content, structured },
  };
  return JSON.stringify(reply);
}

function whyNotWhole({ incomplete, structured, content }: CallResult): string | undefined {
  const isOnlyImages = content.some(({ type }) => type === "image") && !resultData({ content });
  return structured === undefined
    ? (incomplete ?? (isOnlyImages ? "It is an image, which a script cannot be given." : undefined))
    : undefined;
}

export function valueReply(value: unknown): string {
  return JSON.stringify({ value } satisfies CallReply);
}

export function listReply(gate: Gate, caller: Caller): string {
  const tools = gate.available(caller);
  return valueReply(tools.map(({ name, description, inputSchema }) => ({ name, description, inputSchema })));
}
