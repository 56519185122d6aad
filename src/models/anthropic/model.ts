import type Anthropic from "@anthropic-ai/sdk";
import {
  defaultBaseUrl,
  defaultModel,
  efforts,
  ModelError,
  type Model,
  type ModelChoice,
  type ModelSettings,
  type Reply,
  type ReplyListener,
  type Usage,
} from "../../core/model";
import { brokenOff, mendStop, ReplyMeter, type DraftBlock, type DraftReply } from "../../core/model-reply";
import { claudeRelease, isClaude } from "../claude";
import type { ModelContext } from "../connect";
import { Client } from "../http/client";
import type { Concession } from "../http/concessions";
import { checkEndpoint } from "../http/endpoint";
import { HttpModel, type ListedModel, type Protocol } from "../http/http-model";
import { buildRequest, maxTokensOf, thinkerName } from "./request";

const apiVersion = "2026-10-21";

export function connectAnthropic(given: ModelSettings, context: ModelContext): Model {
  const settings = { ...given, model: given.model || defaultModel, baseUrl: given.baseUrl || defaultBaseUrl };
  return new HttpModel(settings, context, () => openProtocol(settings, context));
}

function openProtocol(settings: ModelSettings & { model: string }, context: ModelContext): Protocol {
  const { model } = settings;
  const endpoint = checkEndpoint(settings);
  // A gateway with names of its own may need no key.
  const isAnthropics = model.startsWith("claude-");
  if (!endpoint.hasCredentials && (isAnthropics || endpoint.baseUrl === defaultBaseUrl))
    throw new ModelError("no-key", "No API key is set.");
  const client = new Client(endpoint, context, {
    headers: { "anthropic-version": apiVersion },
    namesEvents: true,
  });
  return {
    endpoint,
    build: (request, terms) => buildRequest(settings, request, terms),
    async send(body, request, listener, terms) {
      const events = client.stream<Anthropic.RawMessageStreamEvent>("/v1/messages", body, listener.signal);
      const draft = await readReply(events, listener, thinkerName(settings));
      return isClaude(model) ? draft : mendStop(draft, maxTokensOf(settings, request, terms));
    },
    probe: (signal) => client.probe("/v1/messages", signal),
    list: (signal) => client.get("/v1/models?limit=1000", signal),
    // Asking by name also resolves an alias, but few other servers answer it.
    retrieve: isAnthropics ? (signal) => client.get(`/v1/models/${pathPart(model)}`, signal) : undefined,
    toChoice,
    avoid: () => Promise.resolve(knownConcessions(model)),
  };
}

/** Some gateways' names hold `:` or `@`, which they expect as they are. */
function pathPart(name: string): string {
  return name.replace(/[^\w.~:@-]+/g, encodeURIComponent);
}

/** What older Claude models are known to refuse. Anything else is learnt from a refusal. */
function knownConcessions(model: string): Concession[] {
  const { family, version = Infinity } = claudeRelease(model) ?? {};
  const since: [Concession, number][] = [
    ["noSystemTurns", 4.8],
    ["noThinking", 4.6],
    ["noEffort", family === "opus" ? 4.5 : 4.6],
  ];
  return since.filter(([, first]) => version < first).map(([concession]) => concession);
}

function toChoice(model: ListedModel): ModelChoice {
  const { display_name: label, capabilities } = model as Partial<Anthropic.ModelInfo>;
  const levels = capabilities?.effort;
  return {
    id: model.id,
    label: label || model.id,
    efforts: efforts.filter((effort) =>
      levels
        ? levels[effort]?.supported
        : isClaude(model.id) && !knownConcessions(model.id).includes("noEffort"),
    ),
  };
}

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

interface PartialBlock {
  block: Anthropic.ContentBlock;
  json: string;
}

/** Gathers a stream into a reply. A call's JSON stays as it came, so cut-off arguments never look whole. */
async function readReply(
  events: AsyncIterable<Anthropic.RawMessageStreamEvent>,
  listener: ReplyListener,
  sealedBy: string | undefined,
): Promise<DraftReply> {
  const drafts: PartialBlock[] = [];
  const usage: Usage = { input: 0, cacheWrite: 0, cacheRead: 0, output: 0 };
  let ending: Anthropic.RawMessageDeltaEvent["delta"] | undefined;
  let isWhole = false;
  const meter = new ReplyMeter();
  for await (const event of events) {
    measure(event, meter);
    if (event.type === "message_start") updateUsage(usage, event.message.usage);
    else if (event.type === "content_block_start")
      drafts[event.index] = { block: event.content_block, json: "" };
    else if (event.type === "content_block_delta") extend(drafts[event.index], event.delta, listener);
    else if (event.type === "message_stop") isWhole = true;
    else if (event.type === "message_delta") {
      ending = event.delta;
      updateUsage(usage, event.usage);
    }
    if (usage.input + usage.cacheRead + usage.cacheWrite > 0) listener.onUsage?.(usage);
  }
  if (!isWhole) throw brokenOff();
  return {
    stop: (ending?.stop_reason && stops[ending.stop_reason]) || "malformed",
    blocks: drafts.flatMap((draft) => toBlocks(draft, sealedBy)),
    usage: Object.values(usage).some(Boolean) ? usage : undefined,
    detail: ending?.stop_details?.explanation ?? ending?.stop_details?.category ?? undefined,
  };
}

function measure(event: Anthropic.RawMessageStreamEvent, meter: ReplyMeter): void {
  if (event.type === "content_block_start") {
    meter.add(JSON.stringify(event.content_block));
    if (event.content_block.type === "tool_use") meter.addCall();
  } else if (event.type === "content_block_delta") {
    const { type: _type, ...pieces } = event.delta;
    meter.add(Object.values(pieces).join(""));
  }
}

function extend(
  draft: PartialBlock | undefined,
  delta: Anthropic.RawContentBlockDelta,
  listener: ReplyListener,
): void {
  if (!draft) return;
  const { block } = draft;
  if (delta.type === "input_json_delta") {
    draft.json += delta.partial_json;
    listener.onStream("text", "");
  } else if (delta.type === "signature_delta" && block.type === "thinking") block.signature = delta.signature;
  else if (delta.type === "thinking_delta" && block.type === "thinking") {
    block.thinking = (block.thinking ?? "") + delta.thinking;
    listener.onStream("thinking", delta.thinking);
  } else if (delta.type === "text_delta" && block.type === "text") {
    block.text = (block.text ?? "") + delta.text;
    listener.onStream("text", delta.text);
  }
}

function toBlocks({ block, json }: PartialBlock, sealedBy: string | undefined): DraftBlock[] {
  switch (block.type) {
    case "text":
      return [{ type: "text", text: block.text }];
    case "thinking": {
      // Claude refuses thinking that it did not sign, as from another model that goes by its name.
      const sealed = block.signature || sealedBy ? block : undefined;
      return [{ type: "thinking", text: block.thinking, sealed, sealedBy }];
    }
    case "redacted_thinking":
      return [{ type: "thinking", text: "", sealed: block, sealedBy }];
    case "tool_use":
      return [
        { type: "call", id: block.id, name: block.name, json: json || JSON.stringify(block.input ?? {}) },
      ];
    default:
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
