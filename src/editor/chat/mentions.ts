// What `@` offers, and what the `@` words in a message stand for.
import { statSync } from "node:fs";
import { isAbsolute } from "node:path";
import type { Workspace } from "../../app/workspace";
import { isMentioned, wordsMentioned, type Mention } from "../../core/mention";
import { orNothing } from "../../system/files";
import { untilAborted } from "../../system/waiting";
import type { OfferedMention, Suggestion } from "../../webview/protocol";
import { workspaceFiles } from "./attachments";
import type { MessageDraft } from "./state";

const resourcesFreshMs = 5000;
/** A slow worker must not hold up the files. Its resources join the list at a later keystroke. */
const resourcesPatienceMs = 500;
/** Each costs a look at the disk on every keystroke. */
const mostWords = 200;

let resources: { at: number; known: Suggestion[]; asked: Promise<unknown> } | undefined;

/** A path that is typed in full is offered even if it is ignored. */
export async function mentionChoices(workspace: Workspace, typed: string): Promise<Suggestion[]> {
  const [listed, fromWorkers] = await Promise.all([workspaceFiles(workspace), workerResources(workspace)]);
  const isUnlisted = onDisk(workspace, typed)?.kind === "file" && !listed.includes(typed);
  const files = isUnlisted ? [typed, ...listed] : listed;
  const folders = new Set<string>();
  for (const file of files) {
    for (let end = file.indexOf("/", 1); end > 0; end = file.indexOf("/", end + 1))
      folders.add(file.slice(0, end + 1));
  }
  const ofKind = (kind: "file" | "folder") => {
    return (path: string): Suggestion => ({ text: `@${path}`, icon: kind, mention: { kind, path } });
  };
  return [
    { text: "@problems", detail: "Errors and warnings", icon: "warning", mention: { kind: "problems" } },
    ...files.map(ofKind("file")),
    ...[...folders].map(ofKind("folder")),
    ...fromWorkers,
  ];
}

async function workerResources({ workers }: Workspace): Promise<Suggestion[]> {
  if (!resources || Date.now() - resources.at > resourcesFreshMs) {
    const asking = workers.resources().then((listed) => {
      resources!.known = listed.map(({ worker, uri, name, description }) => ({
        text: `@${worker}:${name}`,
        detail: description ?? uri,
        icon: "server",
        mention: { kind: "resource", worker, uri },
      }));
    });
    const asked = untilAborted(asking, AbortSignal.timeout(resourcesPatienceMs));
    resources = { at: Date.now(), known: resources?.known ?? [], asked };
  }
  await resources.asked;
  return resources.known;
}

/** A folder counts only with its slash, so that `@test` in pasted code stays a word. */
function onDisk({ files }: Workspace, path: string): Mention | undefined {
  // Pasted text must not make Windows contact a file server.
  if (!path || isAbsolute(path)) return undefined;
  const stats = orNothing(() => statSync(files.locate(path).path));
  if (stats?.isFile()) return { kind: "file", path };
  return stats?.isDirectory() && path.endsWith("/") ? { kind: "folder", path } : undefined;
}

/** `picked` are known to stand for something, which tells where a name with spaces ends. */
export function mentionsIn(
  workspace: Workspace,
  text: string,
  picked: readonly { label: string; mention?: Mention }[],
): OfferedMention[] {
  const listed = (resources?.known ?? []).map(({ text, mention }) => ({ label: text.slice(1), mention }));
  const found = new Map<string, Mention>();
  for (const { label, mention } of [...picked, ...listed])
    if (mention && !found.has(label) && isMentioned(text, label)) found.set(label, mention);
  const known = [...found.keys()];
  for (const word of wordsMentioned(text).slice(0, mostWords)) {
    if (known.some((label) => `${label} `.startsWith(`${word} `))) continue;
    const mention = word === "problems" ? { kind: "problems" as const } : onDisk(workspace, word);
    if (mention) found.set(word, mention);
  }
  return Array.from(found, ([label, mention]) => ({ label, mention }));
}

/** Before sending, since a worker's resource may have been pasted and so never listed. */
export async function learnResources(workspace: Workspace, text: string): Promise<void> {
  if (workspace.workers.statuses().some(({ name }) => text.includes(`@${name}:`)))
    await workerResources(workspace);
}

/** Keeps the draft's attachments in step with its text. What will be refused as secret is not shown as attached. */
export function followText(workspace: Workspace, draft: MessageDraft): void {
  const isRefused = ({ mention }: OfferedMention): boolean =>
    mention.kind === "file" && Boolean(orNothing(() => workspace.files.locate(mention.path).readRisk));
  draft.setMentioned(mentionsIn(workspace, draft.text, draft.attached).filter((each) => !isRefused(each)));
}
