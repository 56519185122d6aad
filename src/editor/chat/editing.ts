// What the chat's code blocks and file references do in the editor.
import { statSync } from "node:fs";
import * as vscode from "vscode";
import type { Workspace } from "../../app/workspace";
import { UsageError } from "../../core/errors";
import { workspaceFiles } from "./workspace-files";

export async function insertAtCursor(text: string): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  const isInserted = await editor?.edit((edit) => edit.replace(editor.selection, text));
  if (!isInserted) throw new UsageError("Put the cursor in a file that can be edited first.");
}

/** A model often gives only the end of a path. */
export async function openAtLine(workspace: Workspace, given: string, line: number): Promise<void> {
  const isFile = (path: string): boolean =>
    statSync(workspace.files.locate(path).path, { throwIfNoEntry: false })?.isFile() ?? false;
  const found = isFile(given)
    ? given
    : (await workspaceFiles(workspace)).find((path) => path.endsWith(`/${given}`));
  if (found === undefined) throw new UsageError(`There is no file ${given} in this workspace.`);
  const start = new vscode.Position(Math.max(0, line - 1), 0);
  const file = vscode.Uri.file(workspace.files.locate(found).path);
  await vscode.window.showTextDocument(file, { selection: new vscode.Range(start, start) });
}
