// A scripted Claude Messages API on loopback. It refuses what the real one refuses, so a test that
// passes against it has also shown that the requests were well formed.
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { Memory } from "./model-server-memory";
import { text, type Answer, type HttpError, type ModelRequest, type Reply } from "./model-server-replies";
import { maxOutputTokens, parsePrompt, Refusal, refuseIf } from "./model-server-request";
import { checkPrompt, estimateTokens, refuseLoneSurrogates } from "./model-server-rules";
import { complete, stream, wholeMessage } from "./model-server-stream";

export * from "./model-server-replies";

export type ModelServer = Awaited<ReturnType<typeof startModel>>;

const key = "sk-fake-key-for-tests";
const currentModels = ["claude-opus-5-6", "claude-sonnet-5-6", "claude-fable-5-2", "claude-haiku-5-5"];

const errorTypes: Record<number, string> = {
  400: "invalid_request_error",
  401: "authentication_error",
  402: "billing_error",
  403: "permission_error",
  404: "not_found_error",
  409: "conflict_error",
  413: "request_too_large",
  429: "rate_limit_error",
  504: "timeout_error",
  529: "overloaded_error",
};

export async function startModel({ models = currentModels, contextWindow = 1_000_000 } = {}) {
  const queue: Reply[] = [];
  const requests: ModelRequest[] = [];
  const headers: IncomingHttpHeaders[] = [];
  const refusals: { status: number; message: string; body: unknown }[] = [];
  const memory = new Memory();

  function admit(body: unknown, endpoint: "create" | "count") {
    const prompt = parsePrompt(body, endpoint);
    if (!models.includes(prompt.model)) throw new Refusal(`model: ${prompt.model}`, 404);
    checkPrompt(prompt);
    memory.checkThinking(prompt);
    return prompt;
  }

  async function create(body: ModelRequest, response: ServerResponse) {
    const prompt = admit(body, "create");
    memory.checkEnding(prompt);
    const tokens = estimateTokens(prompt);
    refuseIf(tokens > contextWindow, `prompt is too long: ${tokens} tokens > ${contextWindow} maximum`);
    requests.push(body);
    headers.push(response.req.headers);

    const closed = new Promise((resolve) => response.once("close", resolve));
    const reply = await resolveReply(queue.shift(), body);
    if ("status" in reply) return sendError(response, reply);
    const answer = complete(reply, body, tokens);
    memory.remember(prompt, answer.parts, answer.ending.stop_reason);
    if (body.stream) await stream(answer, response, closed);
    else sendJson(response, wholeMessage(answer));
  }

  async function route(request: IncomingMessage, body: unknown, response: ServerResponse) {
    const endpoint = `${request.method} ${request.url?.split("?")[0]}`;
    const model = models.find((id) => endpoint === `GET /v1/models/${id}`);
    if (endpoint === "POST /v1/messages") await create(body as ModelRequest, response);
    else if (endpoint === "POST /v1/messages/count_tokens") {
      sendJson(response, { input_tokens: estimateTokens(admit(body, "count")) });
    } else if (endpoint === "GET /v1/models") {
      const data = models.map((id) => describeModel(id, contextWindow));
      sendJson(response, { data, has_more: false, first_id: models[0], last_id: models.at(-1) });
    } else if (model) sendJson(response, describeModel(model, contextWindow));
    else throw new Refusal(`no such endpoint: ${endpoint}`, 404);
  }

  async function serve(request: IncomingMessage, response: ServerResponse) {
    const bytes = await buffer(request).catch(() => undefined);
    if (!bytes) return;
    let body: unknown;
    try {
      checkHeaders(request.headers);
      body = parseBody(bytes);
      await route(request, body, response);
    } catch (error) {
      // A broken script is also answered with a 400, which no client retries.
      const { status, message, code } = error instanceof Refusal ? error : new Refusal(String(error));
      refusals.push({ status, message, body });
      sendError(response, { status, message, code });
    }
  }

  const server = createServer((request, response) => void serve(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    key,
    /** The bodies of accepted requests, as sent. */
    requests,
    /** Their headers, in the same order. */
    headers,
    refusals,
    reply: (...replies: Reply[]) => void queue.push(...replies),
    /** Forgets queued replies and recorded requests, for tests that share one server. */
    reset() {
      for (const list of [queue, requests, headers, refusals]) list.length = 0;
    },
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}

async function resolveReply(reply: Reply | undefined, body: ModelRequest): Promise<Answer | HttpError> {
  if (reply === undefined) throw new Refusal("the test's reply queue is empty");
  if (typeof reply === "function") return resolveReply(await reply(body), body);
  if (typeof reply === "string") return { blocks: [text(reply)] };
  return Array.isArray(reply) ? { blocks: reply } : reply;
}

function checkHeaders(headers: IncomingHttpHeaders): void {
  const offered = headers.authorization?.match(/^Bearer (.*)/)?.[1] ?? headers["x-api-key"];
  if (offered !== key) throw new Refusal("invalid API key", 401);
  refuseIf(!headers["anthropic-version"], "the anthropic-version header is required");
  refuseIf(headers["anthropic-beta"], `unknown beta: ${String(headers["anthropic-beta"])}`);
}

function parseBody(bytes: Buffer): unknown {
  if (bytes.length > 32 * 2 ** 20) throw new Refusal("the request is over 32 MB", 413);
  return bytes.length > 0 ? JSON.parse(bytes.toString(), refuseLoneSurrogates) : undefined;
}

function describeModel(id: string, contextWindow: number) {
  return {
    type: "model",
    id,
    display_name: id,
    created_at: "2026-01-01T00:00:00Z",
    lifecycle: "active",
    capabilities: null,
    max_input_tokens: contextWindow,
    max_tokens: maxOutputTokens,
  };
}

function sendError(response: ServerResponse, { status, code, headers, ...given }: HttpError): void {
  const type = given.type ?? errorTypes[status] ?? "api_error";
  const error = { type, message: given.message ?? type, details: code && { error_code: code } };
  sendJson(response, { type: "error", error, request_id: "req_test" }, status, headers);
}

function sendJson(response: ServerResponse, body: object, status = 200, headers = {}): void {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}
