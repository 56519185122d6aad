// Everything that crosses between the extension and the chat's page. Types only: both sides import it.
import type { Decision, Hold, Marks, MarksChange, Repeat, ShownHold } from "../core/approval";
import type { RunEvent } from "../core/events";
import type { RunningJob } from "../core/job";
import type { LedgerEntry, Settlement } from "../core/ledger";
import type { Mention } from "../core/mention";
import type { Effort, Provider, Spend } from "../core/model";
import type { Acceptance } from "../core/policy";
import type { JsonSchema } from "../core/tool";
import type { Content } from "../core/tool";
import type { ChatSummary, ChatView } from "../core/view";
import type { WorkerStatus } from "../core/worker";

/** Shown below the conversation until it is closed. Panels are not part of the chat. */
export type Panel = "workers" | "acceptance" | "history" | "usage" | "holds";

export interface ModelStatus {
  provider: Provider;
  address: string;
  name?: string;
  effort?: Effort;
  /** The open chat goes on with a provider or an address that the settings do not name. */
  isChatsOwn?: boolean;
  /** What must be given before the model can be asked. */
  lacks?: "key" | "address" | "model";
  /** Absent until the user has asked for a check of these very settings. */
  connection?: { state: "checking" | "good" | "bad"; message: string };
}

/** What the page shows besides the conversation. */
export interface Surroundings {
  model: ModelStatus;
  trusted: boolean;
  acceptance: Acceptance;
  /** Why the configuration cannot be read. */
  fault?: string;
  /** Why rules or guards do not do what they were written for. */
  gateWarnings: string[];
  workers: WorkerStatus[];
  jobs: RunningJob[];
  /** How many calls wait that the page does not show. */
  heldElsewhere: number;
  /** Why the team's ledger is out of reach. */
  teamProblem?: string;
  isTeamConnecting?: boolean;
  /** What will go with the next message. */
  attached: { id: string; label: string; isInText?: boolean }[];
  /** The editor's open file. It goes with a message only once the user has attached it. */
  offered?: OfferedMention;
  panel?: Panel;
}

/** A hold as the store has it, with its real arguments. */
export interface ListedHold extends Hold {
  /** False for a command's call or script, and once its chat has been deleted. */
  isInChat: boolean;
  /** Absent while this window runs its chat. `next` says what an answer leads to. `hasGone` only if that is known. */
  asker?: { name: string; hasGone: boolean; next: string };
  /** Present if this login asked, and a second person must approve. */
  whyNotApprove?: string;
}

/** By hold, what can change while a call waits. A hold that is not here can no longer be answered. */
export type Waiting = Record<string, { marks: Marks; repeats: Repeat[] }>;

/** The stretch of a chat that the page holds, however long the whole is. */
export interface Excerpt {
  view: ChatView;
  hasEarlier: boolean;
  hasLater: boolean;
  /** What the runs outside the excerpt have spent. */
  otherSpend: Spend;
}

export interface ChatSnapshot {
  type: "snapshot";
  number: number;
  excerpt: Excerpt;
  runningHere: boolean;
  surroundings: Surroundings;
  /** Those of the open chat, or all while their panel is open. */
  holds: ListedHold[];
  waiting: Waiting;
  /** The text of the input, as the page last reported it. */
  draft: string;
}

export interface Patch {
  type: "patch";
  /** One more than the snapshot or patch before it. */
  number: number;
  events: RunEvent[];
  runningHere: boolean;
  /** These are present when they have changed. */
  surroundings?: Surroundings;
  holds?: ListedHold[];
  waiting?: Waiting;
}

export type Landmark = "holds" | "panel" | "input";

