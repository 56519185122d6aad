import type Anthropic from "@anthropic-ai/sdk";
import { memoize } from "../../core/memoize";
import type { Block, ModelRequest, ModelSettings, OfferedTool } from "../../core/model";
import {
  chatConverter,
  commonToolLimit,
  loadedTools,
  toPlainTurn,
  type Exchange,
  type PlainTurn,
  type Reader,
} from "../../core/model-prompt";
import { resultText, type Content, type JsonSchema, type ToolResult } from "../../core/tool";
import { portableSchema } from "../../schema/portable";
import { commonKeywords, schemaReducer, type StrictSchema } from "../../schema/strict";
import { toBody, toJsonItems, type JsonItems } from "../http/body";
import { claudeRelease, isClaude } from "../claude";
import type { Terms } from "../http/concessions";

/** The name stored with a model's thinking, so only it gets that back, at the same address. Claude's models accept each other's. */
export function thinkerName({ model, baseUrl }: Settings): string | undefined {
  return isClaude(model) ? undefined : `anthropic/${model} ${baseUrl ?? ""}`;
}

type Settings = ModelSettings & { model: string };

const claudeLimits = { usual: 32_000, long: 128_000 };
const olderClaudeLimits = { usual: 32_000, long: 64_000 };
/** Some servers refuse a limit that their model's window has no room for. */
const otherLimits = { usual: 8192, long: 32_000 };

const cached = { cache_control: { type: "ephemeral" } } as const;

type ResultBlock = Anthropic.TextBlockParam | Anthropic.ImageBlockParam | Anthropic.ToolReferenceBlockParam;

interface MessagesReader extends Reader {
  takesReferences: boolean;
  takesSystemTurns: boolean;
}

const convertChat = chatConverter((exchange, reader: MessagesReader) => {
  const reply = toTurn("assistant", exchange.reply.flatMap(toReplyBlocks));
  if (reader.takesReferences)
    return { turns: toJsonItems([...reply, ...toClaudeTurns(exchange, reader)]), loads: [] };
  const plain = toPlainTurn(exchange, reader);
  return { turns: toJsonItems([...reply, ...toCompatibleTurns(plain)]), loads: plain.loads };
});

export function maxTokensOf(
  { model, maxTokens }: Settings,
  { longReply }: ModelRequest,
  terms: Terms,
): number {
  const isOlder = (claudeRelease(model)?.version ?? Infinity) < 4.6;
  const { usual, long } = isOlder ? olderClaudeLimits : isClaude(model) ? claudeLimits : otherLimits;
  return Math.min(
    maxTokens ?? (longReply ? long : usual),
    isClaude(model) ? long : Infinity,
    terms.maxTokens,
  );
}

/** The one place where a request is built. It is pure, and mends whatever the API would refuse. */
export function buildRequest(settings: Settings, request: ModelRequest, terms: Terms): Buffer {
  const { model } = settings;
  const { system, tools, noCalls, answerSchema } = request;
  const takesReferences = isClaude(model) && !terms.has("noDeferral");
  const chat = convertChat(request.messages, {
    name: thinkerName(settings),
    seesImages: true,
    takesReferences,
    takesSystemTurns: !terms.has("noSystemTurns"),
  });
  const effort = terms.has("noEffort") ? undefined : settings.effort;
  const schema =
    answerSchema && !terms.has("noAnswerSchema") ? fitAnswerSchema(answerSchema, tools) : undefined;
  const fields: Omit<Anthropic.MessageCreateParamsStreaming, "messages"> = {
    model,
    stream: true,
    max_tokens: maxTokensOf(settings, request, terms),
    ...((effort ?? schema) && {
      output_config: { effort, format: schema && { type: "json_schema", schema } },
    }),
  };
  const messages = chat.map(({ turns }) => turns);

  if (!isClaude(model)) {
    // These servers ignore `tool_choice`, so leaving the tools out is the only way to forbid calls.
    const declared = noCalls ? [] : loadedTools(tools, chat, commonToolLimit).map(declarePortably);
    return toBody({ ...fields, system: system || undefined }, { tools: declared, messages });
  }
  const mark = terms.has("noCacheMarks") ? {} : cached;
  const claudeFields: Partial<Anthropic.MessageCreateParams> = {
    ...(!terms.has("noThinking") && { thinking: { type: "adaptive", display: "summarized" } }),
    ...(noCalls && tools.length > 0 && { tool_choice: { type: "none" } }),
    // One breakpoint follows the end of the chat; the other lets new chats share the tools and the prompt.
    ...mark,
    ...(system.trim() && { system: [{ type: "text", text: system, ...mark }] }),
  };
  const declared = declareForClaude(takesReferences ? tools : loadedTools(tools, chat), terms);
  return toBody({ ...fields, ...claudeFields }, { tools: declared, messages });
}

