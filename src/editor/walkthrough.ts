import * as vscode from "vscode";
import type { Workspace } from "../app/workspace";
import type { ModelAccess } from "./model-access";
import { command, listen } from "./wiring";

/** A step is ticked when the thing is really done, not when its button is pressed. */
export function guideNewcomer(
  { workers, harness: { ledger } }: Workspace,
  access: ModelAccess,
  extensionId: string,
): vscode.Disposable[] {
  const steps = {
    hasModel: { source: access, isDone: () => !access.status.lacks },
    hasWorker: {
      source: workers,
      isDone: () => workers.statuses().some(({ state }) => state === "connected"),
    },
    hasApproved: {
      source: ledger,
      isDone: () => ledger.entries().some(({ authority }) => authority.by === "person"),
    },
  };
  const watchers = Object.entries(steps).map(([name, { source, isDone }]) => {
    const watcher = listen(source.changed, () => {
      if (!isDone()) return;
      watcher.dispose();
      void vscode.commands.executeCommand("setContext", `holdfast.${name}`, true);
    });
    return watcher;
  });
  async function open(): Promise<void> {
    // An editor that has shown no welcome page learns of extensions' walkthroughs only while opening one.
    for (let time = 0; time < 2; time++)
      await vscode.commands.executeCommand("workbench.action.openWalkthrough", `${extensionId}#start`);
  }
  return [...watchers, command("holdfast.openWalkthrough", open)];
}