export type ToPage =
  | ChatSnapshot
  | Patch
  /** All that the tab of one review is sent. `holds` is absent while they stay the same. */
  | { type: "review"; holds?: ListedHold[]; waiting: Waiting; isFaulty: boolean }
  /** Sent only because the user asked to be taken there, since it moves the focus. */
  | { type: "reveal"; landmark: Landmark }
  /** A message that was not sent, to go before what the input holds. */
  | { type: "text-returned"; text: string }
  | { type: "handled"; request: number; error?: string; value?: unknown };

export interface OfferedMention {
  label: string;
  mention: Mention;
}

/** A way to finish a word that starts with `@` or `/`. */
export interface Suggestion {
  /** Takes the word's place, sign included. */
  text: string;
  detail?: string;
  icon: string;
  mention?: Mention;
}

export interface ChatListing extends ChatSummary {
  isOpen: boolean;
  state?: "running" | "held";
}

export type PagingDirection = "earlier" | "later" | "latest";

export type OpenTarget =
  | "api-key"
  | "configuration"
  | "connection"
  | "model"
  | "new-worker"
  | "problems"
  | "provider"
  | "trust"
  | "walkthrough";

export type UserIntent =
  | { type: "submit"; text: string }
  /** Asks again from an earlier run, which is set aside with those after it. `removed` counts among its attachments. */
  | { type: "branch"; run: string; text: string; removed?: number[] }
  | { type: "switch-branch"; run: string }
  /** A message that waits for the model, or with no `id` all of them. */
  | { type: "take-back"; id?: string }
  | { type: "stop" }
  | { type: "stop-job"; job: string }
  | { type: "resume" }
  | { type: "carry-out-plan"; run: string }
  | { type: "mark"; holds: string[]; change: Omit<MarksChange, "args"> }
  | { type: "discard-edit"; hold: string }
  | { type: "decide"; shown: ShownHold[]; decision: Decision }
  | { type: "dismiss"; holds: string[] }
  | { type: "review-elsewhere" }
  | { type: "open-review"; batch: string }
  | { type: "settle"; entry: string; outcome: Settlement }
  | { type: "show-held-change"; hold: string }
  | { type: "open-change"; run: string; path: string }
  | { type: "keep-all"; run: string }
  | { type: "reverse"; direction: "undo" | "redo"; run: string; ticked?: string[] }
  | { type: "keep-draft"; text: string }
  | { type: "mention"; label: string; mention: Mention; isInText?: boolean }
  | { type: "attach-image"; name: string; base64: string }
  | { type: "detach"; id: string }
  | { type: "copy" | "insert"; text: string }
  | { type: "open-file"; path: string; line: number }
  | { type: "open-chat" | "export-chat" | "delete-chat"; chat: string }
  | { type: "rename-chat"; chat: string; title: string }
  | { type: "turn"; to: PagingDirection | { word: string } }
  | { type: "accept"; digest: string }
  | { type: "remedy"; worker: string; remedy: NonNullable<WorkerStatus["remedy"]> }
  | { type: "choose-provider"; provider: Provider }
  | { type: "show-panel"; panel?: Panel }
  | { type: "open"; what: OpenTarget };

/** What the page can look up. Each takes one string and changes nothing. */
export interface Lookups {
  /** By the word typed so far. */
  suggestions: Suggestion[];
  /** By a message's text: the labels of what its `@` words stand for. */
  mentions: string[];
  /** By the id of something that is attached to the draft. */
  pictures: Content[];
  /** By paths, one a line: those that lead to a file. */
  files: string[];
  /** By the words searched for. */
  chats: ChatListing[];
  /** By a hold's id: the schema of its tool's arguments. */
  schema: JsonSchema;
  /** By a run's id: the writes of that run and of those after it. */
  writes: Pick<LedgerEntry, "id" | "tool" | "args" | "outcome">[];
}

export type PageRequest =
  | { type: "intent"; intent: UserIntent }
  | { type: "lookup"; what: keyof Lookups; key: string };

export type FromPage =
  /** Asks for a snapshot. */
  { type: "ready" } | (PageRequest & { request: number });
