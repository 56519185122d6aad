// The command "Remove Worker".
import * as vscode from "vscode";
import type { Workspace } from "../../app/workspace";
import { awaitsAcceptance } from "../../core/policy";
import { oneLine } from "../../core/text";
import { openOffer, reviewOffer, tell, warn } from "../wiring";

export async function removeWorker({ config, workers, grants }: Workspace, name: string): Promise<void> {
  const file = config.fileOfWorker(name);
  const place = vscode.workspace.asRelativePath(file);
  if (!Object.values(config.files).includes(file)) {
    const disable = { title: "Disable Worker", run: () => workers.setDisabled(name, true) };
    return tell(
      `"${name}" is defined in ${place}, which other programs read too. Remove it there, or disable it in Holdfast alone.`,
      disable,
      openOffer(file),
    );
  }
  const isShared = file === config.files.user;
  const reach = isShared ? ", which all your workspaces share" : "";
  const detail = `It is stopped and deleted from ${place}${reach}. Keys that you entered only for it are forgotten, and its grants are revoked. Rules and its writes in the ledger stay.`;
  const question = `Remove the worker "${oneLine(name, 100)}"?`;
  if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, "Remove"))) return;
  // First, since a worker that has gone cannot be removed again.
  await grants.revokeOfWorker(name, isShared);
  await config.removeWorker(name, file);
  if (!workers.statuses().some((status) => status.name === name)) return;
  if (awaitsAcceptance(config.acceptance()))
    return warn(
      `"${name}" is deleted from ${place}. Other changes to the configuration wait for you.`,
      reviewOffer,
    );
  const other = config.fileOfWorker(name);
  warn(
    `"${name}" is deleted from ${place}, but ${vscode.workspace.asRelativePath(other)} names it too.`,
    openOffer(other),
  );
}
