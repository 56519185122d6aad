// Small pieces of a chat. Nothing here needs a test runner, since the extension host has none.
import type { Message, Model, ModelRequest, OfferedTool, Reply } from "../../src/core/model";
import type { Content, Outcome } from "../../src/core/tool";

export const pixel: Content = {
  type: "image",
  mediaType: "image/png",
  data: "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==",
};

const asContent = (part: string | Content): Content =>
  typeof part === "string" ? { type: "text", text: part } : part;

export function user(...parts: (string | Content)[]): Message {
  return { role: "user", content: parts.map(asContent) };
}

export function called(...ids: string[]): Message {
  return { role: "assistant", blocks: ids.map((id) => ({ type: "call", id, name: "look", args: {} })) };
}

export function result(call: string, outcome: Outcome, ...parts: (string | Content)[]): Message {
  return { role: "tool", call, result: { outcome, content: parts.map(asContent) } };
}

export function tool(name: string, more: Partial<OfferedTool> = {}): OfferedTool {
  const inputSchema = { type: "object", properties: { id: { type: "number" } } };
  return { name, tool: name, description: `The tool ${name}.`, inputSchema, ...more };
}

export function idsOf({ blocks }: Reply): string[] {
  return blocks.flatMap((block) => (block.type === "call" ? block.id : []));
}

/** A reply, and a result for each of its calls. */
export function answered(reply: Reply): Message[] {
  return [
    { role: "assistant", blocks: reply.blocks },
    ...idsOf(reply).map((id) => result(id, "done", "Fine.")),
  ];
}

export function ask(model: Model, request: Partial<ModelRequest> = {}, listener = {}): Promise<Reply> {
  return model.ask(
    { system: "Be brief.", tools: [tool("look")], messages: [user("Go")], ...request },
    { signal: new AbortController().signal, onStream() {}, ...listener },
  );
}
