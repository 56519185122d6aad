import * as vscode from "vscode";
import type { Emitter } from "../core/emitter";
import { errorMessage } from "../core/text";
import { forNotification } from "./neutral";

export function listen<Value>(emitter: Emitter<Value>, listener: (value: Value) => void): vscode.Disposable {
  return new vscode.Disposable(emitter.on(listener));
}

/** VS Code would show a command's error itself, with any link in it live. */
export function command<Args extends unknown[]>(
  id: string,
  run: (...args: Args) => unknown,
): vscode.Disposable {
  return vscode.commands.registerCommand(id, async (...args: Args) => {
    try {
      await run(...args);
    } catch (error) {
      showError(error);
    }
  });
}

export function showError(error: unknown): void {
  void vscode.window.showErrorMessage(forNotification(errorMessage(error)));
}
