import { UsageError } from "../core/errors";
import type { LedgerEntry } from "../core/ledger";
import { listFirst } from "../core/text";
import type { ChangedFile } from "../core/view";
import { isWorkers } from "../harness/entries";
import { digest } from "../system/ids";
import type { Diagnostic } from "../workspace/options";
import {
  maxListedFiles,
  undoFolderName,
  type ChangesToReview,
  type Direction,
  type ReversalOptions,
  type Reversal,
  type RunName,
} from "../workspace/undo/changes";
import type { ReviewHunk, Rewrites } from "../workspace/undo/review";
import { describeLeft, nameWrites } from "./undo-writes";
import type { Chat, Workspace } from "./workspace";

export type { Diagnostic, Direction, ReversalOptions, ChangesToReview, ReviewHunk, Rewrites, RunName };

const editingTools = ["edit_file", "write_file"];
const namedInFull = 10;
const onceSaved = "The disk does not change until the unsaved text is saved.";

/** So that a long ledger need rarely be read whole. */
const latestLookedAtFirst = 200;

type ReportedWrite = Pick<LedgerEntry, "id" | "tool" | "args" | "outcome">;

export interface UndoReport extends Reversal {
  run: string;
  /** Workers' writes that no guard can undo, and commands that may have done more than change the workspace's files. */
  irreversible: ReportedWrite[];
  /** The writes that a guard can undo. That takes a review, so `Workspace.writes` does it. */
  undoable: ReportedWrite[];
  /** Those of the irreversible that a guard had kept a way back for, with the reason. */
  blocked: { write: ReportedWrite; why: string }[];
}

/** The latest run that changed a file, with the file tools or a command, in a way that `counts`. */
export function latestEditingRun(
  { harness: { ledger }, files }: Workspace,
  counts = (run: RunName, path: string): boolean => files.changes.summary(run, path).state !== "regenerated",
): RunName | undefined {
  ledger.refresh();
  const among = (ofFiles: number): RunName | undefined => {
    // Before these there are gaps between the entries that are loaded.
    const latest = ledger
      .entries({ ofFiles })
      .filter((entry) => !isWorkers(entry))
      .slice(-ofFiles)
      .filter(({ tool }) => tool === "shell" || editingTools.includes(tool));
    const runs = new Map(latest.reverse().map((entry) => [entry.run, runOf(entry)]));
    return [...runs.values()].find((run) => files.changes.paths(run).some((path) => counts(run, path)));
  };
  return among(latestLookedAtFirst) ?? among(Infinity);
}

/** The protected files and folders that commands made, each with the latest run that did. */
export function setAside({ harness: { ledger }, files }: Workspace): Map<string, RunName> {
  ledger.refresh();
  const commands = ledger.entries({ ofFiles: Infinity }).filter(({ tool }) => tool === "shell");
  const runs = new Map(commands.map((entry) => [entry.run, runOf(entry)]));
  return new Map(
    [...runs.values()].flatMap((run) => files.changes.setAside(run).map((path) => [path, run] as const)),
  );
}

/** Forgets a finished call or script of the command line, but not what Undo needs to take it back. */
export function endErrand({ errands }: Workspace, chat: Chat): void {
  errands.delete(chat.id, undoFolderName);
}

export function runOf({ run, chat }: LedgerEntry): RunName {
  return { id: run, chat };
}

/**
 * Takes back a run's edits or puts them back, and tells its model. With no direction, a run that is already
 * undone is redone.
 */
export async function undoRun(
  workspace: Workspace,
  run: RunName,
  direction?: Direction,
  options?: ReversalOptions,
): Promise<UndoReport> {
  const chat = chatOf(workspace, run);
  // A revert can be made during the run, so it can be redone then too.
  if (direction !== "redo" && chat && !chat.view.runs.at(-1)?.ending)
    throw new UsageError("That chat is still running. Stop it first.");
  const { changes, commands, workerCode } = workspace.files;
  await commands.catchUp();
  const paths = options?.only ? [options.only.path] : changes.paths(run);
  const reversal = await workerCode.restoring(paths, () => changes.reverse(run, direction, options));
  workspace.harness.ledger.refresh();
  const covered = changes.coveredCalls(run);
  const isCovered = ({ tool, call, args, authority }: LedgerEntry): boolean => {
    if (tool !== "shell") return tool === "job" || editingTools.includes(tool);
    const isContained = covered.has(call)
      ? covered.get(call) && args.access === "workspace"
      : authority.by === "reversible";
    return isContained === true && !(Array.isArray(args.hosts) && args.hosts.length > 0);
  };
  const plan = workspace.writes.plan(run.id);
  const withWayBack = new Set([...plan.writes, ...plan.undone]);
  workspace.writes.tellChats(plan.undone.map(({ id }) => id));
  const irreversible = workspace.harness.ledger
    .ofRun(run.id)
    .filter((entry) => entry.outcome !== "not-run" && !isCovered(entry))
    .filter((entry) => !withWayBack.has(entry))
    .map(toReported);
  const blocked = plan.left.flatMap(({ write, why }) =>
    write.kept ? { write: toReported(write), why } : [],
  );
  const report = { ...reversal, run: run.id, irreversible, undoable: plan.writes.map(toReported), blocked };
  const files = recounted(workspace, run, changes.paths(run));
  const isDone = report.restored.length + report.unsaved.length > 0;
  chat?.tell(run.id, isDone ? describeUndo(workspace, report, namedInFull).join("\n") : undefined, files);
  return report;
}

