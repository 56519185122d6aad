import { existsSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { setImmediate as breathe } from "node:timers/promises";
import { UsageError } from "../core/errors";
import type { RunEvent } from "../core/events";
import type { CallRecords } from "../core/ledger";
import type { Secrets } from "../core/masker";
import { errorMessage, oneLine } from "../core/text";
import type { ChatSummary } from "../core/view";
import { stampOf, storedNames } from "../system/files";
import { newId } from "../system/ids";
import { isLocked } from "../system/lock";
import { Chat, chatJournal } from "./chat";

const titleLength = 100;

/** What has been read of each chat so far, so that typing a search reads no file twice. */
const known = new Map<string, { stamp: string; title: string; said: string }>();

/** A folder of chats, and those of them that this process has open. */
export class Chats {
  readonly #folder: string;
  readonly #records: CallRecords;
  readonly #secrets: Secrets;
  readonly #open = new Map<string, Chat>();

  constructor(folder: string, records: CallRecords, secrets: Secrets) {
    this.#secrets = secrets;
    this.#folder = folder;
    this.#records = records;
  }

  /** Nothing is stored until its first run. */
  create(): Chat {
    return this.open(newId());
  }

  open(id: string): Chat {
    if (!/^\w+$/.test(id)) throw new UsageError(`"${id}" is not a chat's id.`);
    const chat =
      this.#open.get(id) ?? new Chat(join(this.#folder, `${id}.jsonl`), this.#records, this.#secrets);
    this.#open.set(id, chat);
    return chat;
  }

  has(id: string): boolean {
    return /^\w+$/.test(id) && existsSync(join(this.#folder, `${id}.jsonl`));
  }

  /** Whether any process is running it. The chat is not read. */
  isRunning(id: string): boolean {
    return isLocked(join(this.#folder, "locks"), id);
  }

  /** The chat that was written to last. Another agent's is not one to go on with. */
  latest(): Chat | undefined {
    for (const chat of this.recent()) if (chat.view.runs.at(-1)?.agent === undefined) return chat;
    return undefined;
  }

  /** Newest first. Each is opened only when it is reached. */
  *recent(): Generator<Chat> {
    for (const { id, file } of storedChats(this.#folder)) {
      try {
        const chat = this.open(id);
        if (existsSync(file)) yield chat;
      } catch (error) {
        // Another process may delete a chat at any moment, even while it is being read.
        if (existsSync(file)) throw error;
      }
    }
  }

  /** Newest first. With a query, only the chats in which all of its words were said. */
  list(query = ""): Promise<ChatSummary[]> {
    return summarise(this.#folder, query);
  }

  /** `spared` names a part of the chat's folder that stays. */
  delete(id: string, spared?: string): void {
    this.open(id).delete(spared);
    this.#open.delete(id);
  }

  refresh(): void {
    for (const [id, chat] of this.#open) {
      try {
        chat.refresh();
      } catch {
        // Whoever has it open is told why at its next run. Opening it again reads what is there now.
        this.#open.delete(id);
      }
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#open.values()].map((chat) => chat.close()));
  }
}

function storedChats(folder: string): { id: string; file: string; updatedAt: number }[] {
  const names = storedNames(folder).filter((name) => /^\w+\.jsonl$/.test(name));
  return names
    .map((name) => ({ id: basename(name, ".jsonl"), file: join(folder, name) }))
    .map((chat) => ({ ...chat, updatedAt: statSync(chat.file, { throwIfNoEntry: false })?.mtimeMs ?? 0 }))
    .sort((a, b) => b.updatedAt - a.updatedAt);
}

async function summarise(folder: string, query: string): Promise<ChatSummary[]> {
  const words = query.toLowerCase().match(/\S+/g) ?? [];
  const summaries: ChatSummary[] = [];
  for (const { id, file, updatedAt } of storedChats(folder)) {
    let chat = known.get(file);
    const stamp = stampOf(file);
    if (chat?.stamp !== stamp) {
      await breathe();
      known.set(file, (chat = { stamp, ...read(file) }));
    }
    const text = `${chat.title}\n${chat.said}`;
    const lowered = words.length > 0 ? text.toLowerCase() : "";
    if (!words.every((word) => lowered.includes(word))) continue;
    const at = words[0] === undefined ? undefined : lowered.indexOf(words[0]);
    const match = at === undefined ? undefined : oneLine(text.slice(Math.max(0, at - 30), at + 90), 120);
    summaries.push({ id, title: chat.title, updatedAt, match });
  }
  return summaries;
}

function read(file: string): { title: string; said: string } {
  const said: string[] = [];
  let title: string | undefined;
  const journal = chatJournal(file);
  try {
    journal.readNew((event) => {
      if (event.type === "chat-renamed") title = event.title;
      said.push(...wordsOf(event));
    });
  } catch (error) {
    // One chat that cannot be read must not hide the others.
    title = errorMessage(error);
  } finally {
    journal.close();
  }
  return { title: oneLine(title ?? said[0] ?? "", titleLength) || "Untitled", said: said.join("\n") };
}

function wordsOf(event: RunEvent): string[] {
  if (event.type === "replied")
    return event.blocks.flatMap((block) => (block.type === "text" ? block.text : []));
  if (event.type === "note-written") return [event.text];
  if (event.type !== "run-started" && event.type !== "steered") return [];
  return event.text ? [event.text] : (event.attachments ?? []).map(({ label }) => label);
}
