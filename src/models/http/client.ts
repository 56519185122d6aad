// Sends requests to an endpoint and reads its answers, within limits on their size and on silence.
import { createParser, type EventSourceMessage } from "eventsource-parser";
import { isObject, parseOrNothing } from "../../core/json";
import { ModelError } from "../../core/model";
import { brokenOff, pastLimit, stalled } from "../../core/model-reply";
import { hasCode } from "../../system/files";
import {
  openConnection,
  type HttpAnswer,
  type HttpConnection,
  type HttpExchange,
  type Route,
} from "./connection";
import type { Endpoint } from "./endpoint";
import { reportedFailure } from "./failures";

/** A stream spends a few hundred bytes on each word, so these are far above the limit on a reply's text. */
const maxBodyMegabytes = 128;
const maxEventMegabytes = 16;
const maxFailureCharacters = 1_000_000;
/** A connection that closes later than this was open when the request came, and the model may have had it. */
const foundClosedMs = 1000;

interface Dialect {
  headers?: Record<string, string>;
  /** Every event of a reply has a name, so one without is a gateway's own. */
  namesEvents?: boolean;
}

export class Client {
  readonly #endpoint: Endpoint;
  readonly #headers: Record<string, string>;
  readonly #namesEvents: boolean;
  readonly #connection: Promise<HttpConnection>;

  constructor(endpoint: Endpoint, route: Route, { headers, namesEvents = false }: Dialect = {}) {
    this.#endpoint = endpoint;
    // This only loads code, which is best done while the workers start. The first request reports a failure.
    this.#connection = openConnection(route, new URL(endpoint.baseUrl));
    this.#connection.catch(() => {});
    this.#namesEvents = namesEvents;
    this.#headers = { "content-type": "application/json", ...headers, ...endpoint.headers };
  }

