// The Workers tree: each worker with its state, its tools and what can be done with it.
import type * as vscode from "vscode";
import type { Workspace } from "../../app/workspace";
import { count } from "../../core/text";
import type { Effect } from "../../core/tool";
import type { WorkerStatus } from "../../core/worker";
import { digest } from "../../system/ids";
import { Tree, type Icon, type TreeRow } from "../trees/tree";
import { listen } from "../wiring";
import { forSharing } from "./sharing";

/** What a command learns when it is run from a row's menu. */
export interface WorkerRow extends TreeRow {
  worker: string;
  /** The worker's own name for the tool. */
  tool?: string;
}

interface Look {
  state: string;
  icon: Icon;
  click?: string;
}

const warning = "list.warningForeground";

const stateLooks: Record<WorkerStatus["state"], Omit<Look, "state">> = {
  waiting: { icon: { name: "lock", color: warning }, click: "holdfast.reviewConfiguration" },
  starting: { icon: { name: "loading~spin" } },
  connected: { icon: { name: "circle-filled", color: "testing.iconPassed" } },
  down: { icon: { name: "error", color: "list.errorForeground" }, click: "holdfast.showWorkerLog" },
};

const recoveredLook: Omit<Look, "state"> = { icon: { name: "warning", color: warning } };

/** A worker in one of these states is down but not broken, so its row shows what to do and no error. */
const stepLooks: Partial<Record<Ability, Look>> = {
  canEnable: { state: "disabled", icon: { name: "circle-slash", color: "disabledForeground" } },
  needsInput: {
    state: "needs a value",
    icon: { name: "key", color: warning },
    click: "holdfast.enterInputs",
  },
  needsSignIn: {
    state: "needs sign-in",
    icon: { name: "account", color: warning },
    click: "holdfast.signIn",
  },
};

export const effectIcons: Record<Effect, string> = {
  read: "eye",
  reversible: "discard",
  irreversible: "shield",
};

export function showWorkers(workspace: Workspace): vscode.Disposable[] {
  const { workers, config } = workspace;
  const tree = new Tree("holdfast.workers", () => {
    const hide = (text: string): string => forSharing(workspace, text);
    return workers.statuses().map(({ reason, lastError, ...rest }) => {
      const status = { ...rest, reason: reason && hide(reason), lastError: lastError && hide(lastError) };
      return workerRow(status, abilitiesOf(workspace, status));
    });
  });
  let shownInputs = digest(config.workerInputs());
  // A refresh can swallow a click on a row's button, so the tree refreshes only if the inputs changed.
  function followInputs(): void {
    const before = shownInputs;
    shownInputs = digest(config.workerInputs());
    if (shownInputs !== before) tree.refresh();
  }
  return [tree, listen(workers.changed, () => tree.refresh()), listen(config.changed, followInputs)];
}

function workerRow(status: WorkerStatus, abilities: Ability[]): WorkerRow {
  const { name, description, state, reason } = status;
  const step = abilities.map((ability) => stepLooks[ability]).find(Boolean);
  const hasRecovered = state === "connected" && status.crashes !== undefined;
  const { icon, click } = step ?? (hasRecovered ? recoveredLook : stateLooks[state]);
  return {
    id: name,
    worker: name,
    label: name,
    description: step?.state ?? describeState(status),
    tooltip: [name, description, reason ?? (hasRecovered && status.lastError)].filter(Boolean).join("\n"),
    icon,
    menu: abilities.join(" "),
    click: click ? { command: click, arguments: [{ worker: name }] } : undefined,
    children: [...lastErrorRows(status), ...toolRows(status), ...leftOutRows(status)],
  };
}

function describeState({ state, reason, tools, crashes, leftOut = [] }: WorkerStatus): string {
  if (state === "waiting" && reason) return reason.replace(/^Waiting/, "waiting");
  const details =
    state === "connected"
      ? [count(tools.length, "tool"), leftOut.length > 0 && `${leftOut.length} left out`]
      : [reason];
  const crashed = crashes && `crashed ${crashes === 1 ? "once" : count(crashes, "time")}`;
  return [state, crashed, ...details].filter(Boolean).join(" · ");
}

function lastErrorRows({ name, state, lastError }: WorkerStatus): TreeRow[] {
  if (state !== "connected" || !lastError) return [];
  const click = { command: "holdfast.showWorkerLog", arguments: [{ worker: name }] };
  const texts = { label: "Last error", description: lastError, tooltip: lastError };
  return [{ id: `${name}\nlast error`, ...texts, icon: { name: "history" }, click }];
}

function toolRows({ name, tools }: WorkerStatus): WorkerRow[] {
  return tools.map((tool) => ({
    id: `${name}\n${tool.name}`,
    worker: name,
    tool: tool.ownName,
    label: tool.ownName,
    description: tool.effect,
    tooltip: `${tool.name} (${tool.effect})\n${tool.description}`,
    icon: { name: effectIcons[tool.effect] },
    menu: "tool",
  }));
}

function leftOutRows({ name, leftOut = [] }: WorkerStatus): TreeRow[] {
  return leftOut.map((tool, index) => ({
    id: `${name}\nleft out ${index}`,
    label: tool.name,
    description: `left out · ${tool.reason}`,
    tooltip: tool.reason,
    icon: { name: "warning", color: warning },
  }));
}

/** The menus in package.json match these words. */
export type Ability =
  | "canRestart"
  | "canDisable"
  | "canEnable"
  | "canRemove"
  | "canSignIn"
  | "needsSignIn"
  | "hasInputs"
  | "needsInput"
  | "hasLog";

/** What can be done with a worker just now. The tree's menus and the palette's lists both follow this. */
export function abilitiesOf({ config }: Workspace, { name, remedy }: WorkerStatus): Ability[] {
  if (remedy === "enable") return ["canEnable", "canRemove", "hasLog"];
  const launch = config.current().workers.find((spec) => spec.name === name)?.launch;
  const inputs = config.workerInputs().filter(({ worker }) => worker === name);
  const headers = launch && "headers" in launch ? Object.keys(launch.headers) : undefined;
  const abilities: [Ability, boolean][] = [
    ["canRestart", launch?.transport !== "none"],
    ["canDisable", true],
    ["canRemove", true],
    ["canSignIn", headers?.every((header) => header.toLowerCase() !== "authorization") ?? false],
    ["needsSignIn", remedy === "sign-in"],
    ["hasInputs", inputs.length > 0],
    ["needsInput", inputs.some(({ isSet }) => !isSet)],
    ["hasLog", true],
  ];
  return abilities.filter(([, applies]) => applies).map(([ability]) => ability);
}
