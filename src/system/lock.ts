import { closeSync, existsSync, openSync, readdirSync, rmSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { makePrivateFolder, unlessMissing } from "./files";
import { newId } from "./ids";
import { isAlive, thisOwner } from "./owner";
import { sleepNow } from "./waiting";

const maxWaitMs = 30_000;
const blockingMs = 10_000;

/**
 * Takes a lock that holds across processes, and returns its release; undefined if somebody has it.
 * Each contender leaves a ticket under a name of its own and wins only if it then sees no other,
 * so clearing a dead owner's ticket can never remove a live one.
 */
export function tryLock(folder: string, name: string): (() => void) | undefined {
  const ticket = `${name}@${thisOwner()}@${newId()}`;
  const file = join(folder, ticket);
  const release = (): void => unlessMissing(() => unlinkSync(file));
  if (!existsSync(folder)) makePrivateFolder(folder);
  closeSync(openSync(file, "w", 0o600));
  if (liveTickets(folder, name).every((other) => other === ticket)) return release;
  release();
  return undefined;
}

/** Only looks. Trying the lock instead would leave a ticket for a moment, and its rightful next taker might fail. */
export function isLocked(folder: string, name: string): boolean {
  return existsSync(folder) && liveTickets(folder, name).length > 0;
}

/** Retries `tryLock`. Undefined if `givesUp` returns true first. */
export async function awaitLock(
  folder: string,
  name: string,
  givesUp: () => boolean,
): Promise<(() => void) | undefined> {
  while (!givesUp()) {
    const release = tryLock(folder, name);
    if (release) return release;
    await sleep(1 + Math.random() * 10);
  }
  return undefined;
}

export async function withLock<Result>(
  folder: string,
  name: string,
  work: () => Result | Promise<Result>,
): Promise<Result> {
  const deadline = Date.now() + maxWaitMs;
  const release = tryLock(folder, name) ?? (await awaitLock(folder, name, () => Date.now() > deadline));
  if (!release)
    throw new Error(`Another Holdfast process has kept the lock "${name}" in ${folder} for 30 seconds.`);
  try {
    const result = work();
    // Work that is synchronous releases within the same turn, so this process never contends with itself.
    return result instanceof Promise ? await result : result;
  } finally {
    release();
  }
}

/** For work that takes a moment, where the caller cannot await. It blocks while another process has the lock. */
export function withLockNow<Result>(folder: string, name: string, work: () => Result): Result {
  const deadline = Date.now() + blockingMs;
  let release = tryLock(folder, name);
  while (!release) {
    if (Date.now() > deadline)
      throw new Error(`Another Holdfast process has kept the lock "${name}" in ${folder} for 10 seconds.`);
    sleepNow(1 + Math.random() * 10);
    release = tryLock(folder, name);
  }
  try {
    return work();
  } finally {
    release();
  }
}

function liveTickets(folder: string, name: string): string[] {
  return readdirSync(folder).filter((ticket) => {
    const [lock, owner = ""] = ticket.split("@");
    if (lock !== name) return false;
    if (isAlive(owner)) return true;
    rmSync(join(folder, ticket), { force: true });
    return false;
  });
}
