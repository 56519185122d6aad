// The shape of a Messages request without betas. Every object is strict: the API refuses unknown fields.
import * as z from "zod";

export class Refusal extends Error {
  constructor(
    message: string,
    readonly status = 400,
    readonly code?: string,
  ) {
    super(message);
  }
}

export function refuseIf(condition: unknown, message: string, code?: string): void {
  if (condition) throw new Refusal(message, 400, code);
}

const cacheControl = z.strictObject({ type: z.literal("ephemeral"), ttl: z.enum(["5m", "1h"]).optional() });
const cacheable = { cache_control: cacheControl.nullish() };
const callId = z.string().regex(/^[\w-]+$/);
const jsonObject = z.record(z.string(), z.unknown());

const text = z.strictObject({
  type: z.literal("text"),
  text: z.string().regex(/\S/, "text blocks must not be blank"),
  citations: z.null().optional(),
  ...cacheable,
});
const image = z.strictObject({
  type: z.literal("image"),
  source: z.strictObject({
    type: z.literal("base64"),
    media_type: z.enum(["image/jpeg", "image/png", "image/gif", "image/webp"]),
    data: z.string(),
  }),
  ...cacheable,
});
const toolReference = z.strictObject({
  type: z.literal("tool_reference"),
  tool_name: z.string(),
  ...cacheable,
});
const toolResult = z.strictObject({
  type: z.literal("tool_result"),
  tool_use_id: callId,
  content: z.preprocess(
    (content) => (content === undefined || content === "" ? [] : asBlocks(content)),
    z.array(z.discriminatedUnion("type", [text, image, toolReference])),
  ),
  is_error: z.boolean().optional(),
  status: z.enum(["running", "completed", "failed"]).optional(),
  ...cacheable,
});
const toolUse = z.strictObject({
  type: z.literal("tool_use"),
  id: callId,
  name: z.string().min(1),
  input: jsonObject,
  caller: z.strictObject({ type: z.literal("direct") }).optional(),
  ...cacheable,
});
const thinking = z.strictObject({ type: z.literal("thinking"), thinking: z.string(), signature: z.string() });
const redacted = z.strictObject({ type: z.literal("redacted_thinking"), data: z.string() });

function asBlocks(content: unknown) {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

function messageOf<Role extends string, Block extends z.ZodType>(role: Role, block: Block) {
  const content = z.preprocess(asBlocks, z.array(block).min(1, "content must not be empty"));
  return z.strictObject({ role: z.literal(role), content });
}

const message = z.discriminatedUnion("role", [
  messageOf("user", z.discriminatedUnion("type", [text, image, toolResult])),
  messageOf("assistant", z.discriminatedUnion("type", [text, toolUse, thinking, redacted])),
  messageOf("system", text),
]);

const tool = z.strictObject({
  type: z.literal("custom").nullish(),
  name: z.string().regex(/^[\w-]{1,128}$/),
  description: z.string().optional(),
  input_schema: jsonObject,
  input_examples: z.array(jsonObject).optional(),
  strict: z.boolean().optional(),
  defer_loading: z.boolean().optional(),
  eager_input_streaming: z.boolean().nullish(),
  ...cacheable,
});

const serial = { disable_parallel_tool_use: z.boolean().optional() };

const countRequest = z.strictObject({
  model: z.string(),
  messages: z.array(message).min(1).max(100_000),
  system: z.preprocess((system) => (system ? asBlocks(system) : []), z.array(text)).default([]),
  tools: z.array(tool).default([]),
  tool_choice: z
    .discriminatedUnion("type", [
      z.strictObject({ type: z.literal("none") }),
      z.strictObject({ type: z.enum(["auto", "any"]), ...serial }),
      z.strictObject({ type: z.literal("tool"), name: z.string(), ...serial }),
    ])
    .optional(),
  thinking: z
    .discriminatedUnion("type", [
      z.strictObject({ type: z.literal("adaptive"), display: z.enum(["summarized", "omitted"]).nullish() }),
      z.strictObject({ type: z.literal("disabled") }),
    ])
    .optional(),
  output_config: z
    .strictObject({
      effort: z.enum(["low", "medium", "high", "xhigh", "max"]).nullish(),
      format: z.strictObject({ type: z.literal("json_schema"), schema: jsonObject }).nullish(),
    })
    .optional(),
  ...cacheable,
});

export const maxOutputTokens = 128_000;

const createRequest = countRequest.extend({
  max_tokens: z.int().min(0).max(maxOutputTokens),
  stream: z.boolean().optional(),
  stop_sequences: z.array(z.string()).optional(),
  metadata: z.strictObject({ user_id: z.string().nullish() }).optional(),
  service_tier: z.enum(["auto", "standard_only"]).optional(),
});

/** A request in which every string shorthand has become a list of blocks. */
export type Prompt = z.output<typeof countRequest>;
export type Message = Prompt["messages"][number];
export type ContentBlock = Message["content"][number];

export function parsePrompt(body: unknown, endpoint: "create" | "count"): Prompt {
  const parsed = (endpoint === "create" ? createRequest : countRequest).safeParse(body);
  if (parsed.success) return parsed.data;
  throw new Refusal(
    parsed.error.issues.map((issue) => `${issue.path.join(".")}: ${issue.message}`).join("; "),
  );
}

export function blocksOf(messages: Message[]): ContentBlock[] {
  return messages.flatMap((each): ContentBlock[] => each.content);
}

/** The blocks inside tool results. */
export function resultBlocksOf(messages: Message[]) {
  return blocksOf(messages).flatMap((block) => (block.type === "tool_result" ? block.content : []));
}

export function referencedTools(messages: Message[]): string[] {
  return resultBlocksOf(messages).flatMap((block) =>
    block.type === "tool_reference" ? block.tool_name : [],
  );
}

export function isThinking(block: { type: string } | undefined): boolean {
  return block?.type === "thinking" || block?.type === "redacted_thinking";
}
