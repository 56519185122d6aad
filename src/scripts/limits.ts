import { count } from "../core/text";

const mebibyte = 1024 * 1024;

/** Every limit on a script. The manual lists them, so change both. */
export const limits = {
  scriptSeconds: 60,
  guardSeconds: 10,
  memoryBytes: 128 * mebibyte,
  callsInFlight: 16,
  calls: 10_000,
  timers: 100_000,
  logBytes: 64_000,
  /** One call's arguments, or the returned value. */
  valueBytes: 4 * mebibyte,
  exchangedBytes: 64 * mebibyte,
  fileBytes: mebibyte,
  depth: 10,
  /** Each has a thread and a memory of its own. */
  scriptsAtOnce: 40,
};

export const tooManyCalls = `The script, with any that it called, made more than ${count(limits.calls, "call")}.`;
export const tooDeep = `Scripts may call each other only ${limits.depth} deep.`;

export function inMebibytes(bytes: number): string {
  return `${bytes / mebibyte} MiB`;
}
