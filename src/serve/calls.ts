// One connection's calls: their order, and how long a held one keeps its client waiting.
import type { ServedGate } from "../app/served";
import type { Workspace } from "../app/workspace";
import { mayRepeat, type Hold } from "../core/approval";
import type { CallResult, Run } from "../core/call";
import { Emitter } from "../core/emitter";
import type { RunEvent } from "../core/events";
import { count, errorMessage } from "../core/text";
import { textResult, type Args, type Tool } from "../core/tool";
import { newId } from "../system/ids";
import { BatchTimer, defer, untilAborted } from "../system/waiting";

const overduePollMs = 100;

/** None of these says how to approve, since the agent that reads them may have a shell. */
const waiting =
  "This call is waiting for the user's approval. Nothing was sent. Ask again with the same arguments to get their answer.";
const scriptWaiting =
  "This script is waiting for the user's approval. Nothing that waits was sent. " +
  "Ask again with the same arguments to get their answer: it then goes on, and sends no write twice.";
/** "Nothing was sent" would otherwise be taken to mean that the write has never been made. */
const repeatWaiting = " It may repeat a write that was sent before.";
const behindWaiting =
  "An earlier call is waiting for the user's approval, and this one must not overtake it, so it went no further. " +
  "Ask again with the same arguments, after that call.";

export interface AgentRequest {
  /** The client's name. */
  agent: string;
  name: string;
  args: Args;
  /** Why the arguments could not be read exactly as they were written. */
  fault?: string;
}

export class ServedCall {
  readonly id = newId();
  readonly stop = new AbortController();
  readonly ended = defer<CallResult>();
  readonly progress = new Emitter<string>();
  /** Fires when its holds may have changed, and when it ends. */
  readonly changed = new Emitter();
  /** The ids of all that it has asked a person, answered or not. */
  readonly asked = new Set<string>();
  readonly askedAt = performance.now();
  tool?: Tool;
  /** Runs from its first hold on, since no other call is ever given up. */
  deadline?: NodeJS.Timeout;
  hasEnded = false;
  isOverdue = false;
  /** What the agent is told, if the call was stopped because it or an earlier one waits for a person. */
  whyParked?: string;
}

export class ServedCalls {
  readonly #workspace: Workspace;
  readonly #gate: ServedGate;
  readonly #waitMs: number;
  /** In the order asked. */
  readonly #open = new Map<string, ServedCall>();
  /** A review's rows arrive one by one, so they are looked at once they are all there. */
  readonly #review = new BatchTimer(0, () => this.#reviewHolds());
  #run?: Run;
  /** Resolves when the next call may enter the gate. */
  #turn: Promise<unknown> = Promise.resolve();

