import type { Hold, Tick } from "./approval";
import type { Authority, CallResult } from "./call";
import type { Settlement } from "./ledger";
import type { Secrets } from "./masker";
import type { Mention } from "./mention";
import type { Block, ModelFailure, ModelSettings, OfferedTool, Usage } from "./model";
import type { LoadedItem } from "./setup";
import type { Args, Content, JsonSchema } from "./tool";
import type { ChangedFile } from "./view";

/** Limits a run to the tools of every worker, or of the one named. */
export interface Pin {
  worker?: string;
}

/**
 * A `call` is one tool or script called by hand, with no model. A `served` run is another agent's connection.
 * A `switch` goes back to a branch that was set aside.
 */
export type RunKind = "model" | "call" | "compact" | "served" | "switch";

/** A file, a selection, an image or a worker's resource that the user added to a message. */
export interface Attachment {
  label: string;
  content: Content[];
  /** The text of the command that the message starts with. */
  isCommand?: boolean;
  /** Where it was read from, so that asking again can read it afresh. */
  mention?: Mention;
}

/** So that going on with a chat never sends it elsewhere by default. Format 1 left out the environment's own address. */
export type ChosenModel = Pick<ModelSettings, "provider" | "baseUrl" | "model" | "effort">;

export interface RunEnding {
  /** `interrupted` is a crash or a reload. `paused` is a limit that a person can lift. */
  status: "finished" | "stopped" | "failed" | "paused" | "interrupted";
  message?: string;
  /** It paused to leave its questions for later. */
  isParked?: boolean;
  failure?: ModelFailure | "configuration";
}

/** These are stored in chats: a change to their shape needs a new format version and a migration. */
export type RunEventBody =
  /** `text` is the user's request. With `replaces`, the chat branches: that run and those after it are set aside. */
  | {
      type: "run-started";
      kind: RunKind;
      text: string;
      pin?: Pin;
      /** Plan mode: the gate lets only reads through. */
      isPlan?: boolean;
      attachments?: Attachment[];
      answerSchema?: JsonSchema;
      replaces?: string;
      /** The last run of the branch that a `switch` goes back to. */
      restores?: string;
      /** The client of `holdfast serve` that makes this run's calls. */
      agent?: string;
    }
  /** A message sent during the run. The model gets it at the next `steering-taken`. */
  | { type: "steered"; id?: string; text: string; attachments?: Attachment[] }
  | { type: "steering-taken" }
  /** The user took back a message that was still waiting, or with no `id` all of them. */
  | { type: "steering-withdrawn"; id?: string }
  | { type: "model-chosen"; choice: ChosenModel }
  | { type: "chat-renamed"; title: string }
  /** A request to the model, whatever became of its reply. `context` is set when it carried the whole chat. */
  | { type: "metered"; usage: Usage; context?: { used: number; window?: number } }
  /** From here on the model sees `summary`, and what is kept of the request's attachments, in place of all before. */
  | { type: "compacted"; summary: string; attachments?: Attachment[] }
  | { type: "run-resumed" }
  | ({ type: "run-ended" } & RunEnding)
  /** Something that the user should know and the model need not. */
  | { type: "notice"; text: string }
  /** Something that the model should know. `system` text never comes from a tool or a worker. */
  | { type: "model-told"; role: "user" | "system"; text: string }
  | { type: "prompt-set"; system: string }
  /** All that the model now has of the user's set-up. */
  | { type: "setup-loaded"; items: LoadedItem[]; isShortOfRoom?: boolean }
  /** After the first of these, a chat's tools are only ever appended to, deferred. */
  | { type: "tools-offered"; tools: OfferedTool[] }
  | { type: "thinking-dropped" }
  | { type: "streamed"; kind: "text" | "thinking"; text: string }
  /** Replaces what was streamed since the last reply. */
  | { type: "replied"; blocks: Block[]; final: boolean }
  | { type: "reply-discarded"; reason?: string }
  /** `again` marks a call that a resumed run takes up a second time. */
  | {
      type: "call-asked";
      call: string;
      tool: string;
      worker?: string;
      args: Args;
      parent?: string;
      again?: boolean;
    }
  | { type: "plan-held"; call: string; holds: Hold[] }
  /** `isPartial` while other rows still wait. */
  | { type: "plan-answered"; call: string; ticks: Tick[]; isPartial?: boolean }
  /** More of a script's log, or of a command's output. */
  | { type: "call-logged"; call: string; text: string }
  | { type: "files-changed"; files: ChangedFile[] }
  | { type: "call-held"; call: string; hold: Hold }
  | { type: "call-released"; call: string; args: Args }
  | {
      type: "call-sent";
      call: string;
      args: Args;
      entry?: string;
      authority?: Authority;
      nests?: boolean;
      canUndo?: boolean;
    }
  | { type: "call-undone"; call: string }
  | { type: "call-progress"; call: string; text: string }
  | { type: "call-ended"; call: string; result: CallResult }
  | { type: "call-settled"; call: string; tool: string; outcome: Settlement }
  | { type: "note-written"; text: string }
  | { type: "notes-cleared" }
  | { type: "todo-added"; number: number; text: string }
  | { type: "todo-completed"; number: number }
  | { type: "todos-cleared" };

export type RunEvent = RunEventBody & { run: string; at: number };

/** An event as it may reach a model, a chat's file or a log. */
export function withoutSecrets(event: RunEvent, secrets: Pick<Secrets, "mask" | "maskAll">): RunEvent {
  // A held edit's diff has the file's text, which may be the very secret that it is held for.
  const bare = (hold: Hold): Hold => secrets.maskAll({ ...hold, change: undefined });
  const inText = (part: Content): Content => (part.type === "text" ? secrets.maskAll(part) : part);
  const inAttachment = (each: Attachment): Attachment => ({ ...each, content: each.content.map(inText) });
  switch (event.type) {
    // A provider has signed its model's words, the gate has masked a result, and an address must go on working.
    case "streamed":
    case "replied":
    case "call-ended":
    case "model-chosen":
    case "files-changed":
      return event;
    case "call-sent":
      // A script is resumed with this input.
      return event.nests && !event.call.includes(".") ? event : secrets.maskAll(event);
    case "call-held":
      return { ...event, hold: bare(event.hold) };
    case "plan-held":
      return { ...event, holds: event.holds.map(bare) };
    case "plan-answered":
      return {
        ...event,
        ticks: event.ticks.map((tick) => ({ ...secrets.maskAll(tick), hold: bare(tick.hold) })),
      };
    case "tools-offered":
      return {
        ...event,
        tools: event.tools.map((tool) => ({ ...tool, description: secrets.mask(tool.description) })),
      };
    case "run-started":
    case "steered":
      return { ...event, text: secrets.mask(event.text), attachments: event.attachments?.map(inAttachment) };
    case "compacted":
      return {
        ...event,
        summary: secrets.mask(event.summary),
        attachments: event.attachments?.map(inAttachment),
      };
    default:
      return secrets.maskAll(event);
  }
}

/** Whether a person must be shown this event as it is, to know what they would approve. */
export function isQuestion({ type }: RunEvent): boolean {
  return type === "call-held" || type === "plan-held";
}
