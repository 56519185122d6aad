import Anthropic from "@anthropic-ai/sdk";
import type { Stream } from "@anthropic-ai/sdk/streaming";
import {
  defaultBaseUrl,
  defaultModel,
  efforts,
  ModelError,
  type Model,
  type ModelChoice,
  type ModelSettings,
} from "../../core/model";
import { defaultStallMs, mendStop } from "../../core/model-reply";
import { checkEndpoint, clientOptions } from "../http/endpoint";
import { HttpModel, type Protocol } from "../http/http-model";
import { findListed, readListing, type ListedModel } from "../http/listing";
import { isClaude, sealerOf } from "./dialect";
import { withCost } from "./prices";
import { buildRequest, maxTokensOf } from "./request";
import { readReply } from "./stream";

const apiVersion = "2026-10-21";
/** Claude sends keep-alives while it works, so its silence means trouble sooner. */
const claudeStallMs = 120_000;

export function connectAnthropic(given: ModelSettings): Model {
  const settings = { ...given, model: given.model || defaultModel, baseUrl: given.baseUrl || defaultBaseUrl };
  return new HttpModel(() => openProtocol(settings));
}

function openProtocol(settings: ModelSettings & { model: string }): Protocol {
  const { model } = settings;
  const endpoint = checkEndpoint(
    settings,
    settings.stallMs ?? (isClaude(model) ? claudeStallMs : defaultStallMs),
  );
  if (!endpoint.apiKey && (isClaude(model) || endpoint.baseUrl === defaultBaseUrl))
    throw new ModelError("no-key", "No API key is set.");
  const client = new Anthropic({
    ...clientOptions(endpoint, { "anthropic-version": apiVersion }),
    authToken: null,
    webhookKey: null,
    openTelemetry: false,
    streamIdleTimeout: null,
  });
  const listModels = async (signal: AbortSignal): Promise<ListedModel[]> =>
    readListing(await client.get("/v1/models", { query: { limit: 1000 }, signal }));

  return {
    endpoint,
    build: (request, without) => buildRequest(settings, request, without),
    async send(body, request, listener) {
      // `messages.create` would serialise the whole chat again.
      const options = { body, stream: true, signal: listener.signal };
      const events = await client.post<Stream<Anthropic.RawMessageStreamEvent>>("/v1/messages", options);
      const draft = await readReply(events, listener, sealerOf(model));
      if (!isClaude(model)) return mendStop(draft, maxTokensOf(settings, request));
      return { ...draft, usage: draft.usage && withCost(model, draft.usage) };
    },
    list: async (signal) => (await listModels(signal)).map(toChoice),
    async describe(signal) {
      // Asking by name also resolves an alias, but few other servers answer it.
      if (!isClaude(model)) return findListed(await listModels(signal), model);
      return findListed(readListing({ data: [await client.models.retrieve(model, {}, { signal })] }), model);
    },
  };
}

function toChoice(model: ListedModel): ModelChoice {
  const { display_name: label, capabilities } = model as Partial<Anthropic.ModelInfo>;
  const levels = capabilities?.effort;
  return {
    id: model.id,
    label: label || model.id,
    efforts: efforts.filter((effort) => (levels ? levels[effort]?.supported : isClaude(model.id))),
  };
}
