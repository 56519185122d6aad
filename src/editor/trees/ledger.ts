import * as vscode from "vscode";
import type { Workspace } from "../../app/workspace";
import {
  describeAllowance,
  describeDamage,
  describeOrigin,
  describeUndone,
  type LedgerEntry,
} from "../../core/ledger";
import { count, oneLine, showJson } from "../../core/text";
import type { OpenChat } from "../chat/open-chat";
import type { Documents } from "../documents";
import { forPicker } from "../neutral";
import { undoWriteCommands } from "../undo-writes";
import { command, listen, showTime } from "../wiring";
import { Tree, type Icon, type TreeRow } from "./tree";

const pageSize = 100;

const icons: Record<LedgerEntry["outcome"], Icon> = {
  unknown: { name: "question", color: "list.errorForeground" },
  running: { name: "loading~spin" },
  done: { name: "check", color: "testing.iconPassed" },
  failed: { name: "close", color: "list.warningForeground" },
  "not-run": { name: "circle-slash" },
};

const undoneIcons = {
  begun: { name: "discard", color: "list.warningForeground" },
  wholly: { name: "discard" },
};

export function showLedger(workspace: Workspace, open: OpenChat, documents: Documents): vscode.Disposable[] {
  const { ledger, ledgerNotes, otherLedgers, holds, writes, config } = workspace;
  let shown = pageSize;

  function rows(): TreeRow[] {
    const unknown = ledger.unsettled();
    const entries = ledger.entries();
    const recent = entries.slice(-shown).filter(({ outcome }) => outcome !== "unknown");
    const hidden = entries.length - unknown.length - recent.length;
    const more: TreeRow = {
      id: "more",
      label: "Show older writes",
      description: `${hidden.toLocaleString("en")} more`,
      icon: { name: "ellipsis" },
      click: { command: "holdfast.showOlderWrites" },
    };
    const { results } = ledgerNotes.read();
    const listed = [...recent, ...unknown]
      .reverse()
      .map((entry) => entryRow(entry, describeRun(entry, open), results.get(entry.id), writes.whyNot(entry)));
    const damaged: TreeRow = {
      id: "damage",
      label: "The ledger is damaged",
      description: "keyed writes are held until you acknowledge it",
      icon: { name: "warning", color: "list.errorForeground" },
      click: { command: "holdfast.acknowledgeDamage" },
    };
    return [
      ...(ledger.damage(otherLedgers.damage()).length > 0 ? [damaged] : []),
      ...listed,
      ...(hidden > 0 ? [more] : []),
    ];
  }

  const tree = new Tree("holdfast.ledger", rows);

  function update(): void {
    const value = ledger.unsettled().length;
    tree.view.badge = value > 0 ? { value, tooltip: count(value, "unknown outcome") } : undefined;
    tree.refresh();
  }

  function showEntry(id: string): Promise<void> {
    const result = ledgerNotes.read().results.get(id);
    return documents.show(`Write ${id}.json`, showJson({ ...ledger.get(id), result }, 2));
  }

  async function askWhatHappened(id: string): Promise<void> {
    // The harmless choice comes first, since Enter picks it.
    const choices = [
      { label: "Show the call in full", act: () => showEntry(id) },
      { label: "It happened", act: () => ledger.settle(id, "done") },
      { label: "It did not", act: () => ledger.settle(id, "not-run") },
    ];
    const title = forPicker(`Did this call to ${ledger.get(id)?.tool} take effect?`);
    const choice = await vscode.window.showQuickPick(choices, { title });
    await choice?.act();
  }

  async function acknowledgeDamage(): Promise<void> {
    const damage = ledger.damage(otherLedgers.damage());
    const detail = `${describeDamage(damage)} Once you acknowledge this, they count as new, and may be sent a second time. So first check with the systems that they reach.`;
    const choice = await vscode.window.showWarningMessage(
      "Acknowledge the damage?",
      { modal: true, detail },
      "Acknowledge",
    );
    if (choice) await ledger.acknowledge(damage);
  }

  update();
  return [
    tree,
    ...undoWriteCommands(workspace, open),
    listen(ledger.changed, update),
    // Whether a write can be undone depends on the guards that are accepted.
    listen(config.changed, update),
    // Damage to another workspace's ledger is found only when it causes a call to be held.
    listen(holds.changed, () => otherLedgers.damage().length > 0 && update()),
    command("holdfast.settleDone", ({ id }: TreeRow) => ledger.settle(id, "done")),
    command("holdfast.settleNotRun", ({ id }: TreeRow) => ledger.settle(id, "not-run")),
    command("holdfast.acknowledgeDamage", acknowledgeDamage),
    command("holdfast.openWrite", showEntry),
    command("holdfast.settleWrite", askWhatHappened),
    command("holdfast.showOlderWrites", () => {
      shown += pageSize;
      update();
    }),
  ];
}

function entryRow(entry: LedgerEntry, run: string, result: string | undefined, whyNotUndo?: string): TreeRow {
  const { id, tool, outcome, settledAt, undone, kept } = entry;
  const isUnknown = outcome === "unknown";
  const canSettle = isUnknown || (settledAt !== undefined && !undone);
  const ended = settledAt === undefined ? outcome : `settled as ${outcome}`;
  const state = undone ? describeUndone(undone) : ended;
  const facts = [showTime(entry.at), describeAllowance(entry), run];
  const origin = describeOrigin(entry);
  const more = [
    origin && `from ${origin}`,
    entry.request && `Request: ${entry.request}`,
    result && `Result: ${result}`,
    kept && whyNotUndo && undone !== "wholly" && `Cannot be undone. ${whyNotUndo}`,
  ];
  const args = showJson(entry.args);
  return {
    id,
    label: isUnknown ? `Unknown: ${tool}` : tool,
    description: [isUnknown ? "did it happen?" : state, ...facts, args].join(" · "),
    tooltip: [`${tool}: ${state}`, ...facts, ...more.filter(Boolean), args].join("\n"),
    icon: undone ? undoneIcons[undone] : icons[outcome],
    menu: isUnknown ? "unknown" : whyNotUndo ? undefined : "undoable",
    click: { command: canSettle ? "holdfast.settleWrite" : "holdfast.openWrite", arguments: [id] },
  };
}

/** An entry of format 1 has no request, which is then quoted only from the open chat. */
function describeRun(entry: LedgerEntry, { chat }: OpenChat): string {
  const run = entry.chat === chat.id ? chat.view.runs.findLast(({ id }) => id === entry.run) : undefined;
  const request = entry.request ?? run?.text;
  return request ? `run “${oneLine(request, 40)}”` : `run ${entry.run}`;
}
