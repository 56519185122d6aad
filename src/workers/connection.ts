// What the bridge needs from MCP, in terms that name no SDK.
import type { Args, JsonSchema } from "../core/tool";
import type { OAuthClient, QuestionAnswer, SecretStore, WorkerQuestion } from "../core/worker";
import type { Supervised } from "../system/process";

export type Listing = "tools" | "prompts" | "resources";

export interface McpRequest {
  method: string;
  params: Args;
  /** Of the tool that is called. It may ask for some arguments to be repeated in HTTP headers. */
  inputSchema?: JsonSchema;
  timeoutSeconds: number;
  signal?: AbortSignal;
  onProgress?: (text: string) => void;
}

/** What became of a request. Each `reason` is a sentence. */
export type SendOutcome =
  | { kind: "answered"; result: Args }
  /** The worker answered with an error. */
  | { kind: "error"; reason: string; isUnknownMethod: boolean }
  /** The worker did not get it. If its server refused the session or token, `cure` says what the next send needs. */
  | { kind: "not-sent"; reason: string; cure?: "new-session" | "new-token" | "sign-in" }
  | { kind: "unanswered"; reason: string; timedOut?: boolean };

export interface Connection {
  /** What the worker tells a model about its tools. */
  instructions(): string | undefined;
  offers(listing: Listing): boolean;
  /** Sends at most once, and never rejects. If the worker asks for input first, that is part of the one request. */
  send(request: McpRequest): Promise<SendOutcome>;
  throwIfClosed(): void;
  /** Closes once the requests in flight have their answers. */
  retire(): void;
}

/** A local worker's process. */
export interface WorkerProcess {
  started: Promise<Supervised>;
  /** Ends it, or keeps it from starting. */
  release(): Promise<void>;
}

export interface ConnectionHost {
  /** For a local worker. It is started first, so that it boots while the MCP SDK loads. */
  process?: WorkerProcess;
  /** The environment that Holdfast was started with. */
  env: NodeJS.ProcessEnv;
  /** Aborting it closes the connection, or the attempt to make one. */
  signal: AbortSignal;
  /** Takes the work of closing, so that the host can wait for it. */
  track(closing: Promise<void>): void;
  log(line: string): void;
  onListChanged(listing: Listing): void;
  /** The connection takes no new requests. Those in flight still get their outcomes. */
  onLost(reason: string): void;
  elicit?: (question: Omit<WorkerQuestion, "worker">, signal: AbortSignal) => Promise<QuestionAnswer>;
  /** The folders to tell the worker of. Without this, it is not offered roots. */
  roots?: () => string[];
  account?: Account;
}

/** Where a remote worker's sign-in is kept. */
export interface Account {
  url: string;
  oauth: OAuthClient;
  secrets: SecretStore;
  /** Names both the secret and its lock. */
  key: string;
  lockFolder: string;
  /** What the worker asked for when it last refused a request as unauthorised. */
  challenge?: { scope?: string; resourceMetadataUrl?: URL };
  /** Told of every token, so that none reaches the log. */
  hide(secret: string): void;
}

/** Trying again cannot help until a person has done what the message says. */
export class NeedsPerson extends Error {}

export class NeedsSignIn extends NeedsPerson {}
