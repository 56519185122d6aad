// The commands that undo workers' writes. The review shows in the open chat.
import * as vscode from "vscode";
import { describeLeft } from "../app/undo-writes";
import type { Workspace } from "../app/workspace";
import type { OpenChat } from "./chat/open-chat";
import { command, tell, warn } from "./wiring";

const namedInNotification = 3;

export function undoWriteCommands({ writes, ledger }: Workspace, open: OpenChat): vscode.Disposable[] {
  /** Takes an entry's id or a run's. */
  async function undo(id: string, isLeftTold = false): Promise<void> {
    const plan = writes.plan(id);
    if (plan.writes.length > 0) {
      await open.begin((chat) => writes.undo(chat, plan));
      await vscode.commands.executeCommand("holdfast.openChat");
    } else if (plan.left.length === 0) tell("That has been undone already.");
    if (plan.left.length > 0 && !isLeftTold) warn(describeLeft(plan.left, namedInNotification).join(" "));
  }

  return [
    command("holdfast.undoWrite", ({ id }: { id: string }, isLeftTold?: unknown) =>
      undo(id, isLeftTold === true),
    ),
    command("holdfast.undoWritesOfRun", ({ id }: { id: string }) => undo(ledger.get(id)?.run ?? id)),
  ];
}
