import type * as vscode from "vscode";
import type { Workspace } from "../../app/workspace";
import { count } from "../../core/text";
import type { Effect } from "../../core/tool";
import type { WorkerStatus } from "../../core/worker";
import { listen } from "../wiring";
import { Tree, type Icon, type Row } from "./tree";

const stateIcons: Record<WorkerStatus["state"], Icon> = {
  waiting: { name: "lock", color: "list.warningForeground" },
  starting: { name: "loading~spin" },
  connected: { name: "circle-filled", color: "testing.iconPassed" },
  down: { name: "error", color: "list.errorForeground" },
};

const effectIcons: Record<Effect, Icon> = {
  read: { name: "eye" },
  reversible: { name: "discard" },
  irreversible: { name: "shield" },
};

export function showWorkers({ workers }: Workspace): vscode.Disposable[] {
  const tree = new Tree("holdfast.workers", () => workers.statuses().map(workerRow));
  return [tree, listen(workers.changed, () => tree.refresh())];
}

function workerRow({ name, description, state, reason, lastError, tools, leftOut = [] }: WorkerStatus): Row {
  const detail = state === "connected" ? count(tools.length, "tool") : reason;
  const offered = tools.map((tool): Row => ({
    id: `${name}\n${tool.name}`,
    label: tool.name,
    description: tool.effect,
    tooltip: tool.description || tool.name,
    icon: effectIcons[tool.effect],
  }));
  const unusable = leftOut.map((tool, index): Row => ({
    id: `${name}\nleft out ${index}`,
    label: tool.name,
    description: `left out · ${tool.reason}`,
    tooltip: tool.reason,
    icon: { name: "warning", color: "list.warningForeground" },
  }));
  return {
    id: name,
    label: name,
    description: [state, detail].filter(Boolean).join(" · "),
    tooltip: [name, description, reason ?? (lastError && `Last error: ${lastError}`)]
      .filter(Boolean)
      .join("\n"),
    icon: stateIcons[state],
    click: state === "waiting" ? { command: "holdfast.reviewConfiguration" } : undefined,
    children: [...offered, ...unusable],
  };
}
