// How a run's flat list of calls is arranged for reading.
import { count } from "../core/text";
import type { CallView, Item } from "../core/view";
import { ownName, standingOf } from "./call-summary";

const fewestReadsFolded = 3;

export type Part = Exclude<Item, CallView> | CallView[];

/** By the id of the script, or of the call that a guard checked. */
export type Nested = ReadonlyMap<string, CallView[]>;

/**
 * Calls that follow one another become one stretch, and nested calls move under their parents.
 * With `skipHeld`, a held call is left to its review.
 */
export function arrange(items: Item[], skipHeld: boolean): { parts: Part[]; nested: Nested } {
  const parts: Part[] = [];
  const nested = new Map<string, CallView[]>();
  for (const item of items) {
    if (item.type !== "call") {
      parts.push(item);
      continue;
    }
    nested.set(item.id, []);
    if (skipHeld && item.hold) continue;
    const siblings = nested.get(item.parent ?? "") ?? parts.at(-1);
    if (Array.isArray(siblings)) siblings.push(item);
    else parts.push([item]);
  }
  return { parts, nested };
}

/** Reads that went well and follow one another come back as one list, to be folded. */
export function foldReads(calls: CallView[]): (CallView | CallView[])[] {
  return split(calls, (group, call) => isQuietRead(group[0]!) && isQuietRead(call)).flatMap<
    CallView | CallView[]
  >((group) => (group.length >= fewestReadsFolded ? [group] : group));
}

function isQuietRead({ result, entry, nests, heldAt }: CallView): boolean {
  if (result?.outcome !== "done" || result.verdict !== "RUN" || result.remark) return false;
  return !entry && !nests && !heldAt && result.content.every(({ type }) => type !== "image");
}

/** Groups of ended calls in which at least two workers were asked at once. */
export function sideBySide(calls: CallView[]): CallView[][] {
  let busyUntil = 0;
  const ofWorkers = calls.filter(({ worker, sentAt, heldAt }) => worker !== undefined && (sentAt ?? heldAt));
  const groups = split(ofWorkers, (group, { askedAt }) => {
    busyUntil = Math.max(busyUntil, group.at(-1)?.endedAt ?? Infinity);
    return askedAt < busyUntil;
  });
  return groups.filter(
    (group) => group.every(({ endedAt }) => endedAt) && new Set(group.map(({ worker }) => worker)).size > 1,
  );
}

/** Such as "read_file ×3, search_files". */
export function tallyTools(calls: CallView[]): string {
  const names = tally(calls.map(({ tool, worker }) => ownName(tool, worker)));
  return names.map(([name, times]) => (times > 1 ? `${name} ×${times}` : name)).join(", ");
}

/** Such as "36 calls: 35 done, 1 failed". */
export function tallyOutcomes(calls: CallView[]): string {
  const outcomes = tally(calls.map((call) => standingOf(call).words));
  return `${count(calls.length, "call")}: ${outcomes.map(([words, times]) => `${times} ${words}`).join(", ")}`;
}

function tally(words: string[]): [string, number][] {
  const times = new Map<string, number>();
  for (const word of words) times.set(word, (times.get(word) ?? 0) + 1);
  return [...times];
}

function split(calls: CallView[], belongs: (group: CallView[], call: CallView) => boolean): CallView[][] {
  const groups: CallView[][] = [];
  for (const call of calls) {
    const last = groups.at(-1);
    if (last && belongs(last, call)) last.push(call);
    else groups.push([call]);
  }
  return groups;
}
