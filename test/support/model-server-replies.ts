// The vocabulary in which a test scripts the model.
import { randomUUID } from "node:crypto";
import type Anthropic from "@anthropic-ai/sdk";

export type ModelRequest = Anthropic.MessageCreateParams;

export interface Hang {
  type: "hang";
  /** Everything before this point has been sent. */
  reached: Promise<void>;
  /** The client hung up while waiting here. */
  aborted: Promise<void>;
  release(): void;
  wait(closed: Promise<unknown>): Promise<void>;
}

export type Fault = Hang | { type: "cut" } | { type: "end" } | { type: "error"; error: object };

export type Block = { halfway?: Fault } & (
  | { type: "text"; text: string }
  | { type: "tool_use"; id: string; name: string; json: string }
  | { type: "thinking"; thinking: string; signature: string }
  | { type: "redacted_thinking"; data: string }
);

export interface Answer {
  blocks: (Block | Fault)[];
  /** By default `tool_use` if there is a call, else `end_turn`. */
  stop?: Anthropic.StopReason | (string & {});
  stopDetails?: object;
  usage?: Partial<Anthropic.Usage>;
}

export interface HttpError {
  status: number;
  type?: string;
  message?: string;
  code?: string;
  headers?: Record<string, string>;
}

export type FixedReply = string | Answer["blocks"] | Answer | HttpError;
export type Reply = FixedReply | ((request: ModelRequest) => Reply | Promise<Reply>);

export function text(content: string): Block {
  return { type: "text", text: content };
}

export function call(name: string, input: unknown = {}, id?: string): Block {
  return rawCall(name, JSON.stringify(input), id);
}

/** A call whose arguments are streamed exactly as given, valid JSON or not. */
export function rawCall(name: string, json: string, id = `toolu_${randomUUID().slice(0, 8)}`): Block {
  return { type: "tool_use", id, name, json };
}

export function thinking(thought: string, signature: string = randomUUID()): Block {
  return { type: "thinking", thinking: thought, signature };
}

export function redacted(data: string): Block {
  return { type: "redacted_thinking", data };
}

/** Destroys the socket. */
export function cut(): Fault {
  return { type: "cut" };
}

/** Ends the body cleanly, with no `message_stop`. */
export function endEarly(): Fault {
  return { type: "end" };
}

export function streamError(type = "overloaded_error", message = "Overloaded"): Fault {
  return { type: "error", error: { type, message } };
}

/** Sends nothing more until the test releases it or the client hangs up. */
export function hang(): Hang {
  const [reached, aborted, released] = [signal(), signal(), signal()];
  return {
    type: "hang",
    reached: reached.promise,
    aborted: aborted.promise,
    release: released.resolve,
    async wait(closed) {
      reached.resolve();
      const hungUp = await Promise.race([released.promise.then(() => false), closed.then(() => true)]);
      if (hungUp) aborted.resolve();
    },
  };
}

/** Moves a fault inside a block, to strike once half of its characters have been sent. */
export function halfway(block: Block, fault: Fault): Block {
  return { ...block, halfway: fault };
}

export function lastResults(request: ModelRequest | undefined) {
  if (!request) throw new Error("The model got no such request.");
  const blocks = request.messages.findLast(({ role }) => role === "user")?.content ?? [];
  if (typeof blocks === "string") return [];
  return blocks
    .filter((block) => block.type === "tool_result")
    .map(({ tool_use_id, is_error, content = [] }) => {
      const parts = typeof content === "string" ? [{ type: "text" as const, text: content }] : content;
      const texts = parts.flatMap((part) => (part.type === "text" ? part.text : []));
      return { id: tool_use_id, text: texts.join("\n"), isError: is_error ?? false, content: parts };
    });
}

function signal() {
  let resolve!: () => void;
  const promise = new Promise<void>((settle) => (resolve = settle));
  return { promise, resolve };
}
