import { join, relative } from "node:path";
import * as vscode from "vscode";
import { realPath } from "../../app/locations";

export function pathOf(uri: vscode.Uri): string | undefined {
  return uri.scheme === "file" ? realPath(uri.fsPath) : undefined;
}

export function documentOf(path: string): vscode.TextDocument | undefined {
  return vscode.workspace.textDocuments.find(({ uri }) => pathOf(uri) === path);
}

/** The editor's own name for a real path. Under any other it would open a second copy of the file. */
export function uriOf(path: string): vscode.Uri {
  const throughFolders = (vscode.workspace.workspaceFolders ?? []).map(({ uri: { fsPath } }) => {
    const way = relative(realPath(fsPath), path);
    return way.startsWith("..") || join(realPath(fsPath), way) !== path ? undefined : join(fsPath, way);
  });
  return documentOf(path)?.uri ?? vscode.Uri.file(throughFolders.find(Boolean) ?? path);
}

export function allTabs(): vscode.Tab[] {
  return vscode.window.tabGroups.all.flatMap(({ tabs }) => tabs);
}
