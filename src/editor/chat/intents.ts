import { statSync } from "node:fs";
import * as vscode from "vscode";
import { exportMarkdown } from "../../app/transcript";
import type { Chat, Workspace } from "../../app/workspace";
import { UsageError } from "../../core/errors";
import type { Attachment } from "../../core/events";
import { carryOutRequest, openPlan } from "../../core/plan-mode";
import { oneLine } from "../../core/text";
import type { WorkerPrompt } from "../../core/worker";
import { orNothing } from "../../system/files";
import type { OpenTarget, UserIntent } from "../../webview/protocol";
import { typeValue } from "../field-prompt";
import { forNotification, forPicker } from "../neutral";
import { attachImage, readMention, readWithinLimit, workspaceFiles } from "./attachments";
import { parseInput } from "./input";
import { followText } from "./mentions";
import { branch, sendMessage, stopRun, takeBack } from "./messages";
import type { ChatParts } from "./state";

const openers: Record<OpenTarget, string> = {
  "api-key": "holdfast.setApiKey",
  configuration: "holdfast.openConfiguration",
  connection: "holdfast.checkConnection",
  model: "holdfast.chooseModel",
  "new-worker": "holdfast.addWorker",
  problems: "workbench.actions.view.problems",
  provider: "holdfast.chooseProvider",
  trust: "workbench.trust.manage",
  walkthrough: "holdfast.openWalkthrough",
};

const remedies = {
  "sign-in": "holdfast.signIn",
  enable: "holdfast.enableWorker",
  restart: "holdfast.restartWorker",
};

/**
 * Does what the user asked for in the page. What it throws is shown beside the control that they used.
 * The page never names a command: it can cause only those that are named here.
 */
export async function carryOut(
  intent: Exclude<UserIntent, { type: "turn" }>,
  parts: ChatParts,
): Promise<void> {
  const { workspace, open, held, draft, panel } = parts;
  const { executeCommand } = vscode.commands;
  switch (intent.type) {
    case "submit":
      return submit(intent.text, parts);
    case "branch":
      return branch(parts, intent);
    case "switch-branch":
      return open.begin((chat) => chat.switchTo(intent.run));
    case "take-back":
      return takeBack(parts, intent.id);
    case "stop":
      return stopRun(parts);
    case "stop-job":
      return workspace.files.jobs.stop(intent.job, "was stopped by the user");
    case "resume":
      return open.begin((chat) => workspace.resume(chat));
    case "carry-out-plan":
      return carryOutPlan(parts, intent.run);

    case "mark":
      return workspace.holds.mark(intent.holds, intent.change);
    case "discard-edit":
      return workspace.holds.mark([intent.hold], { draft: undefined });
    case "decide":
      return held.answer(intent.shown, intent.decision);
    case "dismiss":
      return held.dismiss(intent.holds);
    case "review-elsewhere": {
      const [first, ...others] = new Set(held.all.flatMap(({ chat }) => (chat === open.chat.id ? [] : chat)));
      // Going from one chat to the next could circle between two and never reach a third.
      return others.length > 0 ? panel.set("holds") : executeCommand("holdfast.reviewHolds", first);
    }
    case "open-review":
      return executeCommand("holdfast.openReview", intent.batch);
    case "settle":
      await workspace.ledger.settle(intent.entry, intent.outcome);
      return;
    case "show-held-change":
      return executeCommand("holdfast.showHeldChange", intent.hold);
    case "open-change":
      return executeCommand("holdfast.openChange", open.chat.id, intent.run, intent.path);
    case "keep-all":
      return executeCommand("holdfast.keepRun", open.chat.id, intent.run);
    case "reverse":
      return executeCommand(`holdfast.${intent.direction}Run`, open.chat.id, intent.run, intent.ticked);

    case "keep-draft":
      draft.setText(intent.text);
      return followText(workspace, draft);
    case "mention":
      // Read now as well as at sending, so that a refusal comes before the message is written.
      await readMention(workspace, intent.label, intent.mention);
      draft.attach({ label: intent.label, mention: intent.mention, isInText: intent.isInText });
      return followText(workspace, draft);
    case "attach-image":
      return attachImage(draft, intent.name, intent.base64);
    case "detach":
      return draft.detach([intent.id]);

    case "copy":
      return vscode.env.clipboard.writeText(intent.text);
    case "insert":
      return insertAtCursor(intent.text);
    case "open-file":
      return openAtLine(workspace, intent.path, intent.line);

    case "open-chat":
      open.show(workspace.chats.open(intent.chat));
      return panel.set(undefined);
    case "rename-chat":
      if (!intent.title.trim()) throw new UsageError("Give the chat a name.");
      return workspace.chats.open(intent.chat).rename(oneLine(intent.title, 100));
    case "export-chat":
      return exportChat(workspace, workspace.chats.open(intent.chat));
    case "delete-chat":
      workspace.chats.delete(intent.chat);
      return intent.chat === open.chat.id ? open.startNew() : undefined;

    case "accept":
      if (!vscode.workspace.isTrusted) throw new UsageError("Trust this folder first.");
      await workspace.config.accept(intent.digest);
      return panel.set(undefined);
    case "remedy":
      return executeCommand(remedies[intent.remedy], { worker: intent.worker });
    case "choose-provider":
      return executeCommand("holdfast.chooseProvider", intent.provider);
    case "show-panel":
      return panel.set(intent.panel);
    case "open":
      return executeCommand(openers[intent.what]);
  }
}

