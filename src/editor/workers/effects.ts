import * as vscode from "vscode";
import type { Workspace } from "../../app/workspace";
import { UsageError } from "../../core/errors";
import { matchesGlob } from "../../core/glob";
import { awaitsAcceptance } from "../../core/policy";
import type { Effect } from "../../core/tool";
import { forPicker } from "../neutral";
import { effectIcons } from "../trees/workers";
import { reviewOffer, warn } from "./notices";

interface ToolOfWorker {
  worker: string;
  /** The worker's own name for it. */
  tool: string;
}

/** Strictest first: that is what Enter picks, and the order in which matching globs win. */
const meanings: [Effect, string][] = [
  ["irreversible", "Each call waits for your approval, or for a rule that allows it."],
  ["reversible", "Runs without asking, and is recorded in the ledger. Only for what you can undo."],
  ["read", "Runs without asking or a record in the ledger. Only for what changes nothing."],
];

export async function pickTool({ workers }: Workspace): Promise<ToolOfWorker | undefined> {
  const choices = workers.statuses().flatMap(({ name: worker, tools }) =>
    tools.map(({ name, ownName, effect }) => ({
      worker,
      tool: ownName,
      label: forPicker(name),
      description: effect,
    })),
  );
  if (choices.length === 0) throw new UsageError("No connected worker has any tools.");
  return vscode.window.showQuickPick(choices, {
    title: "Holdfast: Set Tool Effect",
    placeHolder: "Which tool?",
  });
}

export async function setEffect(workspace: Workspace, target: ToolOfWorker): Promise<void> {
  const { worker, tool } = target;
  const before = effectOf(workspace, target);
  const choices = meanings.map(([effect, detail]) => ({
    effect,
    label: `$(${effectIcons[effect]}) ${effect}`,
    description: effect === before ? "current" : undefined,
    detail,
  }));
  const title = forPicker(`What does "${tool}" of the worker "${worker}" do?`);
  const choice = await vscode.window.showQuickPick(choices, { title, placeHolder: "Choose its effect" });
  if (!choice) return;
  await workspace.config.setEffect(worker, tool, choice.effect);
  reportOutcome(workspace, target, choice.effect);
}

function reportOutcome(workspace: Workspace, target: ToolOfWorker, wanted: Effect): void {
  const { config } = workspace;
  const { worker, tool } = target;
  const effect = effectOf(workspace, target) ?? wanted;
  if (effect === wanted)
    return void vscode.window.setStatusBarMessage(forPicker(`"${tool}" now counts as ${wanted}`), 5000);
  const caveat = `Saved, but "${tool}" counts as ${effect}`;
  const winner = config
    .current()
    .workers.find(({ name }) => name === worker)
    ?.effects.find((each) => each.effect === effect && each.glob !== tool && matchesGlob(each.glob, tool));
  if (!winner && awaitsAcceptance(config.acceptance()))
    return warn(`${caveat} until you accept the changes to this workspace's configuration.`, reviewOffer);
  warn(
    `${caveat}: "${winner?.glob ?? tool}" in the worker's "effects" is stricter, and the strictest wins.`,
    {
      title: "Open Configuration",
      run: () => vscode.commands.executeCommand("holdfast.openConfiguration"),
    },
  );
}

function effectOf({ workers }: Workspace, { worker, tool }: ToolOfWorker): Effect | undefined {
  const status = workers.statuses().find(({ name }) => name === worker);
  return status?.tools.find(({ ownName }) => ownName === tool)?.effect;
}
