import * as vscode from "vscode";
import { forNotification } from "../neutral";
import { showError } from "../wiring";

export interface Offer {
  title: string;
  run(): unknown;
}

export const reviewOffer: Offer = {
  title: "Review Configuration",
  run: () => vscode.commands.executeCommand("holdfast.reviewConfiguration"),
};

/** Returns at once: a notification that nobody answers never resolves. */
export function tell(message: string, ...offers: Offer[]): void {
  follow(vscode.window.showInformationMessage(forNotification(message), ...offers));
}

export function warn(message: string, ...offers: Offer[]): void {
  follow(vscode.window.showWarningMessage(forNotification(message), ...offers));
}

export function openOffer(file: string): Offer {
  return { title: "Open Configuration", run: () => vscode.window.showTextDocument(vscode.Uri.file(file)) };
}

function follow(choice: PromiseLike<Offer | undefined>): void {
  Promise.resolve(choice)
    .then((offer) => offer?.run())
    .catch(showError);
}
