// `holdfast ledger undo ID`
import { endErrand } from "../app/undo";
import { describeLeft, nameWrites, type UndoPlan } from "../app/undo-writes";
import type { Chat, Workspace } from "../app/workspace";
import { UsageError } from "../core/errors";
import { count, oneLine } from "../core/text";
import { undoWritesTool } from "../core/undoing";
import { callsOf } from "../core/view";
import { attend } from "./attend";
import type { Flags } from "./command";
import { exitStatus, print, printJson, report } from "./output";

const namedInFull = 10;

export async function undoWrites(workspace: Workspace, id: string, flags: Flags): Promise<number> {
  const { ledger, writes, holds } = workspace;
  const { fault } = workspace.config.current().policy;
  if (fault) throw new UsageError(fault);
  await workspace.team.load({ ids: [id] });
  const before = writes.plan(id);
  if (!ledger.get(id) && ledger.ofRun(id).length === 0)
    throw new UsageError(
      `The ledger has no entry or run "${oneLine(id, 100)}". "holdfast ledger" lists them.`,
    );
  let status: number = exitStatus.finished;
  if (before.writes.length > 0) {
    const chat = parkedErrand(workspace, before) ?? workspace.errands.create();
    ({ status } = await attend(workspace, chat, flags, () => writes.undo(chat, before)));
    // While answers wait for the next attempt, so must the clock that goes with them.
    if (!holds.hasAnyOf(chat.id)) endErrand(workspace, chat);
  }
  const after = writes.plan(id);
  const wanted = new Set(before.writes.map((write) => write.id));
  const undone = after.undone.filter((write) => wanted.has(write.id));
  if (flags.json) {
    const left = after.left.map(({ write, why }) => ({ id: write.id, why }));
    const [ids, remaining] = [after.undone, after.writes].map((some) => some.map((write) => write.id));
    printJson({ type: "undo-ended", undone: ids, remaining, left });
  } else {
    const earlier = after.undone.length - undone.length;
    const sentences = [
      ...(undone.length > 0 ? [`Undone: ${nameWrites(undone, namedInFull)}.`] : []),
      ...(earlier > 0 ? [`Undone before: ${count(earlier, "write")}.`] : []),
      ...describeLeft(after.left, namedInFull),
    ];
    if (sentences.length > 0) print(sentences.join("\n"));
  }
  if (after.writes.length > 0) {
    report(`${count(after.writes.length, "write")} not undone. To carry on: holdfast ledger undo ${id}`);
    return status || exitStatus.failed;
  }
  if (after.undone.length + after.left.length === 0)
    report(`That run made no worker's write. "holdfast undo ${id}" undoes its changes to files.`);
  const isIncomplete =
    after.undone.length === 0 || after.left.some(({ write }) => write.kept && write.outcome !== "failed");
  return status || (isIncomplete ? exitStatus.failed : exitStatus.finished);
}

function parkedErrand({ errands }: Workspace, { writes }: UndoPlan): Chat | undefined {
  const ids = String(writes.map(({ id }) => id));
  return [...errands.recent()].find(({ view }) => {
    const run = view.runs.at(-1);
    const [call] = run?.ending ? callsOf(run) : [];
    return call?.tool === undoWritesTool && String(call.args.writes) === ids;
  });
}
