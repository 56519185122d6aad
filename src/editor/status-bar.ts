import * as vscode from "vscode";
import type { Workspace } from "../app/workspace";
import { describeTeamProblem } from "../core/team-wording";
import { count } from "../core/text";
import type { OpenChat } from "./chat/open-chat";
import type { HeldCalls } from "./held-calls";
import { forTooltip } from "./neutral";
import { command, listen, reviewOffer, tell, warn } from "./wiring";

/** Notifications hide themselves. These items stay for as long as something needs a person. */
export function showStatus(
  { holds: approvals, ledger, config, team }: Workspace,
  open: OpenChat,
  heldCalls: HeldCalls,
): vscode.Disposable[] {
  const running = createItem("running", "Holdfast is working", "holdfast.openChat");
  const held = createItem("held", "Review the calls that Holdfast holds", "holdfast.reviewHolds");
  const unknown = createItem("unknown", "Settle outcomes in the Holdfast ledger", "holdfast.ledger.focus");
  const faulty = createItem(
    "configuration",
    "Nothing runs until this is mended",
    "workbench.actions.view.problems",
  );
  const cutOff = createItem("team", "", "holdfast.explainTeamLedger");
  const warning = new vscode.ThemeColor("statusBarItem.warningBackground");
  const error = new vscode.ThemeColor("statusBarItem.errorBackground");
  held.backgroundColor = warning;
  unknown.backgroundColor = faulty.backgroundColor = error;

  function update(): void {
    const holds = heldCalls.all.length;
    const isWorking = open.running.size > 0 && approvals.pending().length === 0;
    const unsettled = ledger.unsettled().length;
    const others = open.running.size > 1 ? ` (${open.running.size} chats)` : "";
    display(running, isWorking, "loading~spin", `Holdfast${others}`);
    running.command = open.chat.isRunningHere ? "holdfast.openChat" : "holdfast.showHistory";
    display(held, holds > 0, "shield", `${count(holds, "call")} held`);
    display(unknown, unsettled > 0, "question", count(unsettled, "unknown outcome"));
    display(faulty, config.inThisTurn().policy.fault !== undefined, "error", "Holdfast configuration");
    const problem = describeTeamProblem(team.status());
    const { state, awaitsAcceptance } = team.status() ?? {};
    cutOff.tooltip = forTooltip(problem ?? "");
    cutOff.backgroundColor = awaitsAcceptance ? warning : error;
    display(
      cutOff,
      problem !== undefined,
      awaitsAcceptance ? "lock" : "debug-disconnect",
      `Team ledger ${awaitsAcceptance ? "awaits acceptance" : state}`,
    );
  }

  function explainTeam(): void {
    const problem = describeTeamProblem(team.status());
    if (!problem) return tell("The team's ledger is in order again.");
    const meanwhile = `${problem} Reads go on, but no worker's write is sent.`;
    // Without a button, VS Code shows only a notification's first line.
    if (team.status()?.state === "unreachable")
      warn(`${meanwhile} Holdfast keeps trying.`, {
        title: "Try Now",
        run: () => team.load().then(explainTeam),
      });
    else warn(meanwhile, reviewOffer);
  }

  update();
  const sources = [
    config.changed,
    approvals.changed,
    heldCalls.changed,
    ledger.changed,
    open.runningChanged,
    open.replaced,
  ];
  return [
    running,
    held,
    unknown,
    faulty,
    cutOff,
    command("holdfast.explainTeamLedger", explainTeam),
    ...sources.map((source) => listen(source, update)),
  ];
}

function createItem(id: string, purpose: string, command: string): vscode.StatusBarItem {
  const item = vscode.window.createStatusBarItem(id, vscode.StatusBarAlignment.Left);
  return Object.assign(item, { name: `Holdfast (${id})`, tooltip: purpose, command });
}

function display(item: vscode.StatusBarItem, visible: boolean, icon: string, text: string): void {
  item.text = `$(${icon}) ${text}`;
  if (visible) item.show();
  else item.hide();
}
