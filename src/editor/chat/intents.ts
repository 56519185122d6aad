import * as vscode from "vscode";
import type { Workspace } from "../../app/workspace";
import { UsageError } from "../../core/errors";
import type { Intent, Panel } from "../../webview/protocol";
import { parseInput } from "./input";
import type { OpenChat } from "./open-chat";

export interface IntentContext {
  workspace: Workspace;
  open: OpenChat;
  setPanel(panel: Panel | undefined): void;
}

/** The only commands that the page can cause. */
const openers = {
  "api-key": ["holdfast.setApiKey"],
  configuration: ["holdfast.openConfiguration"],
  problems: ["workbench.actions.view.problems"],
  settings: ["workbench.action.openSettings", "holdfast."],
  trust: ["workbench.trust.manage"],
} as const;

/** Does what the user asked for in the page. What it throws is shown beside the control that they used. */
export async function carryOut(intent: Intent, context: IntentContext): Promise<void> {
  const { workspace, open } = context;
  switch (intent.type) {
    case "submit":
      return submit(intent.text, context);
    case "stop":
      return open.chat.stop();
    case "resume":
      return open.begin((chat) => workspace.resume(chat));
    case "answer": {
      const { approvals } = workspace.harness;
      const taken = intent.answers.filter(({ hold, answer }) => approvals.answer(hold, answer));
      if (taken.length === 0) throw new UsageError("This request is no longer open.");
      return;
    }
    case "settle":
      await workspace.harness.ledger.settle(intent.entry, intent.outcome);
      return;
    case "show-held-change":
      return vscode.commands.executeCommand("holdfast.showHeldChange", intent.hold);
    case "open-change":
      return vscode.commands.executeCommand("holdfast.openChange", open.chat.id, intent.run, intent.path);
    case "reverse":
      return vscode.commands.executeCommand(`holdfast.${intent.direction}Run`, open.chat.id, intent.run);
    case "accept":
      if (!vscode.workspace.isTrusted) throw new UsageError("Trust this folder first.");
      await workspace.config.accept(intent.digest);
      return context.setPanel(undefined);
    case "show-panel":
      return context.setPanel(intent.panel);
    case "open": {
      const [command, ...args] = openers[intent.what];
      return vscode.commands.executeCommand(command, ...args);
    }
  }
}

async function submit(text: string, context: IntentContext): Promise<void> {
  const { workspace, open } = context;
  const workers = workspace.workers.statuses().map(({ name }) => name);
  const input = parseInput(text, workers);
  switch (input.kind) {
    case "workers":
      return context.setPanel("workers");
    case "new":
      open.startNew();
      break;
    case "ask":
      await open.begin((chat) => workspace.ask(chat, input.text, { pin: input.pin }));
      break;
    case "call":
      await open.begin((chat) => workspace.call(chat, input.tool, input.args));
      break;
  }
  context.setPanel(undefined);
}
