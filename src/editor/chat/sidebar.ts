import * as vscode from "vscode";
import type { Workspace } from "../../app/workspace";
import { count, errorMessage } from "../../core/text";
import type { FromPage, Landmark, Panel, Surroundings, ToPage } from "../../webview/protocol";
import type { ModelAccess } from "../model-access";
import { listen, showError } from "../wiring";
import { Feed } from "./feed";
import { carryOut } from "./intents";
import type { OpenChat } from "./open-chat";
import { chatPage } from "./page";
import { unrecordedSettlements } from "./settlements";

export const chatViewId = "holdfast.chat";

interface Parts {
  workspace: Workspace;
  open: OpenChat;
  access: ModelAccess;
  extensionUri: vscode.Uri;
}

/** The extension's side of the Chat view. Its page can vanish or reload at any moment and loses nothing. */
export class ChatSidebar implements vscode.WebviewViewProvider, vscode.Disposable {
  readonly #parts: Parts;
  readonly #listeners: vscode.Disposable;
  #view?: vscode.WebviewView;
  /** Present once the page has said that it is ready. */
  #feed?: Feed;
  #revealWhenReady?: Landmark;
  #panel?: Panel;
  #hasKey = true;

  constructor(parts: Parts) {
    this.#parts = parts;
    const { workspace, open, access } = parts;
    const touch = (): void => this.#feed?.touch();
    this.#listeners = vscode.Disposable.from(
      // Kept while hidden, so that a half-made review is as the user left it.
      vscode.window.registerWebviewViewProvider(chatViewId, this, {
        webviewOptions: { retainContextWhenHidden: true },
      }),
      listen(open.events, (event) => this.#feed?.add(event)),
      listen(open.replaced, () => this.#feed?.sendSnapshot()),
      listen(open.runningChanged, touch),
      listen(workspace.config.changed, touch),
      listen(workspace.workers.changed, touch),
      vscode.workspace.onDidGrantWorkspaceTrust(touch),
      listen(workspace.harness.approvals.changed, () => this.#updateBadge()),
      listen(workspace.harness.ledger.changed, () => this.#sendSettlements()),
      listen(access.changed, () => void this.#checkKey().catch(showError)),
    );
    this.#checkKey().catch(showError);
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    const assets = vscode.Uri.joinPath(this.#parts.extensionUri, "dist");
    this.#view = view;
    view.webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [assets] };
    view.webview.html = chatPage(view.webview, assets);
    view.webview.onDidReceiveMessage((message: FromPage) => this.#receive(message).catch(showError));
    view.onDidDispose(() => this.#forgetPage());
    this.#updateBadge();
  }

  async reveal(landmark: Landmark): Promise<void> {
    await vscode.commands.executeCommand(`${chatViewId}.focus`);
    this.#feed?.flush();
    if (this.#feed) this.#post({ type: "reveal", landmark });
    else this.#revealWhenReady = landmark;
  }

  async showPanel(panel: Panel): Promise<void> {
    this.#setPanel(panel);
    await this.reveal("panel");
  }

  async startNewChat(): Promise<void> {
    this.#parts.open.startNew();
    this.#setPanel(undefined);
    await this.reveal("input");
  }

  dispose(): void {
    this.#listeners.dispose();
    this.#forgetPage();
  }

  async #receive(message: FromPage): Promise<void> {
    if (message.type === "ready") return this.#greetPage();
    let error: string | undefined;
    try {
      await carryOut(message.intent, { ...this.#parts, setPanel: (panel) => this.#setPanel(panel) });
    } catch (thrown) {
      error = errorMessage(thrown);
    }
    this.#feed?.flush();
    this.#post({ type: "handled", request: message.request, error });
  }

  #greetPage(): void {
    const source = { chat: () => this.#parts.open.chat, surroundings: () => this.#surroundings() };
    this.#feed ??= new Feed(source, (message) => this.#post(message));
    this.#feed.sendSnapshot();
    this.#sendSettlements();
    if (this.#revealWhenReady) this.#post({ type: "reveal", landmark: this.#revealWhenReady });
    this.#revealWhenReady = undefined;
  }

  #sendSettlements(): void {
    const { open, workspace } = this.#parts;
    for (const event of unrecordedSettlements(open.chat.view, workspace.harness.ledger))
      this.#feed?.add(event);
  }

  #forgetPage(): void {
    this.#feed?.discard();
    this.#feed = undefined;
    this.#view = undefined;
  }

  #post(message: ToPage): void {
    void this.#view?.webview.postMessage(message);
  }

  #surroundings(): Surroundings {
    const { workspace, access } = this.#parts;
    return {
      model: access.model,
      hasKey: this.#hasKey,
      trusted: vscode.workspace.isTrusted,
      acceptance: workspace.config.acceptance(),
      fault: workspace.config.current().policy.fault,
      workers: workspace.workers.statuses(),
      panel: this.#panel,
    };
  }

  #setPanel(panel: Panel | undefined): void {
    this.#panel = panel;
    this.#feed?.touch();
  }

  async #checkKey(): Promise<void> {
    this.#hasKey = (await this.#parts.access.settings()).apiKey !== undefined;
    this.#feed?.touch();
  }

  #updateBadge(): void {
    const value = this.#parts.workspace.harness.approvals.pending().length;
    // A badge of 0 is not drawn. Setting `undefined` would leave the last one in place.
    if (this.#view) this.#view.badge = { value, tooltip: value > 0 ? `${count(value, "call")} held` : "" };
  }
}
