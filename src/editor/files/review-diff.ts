import * as vscode from "vscode";
import { revertHunks, type Review, type RunName } from "../../app/undo";
import type { Workspace } from "../../app/workspace";
import { errorMessage } from "../../core/text";
import { forNotification } from "../neutral";
import { openDiff } from "./held-diff";
import { allTabs, pathOf, uriOf } from "./uris";

const scheme = "holdfast-before";

/** One run's changes to one file. The diff's left side carries it as its query, so it survives a reload. */
export interface Subject {
  run: RunName;
  path: string;
}

export type Decision = "keep" | "revert";

/** The native diff editor, with the real file on the right and Keep and Revert above each hunk. */
export class ReviewDiff implements vscode.TextDocumentContentProvider, vscode.CodeLensProvider {
  readonly #workspace: Workspace;
  readonly #textChanged = new vscode.EventEmitter<vscode.Uri>();
  readonly #lensesChanged = new vscode.EventEmitter<void>();
  readonly onDidChange = this.#textChanged.event;
  readonly onDidChangeCodeLenses = this.#lensesChanged.event;

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
  }

  register(): vscode.Disposable[] {
    const followTabs = (): void => {
      void vscode.commands.executeCommand("setContext", "holdfast.reviewing", activeSubject() !== undefined);
      this.#lensesChanged.fire();
    };
    followTabs();
    return [
      vscode.workspace.registerTextDocumentContentProvider(scheme, this),
      vscode.languages.registerCodeLensProvider({ scheme: "file" }, this),
      vscode.window.tabGroups.onDidChangeTabs(followTabs),
      vscode.window.tabGroups.onDidChangeTabGroups(followTabs),
      vscode.workspace.onDidChangeTextDocument(({ document }) => {
        const subject = shownSubject(document.uri);
        if (subject) this.#textChanged.fire(leftSide(subject));
      }),
    ];
  }

  async open(subject: Subject): Promise<void> {
    const label = this.#workspace.files.label(subject.path);
    const { hunks, isConflict } = this.#review(subject);
    if (hunks.length === 0) {
      void vscode.window.showInformationMessage(forNotification(`Nothing is left to review in ${label}.`));
      return;
    }
    this.#textChanged.fire(leftSide(subject));
    const about = isConflict ? "Holdfast's changes and later ones" : "Holdfast's changes";
    await openDiff(leftSide(subject), uriOf(subject.path), `${label} (${about})`);
  }

  provideTextDocumentContent(uri: vscode.Uri): string {
    try {
      return this.#review(JSON.parse(uri.query) as Subject).before;
    } catch (error) {
      return errorMessage(error);
    }
  }

  provideCodeLenses({ uri, lineCount }: vscode.TextDocument): vscode.CodeLens[] {
    const subject = shownSubject(uri);
    if (!subject) return [];
    return this.#review(subject).hunks.flatMap(({ id, newStart }) => {
      const line = Math.min(newStart, lineCount - 1);
      const lens = (title: string, command: string): vscode.CodeLens =>
        new vscode.CodeLens(new vscode.Range(line, 0, line, 0), { title, command, arguments: [subject, id] });
      return [lens("Keep", "holdfast.keepHunk"), lens("Revert", "holdfast.revertHunk")];
    });
  }

  /** With no hunk named, the one at the cursor. */
  async decideHunk(decision: Decision, subject = activeSubject(), hunk?: string): Promise<void> {
    if (!subject) return;
    const line = vscode.window.activeTextEditor?.selection.active.line ?? -1;
    const atCursor = ({ newStart, added }: Review["hunks"][number]): boolean =>
      line >= newStart && line < newStart + Math.max(1, added.length);
    const id = hunk ?? this.#review(subject).hunks.find(atCursor)?.id;
    if (!id) throw new Error("Put the cursor in one of the changes first.");
    await this.#decide(decision, subject, [id]);
  }

  async decideFile(decision: Decision): Promise<void> {
    const subject = activeSubject();
    if (!subject) return;
    const { hunks, isConflict } = this.#review(subject);
    if (decision === "revert" && isConflict) {
      throw new Error(
        "Later edits overlap Holdfast's, and would be lost with them. Revert the changes one at a time.",
      );
    }
    const ids = hunks.map(({ id }) => id);
    await this.#decide(decision, subject, ids);
  }

  /** Closes the diffs of a run that have nothing left to show, and redraws the others. */
  async refresh(run: RunName): Promise<void> {
    for (const tab of allTabs()) {
      const subject = subjectOf(tab);
      if (subject?.run.id !== run.id) continue;
      this.#textChanged.fire(leftSide(subject));
      if (this.#review(subject).hunks.length === 0 && !tab.isDirty)
        await vscode.window.tabGroups.close(tab, true);
    }
    this.#lensesChanged.fire();
  }

  async #decide(decision: Decision, { run, path }: Subject, hunks: string[]): Promise<void> {
    if (decision === "keep") await this.#workspace.files.changes.keep(run, path, hunks);
    else await revertHunks(this.#workspace, run, path, hunks);
    await this.refresh(run);
  }

  #review({ run, path }: Subject): Review {
    return this.#workspace.files.changes.review(run, path);
  }
}

function leftSide({ run, path }: Subject): vscode.Uri {
  return vscode.Uri.file(path).with({ scheme, query: JSON.stringify({ run, path }) });
}

function subjectOf(tab: vscode.Tab | undefined): Subject | undefined {
  const input = tab?.input;
  const isOurs = input instanceof vscode.TabInputTextDiff && input.original.scheme === scheme;
  return isOurs ? (JSON.parse(input.original.query) as Subject) : undefined;
}

function activeSubject(): Subject | undefined {
  return subjectOf(vscode.window.tabGroups.activeTabGroup.activeTab);
}

/** The review of this file that is on screen, if one is. */
function shownSubject(uri: vscode.Uri): Subject | undefined {
  const shown = vscode.window.tabGroups.all.map(({ activeTab }) => subjectOf(activeTab));
  return shown.find((subject) => subject && subject.path === pathOf(uri));
}
