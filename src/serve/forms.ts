// Held calls as a form in the client, for one that offers elicitation.
import type { ElicitRequestFormParams } from "@modelcontextprotocol/server";
import type { Holds, Workspace } from "../app/workspace";
import { mayRepeat, type Hold } from "../core/approval";
import { UsageError } from "../core/errors";
import { isObject } from "../core/json";
import { count, oneLine, showJson } from "../core/text";

/** A client may cut a longer message, and a yes covers only what was shown. */
const maxMessageLength = 10_000;

export interface Form {
  holds: Hold[];
  params: ElicitRequestFormParams;
}

/**
 * The next form for these holds, if they suit one. Possible repeats come in a form of their own, since a warning
 * is easily missed among other rows. A review that a person has begun to mark elsewhere is left to be ended there,
 * and the person at the client is the asker, who is no second person.
 */
export function formFor({ holds: all, files }: Workspace, held: Hold[]): Form | undefined {
  const waiting = held.filter(({ needsSecondPerson }) => !needsSecondPerson);
  if (waiting.length === 0 || waiting.some(({ id }) => all.marksOf(id)?.isTouched)) return undefined;
  const fresh = waiting.filter((hold) => !mayRepeat(hold));
  const holds = fresh.length > 0 ? fresh : waiting;
  const message = files.secrets.mask(describe(holds));
  if (message.length > maxMessageLength) return undefined;
  // With no default, a form that is sent back untouched answers nothing.
  const properties = { approve: { type: "string" as const, title: "Approve?", enum: ["no", "yes"] } };
  return {
    holds,
    params: { message, requestedSchema: { type: "object", properties, required: ["approve"] } },
  };
}

function describe(holds: Hold[]): string {
  const rows = holds.flatMap(({ tool, args, description, reasons }, index) => [
    `${holds.length > 1 ? `${index + 1}. ` : ""}${tool} ${showJson(args)}`,
    ...(description ? [`   ${oneLine(description, 1_000)}`] : []),
    ...(String(reasons) === String(holds[index - 1]?.reasons) ? [] : reasons).map(
      (reason) => `   ${oneLine(reason, 1_000)}`,
    ),
  ]);
  const more = holds.some(({ planned }) => planned?.cutShort) ? ["More may follow."] : [];
  return [`Holdfast is holding ${count(holds.length, "call")}:`, ...rows, ...more].join("\n");
}

/** Only an explicit yes or no counts. A client with nobody at it cancels, or accepts an empty form. */
export function answerForm(holds: Holds, form: Form, response: unknown): void {
  const { action, content } = isObject(response) ? response : ({} as Record<string, unknown>);
  const choice = action === "accept" && isObject(content) ? content.approve : action === "decline" && "no";
  if (choice !== "yes" && choice !== "no") return;
  const ids = form.holds.map(({ id }) => id);
  try {
    // A possible repeat starts unticked.
    const unticked = ids.filter(
      (id) => holds.marksOf(id)?.isTouched === false && !holds.marksOf(id)?.isTicked,
    );
    if (choice === "yes" && unticked.length > 0) holds.mark(unticked, { isTicked: true });
    const shown = ids.map((id) => ({ id, isTicked: true }));
    holds.answerShown(shown, { kind: choice === "yes" ? "approve" : "decline" });
  } catch (error) {
    // It has been unticked or edited elsewhere since the form was shown, so it goes on waiting.
    if (!(error instanceof UsageError)) throw error;
  }
}
