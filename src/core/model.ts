import type { Args, Content, ToolDeclaration, ToolResult } from "./tool";

export type Block =
  | { type: "text"; text: string }
  /** `sealed` is the provider's own block, which must go back to it unchanged. */
  | { type: "thinking"; text: string; sealed: unknown }
  | { type: "call"; id: string; name: string; args: Args; fault?: string };

export type Message =
  | { role: "user"; content: Content[] }
  | { role: "system"; text: string }
  | { role: "assistant"; blocks: Block[] }
  | { role: "tool"; call: string; result: ToolResult };

export interface OfferedTool extends ToolDeclaration {
  /** The gate's name for it. `name` differs once the tool's schema has changed within a chat. */
  tool: string;
  /** Stays out of the prompt until a result loads it. */
  deferred?: boolean;
}

export interface ModelRequest {
  system: string;
  tools: readonly OfferedTool[];
  /** Messages never change once they are here, so an adapter may cache by identity. */
  messages: readonly Message[];
  /** Asks for the largest reply that the model can give, after one was cut short. */
  longReply?: boolean;
}

export interface Usage {
  input: number;
  cacheWrite: number;
  cacheRead: number;
  output: number;
}

export interface Reply {
  /** Only `finished`, `calls` and `paused` replies are whole. */
  stop: "finished" | "calls" | "paused" | "cut" | "malformed" | "refused" | "context-full";
  blocks: Block[];
  detail?: string;
  usage: Usage;
}

export interface ReplyListener {
  signal: AbortSignal;
  onStream(kind: "text" | "thinking", text: string): void;
}

export interface Model {
  /** Rejects with a `ModelError`, or with anything once the signal has aborted. */
  ask(request: ModelRequest, listener: ReplyListener): Promise<Reply>;
}

export interface ModelSettings {
  model?: string;
  baseUrl?: string;
  apiKey?: string;
}

export const defaultModel = "claude-sonnet-5-6";
export const defaultBaseUrl = "https://api.anthropic.com";

export type ModelFailure =
  | "no-key"
  | "bad-key"
  | "unreachable"
  | "busy"
  | "too-long"
  | "stale-thinking"
  | "refused-request";

export class ModelError extends Error {
  readonly failure: ModelFailure;
  /** How long the provider asked to be left alone. */
  readonly retryAfterMs?: number;

  constructor(failure: ModelFailure, message: string, retryAfterMs?: number) {
    super(message);
    this.retryAfterMs = retryAfterMs;
    this.failure = failure;
  }
}
