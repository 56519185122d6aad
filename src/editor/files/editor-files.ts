import { readFile } from "node:fs/promises";
import { join, relative } from "node:path";
import * as vscode from "vscode";
import { realPath } from "../../app/locations";
import type { Diagnostic } from "../../app/undo";
import type { FilesEditor } from "../../app/workspace";
import { defer, unlessAborted, untilAborted } from "../../system/waiting";

const severities: Partial<Record<vscode.DiagnosticSeverity, Diagnostic["severity"]>> = {
  [vscode.DiagnosticSeverity.Error]: "error",
  [vscode.DiagnosticSeverity.Warning]: "warning",
};

/** The editor learns of a write from its file watcher: late on a busy machine, and never for an excluded file. */
const reloadMs = 5_000;
/** A language server that finds nothing new says nothing, so every wait needs an end. */
const answerMs = 1_200;
const firstAnswerMs = 2_500;
/** Syntax errors and type errors arrive separately. */
const quietMs = 300;
const maxOwnTabs = 5;
const prose = ["plaintext", "markdown", "ignore", "log"];

/** What VS Code lends to the file tools. */
export class EditorFiles implements FilesEditor {
  readonly ripgrep = ripgrepPlaces();
  /** The files whose tabs were opened for analysis, oldest first. In an empty window, such a tab comes to the front. */
  readonly #opened = new Map<string, { isInFront: boolean }>();
  /** The version at which a document failed to reload, so that not every edit waits for it again. */
  readonly #stuckAt = new WeakMap<vscode.TextDocument, number>();

