import * as vscode from "vscode";
import type { Workspace } from "../app/workspace";
import type { ModelAccess } from "./model-access";
import { command, listen, showError } from "./wiring";

/** A step is ticked when the thing is really done, not when its button is pressed. */
export function guideNewcomer(
  { workers, ledger }: Workspace,
  access: ModelAccess,
  extensionId: string,
): vscode.Disposable[] {
  const steps = [
    { key: "holdfast.hasModel", source: access, isDone: () => !access.status.lacks },
    {
      key: "holdfast.hasWorker",
      source: workers,
      isDone: () => workers.statuses().some(({ state }) => state === "connected"),
    },
    {
      key: "holdfast.hasApproved",
      source: ledger,
      isDone: () =>
        ledger
          .entries({ latest: 1 })
          .some(({ authority, isRemote }) => authority.by === "person" && !isRemote),
    },
  ];
  const watchers = steps.map(({ key, source, isDone }) => {
    const watcher = listen(source.changed, () => {
      if (!isDone()) return;
      watcher.dispose();
      tick(key).catch(showError);
    });
    return watcher;
  });

  async function open(): Promise<void> {
    // An editor that has shown no welcome page learns of extensions' walkthroughs only while opening one.
    for (let time = 0; time < 2; time++)
      await vscode.commands.executeCommand("workbench.action.openWalkthrough", `${extensionId}#start`);
    for (const { key, isDone } of steps) if (isDone()) await tick(key);
  }

  return [...watchers, command("holdfast.openWalkthrough", open)];
}

/** The key is not left set: VS Code never ticks a step whose key was already true when it loaded the step. */
async function tick(key: string): Promise<void> {
  for (const value of [true, false]) await vscode.commands.executeCommand("setContext", key, value);
}