/** Opens the chat as an unsaved document, so that the user sees what they are about to share. */
export async function exportChat(workspace: Workspace, chat: Chat): Promise<void> {
  const content = await exportMarkdown(workspace, chat);
  const document = await vscode.workspace.openTextDocument({ language: "markdown", content });
  await vscode.window.showTextDocument(document);
}

async function insertAtCursor(text: string): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  const isInserted = await editor?.edit((edit) => edit.replace(editor.selection, text));
  if (!isInserted) throw new UsageError("Put the cursor in a file that can be edited first.");
}

/** A model often gives only the end of a path. */
export async function findFile(workspace: Workspace, given: string): Promise<string | undefined> {
  // Looking at a network path would make Windows contact its server.
  if (/^[\\/]{2}/.test(given)) return undefined;
  if (orNothing(() => statSync(workspace.files.locate(given).path).isFile())) return given;
  return (await workspaceFiles(workspace)).find((path) => path.endsWith(`/${given}`));
}

async function openAtLine(workspace: Workspace, given: string, line: number): Promise<void> {
  const found = await findFile(workspace, given);
  if (found === undefined) throw new UsageError(`There is no file ${given} in this workspace.`);
  const start = new vscode.Position(Math.max(0, line - 1), 0);
  const file = vscode.Uri.file(workspace.files.locate(found).path);
  await vscode.window.showTextDocument(file, { selection: new vscode.Range(start, start) });
}

async function submit(typed: string, parts: ChatParts): Promise<void> {
  const { workspace, open, panel } = parts;
  const input = parseInput(typed, {
    workers: workspace.workers.statuses().map(({ name }) => name),
    scripts: workspace.scripts.list(),
    prompts: workspace.workers.prompts(),
    commands: () => workspace.setup.commands(),
  });
  const { chat } = open;
  if (input.kind === "compact" || input.kind === "call") await chat.windDown();
  switch (input.kind) {
    case "workers":
      return panel.set("workers");
    case "new":
      open.startNew();
      break;
    case "compact":
      await open.begin(() => workspace.compact(chat), chat);
      break;
    case "ask":
      await sendMessage(parts, input.text, { pin: input.pin, isPlan: input.isPlan });
      break;
    case "prompt":
      await sendMessage(parts, typed.trim(), undefined, [await fillPrompt(parts, input.prompt)]);
      break;
    case "script":
      await vscode.commands.executeCommand("holdfast.runScript", { id: input.name });
      break;
    case "call":
      await open.begin(() => workspace.call(chat, input.tool, input.args), chat);
      break;
  }
  panel.set(undefined);
}

function carryOutPlan({ workspace, open }: ChatParts, run: string): Promise<void> {
  open.chat.refresh();
  const plan = openPlan(open.chat.view);
  if (plan?.id !== run) throw new UsageError("The chat has gone on since this plan.");
  return open.begin((chat) => workspace.ask(chat, carryOutRequest, { pin: plan.pin }));
}

/** A prompt goes as an attachment, so that a worker's words never pass for the user's. */
async function fillPrompt({ workspace }: ChatParts, prompt: WorkerPrompt): Promise<Attachment> {
  const label = `${prompt.worker}'s prompt ${prompt.name}`;
  const answers = new Map<string, string>();
  for (const { name, description = name, required } of prompt.arguments) {
    const title = forPicker(`${label}: ${name}`);
    const about = forNotification(required ? description : `${description} (optional)`);
    const answer = await typeValue({ title, prompt: about }, (value) =>
      required && !value ? { fault: "This needs a value." } : { value },
    );
    if (!answer) throw new UsageError("The prompt was cancelled, so nothing was sent.");
    if (answer.value) answers.set(name, answer.value);
  }
  const args = Object.fromEntries(answers);
  const content = await readWithinLimit(label, () =>
    workspace.workers.getPrompt(prompt.worker, prompt.name, args),
  );
  return { label, content };
}
