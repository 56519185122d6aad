// A chat as Markdown.
import { UsageError } from "../core/errors";
import type { Attachment } from "../core/events";
import { oneLine, showJson, withoutControls } from "../core/text";
import { resultText } from "../core/tool";
import type { CallView, ChatView, Item, RunView } from "../core/view";
import type { Chat, Workspace } from "./workspace";

export async function exportMarkdown({ files: { secrets } }: Workspace, { view }: Chat): Promise<string> {
  if (view.runs.length === 0) throw new UsageError("This chat is empty.");
  // The chat may quote secret files that the model was allowed to read, so find their values to mask them.
  secrets.search();
  await secrets.upToDate();
  return toMarkdown(secrets.maskAll(view));
}

function titleOf({ title, runs }: ChatView): string {
  return oneLine(title ?? (runs[0]?.text || runs[0]?.attachments?.[0]?.label) ?? "", 100);
}

export function toMarkdown(chat: ChatView): string {
  const blocks = [`# ${loadNothing(titleOf(chat))}`, ...chat.runs.flatMap(writeRun)];
  return `${withoutControls(blocks.join("\n\n"))}\n`;
}

function writeRun({ kind, text, attachments, isSetAside, items, steering = [], ending }: RunView): string[] {
  if (kind === "switch") return [quote(text)];
  const asker = kind === "served" ? "## Another agent" : "## You";
  const blocks = [isSetAside ? `${asker} (set aside)` : asker, ...writeMessage(text, attachments)];
  blocks.push("## Holdfast", ...items.flatMap(writeItem));
  if (ending && ending.status !== "finished")
    blocks.push(quote(`Run ${ending.status}. ${ending.message ?? ""}`));
  for (const each of steering)
    blocks.push("## You (not sent yet)", ...writeMessage(each.text, each.attachments));
  return blocks;
}

function writeMessage(text: string, attachments: Attachment[] = []): string[] {
  const attached = attachments.map(({ label }) => loadNothing(`Attached: ${oneLine(label, 300)}`));
  return [writeText(text), ...attached].filter(Boolean);
}

function writeItem(item: Item): string[] {
  switch (item.type) {
    case "text":
      return [item.state === "fragment" ? quote(`Unfinished: ${item.text}`) : writeText(item.text)];
    case "thinking":
      return [quote(`Thinking: ${item.text}`)];
    case "notice":
      return [quote(item.text)];
    case "summary":
      return [quote(`Summary for the model: ${item.text}`)];
    case "steer":
      return ["## You", ...writeMessage(item.text, item.attachments), "## Holdfast"];
    case "call":
      return [writeCall(item)];
  }
}

function writeCall({ tool, args, result, settled }: CallView): string {
  const outcome = settled ? `settled as ${settled}` : (result?.outcome ?? "unfinished");
  const heading = [result?.verdict, tool, showJson(args)].filter(Boolean).join(" ");
  return fenced(withoutControls(`${heading}\n${outcome}${result ? `: ${resultText(result)}` : ""}`), "text");
}

function fenced(code: string, language: string): string {
  const longest = (code.match(/`+/g) ?? []).reduce((most, { length }) => Math.max(most, length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}${language}\n${code}\n${fence}`;
}

function quote(text: string): string {
  return writeText(text.trim()).replace(/^/gm, "> ");
}

/**
 * Fenced code is kept as it is. Each block is written afresh at the margin, after a blank line, so that
 * every previewer takes it for code, whatever list or paragraph it stood in.
 */
function writeText(text: string): string {
  const lines = withoutControls(text).split("\n");
  const blocks: string[] = [];
  let proseFrom = 0;
  const addProse = (end: number): unknown =>
    blocks.push(loadNothing(lines.slice(proseFrom, end).join("\n").replace(/^\n+/, "").trimEnd()));
  for (let at = 0; at < lines.length; at++) {
    const [, indent = "", fence, info = ""] = /^([ \t]*)(`{3,}(?!.*`)|~{3,})(.*)/.exec(lines[at]!) ?? [];
    if (!fence) continue;
    addProse(at);
    const closing = new RegExp(`^[ \\t]{0,${indent.length + 3}}${fence[0]}{${fence.length},}[ \\t]*$`);
    const margin = new RegExp(`^[ \\t]{0,${indent.length}}`);
    const code: string[] = [];
    while (++at < lines.length && !closing.test(lines[at]!)) code.push(lines[at]!.replace(margin, ""));
    // A diagram is drawn by the previewer, and can name images.
    const language = /^(?!mermaid)[\w+#-]+/i.exec(info.trim())?.[0] ?? "";
    blocks.push(fenced(code.join("\n"), language));
    proseFrom = at + 1;
  }
  addProse(lines.length);
  return blocks.filter(Boolean).join("\n\n");
}

/**
 * A preview of the export would fetch whatever address the model put in an image, with no click.
 * A space spoils the markup and, unlike an escape, does little harm inside inline code.
 */
function loadNothing(text: string): string {
  const plain = text
    .replaceAll("![", "! [")
    .replace(/<(?=(img|image|video|audio|source|iframe|link|style)\b)/gi, "< ")
    // A block of HTML or of mathematics could swallow the fence that opens a later block of code.
    .replace(/^([ \t>*+\d.)-]*)<(?!https?:)(?=[a-z!?/])/gim, "$1< ")
    .replace(/^([ \t]*)(?=\$\$|\\begin\b)/gm, "$1\\");
  // Other tags can load one through these attributes.
  const mayLoad = /\b(style|background|src|data|href)\s*=/i.test(plain);
  return mayLoad ? plain.replace(/<(?=[a-z][\w-]*[\s/])/gi, "< ") : plain;
}
