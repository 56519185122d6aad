import * as vscode from "vscode";
import { digest } from "../system/ids";

const scheme = "holdfast";

/** Opens text in a read-only editor, without writing it to a file. */
export class Documents implements vscode.Disposable {
  readonly #texts = new Map<string, string>();
  readonly #provider = vscode.workspace.registerTextDocumentContentProvider(scheme, {
    provideTextDocumentContent: ({ query }) =>
      this.#texts.get(query) ?? "The window has been reloaded. Open this again from its Holdfast view.",
  });

  async show(name: string, text: string): Promise<void> {
    const query = digest(text);
    this.#texts.set(query, text);
    await vscode.window.showTextDocument(vscode.Uri.from({ scheme, path: `/${name}`, query }));
  }

  dispose(): void {
    this.#provider.dispose();
  }
}
