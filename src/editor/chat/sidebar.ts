import * as vscode from "vscode";
import type { Workspace } from "../../app/workspace";
import type { Repeat } from "../../core/approval";
import type { RunEvent } from "../../core/events";
import type { LedgerEntry } from "../../core/ledger";
import { count, errorMessage } from "../../core/text";
import { callsOf, type ChatView } from "../../core/view";
import type {
  FromPage,
  Landmark,
  ListedHold,
  Lookups,
  PageRequest,
  Panel,
  Suggestion,
  Surroundings,
  ToPage,
  Waiting,
} from "../../webview/protocol";
import { isForItsAsker } from "../held-calls";
import { command, listen, showError } from "../wiring";
import { attachSelection, forgetWorkspaceFiles, offerOpenFile } from "./attachments";
import { Feed, type FeedSource } from "./feed";
import { bestMatches, builtInCommands, promptCommand } from "./input";
import { carryOut, exportChat, findFile } from "./intents";
import { mentionChoices, mentionsIn } from "./mentions";
import { stopRun } from "./messages";
import { chatPage } from "./page";
import type { ChatParts } from "./state";

export const chatViewId = "holdfast.chat";

/** The extension's side of the Chat view. Its page can vanish or reload at any moment and loses nothing. */
export class ChatSidebar implements vscode.WebviewViewProvider, vscode.Disposable {
  readonly #parts: ChatParts;
  readonly #assets: vscode.Uri;
  readonly #listeners: vscode.Disposable;
  #view?: vscode.WebviewView;
  /** Present once the page has said that it is ready. */
  #feed?: Feed;
  #revealWhenReady?: Landmark;

