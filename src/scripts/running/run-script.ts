import { join } from "node:path";
import type { Caller, EarlierRun, Gate, Run } from "../../core/call";
import { findTooDeep } from "../../core/json";
import { count } from "../../core/text";
import { textResult, type Args, type CallContext, type ToolResult } from "../../core/tool";
import { callsOf, findCall } from "../../core/view";
import { digest, newId } from "../../system/ids";
import { BatchTimer, defer } from "../../system/waiting";
import { withoutPath } from "../files/linker";
import { limits, tooDeep, tooManyCalls } from "../limits";
import type { CallRequest, Ending, ScriptRequest, ScriptTurn } from "../sandbox/protocol";
import { ScriptSandbox } from "../sandbox/sandbox";
import { ScriptGroup } from "./look-ahead";
import { Recording, replay, type Clock, type Trace } from "./recording";
import { haltedAt, Requests } from "./requests";
import { mayWrite, narrow, type Invocation, type Runner, type Script } from "./script";

/** Runs a script as a tool. Called again with the same call id, it carries on from its journal. */
export async function runScript(
  runner: Runner,
  script: Script,
  input: Args,
  { run, callId: id, signal, gate, caller, earlier }: CallContext,
): Promise<ToolResult> {
  const outer = caller.script instanceof ScriptGroup ? caller.script : undefined;
  const group = outer ?? new ScriptGroup(id, gate, runner, journalFile(runner.folder, run.chat, id));
  const invocation: Invocation = {
    id,
    script,
    input,
    caller: { ...narrow(caller, script), kind: "script", signal, parent: id, script: group },
    depth: (group.running.get(caller.parent ?? "")?.invocation.depth ?? 0) + 1,
  };
  const report = new ProgressReporter(run, id);
  try {
    if (earlier) {
      group.earlier = earlier;
      group.recording.takeClock(id, (earlier.clock as Clock | undefined) ?? clockOf(earlier, runner.folder));
    }
    const refusal = whyNotStart(group, invocation);
    if (refusal) return toResult(refusal, "");
    const execution = new Execution(group, invocation, report);
    group.running.set(id, execution);
    return toResult(await execution.run(), report.text);
  } finally {
    group.running.delete(id);
    report.close();
    if (!outer) group.recording.close();
  }
}

/** Whether the script's code is still what the call began with. If not, the call cannot be resumed. */
export function isUnchanged({ program }: Script, folder: string, chat: string, call: string): boolean {
  const recording = new Recording(journalFile(folder, chat, call));
  recording.close();
  return recording.trace(call).digest === program.digest;
}

function clockOf({ chat, call }: EarlierRun, folder: string): Clock {
  const recording = new Recording(journalFile(folder, chat, call));
  recording.close();
  return recording.clock(call);
}

/** A call's id can come from a model, so it is hashed before it goes into a file name. */
function journalFile(folder: string, chat: string, call: string): string {
  return join(folder, "results", chat, `script-${digest(call)}.jsonl`);
}

function whyNotStart(group: ScriptGroup, { id, script, caller, depth }: Invocation): Ending | undefined {
  if (depth > limits.depth) return { kind: "failed", message: tooDeep };
  if (group.running.size >= limits.scriptsAtOnce) {
    return {
      kind: "failed",
      message: `At most ${limits.scriptsAtOnce} scripts may run at once under one call.`,
    };
  }
  const began = group.recording.trace(id).digest;
  if (began === undefined) return undefined;
  if (began !== script.program.digest) {
    const message = `The script cannot be resumed: ${script.program.entry}, or a file that it imports, has changed since it began. Undo the change, or run it anew.`;
    return { kind: "halted", message };
  }
  const unknown = callsOf(caller.run.view).find(
    (call) => call.id.startsWith(`${id}.`) && call.result?.outcome === "unknown" && !call.settled,
  );
  return unknown && { kind: "halted", message: haltedAt(unknown.tool) };
}

function toResult(ending: Ending, log: string): ToolResult {
  const result = resultOf(ending);
  if (log) result.content.push({ type: "text", text: `Log:\n${log.trimEnd()}` });
  return result;
}

function resultOf(ending: Ending): ToolResult {
  if ("message" in ending) {
    return { ...textResult("failed", ending.message), ...(ending.kind === "halted" && { resumable: true }) };
  }
  const json = (ending.kind === "returned" && ending.value) || "null";
  const structured: unknown = JSON.parse(json);
  const tooDeep = findTooDeep(structured, "The returned value");
  return tooDeep ? textResult("failed", tooDeep) : { ...textResult("done", json), structured };
}

