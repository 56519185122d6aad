// The two diffs that Holdfast opens: of what a run has changed, and of an edit that waits for approval.
import { existsSync } from "node:fs";
import * as vscode from "vscode";
import type { ChangesToReview, ReviewHunk, RunName } from "../../app/undo";
import type { Workspace } from "../../app/workspace";
import { errorMessage } from "../../core/text";
import type { FileChange } from "../../core/tool";
import { forTree } from "../neutral";
import { command, listen, tell } from "../wiring";
import { allTabs, pathOf, uriOf } from "./editor-files";

const scheme = "holdfast-before";

/** One run's changes to one file. The diff's left side carries it as its query, so it survives a reload. */
export interface ReviewedFile {
  run: RunName;
  path: string;
}

export interface ChosenHunks extends ReviewedFile {
  hunks: ReviewHunk[];
}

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
      vscode.languages.registerCodeLensProvider([{ scheme: "file" }, { scheme }], this),
      vscode.window.tabGroups.onDidChangeTabs(followTabs),
      vscode.window.tabGroups.onDidChangeTabGroups(followTabs),
      vscode.workspace.onDidChangeTextDocument(({ document }) => {
        const subject = shownSubject(document.uri);
        if (subject) this.#textChanged.fire(leftSide(subject));
      }),
    ];
  }

  async open(subject: ReviewedFile): Promise<void> {
    const label = this.#workspace.files.label(subject.path);
    const { hunks, redoable, after, lines } = this.#review(subject);
    const canRedo = redoable.some(({ type }) => type === "revert");
    const isThere = existsSync(subject.path);
    if ((hunks.length === 0 && !canRedo) || (!isThere && after === undefined))
      return tell(isThere ? `Nothing is left to review in ${label}.` : `${label} is not on disk.`);
    this.#redraw(subject);
    const right = after === undefined ? uriOf(subject.path) : standIn(subject);
    const what = lines.state === "aside" ? "set aside: Keep puts it back" : "Holdfast's changes";
    await openDiff(leftSide(subject), right, `${label} (${what})`);
  }

  provideTextDocumentContent(uri: vscode.Uri): string {
    try {
      const { before, after = "" } = this.#review(JSON.parse(uri.query) as ReviewedFile);
      return uri.fragment ? after : before;
    } catch (error) {
      return errorMessage(error);
    }
  }

  provideCodeLenses({ uri, lineCount }: vscode.TextDocument): vscode.CodeLens[] {
    const subject =
      uri.scheme === scheme && uri.fragment ? (JSON.parse(uri.query) as ReviewedFile) : shownSubject(uri);
    if (!subject) return [];
    const { hunks, redoable, lines } = this.#review(subject);
    const lens = (at: number, title: string, command: string, what: string | number): vscode.CodeLens => {
      const line = Math.min(at, lineCount - 1);
      return new vscode.CodeLens(new vscode.Range(line, 0, line, 0), {
        title,
        command,
        arguments: [subject, what],
      });
    };
    if (lines.state === "aside") return hunks.map(({ id }) => lens(0, "Keep", "holdfast.keepHunk", id));
    return [
      ...hunks.flatMap(({ id, newStart, isRewritten }) => [
        lens(newStart, "Keep", "holdfast.keepHunk", id),
        lens(newStart, isRewritten ? "Revert…" : "Revert", "holdfast.revertHunk", id),
      ]),
      ...redoable
        .filter(({ type }) => type === "revert")
        .map(({ line, action }) => lens(line, "Redo reverted change", "holdfast.redoRevert", action)),
    ];
  }

  /** The hunks that a command means: all of the file's, the one named, or else the one at the cursor. */
  choose(scope: "File" | "Hunk", subject = activeSubject(), id?: string): ChosenHunks | undefined {
    if (!subject) return undefined;
    const { hunks } = this.#review(subject);
    if (scope === "File") return { ...subject, hunks };
    const hunk = id ? hunks.find((each) => each.id === id) : hunkAtCursor(subject, hunks);
    if (hunk) return { ...subject, hunks: [hunk] };
    this.#lensesChanged.fire();
    throw new Error(
      id ? "The file has changed since that was shown." : "Put the cursor in one of the changes first.",
    );
  }

  /** Closes the diffs of a run that have nothing left to show, and redraws the others. */
  async refresh(run: RunName): Promise<void> {
    for (const tab of allTabs()) {
      const subject = subjectOf(tab);
      if (subject?.run.id !== run.id) continue;
      this.#redraw(subject);
      if (this.#review(subject).hunks.length === 0 && !tab.isDirty)
        await vscode.window.tabGroups.close(tab, true);
    }
    this.#lensesChanged.fire();
  }

  #redraw(subject: ReviewedFile): void {
    for (const uri of [leftSide(subject), standIn(subject)]) this.#textChanged.fire(uri);
  }

  #review({ run, path }: ReviewedFile): ChangesToReview {
    return this.#workspace.files.changes.review(run, path);
  }
}

