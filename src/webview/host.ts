// The page's only line to the extension.
import type { FromPage, Intent, ToPage } from "./protocol";

declare function acquireVsCodeApi(): { postMessage(message: FromPage): void };

const editor = acquireVsCodeApi();
const waiting = new Map<number, (error: string | undefined) => void>();
let requests = 0;

export function askForSnapshot(): void {
  editor.postMessage({ type: "ready" });
}

/** Resolves to the reason if the intent was refused. */
export function send(intent: Intent): Promise<string | undefined> {
  const request = ++requests;
  editor.postMessage({ type: "intent", request, intent });
  return new Promise((resolve) => waiting.set(request, resolve));
}

export function receive(listener: (message: Exclude<ToPage, { type: "handled" }>) => void): void {
  window.addEventListener("message", ({ data, origin }: MessageEvent<ToPage>) => {
    if (origin !== window.origin) return;
    if (data.type !== "handled") return listener(data);
    waiting.get(data.request)?.(data.error);
    waiting.delete(data.request);
  });
}
