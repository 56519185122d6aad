import type { Authority, CallResult, Gate } from "../core/call";
import type { Intent } from "../core/ledger";
import { errorMessage } from "../core/text";
import { textResult, type ToolResult } from "../core/tool";
import { newId } from "../system/ids";
import type { Ledger } from "./ledger";
import { notRun, sent, stoppedBeforeSending } from "./outcomes";
import type { Proposal } from "./proposal";
import type { Records } from "./records";
import { rule, type RulingParts } from "./rulings";

export interface SendingParts extends RulingParts {
  ledger: Ledger;
  records: Records;
}

export interface Sending {
  gate: Gate;
  proposal: Proposal;
  callId: string;
  signal: AbortSignal;
}

/** The only way to a tool. Undefined if one last ruling, made with nothing left to wait for, no longer clears the call. */
export function send(parts: SendingParts, sending: Sending): Promise<CallResult | undefined> {
  return sending.proposal.isRead ? sendRead(parts, sending) : sendWrite(parts, sending);
}

async function sendRead(parts: SendingParts, sending: Sending): Promise<CallResult | undefined> {
  const ruling = rule(parts, sending.proposal);
  if (ruling.kind !== "send") return undefined;
  const result = await runTool(sending, ruling.authority);
  // A read has no effect that could be in doubt.
  return sent(result.outcome === "unknown" ? { ...result, outcome: "failed" } : result);
}

async function sendWrite(parts: SendingParts, sending: Sending): Promise<CallResult | undefined> {
  let intent: Intent | undefined;
  try {
    intent = await parts.ledger.begin(() => intentIfCleared(parts, sending));
  } catch (error) {
    return notRun("RUN", `The ledger could not be written, so nothing was sent: ${errorMessage(error)}`);
  }
  if (!intent) return undefined;
  const result = await runTool(sending, intent.authority, intent);
  await parts.records.keep(intent, result);
  return sent(result);
}

function intentIfCleared(
  parts: SendingParts,
  { proposal, callId: call, signal }: Sending,
): Intent | undefined {
  const ruling = rule(parts, proposal);
  if (ruling.kind !== "send" || signal.aborted) return undefined;
  const { tool, args, key, caller } = proposal;
  const { id: run, chat } = caller.run;
  // With no authority, the configuration has made it a read since it was asked.
  const authority = ruling.authority ?? { by: "reversible" };
  return {
    id: newId(),
    at: Date.now(),
    chat,
    run,
    call,
    tool: tool.name,
    lane: tool.lane?.name,
    key,
    args,
    authority,
  };
}

async function runTool(
  { gate, proposal, callId, signal }: Sending,
  authority?: Authority,
  intent?: Intent,
): Promise<ToolResult> {
  const { tool, args, caller, assessment } = proposal;
  const { run } = caller;
  run.emit({ type: "call-sent", call: callId, args, entry: intent?.id, authority, nests: tool.nests });
  if (signal.aborted) return textResult("not-run", stoppedBeforeSending);
  const idempotencyKey = intent?.key ?? intent?.id;
  try {
    const available = (): ReturnType<Gate["available"]> => gate.available(caller);
    return await tool.run(args, { run, callId, signal, idempotencyKey, assessment, gate, caller, available });
  } catch (error) {
    return textResult("failed", errorMessage(error));
  }
}
