// Reviews that are open as tabs of the editor. A tab opens only when asked for, and goes when its calls do.
import * as vscode from "vscode";
import { teamConnecting, teamHoldsUnknown } from "../core/team-wording";
import { count, errorMessage } from "../core/text";
import { BatchTimer } from "../system/waiting";
import type { FromPage, ListedHold, ToPage } from "../webview/protocol";
import { carryOut } from "./chat/intents";
import { chatPage } from "./chat/page";
import { waitingOf } from "./chat/sidebar";
import type { ChatParts } from "./chat/state";
import { command, listen, showError, tell, warn } from "./wiring";

const gatherMs = 30;
/** A call that is asked about anew is gone for a moment, which must not close its tab. */
const lingerMs = 600;

export function offerReviewTabs(parts: ChatParts, extensionUri: vscode.Uri): vscode.Disposable[] {
  const { held, open } = parts;
  const tabs = new Map<string, vscode.WebviewPanel>();

  /** The review that is named, else the open chat's, else the one that has waited longest. */
  function openReview(named?: unknown): void {
    const hold =
      typeof named === "string"
        ? held.all.find(({ batch }) => batch === named)
        : (held.all.find(({ chat }) => chat === open.chat.id) ?? held.all[0]);
    if (!hold && held.teamProblem) return warn(`${held.teamProblem} ${teamHoldsUnknown}`);
    if (!hold && held.isTeamConnecting) return tell(`${teamConnecting} Try again in a moment.`);
    if (!hold)
      return tell(
        held.all.length > 0 ? "That review is no longer open." : "No call is waiting for an answer.",
      );
    const known = tabs.get(hold.batch);
    if (known) return known.reveal();
    const tab = openTab(parts, hold.batch, vscode.Uri.joinPath(extensionUri, "dist"));
    tabs.set(hold.batch, tab);
    tab.onDidDispose(() => tabs.delete(hold.batch));
  }

  return [
    command("holdfast.openReview", openReview),
    new vscode.Disposable(() => tabs.forEach((tab) => tab.dispose())),
  ];
}

function openTab(parts: ChatParts, batch: string, assets: vscode.Uri): vscode.WebviewPanel {
  const { workspace, held } = parts;
  const current = (): ListedHold[] => held.all.filter((hold) => hold.batch === batch);
  const title = (): string => `Review ${count(current().length, current()[0]?.planned ? "write" : "call")}`;
  const tab = vscode.window.createWebviewPanel("holdfast.review", title(), vscode.ViewColumn.Active, {
    enableScripts: true,
    enableForms: false,
    localResourceRoots: [assets],
    // So that it is still sorted, filtered and scrolled as the user left it.
    retainContextWhenHidden: true,
  });
  const { webview } = tab;
  let isOpen = true;
  let hasNewHolds = true;
  const post = (message: ToPage): void => void (isOpen && webview.postMessage(message));
  const closing = new BatchTimer(lingerMs, () => current().length === 0 && tab.dispose());
  const update = new BatchTimer(gatherMs, () => {
    const holds = current();
    const isFaulty = workspace.config.current().policy.fault !== undefined;
    post({
      type: "review",
      holds: hasNewHolds ? holds : undefined,
      waiting: waitingOf(holds, workspace),
      isFaulty,
    });
    if (holds.length === 0) closing.restart();
    else if (hasNewHolds) tab.title = title();
    hasNewHolds = false;
  });

  function sendHolds(): void {
    hasNewHolds = true;
    update.start();
  }

  async function receive(message: FromPage): Promise<void> {
    if (message.type === "ready") return sendHolds();
    if (message.type !== "intent" || message.intent.type === "turn") return;
    const error = await carryOut(message.intent, parts).then(() => undefined, errorMessage);
    update.flush();
    post({ type: "handled", request: message.request, error });
  }

  const listeners = vscode.Disposable.from(
    webview.onDidReceiveMessage((message: FromPage) => receive(message).catch(showError)),
    listen(held.changed, sendHolds),
    ...[workspace.holds.marked, workspace.ledger.changed, workspace.config.changed].map((source) =>
      listen(source, () => update.start()),
    ),
  );
  tab.onDidDispose(() => {
    isOpen = false;
    listeners.dispose();
    update.cancel();
    closing.cancel();
  });
  webview.html = chatPage(webview, assets);
  return tab;
}
