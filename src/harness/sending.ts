import { setTimeout as sleep } from "node:timers/promises";
import type { Authority, CallResult, EarlierRun, Gate } from "../core/call";
import type { WriteIntent } from "../core/ledger";
import type { Secrets } from "../core/masker";
import type { Guard } from "../core/policy";
import { errorMessage } from "../core/text";
import { textResult, type ToolResult } from "../core/tool";
import { newId } from "../system/ids";
import { unlessAborted } from "../system/waiting";
import { decide, type Ruling, type RulingParts } from "./decide";
import { guardsOf } from "./guards";
import type { Questions } from "./holding";
import type { KeptWrites, Saved } from "./kept-writes";
import { fingerprint } from "./ledger";
import { factsOf } from "./ledger-notes";
import { sent, stoppedBeforeSending, type Proposal } from "./proposal";
import type { Records } from "./records";
import type { OtherWorkspaces } from "./repeats";

const claimPollMs = 50;

export interface SendingParts extends RulingParts {
  questions: Questions;
  others: OtherWorkspaces;
  records: Records;
  kept: KeptWrites;
  secrets: Secrets;
}

export interface Sending {
  gate: Gate;
  proposal: Proposal;
  callId: string;
  signal: AbortSignal;
  /** The guards that were in force when the call was checked. */
  guards: Guard[];
  script?: WriteIntent["script"];
  saved?: Saved;
  /** False if its guards' turn has gone to another machine, so that what they read may be stale. */
  hasTurn(): boolean;
}

/** The only way to a tool. Undefined if one last ruling, made with nothing left to wait for, no longer clears the call. */
export function send(parts: SendingParts, sending: Sending): Promise<CallResult | undefined> {
  return sending.proposal.isRead ? sendRead(parts, sending) : sendWrite(parts, sending);
}

async function sendRead(parts: SendingParts, sending: Sending): Promise<CallResult | undefined> {
  const ruling = lastRuling(parts, sending);
  if (!ruling) return undefined;
  const result = await runTool(parts, sending, ruling.authority);
  // A read has no effect that could be in doubt.
  return result.outcome === "unknown"
    ? { ...sent({ ...result, outcome: "failed" }), isOutage: true }
    : sent(result);
}

async function sendWrite(parts: SendingParts, sending: Sending): Promise<CallResult | undefined> {
  let intent: WriteIntent | undefined;
  let kept: WriteIntent["kept"];
  try {
    const { tool, key, args } = sending.proposal;
    if (sending.saved) kept = await parts.kept.keep(sending.saved, args);
    const begin = (): Promise<WriteIntent | undefined> =>
      parts.ledger.begin(
        tool.worker !== undefined,
        () => intentIfCleared(parts, sending, kept),
        sending.signal,
      );
    intent = await (key === undefined ? begin() : parts.others.locked(key, begin));
  } catch (error) {
    return sent(
      textResult("not-run", `The ledger could not be written, so nothing was sent: ${errorMessage(error)}`),
    );
  } finally {
    if (kept && !intent) parts.kept.drop(kept);
  }
  if (!intent) return undefined;
  const result = await runTool(parts, sending, intent.authority, intent);
  if (kept) parts.kept.addResult(kept, result);
  await parts.records.keep(intent, result, sending.proposal.caller);
  return sent(result);
}

/** Undefined unless the call is still cleared, and by every guard that it has now. */
function lastRuling(
  parts: SendingParts,
  { proposal, guards }: Sending,
): Extract<Ruling, { kind: "send" }> | undefined {
  const ruling = decide(parts, proposal);
  const wasChecked = (guard: Guard): boolean => guards.some((each) => each.digest === guard.digest);
  return ruling.kind === "send" && guardsOf(parts.policy().guards, proposal).every(wasChecked)
    ? ruling
    : undefined;
}

function intentIfCleared(
  parts: SendingParts,
  sending: Sending,
  kept: WriteIntent["kept"],
): (WriteIntent & { fingerprint: string }) | undefined {
  const { proposal, callId: call, signal, script } = sending;
  const ruling = lastRuling(parts, sending);
  if (!ruling || signal.aborted || !sending.hasTurn()) return undefined;
  const { tool, args, key, caller, approval } = proposal;
  // With no authority, the configuration has made it a read since it was asked.
  const authority = ruling.authority ?? { by: "reversible" };
  // From here on the ledger counts it.
  proposal.claim?.claims.end(call);
  return {
    id: newId(),
    at: Date.now(),
    ...factsOf(tool, args, caller.run, parts.secrets),
    call,
    lane: tool.lane?.name,
    key,
    script,
    kept,
    undoes: caller.undoing?.write,
    fingerprint: fingerprint(tool.name, args),
    authority,
    charges: ruling.charges,
    ...(authority.by === "person" && { hold: approval?.id, approver: approval?.approver }),
  };
}

async function runTool(
  { questions }: SendingParts,
  { gate, proposal, callId, signal, saved }: Sending,
  authority?: Authority,
  intent?: WriteIntent,
): Promise<ToolResult> {
  const { tool, args, caller, assessment } = proposal;
  const { run } = caller;
  run.emit({
    type: "call-sent",
    call: callId,
    args,
    entry: intent?.id,
    authority,
    nests: tool.makesCalls,
    canUndo: saved?.guard.canUndo,
  });
  if (signal.aborted) return textResult("not-run", stoppedBeforeSending);
  const isOutermostScript = tool.makesCalls && !caller.script;
  const idempotencyKey = intent?.key ?? intent?.id;
  const script = isOutermostScript ? fingerprint(tool.name, args) : undefined;
  let release: (() => void) | undefined;
  try {
    let earlier: EarlierRun | undefined;
    while (script !== undefined) {
      release = await questions.claim(run, script, signal);
      earlier = await unlessAborted(questions.earlierRun(run, script), signal);
      if (signal.aborted) return textResult("not-run", stoppedBeforeSending);
      // An agent waits for its turn: the other run may be its own, cancelled and seeing a write through.
      if (release || !earlier || run.view.agent === undefined) break;
      await sleep(claimPollMs);
    }
    if (earlier && !release)
      return textResult(
        "not-run",
        "This script is running with the same input in another window or terminal, or on another machine.",
      );
    const available = (): ReturnType<Gate["available"]> => gate.available(caller);
    return await tool.run(args, {
      run,
      callId,
      // A served agent's write is seen through, even if its client cancels the call or dies.
      signal: intent && run.view.agent !== undefined ? run.signal : signal,
      idempotencyKey,
      assessment,
      authority,
      earlier,
      gate,
      caller,
      available,
    });
  } catch (error) {
    return textResult("failed", errorMessage(error));
  } finally {
    release?.();
  }
}
