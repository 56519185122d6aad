import { join } from "node:path";
import * as vscode from "vscode";
import { findWorkspaceRoot, holdfastHome } from "../app/locations";
import { Workspace } from "../app/workspace";
import { errorMessage } from "../core/text";
import { makePrivateFolder } from "../system/files";
import { announceAcceptance } from "./acceptance";
import { OpenChat } from "./chat/open-chat";
import { failurePage } from "./chat/page";
import { ChatSidebar, chatViewId } from "./chat/sidebar";
import { openConfiguration, showProblems } from "./configuration";
import { Documents } from "./documents";
import { reviewChanges } from "./files/commands";
import { EditorFiles } from "./files/editor-files";
import { revokeGrants } from "./grants";
import { announceHolds } from "./hold-notifications";
import { ModelAccess } from "./model-access";
import { showScripts } from "./scripts/commands";
import { showStatus } from "./status-bar";
import { showLedger } from "./trees/ledger";
import { showNotes, showTodos } from "./trees/notes";
import { showWorkers } from "./trees/workers";
import { command, showError } from "./wiring";
import { manageWorkers } from "./workers/commands";
import { workerServices } from "./workers/services";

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
  context.subscriptions.push(access);
  const workspace = new Workspace({
    ...workerServices,
    root: chooseRoot(),
    assets: join(context.extensionPath, "dist"),
    editor: new EditorFiles(),
    env: process.env,
    secrets: context.secrets,
    isTrusted: () => vscode.workspace.isTrusted,
    modelSettings: () => access.settings(),
  });
  opened = workspace;
  const open = new OpenChat(workspace, context.workspaceState);
  workspace.start();

  const sidebar = new ChatSidebar({ workspace, open, access, extensionUri: context.extensionUri });
  const documents = new Documents();
  context.subscriptions.push(sidebar, documents);
  context.subscriptions.push(
    ...announceHolds(workspace),
    ...announceAcceptance(workspace),
    ...showStatus(workspace, open),
    ...showProblems(workspace),
    ...showTodos(open),
    ...showNotes(open, documents),
    ...showWorkers(workspace),
    ...showLedger(workspace, open, documents),
    ...showScripts({ workspace, open, documents }),
    ...manageWorkers({ workspace, open, access, documents, context }),
    ...reviewChanges(workspace),
    command("holdfast.openChat", () => sidebar.reveal("input")),
    command("holdfast.newChat", () => sidebar.startNewChat()),
    command("holdfast.stop", () => open.chat.stop()),
    command("holdfast.reviewHolds", () => sidebar.reveal("holds")),
    command("holdfast.reviewConfiguration", () => sidebar.showPanel("acceptance")),
    command("holdfast.openConfiguration", () => openConfiguration(workspace)),
    command("holdfast.revokeGrants", () => revokeGrants(workspace, open)),
    command("holdfast.setApiKey", () => access.askForKey()),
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
