import * as vscode from "vscode";
import { describeLeft } from "../../app/undo-writes";
import type { Workspace } from "../../app/workspace";
import { describeDamage, type LedgerEntry, type Settlement } from "../../core/ledger";
import { describeTeamProblem, nameTeamProblem, teamConnecting } from "../../core/team-wording";
import { count, shorten } from "../../core/text";
import { resultData } from "../../core/tool";
import { callsOf, type RunView } from "../../core/view";
import type { OpenChat } from "../chat/open-chat";
import { forPicker, forTree } from "../neutral";
import { command, listen, showError, showTime, tell, warn } from "../wiring";
import { ledgerPage, pageCommands, type ShownResult } from "./ledger-page";
import { describeState, ledgerRows, nameEach, type LedgerLookups } from "./ledger-rows";
import { Tree, type TreeRow } from "./tree";

const pageSize = 100;
/** How the results of some thousands of the latest writes began. An older one's is in its chat. */
const notesBytes = 2_000_000;
const namedInNotification = 3;

export function showLedger(workspace: Workspace, open: OpenChat): vscode.Disposable[] {
  const { ledger, ledgerNotes, otherLedgers, holds, writes, config, chats, team } = workspace;
  let shown = pageSize;
  /** What was last asked of the team's ledger, since it was connected. */
  let loaded: string | undefined;
  /** One tab serves for all writes. */
  let page: { panel: vscode.WebviewPanel; id: string; drawn?: string } | undefined;

  function lookUp(): LedgerLookups {
    const { results } = ledgerNotes.read(notesBytes);
    return {
      // An entry of format 1 has no request, which is then quoted only from the open chat.
      requestOf: (entry) => entry.request ?? (entry.chat === open.chat.id ? runOf(entry)?.text : undefined),
      resultOf: ({ id, result }) => results.get(id) ?? result,
      whyNotUndo: (entry) => writes.whyNot(entry),
      showTime,
      project: team.status()?.project,
      isPartial: team.status() !== undefined || !ledger.isWhole,
    };
  }

  function runOf({ chat, run, isRemote }: LedgerEntry): RunView | undefined {
    if (isRemote) return undefined;
    const known = chat === open.chat.id ? open.chat : chats.has(chat) ? chats.open(chat) : undefined;
    return known?.view.runs.findLast(({ id }) => id === run);
  }

  /** One more than is shown, which tells whether there are older ones. */
  function loadLatest(): void {
    const { project, state } = team.status() ?? {};
    const wanted = `${project} ${shown}`;
    if (state !== "connected" || wanted === loaded) return;
    loaded = wanted;
    team
      .load({ latest: shown + 1 })
      .then(update)
      .catch(showError);
  }

  function teamRows(): TreeRow[] {
    if (team.status()?.state === "connecting")
      return [{ id: "team", label: teamConnecting, icon: { name: "loading~spin" } }];
    const label = nameTeamProblem(team.status());
    if (!label) return [];
    return [
      {
        id: "team",
        label,
        description: "teammates' writes may be missing here",
        tooltip: describeTeamProblem(team.status()),
        icon: team.status()?.awaitsAcceptance
          ? { name: "lock", color: "list.warningForeground" }
          : { name: "debug-disconnect", color: "list.errorForeground" },
        click: { command: "holdfast.explainTeamLedger" },
      },
    ];
  }

  function rows(): TreeRow[] {
    loadLatest();
    const damaged: TreeRow = {
      id: "damage",
      label: "The ledger is damaged",
      description: "keyed writes are held until you acknowledge it",
      icon: { name: "warning", color: "list.errorForeground" },
      click: { command: "holdfast.acknowledgeDamage" },
    };
    return [
      ...teamRows(),
      ...(ledger.damage(otherLedgers.damage()).length > 0 ? [damaged] : []),
      ...ledgerRows(ledger.entries({ latest: shown + 1 }), shown, lookUp()),
    ];
  }

  const tree = new Tree("holdfast.ledger", rows);

  function update(): void {
    const value = ledger.unsettled().length;
    tree.view.badge = value > 0 ? { value, tooltip: count(value, "unknown outcome") } : undefined;
    const { state, project, login } = team.status() ?? {};
    if (state !== "connected") loaded = undefined;
    tree.view.description = project && forTree(`team ${project}${login ? `, as ${login}` : ""}`);
    tree.refresh();
    drawPage();
  }

  /** As its row names it, which depends on the writes beside it. */
  function nameOf(entry: LedgerEntry): string {
    const beside = entry.outcome === "unknown" ? ledger.unsettled() : ledger.ofRun(entry.run);
    return nameEach([entry, ...beside.slice(-pageSize)]).get(entry) ?? entry.tool;
  }

  /** From the chat, where secrets are masked. The ledger itself keeps only how a result began. */
  function resultOf(entry: LedgerEntry, lookups: LedgerLookups): ShownResult | undefined {
    const run = runOf(entry);
    const result = run && callsOf(run).find((call) => call.entry === entry.id)?.result;
    const text = result && resultData(result);
    // An excerpt's last line tells the model how to read on.
    if (text && result.stored) return { text: text.replace(/\n\[Characters .*$/, ""), isWhole: false };
    if (text) return { text, isWhole: !text.endsWith("…") };
    const start = lookups.resultOf(entry);
    return start ? { text: start, isWhole: !start.endsWith("…") } : undefined;
  }

  function drawPage(): void {
    const entry = page && ledger.get(page.id);
    if (!page || !entry) return;
    const lookups = lookUp();
    const isAnswered = entry.outcome !== "unknown" && entry.settledAt === undefined;
    const result = isAnswered ? resultOf(entry, lookups) : undefined;
    // Drawing it again would lose the reader's place.
    const drawn = JSON.stringify([entry.id, describeState(entry), lookups.whyNotUndo(entry), result]);
    if (drawn === page.drawn) return;
    page.drawn = drawn;
    const name = nameOf(entry);
    page.panel.title = shorten(name, 40);
    page.panel.webview.html = ledgerPage(entry, name, result, lookups);
  }

  function showEntry(id: string): void {
    page?.panel.reveal(undefined, true);
    page = { id, panel: page?.panel ?? createPanel() };
    drawPage();
  }

  function createPanel(): vscode.WebviewPanel {
    const where = { viewColumn: vscode.ViewColumn.Active, preserveFocus: true };
    const options = { enableCommandUris: pageCommands, enableFindWidget: true, localResourceRoots: [] };
    const panel = vscode.window.createWebviewPanel("holdfast.write", "Write", where, options);
    panel.onDidDispose(() => (page = undefined));
    return panel;
  }

  async function askWhatHappened(id: string): Promise<void> {
    const entry = ledger.get(id);
    if (!entry) return;
    // The harmless choice comes first, since Enter picks it.
    const choices: { label: string; outcome?: Settlement }[] = [
      { label: "Show the call in full" },
      { label: "It happened", outcome: "done" },
      { label: "It did not", outcome: "not-run" },
    ];
    const sent = `sent ${entry.isRemote ? `by ${entry.user} on ` : ""}${showTime(entry.at)}`;
    const choice = await vscode.window.showQuickPick(choices, {
      title: forPicker(nameOf(entry)),
      placeHolder: forPicker(`Did this call to ${entry.tool}, ${sent}, take effect?`),
    });
    if (choice?.outcome) await ledger.settle(id, choice.outcome);
    else if (choice) showEntry(id);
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
    new vscode.Disposable(() => page?.panel.dispose()),
    ...undoWriteCommands(workspace, open),
    listen(ledger.changed, update),
    // A result reaches the chat after its outcome has reached the ledger.
    listen(open.events, ({ type }) => type === "call-ended" && drawPage()),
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

/** The commands that undo workers' writes. The review shows in the open chat. */
function undoWriteCommands({ writes, ledger }: Workspace, open: OpenChat): vscode.Disposable[] {
  /** Takes an entry's id or a run's. */
  async function undo(id: string, isLeftTold = false): Promise<void> {
    const plan = writes.plan(id);
    if (plan.writes.length > 0) {
      await open.begin((chat) => writes.undo(chat, plan));
      await vscode.commands.executeCommand("holdfast.openChat");
    } else if (plan.left.length === 0) tell("That has been undone already.");
    if (plan.left.length > 0 && !isLeftTold) warn(describeLeft(plan.left, namedInNotification).join(" "));
  }

  return [
    command("holdfast.undoWrite", ({ id }: { id: string }, isLeftTold?: unknown) =>
      undo(id, isLeftTold === true),
    ),
    command("holdfast.undoWritesOfRun", ({ id }: { id: string }) => undo(ledger.get(id)?.run ?? id)),
  ];
}