/** Gives what a guard's function returns, or null. A write waits for it, so its time limit includes its reads. */
export async function runGuard(
  runner: Runner,
  script: Script,
  input: Args,
  gate: Gate,
  given: Caller,
): Promise<unknown> {
  const id = `guard-${newId()}`;
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(), script.seconds * 1000);
  const caller = { ...narrow(given, script), signal: AbortSignal.any([given.signal, deadline.signal]) };
  const execution = new Execution(new ScriptGroup(id, gate, runner), { id, script, input, caller, depth: 1 });
  const ending = await execution.run().finally(() => clearTimeout(timer));
  if (deadline.signal.aborted) throw new Error(`It timed out after ${script.seconds} s.`);
  if ("message" in ending) throw new Error(ending.message);
  const value: unknown = ending.kind === "returned" && JSON.parse(ending.value ?? "false");
  const fault = findTooDeep(value, "The returned value");
  if (fault) throw new Error(fault);
  return value;
}

const haltedByOutage = "The script has halted after some of its writes. Resume it once that fault is mended.";

/** The real run of one script, as opposed to a look-ahead. Each turn is recorded before its requests are sent. */
class Execution {
  readonly invocation: Invocation;
  readonly requests: Requests;
  readonly #group: ScriptGroup;
  readonly #report?: ProgressReporter;
  readonly #sandbox: ScriptSandbox;
  readonly #trace: Trace;
  /** The requests that an earlier attempt had made. */
  readonly #askedBefore: Set<number>;
  #readingsGiven = 0;
  #woken = defer();
  /** Why the script was ended from outside. It overrides the script's own ending, even an earlier one. */
  #cutOff?: Ending;