/** Whatever lies between two replies becomes one user turn, with any system text after it, as the API demands. */
function toClaudeTurns({ after }: Exchange, { takesSystemTurns }: MessagesReader): Anthropic.MessageParam[] {
  const system = after.flatMap((message) => (message.role === "system" ? message.text : [])).join("\n");
  const content = after.flatMap((message) => {
    if (message.role === "tool") return toResult(message.call, message.result);
    return message.role === "user"
      ? (message.content.flatMap(toBlocks) as Anthropic.ContentBlockParam[])
      : [];
  });
  if (!system) return toTurn("user", content);
  // System text may only follow a user turn.
  if (content.length === 0 || !takesSystemTurns)
    return toTurn("user", [...content, ...toText(`[Holdfast] ${system}`)]);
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

/** What one request may hold, its strict tools and its answer's schema together. */
const requestLimits = { optionals: 24, unions: 16 };
/** Claude's signed thinking forbids changing a tool later in a chat, so tools leave room for an answer's schema. */
const toolLimits = { tools: 20, optionals: 14, unions: 8 };

const reduce = schemaReducer(commonKeywords);

/** Each list's declarations, by the concessions that bear on them. */
const listsOf = memoize((_tools: readonly OfferedTool[]) => new Map<string, JsonItems>());

function declareForClaude(tools: readonly OfferedTool[], terms: Terms): JsonItems[] {
  const concessions = (["noStrictTools", "noDeferral", "noEagerInput"] as const).map((each) =>
    terms.has(each),
  );
  const [known, key] = [listsOf(tools), concessions.join()];
  if (known.has(key)) return [known.get(key)!];
  const [noStrictTools, noDeferral, noEagerInput] = concessions;
  const { strict } = chooseStrict(noStrictTools ? [] : tools);
  const declared = tools.map((tool) =>
    declare(tool, {
      strict: strict.has(tool) || undefined,
      defer_loading: (tool.deferred && !noDeferral) || undefined,
      // Otherwise a long argument is held back until it is whole, and the silence looks like a stall.
      eager_input_streaming: (takesLongText(tool) && !noEagerInput) || undefined,
    }),
  );
  known.set(key, Buffer.concat(declared));
  return [known.get(key)!];
}

/** Any tool of a worker may. Holdfast's own are marked only where they do, to keep the request small. */
function takesLongText({ strict, tool }: OfferedTool): boolean {
  return !strict || /^(write|edit|run|shell)/.test(tool);
}

/** Gives nothing for a schema that cannot be enforced beside these tools. */
function fitAnswerSchema(schema: JsonSchema, tools: readonly OfferedTool[]): JsonSchema | undefined {
  const reduced = reduce(schema);
  return reduced && fits(reduced, chooseStrict(tools).used, requestLimits) ? reduced.schema : undefined;
}

type Counts = Omit<StrictSchema, "schema">;

/** The earliest tools win. A chat only ever appends tools, so a tool that was strict stays strict. */
function chooseStrict(tools: readonly OfferedTool[]): { strict: Set<OfferedTool>; used: Counts } {
  const strict = new Set<OfferedTool>();
  const used = { optionals: 0, unions: 0 };
  for (const tool of tools) {
    const reduced = tool.strict && !tool.deferred ? reduce(tool.inputSchema) : undefined;
    if (!reduced || strict.size >= toolLimits.tools || !fits(reduced, used, toolLimits)) continue;
    strict.add(tool);
    used.optionals += reduced.optionals;
    used.unions += reduced.unions;
  }
  return { strict, used };
}

function fits(more: Counts, used: Counts, limits: Counts): boolean {
  return used.optionals + more.optionals <= limits.optionals && used.unions + more.unions <= limits.unions;
}

/** A server that imitates this API is often a gateway to OpenAI. */
const declarePortably = memoize((tool: OfferedTool) =>
  declare({ ...tool, inputSchema: portableSchema(tool.inputSchema) }),
);

/** Each tool's declarations, by their flags. */
const declarationsOf = memoize((_tool: OfferedTool) => new Map<string, JsonItems>());

function declare(tool: OfferedTool, flags: Partial<Anthropic.Tool> = {}): JsonItems {
  const { name, description, inputSchema } = tool;
  const [known, key] = [declarationsOf(tool), JSON.stringify(flags)];
  const schema = flags.strict ? reduce(inputSchema)?.schema : inputSchema;
  const declaration = known.get(key) ?? toJsonItems([{ name, description, input_schema: schema, ...flags }]);
  known.set(key, declaration);
  return declaration;
}
