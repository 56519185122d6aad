import { join, relative, sep } from "node:path";
import * as vscode from "vscode";
import { realPath } from "../../app/locations";
import type { Workspace } from "../../app/workspace";

const mostFiles = 50_000;
const freshMs = 5000;
const unwanted = "**/{.git,node_modules,.venv,__pycache__}/**";

let latest: { at: number; labels: Promise<string[]> } | undefined;

/** The files' labels, in order. One search serves all the keystrokes of a word. */
export function workspaceFiles(workspace: Workspace): Promise<string[]> {
  if (!latest || Date.now() - latest.at > freshMs) latest = { at: Date.now(), labels: search(workspace) };
  return latest.labels;
}

async function search({ files }: Workspace): Promise<string[]> {
  const lists = (vscode.workspace.workspaceFolders ?? []).map(async (folder) => {
    const found = await vscode.workspace.findFiles(
      new vscode.RelativePattern(folder, "**"),
      unwanted,
      mostFiles,
    );
    // Labels go by real paths, and the folder may have been opened through a link.
    const real = files.label(realPath(folder.uri.fsPath));
    return found.map(({ fsPath }) => join(real, relative(folder.uri.fsPath, fsPath)).replaceAll(sep, "/"));
  });
  return [...new Set((await Promise.all(lists)).flat())].sort();
}
