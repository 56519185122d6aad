import { errorMessage } from "../../core/text";
import { tokenOf, type Flight, type LinkHost } from "./link";
import type { Network } from "./network";

/** The SDK reads a response through several streams, and needs a moment to reach its last message. */
const parsingMs = 100;

/** The `fetch` under both HTTP transports. It sees what the SDK hides: whether a request left, and how it ended. */
export class Courier {
  readonly #network: Network;
  readonly #host: LinkHost;
  /** The older SSE transport, whose answers all come on one stream that is also the session. */
  readonly #isSse: boolean;

  constructor(network: Network, host: LinkHost, isSse: boolean) {
    this.#network = network;
    this.#host = host;
    this.#isSse = isSse;
  }

  async fetch(url: string | URL, init: RequestInit = {}): Promise<Response> {
    const headers = new Headers(init.headers);
    const token = typeof init.body === "string" ? tokenOf(JSON.parse(init.body)) : undefined;
    if (token === undefined) return this.#network.fetch(url, init);
    const flight = this.#host.flights.get(token);
    if (!flight) throw new Error("The request ended before it was sent.");
    flight.sent = true;
    try {
      const response = await this.#network.fetch(url, init);
      if (response.status === 401) {
        flight.end({ kind: "not-sent", reason: "It refused the credentials (HTTP 401).", cure: "new-token" });
      } else if (response.status === 404 && (this.#isSse || headers.has("mcp-session-id"))) {
        flight.end({ kind: "not-sent", reason: "Its session had expired.", cure: "new-session" });
      }
      return response.ok && !this.#isSse ? this.#watch(response, flight) : response;
    } catch (error) {
      if (this.#network.neverConnected(error)) {
        const reason = `It cannot be reached: ${errorMessage(error)}`;
        flight.end({ kind: "not-sent", reason });
        this.#host.onLost(reason);
      }
      throw error;
    }
  }

  /** Left alone, a call whose response ends early would wait for its deadline. */
  #watch(response: Response, flight: Flight): Response {
    if (!response.body || response.status === 202) return response;
    const { readable, writable } = new TransformStream();
    const onEnd = (): void => {
      const reason = "The connection ended before the answer came.";
      setTimeout(() => flight.end({ kind: "unanswered", reason }), parsingMs).unref();
    };
    response.body.pipeTo(writable).then(onEnd, onEnd);
    return new Response(readable, response);
  }
}
