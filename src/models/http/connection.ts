// The two ways to a model's server. Node's own client takes a fraction of the time of `fetch`, to load and for each
// request, but only `fetch` goes through a proxy or uses the editor's settings.
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import type { IncomingMessage } from "node:http";
import type { Dispatcher } from "undici";
import { ModelError } from "../../core/model";

export interface Route {
  /** Read only for a proxy's address. */
  env: NodeJS.ProcessEnv;
  /** The editor applies its own proxy and certificates to `fetch`. Elsewhere a quicker way will do. */
  isOutsideEditor?: boolean;
}

export interface Outgoing {
  url: URL;
  headers: Record<string, string>;
  /** With one, the request is a POST. */
  body?: Buffer;
}

export interface Answer {
  status: number;
  headers: Record<string, string | string[] | undefined>;
  body: AsyncIterable<Uint8Array> | Uint8Array[];
}

export interface Exchange {
  answer: Promise<Answer>;
  /** Ends whatever is being waited for. Once the body has been read to its end, the connection is kept. */
  hangUp(): void;
}

/** Follows no redirect, and sets no limit on how long an answer may take. */
export type Connection = (request: Outgoing) => Exchange;

const connectMs = 10_000;
/** A server may close an idle connection after five seconds, or vanish. */
const idleMs = 4000;
/** Probes keep a silent call's route open, and notice a machine that has vanished. */
const probeMs = 15_000;
const redirects = new Set([301, 302, 303, 307, 308]);

export function openConnection({ env, isOutsideEditor }: Route, url: URL): Promise<Connection> {
  const hasProxy = ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"].some((name) => env[name]);
  return isOutsideEditor && !hasProxy ? connectDirectly(url) : connectByFetch(env, url);
}

async function connectDirectly({ protocol }: URL): Promise<Connection> {
  const { Agent, request } = protocol === "https:" ? await import("node:https") : await import("node:http");
  const agent = new Agent({ keepAlive: true, timeout: idleMs });
  return ({ url, headers, body }) => {
    const sent = request(url, {
      agent,
      method: body ? "POST" : "GET",
      headers: { accept: "*/*", "user-agent": "node", ...headers, "accept-encoding": "identity" },
    });
    sent.setSocketKeepAlive(true, probeMs);
    sent.once("socket", (socket) => {
      if (!socket.connecting) return;
      const giveUp = (): void => void sent.destroy(new Error(`No connection in ${connectMs / 1000} s.`));
      const timer = setTimeout(giveUp, connectMs);
      for (const event of ["close", protocol === "https:" ? "secureConnect" : "connect"])
        socket.once(event, () => clearTimeout(timer));
    });
    const answer = new Promise<Answer>((resolve, reject) => {
      sent.on("error", reject).once("response", (response: IncomingMessage) => {
        const { statusCode: status = 0 } = response;
        if (redirects.has(status)) reject(new Error("unexpected redirect"));
        else resolve({ status, headers: response.headers, body: response });
      });
    });
    sent.end(body);
    return { answer, hangUp: () => void sent.destroy() };
  };
}

async function connectByFetch(env: NodeJS.ProcessEnv, { hostname }: URL): Promise<Connection> {
  const dispatcher = await openDispatcher(env, hostname);
  return ({ url, headers, body }) => {
    const stop = new AbortController();
    const { signal } = stop;
    const init = { method: body ? "POST" : "GET", headers, body, redirect: "error", dispatcher, signal };
    let reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
    const answer = fetchPatiently(url.href, init as RequestInit).then((response): Answer => {
      reader = response.body?.getReader();
      const { status } = response;
      return { status, headers: Object.fromEntries(response.headers), body: reader ? chunksOf(reader) : [] };
    });
    // With `redirect: "error"`, Node's `fetch` stops hearing its signal if garbage is collected after the headers.
    return { answer, hangUp: () => void (reader ? reader.cancel().catch(() => {}) : stop.abort()) };
  };
}

async function* chunksOf(reader: ReadableStreamDefaultReader<Uint8Array>): AsyncGenerator<Uint8Array> {
  for (let { value } = await reader.read(); value; { value } = await reader.read()) yield value;
}

async function openDispatcher(env: NodeJS.ProcessEnv, hostname: string): Promise<Dispatcher> {
  const { proxyAgent } = await import("../../system/proxy");
  try {
    return proxyAgent(env);
  } catch {
    if (/^(localhost|127\.0\.0\.1|\[::1\])$/.test(hostname)) return proxyAgent({});
    // The library's own message may repeat the address, with its password.
    throw new ModelError(
      "refused-request",
      "HTTPS_PROXY or HTTP_PROXY is not the address of an HTTP proxy. Correct or unset it.",
    );
  }
}

/**
 * To apply its own proxy and certificates, VS Code swaps the dispatcher for one that gives up after five silent
 * minutes. A request's own limits come before its dispatcher's, and `fetch` has no option for them.
 */
async function fetchPatiently(url: string, init: RequestInit): Promise<Response> {
  const liftLimits = (message: unknown): void => {
    const { request } = message as { request: Dispatcher.DispatchOptions };
    if (`${String(request.origin)}${request.path}` === url)
      Object.assign(request, { headersTimeout: 0, bodyTimeout: 0 });
  };
  subscribe("undici:request:create", liftLimits);
  try {
    return await fetch(url, init);
  } finally {
    unsubscribe("undici:request:create", liftLimits);
  }
}
