import { openSync } from "node:fs";
import { ReadStream } from "node:tty";
import { showJson, withoutControls } from "../core/text";
import { orNothing } from "../system/files";
import { BatchTimer } from "../system/waiting";

/** 3 means that a person is needed: a hold that nobody could answer, an unknown outcome or a pause. */
export const exitStatus = { finished: 0, failed: 1, usage: 2, personNeeded: 3 } as const;

let deferred: string[] | undefined;
const gathered: string[] = [];
const gathering = new BatchTimer(50, () => report(gathered.splice(0).join("\n")));

/** Everything printed passes through here, so no text from a model, tool or file can drive the terminal. */
export function print(text: string): void {
  flushProgress();
  process.stdout.write(`${withoutControls(text)}\n`);
}

export function printJson(value: object): void {
  print(showJson(value));
}

/** Progress and errors, which stay out of a pipeline's way. */
export function report(text: string): void {
  flushProgress();
  if (deferred) deferred.push(text);
  else prompt(text);
}

/** For progress that can come thousands of times a second. It keeps its place among all else that is printed. */
export function reportSoon(text: string): void {
  gathered.push(text);
  gathering.start();
}

export function flushProgress(): void {
  gathering.flush();
}

/** What belongs to a question, and so is never held back. */
export function prompt(text: string): void {
  flushProgress();
  process.stderr.write(`${withoutControls(text)}\n`);
}

/** Holds progress back while a person answers, so that nothing prints over the question. */
export async function withoutProgress(ask: () => Promise<void>): Promise<void> {
  flushProgress();
  const texts = (deferred = [] as string[]);
  try {
    await ask();
  } finally {
    deferred = undefined;
    for (const text of texts) prompt(text);
  }
}

/** Whether a person can be asked. Standard output does not count, since it may go to a pipeline. */
export function hasTerminal(): boolean {
  return keyboard().isTTY && process.stderr.isTTY;
}

let ownKeyboard: ReadStream | undefined;

/** Where a person's answers come from. */
export function keyboard(): ReadStream {
  return ownKeyboard ?? process.stdin;
}

/** For when standard input carries data. Returns the function that lets go of the terminal, if there is one. */
export function openKeyboard(): () => void {
  const device = process.platform === "win32" ? "\\\\.\\CONIN$" : "/dev/tty";
  if (process.stderr.isTTY) ownKeyboard = orNothing(() => new ReadStream(openSync(device, "r+")));
  return () => ownKeyboard?.destroy();
}

export function indent(text: string, by = "  "): string {
  return text.replace(/^/gm, by);
}
