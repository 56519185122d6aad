import * as vscode from "vscode";
import { realPath } from "../../app/locations";
import { scriptFolders } from "../../app/scripts";
import type { Workspace } from "../../app/workspace";
import { listen } from "../wiring";

/** Looked for in the editor's text, which may be ahead of the saved file. */
const exportOfRun = /^[ \t]*export\s+(?:(?:async\s+)?function|const|let)\s+run\b/m;

const actions = [
  { title: "Run", command: "holdfast.runScript" },
  { title: "Preview writes", command: "holdfast.previewScript" },
];

/** Puts Run and Preview over each script's `run`. */
export function showLenses({ scripts }: Workspace): vscode.Disposable[] {
  const changed = new vscode.EventEmitter<void>();
  const provider = vscode.languages.registerCodeLensProvider(
    { pattern: `**/${scriptFolders.script}/*.{ts,js}` },
    {
      onDidChangeCodeLenses: changed.event,
      provideCodeLenses(document) {
        const path = realPath(document.uri.fsPath);
        const script = scripts.list().find(({ file }) => file === path);
        const found = exportOfRun.exec(document.getText());
        if (!script || !found) return [];
        const { range } = document.lineAt(document.positionAt(found.index));
        return actions.map(
          (action) => new vscode.CodeLens(range, { ...action, arguments: [{ id: script.name }] }),
        );
      },
    },
  );
  return [changed, provider, listen(scripts.changed, () => changed.fire())];
}
