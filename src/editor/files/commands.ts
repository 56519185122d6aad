import { basename } from "node:path";
import * as vscode from "vscode";
import {
  describeUndo,
  latestEditingRun,
  recount,
  revertHunks,
  undoRun,
  type Direction,
  type ReversalOptions,
  type Rewrites,
  type RunName,
} from "../../app/undo";
import type { Workspace } from "../../app/workspace";
import { oneLine } from "../../core/text";
import { toUndoer } from "../../core/undoing";
import { BatchTimer } from "../../system/waiting";
import type { OpenChat } from "../chat/open-chat";
import { command, listen, showError, tell, warn, type Offer } from "../wiring";
import { ReviewDiff, showHeldChanges, type ChosenHunks, type ReviewedFile } from "./diffs";
import { pathOf, type EditorFiles } from "./editor-files";

const namedInNotification = 3;

/** The commands with which a person looks at edits, keeps them or takes them back. */
export function reviewChanges(
  workspace: Workspace,
  open: OpenChat,
  editor: EditorFiles,
): vscode.Disposable[] {
  const { changes } = workspace.files;
  const diff = new ReviewDiff(workspace);
  /** The run of each Undo and Revert that has not been redone, oldest first. */
  const takenBack: RunName[] = [];

  async function reverse(
    direction: Direction,
    run = latestEditingRun(workspace),
    options?: ReversalOptions,
    withWrites = false,
  ): Promise<void> {
    if (!run) return tell("No run has changed a file yet.");
    const report = await undoRun(workspace, run, direction, options);
    if (report.otherBranch) {
      if (await askAboutBranch(direction, report.otherBranch))
        await reverse(direction, run, { ...options, isOnAnyBranch: true }, withWrites);
      return;
    }
    await diff.refresh(run);
    const [conflict] = report.conflicts;
    const isDone = report.restored.length + report.unsaved.length > 0;
    const place = takenBack.findLastIndex(({ id }) => id === run.id);
    if (direction === "undo" && isDone) takenBack.push(run);
    if (direction === "redo" && (isDone || !conflict) && place >= 0) takenBack.splice(place, 1);
    // Redoing a revert in one file shows in its diff, so it needs no notification.
    if (options?.only && isDone && !conflict) return;
    const offers: Offer[] = [];
    const undoWrites = async (): Promise<void> => {
      await vscode.commands.executeCommand("holdfast.undoWrite", run, true);
    };
    const hasWrites = direction === "undo" && report.undoable.length > 0;
    if (direction === "undo") {
      if (hasWrites && !withWrites) offers.push({ title: "Undo Its Writes Too", run: undoWrites });
      if (conflict)
        offers.push({ title: "Show Conflict", run: () => diff.open({ run, path: conflict.path }) });
      if (isDone) offers.push({ title: "Redo", run: () => reverse("redo", run) });
    } else if (conflict && !options?.isForced) {
      const only = options?.only ?? { path: conflict.path };
      offers.push({
        title: "Redo Beside My Text",
        run: () => reverse("redo", run, { only, isForced: true }),
      });
    }
    const told = toUndoer(describeUndo(workspace, report, namedInNotification).join(" "));
    if (told || offers.length > 0) (conflict ? warn : tell)(told || "There are no edits to undo.", ...offers);
    if (hasWrites && withWrites) await undoWrites();
  }

  async function keep({ run, path, hunks }: ChosenHunks): Promise<void> {
    const ids = hunks.map(({ id }) => id);
    await changes.keep(run, path, ids);
    recount(workspace, run, [path]);
    await diff.refresh(run);
  }

  /** What is set aside or listed apart needs a decision of its own. */
  async function keepAll(run: RunName): Promise<void> {
    const paths = changes.paths(run).filter((path) => changes.hasWork(run, path));
    try {
      for (const path of paths) {
        const ids = changes.review(run, path).hunks.map(({ id }) => id);
        if (ids.length > 0) await changes.keep(run, path, ids);
      }
    } finally {
      recount(workspace, run, changes.paths(run));
      await diff.refresh(run);
    }
  }

  async function revert({ run, path, hunks }: ChosenHunks): Promise<void> {
    if (hunks.length === 0) return tell("Nothing is left to revert in this file.");
    if (changes.summary(run, path).state === "aside")
      return tell("This is not in the workspace, and stays out unless you keep it.");
    const isRewritten = hunks.some((hunk) => hunk.isRewritten);
    const rewrites = isRewritten ? await askAboutRewrites() : undefined;
    if (isRewritten && !rewrites) return;
    const ids = hunks.map(({ id }) => id);
    const told = await revertHunks(workspace, run, path, ids, rewrites);
    takenBack.push(run);
    await diff.refresh(run);
    // While the diff stays open, it offers Redo in the hunk's place.
    const { hunks: left, redoable } = changes.review(run, path);
    const only = { path, action: redoable.at(-1)?.action };
    if (left.length === 0) tell(toUndoer(told), { title: "Redo", run: () => reverse("redo", run, { only }) });
  }

  return [
    ...showHeldChanges(workspace),
    ...followEditedFiles(workspace),
    ...followUsersChanges(workspace),
    ...diff.register(),
    editor.followUser(),
    listen(open.runningChanged, () => open.running.size === 0 && void editor.closeOwnTabs().catch(showError)),
    command("holdfast.openChange", (chat: string, id: string, path: string) =>
      diff.open({ run: { id, chat }, path }),
    ),
    command("holdfast.undoRun", async (chat?: string, id?: string, ticked?: string[]) => {
      await workspace.files.commands.catchUp();
      const run = namedRun(chat, id) ?? latestEditingRun(workspace, (...file) => changes.hasWork(...file));
      await reverse("undo", run, { ticked }, id !== undefined);
    }),
    command("holdfast.redoRun", (chat?: string, id?: string) =>
      reverse("redo", namedRun(chat, id) ?? takenBack.at(-1)),
    ),
    command("holdfast.keepRun", (chat: string, id: string) => keepAll({ id, chat })),
    command("holdfast.redoRevert", ({ run, path }: ReviewedFile, action: number) =>
      reverse("redo", run, { only: { path, action } }),
    ),
    ...Object.entries({ keep, revert }).flatMap(([name, decide]) => {
      const decideOn = (choice?: ChosenHunks): Promise<void> | undefined => choice && decide(choice);
      return [
        command(`holdfast.${name}File`, () => decideOn(diff.choose("File"))),
        command(`holdfast.${name}Hunk`, (subject?: ReviewedFile, id?: string) =>
          decideOn(diff.choose("Hunk", subject, id)),
        ),
      ];
    }),
  ];
}

