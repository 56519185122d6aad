import { digest } from "../../system/ids";
import type { Contents } from "../contents";
import { decode } from "../encoding";
import { applyHunks, countLines, findHunks, type Hunk } from "./hunks";
import { reverse } from "./reverse";
import type { FileHistory } from "./run-changes";

export interface ReviewHunk extends Hunk {
  /** Differs as soon as the hunk does, so that a late click can revert nothing else. */
  id: string;
}

/** The changes of one run to one file that nobody has kept or reverted yet. */
export interface Review {
  /** The file without them. */
  before: string;
  hunks: ReviewHunk[];
  /** Of all that still stand, the kept ones too. */
  lines: { added: number; removed: number };
  /** Later edits overlap the run's, so the hunks hold both. */
  isConflict: boolean;
  /** What the file holds once these hunks are reverted. */
  without: (ids: string[]) => Buffer | undefined;
}

export function review(history: FileHistory, current: Contents): Review {
  const reversed = history.isUndone ? current : reverse(history.steps, current);
  const original = reversed ? reversed.bytes : history.steps[0]?.before;
  const [old, now] = [original, current.bytes].map((bytes) => decode(bytes ?? Buffer.of()));
  if (!old || !now) throw new Error(`${history.path} is no longer a text file.`);
  const all = findHunks(old.text, now.text).map((hunk) => {
    return { ...hunk, id: digest([hunk.oldStart, hunk.removed, hunk.added]) };
  });
  const remaining = (ids: string[]): Hunk[] => all.filter(({ id }) => !ids.includes(id));
  const hunks = all.filter(({ id }) => !history.kept.includes(id));
  return {
    before: applyHunks(old.text, remaining(hunks.map(({ id }) => id))),
    hunks,
    lines: countLines(all),
    isConflict: !reversed,
    without(ids) {
      if (remaining(ids).length === 0 && !current.isUnsaved) return original;
      return now.encode(applyHunks(old.text, remaining(ids)));
    },
  };
}