/** Reverts hunks and tells the model. Resolves to what it was told. */
export async function revertHunks(
  workspace: Workspace,
  run: RunName,
  path: string,
  ids: string[],
  rewrites?: Rewrites,
): Promise<string> {
  const { changes, workerCode } = workspace.files;
  const hunks = await workerCode.restoring([path], () => changes.revert(run, path, ids, rewrites));
  const label = workspace.files.label(path);
  if (hunks.length === 0) return `Nothing is left to revert in ${label}.`;
  // Lines are named and never quoted, since the file may be a secret one.
  const lines = hunks.map(({ newStart }) => String(newStart + 1));
  const where = `at line${lines.length > 1 ? "s" : ""} ${listFirst(lines, namedInFull)}`;
  const sentences = [`Reverted by the user: changes to ${label} ${where}.`];
  if (changes.review(run, path).lines.unsaved) sentences.push(onceSaved);
  const text = sentences.join(" ");
  chatOf(workspace, run)?.tell(run.id, text, recounted(workspace, run, [path]));
  return text;
}

/** Brings the chat's account of these files up to date, after somebody else has changed them. */
export function recount(workspace: Workspace, run: RunName, paths: string[]): void {
  chatOf(workspace, run)?.tell(run.id, undefined, recounted(workspace, run, paths));
}

/** Sentences that suit the user and the model alike. */
export function describeUndo({ files }: Workspace, report: UndoReport, limit = Infinity): string[] {
  const { direction, restored, unsaved, conflicts, apart, regenerated, otherBranch, undoable, blocked } =
    report;
  const explained = new Set(blocked.map(({ write }) => write.id));
  const irreversible = report.irreversible.filter(({ id }) => !explained.has(id));
  if (otherBranch)
    return [
      `Nothing was ${direction === "undo" ? "undone" : "redone"}: that run began on ${otherBranch.was}, and you are now on ${otherBranch.is}.`,
    ];
  const named = (paths: string[]): string => listFirst(files.labels(paths), limit);
  const edits = (paths: string[]): string => `the edits to ${named(paths)}`;
  const done = direction === "undo" ? "Undone" : "Redone";
  const sentences: string[] = [];
  if (restored.length > 0) sentences.push(`${done} by the user: ${edits(restored)}.`);
  if (unsaved.length > 0) sentences.push(`${done} only in the editor: ${edits(unsaved)}. ${onceSaved}`);
  for (const { path, reason } of conflicts.slice(0, limit))
    sentences.push(`Conflict: ${files.label(path)} was left as it is. ${reason}`);
  if (conflicts.length > limit) sentences.push(`So were ${conflicts.length - limit} more.`);
  const isAboutWrites = direction === "undo" && undoable.length + blocked.length > 0;
  if (sentences.length === 0 && !isAboutWrites) sentences.push(`There are no edits to ${direction}.`);
  if (apart.length > 0) sentences.push(`Left, since the changes may be somebody else's: ${named(apart)}.`);
  if (regenerated.length > 0)
    sentences.push(`Changed by commands and not saved, so install or build again: ${named(regenerated)}.`);
  if (direction === "undo" && irreversible.length > 0) {
    const beyond = irreversible.some(({ tool }) => tool === "shell") ? ", beyond the workspace's files" : "";
    sentences.push(`Cannot be undone${beyond}: ${nameWrites(irreversible, limit)}.`);
  }
  if (direction === "undo") sentences.push(...describeLeft(blocked, limit));
  return sentences;
}

function toReported({ id, tool, args, outcome }: LedgerEntry): ReportedWrite {
  return { id, tool, args, outcome };
}

/** A call made by hand on the command line has no chat. */
function chatOf({ chats }: Workspace, run: RunName): Chat | undefined {
  const chat = chats.open(run.chat);
  chat.refresh();
  return chat.view.runs.some(({ id }) => id === run.id) ? chat : undefined;
}

/** The files whose line counts in the chat are out of date. */
function recounted(workspace: Workspace, run: RunName, paths: string[]): ChangedFile[] {
  const { files } = workspace;
  const shown = chatOf(workspace, run)?.view.runs.find(({ id }) => id === run.id)?.files ?? [];
  const known = new Set(shown.map(digest));
  const listed = new Set(shown.map(({ path }) => path));
  const unlisted = files.changes.listed(
    run,
    paths.filter((path) => !listed.has(path)),
  );
  const some = [
    ...paths.filter((path) => listed.has(path)),
    ...unlisted.slice(0, Math.max(0, maxListedFiles - listed.size)),
  ];
  const labels = files.labels(some);
  const counted = some.map((path, at) => ({
    path,
    label: labels[at] ?? path,
    ...files.changes.summary(run, path),
  }));
  return counted.filter((file) => !known.has(digest(file)));
}
