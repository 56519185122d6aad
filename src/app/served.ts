// What `holdfast serve` needs of a workspace: the tools that another agent may use, and a run to call them in.
import type { Call, Caller, CallResult, Run } from "../core/call";
import type { Tool } from "../core/tool";
import { findCall, type RunView } from "../core/view";
import { defer, untilAborted } from "../system/waiting";
import { unrecordedRun } from "./scripts";
import type { Chat, Workspace } from "./workspace";

/** A model's run searches for secret files as it starts. A connection can last for days. */
const searchEveryMs = 60_000;

/**
 * Files, the shell and the model are left out, for the agent's scripts too. It has its own, under its own
 * permissions, and must not spend the user's key unasked.
 */
function mayUse({ name, worker }: Tool): boolean {
  return worker !== undefined || name.startsWith("script__") || name === "run_code";
}

function callerIn(run: Run, signal: AbortSignal): Caller {
  return { kind: "model", run, signal, mayUse };
}

/** Drops an ended call and those that it made, or a connection would grow for days. The chat on disk keeps them. */
function forget(view: RunView, id: string): void {
  view.items = view.items.filter((item) => {
    if (item.type !== "call" || !item.result || !`${item.id}.`.startsWith(`${id}.`)) return true;
    // Nothing else says that a read has used up its tick.
    return item.authority?.tick !== undefined && !item.entry;
  });
}

/** The gate as one connected agent meets it. Its chat begins with its first call, so a mere look leaves none. */
export class ServedGate {
  readonly #workspace: Workspace;
  readonly #closing = defer();
  readonly #looking: Caller;
  #current?: { chat: Chat; run: Run; ended: Promise<unknown> };
  #searchedAt = 0;

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
    const { signal } = new AbortController();
    const run = unrecordedRun(signal);
    // Some rules do not bind a served agent, whatever its name.
    run.view.agent = "";
    this.#looking = callerIn(run, signal);
    this.#searchNowAndThen();
  }

  tools(): Tool[] {
    return this.#workspace.harness.gate.available(this.#looking);
  }

  /** Any tool, even one that the agent may not use. */
  find(name: string): Tool | undefined {
    return this.#workspace.harness.registry.find(name);
  }

  /** A run is stopped if its chat cannot be saved, and then the next call begins another. */
  async open(agent: string): Promise<{ chat: Chat; run: Run }> {
    if (this.#current && !this.#current.run.signal.aborted) return this.#current;
    const chat = this.#workspace.chats.create();
    const begun = defer<Run>();
    const ended = chat.start({ kind: "served", text: agent, agent }, async (run) => {
      begun.resolve(run);
      await untilAborted(this.#closing.promise, run.signal);
      return { status: "finished" };
    });
    await Promise.race([begun.promise, ended]);
    this.#current = { chat, run: await begun.promise, ended };
    return this.#current;
  }

  /** The call takes its place before this returns. Its result is whole, and masked as for a model. */
  async call(call: Call, run: Run, stop: AbortSignal): Promise<CallResult> {
    const { harness, scripts } = this.#workspace;
    this.#searchNowAndThen();
    // The agent may have edited the script a moment ago.
    if (call.tool.startsWith("script__")) scripts.refresh();
    await harness.gate.call(call, callerIn(run, stop));
    const result = findCall(run.view, call.id)!.result!;
    forget(run.view, call.id);
    return this.#workspace.wholeResult(run.chat, result);
  }

  async close(): Promise<void> {
    this.#closing.resolve();
    await this.#current?.ended;
  }

  #searchNowAndThen(): void {
    if (Date.now() - this.#searchedAt < searchEveryMs) return;
    this.#searchedAt = Date.now();
    this.#workspace.files.secrets.search();
  }
}
