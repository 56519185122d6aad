// The commands "Add Worker" and "Import Workers".
import * as vscode from "vscode";
import type { Workspace } from "../../app/workspace";
import { awaitsAcceptance } from "../../core/policy";
import { count, errorMessage } from "../../core/text";
import { typeValue } from "../field-prompt";
import { forNotification, forPicker } from "../neutral";
import { openOffer, reviewOffer, tell, warn } from "../wiring";
import {
  describeStored,
  freeName,
  parseEntry,
  planImports,
  showCommandLine,
  suggestName,
  withSecretsAsInputs,
  type Import,
  type WorkerEntry,
} from "./definitions";

type ConfigScope = "user" | "workspace";

const faultsShown = 3;
const addTitle = "Holdfast: Add Worker";

export async function addWorker(workspace: Workspace): Promise<void> {
  const { config, workers } = workspace;
  const entry = await askForEntry();
  if (!entry) return;
  const name = await askForName(workspace, entry);
  if (!name) return;
  const scope = await askForScope(workspace, entry);
  if (!scope) return;

  const taken = config.workerInputs().map(({ id }) => id);
  const worker = withSecretsAsInputs({ name, entry }, taken);
  await config.addWorkers(scope, [worker]);
  // A worker of this name may have been disabled, and then removed.
  if (workers.statuses().some((status) => status.name === name && status.remedy === "enable"))
    await workers.setDisabled(name, false);
  await vscode.commands.executeCommand("holdfast.workers.focus");
  const hasToWait = config
    .acceptance()
    .items.some(({ loadedBy, change }) =>
      loadedBy ? loadedBy.includes(name) : scope === "workspace" && change !== "unchanged",
    );
  if (hasToWait)
    warn(`"${name}" is added, and starts once you accept the other changes that wait with it.`, reviewOffer);
  else tell(`Added the worker "${name}".${describeStored([worker])}`, openOffer(config.files[scope]));
}

async function askForEntry(): Promise<WorkerEntry | undefined> {
  const prompt = "The command that starts an MCP server, or the address of one.";
  const placeHolder = "npx -y some-mcp-server   or   https://example.com/mcp";
  const answer = await typeValue({ title: addTitle, prompt, placeHolder }, (typed) => {
    try {
      return { value: parseEntry(typed) };
    } catch (error) {
      return { fault: forNotification(errorMessage(error)) };
    }
  });
  return answer?.value;
}

async function askForName({ workers }: Workspace, entry: WorkerEntry): Promise<string | undefined> {
  const taken = workers.statuses().map(({ name }) => name);
  const prompt = "A name for the worker. Its tools are called NAME__TOOL.";
  const value = freeName(suggestName(entry), taken);
  const answer = await typeValue({ title: addTitle, prompt, value }, (typed) => {
    const name = typed.trim();
    if (taken.includes(name)) return { fault: "Another worker has this name." };
    const isValid = /^[a-z\d][\w-]{0,39}$/i.test(name);
    return isValid ? { value: name } : { fault: "Use up to 40 letters, digits, - and _." };
  });
  return answer?.value;
}

async function askForScope(
  { config: { files } }: Workspace,
  { command }: WorkerEntry,
): Promise<ConfigScope | undefined> {
  if (!vscode.workspace.workspaceFolders?.length || !vscode.workspace.isTrusted) return "user";
  const choices: (vscode.QuickPickItem & { scope: ConfigScope })[] = [
    {
      scope: "workspace",
      label: "This workspace",
      description: forPicker(vscode.workspace.asRelativePath(files.workspace)),
      detail: `Shared with whoever has the repository.${command ? " It starts in the workspace's folder." : ""}`,
    },
    {
      scope: "user",
      label: "All my workspaces",
      description: forPicker(files.user),
      detail: `Yours alone.${command ? " It starts outside the workspace, so its files need full paths." : ""}`,
    },
  ];
  const options = { title: addTitle, placeHolder: "Where should it be available?", ignoreFocusOut: true };
  return (await vscode.window.showQuickPick(choices, options))?.scope;
}

/** `editorFolder` is the editor's `User` folder, or its profile's. */
export async function importWorkers({ config, workers }: Workspace, editorFolder: string): Promise<void> {
  const { workers: found, faults } = await config.importable(editorFolder);
  if (faults.length > 0)
    warn(
      ["Some servers are skipped.", ...faults.slice(0, faultsShown)].join(" ") +
        (faults.length > faultsShown ? ` And ${faults.length - faultsShown} more.` : ""),
    );
  const imports = planImports(found, {
    names: workers.statuses().map(({ name }) => name),
    inputIds: config.workerInputs().map(({ id }) => id),
  });
  if (imports.length === 0)
    return tell(
      "Found no further MCP servers in the settings of VS Code, Claude Code, Claude Desktop, Cursor, Cline, Copilot or Codex.",
    );

  const chosen = await vscode.window.showQuickPick(imports.map(toItem), {
    title: "Holdfast: Import Workers",
    prompt: "They will start in all your workspaces, unless marked. Auto-approvals are not imported.",
    placeHolder: "Choose the servers to import",
    canPickMany: true,
    matchOnDescription: true,
    ignoreFocusOut: true,
  });
  if (!chosen?.length) return;
  const taken = [...config.workerInputs(), ...imports.flatMap(({ inputs = [] }) => inputs)].map(
    ({ id }) => id,
  );
  const added = chosen.map(({ worker }) => {
    const safe = withSecretsAsInputs(worker, taken);
    taken.push(...(safe.inputs ?? []).map(({ id }) => id));
    return safe;
  });
  const scopes = chosen.map(({ worker }): ConfigScope => (worker.isForWorkspace ? "workspace" : "user"));
  for (const scope of new Set(scopes))
    await config.addWorkers(
      scope,
      added.filter((_, at) => scopes[at] === scope),
    );
  await vscode.commands.executeCommand("holdfast.workers.focus");
  const imported = `Imported ${count(chosen.length, "worker")}.${describeStored(added)}`;
  if (!scopes.includes("workspace")) return tell(imported, openOffer(config.files.user));
  const shared = `${imported} Those for this workspace only are in .holdfast/config.json. Read it before you commit it.`;
  if (awaitsAcceptance(config.acceptance()))
    warn(`${shared} They start once you accept the other changes that wait.`, reviewOffer);
  else tell(shared, openOffer(config.files.workspace));
}

function toItem(worker: Import): vscode.QuickPickItem & { worker: Import } {
  const { name, formerName, sources, isForWorkspace, leftOut = [] } = worker;
  const facts = [
    `from ${sources.join(", ")}`,
    isForWorkspace && "this workspace only",
    leftOut.length > 0 && `without ${leftOut.join(" or ")}`,
    formerName && `renamed, since another is called ${formerName}`,
  ];
  return {
    worker,
    label: forPicker(name),
    description: forPicker(facts.filter(Boolean).join(" · ")),
    detail: forPicker(describeLaunch(withSecretsAsInputs(worker, []).entry)),
  };
}

/** Variables and headers show by name alone, since their values are often keys. */
function describeLaunch(entry: WorkerEntry): string {
  const given = Object.keys({ ...entry.env, ...entry.headers });
  const launch = (entry.url ?? showCommandLine(entry)).replace(/'?\$\{input:[\w-]+\}'?/g, "***");
  return `${entry.url ? "Connects to" : "Runs"} ${launch}${given.length > 0 ? ` with ${given.join(", ")}` : ""}`;
}
