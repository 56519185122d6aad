import { structuredPatch } from "diff";

/** Each line starts with `+`, `-`, a space or `@`. Undefined for texts so unlike that comparing them would take long. */
export function diffLines(before: string, after: string): string[] | undefined {
  const patch = structuredPatch("", "", before, after, "", "", { context: 2, timeout: 200 });
  // A carriage return says nothing only where it ended every line, and still does.
  const staysCrlf = before.includes("\r\n") && ![before, after].some((text) => /(?<!\r)\n|\r$/.test(text));
  return patch?.hunks.flatMap(({ newStart, lines }) => [
    `@ line ${newStart}`,
    ...lines.map((line) => (staysCrlf ? line.replace(/\r$/, "") : line)),
  ]);
}
