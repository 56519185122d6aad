import type { Hold, Tick } from "./approval";
import type { Authority, CallResult } from "./call";
import type { Settlement } from "./ledger";
import type { Block, ModelFailure, OfferedTool, Usage } from "./model";
import type { ChangedFile } from "./view";
import type { Args } from "./tool";

/** Limits a run to the tools of every worker, or of the one named. */
export interface Pin {
  worker?: string;
}

export interface RunEnding {
  /** `interrupted` is a crash or a reload. `paused` is a limit that a person can lift. */
  status: "finished" | "stopped" | "failed" | "paused" | "interrupted";
  message?: string;
  failure?: ModelFailure | "configuration";
}

/** These are stored in chats: a change to their shape needs a new format version and a migration. */
export type RunEventBody =
  /** `text` is the user's request. A run of kind `call` is one tool or script called by hand, with no model. */
  | { type: "run-started"; kind: "model" | "call"; text: string; pin?: Pin }
  | { type: "run-resumed" }
  | ({ type: "run-ended" } & RunEnding)
  /** Something that the user should know and the model need not. */
  | { type: "notice"; text: string }
  /** Something that the model should know. `system` text never comes from a tool or a worker. */
  | { type: "model-told"; role: "user" | "system"; text: string }
  /** The first of these fixes the chat's system prompt; later ones only append deferred tools. */
  | { type: "tools-offered"; system?: string; tools: OfferedTool[] }
  | { type: "thinking-dropped" }
  | { type: "streamed"; kind: "text" | "thinking"; text: string }
  /** Replaces what was streamed since the last reply. */
  | { type: "replied"; blocks: Block[]; final: boolean; usage: Usage }
  | { type: "reply-discarded"; reason?: string; usage?: Usage }
  /** `again` marks a call that a resumed run takes up a second time. */
  | { type: "call-asked"; call: string; tool: string; worker?: string; args: Args; parent?: string; again?: boolean }
  | { type: "plan-held"; call: string; holds: Hold[] }
  | { type: "plan-answered"; call: string; ticks: Tick[] }
  /** More of a script's log, or of a command's output. */
  | { type: "call-logged"; call: string; text: string }
  | { type: "files-changed"; files: ChangedFile[] }
  | { type: "call-held"; call: string; hold: Hold }
  | { type: "call-released"; call: string; args: Args }
  | { type: "call-sent"; call: string; args: Args; entry?: string; authority?: Authority }
  | { type: "call-progress"; call: string; text: string }
  | { type: "call-ended"; call: string; result: CallResult }
  | { type: "call-settled"; call: string; tool: string; outcome: Settlement }
  | { type: "note-written"; text: string }
  | { type: "notes-cleared" }
  | { type: "todo-added"; number: number; text: string }
  | { type: "todo-completed"; number: number }
  | { type: "todos-cleared" };

export type RunEvent = RunEventBody & { run: string; at: number };
