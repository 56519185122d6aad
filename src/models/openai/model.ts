import { openAiBaseUrl, type Model, type ModelChoice, type ModelSettings } from "../../core/model";
import { mendStop } from "../../core/model-reply";
import type { ModelContext } from "../connect";
import { Client } from "../http/client";
import type { Terms } from "../http/concessions";
import { checkEndpoint } from "../http/endpoint";
import { HttpModel, type ListedModel, type Protocol } from "../http/http-model";
import { readChatReply } from "./chat-reply";
import { buildChatRequest } from "./chat-request";
import { buildResponsesRequest, readResponse } from "./responses";

/**
 * llama.cpp, Ollama and vLLM, as their listings name them. Given a schema, they leave the model no way
 * to call a tool, and it makes up an answer that fits.
 */
const constrainWholeReply = new Set<unknown>(["llamacpp", "library", "vllm"]);

/** Any server of chat completions or of the Responses API. */
export function connectOpenAi(settings: ModelSettings, context: ModelContext): Model {
  return new HttpModel(settings, context, () => openProtocol(settings, context));
}

function openProtocol(settings: ModelSettings, context: ModelContext): Protocol {
  const endpoint = checkEndpoint(settings);
  const client = new Client(endpoint, context);
  // OpenAI's current models take tools only through Responses. Elsewhere, a refusal that says so leads there too.
  const { hostname } = new URL(endpoint.baseUrl);
  const onlyResponses =
    settings.provider === "openai-responses" ||
    `.${hostname}`.endsWith(`.${new URL(openAiBaseUrl).hostname}`);
  const usesResponses = (terms: Terms): boolean =>
    onlyResponses || (terms.has("useResponses") && !terms.has("noReasoning"));
  /** The name stored with a model's thinking, so that only it gets that back, at the same address. */
  const thinkerIn = (terms: Terms): string =>
    `${usesResponses(terms) ? "responses" : "openai"}/${settings.model ?? ""} ${endpoint.baseUrl}`;
  return {
    endpoint,
    build(request, terms) {
      const build = usesResponses(terms) ? buildResponsesRequest : buildChatRequest;
      return build({ ...settings, thinker: thinkerIn(terms) }, request, terms);
    },
    async send(body, _request, listener, terms) {
      const post = <Event>(path: string): AsyncIterable<Event> => client.stream(path, body, listener.signal);
      const draft = usesResponses(terms)
        ? await readResponse(post("/responses"), listener, thinkerIn(terms))
        : await readChatReply(post("/chat/completions"), listener, thinkerIn(terms));
      return mendStop(draft, Math.min(settings.maxTokens ?? Infinity, terms.maxTokens));
    },
    probe: (signal) => client.probe(onlyResponses ? "/responses" : "/chat/completions", signal),
    list: (signal) => client.get("/models", signal),
    toChoice,
    async avoid({ answerSchema, tools, noCalls }, describe) {
      if (!answerSchema || noCalls || tools.length === 0) return [];
      const { listed, isLate } = await describe();
      return isLate || constrainWholeReply.has(listed?.owned_by) ? ["noAnswerSchema"] : [];
    },
  };
}

/** Only OpenRouter says which of its models reason. OpenAI's are known by their names. */
function toChoice({ id, name, supported_parameters: parameters }: ListedModel): ModelChoice {
  const reasons = Array.isArray(parameters) ? parameters.includes("reasoning") : /^(gpt-[5-9]|o\d)/.test(id);
  return {
    id,
    label: typeof name === "string" ? name : id,
    efforts: reasons ? ["low", "medium", "high"] : [],
  };
}
