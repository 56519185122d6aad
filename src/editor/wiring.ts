// The small helpers that every part of the editor uses: listeners, commands and notifications.
import * as vscode from "vscode";
import type { Emitter } from "../core/emitter";
import { errorMessage } from "../core/text";
import { forNotification } from "./neutral";

export function listen<Value>(emitter: Emitter<Value>, listener: (value: Value) => void): vscode.Disposable {
  return new vscode.Disposable(emitter.on(listener));
}

/** Shows the command's error as plain text. VS Code would make any link in it clickable. */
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

/** A button on a notification. */
export interface Offer {
  title: string;
  run(): unknown;
}

export const reviewOffer: Offer = {
  title: "Review Configuration",
  run: () => vscode.commands.executeCommand("holdfast.reviewConfiguration"),
};

/** Does not wait for an answer, since a notification that nobody answers never resolves. */
export function tell(message: string, ...offers: Offer[]): void {
  runChosenOffer(vscode.window.showInformationMessage(forNotification(message), ...offers));
}

export function warn(message: string, ...offers: Offer[]): void {
  runChosenOffer(vscode.window.showWarningMessage(forNotification(message), ...offers));
}

/** Shows a progress notification while `work` runs. Its Cancel button aborts `stop`. */
export async function withCancelButton<Value>(
  title: string,
  stop: AbortController,
  work: () => Promise<Value>,
): Promise<Value> {
  const options = { location: vscode.ProgressLocation.Notification, title, cancellable: true };
  return vscode.window.withProgress(options, (_progress, token) => {
    token.onCancellationRequested(() => stop.abort());
    return work();
  });
}

export function openOffer(file: string): Offer {
  return { title: "Open Configuration", run: () => vscode.window.showTextDocument(vscode.Uri.file(file)) };
}

function runChosenOffer(choice: PromiseLike<Offer | undefined>): void {
  Promise.resolve(choice)
    .then((offer) => offer?.run())
    .catch(showError);
}

/** Made on first use, since a process's first one loads the calendars. */
let timeFormat: Intl.DateTimeFormat | undefined;

export function showTime(at: number): string {
  timeFormat ??= new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
  return timeFormat.format(at);
}
