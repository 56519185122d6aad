import * as vscode from "vscode";
import { resolveSettings, type ModelAddress } from "../app/model-settings";
import { Emitter } from "../core/emitter";
import { defaultModel, efforts, type ModelSettings, type Provider } from "../core/model";
import { digest } from "../system/ids";
import type { ModelStatus } from "../webview/protocol";
import { forNotification } from "./neutral";
import { showError } from "./wiring";

const providers: Provider[] = ["anthropic", "openai", "vscode"];

type SettingName = "provider" | "baseUrl" | "model" | "effort";

/** Which model to ask, where, and with what key. */
export class ModelAccess implements vscode.Disposable {
  readonly changed = new Emitter();
  status: ModelStatus = { provider: "anthropic", address: "" };
  readonly #secrets: vscode.SecretStorage;
  readonly #listeners: vscode.Disposable;
  #checked?: { settings: string; connection: ModelStatus["connection"] };

  constructor(secrets: vscode.SecretStorage) {
    this.#secrets = secrets;
    const update = (): void => void this.#updateStatus().catch(showError);
    this.#listeners = vscode.Disposable.from(
      secrets.onDidChange(update),
      vscode.workspace.onDidChangeConfiguration(
        (change) => change.affectsConfiguration("holdfast") && update(),
      ),
    );
    update();
  }

  async settings(): Promise<ModelSettings> {
    const { provider, baseUrl, environmentKey } = chosenAddress();
    const model = setting("model") ?? (provider === "anthropic" ? defaultModel : undefined);
    const effort = efforts.find((each) => each === setting("effort"));
    const stored = baseUrl ? await this.#secrets.get(secretName(baseUrl)) : undefined;
    return { provider, model, effort, baseUrl, apiKey: stored ?? environmentKey };
  }

  /** An undefined value removes the setting. */
  async save(values: Partial<Record<SettingName, string | undefined>>): Promise<void> {
    for (const [name, value] of Object.entries(values)) {
      const configuration = vscode.workspace.getConfiguration("holdfast");
      // Where the workspace names the model, a choice saved for the user would have no effect.
      const isTheUsers = name !== "model" || configuration.inspect(name)?.workspaceValue === undefined;
      await configuration.update(name, value, isTheUsers);
    }
  }

  /** What a check of these settings found. It is shown only for as long as they stay the same. */
  async noteConnection(settings: ModelSettings, connection: ModelStatus["connection"]): Promise<void> {
    this.#checked = { settings: digest(settings), connection };
    await this.#updateStatus();
  }

  async hasKeyFor({ baseUrl, environmentKey }: ModelAddress): Promise<boolean> {
    return (environmentKey ?? (await this.#secrets.get(secretName(baseUrl)))) !== undefined;
  }

  /** False if the user backs out. */
  async askForKey({ baseUrl } = chosenAddress(), whenEmpty = "to remove it"): Promise<boolean> {
    if (!baseUrl)
      throw new Error('A key belongs to an address, and none is set. Run "Holdfast: Choose Provider".');
    const entered = await vscode.window.showInputBox({
      title: "Holdfast: Set API Key",
      prompt: forNotification(
        `Kept in secret storage and sent only to ${baseUrl}. Leave empty ${whenEmpty}.`,
      ),
      placeHolder: "API key",
      password: true,
      ignoreFocusOut: true,
      validateInput: (key) =>
        /^[!-~]*$/.test(key.trim()) ? undefined : "A key has no spaces or special characters in it.",
    });
    const key = entered?.trim();
    if (key === undefined) return false;
    await (key ? this.#secrets.store(secretName(baseUrl), key) : this.#secrets.delete(secretName(baseUrl)));
    vscode.window.setStatusBarMessage(`$(key) ${key ? "API key saved" : "No API key is stored"}`, 5000);
    return true;
  }

  dispose(): void {
    this.#listeners.dispose();
  }

  async #updateStatus(): Promise<void> {
    const settings = await this.settings();
    const { provider = "anthropic", baseUrl: address = "", model: name, effort } = settings;
    const connection = this.#checked?.settings === digest(settings) ? this.#checked.connection : undefined;
    this.status = { provider, address, name, effort, lacks: whatLacks(settings), connection };
    this.changed.fire();
  }
}

export function chosenAddress(): ModelAddress {
  const provider = providers.find((each) => each === setting("provider"));
  return resolveSettings({ provider, baseUrl: setting("baseUrl") }, process.env);
}

function whatLacks({ provider, baseUrl, model, apiKey }: ModelSettings): ModelStatus["lacks"] {
  if (provider === "openai") return !baseUrl ? "address" : !model ? "model" : undefined;
  // A compatible server with models of its own may need no key.
  return provider === "anthropic" && !apiKey && model?.startsWith("claude-") ? "key" : undefined;
}

function setting(name: SettingName): string | undefined {
  const value = vscode.workspace.getConfiguration("holdfast").get(name);
  return (typeof value === "string" && value.trim()) || undefined;
}

function secretName(baseUrl: string): string {
  return `api-key ${baseUrl}`;
}
