import { count } from "./text";
import type { Effect } from "./tool";

export interface LocalLaunch {
  transport: "stdio";
  command: string;
  args: string[];
  env: Record<string, string>;
  cwd: string;
}

export type Launch =
  | LocalLaunch
  | { transport: "http" | "sse"; url: string; headers: Record<string, string>; oauth?: OAuthClient };

/** What a server that does not register clients by itself has given the user. */
export interface OAuthClient {
  clientId?: string;
  clientSecret?: string;
  scopes?: string[];
  /** Where on loopback the browser returns to, for a client that is registered with one port. */
  redirectUrl?: string;
}

/** A worker as configured, with its variables filled in. */
export interface WorkerSpec {
  name: string;
  description?: string;
  /** Why it must not start: the user has yet to accept it, or its definition is incomplete. */
  launch: Launch | { transport: "none"; state: "waiting" | "down"; reason: string };
  /** What becomes each tool's `workerAddress`. Absent while it has no launch. */
  address?: string;
  /** Globs over the worker's own tool names. The strictest match wins. */
  effects: { glob: string; effect: Effect }[];
  /** These hold its secrets and shape how it starts. */
  envFiles?: string[];
  /** Values to mask besides those of `env` and the headers, such as a password among the arguments. */
  secrets?: string[];
  /** Its command and arguments, known even while it waits, since the files that they name are protected. */
  commandLines?: { cwd: string; words: string[] }[];
  timeoutSeconds: number;
  exclusive: boolean;
}

/** Keeps a local worker from running code that the model changed unseen. */
export interface CodeCheck {
  /** Whether a command may be writing code that a call would load. */
  holdsCalls(): boolean;
  /** Why the worker may not start or, if it is running, go on. */
  whyWait(isRunning: boolean): string | undefined;
}

export interface WorkerStatus {
  name: string;
  description?: string;
  /** What it tells a model about its tools. */
  instructions?: string;
  state: "waiting" | "starting" | "connected" | "down";
  /** Why it is waiting or down. */
  reason?: string;
  /** It waits for the model's changes to its code to be accepted. */
  awaitsCode?: boolean;
  /** What a person can do about a worker that is down. */
  remedy?: "sign-in" | "enable" | "restart";
  /** The latest fault, which stays after the worker has recovered. */
  lastError?: string;
  /** How often its process was lost since it was last started on purpose. */
  crashes?: number;
  /** `ownName` is the worker's name for the tool, which is what `effects` matches. */
  tools: { name: string; ownName: string; description: string; effect: Effect }[];
  /** Tools that the worker lists and Holdfast cannot offer. */
  leftOut?: { name: string; reason: string }[];
}

export interface WorkerPrompt {
  worker: string;
  name: string;
  description?: string;
  arguments: { name: string; description?: string; required: boolean }[];
}

export interface WorkerResource {
  worker: string;
  uri: string;
  name: string;
  description?: string;
  mediaType?: string;
}

/** A form that a worker asks the user to fill in. All its text is the worker's, so none can be trusted. */
export interface WorkerQuestion {
  worker: string;
  message: string;
  fields: QuestionField[];
}

export type FieldValue = string | number | boolean | string[];

export interface QuestionField {
  name: string;
  label: string;
  description?: string;
  required: boolean;
  /** With `options`, a `string` is one of them and an `array` is any number of them. */
  type: "string" | "number" | "integer" | "boolean" | "array";
  options?: { value: string; label: string }[];
  default?: FieldValue;
  minimum?: number;
  maximum?: number;
  minLength?: number;
  maxLength?: number;
  minItems?: number;
  maxItems?: number;
  /** Such as `email` or `date`. */
  format?: string;
}

export type QuestionAnswer =
  | { action: "accept"; content: Record<string, FieldValue> }
  | { action: "decline" | "cancel" };

/** The part of the editor's secret storage that holds sign-ins. */
export interface SecretStore {
  get(key: string): PromiseLike<string | undefined>;
  store(key: string, value: string): PromiseLike<void>;
  delete(key: string): PromiseLike<void>;
}

/** What a front end can lend to workers. A feature whose part is missing is switched off. */
export interface WorkerServices {
  secrets?: SecretStore;
  /** Opens a sign-in page in the user's browser. */
  openUrl?: (url: string) => PromiseLike<unknown>;
  /** The signal aborts when the answer is no longer wanted. */
  elicit?: (question: WorkerQuestion, signal: AbortSignal) => Promise<QuestionAnswer>;
}

/** Such as "2 workers, 5 tools". Only connected workers count. */
export function countWorkers(statuses: WorkerStatus[]): string {
  const connected = statuses.filter(({ state }) => state === "connected");
  const tools = connected.flatMap((worker) => worker.tools);
  return `${count(connected.length, "worker")}, ${count(tools.length, "tool")}`;
}
