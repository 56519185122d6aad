// Puts a scripted answer on the wire.
import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import type { Answer, Block, Fault, ModelRequest } from "./model-server-replies";

type Frame = { type: string; [field: string]: unknown };

/** An answer with every default filled in. */
export function complete(answer: Answer, request: ModelRequest, inputTokens: number) {
  const { thinking } = request;
  const showsThinking = thinking?.type === "adaptive" && thinking.display === "summarized";
  const parts = answer.blocks.map((part) =>
    part.type === "thinking" && !showsThinking ? { ...part, thinking: "" } : part,
  );
  const inferred = parts.some(({ type }) => type === "tool_use") ? "tool_use" : "end_turn";
  return {
    parts,
    head: { id: `msg_${randomUUID()}`, type: "message", role: "assistant", model: request.model },
    ending: {
      stop_reason: answer.stop ?? inferred,
      stop_sequence: null,
      stop_details: answer.stopDetails ?? null,
    },
    usage: {
      input_tokens: inputTokens,
      cache_creation_input_tokens: 0,
      cache_read_input_tokens: 0,
      output_tokens: 20,
      ...answer.usage,
    },
  };
}

type Completed = ReturnType<typeof complete>;

export function wholeMessage({ head, parts, ending, usage }: Completed): object {
  const content = parts.map((part) => {
    if (isFault(part) || part.halfway) throw new Error("A fault needs a streaming request.");
    if (part.type !== "tool_use") return part;
    return { ...opening(part), input: JSON.parse(part.json) };
  });
  return { ...head, content, ...ending, usage };
}

export async function stream(
  answer: Completed,
  response: ServerResponse,
  closed: Promise<unknown>,
): Promise<void> {
  const send = (frame: Frame) => response.write(`event: ${frame.type}\ndata: ${JSON.stringify(frame)}\n\n`);
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const step of stepsOf(answer)) {
    if (response.destroyed) return;
    if (!isFault(step)) send(step);
    else if (step.type === "hang") await step.wait(closed);
    else if (step.type === "cut") {
      // A client drops what it has not yet read when the socket breaks.
      await sleep(50);
      response.destroy();
    } else {
      if (step.type === "error") send(step);
      break;
    }
  }
  response.end();
}

function isFault(step: { type: string }): step is Fault {
  return ["hang", "cut", "end", "error"].includes(step.type);
}

function* stepsOf({ head, parts, ending, usage }: Completed): Generator<Frame | Fault> {
  const undecided = { stop_reason: null, stop_sequence: null, stop_details: null };
  yield {
    type: "message_start",
    message: { ...head, content: [], ...undecided, usage: { ...usage, output_tokens: 1 } },
  };
  yield { type: "ping" };
  let index = 0;
  for (const part of parts) {
    if (isFault(part)) yield part;
    else yield* blockSteps(part, index++);
  }
  yield { type: "message_delta", delta: ending, usage: { output_tokens: usage.output_tokens } };
  yield { type: "message_stop" };
}

function* blockSteps(block: Block, index: number): Generator<Frame | Fault> {
  const frame = (delta: object) => ({ type: "content_block_delta", index, delta });
  const [first, second] = deltasOf(block);
  yield { type: "content_block_start", index, content_block: opening(block) };
  if (first) yield frame(first);
  if (block.halfway) yield block.halfway;
  if (second) yield frame(second);
  if (block.type === "thinking") yield frame({ type: "signature_delta", signature: block.signature });
  yield { type: "content_block_stop", index };
}

function opening(block: Block): object {
  switch (block.type) {
    case "text":
      return { type: "text", text: "" };
    case "thinking":
      return { type: "thinking", thinking: "", signature: "" };
    case "redacted_thinking":
      return { type: "redacted_thinking", data: block.data };
    case "tool_use":
      return { type: "tool_use", id: block.id, name: block.name, input: {}, caller: { type: "direct" } };
  }
}

function deltasOf(block: Block): object[] {
  switch (block.type) {
    case "text":
      return halves(block.text).map((text) => ({ type: "text_delta", text }));
    case "thinking":
      return halves(block.thinking).map((thinking) => ({ type: "thinking_delta", thinking }));
    case "redacted_thinking":
      return [];
    case "tool_use":
      // A call without arguments arrives as one empty fragment, not as "{}".
      return (block.json === "{}" ? [""] : halves(block.json)).map((partial_json) => ({
        type: "input_json_delta",
        partial_json,
      }));
  }
}

function halves(content: string): string[] {
  const characters = Array.from(content);
  const middle = Math.ceil(characters.length / 2);
  return [characters.slice(0, middle).join(""), characters.slice(middle).join("")].filter(Boolean);
}
