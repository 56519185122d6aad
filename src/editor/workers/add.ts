import * as vscode from "vscode";
import type { Workspace } from "../../app/workspace";
import { awaitsAcceptance, type NewWorker } from "../../core/policy";
import { errorMessage } from "../../core/text";
import { soundsSecret } from "../../core/worker";
import { forNotification, forPicker } from "../neutral";
import { parseEntry, suggestName, type Entry } from "./command-line";
import { freeName } from "./import-plan";
import type { MissingInputs } from "./missing-inputs";
import { openOffer, reviewOffer, tell, warn } from "./notices";

type Scope = "user" | "workspace";

const title = "Holdfast: Add Worker";

export async function addWorker(workspace: Workspace, missingInputs: MissingInputs): Promise<void> {
  const { config } = workspace;
  const entry = await askForEntry();
  if (!entry) return;
  const name = await askForName(workspace, entry);
  if (!name) return;
  const scope = await askForScope(workspace, entry);
  if (!scope) return;

  const { worker, secrets } = withSecretsAsInputs(name, entry);
  await missingInputs.quietDuring(async () => {
    await config.addWorkers(scope, [worker]);
    for (const input of config.workerInputs()) {
      const value = input.worker === name ? secrets.get(input.id) : undefined;
      if (value !== undefined) await config.inputs.set(input.key, value);
    }
  });
  await vscode.commands.executeCommand("holdfast.workers.focus");
  if (scope === "workspace" && awaitsAcceptance(config.acceptance()))
    warn(`"${name}" is added, and starts once you accept the other changes that wait with it.`, reviewOffer);
  else tell(`Added the worker "${name}".`, openOffer(config.files[scope]));
}

async function askForEntry(): Promise<Entry | undefined> {
  const line = await vscode.window.showInputBox({
    title,
    prompt: "The command that starts an MCP server, or the address of one.",
    placeHolder: "npx -y some-mcp-server   or   https://example.com/mcp",
    ignoreFocusOut: true,
    validateInput(typed) {
      try {
        return void parseEntry(typed);
      } catch (error) {
        return forNotification(errorMessage(error));
      }
    },
  });
  return line === undefined ? undefined : parseEntry(line);
}

async function askForName({ workers }: Workspace, entry: Entry): Promise<string | undefined> {
  const taken = workers.statuses().map(({ name }) => name);
  const name = await vscode.window.showInputBox({
    title,
    prompt: "A name for the worker. Its tools are called NAME__TOOL.",
    value: freeName(suggestName(entry), taken),
    ignoreFocusOut: true,
    validateInput(typed) {
      if (taken.includes(typed.trim())) return "Another worker has this name.";
      return /^[a-z\d][\w-]{0,39}$/i.test(typed.trim())
        ? undefined
        : "Use up to 40 letters, digits, - and _.";
    },
  });
  return name?.trim();
}

async function askForScope({ config: { files } }: Workspace, { command }: Entry): Promise<Scope | undefined> {
  if (!vscode.workspace.workspaceFolders?.length || !vscode.workspace.isTrusted) return "user";
  const choices: (vscode.QuickPickItem & { scope: Scope })[] = [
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
  const options = { title, placeHolder: "Where should it be available?", ignoreFocusOut: true };
  return (await vscode.window.showQuickPick(choices, options))?.scope;
}

/** A pasted `API_KEY=… npx …` must not put the key in a file that may be committed. */
function withSecretsAsInputs(
  name: string,
  entry: Entry,
): { worker: NewWorker; secrets: Map<string, string> } {
  const secrets = new Map<string, string>();
  const variables = Object.entries(entry.env ?? {}).map(([variable, value]): [string, string] => {
    if (!soundsSecret(variable) || value.includes("${")) return [variable, value];
    secrets.set(`${name}-${variable}`, value);
    return [variable, `\${input:${name}-${variable}}`];
  });
  const safe: Entry = { ...entry, env: entry.env && Object.fromEntries(variables) };
  const inputs = [...secrets.keys()].map((id) => ({ id, password: true }));
  return { worker: { name, entry: safe, inputs }, secrets };
}
