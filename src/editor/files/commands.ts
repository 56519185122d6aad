import * as vscode from "vscode";
import { describeUndo, latestEditingRun, undoRun, type Direction, type RunName } from "../../app/undo";
import type { Workspace } from "../../app/workspace";
import { forNotification } from "../neutral";
import { command, showError } from "../wiring";
import { showHeldChanges } from "./held-diff";
import { ReviewDiff, type Subject } from "./review-diff";

const namedInNotification = 3;

/** The commands with which a person looks at edits, keeps them or takes them back. */
export function reviewChanges(workspace: Workspace): vscode.Disposable[] {
  const diff = new ReviewDiff(workspace);
  let lastUndone: RunName | undefined;

  async function reverse(direction: Direction, run = latestEditingRun(workspace)): Promise<void> {
    if (!run) return void vscode.window.showInformationMessage("No run has edited a file yet.");
    const report = await undoRun(workspace, run, direction);
    if (direction === "undo") lastUndone = run;
    await diff.refresh(run);
    const message = forNotification(describeUndo(workspace, report, namedInNotification).join(" "));
    const [conflict] = report.conflicts;
    const [wayBack, opposite] =
      direction === "undo" ? (["Redo", "redo"] as const) : (["Undo", "undo"] as const);
    const choices = [
      ...(conflict && direction === "undo" ? ["Show Conflict"] : []),
      ...(report.restored.length > 0 ? [wayBack] : []),
    ];
    const show = conflict ? vscode.window.showWarningMessage : vscode.window.showInformationMessage;
    // Not awaited: a notification can stay unanswered for ever.
    Promise.resolve(show(message, ...choices))
      .then((choice) => {
        if (choice === wayBack) return reverse(opposite, run);
        return choice && conflict ? diff.open({ run, path: conflict.path }) : undefined;
      })
      .catch(showError);
  }

  return [
    ...showHeldChanges(workspace),
    ...diff.register(),
    command("holdfast.openChange", (chat: string, id: string, path: string) =>
      diff.open({ run: { id, chat }, path }),
    ),
    command("holdfast.undoRun", (chat?: string, id?: string) => reverse("undo", named(chat, id))),
    command("holdfast.redoRun", (chat?: string, id?: string) =>
      reverse("redo", named(chat, id) ?? lastUndone),
    ),
    ...(["keep", "revert"] as const).flatMap((decision) => [
      command(`holdfast.${decision}File`, () => diff.decideFile(decision)),
      command(`holdfast.${decision}Hunk`, (subject?: Subject, hunk?: string) =>
        diff.decideHunk(decision, subject, hunk),
      ),
    ]),
  ];
}

/** The Command Palette names no run. */
function named(chat?: string, id?: string): RunName | undefined {
  return chat && id ? { id, chat } : undefined;
}