  async get(path: string, signal: AbortSignal): Promise<unknown> {
    return parseOrNothing(await whole(this.#request(path, undefined, signal)));
  }

  /** Posts an empty request, and resolves if the server takes it. */
  async probe(path: string, signal: AbortSignal): Promise<void> {
    const pieces = this.#request(path, Buffer.from("{}"), signal);
    await pieces.next();
    await pieces.return(undefined);
  }

  /** The data of each server-sent event. Leaving the loop early closes the connection. */
  async *stream<Event>(path: string, body: Buffer, signal: AbortSignal): AsyncGenerator<Event> {
    const events: EventSourceMessage[] = [];
    /** What is no part of a reply. It is all that a server has to say if it sends none. */
    let stray = "";
    const keepStray = (line = ""): void => {
      if (stray.length < maxFailureCharacters) stray += `${line}\n`;
    };
    const parser = createParser({
      maxBufferSize: maxEventMegabytes * 2 ** 20,
      onEvent: (event) => events.push(event),
      onError({ type, line }) {
        if (type === "max-buffer-size-exceeded") throw pastLimit(`${maxEventMegabytes} MB in one piece`);
        keepStray(line);
      },
    });
    let [hasBegun, isDone, wasReturn] = [false, false, false];
    for await (const piece of withLastBlankLine(this.#request(path, body, signal))) {
      // The parser keeps a last carriage return until it sees what follows, which may be long in coming.
      const text = wasReturn ? piece.replace(/^\n/, "") : piece;
      wasReturn = piece.endsWith("\r");
      parser.feed(wasReturn ? `${text}\n` : text);
      for (const { event, data } of events.splice(0)) {
        if (this.#namesEvents && !event) {
          keepStray(data);
          continue;
        }
        isDone ||= data.startsWith("[DONE]");
        if (isDone || event === "ping" || (!data && event !== "error")) continue;
        const value: unknown = event === "error" ? (parseOrNothing(data) ?? data) : JSON.parse(data);
        const failure = isObject(value) && value.error;
        if (failure || event === "error") throw reportedFailure(failure || value);
        hasBegun = true;
        yield value as Event;
      }
    }
    if (!hasBegun && /^\s*\{/.test(stray)) throw notStreamed(stray);
  }

  /**
   * The text of an answer that is no failure, piece by piece.
   * Silence is measured in bytes, not events, since a keep-alive shows that the model is still at work.
   */
  async *#request(path: string, body: Buffer | undefined, signal: AbortSignal): AsyncGenerator<string> {
    const { baseUrl, stallMs } = this.#endpoint;
    const url = addressOf(path, baseUrl);
    const connection = await this.#connection;
    signal.throwIfAborted();
    let exchange: HttpExchange | undefined;
    let answer: HttpAnswer | undefined;
    let hasStalled = false;
    const send = (): Promise<HttpAnswer> =>
      (exchange = connection({ url, headers: this.#headers, body })).answer;
    const hangUp = (): void => exchange?.hangUp();
    const throwIfCutOff = (): void => {
      signal.throwIfAborted();
      if (!hasStalled) return;
      throw stalled(
        answer
          ? `The model sent nothing for ${stallMs / 1000} s.`
          : `${url.origin} sent nothing for too long.`,
      );
    };
    const silence = setTimeout(() => {
      hasStalled = true;
      hangUp();
    }, stallMs);
    signal.addEventListener("abort", hangUp);
    try {
      const sentAt = performance.now();
      answer = await send().catch((error: unknown) => {
        throwIfCutOff();
        if (foundClosed(error) && performance.now() - sentAt < foundClosedMs) return send();
        throw error;
      });
      silence.refresh();
      const pieces = textOf(answer, () => silence.refresh());
      if (mayBeFailure(answer, body !== undefined)) {
        const text = await (answer.status < 300 ? whole(pieces) : startOf(pieces));
        throwIfCutOff();
        yield unlessFailure(answer, text, body !== undefined);
      } else yield* pieces;
      throwIfCutOff();
    } catch (error) {
      throwIfCutOff();
      throw answer && foundClosed(error) ? brokenOff() : error;
    } finally {
      clearTimeout(silence);
      signal.removeEventListener("abort", hangUp);
      hangUp();
    }
  }
}

/** A query in the base address, such as Azure's `api-version`, goes with every request. */
function addressOf(path: string, baseUrl: string): URL {
  const base = new URL(baseUrl);
  const url = new URL(base.origin + base.pathname.replace(/\/$/, "") + path);
  if (base.search) url.search = base.search + url.search.replace("?", "&");
  return url;
}

/** Some servers do not end their last event. One that was cut short is no JSON, so it cannot pass for whole. */
async function* withLastBlankLine(pieces: AsyncIterable<string>): AsyncGenerator<string> {
  yield* pieces;
  yield "\n\n";
}

async function* textOf({ body }: HttpAnswer, onBytes: () => void): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let size = 0;
  for await (const bytes of body) {
    onBytes();
    size += bytes.length;
    if (size > maxBodyMegabytes * 2 ** 20) throw pastLimit(`${maxBodyMegabytes} MB`);
    yield decoder.decode(bytes, { stream: true });
  }
}

async function whole(pieces: AsyncIterable<string>): Promise<string> {
  let text = "";
  for await (const piece of pieces) {
    text += piece;
    if (text.length > maxEventMegabytes * 2 ** 20) throw pastLimit(`${maxEventMegabytes} MB in one piece`);
  }
  return text;
}

/** A failure's status holds, even if its body is endless or breaks off. */
async function startOf(pieces: AsyncIterable<string>): Promise<string> {
  let text = "";
  try {
    for await (const piece of pieces) if ((text += piece).length > maxFailureCharacters) break;
  } catch {
    // What came is all that the server said.
  }
  return text;
}

function hasType({ headers }: HttpAnswer, type: string): boolean {
  return String(headers["content-type"]).includes(type);
}

function mayBeFailure(answer: HttpAnswer, wantsStream: boolean): boolean {
  return answer.status >= 300 || hasType(answer, "json") || (wantsStream && hasType(answer, "html"));
}

/** Also finds the failures that come with a 200. */
function unlessFailure(answer: HttpAnswer, text: string, wantsStream: boolean): string {
  const [isOk, isPage] = [answer.status < 300, hasType(answer, "html")];
  const body = isPage ? "It answered with a web page." : (parseOrNothing(text) ?? text);
  if (!isOk || isPage || (isObject(body) && body.error)) {
    // LM Studio answers a path that it does not know in this way.
    const isWrongPath = isPage || text.includes("Unexpected endpoint");
    const status = isOk ? (isWrongPath ? 404 : 400) : answer.status;
    throw reportedFailure(body, { status, headers: answer.headers });
  }
  if (wantsStream && isObject(body)) throw notStreamed(text);
  return text;
}

/** For JSON that came in place of a reply's events. Asking again would only pay for it again. */
function notStreamed(json: string): Error {
  const body = parseOrNothing(json);
  if (isObject(body) && body.error) return reportedFailure(body);
  return new ModelError(
    "refused-request",
    isObject(body)
      ? "The model's server answered in one piece. It must stream its replies."
      : "The model's server sent a reply that cannot be read. Check that the provider is the right one for it.",
  );
}

/** llama.cpp closes a connection that it has offered to keep, and the next request may already be on it. */
function foundClosed(error: unknown): boolean {
  const cause = error instanceof Error ? (error.cause ?? error) : undefined;
  return hasCode(cause, "UND_ERR_SOCKET", "ECONNRESET", "EPIPE");
}
