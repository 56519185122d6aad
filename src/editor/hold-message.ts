import type { Hold } from "../core/approval";
import { shorten, showJson } from "../core/text";
import { forNotification } from "./neutral";

/** Leaves space for the warnings within what a notification can show. */
const roomForCalls = 500;
const mostCallsSpeltOut = 3;

/** `serial` keeps messages apart: VS Code closes a notification when an identical one appears. */
export function holdMessage(holds: Hold[], serial: number, isElsewhere = false): string {
  const isMany = holds.length > mostCallsSpeltOut;
  const calls = isMany
    ? countByTool(holds)
    : holds.map(({ tool, args }) => `${tool} ${spaced(args)}`).join("; ");
  // Holdfast's own words come first, where no argument can imitate them or push them out of sight.
  const parts = [
    `Request ${serial}${isElsewhere ? ", from another chat" : ""}:`,
    holds.length === 1 ? "approve this call?" : `approve these ${holds.length} calls?`,
    holds.some(({ repeats, planned }) => repeats.length > 0 || planned?.repeatsRow) &&
      "Warning: this may repeat an earlier call.",
    holds[0]?.planned?.cutShort !== undefined && "More may follow.",
    (isMany || calls.length > roomForCalls) &&
      "The arguments do not fit here: choose Review to see them in full.",
    shorten(calls, roomForCalls),
  ];
  return forNotification(parts.filter(Boolean).join(" "));
}

function countByTool(holds: Hold[]): string {
  const tools = [...new Set(holds.map(({ tool }) => tool))];
  return tools.map((name) => `${holds.filter(({ tool }) => tool === name).length} × ${name}`).join(", ");
}

/** One line, with spaces at which it can wrap. */
function spaced(value: unknown): string {
  return showJson(value, 1).replace(/\n */g, " ");
}
