import type Anthropic from "@anthropic-ai/sdk";
import { findInexactNumber, isObject } from "../../core/json";
import { ModelError, type Block, type Reply, type ReplyListener, type Usage } from "../../core/model";

const stops: Record<Anthropic.StopReason, Reply["stop"]> = {
  end_turn: "finished",
  stop_sequence: "finished",
  tool_use: "calls",
  pause_turn: "paused",
  max_tokens: "cut",
  refusal: "refused",
  model_context_window_exceeded: "context-full",
  schema_enforcement_failed: "malformed",
};

interface Draft {
  block: Anthropic.ContentBlock;
  json: string;
}

/**
 * Gathers a stream into a reply. The SDK's own helper is not used, because it completes a call's
 * cut-off JSON into arguments that look whole.
 */
export async function readReply(
  events: AsyncIterable<Anthropic.RawMessageStreamEvent>,
  listener: ReplyListener,
): Promise<Reply> {
  const drafts: Draft[] = [];
  const usage: Usage = { input: 0, cacheWrite: 0, cacheRead: 0, output: 0 };
  let ending: Anthropic.RawMessageDeltaEvent["delta"] | undefined;
  let isWhole = false;
  for await (const event of events) {
    if (event.type === "message_start") updateUsage(usage, event.message.usage);
    else if (event.type === "content_block_start")
      drafts[event.index] = { block: event.content_block, json: "" };
    else if (event.type === "content_block_delta") extend(drafts[event.index], event.delta, listener);
    else if (event.type === "message_stop") isWhole = true;
    else if (event.type === "message_delta") {
      ending = event.delta;
      updateUsage(usage, event.usage);
    }
  }
  if (!isWhole)
    throw new ModelError("unreachable", "The reply broke off before its end, so nothing in it ran.");

  const blocks = drafts.flatMap(toBlocks);
  const calls = drafts.filter(({ block }) => block.type === "tool_use").length;
  let stop = (ending?.stop_reason && stops[ending.stop_reason]) || "malformed";
  if (stop === "calls" && blocks.filter(({ type }) => type === "call").length < calls) stop = "malformed";
  if (stop === "calls" && calls === 0) stop = "finished";
  if ((stop === "finished" || stop === "paused") && calls > 0) stop = "malformed";
  return {
    stop,
    blocks,
    usage,
    detail: ending?.stop_details?.explanation ?? ending?.stop_details?.category ?? undefined,
  };
}

function extend(
  draft: Draft | undefined,
  delta: Anthropic.RawContentBlockDelta,
  listener: ReplyListener,
): void {
  if (!draft) return;
  const { block } = draft;
  if (delta.type === "input_json_delta") draft.json += delta.partial_json;
  else if (delta.type === "signature_delta" && block.type === "thinking") block.signature = delta.signature;
  else if (delta.type === "thinking_delta" && block.type === "thinking") {
    block.thinking += delta.thinking;
    listener.onStream("thinking", delta.thinking);
  } else if (delta.type === "text_delta" && block.type === "text") {
    block.text += delta.text;
    listener.onStream("text", delta.text);
  }
}

function toBlocks({ block, json }: Draft): Block[] {
  if (block.type === "text") return [{ type: "text", text: block.text }];
  if (block.type === "thinking") return [{ type: "thinking", text: block.thinking, sealed: block }];
  if (block.type === "redacted_thinking") return [{ type: "thinking", text: "", sealed: block }];
  if (block.type !== "tool_use") return [];
  try {
    const args: unknown = json ? JSON.parse(json) : block.input;
    return isObject(args)
      ? [{ type: "call", id: block.id, name: block.name, args, fault: findInexactNumber(json) }]
      : [];
  } catch {
    return [];
  }
}

/** Counts are running totals, so each replaces the last. */
function updateUsage(usage: Usage, counts: Partial<Anthropic.MessageDeltaUsage> | undefined): void {
  usage.input = counts?.input_tokens ?? usage.input;
  usage.cacheWrite = counts?.cache_creation_input_tokens ?? usage.cacheWrite;
  usage.cacheRead = counts?.cache_read_input_tokens ?? usage.cacheRead;
  usage.output = counts?.output_tokens ?? usage.output;
}