/** The two sides number their lines differently. */
function hunkAtCursor({ path }: ReviewedFile, hunks: ReviewHunk[]): ReviewHunk | undefined {
  const editor = vscode.window.activeTextEditor;
  if (!editor) return undefined;
  const isLeft = editor.document.uri.scheme === scheme;
  if (!isLeft && pathOf(editor.document.uri) !== path) return undefined;
  const { line } = editor.selection.active;
  return hunks.find(({ oldStart, removed, newStart, added }) => {
    const [start, { length }] = isLeft ? [oldStart, removed] : [newStart, added];
    const first = Math.min(start, editor.document.lineCount - 1);
    return line >= first && line < first + Math.max(1, length);
  });
}

function leftSide({ run, path }: ReviewedFile): vscode.Uri {
  return vscode.Uri.file(path).with({ scheme, query: JSON.stringify({ run, path }) });
}

/** The right side, for a file that is gone or whose text does not show the change. */
function standIn(subject: ReviewedFile): vscode.Uri {
  return leftSide(subject).with({ fragment: "after" });
}

function subjectOf(tab: vscode.Tab | undefined): ReviewedFile | undefined {
  const input = tab?.input;
  const isOurs = input instanceof vscode.TabInputTextDiff && input.original.scheme === scheme;
  return isOurs ? (JSON.parse(input.original.query) as ReviewedFile) : undefined;
}

function activeSubject(): ReviewedFile | undefined {
  return subjectOf(vscode.window.tabGroups.activeTabGroup.activeTab);
}

/** The review of this file that is on screen, if one is. */
function shownSubject(uri: vscode.Uri): ReviewedFile | undefined {
  const shown = vscode.window.tabGroups.all.map(({ activeTab }) => subjectOf(activeTab));
  return shown.find((subject) => subject && subject.path === pathOf(uri));
}

const heldScheme = "holdfast-held";

/** Shows a held edit as a diff of two read-only texts, so the file itself is not touched for a preview. */
export function showHeldChanges({ holds, files }: Workspace): vscode.Disposable[] {
  const changeOf = (hold: string): FileChange | undefined =>
    holds.all().find(({ id }) => id === hold)?.change;
  const gone = "This edit is no longer waiting for approval.";
  return [
    vscode.workspace.registerTextDocumentContentProvider(heldScheme, {
      provideTextDocumentContent({ query, fragment }) {
        const change = changeOf(query);
        if (!change) return gone;
        return fragment === "before" ? (change.before ?? "") : change.after;
      },
    }),
    listen(holds.changed, () => {
      const answered = allTabs().filter(
        ({ input }) =>
          input instanceof vscode.TabInputTextDiff &&
          input.original.scheme === heldScheme &&
          !changeOf(input.original.query),
      );
      if (answered.length > 0) void vscode.window.tabGroups.close(answered, true);
    }),
    command("holdfast.showHeldChange", async (hold: string) => {
      const change = changeOf(hold);
      if (!change) throw new Error(gone);
      const side = (fragment: string): vscode.Uri =>
        vscode.Uri.file(change.path).with({ scheme: heldScheme, query: hold, fragment });
      await openDiff(side("before"), side("after"), `${files.label(change.path)} (proposed)`);
    }),
  ];
}

/** The focus stays where it is, so that whatever the user is typing cannot land in a file. */
async function openDiff(left: vscode.Uri, right: vscode.Uri, title: string): Promise<void> {
  await vscode.commands.executeCommand("vscode.diff", left, right, forTree(title), { preserveFocus: true });
}
