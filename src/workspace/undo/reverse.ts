import { sameBytes, type Contents } from "../contents";
import { decode } from "../encoding";
import { merge } from "./hunks";
import type { Step } from "./run-changes";

/** What a file would hold without these steps, and with everything else that was done to it. Undefined on a conflict. */
export function reverse(steps: Step[], current: Contents): Contents | undefined {
  let contents: Contents | undefined = current;
  for (const step of steps.toReversed()) contents &&= reverseStep(step, contents);
  return contents;
}

function reverseStep({ before, after }: Step, { bytes, isUnsaved }: Contents): Contents | undefined {
  if (sameBytes(bytes, before) || sameBytes(before, after)) return { bytes, isUnsaved };
  if (sameBytes(bytes, after) && (before || !isUnsaved)) return { bytes: before, isUnsaved };
  const [base, wanted, current] = [after, before, bytes].map((each) => each && decode(each));
  if (!base || !wanted || !current) return undefined;
  const text = merge(base.text, wanted.text, current.text);
  if (text === undefined) return undefined;
  const merged = current.encode(text);
  // The file may since have been saved in an encoding that cannot hold the old text.
  return decode(merged)?.text === text ? { bytes: merged, isUnsaved } : undefined;
}
