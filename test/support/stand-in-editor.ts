// Runs the built extension in this process, with just enough of an editor around it to serve the chat's page.
// Whatever the editor itself would draw, such as trees, pickers and diffs, is tested in test/editor.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, relative } from "node:path";
import { compileFunction } from "node:vm";
import { repository } from "./folders";
import type { Project } from "./project";

const dist = join(repository, "dist");
const bundle = join(dist, "extension-main.js");
const requireBeside = createRequire(bundle);
const load = compileFunction(
  readFileSync(bundle, "utf8"),
  ["module", "exports", "require", "process", "__dirname"],
  { filename: bundle },
);

export interface Notification {
  message: string;
  buttons: string[];
  /** It has been moved out of sight, to the list of notifications. */
  isPutAway?: boolean;
  press(button: string): void;
}

/** What the editor keeps for an extension when its window reloads. */
export type Kept = Record<"state" | "secrets", Map<string, unknown>>;

class Disposable {
  constructor(readonly dispose: () => void = () => {}) {}

  static from(...all: Disposable[]) {
    return new Disposable(() => all.forEach((each) => each.dispose()));
  }
}

class EventEmitter extends Disposable {
  readonly #listeners = new Set<(value: unknown) => void>();

  event = (listener: (value: unknown) => void) => {
    this.#listeners.add(listener);
    return new Disposable(() => this.#listeners.delete(listener));
  };

  fire(value?: unknown) {
    for (const listener of this.#listeners) listener(value);
  }
}

/** For values that only the editor would read. */
function Opaque() {}

const fileUri = (fsPath: string) => ({ scheme: "file", fsPath });
const unseen = () => ({ dispose() {}, show() {}, hide() {}, clear() {}, set() {} });

/** Events that are not given never fire, and providers are never asked. Anything else that is missing says so. */
function part(name: string, members: Record<string, unknown> = {}) {
  return new Proxy(members, {
    get(_, key: string) {
      if (key in members) return members[key];
      if (/^(on[A-Z]|register)/.test(key)) return () => new Disposable();
      throw new Error(`The stand-in editor has no ${name}.${key}. Add it, or test this in test/editor.`);
    },
  });
}

/** `frame` is the extension's side of a view or a tab. `connect` gives the page's side. */
function makeWebview() {
  const [fromPage, closed] = [new EventEmitter(), new EventEmitter()];
  const webview = {
    html: "",
    cspSource: "'self'",
    asWebviewUri: ({ fsPath }: { fsPath: string }) => `/${relative(dist, fsPath)}`,
    onDidReceiveMessage: fromPage.event,
    postMessage: (_message: unknown) => {},
  };
  const close = () => closed.fire();
  function connect(toPage: (message: unknown) => void) {
    webview.postMessage = toPage;
    return { html: webview.html, receive: (message: unknown) => fromPage.fire(message), close };
  }
  return { frame: { webview, onDidDispose: closed.event, reveal() {}, dispose: close }, connect };
}

export function activateExtension({ root, home, env }: Project, kept: Kept) {
  const commands = new Map<string, (...args: unknown[]) => unknown>([
    ["setContext", () => {}],
    ["holdfast.chat.focus", () => {}],
    ["notifications.hideToasts", () => notifications.forEach((each) => (each.isPutAway = true))],
  ]);
  const notifications: Notification[] = [];
  const statusBar = new Set<{ text: string }>();
  const tabs = new Set<ReturnType<typeof makeWebview>>();
  const secretsChanged = new EventEmitter();
  const editorChanged = new EventEmitter();
  let chatView: { resolveWebviewView(view: object): void };

  async function execute(id: string, ...args: unknown[]) {
    const run = commands.get(id);
    if (run) return run(...args);
    // If the extension could not start, only its notification says why.
    throw new Error(`The stand-in editor has no command ${id}. ${notifications.at(-1)?.message ?? ""}`);
  }

  function notify(message: string, ...items: (string | { title: string })[]) {
    const buttons = items.map((item) => (typeof item === "string" ? item : item.title));
    return new Promise((resolve) =>
      notifications.push({ message, buttons, press: (button) => resolve(items[buttons.indexOf(button)]) }),
    );
  }

  function changeSecret(key: string, value: string | undefined) {
    kept.secrets.set(key, value);
    secretsChanged.fire({ key });
  }

  const vscode = {
    Disposable,
    EventEmitter,
    Diagnostic: Opaque,
    Range: Opaque,
    RelativePattern: Opaque,
    TabInputText: Opaque,
    TabInputTextDiff: Opaque,
    ThemeColor: Opaque,
    DiagnosticSeverity: { Error: 0, Warning: 1 },
    ViewColumn: { Active: -1 },
    StatusBarAlignment: { Left: 1 },
    Uri: part("Uri", {
      file: fileUri,
      joinPath: (base: { fsPath: string }, ...rest: string[]) => fileUri(join(base.fsPath, ...rest)),
    }),
    env: part("env", { appRoot: home }),
    lm: part("lm", {}),
    commands: part("commands", {
      executeCommand: execute,
      registerCommand(id: string, run: () => unknown) {
        commands.set(id, run);
        return new Disposable(() => commands.delete(id));
      },
    }),
    languages: part("languages", { createDiagnosticCollection: unseen, getDiagnostics: () => [] }),
    window: part("window", {
      activeTextEditor: undefined,
      onDidChangeActiveTextEditor: editorChanged.event,
      tabGroups: part("window.tabGroups", { all: [], activeTabGroup: {} }),
      createStatusBarItem() {
        const item = {
          ...unseen(),
          text: "",
          show: () => void statusBar.add(item),
          hide: () => void statusBar.delete(item),
        };
        return item;
      },
      createWebviewPanel() {
        const tab = makeWebview();
        tabs.add(tab);
        tab.frame.onDidDispose(() => tabs.delete(tab));
        return part("WebviewPanel", tab.frame);
      },
      createTreeView: unseen,
      setStatusBarMessage: unseen,
      showErrorMessage: notify,
      showInformationMessage: notify,
      showWarningMessage: notify,
      registerWebviewViewProvider(_id: string, provider: typeof chatView) {
        chatView = provider;
        return new Disposable();
      },
    }),
    workspace: part("workspace", {
      isTrusted: true,
      workspaceFolders: [{ uri: fileUri(root) }],
      textDocuments: [],
      asRelativePath: (path: string) => relative(root, path),
      createFileSystemWatcher: () => part("FileSystemWatcher", unseen()),
      decode: async (bytes: Uint8Array) => new TextDecoder().decode(bytes),
      getConfiguration: () => new Map(),
    }),
  };

  const subscriptions: Disposable[] = [];
  const context = {
    subscriptions,
    extension: { id: "holdfast.holdfast" },
    extensionPath: repository,
    extensionUri: fileUri(repository),
    globalStorageUri: fileUri(join(home, "storage")),
    workspaceState: {
      get: (key: string) => kept.state.get(key),
      update: async (key: string, value: unknown) => void kept.state.set(key, value),
    },
    secrets: {
      onDidChange: secretsChanged.event,
      get: async (key: string) => kept.secrets.get(key),
      store: async (key: string, value: string) => changeSecret(key, value),
      delete: async (key: string) => changeSecret(key, undefined),
    },
  };

  // Each activation gets the bundle's state afresh, and the project's environment in place of this machine's.
  const module = { exports: {} as { activate(context: object): void; deactivate(): Promise<void> } };
  const ownProcess = new Proxy(process, {
    get: (_, key) => (key === "env" ? env : Reflect.get(process, key)),
  });
  const require = (name: string) => (name === "vscode" ? vscode : requireBeside(name));
  load(module, module.exports, Object.assign(require, { resolve: requireBeside.resolve }), ownProcess, dist);
  module.exports.activate(context);

  return {
    execute,
    notifications,
    /** The items that are shown. */
    statusBar,
    /** The webviews that are open in the editor. */
    tabs,
    /** Makes a file the active editor's, with text that is not saved. */
    showFile(path: string, text: string) {
      const document = { uri: fileUri(path), isDirty: true, getText: () => text };
      vscode.workspace.textDocuments = [document];
      vscode.window.activeTextEditor = { document };
      editorChanged.fire();
    },
    /** Opens the Chat view. Gives its HTML, and the way to hand the extension a message from it. */
    openView(toPage: (message: unknown) => void) {
      const { frame, connect } = makeWebview();
      chatView.resolveWebviewView(part("WebviewView", frame));
      return connect(toPage);
    },
    async deactivate() {
      const closing = module.exports.deactivate();
      for (const each of subscriptions) each.dispose();
      await closing;
    },
  };
}
