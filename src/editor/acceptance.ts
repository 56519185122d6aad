import * as vscode from "vscode";
import type { Workspace } from "../app/workspace";
import { awaitsAcceptance } from "../core/policy";
import { listen, showError } from "./wiring";

/** Says when the workspace's configuration waits. Only the review can accept it, since only that shows it. */
export function announceAcceptance({ config }: Workspace): vscode.Disposable[] {
  let announced: string | undefined;

  async function announce(): Promise<void> {
    const acceptance = config.acceptance();
    const waiting =
      vscode.workspace.isTrusted && awaitsAcceptance(acceptance) ? acceptance.digest : undefined;
    if (waiting === announced) return;
    announced = waiting;
    if (waiting === undefined) return;
    const message = acceptance.items.every(({ change }) => change === "new")
      ? "This workspace has a Holdfast configuration. Nothing in it starts until you accept it."
      : "This workspace's Holdfast configuration has changed. The changes wait until you accept them.";
    const choice = await vscode.window.showInformationMessage(message, "Review Configuration");
    if (choice) await vscode.commands.executeCommand("holdfast.reviewConfiguration");
  }

  const check = (): void => void announce().catch(showError);
  check();
  return [listen(config.changed, check), vscode.workspace.onDidGrantWorkspaceTrust(check)];
}
