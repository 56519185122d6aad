// Everything that crosses between the extension and the chat's page. Types only: both sides import it.
import type { Answer } from "../core/approval";
import type { RunEvent } from "../core/events";
import type { Settlement } from "../core/ledger";
import type { Acceptance } from "../core/policy";
import type { ChatView } from "../core/view";
import type { WorkerStatus } from "../core/worker";

/** Shown below the conversation until it is closed. Panels are not part of the chat. */
export type Panel = "workers" | "acceptance";

/** What the page shows besides the conversation. */
export interface Surroundings {
  model: string;
  hasKey: boolean;
  trusted: boolean;
  acceptance: Acceptance;
  /** Why the configuration cannot be read. */
  fault?: string;
  workers: WorkerStatus[];
  panel?: Panel;
}

export interface Snapshot {
  type: "snapshot";
  number: number;
  view: ChatView;
  runningHere: boolean;
  surroundings: Surroundings;
}

export interface Patch {
  type: "patch";
  /** One more than the snapshot or patch before it. */
  number: number;
  events: RunEvent[];
  runningHere: boolean;
  /** Present when they have changed. */
  surroundings?: Surroundings;
}

export type Landmark = "holds" | "panel" | "input";

export type ToPage =
  | Snapshot
  | Patch
  /** Sent only because the user asked to be taken there, since it moves the focus. */
  | { type: "reveal"; landmark: Landmark }
  | { type: "handled"; request: number; error?: string };

export type Intent =
  | { type: "submit"; text: string }
  | { type: "stop" }
  | { type: "resume" }
  | { type: "answer"; answers: { hold: string; answer: Answer }[] }
  | { type: "settle"; entry: string; outcome: Settlement }
  | { type: "show-held-change"; hold: string }
  | { type: "open-change"; run: string; path: string }
  | { type: "reverse"; direction: "undo" | "redo"; run: string }
  | { type: "accept"; digest: string }
  | { type: "show-panel"; panel?: Panel }
  | { type: "open"; what: "api-key" | "trust" | "problems" | "configuration" | "settings" };

export type FromPage =
  /** Asks for a snapshot. */
  { type: "ready" } | { type: "intent"; request: number; intent: Intent };
