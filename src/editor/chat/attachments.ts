// Turns what the user adds to a message into content for the model, or says why it cannot be added.
import { readFile, stat } from "node:fs/promises";
import { sep } from "node:path";
import * as vscode from "vscode";
import type { Workspace } from "../../app/workspace";
import { UsageError } from "../../core/errors";
import type { Attachment } from "../../core/events";
import type { Mention } from "../../core/mention";
import { count, errorMessage, oneLine } from "../../core/text";
import { resultText, type Content } from "../../core/tool";
import { orNothing } from "../../system/files";
import { fitImage } from "../../system/images";
import type { OfferedMention } from "../../webview/protocol";
import { EditorFiles } from "../files/editor-files";
import type { MessageDraft, Source } from "./state";

const mostCharacters = 100_000;
const mostMegabytes = 20;
const mostListed = 300;

/** Every way of adding something goes through here, so that all have the same limit and the same refusal. */
export async function readWithinLimit(
  label: string,
  read: () => Promise<Content[]> | Content[],
): Promise<Content[]> {
  try {
    const content = await read();
    const { length } = resultText({ content });
    if (length <= mostCharacters) return content;
    throw new Error(
      `It has ${count(length, "character")}, and the limit is ${mostCharacters.toLocaleString("en")}. Add a selection, or ask the model to read it.`,
    );
  } catch (error) {
    throw new UsageError(`${oneLine(label, 100)} cannot be attached. ${errorMessage(error)}`);
  }
}

export function readAttached(workspace: Workspace, sources: readonly Source[]): Promise<Attachment[]> {
  return Promise.all(
    sources.map(async (source) => ({
      label: source.label,
      content: source.mention ? await readMention(workspace, source.label, source.mention) : source.content,
      mention: source.mention,
    })),
  );
}

export function readMention(workspace: Workspace, label: string, mention: Mention): Promise<Content[]> {
  return readWithinLimit(label, async () => {
    switch (mention.kind) {
      case "file":
        return readWorkspaceFile(workspace, mention.path);
      case "untitled":
        return readUntitled(mention.name);
      case "folder":
        return listFolder(workspace, mention.path);
      case "problems":
        return listProblems(workspace);
      case "resource":
        return workspace.workers.readResource(mention.worker, mention.uri);
    }
  });
}

/** The file in the active editor, unless it is attached already or `@` would refuse it as secret or outside. */
export function offerOpenFile({ files }: Workspace, draft: MessageDraft): OfferedMention | undefined {
  const uri = vscode.window.activeTextEditor?.document.uri;
  if (uri?.scheme !== "file" && uri?.scheme !== "untitled") return undefined;
  const location = orNothing(() => files.locate(uri.fsPath));
  if (!location || location.readRisk) return undefined;
  const { label } = location;
  if (draft.attached.some((other) => other.label === label)) return undefined;
  return {
    label,
    mention: uri.scheme === "file" ? { kind: "file", path: label } : { kind: "untitled", name: uri.fsPath },
  };
}

export async function attachImage(draft: MessageDraft, name: string, base64: string): Promise<void> {
  draft.attach({
    label: name,
    content: await readWithinLimit(name, () => fitImage(Buffer.from(base64, "base64"))),
  });
}

export async function attachSelection({ files }: Workspace, draft: MessageDraft): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  if (!editor || editor.selection.isEmpty) throw new UsageError("Select some text in an editor first.");
  const { document, selection } = editor;
  const first = selection.start.line + 1;
  const last = selection.end.line + (selection.end.character > 0 ? 1 : 0);
  const label = `${files.label(document.uri.fsPath)}:${first}${last > first ? `-${last}` : ""}`;
  const content = await readWithinLimit(label, () => {
    if (files.isSecret(document.uri.fsPath))
      throw new Error(`That file usually holds secrets. If the model asks to read it, you can approve that.`);
    return asText(document.getText(selection));
  });
  draft.attach({ label, content });
}

async function readWorkspaceFile({ files }: Workspace, given: string): Promise<Content[]> {
  // A link with an innocent name can lead to a secret, and an attachment passes no gate.
  const { path, readRisk } = files.locate(given);
  if (readRisk) throw new Error(`${readRisk} If the model asks to read it, you can approve that.`);
  const unsaved = new EditorFiles().unsavedText(path);
  if (unsaved !== undefined) return asText(unsaved);
  const stats = await stat(path).catch(() => undefined);
  if (!stats?.isFile()) throw new Error("There is no such file.");
  if (stats.size > mostMegabytes * 2 ** 20) throw new Error(`It is over ${mostMegabytes} MB.`);
  if (/\.(png|jpe?g|gif|webp)$/i.test(path)) return fitImage(await readFile(path));
  const text = await vscode.workspace.decode(await readFile(path));
  if (text.includes("\0")) throw new Error("It is a binary file.");
  return asText(text);
}

async function listFolder(workspace: Workspace, folder: string): Promise<Content[]> {
  const start = folder.replace(/^\.\//, "");
  // Searched afresh, since a file may have been made after the folder was picked.
  const inside = (await search(workspace)).filter((path) => path.startsWith(start));
  if (inside.length === 0) throw new Error("It is empty, ignored or outside the workspace.");
  return asList(inside);
}

function readUntitled(name: string): Content[] {
  const document = vscode.workspace.textDocuments.find(
    ({ uri }) => uri.scheme === "untitled" && uri.fsPath === name,
  );
  if (!document) throw new Error("It has been closed, or saved under another name.");
  return asText(document.getText());
}

function listProblems({ files }: Workspace): Content[] {
  const all = new EditorFiles().diagnostics();
  // A message can quote its file.
  const paths = [...new Set(all.map(({ path }) => path))];
  const readable = new Set(paths.filter((path) => !files.locate(path).readRisk));
  const problems = all.filter(({ path }) => readable.has(path));
  return asList(
    problems.map(
      ({ path, line, severity, message }) =>
        `${files.label(path)}:${line}: ${severity}: ${oneLine(message, 200)}`,
    ),
  );
}

function asList(lines: string[]): Content[] {
  const more = lines.length > mostListed ? [`[And ${lines.length - mostListed} more.]`] : [];
  return asText([...lines.slice(0, mostListed), ...more].join("\n"));
}

/** Providers refuse a text that is blank or has half of a character. */
function asText(text: string): Content[] {
  return [{ type: "text", text: text.trim() ? text.toWellFormed() : "[Empty]" }];
}

const mostFiles = 50_000;
const freshMs = 5000;

let latest: { at: number; labels: Promise<string[]> } | undefined;

/** The labels of the files that are not ignored, in order. One search serves all the keystrokes of a word. */
export function workspaceFiles(workspace: Workspace): Promise<string[]> {
  if (!latest || Date.now() - latest.at > freshMs) latest = { at: Date.now(), labels: search(workspace) };
  return latest.labels;
}

/** For when a file that was made a moment ago must not be missed. */
export function forgetWorkspaceFiles(): void {
  latest = undefined;
}

async function search({ files }: Workspace): Promise<string[]> {
  const labels = await files.listVisible(mostFiles);
  return [...new Set(labels.map((label) => label.replaceAll(sep, "/")))].sort();
}
