import Anthropic, { APIConnectionError, APIError } from "@anthropic-ai/sdk";
import { isObject } from "../../core/json";
import {
  defaultBaseUrl,
  defaultModel,
  ModelError,
  type Model,
  type ModelRequest,
  type ModelSettings,
  type Reply,
  type ReplyListener,
} from "../../core/model";
import { errorMessage, oneLine } from "../../core/text";
import { buildRequest } from "./request";
import { readReply } from "./stream";

export class AnthropicModel implements Model {
  readonly #settings: ModelSettings;
  #client?: Anthropic;

  constructor(settings: ModelSettings) {
    this.#settings = settings;
  }

  async contextWindow(): Promise<number | undefined> {
    return undefined;
  }

  async list(): Promise<[]> {
    return [];
  }

  async ask(request: ModelRequest, listener: ReplyListener): Promise<Reply> {
    const { model, apiKey = "" } = this.#settings;
    const baseUrl = this.#settings.baseUrl || defaultBaseUrl;
    this.#client ??= createClient(baseUrl, apiKey.trim());
    try {
      const body = buildRequest(model || defaultModel, request);
      return await readReply(await this.#client.messages.create(body, { signal: listener.signal }), listener);
    } catch (error) {
      throw error instanceof APIError ? explain(error, new URL(baseUrl).origin, apiKey.trim()) : error;
    }
  }
}

/** Every option that the SDK would take from the environment is set, so that only the user's choice counts. */
function createClient(baseURL: string, apiKey: string): Anthropic {
  if (!apiKey) throw new ModelError("no-key", "No API key is set.");
  if (!/^[\x21-\x7E]+$/.test(apiKey))
    throw new ModelError("bad-key", "The API key has characters that no key has.");
  if (!/^https?:\/\//i.test(baseURL) || !URL.canParse(baseURL)) {
    throw new ModelError("unreachable", `"${baseURL}" is not an http or https address.`);
  }
  const fetchWithOwnHeaders: typeof fetch = (url, init) => {
    // ANTHROPIC_CUSTOM_HEADERS has no switch, and could replace the key.
    const version = new Headers(init?.headers).get("anthropic-version") ?? "";
    const headers = {
      "anthropic-version": version,
      authorization: `Bearer ${apiKey}`,
      "content-type": "application/json",
    };
    return fetch(url, { ...init, headers, redirect: "error" });
  };
  const unused = {
    authToken: null,
    webhookKey: null,
    openTelemetry: false,
    logLevel: "off",
    maxRetries: 0,
  } as const;
  return new Anthropic({ ...unused, baseURL, apiKey, fetch: fetchWithOwnHeaders });
}

function explain(error: APIError, address: string, apiKey: string): ModelError {
  const { status } = error;
  const body = isObject(error.error) && isObject(error.error.error) ? error.error.error : {};
  const said = oneLine(
    (typeof body.message === "string" ? body.message : error.message).replaceAll(apiKey, "…"),
    500,
  );
  if (error instanceof APIConnectionError) {
    return new ModelError("unreachable", `Could not reach ${address}: ${errorMessage(rootCause(error))}`);
  }
  if (status === 401) return new ModelError("bad-key", `${address} did not accept the API key.`);
  if (said.includes("bound to a different conversation")) return new ModelError("stale-thinking", said);
  if (status === 413 || said.includes("prompt is too long")) {
    return new ModelError(
      "too-long",
      "The chat no longer fits the model's context. Start a new one with /new.",
    );
  }
  if (status === undefined || status >= 500 || [408, 409, 429].includes(status)) {
    return new ModelError(
      "busy",
      `The model's service is busy or failing: ${said}`,
      retryAfterMs(error.headers),
    );
  }
  return new ModelError("refused-request", `${address} refused the request (${status}): ${said}`);
}

function retryAfterMs(headers: Headers | undefined): number | undefined {
  return Number(headers?.get("retry-after-ms")) || Number(headers?.get("retry-after")) * 1000 || undefined;
}

function rootCause(error: unknown): unknown {
  return error instanceof Error && error.cause ? rootCause(error.cause) : error;
}
