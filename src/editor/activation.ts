import { join } from "node:path";
import * as vscode from "vscode";
import { findWorkspaceRoot, holdfastHome } from "../app/locations";
import { Workspace } from "../app/workspace";
import { errorMessage } from "../core/text";
import { makePrivateFolder } from "../system/files";
import { digest } from "../system/ids";
import { announceHolds, revokeGrants } from "./approvals";
import { OpenChat } from "./chat/open-chat";
import { failurePage } from "./chat/page";
import { chatCommands, ChatSidebar, chatViewId } from "./chat/sidebar";
import { MessageDraft, OpenPanel } from "./chat/state";
import { announceAcceptance, openConfiguration, showProblems } from "./configuration";
import { Documents } from "./documents";
import { reviewChanges } from "./files/commands";
import { EditorFiles } from "./files/editor-files";
import { HeldCalls } from "./held-calls";
import { ModelAccess } from "./model-access";
import { modelCommands } from "./model-choice";
import { connectEditorModel } from "./models/editor-model";
import { serveOtherAgents } from "./other-agents";
import { offerReviewTabs } from "./review-tabs";
import { showScripts } from "./scripts";
import { showStatus } from "./status-bar";
import { showLedger } from "./trees/ledger";
import { showNotes, showTodos } from "./trees/notes";
import { guideNewcomer } from "./walkthrough";
import { command, showError } from "./wiring";
import { manageWorkers, openUrl } from "./workers/commands";
import { elicit } from "./workers/question";
import { showWorkers } from "./workers/tree";

let opened: Workspace | undefined;

export function activate(context: vscode.ExtensionContext): void {
  try {
    start(context);
  } catch (error) {
    // Left to itself, VS Code would only log this and show a view that loads for ever.
    const message = `Holdfast could not start: ${errorMessage(error)}`;
    showError(message);
    for (const part of context.subscriptions.splice(0)) part.dispose();
    context.subscriptions.push(
      vscode.window.registerWebviewViewProvider(chatViewId, {
        resolveWebviewView: ({ webview }) => void (webview.html = failurePage(message)),
      }),
    );
  }
}

export async function deactivate(): Promise<void> {
  await opened?.close();
}

function start(context: vscode.ExtensionContext): void {
  const access = new ModelAccess(context.secrets);
  const editor = new EditorFiles();
  const workspace = new Workspace({
    openUrl,
    elicit,
    root: chooseRoot(),
    assets: join(context.extensionPath, "dist"),
    editor,
    env: process.env,
    secrets: context.secrets,
    isTrusted: () => vscode.workspace.isTrusted,
    connectEditorModel,
    modelSettings: (earlier, chat) => access.settings(earlier, chat),
  });
  opened = workspace;
  const open = new OpenChat(workspace, context.workspaceState);
  workspace.start();

  const draft = new MessageDraft(join(context.globalStorageUri.fsPath, "drafts", digest(workspace.root)));
  const held = new HeldCalls(workspace, open);
  const parts = { workspace, open, held, access, draft, panel: new OpenPanel() };
  const sidebar = new ChatSidebar(parts, context.extensionUri);
  const documents = new Documents();
  context.subscriptions.push(held, sidebar, documents);
  context.subscriptions.push(
    ...access.follow(open),
    ...announceHolds(workspace, open, held),
    ...announceAcceptance(workspace),
    ...showStatus(workspace, open, held),
    ...showProblems(workspace),
    ...showTodos(open),
    ...showNotes(open, documents),
    ...showWorkers(workspace),
    ...showLedger(workspace, open),
    ...showScripts(workspace, open, documents),
    ...manageWorkers(parts, documents, context),
    ...serveOtherAgents(workspace, documents, context),
    ...reviewChanges(workspace, open, editor),
    ...chatCommands(parts, sidebar),
    ...offerReviewTabs(parts, context.extensionUri),
    ...modelCommands(workspace, access),
    ...guideNewcomer(workspace, access, context.extension.id),
    command("holdfast.openConfiguration", () => openConfiguration(workspace)),
    command("holdfast.revokeGrants", () => revokeGrants(workspace, open)),
  );
}

function chooseRoot(): string {
  const folder = vscode.workspace.workspaceFolders?.[0]?.uri;
  if (folder?.scheme === "file") return findWorkspaceRoot(folder.fsPath, process.env);
  // Windows with no folder share an empty one, where the user's own workers can start.
  const empty = join(holdfastHome(process.env), "no-folder");
  makePrivateFolder(empty);
  return empty;
}
