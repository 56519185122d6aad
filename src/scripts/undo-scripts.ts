// An undo is a script that calls one script for each write, which is its guard's `undo`. So it has what any script
// has: one review, a journal to resume from, and the gate in front of every call.
import * as z from "zod";
import { defineTool } from "../core/built-in";
import type { Guard } from "../core/policy";
import { textResult, type Args, type CallContext, type Tool, type ToolResult } from "../core/tool";
import { undoWritesTool, type UndoJob, type UndoRecords } from "../core/undoing";
import { callsOf } from "../core/view";
import { digest } from "../system/ids";
import { limits } from "./limits";
import { runScript } from "./running/run-script";
import { scriptTraits, type Runner, type Script } from "./running/script";

const undoOneTool = "undo_write";

// A write that is not undone ends the list, since an older one's undo may count on it.
const eachInTurn = `import { tools } from "holdfast";
export function run({ writes }) {
  for (const write of writes) tools.${undoOneTool}({ write });
  return { undone: writes.length };
}`;

export interface UndoParts {
  runner: Runner;
  records: () => UndoRecords;
  scriptOfGuard(guard: Guard): Script;
}

export function undoTools(parts: UndoParts): Tool[] {
  return [
    defineTool({
      name: undoWritesTool,
      description: "Undoes these entries of the ledger in this order, each with its guard's undo.",
      schema: z.lazy(() => z.object({ writes: z.array(z.string()) })),
      ...scriptTraits,
      isFor: ({ kind }) => kind === "person",
      run: (input, context) => runScript(parts.runner, ownScript(eachInTurn), input, context),
    }),
    defineTool({
      name: undoOneTool,
      description: `One step of ${undoWritesTool}.`,
      schema: z.lazy(() => z.object({ write: z.string().regex(/^\w+$/) })),
      ...scriptTraits,
      isFor: ({ undoing }) => undoing !== undefined && undoing.write === undefined,
      run: ({ write }, context) => undoOne(parts, write, context),
    }),
  ];
}

/** The script behind a call of one of those tools. Undefined for any other tool. */
export function undoScriptOf(parts: UndoParts, tool: string, { write }: Args): Script | undefined {
  if (tool === undoWritesTool) return ownScript(eachInTurn);
  if (tool !== undoOneTool) return undefined;
  const job = parts.records().jobFor(String(write));
  return job ? scriptOfJob(parts, String(write), job) : ownScript("export function run() {}");
}

function ownScript(code: string): Script {
  const entry = "holdfast:undo";
  return {
    program: { entry, modules: { [entry]: { code, imports: {} } }, digest: digest(code) },
    main: "run",
    tools: ["*"],
    seconds: limits.scriptSeconds,
    undoing: {},
  };
}

function scriptOfJob(parts: UndoParts, write: string, { guard, input, ...undoing }: UndoJob): Script {
  const script = parts.scriptOfGuard(guard);
  const seconds = Math.max(script.seconds, limits.scriptSeconds);
  return { ...script, main: "undo", seconds, input, undoing: { ...undoing, write } };
}

async function undoOne(parts: UndoParts, write: string, context: CallContext): Promise<ToolResult> {
  const records = parts.records();
  const release = await records.claim(write);
  if (!release) return textResult("failed", `Entry ${write} is being undone in another window or terminal.`);
  try {
    const job = records.jobFor(write);
    if (!job) return textResult("done", "It has been undone already.");
    const result = await runScript(parts.runner, scriptOfJob(parts, write, job), { write }, context);
    if (result.outcome !== "done") return result;
    // The guard may have caught this. It can judge a call that failed, but not one that was refused or is in doubt.
    const missed = callsOf(context.run.view).find(
      ({ id, result: its }) =>
        id.startsWith(`${context.callId}.`) && (its?.outcome === "not-run" || its?.outcome === "unknown"),
    );
    if (missed)
      return textResult(
        "failed",
        `The undo is not finished: a call of ${missed.tool} ended as ${missed.result?.outcome}.`,
      );
    await records.noteUndone(write);
    return result;
  } finally {
    release();
  }
}
