// Approvals outside the chat: notifications of held calls, and the list of "always allow" grants.
import * as vscode from "vscode";
import type { Workspace } from "../app/workspace";
import { describeGrant, type Grant } from "../core/approval";
import { count } from "../core/text";
import { BatchTimer } from "../system/waiting";
import type { ListedHold } from "../webview/protocol";
import type { OpenChat } from "./chat/open-chat";
import { isForItsAsker, type HeldCalls } from "./held-calls";
import { announcement, answerAnnounced, summary, type Announcement } from "./hold-message";
import { forPicker } from "./neutral";
import { listen, showError, showTime, tell } from "./wiring";

/** The held calls of one reply arrive one by one. Waiting this long gathers them into one notification. */
const gatherMs = 100;
/** When a notification closes, the next slides under the pointer. A click this soon after is ignored. */
const doubleClickMs = 600;
/** More reviews than this at once share one notification. */
const mostAtOnce = 3;
/** After this long, VS Code puts a warning away by itself. */
const inSightMs = 12_000;

const refusals = {
  closed: "That request is no longer open",
  changed: "That request has changed in the chat",
  hasty: "That notification had just taken another's place",
};

/** A notification that has not been clicked or closed. */
interface Toast {
  /** The reviews that it leads to. */
  batches: Set<string>;
  shownAt: number;
}

/** Raises one notification for each group of calls that are held together. */
export function announceHolds(
  { holds: approvals }: Workspace,
  open: OpenChat,
  held: HeldCalls,
): vscode.Disposable[] {
  let announced = new Set(held.all.map(({ id }) => id));
  /** A review from another machine may arrive in parts, or be asked anew each night. */
  const remoteBatches = new Set<string>();
  let lastClick = -Infinity;
  const toasts = new Set<Toast>();
  const timer = new BatchTimer(gatherMs, announceNew);
  const stillHeld = ({ batches }: Toast): ListedHold | undefined =>
    held.all.find(({ batch }) => batches.has(batch));

  function announceNew(): void {
    const fresh = worthAnnouncing(held.all.filter(({ id }) => !announced.has(id)));
    announced = new Set(held.all.map(({ id }) => id));
    const batches = new Set(fresh.map(({ batch }) => batch));
    if (batches.size > mostAtOnce) return sumUp(fresh);
    for (const batch of batches) {
      const holds = fresh.filter((hold) => hold.batch === batch);
      ask(holds, announcement(approvals, holds, holds[0]!.chat !== open.chat.id)).catch(showError);
    }
  }

  function worthAnnouncing(holds: readonly ListedHold[]): ListedHold[] {
    const wanted = holds.filter(
      (hold) => !hold.whyNotApprove && !isForItsAsker(hold) && !remoteBatches.has(hold.batch),
    );
    for (const { batch, remoteHost } of wanted) if (remoteHost !== undefined) remoteBatches.add(batch);
    return wanted;
  }

  function sumUp(holds: readonly ListedHold[]): void {
    ask(holds, { message: summary(holds) }).catch(showError);
  }

  /** VS Code closes a notification when an identical one appears. That answers nothing, and its card stays. */
  async function ask(holds: readonly ListedHold[], { message, answers }: Announcement): Promise<void> {
    const buttons = answers ? ["Approve", "Decline", "Review"] : ["Review"];
    const toast = { batches: new Set(holds.map(({ batch }) => batch)), shownAt: performance.now() };
    toasts.add(toast);
    let choice = await vscode.window.showWarningMessage(message, ...buttons);
    toasts.delete(toast);
    if (choice === undefined) return;
    const isHasty = performance.now() - lastClick < doubleClickMs;
    lastClick = performance.now();
    if (answers && choice !== "Review") {
      const asItStands = held.all.find(({ id }) => id === answers.id);
      const why = isHasty
        ? "hasty"
        : answerAnnounced(approvals, answers, choice === "Approve" ? "approve" : "decline");
      if (!why) return held.sayWhatFollows(choice === "Approve" ? asItStands : undefined);
      const offer = stillHeld(toast) ? ["Review"] : [];
      choice = await vscode.window.showInformationMessage(didNothing(why), ...offer);
      if (!choice) return;
    }
    const hold = stillHeld(toast);
    if (hold) await vscode.commands.executeCommand("holdfast.reviewHolds", hold.chat);
    else tell(didNothing("closed"));
  }

  /**
   * VS Code cannot close one notification, but it can move all that are in sight to its list. That is done only
   * if one of them has just become useless, and none of them still asks for an answer.
   */
  function putAwayAnswered(): void {
    const inSight = [...toasts].filter(({ shownAt }) => performance.now() - shownAt < inSightMs);
    const isOver = inSight.length > 0 && !inSight.some(stillHeld);
    for (const toast of toasts)
      if (!stillHeld(toast) && (isOver || !inSight.includes(toast))) toasts.delete(toast);
    if (isOver) Promise.resolve(vscode.commands.executeCommand("notifications.hideToasts")).catch(showError);
  }

  const waiting = worthAnnouncing(held.all);
  if (waiting.length > 0) sumUp(waiting);
  return [
    listen(held.changed, putAwayAnswered),
    listen(held.changed, () => timer.restart()),
    new vscode.Disposable(() => timer.cancel()),
  ];
}

function didNothing(why: keyof typeof refusals): string {
  return `${refusals[why]}, so your click did nothing.`;
}

/** Lists what the user has always allowed, and revokes what they tick. */
export async function revokeGrants({ grants }: Workspace, open: OpenChat): Promise<void> {
  const choices = grants.list().map((grant) => ({
    id: grant.id,
    label: forPicker(describeGrant(grant)),
    description: describeScope(grant, open.chat.id),
    detail: `Granted ${showTime(grant.at)}${grant.lapsed ? ". Lapsed: the tool has changed since." : ""}`,
  }));
  if (choices.length === 0) return tell('No tool has an "always allow" grant in this workspace.');
  const chosen = await vscode.window.showQuickPick(choices, {
    title: "Holdfast: Tools That Are Always Allowed",
    placeHolder: "Tick the grants to revoke",
    canPickMany: true,
  });
  if (!chosen?.length) return;
  for (const { id } of chosen) await grants.revoke(id);
  vscode.window.setStatusBarMessage(`$(shield) Revoked ${count(chosen.length, "grant")}`, 5000);
}

function describeScope({ chat, repeatable, line, hosts }: Grant, openChat: string): string {
  const place = chat === undefined ? "this workspace" : chat === openChat ? "this chat" : "another chat";
  return `in ${place}${repeatable && line === undefined && !hosts ? ", may repeat" : ""}`;
}
