// What a notification says of held calls, and what a click on it may do.
import type { Holds } from "../app/workspace";
import { mayRepeat, type Hold } from "../core/approval";
import { count, shorten, showJson } from "../core/text";
import type { ListedHold } from "../webview/protocol";
import { forNotification } from "./neutral";

/** Leaves space for Holdfast's own words within what a notification can show. */
const maxCallLength = 700;

type Held = Hold & Pick<ListedHold, "asker">;

interface Announcement {
  message: string;
  /** The call that the notification may answer. Without one, it only leads to the review. */
  answers?: Held;
}

/** `serial` keeps messages apart: VS Code closes a notification when an identical one appears. */
export function announcement(
  approvals: Holds,
  holds: Held[],
  serial: number,
  isElsewhere = false,
): Announcement {
  const first = holds[0]!;
  const isOne = holds.length === 1;
  const call = `${first.tool} ${showJson(first.args, 1).replace(/\n */g, " ")}`;
  const asker = first.asker ? [`Asked by ${first.asker.name}.`] : [];
  const described = first.description ? [`${first.description.replace(/\.$/, "")}.`] : [];
  const whole = [...asker, ...first.reasons, ...described, call].join(" ");
  const isWhole = whole.length <= maxCallLength && forNotification(whole) === whole && !first.change;
  const answers = isOne && isWhole && !first.planned && standsAlone(approvals, first) ? first : undefined;
  // Holdfast's own words come first, where no argument can imitate them or push them out of sight.
  const parts = [
    `Request ${serial}${isElsewhere && !first.asker ? ", from another chat" : ""}:`,
    answers ? "approve this call?" : `review ${isOne ? "this call" : `these ${holds.length} calls`}.`,
    holds.some(mayRepeat) && "Warning: this may repeat an earlier call.",
    first.planned?.cutShort !== undefined && "More may follow.",
    shorten(
      isOne ? whole : [...asker, countByTool(holds)].join(" "),
      answers ? maxCallLength : maxCallLength / 2,
    ),
  ];
  return { message: forNotification(parts.filter(Boolean).join(" ")), answers };
}

/** One message for calls that were there before the window opened, or that came in many reviews at once. */
export function summary(holds: readonly Held[], serial: number): string {
  const askers = new Set(holds.map(({ asker }) => asker?.name ?? "a chat in this window"));
  const who = shorten([...askers].join(", "), maxCallLength / 2);
  return forNotification(`Request ${serial}: review ${count(holds.length, "held call")}. Asked by ${who}.`);
}

/** A notification cannot be withdrawn, so a click may come late. Returns why it did nothing, if so. */
export function answerAnnounced(
  approvals: Holds,
  hold: Hold,
  kind: "approve" | "decline",
): "closed" | "changed" | undefined {
  const marks = approvals.marksOf(hold.id);
  if (!marks) return "closed";
  if (kind === "approve" ? !standsAlone(approvals, hold) : marks.args) return "changed";
  return approvals.answerShown([{ id: hold.id, isTicked: true }], { kind }) > 0 ? undefined : "closed";
}

/** Whether the call is alone in its review, is ticked, and has not been touched in the chat. */
function standsAlone(approvals: Holds, { id, batch }: Hold): boolean {
  const marks = approvals.marksOf(id);
  const hasOthers = approvals.all().some((other) => other.batch === batch && other.id !== id);
  return marks !== undefined && marks.isTicked && !marks.isTouched && !hasOthers;
}

function countByTool(holds: Hold[]): string {
  const tools = [...new Set(holds.map(({ tool }) => tool))];
  return tools.map((name) => `${holds.filter(({ tool }) => tool === name).length} × ${name}`).join(", ");
}
