// Sends a message, sends an earlier one again, or takes back one that waits.
import type { AskOptions, Workspace } from "../../app/workspace";
import { UsageError } from "../../core/errors";
import type { Attachment } from "../../core/events";
import { isMentioned } from "../../core/mention";
import { readPlanCommand } from "../../core/plan-mode";
import type { UserIntent } from "../../webview/protocol";
import { readAttached } from "./attachments";
import { followText, learnResources, mentionsIn } from "./mentions";
import { checkAttachedCount, type ChatParts, type Source } from "./state";

export async function sendMessage(
  { workspace, open, draft }: ChatParts,
  text: string,
  { pin, isPlan }: Pick<AskOptions, "pin" | "isPlan"> = {},
  more: Attachment[] = [],
): Promise<void> {
  // Another chat may be open by the time that the attachments have been read.
  const { chat } = open;
  const { attached } = draft;
  const beside = attached.filter(({ isInText }) => !isInText);
  const all = [...(await readMessage(workspace, text, beside, attached)), ...more];
  const attachments = all.length > 0 ? all : undefined;
  // A run that is stopping would never take it.
  await chat.windDown();
  if (chat.isRunningHere && !pin && !isPlan) chat.steer(text, workspace.setup.withCommand(text, attachments));
  else await open.begin(() => workspace.ask(chat, text, { pin, isPlan, attachments }), chat);
  draft.detach(attached.map(({ id }) => id));
}

/** Asks again in place of an earlier run, with any /dagent or /plan limit on its tools. Its files are read afresh. */
export async function branch(
  { workspace, open }: ChatParts,
  { run: replaces, text: typed, removed = [] }: Extract<UserIntent, { type: "branch" }>,
): Promise<void> {
  const { chat } = open;
  const run = chat.view.runs.find(({ id }) => id === replaces);
  if (!run || run.isSetAside) throw new UsageError("That message is no longer part of this chat.");
  const { pin, attachments: before = [] } = run;
  const { text, isPlan = run.isPlan } = readPlanCommand(typed);
  const beside = before.filter(
    ({ label, isCommand }, index) => !isCommand && !isMentioned(run.text, label) && !removed.includes(index),
  );
  const attachments = await readMessage(workspace, text, beside.map(sourceOf), before);
  await open.begin(() => workspace.ask(chat, text, { pin, isPlan, attachments, replaces }), chat);
}

/** What was attached beside the text, and what the text mentions. */
async function readMessage(
  workspace: Workspace,
  text: string,
  beside: Source[],
  picked: Parameters<typeof mentionsIn>[2],
): Promise<Attachment[]> {
  await learnResources(workspace, text);
  const mentioned = mentionsIn(workspace, text, picked).filter(
    ({ label }) => !beside.some((other) => other.mention && other.label === label),
  );
  checkAttachedCount(beside.length + mentioned.length);
  const explain = (error: Error): never => {
    throw new UsageError(`${error.message} To send only its name, take away the @.`);
  };
  const read = [readAttached(workspace, beside), readAttached(workspace, mentioned).catch(explain)];
  const all = (await Promise.all(read)).flat();
  if (!text.trim() && all.length === 0) throw new UsageError("The message is empty.");
  return all;
}

function sourceOf({ label, content, mention }: Attachment): Source {
  return mention ? { label, mention } : { label, content };
}

/** Puts messages that the model has not been given back into the input: the one named, or all. */
export function takeBack({ workspace, open: { chat }, draft }: ChatParts, id?: string): void {
  const messages = chat.withdrawSteering(id);
  if (messages.length === 0) return;
  const sources = messages.flatMap(({ text, attachments = [] }) =>
    attachments
      .filter(({ isCommand }) => !isCommand)
      .map((each) => ({ ...sourceOf(each), isInText: each.mention && isMentioned(text, each.label) })),
  );
  const texts = messages.map(({ text }) => text).filter(Boolean);
  draft.putBack(texts.join("\n\n"), sources);
  followText(workspace, draft);
}

/** What waited would otherwise go out with the next request, which may be about something else. */
export function stopRun(parts: ChatParts): void {
  const { chat } = parts.open;
  if (chat.isRunningHere) takeBack(parts);
  chat.stop();
}