  constructor(workspace: Workspace, gate: ServedGate, waitMs: number) {
    this.#workspace = workspace;
    this.#gate = gate;
    this.#waitMs = waitMs;
    workspace.holds.changed.on(() => this.#review.start());
  }

  ask(request: AgentRequest): ServedCall {
    const call = new ServedCall();
    this.#open.set(call.id, call);
    call.tool = this.#gate.find(request.name);
    const end = (result: CallResult): void => {
      clearTimeout(call.deadline);
      this.#open.delete(call.id);
      call.hasEnded = true;
      const isParked = (result.outcome === "not-run" && !result.declinedBy) || result.resumable;
      call.ended.resolve(call.whyParked && isParked ? textResult("not-run", call.whyParked) : result);
      call.changed.fire();
    };
    this.#turn = this.#turn
      .then(() => this.#enter(call, request, end))
      .catch((error: unknown) => end(textResult("not-run", errorMessage(error))));
    return call;
  }

  holdsOf({ asked }: ServedCall): Hold[] {
    return asked.size === 0 ? [] : this.#workspace.holds.pending().filter(({ id }) => asked.has(id));
  }

  /** Its questions stay, and a write that has left is seen through. */
  cancel(call: ServedCall): void {
    if (this.holdsOf(call).length > 0) this.#park(call);
    else call.stop.abort();
  }

  /** Resolves once the writes that have left have their results. Gives `report` a line if it must wait for one. */
  async close(report: (text: string) => void): Promise<void> {
    const calls = [...this.#open.values()];
    const sent = this.#workspace.ledger
      .ofChat(this.#run?.chat ?? "")
      .filter(({ outcome }) => outcome === "running");
    if (sent.length > 0) report(`Waiting for the outcome of ${count(sent.length, "write")} before leaving.`);
    for (const { stop } of calls) stop.abort();
    await Promise.all(calls.map(({ ended }) => ended.promise));
    this.#review.cancel();
    await this.#gate.close();
  }

  async #enter(call: ServedCall, request: AgentRequest, end: (result: CallResult) => void): Promise<void> {
    const { agent, name, args, fault } = request;
    const { id, stop } = call;
    await this.#workspace.ready(stop.signal);
    if (stop.signal.aborted) return end(textResult("not-run", "The call was stopped before it was sent."));
    const run = await this.#openRun(agent);
    const tool = (call.tool = this.#gate.find(name));
    const original = tool?.forModel?.toOriginal(args) ?? args;
    const ended = this.#gate
      .call({ id, batch: id, tool: name, args: original, fault }, run, stop.signal)
      .then(end, (error: unknown) => end(textResult("unknown", errorMessage(error))));
    // A script takes no place in any lane, so this is what keeps later calls behind its own.
    if (tool?.blocksLaterCalls) await untilAborted(ended, stop.signal);
  }

  async #openRun(agent: string): Promise<Run> {
    const { chat, run } = await this.#gate.open(agent);
    if (run === this.#run) return run;
    chat.events.on((event) => this.#follow(event));
    run.signal.addEventListener("abort", () => this.#open.forEach(({ stop }) => stop.abort()));
    return (this.#run = run);
  }

  #follow(event: RunEvent): void {
    if (event.type !== "call-progress" && event.type !== "call-held" && event.type !== "plan-held") return;
    // A script's calls are numbered below its own id.
    const call = this.#open.get(event.call.replace(/\..*/s, ""));
    if (!call) return;
    if (event.type === "call-progress" && event.call === call.id) call.progress.fire(event.text);
    const holds = event.type === "call-held" ? [event.hold] : event.type === "plan-held" ? event.holds : [];
    for (const { id } of holds) call.asked.add(id);
    if (holds.length === 0) return;
    call.progress.fire("Waiting for the user's approval");
    // A script may be busy at its deadline.
    const noteOverdue = (): void => {
      call.isOverdue = true;
      this.#review.start();
      call.deadline = setTimeout(noteOverdue, overduePollMs);
    };
    call.deadline ??= setTimeout(noteOverdue, Math.max(0, call.askedAt + this.#waitMs - performance.now()));
  }

  #reviewHolds(): void {
    for (const call of this.#open.values()) {
      if (call.stop.signal.aborted) continue;
      call.changed.fire();
      const isWaiting = call.isOverdue && this.holdsOf(call).length > 0;
      if (isWaiting && this.#run && this.#workspace.isAtRest(this.#run.id, call.id)) this.#park(call);
    }
  }

  /** The writes behind it go no further either, or they would take effect before it. */
  #park(call: ServedCall): void {
    const calls = [...this.#open.values()];
    const parked = [call];
    for (const later of calls.slice(calls.indexOf(call) + 1))
      if (parked.some((earlier) => mustFollow(later.tool, earlier.tool))) parked.push(later);
    for (const each of parked) {
      const own = each.tool?.makesCalls ? scriptWaiting : waiting;
      const holds = this.holdsOf(each);
      each.whyParked ??=
        holds.length > 0 ? own + (holds.some(mayRepeat) ? repeatWaiting : "") : behindWaiting;
    }
    for (const { stop } of parked) stop.abort();
  }
}

function mustFollow(later: Tool | undefined, earlier: Tool | undefined): boolean {
  if (!later || !earlier || (later.effect === "read" && !later.makesCalls)) return false;
  return later.makesCalls ?? earlier.makesCalls ?? later.lane?.name === earlier.lane?.name;
}
