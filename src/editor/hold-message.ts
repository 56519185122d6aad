// What a notification says of held calls, and what a click on it may do.
import { basename } from "node:path";
import type { Holds } from "../app/workspace";
import { mayRepeat, type Hold } from "../core/approval";
import { addressesOf } from "../core/team-wording";
import { count, shorten, showJson } from "../core/text";
import type { ListedHold } from "../webview/protocol";
import { forNotification } from "./neutral";

/** About four lines of a notification. A call that needs more is read on its card. */
const longestQuestion = 220;
const longestPreview = 100;
/** The one reason that asking for approval already implies. */
const usualReason = "This call may not be reversible.";

type Held = Hold & Pick<ListedHold, "asker">;

export interface Announcement {
  message: string;
  /** The call that the notification may answer. Without one, it only leads to the review. */
  answers?: Held;
}

/** One sentence. Holdfast's own words come first, where no argument can imitate them or push them out of sight. */
export function announcement(approvals: Holds, holds: Held[], isElsewhere = false): Announcement {
  const first = holds[0]!;
  const asker = first.asker?.name ?? (isElsewhere ? "another chat" : undefined);
  const from = asker ? ` from ${asker}` : "";
  const repeats = holds.filter(mayRepeat).length;
  // Another machine's calls are answered only on their card, where the worker's address is whole.
  if (holds.length > 1 || first.remoteHost !== undefined) {
    const warning = repeats > 0 ? `, including ${count(repeats, "possible repeat")},` : "";
    const tools = shorten(inWords([...new Set(holds.map(({ tool }) => tool))]), longestPreview);
    const addresses = inWords(addressesOf(holds).map(({ address }) => address));
    const at = addresses && `, at ${shorten(addresses, longestPreview)}`;
    return {
      message: forNotification(`Review ${count(holds.length, "call")}${from}${warning} to ${tools}${at}.`),
    };
  }
  const lead = repeats > 0 ? `a possible repeat${from}: ` : from && `a call${from}: `;
  const described = first.description ? ` (${first.description.replace(/\.$/, "")})` : "";
  const question = `Approve ${lead}${describeCall(first)}${described}?`;
  const isWhole =
    !Object.values(first.args).some(hasLines) &&
    question.length <= longestQuestion &&
    forNotification(question) === question &&
    !question.includes("  ");
  const isUsual = first.reasons.every((reason) => reason === usualReason) && repeats === 0;
  if (isWhole && isUsual && !first.change && !first.planned && standsAlone(approvals, first))
    return { message: question, answers: first };
  const call = first.change ? `a change to ${basename(first.change.path)}` : describeCall(first);
  return { message: forNotification(`Review ${lead}${shorten(`${call}.`, longestPreview)}`) };
}

/** One message for calls that were there before the window opened, or that came in many reviews at once. */
export function summary(holds: readonly Held[]): string {
  const askers = new Set(holds.map(({ asker }) => asker?.name ?? "a chat in this window"));
  const who = shorten(inWords([...askers]), longestPreview);
  return forNotification(`Review ${count(holds.length, "held call")} from ${who}.`);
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

function hasLines(value: unknown): boolean {
  return typeof value === "string" && value.includes("\n");
}

/** Text of several lines is left for the card. */
function describeCall({ tool, args: { to, ...rest } }: Hold): string {
  const named = Object.entries(rest)
    .filter(([, value]) => !hasLines(value))
    .map(([name, value]) => `${/^\w+$/.test(name) ? name : showJson(name)} ${showJson(value)}`);
  const lead = to === undefined ? tool : `${tool} to ${showJson(to)}`;
  return named.length > 0 ? `${lead} with ${inWords(named)}` : lead;
}

function inWords(items: string[]): string {
  return items.length > 1 ? `${items.slice(0, -1).join(", ")} and ${items.at(-1)}` : items.join();
}
