// The two ways to a model's server. Node's own client takes a fraction of the time of `fetch`, to load and for each
// request, but only `fetch` goes through a proxy or uses the editor's settings.
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import type { IncomingMessage } from "node:http";
import { pipeline } from "node:stream";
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

export interface HttpAnswer {
  status: number;
  headers: Record<string, string | string[] | undefined>;
  body: AsyncIterable<Uint8Array> | Uint8Array[];
}

export interface HttpExchange {
  answer: Promise<HttpAnswer>;
  /** Ends whatever is being waited for. Once the body has been read to its end, the connection is kept. */
  hangUp(): void;
}

/** Follows no redirect, and sets no limit on how long an answer may take. */
export type HttpConnection = (request: Outgoing) => HttpExchange;

const connectMs = 10_000;
/** A server may close an idle connection after five seconds, or vanish. */
const idleMs = 4000;
/** Probes keep a silent call's route open, and notice a machine that has vanished. */
const probeMs = 15_000;
const redirects = new Set([301, 302, 303, 307, 308]);

export function openConnection({ env, isOutsideEditor }: Route, url: URL): Promise<HttpConnection> {
  const hasProxy = ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"].some((name) => env[name]);
  return isOutsideEditor && !hasProxy ? connectDirectly(url) : connectByFetch(env, url);
}

async function connectDirectly({ protocol }: URL): Promise<HttpConnection> {
  const { Agent, request } = protocol === "https:" ? await import("node:https") : await import("node:http");
  const agent = new Agent({ keepAlive: true, timeout: idleMs });
  return ({ url, headers, body }) => {
    const sent = request(url, {
      agent,
      method: body ? "POST" : "GET",
      headers: { accept: "*/*", "user-agent": "node", ...headers, "accept-encoding": "identity" },
    });
    sent.setSocketKeepAlive(true, probeMs);
    // Node does this by itself only without TLS. A request's last bytes would wait for the server to confirm the rest.
    sent.setNoDelay(true);
    sent.once("socket", (socket) => {
      if (!socket.connecting) return;
      const giveUp = (): void => void sent.destroy(new Error(`No connection in ${connectMs / 1000} s.`));
      const timer = setTimeout(giveUp, connectMs);
      for (const event of ["close", protocol === "https:" ? "secureConnect" : "connect"])
        socket.once(event, () => clearTimeout(timer));
    });
    const answer = new Promise<HttpAnswer>((resolve, reject) => {
      sent.on("error", reject).once("response", (response: IncomingMessage) => {
        const { statusCode: status = 0 } = response;
        if (redirects.has(status)) reject(new Error("unexpected redirect"));
        else resolve({ status, headers: response.headers, body: unpacked(response) });
      });
      // Without a listener, Node would end the request with neither an answer nor an error.
      sent.once("upgrade", (_response, socket) => {
        socket.destroy();
        reject(new Error("It switched to another protocol."));
      });
    });
    sent.end(body);
    return { answer, hangUp: () => void sent.destroy() };
  };
}

/** Some gateways compress an answer although they were asked not to. */
function unpacked(response: IncomingMessage): HttpAnswer["body"] {
  const coding = response.headers["content-encoding"]?.toLowerCase() ?? "";
  return /^((x-)?gzip|deflate|br)$/.test(coding) ? decompress(response, coding) : response;
}

async function* decompress(response: IncomingMessage, coding: string): AsyncGenerator<Uint8Array> {
  const { createBrotliDecompress, createUnzip } = await import("node:zlib");
  // A failure of either stream reaches the reader of the last.
  yield* pipeline(response, coding === "br" ? createBrotliDecompress() : createUnzip(), () => {});
}

async function connectByFetch(env: NodeJS.ProcessEnv, { hostname }: URL): Promise<HttpConnection> {
  const { proxyAgent } = await import("../../system/proxy");
  let dispatcher: Dispatcher | undefined;
  const inUse = new Set<AbortController>();
  let hasLeftovers = false;
  // A proxy that has yet to open a tunnel hears no signal, and its connection would keep the process for minutes.
  const release = (stop: AbortController): void => {
    inUse.delete(stop);
    if (inUse.size > 0 || !hasLeftovers) return;
    void dispatcher?.destroy().catch(() => {});
    [dispatcher, hasLeftovers] = [undefined, false];
  };
  return ({ url, headers, body }) => {
    dispatcher ??= openDispatcher(proxyAgent, env, hostname);
    const stop = new AbortController();
    const { signal } = stop;
    inUse.add(stop);
    const init = { method: body ? "POST" : "GET", headers, body, redirect: "error", dispatcher, signal };
    let reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
    const answer = fetchPatiently(url.href, init as RequestInit).then((response): HttpAnswer => {
      reader = response.body?.getReader();
      const { status } = response;
      return { status, headers: Object.fromEntries(response.headers), body: reader ? chunksOf(reader) : [] };
    });
    answer.catch(() => {
      hasLeftovers = true;
      release(stop);
    });
    const hangUp = (): void => {
      // With `redirect: "error"`, Node's `fetch` stops hearing its signal if garbage is collected after the headers.
      if (reader) reader.cancel().catch(() => {});
      else stop.abort();
      release(stop);
    };
    return { answer, hangUp };
  };
}

async function* chunksOf(reader: ReadableStreamDefaultReader<Uint8Array>): AsyncGenerator<Uint8Array> {
  for (let { value } = await reader.read(); value; { value } = await reader.read()) yield value;
}

function openDispatcher(
  proxyAgent: (env: NodeJS.ProcessEnv) => Dispatcher,
  env: NodeJS.ProcessEnv,
  hostname: string,
): Dispatcher {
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
