// The messages between the main thread and a script's thread. A script runs in turns: it computes until it
// must wait, hands over its requests, and is delivered the reply to one. Its path therefore depends only on
// the deliveries, their order and the clock, which is all that a replay needs.
import type { ToolCall } from "../api/surface";

export interface Program {
  /** The first module's name. Names are relative to the workspace, so no error shows a path of the host. */
  entry: string;
  modules: Record<string, { code: string; imports: Record<string, string> }>;
  digest: string;
}

/** Clock readings in order, as a time and how often in a row it was read. The first seeds `Math.random`. */
export type Readings = [ms: number, times: number][];

export type GuardHook = "check" | "describe" | "save" | "undo";

export interface Job {
  program: Program;
  main: "run" | GuardHook;
  /** JSON. */
  input: string;
  /** Clock readings from an earlier run. The script is given these before the real time. */
  readings: Readings;
  isLookAhead: boolean;
  /** Gives every call that has no key one that starts with this, and is the same each time that the job runs. */
  keyPrefix?: string;
}

export type CallRequest = { kind: "call"; id: number } & ToolCall;
export type ScriptRequest =
  | CallRequest
  | { kind: "timer"; id: number; ms: number }
  | { kind: "list"; id: number };

export interface ScriptDelivery {
  id: number;
  /** A `CallReply` as JSON. Absent when a look-ahead has not sent the call: the script then gets a placeholder. */
  reply?: string;
  /** Clock readings that a look-ahead took, so that the real run sees the same times. */
  readings?: Readings;
  /** Sleep that a look-ahead left out, and that its clock should show. */
  skippedMs?: number;
}

export type Ending =
  /** `value` is JSON. It is absent if it holds a look-ahead's placeholder. */
  | { kind: "returned"; value?: string }
  | { kind: "threw"; message: string }
  /** A limit, or a fault of the sandbox. What the script asked for and has not sent is dropped. */
  | { kind: "failed"; message: string }
  /** In a look-ahead, it tried to read the result of a call that was not sent. */
  | { kind: "touched"; tool: string }
  /** It can be resumed. */
  | { kind: "halted"; message: string };

export interface ScriptTurn {
  requests: ScriptRequest[];
  /** Those taken from the real clock during this turn. */
  readings: Readings;
  /** The only request whose delivery it can take, when a blocking call waits. */
  blockedOn?: number;
  ending?: Ending;
}

export type FromThread =
  | { type: "started" }
  | { type: "log"; text: string }
  | { type: "turn"; turn: ScriptTurn; isIdle?: boolean };

export interface ThreadData {
  assets: string;
  /** Set to 1 after each message, to wake the thread. */
  wakeFlag: Int32Array;
}

/** All that code in the VM can reach. Only strings and numbers cross. */
export interface Host {
  /** These three return the request's id. */
  call(tool: string, args: string, key: string): number;
  timer(ms: number): number;
  list(): number;
  /** Blocks for this request's delivery, or with 0 for any. Returns the id, a space and the reply. */
  wait(id: number): string;
  /** Says whether there is room for more. */
  log(text: string): number;
  loadUrl(): void;
  /** Nothing of the script runs after this. */
  end(kind: "returned" | "threw" | "touched", text: string, stack?: string): void;
}

export const runtimeModule = "holdfast:runtime";
