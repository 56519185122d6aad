import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import * as vscode from "vscode";
import type { Workspace } from "../app/workspace";
import type { Problem } from "../core/policy";
import { makePrivateFolder } from "../system/files";
import { forPicker, forTooltip } from "./neutral";
import { listen } from "./wiring";

const starter = `{
  // Each worker is an MCP server, such as:
  //   "orders": { "command": "node", "args": ["orders.mjs"] }
  //   "docs": { "url": "https://example.com/mcp" }
  "workers": {},
  "rules": []
}
`;

/** Keeps the Problems panel in step with the faults in the configuration files. */
export function showProblems(workspace: Workspace): vscode.Disposable[] {
  const collection = vscode.languages.createDiagnosticCollection("holdfast");
  function update(): void {
    collection.clear();
    collection.set(
      workspace.problems().map((problem) => [vscode.Uri.file(problem.file), [diagnose(problem)]]),
    );
  }
  update();
  return [collection, listen(workspace.problemsChanged, update)];
}

function diagnose({ line, severity, message }: Problem): vscode.Diagnostic {
  const wholeLine = new vscode.Range(line - 1, 0, line - 1, 10_000);
  const level = vscode.DiagnosticSeverity[severity === "error" ? "Error" : "Warning"];
  return Object.assign(new vscode.Diagnostic(wholeLine, forTooltip(message), level), { source: "Holdfast" });
}

/** Opens the workspace's file or the user's, creating it if there is none. */
export async function openConfiguration({ config: { files } }: Workspace): Promise<void> {
  const choices = [
    { label: "This workspace", description: forPicker(files.workspace), file: files.workspace },
    { label: "All my workspaces", description: forPicker(files.user), file: files.user },
  ];
  const file = vscode.workspace.workspaceFolders?.length
    ? (await vscode.window.showQuickPick(choices, { title: "Holdfast: Open Configuration" }))?.file
    : files.user;
  if (file === undefined) return;
  if (!existsSync(file)) {
    if (file === files.user) makePrivateFolder(dirname(file));
    else mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, starter, { flag: "wx" });
  }
  await vscode.window.showTextDocument(vscode.Uri.file(file));
}