async function askAboutRewrites(): Promise<Rewrites | undefined> {
  const detail =
    "Holdfast's lines go, and the original ones come back. Your lines can stay beside them. Redo takes either choice back.";
  const answer = await vscode.window.showWarningMessage(
    "You have rewritten some of Holdfast's lines. Revert your lines too?",
    { modal: true, detail },
    { title: "Keep My Lines", rewrites: "keep" as const },
    { title: "Revert Mine Too", rewrites: "revert" as const },
  );
  return answer?.rewrites;
}

async function askAboutBranch(
  direction: Direction,
  { was, is }: { was: string; is: string },
): Promise<boolean> {
  const action = direction === "undo" ? "Undo" : "Redo";
  const detail = `That run began on ${oneLine(was, 100)}, and you are now on ${oneLine(is, 100)}. ${action} changes the files that are here now.`;
  const answer = await vscode.window.showWarningMessage(
    "The branch has changed.",
    { modal: true, detail },
    `${action} Here`,
  );
  return answer !== undefined;
}

/** Tells Undo what the user does to files in the editor, so that a running command is not held to have done it. */
function followUsersChanges(workspace: Workspace): vscode.Disposable[] {
  const { commands } = workspace.files;
  const pathsOf = (uris: readonly vscode.Uri[]): string[] => uris.flatMap((uri) => pathOf(uri) ?? []);
  const bothOf = (files: vscode.FileRenameEvent["files"]): vscode.Uri[] =>
    files.flatMap(({ oldUri, newUri }) => [oldUri, newUri]);
  // A fault here must not get in the way of a save. The next command meets it too, and reports it.
  const before = (uris: readonly vscode.Uri[]): Promise<void> =>
    commands.beforeUsersChange(pathsOf(uris)).catch(() => {});
  const after = (uris: readonly vscode.Uri[]): void =>
    void commands.afterUsersChange(pathsOf(uris)).catch(() => {});
  const events = vscode.workspace;
  return [
    events.onWillSaveTextDocument((event) => event.waitUntil(before([event.document.uri]))),
    events.onDidSaveTextDocument(({ uri }) => after([uri])),
    events.onWillSaveNotebookDocument((event) => event.waitUntil(before([event.notebook.uri]))),
    events.onDidSaveNotebookDocument(({ uri }) => after([uri])),
    ...[events.onWillCreateFiles, events.onWillDeleteFiles].map((on) =>
      on((event) => event.waitUntil(before(event.files))),
    ),
    ...[events.onDidCreateFiles, events.onDidDeleteFiles].map((on) => on(({ files }) => after(files))),
    events.onWillRenameFiles((event) => event.waitUntil(before(bothOf(event.files)))),
    events.onDidRenameFiles(({ files }) => after(bothOf(files))),
    new vscode.Disposable(
      commands.recorded.on(({ run, paths }) => {
        try {
          recount(workspace, run, paths);
        } catch {
          // The changes are on record. Undo brings the chat's list up to date, and reports this error.
        }
      }),
    ),
  ];
}

