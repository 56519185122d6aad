import * as vscode from "vscode";
import type { Workspace } from "../app/workspace";
import type { Hold } from "../core/approval";
import type { OpenChat } from "./chat/open-chat";
import { holdMessage } from "./hold-message";
import { listen, showError } from "./wiring";

/** The holds of one reply arrive one by one, well within this. */
const gatherMs = 100;

/** Raises one notification for each group of calls that are held together. */
export function announceHolds({ harness: { approvals } }: Workspace, open: OpenChat): vscode.Disposable[] {
  let announced = new Set<string>();
  let serial = 0;
  let timer: NodeJS.Timeout | undefined;

  function announceNew(): void {
    const pending = approvals.pending();
    const fresh = pending.filter(({ id }) => !announced.has(id));
    announced = new Set(pending.map(({ id }) => id));
    for (const batch of new Set(fresh.map((hold) => hold.batch))) {
      ask(fresh.filter((hold) => hold.batch === batch)).catch(showError);
    }
  }

  // A notification cannot be withdrawn, so it answers by id, and only the holds that it showed.
  async function ask(holds: Hold[]): Promise<void> {
    const chat = holds[0]?.chat;
    const message = holdMessage(holds, ++serial, chat !== open.chat.id);
    const choice = await vscode.window.showWarningMessage(message, "Approve", "Decline", "Review");
    if (choice === undefined) return;
    if (choice === "Review") return vscode.commands.executeCommand("holdfast.reviewHolds", chat);
    const kind = choice === "Approve" ? "approve" : "decline";
    const stale = holds.filter(({ id }) => !approvals.answer(id, { kind }));
    if (stale.length === holds.length) {
      void vscode.window.showInformationMessage("That request is no longer open, so your click did nothing.");
    }
  }

  return [
    listen(approvals.changed, () => {
      clearTimeout(timer);
      timer = setTimeout(announceNew, gatherMs);
    }),
    new vscode.Disposable(() => clearTimeout(timer)),
  ];
}