  constructor(parts: ChatParts, extensionUri: vscode.Uri) {
    this.#parts = parts;
    this.#assets = vscode.Uri.joinPath(extensionUri, "dist");
    const { workspace, open, held, access, draft, panel } = parts;
    const { config, workers, holds, ledger } = workspace;
    const touch = (): void => this.#feed?.touch("surroundings");
    const surroundings = [config, workers, held, access, panel, workspace.files.jobs].map(
      ({ changed }) => changed,
    );
    this.#listeners = vscode.Disposable.from(
      // Kept while hidden, so that it is still scrolled and unfolded as the user left it.
      vscode.window.registerWebviewViewProvider(chatViewId, this, {
        webviewOptions: { retainContextWhenHidden: true },
      }),
      listen(open.events, (event) => {
        // The page asks only once whether a place in a reply leads to a file.
        if (event.type === "run-started" || event.type === "call-ended") forgetWorkspaceFiles();
        this.#feed?.add(event);
      }),
      listen(draft.textReturned, (text) => this.#post({ type: "text-returned", text })),
      listen(open.replaced, () => this.#feed?.turn("latest")),
      ...[...surroundings, workspace.problemsChanged, open.runningChanged, draft.attachedChanged].map(
        (each) => listen(each, touch),
      ),
      ...[held, panel].map(({ changed }) => listen(changed, () => this.#feed?.touch("holds"))),
      ...[holds.marked, ledger.changed].map((each) => listen(each, () => this.#feed?.touch("waiting"))),
      vscode.workspace.onDidGrantWorkspaceTrust(touch),
      vscode.window.onDidChangeActiveTextEditor(touch),
      listen(held.changed, () => this.#updateBadge()),
      listen(ledger.changed, () => this.#feed?.addSettlements()),
    );
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.#view = view;
    view.webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [this.#assets] };
    view.webview.html = chatPage(view.webview, this.#assets);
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

  dispose(): void {
    this.#listeners.dispose();
    this.#forgetPage();
  }

  async #receive(message: FromPage): Promise<void> {
    if (message.type === "ready") return this.#greetPage();
    const outcome = await this.#serve(message).then(
      (value) => ({ value }),
      (thrown: unknown) => ({ error: errorMessage(thrown) }),
    );
    this.#feed?.flush();
    this.#post({ type: "handled", request: message.request, ...outcome });
  }

  async #serve(request: PageRequest): Promise<unknown> {
    if (request.type === "lookup") return lookups[request.what](this.#parts, request.key);
    const { intent } = request;
    if (intent.type === "turn") this.#feed?.turn(intent.to);
    else await carryOut(intent, this.#parts);
    return undefined;
  }

  #greetPage(): void {
    this.#feed ??= new Feed(feedSource(this.#parts), (message) => this.#post(message));
    this.#feed.sendSnapshot();
    if (this.#revealWhenReady) this.#post({ type: "reveal", landmark: this.#revealWhenReady });
    this.#revealWhenReady = undefined;
  }

  #forgetPage(): void {
    this.#feed?.discard();
    this.#feed = undefined;
    this.#view = undefined;
  }

  #post(message: ToPage): void {
    void this.#view?.webview.postMessage(message);
  }

  #updateBadge(): void {
    const value = this.#parts.held.all.length;
    // A badge of 0 is not drawn. Setting `undefined` would leave the last one in place.
    if (this.#view) this.#view.badge = { value, tooltip: value > 0 ? `${count(value, "call")} held` : "" };
  }
}

function feedSource({ workspace, open, held, access, draft, panel }: ChatParts): FeedSource {
  const { config, workers, ledger } = workspace;
  // From the store, since a chat's file has a held call only with its secrets masked, and with no diff.
  const holds = (): ListedHold[] =>
    panel.current === "holds"
      ? held.all.toSorted((a, b) => Number(b.chat === panel.leading) - Number(a.chat === panel.leading))
      : held.all.filter(({ chat }) => chat === open.chat.id);
  const surroundings = (): Surroundings => ({
    model: access.chatStatus,
    trusted: vscode.workspace.isTrusted,
    acceptance: config.acceptance(),
    fault: config.current().policy.fault,
    gateWarnings: workspace
      .problems()
      .filter(({ weakensGate }) => weakensGate)
      .map(({ message }) => message),
    workers: workers.statuses(),
    jobs: workspace.files.jobs.shown(),
    heldElsewhere:
      panel.current === "holds"
        ? 0
        : held.all.filter((hold) => hold.chat !== open.chat.id && !isForItsAsker(hold)).length,
    teamProblem: held.teamProblem,
    isTeamConnecting: held.isTeamConnecting,
    attached: draft.attached.map(({ id, label, isInText }) => ({ id, label, isInText })),
    offered: offerOpenFile(workspace, draft),
    panel: panel.current,
  });
  return {
    chat: () => open.chat,
    surroundings,
    holds,
    waiting: () => waitingOf(holds(), workspace),
    draft: () => draft.text,
    settlements: () => settlementsOf(open.chat.view, ledger),
  };
}

/** A chat records a settled outcome only when its next run begins, so until then it is read from the ledger. */
function* settlementsOf(
  view: ChatView,
  ledger: { get(id: string): LedgerEntry | undefined },
): Generator<RunEvent> {
  for (const run of view.runs) {
    for (const { id, tool, entry, result } of callsOf(run)) {
      if (result?.outcome !== "unknown" || !entry) continue;
      const { outcome, settledAt: at } = ledger.get(entry) ?? {};
      if (at && (outcome === "done" || outcome === "not-run")) {
        yield { type: "call-settled", run: run.id, at, call: id, tool, outcome };
      }
    }
  }
}

/** The ticks, edits and repeat warnings of held calls, which change while they wait. */
export function waitingOf(holds: ListedHold[], workspace: Workspace): Waiting {
  // A script's held write warns of earlier sends. If one is settled meanwhile, only the ledger knows.
  const withSettlement = (repeat: Repeat): Repeat => {
    const entry =
      repeat.outcome === "unknown" || repeat.settledAt ? workspace.ledger.get(repeat.id) : undefined;
    return entry ? { ...repeat, outcome: entry.outcome, settledAt: entry.settledAt } : repeat;
  };
  return Object.fromEntries(
    holds.flatMap(({ id, repeats }) => {
      const marks = workspace.holds.marksOf(id);
      return marks ? [[id, { marks, repeats: repeats.map(withSettlement) }]] : [];
    }),
  );
}

export function chatCommands(parts: ChatParts, sidebar: ChatSidebar): vscode.Disposable[] {
  const { workspace, open, held, draft, panel } = parts;

  function show(landmark: Landmark, shown?: Panel, leading?: string): Promise<void> {
    panel.set(shown, leading);
    return sidebar.reveal(landmark);
  }

  /**
   * The chat that is named if it has holds, else the open one if it has, else the one that has waited longest.
   * What a command asked is in no chat, and is shown in the list of all held calls.
   */
  function reviewHolds(named?: unknown): Promise<void> {
    const heldIn = (id: unknown): ListedHold | undefined => held.all.find(({ chat }) => chat === id);
    const hold = heldIn(named) ?? heldIn(open.chat.id) ?? held.all[0];
    if (!hold?.isInChat) return show(hold ? "holds" : "panel", "holds", hold?.chat);
    open.show(workspace.chats.open(hold.chat));
    return show("holds");
  }

  return [
    command("holdfast.openChat", () => sidebar.reveal("input")),
    command("holdfast.newChat", () => {
      open.startNew();
      return show("input");
    }),
    command("holdfast.showHistory", () => show("panel", "history")),
    command("holdfast.exportChat", () => exportChat(workspace, open.chat)),
    command("holdfast.stop", () => stopRun(parts)),
    command("holdfast.reviewHolds", reviewHolds),
    command("holdfast.reviewConfiguration", () => show("panel", "acceptance")),
    command("holdfast.addSelection", async () => {
      await attachSelection(workspace, draft);
      await sidebar.reveal("input");
    }),
  ];
}

// What the page can look up

type Finder<Found> = (parts: ChatParts, key: string) => Found | Promise<Found>;

const lookups: { [What in keyof Lookups]: Finder<Lookups[What]> } = {
  suggestions: ({ workspace }, word) => suggest(workspace, word),

  mentions({ workspace, open }, text) {
    const picked = open.chat.view.runs.flatMap(({ attachments = [] }) => attachments);
    return mentionsIn(workspace, text, picked).map(({ label }) => label);
  },

  pictures({ draft }, id) {
    const attached = draft.attached.find((each) => each.id === id);
    return !attached || attached.mention ? [] : attached.content.filter(({ type }) => type === "image");
  },

  async files({ workspace }, lines) {
    const paths = lines.split("\n");
    const found = await Promise.all(paths.map((path) => findFile(workspace, path)));
    return paths.filter((_, index) => found[index] !== undefined);
  },

  async chats({ workspace, open, held }, query) {
    const chats = await workspace.chats.list(query);
    const holding = new Set(held.all.map(({ chat }) => chat));
    return chats.map((chat) => ({
      ...chat,
      isOpen: chat.id === open.chat.id,
      state: holding.has(chat.id) ? "held" : open.running.has(chat.id) ? "running" : undefined,
    }));
  },

  schema: ({ workspace }, hold) => workspace.holds.schemaOf(hold) ?? {},

  writes({ workspace, open: { chat } }, run) {
    const ids = chat.view.runs.map(({ id }) => id);
    const since = new Set(ids.slice(ids.indexOf(run)));
    return workspace.ledger
      .ofChat(chat.id)
      .filter((entry) => since.has(entry.run) && entry.outcome !== "not-run")
      .map(({ id, tool, args, outcome }) => ({ id, tool, args, outcome }));
  },
};

/** What `@` and `/` offer. */
async function suggest(workspace: Workspace, word: string): Promise<Suggestion[]> {
  return bestMatches(
    word.startsWith("/") ? commands(workspace) : await mentionChoices(workspace, word.slice(1)),
    word,
  );
}

function commands({ scripts, workers, setup }: Workspace): Suggestion[] {
  const usable = scripts.list().filter(({ name, problem }) => !problem && !builtInCommands.has(name));
  const own = setup
    .commands()
    .filter(({ name }) => !builtInCommands.has(name) && !usable.some((script) => script.name === name));
  return [
    ...[...builtInCommands].map(([name, detail]) => ({ text: `/${name}`, detail, icon: "terminal" })),
    ...usable.map(({ name, description }) => ({ text: `/${name}`, detail: description, icon: "file-code" })),
    ...own.map(({ name, hint, description }) => ({
      text: `/${name}`,
      detail: `${hint} ${description}`.trim(),
      icon: "book",
    })),
    ...workers
      .prompts()
      .map((prompt) => ({ text: `/${promptCommand(prompt)}`, detail: prompt.description, icon: "comment" })),
  ];
}
