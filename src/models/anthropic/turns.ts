import type Anthropic from "@anthropic-ai/sdk";
import type { Block } from "../../core/model";
import { chatConverter, toPlainTurn, type Exchange, type PlainTurn } from "../../core/model-prompt";
import { resultText, type Content, type ToolResult } from "../../core/tool";
import { toMembers } from "../http/body";

type ResultBlock = Anthropic.TextBlockParam | Anthropic.ImageBlockParam | Anthropic.ToolReferenceBlockParam;

export const convertChat = chatConverter((exchange, reader) => {
  const reply = toTurn("assistant", exchange.reply.flatMap(toReplyBlocks));
  const isClaude = reader.name === undefined;
  if (isClaude) return { turns: toMembers([...reply, ...toClaudeTurns(exchange)]), loads: [] };
  const plain = toPlainTurn(exchange, reader);
  return { turns: toMembers([...reply, ...toCompatibleTurns(plain)]), loads: plain.loads };
});

/** Whatever lies between two replies becomes one user turn, with any system text after it, as the API demands. */
function toClaudeTurns({ after }: Exchange): Anthropic.MessageParam[] {
  const system = after.flatMap((message) => (message.role === "system" ? message.text : [])).join("\n");
  const content = after.flatMap((message) => {
    if (message.role === "tool") return toResult(message.call, message.result);
    return message.role === "user"
      ? (message.content.flatMap(toBlocks) as Anthropic.ContentBlockParam[])
      : [];
  });
  if (!system) return toTurn("user", content);
  // System text may only follow a user turn.
  if (content.length === 0) return toTurn("user", toText(`[Holdfast] ${system}`));
  return [...toTurn("user", content), { role: "system", content: system }];
}

function toCompatibleTurns({ results, content }: PlainTurn): Anthropic.MessageParam[] {
  const answers = results.map(({ call, text, isError }): Anthropic.ToolResultBlockParam => {
    return { type: "tool_result", tool_use_id: call, content: text, ...(isError && { is_error: true }) };
  });
  // Given both in one turn, llama.cpp puts the user's words before the results, which breaks up call and result.
  return [
    ...toTurn("user", answers),
    ...toTurn("user", content.flatMap(toBlocks) as Anthropic.ContentBlockParam[]),
  ];
}

function toTurn(
  role: "user" | "assistant",
  content: Anthropic.ContentBlockParam[],
): Anthropic.MessageParam[] {
  return content.length > 0 ? [{ role, content }] : [];
}

function toReplyBlocks(block: Block): Anthropic.ContentBlockParam[] {
  if (block.type === "text") return toText(block.text);
  if (block.type === "thinking") return block.sealed ? [block.sealed as Anthropic.ThinkingBlockParam] : [];
  return [{ type: "tool_use", id: block.id, name: block.name, input: block.args }];
}

function toResult(id: string, result: ToolResult): Anthropic.ToolResultBlockParam {
  const base = { type: "tool_result", tool_use_id: id } as const;
  // An error must be all text.
  if (result.outcome !== "done")
    return { ...base, is_error: true, content: toText(resultText(result).replace("\n", " ")) };
  const blocks = result.content.flatMap(toBlocks);
  // References may not be mixed with anything else.
  const references = blocks.filter(({ type }) => type === "tool_reference");
  if (references.length > 0) return { ...base, content: references };
  return { ...base, content: blocks.length > 0 ? blocks : toText("(no output)") };
}

function toBlocks(content: Content): ResultBlock[] {
  if (content.type === "text") return toText(content.text);
  if (content.type === "tool") return [{ type: "tool_reference", tool_name: content.name }];
  const mediaType = content.mediaType as Anthropic.Base64ImageSource["media_type"];
  return [{ type: "image", source: { type: "base64", media_type: mediaType, data: content.data } }];
}

function toText(text: string): Anthropic.TextBlockParam[] {
  return text.trim() ? [{ type: "text", text }] : [];
}
