import type { Call, Caller, EarlierRun, Gate, Lookahead, ScriptPlan } from "../../core/call";
import { memoize } from "../../core/memoize";
import { errorMessage, oneLine } from "../../core/text";
import { textResult, type Tool } from "../../core/tool";
import { digest } from "../../system/ids";
import { limits, tooDeep, tooManyCalls } from "../limits";
import type { Ending, Readings, ScriptDelivery, ScriptRequest, ScriptTurn } from "../sandbox/protocol";
import { ScriptSandbox, stopped } from "../sandbox/sandbox";
import { Recording, replay, type Clock } from "./recording";
import type { Requests } from "./requests";
import {
  listReply,
  mayWrite,
  narrow,
  toCall,
  toReply,
  valueReply,
  type Invocation,
  type Runner,
} from "./script";

/** A script and the scripts that it calls. They share one journal, one count of calls and one review. */
export class ScriptGroup implements Lookahead {
  readonly call: string;
  readonly gate: Gate;
  readonly runner: Runner;
  readonly recording: Recording;
  /** By their calls' ids. */
  readonly running = new Map<string, { invocation: Invocation; requests: Requests }>();
  earlier?: EarlierRun;
  calls = 0;
  #latest: Promise<unknown> = Promise.resolve();

  constructor(call: string, gate: Gate, runner: Runner, journalFile?: string) {
    this.call = call;
    this.gate = gate;
    this.runner = runner;
    this.recording = new Recording(journalFile);
  }

  /** Turns and look-aheads go one at a time, so that no recording changes while a look-ahead replays it. */
  exclusively<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.#latest.then(work);
    this.#latest = result.catch(() => {});
    return result;
  }

  clock(): Clock {
    return this.recording.clock(this.call);
  }

  plan(): Promise<ScriptPlan> {
    return this.exclusively(async () => {
      const outermost = this.running.get(this.call);
      if (!outermost) return { writes: [] };
      const plan = await lookAhead(this, outermost.invocation);
      // The user's approvals survive a crash, and so must the clock readings that the approved arguments came from.
      this.recording.save();
      return plan;
    });
  }
}

/** The built-ins that a look-ahead may really call. Other reads change the run, as notes do, or run a command. */
const fileReads = new Set(["read_file", "list_files", "search_files"]);

/** The least are tried however slow the machine is, so that a short list is always described exactly. */
const declinesTried = { least: 3, most: 20 };
const tryDeclinesForMs = 300;

/** What the script would write from here on. It runs in a second VM, and nothing but reads is sent. */
export async function lookAhead(group: ScriptGroup, invocation: Invocation): Promise<ScriptPlan> {
  const reads: DryRunState["reads"] = new Map();
  const dryRun = async (declined?: number): Promise<ScriptPlan & { ending: Ending }> => {
    const state: DryRunState = { group, plan: { writes: [] }, reads, readings: [], calls: 0, declined };
    const ending = await new DryRun(state, invocation).run();
    return { ...state.plan, ending };
  };
  const { writes, cutShort, ending } = await dryRun();

  // Find the writes that stop the script if the user declines them. Each try plays the whole script again,
  // so past a limit a write is assumed to behave like the last one that was tried with the same tool.
  const deadline = Date.now() + tryDeclinesForMs;
  const lastOf = (list: ScriptPlan["writes"]): string => digest({ ...list.at(-1), id: undefined });
  const stopsByTool = new Map<string, boolean>();
  for (const [index, write] of writes.slice(0, -1).entries()) {
    const isWithinLimit = index < (Date.now() < deadline ? declinesTried.most : declinesTried.least);
    if (isWithinLimit || !stopsByTool.has(write.tool)) {
      const tried = await dryRun(index);
      const isShorter = tried.ending.kind !== "touched" && tried.writes.length < writes.length;
      stopsByTool.set(write.tool, isShorter && lastOf(tried.writes) !== lastOf(writes));
    }
    if (stopsByTool.get(write.tool)) write.stopsScript = true;
  }
  return { writes, cutShort: cutShort ?? whyCutShort(ending) };
}

/** What a script's dry run shares with those of the scripts that it calls. */
interface DryRunState {
  group: ScriptGroup;
  plan: ScriptPlan;
  /** Nothing is written meanwhile, so a script that polls for its write need not ask the worker each time. */
  reads: Map<string, Promise<string | undefined>>;
  /** The clock readings since the last planned write, each with the script that took it. */
  readings: [call: string, Readings][];
  calls: number;
  /** The index of a planned write to answer as if the user had declined it. */
  declined?: number;
}

const byName = memoize((tools: Tool[]) => new Map(tools.map((tool) => [tool.name, tool])));

/** Plays one script with its reads sent and its writes only listed. */
class DryRun {
  readonly #state: DryRunState;
  readonly #invocation: Invocation;
  readonly #sandbox: ScriptSandbox;
  readonly #reader: Caller;
  readonly #tools: Map<string, Tool>;
  readonly #answers: ScriptDelivery[] = [];
  readonly #placeholders: ScriptDelivery[] = [];
  readonly #timers: { id: number; due: number }[] = [];
  #sleptMs = 0;

  constructor(state: DryRunState, invocation: Invocation) {
    const { caller, script } = invocation;
    const { runner, gate } = state.group;
    this.#state = state;
    this.#invocation = invocation;
    this.#sandbox = new ScriptSandbox(runner.threads, script.seconds, caller.signal);
    this.#reader = { ...caller, kind: "look-ahead", script: undefined, run: { ...caller.run, emit() {} } };
    this.#tools = byName(gate.available(caller));
  }