  constructor(group: ScriptGroup, invocation: Invocation, report?: ProgressReporter) {
    this.invocation = invocation;
    this.#group = group;
    this.#report = report;
    this.#trace = group.recording.trace(invocation.id);
    this.#askedBefore = new Set(this.#trace.asked.keys());
    const wake = (): void => this.#woken.resolve();
    const halt = (message: string): void => this.#cut({ kind: "halted", message });
    this.#sandbox = new ScriptSandbox(
      group.runner.threads,
      invocation.script.seconds,
      invocation.caller.signal,
    );
    this.#sandbox.onEnd = wake;
    this.#sandbox.onLog = (text) => report?.log(text);
    this.requests = new Requests(group.gate, invocation, wake, halt);
  }

  /** Resolves only when every call that was sent has ended. */
  async run(): Promise<Ending> {
    const ending = await this.#takeTurns().catch(journalFault);
    if (ending.kind !== "returned" && ending.kind !== "threw") this.#cut(ending);
    this.requests.clearTimers();
    while (this.requests.hasCallsOut) await this.#sleep();
    return this.#cutOff ?? this.#haltAtFault(ending) ?? ending;
  }

  /**
   * A script that a person ran may have thrown over an outage, or a write whose outcome is unknown.
   * It then halts instead of failing, so that they can resume it from that call.
   */
  #haltAtFault(ending: Ending): Ending | undefined {
    const { id, caller } = this.invocation;
    if (ending.kind !== "threw" || caller.run.view.kind !== "call") return undefined;
    const { delivered, actedOn } = this.#trace;
    const tools = new Map(this.requests.unknown);
    for (const delivery of delivered.slice(0, actedOn)) tools.delete(delivery.id);
    const [tool] = tools.values();
    // After an outage, a script that has written nothing can simply be run again.
    const isCutOff =
      delivered.slice(actedOn).some((delivery) => this.requests.outages.has(delivery.id)) &&
      callsOf(caller.run.view).some(({ entry, result }) => entry && result?.outcome === "done");
    if (tool === undefined && !isCutOff) return undefined;
    try {
      this.#group.recording.add(id, { rewound: actedOn });
      this.#group.recording.save();
    } catch (error) {
      return journalFault(error);
    }
    return {
      kind: "halted",
      message: `${ending.message}\n${tool === undefined ? haltedByOutage : haltedAt(tool)}`,
    };
  }

  async #takeTurns(): Promise<Ending> {
    const { id, script } = this.invocation;
    this.#group.recording.add(id, { began: script.program.digest });
    let turn = await this.#takeTurn(() => replay(this.#sandbox, this.invocation, this.#trace));
    for (;;) {
      if (turn.ending?.kind === "failed") return turn.ending;
      await this.#send(turn.requests);
      const ending = turn.ending ?? (await this.#untilAnswered(turn.blockedOn));
      if (ending) return ending;
      const { blockedOn } = turn;
      turn = await this.#takeTurn(() => this.#deliver(blockedOn));
    }
  }

  #takeTurn(take: () => Promise<ScriptTurn>): Promise<ScriptTurn> {
    const { recording } = this.#group;
    const { id } = this.invocation;
    return this.#group.exclusively(async () => {
      const turn = await take();
      const { readings, requests } = turn;
      if (readings.length > 0) recording.add(id, { readings });
      const fresh = requests.filter((each) => !this.#trace.asked.has(each.id));
      if (fresh.length > 0) recording.add(id, { asked: fresh.map((each) => [each.id, digest(each)]) });
      recording.save();
      this.#readingsGiven = this.#trace.readings.length;
      return turn;
    });
  }

  #deliver(blockedOn: number | undefined): Promise<ScriptTurn> {
    const { answers } = this.requests;
    const [oldest = 0] = answers.keys();
    const id = blockedOn ?? oldest;
    const delivered = { id, reply: answers.get(id) };
    if (!this.#sandbox.ending) {
      answers.delete(id);
      this.#group.recording.add(this.invocation.id, { delivered });
    }
    return this.#sandbox.deliver({ ...delivered, readings: this.#trace.readings.slice(this.#readingsGiven) });
  }

  async #send(requests: ScriptRequest[]): Promise<void> {
    const group = this.#group;
    const calls = requests.filter((request) => request.kind === "call");
    group.calls += calls.length;
    if (group.calls > limits.calls) return this.#cut({ kind: "failed", message: tooManyCalls });
    if (calls.length > 0) {
      this.#report?.flushLog();
      // The ledger survives a power cut. If the journal did not, a resumed script would not know its own writes.
      if (this.#anyWrites(calls)) await group.recording.sync();
    }
    for (const request of requests) {
      if (!this.#cutOff) this.requests.add(request, this.#askedBefore.has(request.id));
    }
  }

  #anyWrites(calls: CallRequest[]): boolean {
    return calls.some(({ tool: name }) => {
      const tool = this.#group.gate.find(name, this.invocation.caller);
      return tool !== undefined && mayWrite(tool);
    });
  }

  async #untilAnswered(blockedOn: number | undefined): Promise<Ending | undefined> {
    const { answers } = this.requests;
    while (!this.#sandbox.ending && !(blockedOn ? answers.has(blockedOn) : answers.size > 0)) {
      // Waiting only for timers counts against the time limit, or an interval could keep the script alive for ever.
      if (!this.requests.hasCallsOut) this.#sandbox.startTime();
      await this.#sleep();
    }
    return this.#sandbox.ending;
  }

  #sleep(): Promise<void> {
    this.#report?.progress(this.requests);
    this.#woken = defer();
    return this.#woken.promise;
  }

  #cut(ending: Ending): void {
    this.#cutOff ??= ending;
    this.requests.dropQueued();
    this.#sandbox.end(ending);
  }
}

function journalFault(error: unknown): Ending {
  return { kind: "halted", message: `The script's journal failed. ${withoutPath(error)}` };
}

const batchMs = 100;

/** A script's log and progress, as events of its call. They are gathered, so a busy script cannot flood the chat. */
class ProgressReporter {
  text = "";
  readonly #run: Run;
  readonly #call: string;
  #shown: number;
  #calls?: { asked: number; ended: number };
  #progress = "";
  readonly #timer = new BatchTimer(batchMs, () => {
    this.flushLog();
    this.#flushProgress();
  });

  constructor(run: Run, call: string) {
    this.#run = run;
    this.#call = call;
    // A resumed script logs again what its card already shows.
    this.#shown = findCall(run.view, call)?.log?.length ?? 0;
  }

  log(text: string): void {
    this.text += text;
    this.#timer.start();
  }

  progress(calls: { asked: number; ended: number }): void {
    this.#calls = calls;
    this.#timer.start();
  }

  flushLog(): void {
    if (this.text.length <= this.#shown) return;
    this.#run.emit({ type: "call-logged", call: this.#call, text: this.text.slice(this.#shown) });
    this.#shown = this.text.length;
  }

  close(): void {
    this.#timer.cancel();
    this.flushLog();
  }

  #flushProgress(): void {
    if (!this.#calls?.asked) return;
    const text = `${this.#calls.ended} of ${count(this.#calls.asked, "call")} ended`;
    if (text !== this.#progress) this.#run.emit({ type: "call-progress", call: this.#call, text });
    this.#progress = text;
  }
}
