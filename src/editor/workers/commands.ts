// The commands that act on a worker or on one of its tools.
import { dirname } from "node:path";
import * as vscode from "vscode";
import type { Workspace } from "../../app/workspace";
import { UsageError } from "../../core/errors";
import { matchesGlob } from "../../core/glob";
import { awaitsAcceptance } from "../../core/policy";
import { oneLine } from "../../core/text";
import type { Effect } from "../../core/tool";
import type { ChatParts } from "../chat/state";
import type { Documents } from "../documents";
import { forNotification, forPicker } from "../neutral";
import { command, listen, openOffer, reviewOffer, tell, warn, withCancelButton } from "../wiring";
import { addWorker, importWorkers } from "./add";
import { announceMissingInputs, enterInputs } from "./inputs";
import { followLogs, showWorkerLog } from "./log";
import { writeReport } from "./report";
import { forSharing } from "./sharing";
import { abilitiesOf, effectIcons, type Ability, type WorkerRow } from "./tree";

export function manageWorkers(
  { workspace, open, access }: ChatParts,
  documents: Documents,
  context: vscode.ExtensionContext,
): vscode.Disposable[] {
  const { workers } = workspace;
  // The editor keeps an extension's storage in User/globalStorage/ID.
  const editorFolder = dirname(dirname(context.globalStorageUri.fsPath));

  /** Run from a tree row, the command acts on that worker. Run from the palette, it asks for one. */
  function onWorker(
    id: string,
    needs: Ability,
    verb: string,
    run: (name: string) => unknown,
  ): vscode.Disposable {
    return command(id, async (row?: WorkerRow) => {
      const name = row?.worker ?? (await pickWorker(workspace, needs, verb));
      if (name !== undefined) await run(name);
    });
  }

  async function showLog(): Promise<void> {
    const { version } = context.extension.packageJSON as { version: string };
    // Settings that cannot be read may be the very bug to report.
    const model = await access.settings().catch(() => ({ model: "the settings could not be read" }));
    await documents.show("Holdfast.log", writeReport(workspace, version, model, open.chat.view.runs));
  }

  return [
    announceMissingInputs(workspace),
    announceCrashes(workspace),
    ...followLogs(workspace),
    command("holdfast.addWorker", () => addWorker(workspace)),
    command("holdfast.importWorkers", () => importWorkers(workspace, editorFolder)),
    command("holdfast.showLog", showLog),
    command("holdfast.setEffect", async (row?: WorkerRow) => {
      const target =
        row?.tool === undefined ? await pickTool(workspace) : { worker: row.worker, tool: row.tool };
      if (target) await setEffect(workspace, target);
    }),
    onWorker("holdfast.restartWorker", "canRestart", "restart", (name) => workers.restart(name)),
    onWorker("holdfast.disableWorker", "canDisable", "disable", (name) => workers.setDisabled(name, true)),
    onWorker("holdfast.enableWorker", "canEnable", "enable", (name) => workers.setDisabled(name, false)),
    onWorker("holdfast.removeWorker", "canRemove", "remove", (name) => removeWorker(workspace, name)),
    onWorker("holdfast.signIn", "canSignIn", "sign in to", (name) => signIn(workspace, name)),
    onWorker("holdfast.enterInputs", "hasInputs", "enter inputs for", (name) => enterInputs(workspace, name)),
    onWorker("holdfast.showWorkerLog", "hasLog", "show the log of", showWorkerLog),
  ];
}

/** Only a worker's first crash, since its row counts the rest. */
function announceCrashes({ workers }: Workspace): vscode.Disposable {
  let told = new Set<string>();
  return listen(workers.changed, () => {
    const crashed = workers.statuses().flatMap(({ name, crashes }) => (crashes ? name : []));
    for (const name of crashed.filter((each) => !told.has(each)))
      warn(`The worker "${name}" has crashed.`, { title: "Show Worker Log", run: () => showWorkerLog(name) });
    told = new Set(crashed);
  });
}

async function pickWorker(workspace: Workspace, needs: Ability, verb: string): Promise<string | undefined> {
  const choices = workspace.workers
    .statuses()
    .filter((status) => abilitiesOf(workspace, status).includes(needs))
    .map(({ name, state, remedy }) => ({
      name,
      label: forPicker(name),
      description: remedy === "enable" ? "disabled" : state,
    }));
  if (choices.length === 0) throw new UsageError(`There is no worker to ${verb}.`);
  return (await vscode.window.showQuickPick(choices, { placeHolder: `Choose the worker to ${verb}` }))?.name;
}

