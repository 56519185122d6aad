import { UsageError } from "../core/errors";
import type { LedgerEntry } from "../core/ledger";
import { oneLine, showJson } from "../core/text";
import type { Diagnostic } from "../workspace/editor";
import type { Direction, Reversal, RunName } from "../workspace/undo/changes";
import type { Review } from "../workspace/undo/review";
import type { Chat, Workspace } from "./workspace";

export type { Diagnostic, Direction, Review, RunName };

const editingTools = ["edit_file", "write_file"];
const namedInFull = 10;

export interface UndoReport extends Reversal {
  run: string;
  /** The run's commands and workers' writes, which stay done. */
  irreversible: Pick<LedgerEntry, "id" | "tool" | "args" | "outcome">[];
}

/** The latest run that changed a file with the file tools. */
export function latestEditingRun({ harness: { ledger }, files }: Workspace): RunName | undefined {
  ledger.refresh();
  const edits = ledger.entries().filter(({ tool }) => editingTools.includes(tool));
  return edits.map(runOf).findLast((run) => files.changes.paths(run).length > 0);
}

export function runOf({ run, chat }: LedgerEntry): RunName {
  return { id: run, chat };
}

/** Takes back a run's edits, and tells its model. With no direction, a run that is already undone is redone. */
export async function undoRun(
  workspace: Workspace,
  run: RunName,
  direction?: Direction,
): Promise<UndoReport> {
  const chat = chatOf(workspace, run);
  if (chat && !chat.view.runs.at(-1)?.ending)
    throw new UsageError("That chat is still running. Stop it first.");
  const reversal = await workspace.files.changes.reverse(run, direction);
  workspace.harness.ledger.refresh();
  const irreversible = workspace.harness.ledger
    .entries()
    .filter(
      (entry) => entry.run === run.id && entry.outcome !== "not-run" && !editingTools.includes(entry.tool),
    )
    .map(({ id, tool, args, outcome }) => ({ id, tool, args, outcome }));
  const report = { ...reversal, run: run.id, irreversible };
  if (report.restored.length > 0) {
    tell(workspace, run, report.restored, describeUndo(workspace, report, namedInFull).join("\n"));
  }
  return report;
}

export async function revertHunks(
  workspace: Workspace,
  run: RunName,
  path: string,
  hunks: string[],
): Promise<void> {
  await workspace.files.changes.revert(run, path, hunks);
  tell(workspace, run, [path], `Reverted by the user: changes to ${workspace.files.label(path)}.`);
}

/** Sentences that suit the user and the model alike. */
export function describeUndo({ files }: Workspace, report: UndoReport, limit = Infinity): string[] {
  const { direction, restored, conflicts, irreversible } = report;
  const list = (names: string[]): string =>
    names.slice(0, limit).join(", ") + (names.length > limit ? ` and ${names.length - limit} more` : "");
  const done = direction === "undo" ? "Undone" : "Redone";
  const sentences = conflicts.map(
    ({ path, reason }) => `Conflict: ${files.label(path)} was left as it is. ${reason}`,
  );
  if (restored.length > 0) {
    sentences.unshift(
      `${done} by the user: the edits to ${list(restored.map((path) => files.label(path)))}.`,
    );
  }
  if (sentences.length === 0) sentences.push(`There are no edits to ${direction}.`);
  if (direction === "undo" && irreversible.length > 0) {
    sentences.push(`Cannot be undone: ${list(irreversible.map(describeWrite))}.`);
  }
  return sentences;
}

function describeWrite({ tool, args }: Pick<LedgerEntry, "tool" | "args">): string {
  return `${tool} ${oneLine(showJson(tool === "shell" ? args.command : args), 120)}`;
}

/** A call made by hand on the command line has no chat. */
function chatOf({ chats }: Workspace, run: RunName): Chat | undefined {
  const chat = chats.open(run.chat);
  chat.refresh();
  return chat.view.runs.some(({ id }) => id === run.id) ? chat : undefined;
}

/** Also brings the chat's line counts for these files up to date. */
function tell(workspace: Workspace, run: RunName, paths: string[], text: string): void {
  const { files } = workspace;
  const counted = paths.map((path) => ({
    path,
    label: files.label(path),
    ...files.changes.review(run, path).lines,
  }));
  try {
    chatOf(workspace, run)?.tell(run.id, text, counted);
  } catch (error) {
    // The chat is running. Its model finds out when it next reads or edits the file.
    if (!(error instanceof UsageError)) throw error;
  }
}