  async run(): Promise<Ending> {
    const { id } = this.#invocation;
    const { group, readings } = this.#state;
    let turn = await replay(this.#sandbox, this.#invocation, group.recording.trace(id), true);
    for (;;) {
      if (turn.readings.length > 0) readings.push([id, turn.readings]);
      if (turn.ending?.kind !== "failed") await this.#serve(turn.requests);
      if (turn.ending) return turn.ending;
      turn = await this.#deliver(turn);
    }
  }

  /** Reads overlap, and everything else is taken in the order asked. */
  async #serve(requests: ScriptRequest[]): Promise<void> {
    const { group } = this.#state;
    const { id: parent, caller } = this.#invocation;
    const known = group.running.get(parent)?.requests.answers;
    const reading: Promise<void>[] = [];
    for (const request of requests) {
      const { id } = request;
      if (known?.has(id)) this.#answers.push({ id, reply: known.get(id) });
      else if (request.kind === "list") this.#answers.push({ id, reply: listReply(group.gate, caller) });
      else if (request.kind === "timer") this.#timers.push({ id, due: this.#sleptMs + request.ms });
      else if (++this.#state.calls > limits.calls)
        return this.#sandbox.end({ kind: "failed", message: tooManyCalls });
      else {
        const call = toCall(parent, request);
        const answered = this.#answer(call).then((reply) => {
          (reply === undefined ? this.#placeholders : this.#answers).push({ id, reply });
        });
        if (this.#tools.get(call.tool)?.blocksLaterCalls) await answered;
        else reading.push(answered);
      }
      if (reading.length >= limits.callsInFlight) await reading.shift();
    }
    await Promise.all(reading);
  }

  /** Undefined means that the script gets a placeholder for the result. */
  async #answer(call: Call): Promise<string | undefined> {
    const tool = this.#tools.get(call.tool);
    if (!tool || call.fault) return this.#read(call);
    if (tool.makesCalls) return this.#runNested(call);
    const { gate } = this.#state.group;
    if (tool.worker === undefined ? fileReads.has(tool.name) : gate.isRead(call, this.#reader)) {
      const reply = await this.#read(call);
      if (reply !== undefined) return reply;
    } else if (!mayWrite(tool)) return undefined;
    return this.#plan(call);
  }

  /** Lists a write. The clock readings before it are recorded, so that the real run computes the same arguments. */
  #plan({ id, tool, args, key }: Call): string | undefined {
    const { group, plan, readings: taken, declined } = this.#state;
    plan.writes.push({ id, tool, args, key, undoing: this.#invocation.caller.undoing });
    if (declined === undefined)
      for (const [call, readings] of taken.splice(0)) group.recording.add(call, { readings });
    if (declined !== plan.writes.length - 1) return undefined;
    return toReply({ ...textResult("not-run", "The user declined this call."), verdict: "HOLD" });
  }

  /** Undefined if the read would need the user's approval. */
  #read(call: Call): Promise<string | undefined> {
    const { group, reads } = this.#state;
    const same = digest([this.#tools.has(call.tool), call.tool, call.args, call.fault]);
    const reply =
      reads.get(same) ??
      group.gate
        .call({ ...call, id: `${call.id}.ahead` }, this.#reader)
        .then((result) => (result.verdict === "HOLD" ? undefined : toReply(result)));
    reads.set(same, reply);
    return reply;
  }

  async #runNested({ id, tool, args }: Call): Promise<string | undefined> {
    const { group, plan } = this.#state;
    const depth = this.#invocation.depth + 1;
    let nested = group.running.get(id)?.invocation;
    try {
      if (depth > limits.depth) throw new Error(tooDeep);
      const script = nested?.script ?? group.runner.scriptOf(tool, args);
      nested ??= { id, script, input: args, depth, caller: narrow(this.#invocation.caller, script) };
    } catch (error) {
      return toReply(textResult("failed", errorMessage(error)));
    }
    const ending = await new DryRun(this.#state, nested).run();
    if (ending.kind === "returned") return ending.value && valueReply(JSON.parse(ending.value));
    if (ending.kind === "threw") return toReply(textResult("failed", ending.message));
    plan.cutShort ??= whyCutShort(ending);
    return undefined;
  }

  /** Placeholders come after real answers, since reading one ends the plan. Sleep is skipped, but counted. */
  #deliver({ blockedOn }: ScriptTurn): Promise<ScriptTurn> {
    for (const ready of [this.#answers, this.#placeholders]) {
      const index = ready.findIndex(({ id }) => id === (blockedOn ?? id));
      if (index >= 0) return this.#sandbox.deliver(ready.splice(index, 1)[0]!);
    }
    const timer = this.#timers.sort((a, b) => a.due - b.due).shift();
    if (!timer) this.#sandbox.end(stopped);
    const { id = 0, due = this.#sleptMs } = timer ?? {};
    const skippedMs = due - this.#sleptMs;
    this.#sleptMs = due;
    this.#sandbox.spend(skippedMs);
    return this.#sandbox.deliver({ id, reply: valueReply(null), skippedMs });
  }
}

function whyCutShort(ending: Ending): string | undefined {
  if (ending.kind === "returned") return undefined;
  if (ending.kind === "touched") return `The script goes on from the result of ${ending.tool}.`;
  return `The look-ahead ended early. ${oneLine(ending.message, 500)}`;
}