// Setting a tool's effect

interface ToolOfWorker {
  worker: string;
  /** The worker's own name for it. */
  tool: string;
}

/** The strictest comes first, so that Enter picks it. It also wins when several globs match. */
const meanings: [Effect, string][] = [
  ["irreversible", "Each call waits for your approval, or for a rule that allows it."],
  ["reversible", "Runs without asking, and is recorded in the ledger. Only for what you can undo."],
  ["read", "Runs without asking or a record in the ledger. Only for what changes nothing."],
];

async function pickTool({ workers }: Workspace): Promise<ToolOfWorker | undefined> {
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

async function setEffect(workspace: Workspace, target: ToolOfWorker): Promise<void> {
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

// Signing in

async function signIn(workspace: Workspace, worker: string): Promise<void> {
  const { workers } = workspace;
  const cancelled = new AbortController();
  const title = forNotification(`Finish signing in to "${worker}" in your browser.`);
  try {
    await withCancelButton(title, cancelled, () => workers.signIn(worker, cancelled.signal));
  } catch (error) {
    if (cancelled.signal.aborted) return;
    throw error;
  }
  const status = workers.statuses().find(({ name }) => name === worker);
  if (status?.state !== "down") return tell(`Signed in to "${worker}".`);
  warn(forSharing(workspace, `You signed in, but "${worker}" is still down. ${status.reason ?? ""}`));
}

/** The address comes from the worker, and any other scheme could start a program or run a command. */
export async function openUrl(url: string): Promise<void> {
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url))
    throw new UsageError("The worker's sign-in page is not an http or https address.");
  const page = new URL(url);
  await forwardReturnPort(page.searchParams.get("redirect_uri") ?? "");
  const href = await asSeenByBrowser(page);
  // VS Code opens a string as it is, but re-encodes a Uri's query, which spoils values that hold & or +.
  const isOpened = await vscode.env.openExternal(href as unknown as vscode.Uri);
  if (!isOpened) throw new UsageError("The sign-in page was not opened.");
}

/** Over SSH or in a container, the browser's loopback is not the one on which Holdfast listens. */
async function forwardReturnPort(returnAddress: string): Promise<void> {
  const isRemoteDesktop = vscode.env.remoteName && vscode.env.uiKind === vscode.UIKind.Desktop;
  if (isRemoteDesktop && /^http:\/\/(127\.0\.0\.1|localhost):/.test(returnAddress))
    await vscode.env.asExternalUri(vscode.Uri.parse(returnAddress));
}

/** An editor in a browser reaches loopback through its own proxy, and code-server drops the path on the way. */
async function asSeenByBrowser({ href, hostname, origin, pathname, search }: URL): Promise<string> {
  if (vscode.env.uiKind !== vscode.UIKind.Web || !["localhost", "127.0.0.1"].includes(hostname)) return href;
  const proxy = await vscode.env.asExternalUri(vscode.Uri.parse(origin));
  return proxy.toString(true).replace(/\/$/, "") + pathname + search;
}

async function removeWorker({ config, workers, grants }: Workspace, name: string): Promise<void> {
  const file = config.fileOfWorker(name);
  const place = vscode.workspace.asRelativePath(file);
  if (!Object.values(config.files).includes(file)) {
    const disable = { title: "Disable Worker", run: () => workers.setDisabled(name, true) };
    return tell(
      `"${name}" is defined in ${place}, which other programs read too. Remove it there, or disable it in Holdfast alone.`,
      disable,
      openOffer(file),
    );
  }
  const isShared = file === config.files.user;
  const reach = isShared ? ", which all your workspaces share" : "";
  const detail = `It is stopped and deleted from ${place}${reach}. Keys that you entered only for it are forgotten, and its grants are revoked. Rules and its writes in the ledger stay.`;
  const question = `Remove the worker "${oneLine(name, 100)}"?`;
  if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, "Remove"))) return;
  // First, since a worker that has gone cannot be removed again.
  await grants.revokeOfWorker(name, isShared);
  await config.removeWorker(name, file);
  if (!workers.statuses().some((status) => status.name === name)) return;
  if (awaitsAcceptance(config.acceptance()))
    return warn(
      `"${name}" is deleted from ${place}. Other changes to the configuration wait for you.`,
      reviewOffer,
    );
  const other = config.fileOfWorker(name);
  warn(
    `"${name}" is deleted from ${place}, but ${vscode.workspace.asRelativePath(other)} names it too.`,
    openOffer(other),
  );
}
