// How a run's flat list of calls is arranged for reading.
import type { CallView, Item } from "../core/view";

const fewestReadsFolded = 3;

export type RunPart = Exclude<Item, CallView> | CallView[];

/** By the id of the script, or of the call that a guard checked. */
export type Nested = ReadonlyMap<string, CallView[]>;

/**
 * Calls that follow one another become one stretch, and nested calls move under their parents.
 * The calls in `reviewed` are left to their reviews.
 */
export function arrange(items: Item[], reviewed: ReadonlySet<string>): { parts: RunPart[]; nested: Nested } {
  const parts: RunPart[] = [];
  const nested = new Map<string, CallView[]>();
  for (const item of joinRetries(items)) {
    if (item.type !== "call") {
      parts.push(item);
      continue;
    }
    nested.set(item.id, []);
    if (reviewed.has(item.id)) continue;
    const siblings = nested.get(item.parent ?? "") ?? parts.at(-1);
    if (Array.isArray(siblings)) siblings.push(item);
    else parts.push([item]);
  }
  return { parts, nested };
}

const retryWords = / (Trying again in [\d.]+ s \(\d+ of \d+\)|Asking again)\.$/;

/** Notices of retries that follow one another become one. It is in the past tense once the model has answered. */
function joinRetries(items: Item[]): Item[] {
  const retryIn = (item: Item): string[] =>
    item.type === "notice" && retryWords.test(item.text) ? [item.text] : [];
  const groups = split(items, (group, item) => retryIn(group[0]!).length + retryIn(item).length === 2);
  return groups.map((group, index) => {
    const texts = group.flatMap(retryIn);
    if (texts.length === 0) return group[0]!;
    const causes = [...new Set(texts.map((text) => text.replace(retryWords, "")))].join(" ");
    const isOver = groups.slice(index + 1).some(([next]) => next!.type !== "steer");
    const times = texts.length > 1 ? ` ${texts.length} times` : "";
    const ending = isOver ? ` Tried again${times}.` : retryWords.exec(texts.at(-1)!)![0];
    return { type: "notice", text: causes + ending };
  });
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

function split<Each>(all: Each[], belongs: (group: Each[], each: Each) => boolean): Each[][] {
  const groups: Each[][] = [];
  for (const each of all) {
    const last = groups.at(-1);
    if (last && belongs(last, each)) last.push(each);
    else groups.push([each]);
  }
  return groups;
}
