import type Anthropic from "@anthropic-ai/sdk";
import type { ModelRequest, ModelSettings } from "../../core/model";
import { loadedTools } from "../../core/model-prompt";
import { toBody } from "../http/body";
import type { Extra } from "../http/extras";
import { isClaude, sealerOf } from "./dialect";
import { declareForClaude, declarePlainly, fitAnswerSchema } from "./tools";
import { convertChat } from "./turns";

type Settings = ModelSettings & { model: string };

const claudeLimits = { usual: 32_000, long: 128_000 };
/** Some servers refuse a limit that their model's window has no room for. */
const otherLimits = { usual: 8192, long: 32_000 };

const cached = { cache_control: { type: "ephemeral" } } as const;

export function maxTokensOf({ model, maxTokens }: Settings, { longReply }: ModelRequest): number {
  const { usual, long } = isClaude(model) ? claudeLimits : otherLimits;
  return Math.min(maxTokens ?? (longReply ? long : usual), isClaude(model) ? long : Infinity);
}

/** The one place where a request is built. It is pure, and mends whatever the API would refuse. */
export function buildRequest(settings: Settings, request: ModelRequest, without: ReadonlySet<Extra>): Buffer {
  const { model } = settings;
  const { system, tools, noCalls, answerSchema } = request;
  const chat = convertChat(request.messages, { name: sealerOf(model), seesImages: !without.has("images") });
  const effort = without.has("effort") ? undefined : settings.effort;
  const schema = answerSchema && !without.has("schema") ? fitAnswerSchema(answerSchema, tools) : undefined;
  const fields: Omit<Anthropic.MessageCreateParamsStreaming, "messages"> = {
    model,
    stream: true,
    max_tokens: maxTokensOf(settings, request),
    ...((effort ?? schema) && {
      output_config: { effort, format: schema && { type: "json_schema", schema } },
    }),
  };
  const messages = chat.map(({ turns }) => turns);

  if (!isClaude(model)) {
    // These servers ignore `tool_choice`, so leaving the tools out is the only way to forbid calls.
    const declared = noCalls ? [] : loadedTools(tools, chat).map(declarePlainly);
    return toBody({ ...fields, system: system || undefined }, { tools: declared, messages });
  }
  const claudeFields: Partial<Anthropic.MessageCreateParams> = {
    ...(!without.has("effort") && { thinking: { type: "adaptive", display: "summarized" } }),
    ...(noCalls && tools.length > 0 && { tool_choice: { type: "none" } }),
    // One breakpoint follows the end of the chat; the other lets new chats share the tools and the prompt.
    ...cached,
    ...(system.trim() && { system: [{ type: "text", text: system, ...cached }] }),
  };
  return toBody({ ...fields, ...claudeFields }, { tools: declareForClaude(tools), messages });
}
