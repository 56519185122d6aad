import * as vscode from "vscode";
import { defer, untilAborted } from "../../system/waiting";
import { allTabs, pathOf, uriOf } from "./uris";

/** A language server that finds nothing new says nothing, so every wait needs an end. */
const answerMs = 1_200;
const firstAnswerMs = 2_500;
/** Syntax errors and type errors arrive separately. */
const quietMs = 300;
const maxOwnTabs = 5;
const prose = ["plaintext", "markdown", "ignore", "log"];

/** Gets language servers to look at files. Many look only at those that have a tab. */
export class Analysis {
  /** The files whose tabs were opened here, oldest first. */
  readonly #opened: string[] = [];

  async request(path: string, signal: AbortSignal): Promise<void> {
    const uri = uriOf(path);
    if (prose.includes((await vscode.workspace.openTextDocument(uri)).languageId)) return;
    const hasTab = tabOf(path) !== undefined;
    const answered = defer();
    const lastMoment = Date.now() + 2 * firstAnswerMs;
    let timer = setTimeout(answered.resolve, hasTab ? answerMs : firstAnswerMs);
    const listener = vscode.languages.onDidChangeDiagnostics(({ uris }) => {
      if (!uris.some((changed) => pathOf(changed) === path)) return;
      clearTimeout(timer);
      timer = setTimeout(answered.resolve, Math.min(quietMs, lastMoment - Date.now()));
    });
    try {
      if (!hasTab) await this.#openTab(path, uri);
      await untilAborted(answered.promise, signal);
    } finally {
      clearTimeout(timer);
      listener.dispose();
    }
  }

  async #openTab(path: string, uri: vscode.Uri): Promise<void> {
    const unobtrusive = { background: true, preserveFocus: true, preview: false };
    await vscode.commands.executeCommand("vscode.open", uri, unobtrusive);
    const oldest = this.#opened.push(path) > maxOwnTabs ? tabOf(this.#opened.shift()) : undefined;
    if (oldest && !oldest.isActive && !oldest.isDirty && !oldest.isPinned) {
      await vscode.window.tabGroups.close(oldest, true);
    }
  }
}

function tabOf(path: string | undefined): vscode.Tab | undefined {
  return allTabs().find(({ input }) => input instanceof vscode.TabInputText && pathOf(input.uri) === path);
}