  /** A tab in which the user has moved the cursor is theirs. */
  followUser(): vscode.Disposable {
    return vscode.window.onDidChangeTextEditorSelection(({ kind, textEditor }) => {
      if (kind !== undefined && this.#opened.size > 0)
        this.#opened.delete(pathOf(textEditor.document.uri) ?? "");
    });
  }

  /** Closes the tabs that were opened for analysis, but for the newest `spared` and those that the user has taken up. */
  async closeOwnTabs(spared = 0): Promise<void> {
    const old = [...this.#opened].slice(0, Math.max(0, this.#opened.size - spared));
    const tabs = old.flatMap(([path, { isInFront }]) => {
      this.#opened.delete(path);
      const tab = tabOf(path);
      return tab && !tab.isDirty && !tab.isPinned && (isInFront || !tab.isActive) ? tab : [];
    });
    if (tabs.length === 0) return;
    const wasInFront = tabs.some(({ isActive }) => isActive);
    await vscode.window.tabGroups.close(tabs, true);
    if (wasInFront) for (const [path, own] of this.#opened) own.isInFront ||= tabOf(path)?.isActive === true;
  }

  folders(): string[] {
    return (vscode.workspace.workspaceFolders ?? []).flatMap(({ uri }) => pathOf(uri) ?? []);
  }

  unsavedPaths(): string[] {
    return [...unsavedDocuments().keys()];
  }

  unsavedText(path: string): string | undefined {
    return unsavedDocuments().get(path)?.getText();
  }

  async editUnsaved(path: string, before: string, after: string): Promise<boolean> {
    const document = unsavedDocuments().get(path);
    if (document?.getText() !== before) return false;
    // Replacing only the lines that differ leaves the user's cursor where it is.
    const [old, wanted] = [before.split(/(?<=\n)/), after.split(/(?<=\n)/)];
    let start = 0;
    while (old.length > 0 && old.at(-1) === wanted.at(-1)) for (const lines of [old, wanted]) lines.pop();
    while (start < old.length && old[start] === wanted[start]) start++;
    const range = new vscode.Range(start, 0, old.length, 0);
    const edit = new vscode.WorkspaceEdit();
    edit.replace(document.uri, document.validateRange(range), wanted.slice(start).join(""));
    // The edit carries the document's version, so VS Code refuses it if a keystroke gets there first.
    return vscode.workspace.applyEdit(edit);
  }

  diagnostics(): Diagnostic[] {
    return vscode.languages.getDiagnostics().flatMap(([uri, found]) => {
      const path = found.length > 0 ? pathOf(uri) : undefined;
      return found.flatMap(({ range, message, severity: level }) => {
        const severity = severities[level];
        return path && severity ? [{ path, line: range.start.line + 1, severity, message }] : [];
      });
    });
  }

  async stalePaths(): Promise<string[]> {
    const stale: string[] = [];
    for (const document of vscode.workspace.textDocuments) {
      const path = prose.includes(document.languageId) ? undefined : pathOf(document.uri);
      if (path && (await isBehindDisk(document))) stale.push(path);
    }
    return stale;
  }

  /** A file that the editor cannot open simply has no diagnostics. */
  async analyse(path: string, signal: AbortSignal): Promise<{ isStale: boolean }> {
    const analysing = this.#analyse(path, signal).catch(() => undefined);
    return (await unlessAborted(analysing, signal)) ?? { isStale: false };
  }

  async #analyse(path: string, signal: AbortSignal): Promise<{ isStale: boolean }> {
    const document = await vscode.workspace.openTextDocument(uriOf(path));
    if (prose.includes(document.languageId)) return { isStale: false };
    // Until the document reloads, a language server would answer for the old text.
    await this.#awaitReload(document, signal);
    const { version } = document;
    await this.#awaitDiagnostics(path, document.uri, signal);
    // It may reload only now, as when its tab comes to the front.
    if (document.version !== version) await this.#awaitDiagnostics(path, document.uri, signal);
    return { isStale: await isBehindDisk(document) };
  }

  async #awaitReload(document: vscode.TextDocument, signal: AbortSignal): Promise<void> {
    if (this.#stuckAt.get(document) === document.version) return;
    let changed = defer<boolean>();
    const late = defer<boolean>();
    const timer = setTimeout(() => late.resolve(false), reloadMs);
    const listener = vscode.workspace.onDidChangeTextDocument((event) => {
      if (event.document === document) changed.resolve(true);
    });
    try {
      while (await isBehindDisk(document)) {
        const hasChanged = await unlessAborted(Promise.race([late.promise, changed.promise]), signal);
        signal.throwIfAborted();
        if (!hasChanged) return void this.#stuckAt.set(document, document.version);
        changed = defer();
      }
    } finally {
      clearTimeout(timer);
      listener.dispose();
    }
  }

  /** Gets language servers to look at the file. Many look only at files that have a tab. */
  async #awaitDiagnostics(path: string, uri: vscode.Uri, signal: AbortSignal): Promise<void> {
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
    const isInFront = vscode.window.tabGroups.activeTabGroup.activeTab === undefined;
    const unobtrusive = { background: true, preserveFocus: true, preview: false };
    await vscode.commands.executeCommand("vscode.open", uri, unobtrusive);
    this.#opened.set(path, { isInFront });
    await this.closeOwnTabs(maxOwnTabs);
  }
}

/** Unsaved text is never behind, since the tools read and edit it in place of the file. */
async function isBehindDisk(document: vscode.TextDocument): Promise<boolean> {
  if (document.isDirty) return false;
  const { uri, encoding } = document;
  // A deleted or binary file has no text to catch up with.
  const saved = await readFile(uri.fsPath)
    .then((bytes) => vscode.workspace.decode(bytes, { encoding }))
    .catch(() => undefined);
  return saved !== undefined && asLoaded(saved) !== asLoaded(document.getText());
}

/** The editor drops byte order marks, and gives all of a document's lines the same ending. */
function asLoaded(text: string): string {
  return text.replace(/^\uFEFF+/, "").replaceAll(/\r\n?/g, "\n");
}

function unsavedDocuments(): Map<string, vscode.TextDocument> {
  const documents = new Map<string, vscode.TextDocument>();
  for (const document of vscode.workspace.textDocuments) {
    const path = document.isDirty && pathOf(document.uri);
    if (path) documents.set(path, document);
  }
  return documents;
}

/** Where VS Code may keep its ripgrep. The place is undocumented, and changed in 1.122. */
function ripgrepPlaces(): string[] {
  const program = process.platform === "win32" ? "rg.exe" : "rg";
  const folders = ["ripgrep/bin", `ripgrep-universal/bin/${process.platform}-${process.arch}`];
  return ["node_modules", "node_modules.asar.unpacked"].flatMap((modules) =>
    folders.map((folder) => join(vscode.env.appRoot, modules, "@vscode", folder, program)),
  );
}

function tabOf(path: string | undefined): vscode.Tab | undefined {
  return allTabs().find(({ input }) => input instanceof vscode.TabInputText && pathOf(input.uri) === path);
}

export function pathOf(uri: vscode.Uri): string | undefined {
  return uri.scheme === "file" ? realPath(uri.fsPath) : undefined;
}

/** The URI by which the editor knows a file, perhaps through a link. Any other would open a second copy. */
export function uriOf(path: string): vscode.Uri {
  const throughFolders = (vscode.workspace.workspaceFolders ?? []).map(({ uri: { fsPath } }) => {
    const way = relative(realPath(fsPath), path);
    return way.startsWith("..") || join(realPath(fsPath), way) !== path ? undefined : join(fsPath, way);
  });
  const document = vscode.workspace.textDocuments.find(({ uri }) => pathOf(uri) === path);
  return document?.uri ?? vscode.Uri.file(throughFolders.find(Boolean) ?? path);
}

export function allTabs(): vscode.Tab[] {
  return vscode.window.tabGroups.all.flatMap(({ tabs }) => tabs);
}
