import { OpenAI } from "openai/client";
import type { ChatCompletionChunk } from "openai/resources/chat/completions";
import type { Stream } from "openai/streaming";
import type { Model, ModelChoice, ModelSettings } from "../../core/model";
import { defaultStallMs, mendStop } from "../../core/model-reply";
import { checkEndpoint, clientOptions } from "../http/endpoint";
import { HttpModel, type Protocol } from "../http/http-model";
import { findListed, readListing, type ListedModel } from "../http/listing";
import { buildRequest, sealerOf } from "./request";
import { readReply } from "./stream";

/**
 * llama.cpp, Ollama and vLLM, as their listings name them. Given a schema, they leave the model no way
 * to call a tool, and it makes up an answer that fits.
 */
const constrainWholeReply = new Set<unknown>(["llamacpp", "library", "vllm"]);

/** Any server of chat completions. There is no default address, since none is the obvious one. */
export function connectOpenAi(settings: ModelSettings): Model {
  return new HttpModel(() => openProtocol(settings));
}

function openProtocol(settings: ModelSettings): Protocol {
  const endpoint = checkEndpoint(settings, settings.stallMs ?? defaultStallMs);
  const client = new OpenAI({
    ...clientOptions(endpoint),
    adminAPIKey: null,
    organization: null,
    project: null,
    webhookSecret: null,
  });
  const listModels = async (signal: AbortSignal): Promise<ListedModel[]> =>
    readListing(await client.get("/models", { signal }));

  return {
    endpoint,
    build: (request, without) => buildRequest(settings, request, without),
    async send(body, _request, listener) {
      // `chat.completions.create` would serialise the whole chat again.
      const options = { body, stream: true, signal: listener.signal };
      const chunks = await client.post<Stream<ChatCompletionChunk>>("/chat/completions", options);
      return mendStop(await readReply(chunks, listener, sealerOf(settings)), settings.maxTokens);
    },
    list: async (signal) => (await listModels(signal)).map(toChoice),
    describe: async (signal) => findListed(await listModels(signal), settings.model),
    async avoid({ answerSchema, tools, noCalls }, describe) {
      if (!answerSchema || noCalls || tools.length === 0) return [];
      const { listed, isLate } = await describe();
      return isLate || constrainWholeReply.has(listed?.owned_by) ? ["schema"] : [];
    },
  };
}

/** Only OpenRouter says which of its models reason. */
function toChoice({ id, name, supported_parameters: parameters }: ListedModel): ModelChoice {
  const reasons = Array.isArray(parameters) && parameters.includes("reasoning");
  return {
    id,
    label: typeof name === "string" ? name : id,
    efforts: reasons ? ["low", "medium", "high"] : [],
  };
}
