import { randomBytes } from "node:crypto";
import * as vscode from "vscode";
import { forHtml } from "../neutral";

/** The page can load its own script, style and font, and images that it was handed. Nothing else. */
export function chatPage(webview: vscode.Webview, assets: vscode.Uri): string {
  const nonce = randomBytes(16).toString("hex");
  const asset = (name: string): string => webview.asWebviewUri(vscode.Uri.joinPath(assets, name)).toString();
  const policy = [
    "default-src 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src 'nonce-${nonce}'`,
    `font-src ${webview.cspSource}`,
    "img-src data:",
    "base-uri 'none'",
    "form-action 'none'",
  ];
  return `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
    <meta http-equiv="X-DNS-Prefetch-Control" content="off">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>Holdfast chat</title>
    <link rel="stylesheet" nonce="${nonce}" href="${asset("webview.css")}">
    <script defer nonce="${nonce}" src="${asset("webview.js")}"></script>
  </head>
  <body></body>
</html>`;
}

export function failurePage(message: string): string {
  return `<!doctype html>
<html lang="en">
  <head><meta http-equiv="Content-Security-Policy" content="default-src 'none'"></head>
  <body><p role="alert">${forHtml(message)}</p><p>Once that is put right, reload the window.</p></body>
</html>`;
}
