import * as vscode from "vscode";
import { Emitter } from "../core/emitter";
import { defaultModel, type ModelSettings } from "../core/model";
import { chooseAddress, type ModelAddress } from "./model-address";
import { forNotification } from "./neutral";

/** Which model to ask, where, and with what key. */
export class ModelAccess implements vscode.Disposable {
  readonly changed = new Emitter();
  readonly #secrets: vscode.SecretStorage;
  readonly #listeners: vscode.Disposable;

  constructor(secrets: vscode.SecretStorage) {
    this.#secrets = secrets;
    this.#listeners = vscode.Disposable.from(
      secrets.onDidChange(() => this.changed.fire()),
      vscode.workspace.onDidChangeConfiguration((change) => {
        if (change.affectsConfiguration("holdfast")) this.changed.fire();
      }),
    );
  }

  get model(): string {
    return setting("model")?.trim() || defaultModel;
  }

  async settings(): Promise<ModelSettings> {
    const { baseUrl, environmentKey } = address();
    const stored = await this.#secrets.get(secretName(baseUrl));
    return { model: this.model, baseUrl, apiKey: stored ?? environmentKey };
  }

  async askForKey(): Promise<void> {
    const { baseUrl } = address();
    const entered = await vscode.window.showInputBox({
      title: "Holdfast: Set API Key",
      prompt: forNotification(
        `Kept in secret storage and sent only to ${baseUrl}. Leave empty to remove it.`,
      ),
      placeHolder: "API key",
      password: true,
      ignoreFocusOut: true,
      validateInput: (key) =>
        /^[!-~]*$/.test(key.trim()) ? undefined : "A key has no spaces or special characters in it.",
    });
    const key = entered?.trim();
    if (key === undefined) return;
    await (key ? this.#secrets.store(secretName(baseUrl), key) : this.#secrets.delete(secretName(baseUrl)));
    vscode.window.setStatusBarMessage(`$(key) API key ${key ? "saved" : "removed"}`, 5000);
  }

  dispose(): void {
    this.#listeners.dispose();
  }
}

function setting(name: "model" | "baseUrl"): string | undefined {
  const value = vscode.workspace.getConfiguration("holdfast").get(name);
  return typeof value === "string" ? value : undefined;
}

function address(): ModelAddress {
  return chooseAddress(setting("baseUrl"), process.env);
}

function secretName(baseUrl: string): string {
  return `api-key ${baseUrl}`;
}
