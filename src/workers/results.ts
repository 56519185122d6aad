import { isObject } from "../core/json";
import type { Args, Content, ToolResult } from "../core/tool";

export async function convertResult(result: Args): Promise<ToolResult> {
  const blocks: unknown[] = Array.isArray(result.content) ? result.content : [];
  const content = blocks.filter(isObject).map((block): Content => {
    if (block.type === "image")
      return { type: "image", mediaType: String(block.mimeType), data: String(block.data) };
    return { type: "text", text: typeof block.text === "string" ? block.text : JSON.stringify(block) };
  });
  return { outcome: result.isError ? "failed" : "done", content };
}
