// What a window knows of its Chat view: the open chat, the open panel and the message being written.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Workspace } from "../../app/workspace";
import { Emitter } from "../../core/emitter";
import { UsageError } from "../../core/errors";
import type { Mention } from "../../core/mention";
import type { Content } from "../../core/tool";
import { makePrivateFolder } from "../../system/files";
import { newId } from "../../system/ids";
import type { OfferedMention, Panel } from "../../webview/protocol";
import type { HeldCalls } from "../held-calls";
import type { ModelAccess } from "../model-access";
import type { OpenChat } from "./open-chat";

/** The state behind the Chat view. None of it lives in the page. */
export interface ChatParts {
  workspace: Workspace;
  open: OpenChat;
  held: HeldCalls;
  access: ModelAccess;
  draft: MessageDraft;
  panel: OpenPanel;
}

export class OpenPanel {
  readonly changed = new Emitter();
  current?: Panel;
  /** The chat whose held calls were asked for, which the list of all puts first. */
  leading?: string;

  set(panel: Panel | undefined, leading?: string): void {
    [this.current, this.leading] = [panel, leading];
    this.changed.fire();
  }
}

const mostAttached = 20;

/** A mention is read when the message is sent, so that the model sees the file as it is by then. */
type AttachmentSource = { mention: Mention } | { mention?: undefined; content: Content[] };
/** What `isInText` stays attached only while the text has its `@`. */
export type Source = AttachmentSource & { label: string; isInText?: boolean };
export type Attached = Source & { id: string };

export function checkAttachedCount(amount: number): void {
  if (amount > mostAttached) throw new UsageError(`A message can have ${mostAttached} attachments at most.`);
}

/** The message that is being written. It is kept on disk, so that it survives a reload. */
export class MessageDraft {
  readonly attachedChanged = new Emitter();
  /** Fires with text that is to go before what the input holds. */
  readonly textReturned = new Emitter<string>();
  readonly #folder: string;
  #text: string;
  #attached: Attached[];

  constructor(folder: string) {
    this.#folder = folder;
    this.#text = this.#load("text", "");
    this.#attached = this.#load("attached", []);
  }

  get text(): string {
    return this.#text;
  }

  get attached(): readonly Attached[] {
    return this.#attached;
  }

  setText(text: string): void {
    this.#text = text;
    this.#save("text", text);
  }

  attach(source: Source): void {
    if (this.#has(source)) return;
    checkAttachedCount(this.#attached.length + 1);
    this.#setAttached([...this.#attached, { id: newId(), ...source }]);
  }

  /** All that the text now mentions. Too many are refused only at sending, so that typing never fails. */
  setMentioned(mentioned: OfferedMention[]): void {
    const kept = this.#attached.filter(
      ({ label, isInText }) => !isInText || mentioned.some((each) => each.label === label),
    );
    const added = mentioned
      .filter((each) => !this.#has(each))
      .map((each) => ({ id: newId(), ...each, isInText: true }));
    if (added.length > 0 || kept.length < this.#attached.length) this.#setAttached([...kept, ...added]);
  }

  /** Takes back a message that was not sent, ahead of what has been written since. */
  putBack(text: string, sources: Source[]): void {
    this.setText([text, this.#text].filter(Boolean).join("\n\n"));
    for (const source of sources)
      if (!this.#has(source)) this.#setAttached([...this.#attached, { id: newId(), ...source }]);
    if (text) this.textReturned.fire(text);
  }

  #has(source: Source): boolean {
    const what = (each: Source): string => JSON.stringify(each.mention ? each.mention : each.content);
    return this.#attached.some((other) => other.label === source.label && what(other) === what(source));
  }

  detach(ids: string[]): void {
    this.#setAttached(this.#attached.filter(({ id }) => !ids.includes(id)));
  }

  #setAttached(attached: Attached[]): void {
    this.#attached = attached;
    this.#save("attached", attached);
    this.attachedChanged.fire();
  }

  #load<Value>(name: string, nothing: Value): Value {
    try {
      return JSON.parse(readFileSync(join(this.#folder, `${name}.json`), "utf8")) as Value;
    } catch {
      return nothing;
    }
  }

  /** Text and attachments have a file each, so that a keystroke does not rewrite images. */
  #save(name: string, value: string | Attached[]): void {
    const file = join(this.#folder, `${name}.json`);
    try {
      if (value.length === 0) return rmSync(file, { force: true });
      makePrivateFolder(this.#folder);
      writeFileSync(file, JSON.stringify(value));
    } catch {
      // A full disk must not stop the user from typing, and the draft is still in memory.
    }
  }
}
