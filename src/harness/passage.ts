import { setTimeout as sleep } from "node:timers/promises";
import type { Answer } from "../core/approval";
import type { Authority, Call, CallResult, Caller } from "../core/call";
import { UsageError } from "../core/errors";
import type { Intent } from "../core/ledger";
import { errorMessage, showJson } from "../core/text";
import { textResult, type Args, type Tool, type ToolResult } from "../core/tool";
import { digest, newId } from "../system/ids";
import { checkArguments } from "./arguments";
import type { GateParts } from "./gate";
import type { Place } from "./lanes";
import { declined, givenAgain, notRun, sent, withRemarks } from "./outcomes";
import { rule, type Grounds, type Proposal, type Ruling } from "./ruling";

const twinPollMs = 50;

/** One admitted call on its way to the tool. After every wait it is ruled on afresh. */
export class Passage {
  readonly #parts: GateParts;
  readonly #call: Call;
  readonly #caller: Caller;
  readonly #place: Place;
  readonly #proposal: Proposal;
  readonly #remarks: string[] = [];
  #wasHeld = false;

  constructor(parts: GateParts, call: Call, proposal: Proposal, place: Place) {
    this.#parts = parts;
    this.#call = call;
    this.#caller = proposal.caller;
    this.#proposal = proposal;
    this.#place = place;
  }

  async complete(): Promise<CallResult> {
    while (!this.#place.signal.aborted) {
      const result = await this.#advance(this.#rule());
      if (result) return withRemarks(result, this.#remarks);
    }
    const why =
      this.#place.isHalted && !this.#caller.run.signal.aborted
        ? "An earlier write in the same queue has an unknown outcome, so this one was not sent."
        : "The run was stopped before this call was sent.";
    return notRun(this.#wasHeld ? "HOLD" : undefined, why);
  }

  /** Undefined means that the call has waited for something, and needs a new ruling. */
  async #advance(ruling: Ruling): Promise<CallResult | undefined | void> {
    const { lanes, repeats, records } = this.#parts;
    if (ruling.kind === "refuse") return ruling.result;
    if (ruling.kind === "hold") return this.#hold(ruling.grounds);
    // A duplicate waits for its turn too: after "on" and a queued "off", "on" is no duplicate.
    if (!this.#place.hasTurn) return this.#place.turn();
    if (ruling.kind === "await-twin") return sleep(twinPollMs);
    if (ruling.kind === "duplicate") {
      repeats.noteGivenAgain(ruling.entry);
      return givenAgain(records.resultOf(ruling.entry));
    }
    return lanes.occupy(this.#proposal.tool, this.#place.signal, () => this.#send());
  }

  #rule(): Ruling {
    const { registry, grants, repeats } = this.#parts;
    const policy = this.#parts.policy();
    if (policy.fault) return { kind: "refuse", result: notRun("DENY", policy.fault) };
    const admission = registry.admit(this.#call.tool, this.#caller, policy.rules);
    if ("denial" in admission) return { kind: "refuse", result: notRun("DENY", admission.denial) };
    if (this.#hasChanged(admission.tool)) {
      return {
        kind: "refuse",
        result: notRun("REJECT", "The tool's definition changed while this call waited."),
      };
    }
    this.#proposal.tool = admission.tool;
    return rule(this.#proposal, policy, grants, repeats);
  }

  #hasChanged(current: Tool): boolean {
    const { tool } = this.#proposal;
    if (current === tool) return false;
    const becameWrite = current.effect !== "read" && !this.#place.isWrite;
    return becameWrite || digest(current.inputSchema) !== digest(tool.inputSchema);
  }

  async #hold(grounds: Grounds): Promise<CallResult | undefined> {
    const { run } = this.#caller;
    const { id: call, batch } = this.#call;
    const { tool, args } = this.#proposal;
    const hold = {
      id: newId(),
      chat: run.chat,
      run: run.id,
      call,
      batch,
      tool: tool.name,
      worker: tool.worker,
      args,
      ...grounds,
    };
    this.#wasHeld = true;
    run.emit({ type: "call-held", call, hold });
    const answer = await this.#parts.approvals.ask({
      hold,
      signal: this.#place.signal,
      isCurrent: () => digest(this.#rule()) === digest({ kind: "hold", grounds }),
      checkEdit: (edited) => checkEdit(tool, edited),
    });
    if (answer && answer.kind !== "approve") return declined(answer, grounds.reasons);
    if (answer) await this.#takeApproval(answer, grounds);
    run.emit({ type: "call-released", call, args: this.#proposal.args });
    return undefined;
  }

  async #takeApproval(
    { args, grant }: Extract<Answer, { kind: "approve" }>,
    grounds: Grounds,
  ): Promise<void> {
    const { run } = this.#caller;
    this.#proposal.approved = grounds;
    if (args && digest(args) !== digest(this.#proposal.args)) {
      this.#proposal.args = args;
      this.#remarks.push(`The user changed the arguments to ${showJson(args)} before approving.`);
    }
    if (!grant || !grounds.grantable) return;
    await this.#parts.grants.add(this.#proposal.tool, run.chat, grant).catch((error: unknown) => {
      run.emit({ type: "notice", text: `The grant could not be saved: ${errorMessage(error)}` });
    });
  }

  async #send(): Promise<CallResult | undefined> {
    if (this.#proposal.tool.effect !== "read") return this.#sendWrite();
    const ruling = this.#rule();
    if (ruling.kind !== "send") return undefined;
    const result = await this.#run(ruling.authority);
    // A read has no effect that could be in doubt.
    return sent(result.outcome === "unknown" ? { ...result, outcome: "failed" } : result);
  }

  async #sendWrite(): Promise<CallResult | undefined> {
    const { ledger, results } = this.#parts;
    let intent: Intent | undefined;
    try {
      intent = await ledger.begin(() => this.#intentIfCleared());
    } catch (error) {
      return notRun("RUN", `The ledger could not be written, so nothing was sent: ${errorMessage(error)}`);
    }
    if (!intent) return undefined;
    const result = await this.#run(intent.authority, intent.id);
    results.save(intent.chat, intent.id, result);
    await ledger.end(intent.id, result.outcome);
    return sent(result);
  }

  #intentIfCleared(): Intent | undefined {
    const ruling = this.#rule();
    if (ruling.kind !== "send" || !ruling.authority || this.#place.signal.aborted) return undefined;
    const { tool, args } = this.#proposal;
    const { id: run, chat } = this.#caller.run;
    const { authority } = ruling;
    return {
      id: newId(),
      at: Date.now(),
      chat,
      run,
      call: this.#call.id,
      tool: tool.name,
      lane: tool.lane?.name,
      args,
      authority,
    };
  }

  async #run(authority: Authority | undefined, entry?: string): Promise<ToolResult> {
    const { run } = this.#caller;
    const { signal } = this.#place;
    const { tool, args } = this.#proposal;
    const callId = this.#call.id;
    run.emit({ type: "call-sent", call: callId, args, entry, authority });
    if (signal.aborted) return textResult("not-run", "The run was stopped before this call was sent.");
    const available = (): Tool[] => this.#parts.registry.available(this.#caller, this.#parts.policy().rules);
    try {
      return await tool.run(args, { run, callId, signal, idempotencyKey: entry, available });
    } catch (error) {
      return textResult("failed", errorMessage(error));
    }
  }
}

function checkEdit(tool: Tool, edited: Args): Args {
  const checked = checkArguments(tool.inputSchema, edited, false);
  if ("fault" in checked) throw new UsageError(checked.fault);
  return checked.args;
}
