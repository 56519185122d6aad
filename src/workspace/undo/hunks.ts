import { diffArrays } from "diff";
import { sharedEnds } from "../shared-ends";

/** Past this many changed lines a diff takes seconds, so all from the first to the last count as one hunk. */
const maxEditLength = 2_000;

/** Neighbouring lines that differ. Both positions count lines from 0. */
export interface Hunk {
  oldStart: number;
  newStart: number;
  removed: string[];
  added: string[];
}

/** Each line keeps its ending. */
function splitLines(text: string): string[] {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

export function findHunks(before: string, after: string): Hunk[] {
  const [old, now] = [splitLines(before), splitLines(after)];
  const [head, tail] = sharedEnds(old, now);
  const [removed, added] = [old.slice(head, old.length - tail), now.slice(head, now.length - tail)];
  const parts = diffArrays(removed, added, { maxEditLength });
  if (!parts) return [{ oldStart: head, newStart: head, removed, added }];
  const hunks: Hunk[] = [];
  let open: Hunk | undefined;
  let [oldStart, newStart] = [head, head];
  for (const part of parts) {
    if (part.added || part.removed) {
      if (!open) hunks.push((open = { oldStart, newStart, removed: [], added: [] }));
      const side = part.added ? "added" : "removed";
      open[side] = open[side].concat(part.value);
    } else open = undefined;
    if (!part.added) oldStart += part.count;
    if (!part.removed) newStart += part.count;
  }
  return hunks;
}

export function countLines(hunks: Hunk[]): { added: number; removed: number } {
  return {
    added: hunks.flatMap((hunk) => hunk.added).length,
    removed: hunks.flatMap((hunk) => hunk.removed).length,
  };
}

/** The hunks must be in order, and all found against `text`. */
export function applyHunks(text: string, hunks: Hunk[]): string {
  const lines = splitLines(text);
  let result = "";
  let copiedTo = 0;
  for (const hunk of hunks) {
    result += lines.slice(copiedTo, hunk.oldStart).join("") + hunk.added.join("");
    copiedTo = oldEnd(hunk);
  }
  return result + lines.slice(copiedTo).join("");
}

/** Both sets of changes to `base`. Undefined if they touch, since only a person can tell what is meant then. */
export function merge(base: string, ours: string, theirs: string): string | undefined {
  const theirHunks = findHunks(base, theirs);
  const ourHunks = findHunks(base, ours).filter((hunk) => !theirHunks.some((other) => isSame(hunk, other)));
  if (ourHunks.some((hunk) => theirHunks.some((other) => touches(hunk, other)))) return undefined;
  const hunks = [...ourHunks, ...theirHunks].sort((a, b) => a.oldStart - b.oldStart);
  return applyHunks(base, hunks);
}

function oldEnd({ oldStart, removed }: Hunk): number {
  return oldStart + removed.length;
}

function touches(a: Hunk, b: Hunk): boolean {
  return a.oldStart <= oldEnd(b) && b.oldStart <= oldEnd(a);
}

function isSame(a: Hunk, b: Hunk): boolean {
  return a.oldStart === b.oldStart && oldEnd(a) === oldEnd(b) && a.added.join("") === b.added.join("");
}
