import { count } from "./text";
import type { Effect } from "./tool";

export type Launch =
  | { transport: "stdio"; command: string; args: string[]; env: Record<string, string>; cwd: string }
  | { transport: "http" | "sse"; url: string; headers: Record<string, string> };

/** A worker as configured, with its variables filled in. */
export interface WorkerSpec {
  name: string;
  description?: string;
  /** Why it must not start: the user has yet to accept it, or its definition is incomplete. */
  launch: Launch | { transport: "none"; state: "waiting" | "down"; reason: string };
  /** Globs over the worker's own tool names. The strictest match wins. */
  effects: { glob: string; effect: Effect }[];
  timeoutSeconds: number;
  exclusive: boolean;
}

export interface WorkerStatus {
  name: string;
  description?: string;
  state: "waiting" | "starting" | "connected" | "down";
  /** Why it is waiting or down. */
  reason?: string;
  tools: { name: string; description: string; effect: Effect }[];
}

/** Such as "2 workers, 5 tools". Only connected workers count. */
export function countWorkers(statuses: WorkerStatus[]): string {
  const connected = statuses.filter(({ state }) => state === "connected");
  const tools = connected.flatMap((worker) => worker.tools);
  return `${count(connected.length, "worker")}, ${count(tools.length, "tool")}`;
}
