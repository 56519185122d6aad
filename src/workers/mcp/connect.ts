import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { ErrorCode, McpError, ProgressNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import * as z from "zod";
import { count, errorMessage } from "../../core/text";
import type { Launch } from "../../core/worker";
import { defer, untilAborted } from "../../system/waiting";
import type { Connection, ConnectionHost, Delivery, Listing, Request } from "../connection";
import type { Flight, Flights, Link, LinkHost } from "./link";
import { stdioLink } from "./stdio";

/** Long enough for `npx` or `docker` to download the worker. Runs do not wait this long. */
const startSeconds = 120;
const longestTimerMs = 2 ** 31 - 1;
// Keep this use of "zod". The SDK imports "zod/v4" lazily, and unless "zod" is imported lazily as well,
// esbuild bundles the rest of Holdfast against a zod that has not been initialised.
const anyResult = z.looseObject({});

export async function connect(launch: Launch, host: ConnectionHost): Promise<Connection> {
  const connection = new McpConnection(host);
  await connection.open(launch);
  return connection;
}

class McpConnection implements Connection {
  readonly #host: ConnectionHost;
  readonly #client = new Client({ name: "holdfast", version: "1" });
  readonly #flights: Flights = new Map();
  /** Aborts, with a sentence as its reason, when the connection is over. */
  readonly #ended = new AbortController();
  #link?: Link;
  #isRetired = false;
  #lastToken = 0;

  constructor(host: ConnectionHost) {
    this.#host = host;
    this.#client.onerror = (error) => {
      if (!this.#ended.signal.aborted) host.log(errorMessage(error));
    };
    this.#client.fallbackNotificationHandler = async ({ method, params }) => {
      const listing = /^notifications\/(tools|prompts|resources)\/list_changed$/.exec(method)?.[1];
      if (listing) host.onListChanged(listing as Listing);
      else if (method === "notifications/message") host.log(JSON.stringify(params));
    };
    this.#client.setNotificationHandler(ProgressNotificationSchema, ({ params }) => {
      const amount = params.total ? `${params.progress} of ${params.total}` : String(params.progress);
      this.#flights
        .get(params.progressToken)
        ?.onProgress?.(params.message ? `${params.message} (${amount})` : amount);
    });
  }

  async open(launch: Launch): Promise<void> {
    const { env, signal } = this.#host;
    const linkHost: LinkHost = {
      env,
      flights: this.#flights,
      log: (line) => this.#host.log(line),
      onLost: (reason) => this.#lose(reason),
    };
    const link =
      launch.transport === "stdio"
        ? stdioLink(launch, linkHost)
        : (await import("./http")).httpLink(launch, linkHost);
    signal.throwIfAborted();
    signal.addEventListener("abort", () => this.#close("Holdfast closed the connection."), {
      signal: this.#ended.signal,
    });
    this.#link = link;
    const deadline = setTimeout(
      () => this.#close(`It did not answer within ${startSeconds} seconds.`),
      startSeconds * 1000,
    );
    try {
      const connecting = this.#client.connect(link.transport, { timeout: longestTimerMs });
      await untilAborted(connecting, this.#ended.signal);
      if (this.#ended.signal.aborted) throw new Error(this.#ended.signal.reason);
      await connecting;
    } catch (error) {
      this.#close(errorMessage(error));
      throw error;
    } finally {
      clearTimeout(deadline);
    }
  }

  offers(listing: Listing): boolean {
    return this.#client.getServerCapabilities()?.[listing] !== undefined;
  }

  async send({ method, params, timeoutSeconds, signal, onProgress }: Request): Promise<Delivery> {
    if (this.#ended.signal.aborted) return { kind: "not-sent", reason: this.#ended.signal.reason };
    const progressToken = ++this.#lastToken;
    const { promise, resolve: end } = defer<Delivery>();
    const cancel = new AbortController();
    const flight: Flight = { sent: false, signal: cancel.signal, onProgress, end };
    const abandon = (reason: string, timedOut?: boolean): void => {
      end(lost(flight, reason, timedOut));
      this.#flights.delete(progressToken);
      cancel.abort(reason);
    };
    const onStop = (): void => abandon("The call was stopped before it was answered.");
    const onDeadline = (): void =>
      abandon(`It gave no answer within ${count(timeoutSeconds, "second")}.`, true);
    const deadline = setTimeout(onDeadline, Math.min(timeoutSeconds * 1000, longestTimerMs));
    signal?.addEventListener("abort", onStop);
    this.#flights.set(progressToken, flight);
    const request = { method, params: { ...params, _meta: { ...(params._meta as object), progressToken } } };
    const onresumptiontoken = (id: string): void => void (flight.lastEventId = id);
    this.#client
      .request(request, anyResult, { signal: cancel.signal, timeout: longestTimerMs, onresumptiontoken })
      .then(
        (result) => end({ kind: "answered", result }),
        (error: unknown) =>
          end(isAnswer(error) ? { kind: "error", reason: error.message } : lost(flight, errorMessage(error))),
      );
    const delivery = await promise;
    clearTimeout(deadline);
    signal?.removeEventListener("abort", onStop);
    this.#flights.delete(progressToken);
    if (this.#isRetired) this.retire();
    return delivery;
  }

  retire(): void {
    this.#isRetired = true;
    if (this.#flights.size === 0) this.#close("Holdfast closed the connection.");
  }

  #lose(reason: string): void {
    if (this.#ended.signal.aborted) return;
    this.#close(reason);
    this.#host.onLost(reason);
  }

  #close(reason: string): void {
    if (this.#ended.signal.aborted) return;
    this.#ended.abort(reason);
    for (const flight of this.#flights.values()) flight.end(lost(flight, reason));
    if (this.#link) this.#host.track(this.#link.release().then(() => this.#client.close()));
  }
}

function lost(flight: Flight, reason: string, timedOut?: boolean): Delivery {
  return flight.sent ? { kind: "unanswered", reason, timedOut } : { kind: "not-sent", reason };
}

/** A gateway passes on its own time-outs and lost connections as errors, and those settle nothing. */
function isAnswer(error: unknown): error is McpError {
  if (!(error instanceof McpError)) return false;
  const code: ErrorCode = error.code;
  return code !== ErrorCode.RequestTimeout && !error.message.endsWith("Connection closed");
}
