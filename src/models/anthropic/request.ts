import type Anthropic from "@anthropic-ai/sdk";
import type { Block, Message, ModelRequest, OfferedTool } from "../../core/model";
import { resultText, type Content, type ToolResult } from "../../core/tool";

const usualMaxTokens = 32_000;
const largestMaxTokens = 128_000;

type ResultBlock = Anthropic.TextBlockParam | Anthropic.ImageBlockParam | Anthropic.ToolReferenceBlockParam;

/** The one place where a request is built. It is pure, and mends whatever the API would refuse. */
export function buildRequest(model: string, request: ModelRequest): Anthropic.MessageCreateParamsStreaming {
  return {
    model,
    stream: true,
    max_tokens: request.longReply ? largestMaxTokens : usualMaxTokens,
    thinking: { type: "adaptive", display: "summarized" },
    // One breakpoint follows the end of the chat; the other lets new chats share the tools and the prompt.
    cache_control: { type: "ephemeral" },
    system: [{ type: "text", text: request.system, cache_control: { type: "ephemeral" } }],
    tools: request.tools.map(toTool),
    messages: toTurns(request.messages),
  };
}

function toTool({ name, description, inputSchema, deferred }: OfferedTool): Anthropic.Tool {
  const tool = wellFormed({ name, description, input_schema: inputSchema as Anthropic.Tool.InputSchema });
  return deferred ? { ...tool, defer_loading: true } : tool;
}

/** Whatever lies between two replies becomes one user turn, with any system text after it, as the API demands. */
function toTurns(messages: readonly Message[]): Anthropic.MessageParam[] {
  const turns: Anthropic.MessageParam[] = [];
  let user: Anthropic.ContentBlockParam[] = [];
  let system: string[] = [];
  const closeUserTurn = (): void => {
    if (user.length === 0) return;
    turns.push({ role: "user", content: user });
    if (system.length > 0) turns.push({ role: "system", content: system.join("\n") });
    user = [];
    system = [];
  };
  for (const message of messages) {
    if (message.role === "system") system.push(message.text);
    else if (message.role === "user")
      user.push(...(message.content.flatMap(toResultBlocks) as Anthropic.ContentBlockParam[]));
    else if (message.role === "tool") user.push(toResult(message.call, message.result));
    else {
      const content = toReply(message.blocks);
      if (content.length === 0) continue;
      closeUserTurn();
      turns.push({ role: "assistant", content });
    }
  }
  closeUserTurn();
  return turns;
}

function toReply(blocks: Block[]): Anthropic.ContentBlockParam[] {
  const content = blocks.flatMap((block): Anthropic.ContentBlockParam[] => {
    if (block.type === "thinking") return [block.sealed as Anthropic.ThinkingBlockParam];
    if (block.type === "text") return toText(block.text);
    return [{ type: "tool_use", id: block.id, name: block.name, input: wellFormed(block.args) }];
  });
  // A turn may not end in thinking.
  return content.slice(0, content.findLastIndex(({ type }) => type === "text" || type === "tool_use") + 1);
}

function toResult(id: string, result: ToolResult): Anthropic.ToolResultBlockParam {
  const base = { type: "tool_result", tool_use_id: id } as const;
  // An error must be all text.
  if (result.outcome !== "done")
    return { ...base, is_error: true, content: toText(resultText(result).replace("\n", " ")) };
  const blocks = result.content.flatMap(toResultBlocks);
  // References may not be mixed with anything else.
  const references = blocks.filter(({ type }) => type === "tool_reference");
  if (references.length > 0) return { ...base, content: references };
  return { ...base, content: blocks.length > 0 ? blocks : toText("(no output)") };
}

function toResultBlocks(content: Content): ResultBlock[] {
  if (content.type === "text") return toText(content.text);
  if (content.type === "tool") return [{ type: "tool_reference", tool_name: content.name }];
  const mediaType = content.mediaType as Anthropic.Base64ImageSource["media_type"];
  return [{ type: "image", source: { type: "base64", media_type: mediaType, data: content.data } }];
}

function toText(text: string): Anthropic.TextBlockParam[] {
  return text.trim() ? [{ type: "text", text: text.toWellFormed() }] : [];
}

/** Half a surrogate pair anywhere makes the API refuse the whole request. */
function wellFormed<Value>(value: Value): Value {
  if (typeof value === "string") return value.toWellFormed() as Value;
  if (Array.isArray(value)) return value.map(wellFormed) as Value;
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(wellFormed)) as Value;
}
