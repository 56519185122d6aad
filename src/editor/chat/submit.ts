// What happens when the user sends a message, or sends an earlier one again.
import * as vscode from "vscode";
import { UsageError } from "../../core/errors";
import type { Attachment, Pin } from "../../core/events";
import type { WorkerPrompt } from "../../core/worker";
import { forNotification, forPicker } from "../neutral";
import { checked, readAttached } from "./attachments";
import { parseInput } from "./input";
import type { ChatParts } from "./parts";

export async function submit(typed: string, parts: ChatParts): Promise<void> {
  const { workspace, open, panel } = parts;
  const input = parseInput(typed, {
    workers: workspace.workers.statuses().map(({ name }) => name),
    scripts: workspace.scripts.list(),
    prompts: workspace.workers.prompts(),
  });
  switch (input.kind) {
    case "workers":
      return panel.set("workers");
    case "new":
      open.startNew();
      break;
    case "compact":
      await open.begin((chat) => workspace.compact(chat));
      break;
    case "ask":
      await say(parts, input.text, input.pin);
      break;
    case "prompt":
      await say(parts, typed.trim(), undefined, [await fillPrompt(parts, input.prompt)]);
      break;
    case "script":
      await vscode.commands.executeCommand("holdfast.runScript", { id: input.name });
      break;
    case "call":
      await open.begin((chat) => workspace.call(chat, input.tool, input.args));
      break;
  }
  panel.set(undefined);
}

/** The new run keeps the old one's attachments and its limit to workers. */
export function branch({ workspace, open }: ChatParts, replaces: string, text: string): Promise<void> {
  const run = open.chat.view.runs.find(({ id }) => id === replaces);
  if (!run || run.isSetAside) throw new UsageError("That message is no longer part of this chat.");
  const { pin, attachments } = run;
  return open.begin((chat) => workspace.ask(chat, text, { pin, attachments, replaces }));
}

async function say(parts: ChatParts, text: string, pin?: Pin, more: Attachment[] = []): Promise<void> {
  const { workspace, open, draft } = parts;
  const { attached } = draft;
  const all = [...(await readAttached(workspace, attached)), ...more];
  const attachments = all.length > 0 ? all : undefined;
  if (open.chat.isRunningHere && !pin) open.chat.steer(text, attachments);
  else await open.begin((chat) => workspace.ask(chat, text, { pin, attachments }));
  draft.detach(attached.map(({ id }) => id));
}

/** A prompt goes as an attachment, so that a worker's words never pass for the user's. */
async function fillPrompt({ workspace }: ChatParts, prompt: WorkerPrompt): Promise<Attachment> {
  const label = `${prompt.worker}'s prompt ${prompt.name}`;
  const answers = new Map<string, string>();
  for (const { name, description = name, required } of prompt.arguments) {
    const answer = await vscode.window.showInputBox({
      title: forPicker(`${label}: ${name}`),
      prompt: forNotification(required ? description : `${description} (optional)`),
      ignoreFocusOut: true,
      validateInput: (typed) => (required && !typed ? "This needs a value." : undefined),
    });
    if (answer === undefined) throw new UsageError("The prompt was cancelled, so nothing was sent.");
    if (answer) answers.set(name, answer);
  }
  const args = Object.fromEntries(answers);
  const content = await checked(label, () => workspace.workers.getPrompt(prompt.worker, prompt.name, args));
  return { label, content };
}
