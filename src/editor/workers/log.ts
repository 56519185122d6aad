// A worker's log as a read-only document that follows it. An output channel would also write it to the disk.
import * as vscode from "vscode";
import type { Workspace } from "../../app/workspace";
import { errorMessage } from "../../core/text";
import { BatchTimer } from "../../system/waiting";
import { listen } from "../wiring";
import { forSharing } from "./sharing";

const scheme = "holdfast-log";
const redrawMs = 250;

export function followLogs(workspace: Workspace): vscode.Disposable[] {
  const { workers } = workspace;
  const changed = new vscode.EventEmitter<vscode.Uri>();
  const stale = new Set<string>();
  /** The editors that showed the last line when more came. The others are being read, and stay where they are. */
  let following: vscode.TextEditor[] = [];
  const timer = new BatchTimer(redrawMs, () => {
    following = vscode.window.visibleTextEditors.filter(
      ({ document, visibleRanges }) =>
        document.uri.scheme === scheme && visibleRanges.at(-1)?.end.line === document.lineCount - 1,
    );
    for (const name of stale) changed.fire(uriOf(name));
    stale.clear();
  });

  function provideTextDocumentContent({ query }: vscode.Uri): string {
    try {
      return `${forSharing(workspace, workers.log(query))}\n`;
    } catch (error) {
      return errorMessage(error);
    }
  }

  return [
    changed,
    new vscode.Disposable(() => timer.cancel()),
    vscode.workspace.registerTextDocumentContentProvider(scheme, {
      onDidChange: changed.event,
      provideTextDocumentContent,
    }),
    listen(workers.logged, (name) => {
      if (!vscode.workspace.textDocuments.some(({ uri }) => uri.scheme === scheme && uri.query === name))
        return;
      stale.add(name);
      timer.start();
    }),
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      for (const editor of following) if (editor.document === document) showEnd(editor);
    }),
  ];
}

export async function showWorkerLog(name: string): Promise<void> {
  showEnd(await vscode.window.showTextDocument(uriOf(name)));
}

function showEnd(editor: vscode.TextEditor): void {
  const last = editor.document.lineCount - 1;
  editor.revealRange(new vscode.Range(last, 0, last, 0));
}

function uriOf(name: string): vscode.Uri {
  return vscode.Uri.from({ scheme, path: `/${name.replace(/[^\p{L}\p{N} -]/gu, "_")}.log`, query: name });
}