/** The Command Palette names no run. */
function namedRun(chat?: string, id?: string): RunName | undefined {
  return chat && id ? { id, chat } : undefined;
}

/** Saving, discarding and checking out each fire several events. */
const quietMs = 300;

/** Keeps the chat's list of edited files true when the user saves, discards or changes one of them. */
function followEditedFiles(workspace: Workspace): vscode.Disposable[] {
  const { changes } = workspace.files;
  /** By name alone, since finding the real path of every file that a build writes would be slow. */
  const touched = new Map<string, vscode.Uri[]>();
  let isFirst = true;
  const timer = new BatchTimer(quietMs, recountTouched);

  function recountTouched(): void {
    try {
      // After a reload no run is loaded. Looking up the latest one puts it in `changes.recent()`.
      if (isFirst) latestEditingRun(workspace);
      isFirst = false;
      for (const { run, paths } of changes.recent()) {
        const changed = paths.filter((path) =>
          touched.get(basename(path))?.some((uri) => pathOf(uri) === path),
        );
        if (changed.length > 0) recount(workspace, run, changed);
      }
    } catch {
      // A timer has nobody to report to. Undo and the diff hit the same error, and report it.
    }
    touched.clear();
  }

  function notice(uri: vscode.Uri): void {
    if (uri.scheme !== "file") return;
    const name = basename(uri.fsPath);
    const uris = touched.get(name) ?? [];
    uris.push(uri);
    touched.set(name, uris);
    timer.start();
  }

  const watcher = vscode.workspace.createFileSystemWatcher("**");
  return [
    watcher,
    ...[watcher.onDidChange, watcher.onDidCreate, watcher.onDidDelete].map((on) => on(notice)),
    vscode.workspace.onDidCloseTextDocument(({ uri }) => notice(uri)),
    vscode.workspace.onDidChangeTextDocument(({ document, reason }) => {
      // Typing changes no count on disk, but the editor's own Undo and Redo can bring edits back.
      if (!document.isDirty || reason !== undefined) notice(document.uri);
    }),
    new vscode.Disposable(() => timer.cancel()),
  ];
}
