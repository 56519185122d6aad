import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import {
  ElicitRequestSchema,
  ErrorCode,
  McpError,
  ProgressNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";
import type { jsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/types.js";
import * as z from "zod";
import { count, errorMessage } from "../../core/text";
import type { Launch } from "../../core/worker";
import { defer, untilAborted } from "../../system/waiting";
import type { Connection, ConnectionHost, Delivery, Listing, Request } from "../connection";
import type { Flight, Flights, Link, LinkHost } from "./link";
import { fieldsOf } from "./questions";
import { stdioLink } from "./stdio";

/** Long enough for `npx` or `docker` to download the worker. Runs do not wait this long. */
const startSeconds = 120;
const longestTimerMs = 2 ** 31 - 1;
const closedByUs = "Holdfast closed the connection.";
// Keep this use of "zod". The SDK imports "zod/v4" lazily, and unless "zod" is imported lazily as well,
// esbuild bundles the rest of Holdfast against a zod that has not been initialised.
const anyResult = z.looseObject({});

/** The SDK's validator is left out of the build. It serves only helpers that Holdfast does not call. */
const acceptAnything: jsonSchemaValidator = {
  getValidator: () => (data) => ({ valid: true, data: data as never, errorMessage: undefined }),
};

/** One MCP session. It sends raw requests, since the SDK's own helpers throw after a tool has already run. */
export class Session implements Connection {
  readonly #host: ConnectionHost;
  readonly #client = new Client({ name: "holdfast", version: "1" }, { jsonSchemaValidator: acceptAnything });
  readonly #flights: Flights = new Map();
  /** Aborts, with an error as its reason, when the session is over. */
  readonly #ended = new AbortController();
  /** Aborts when the last request in flight ends, and with it the questions that those requests raised. */
  #busy = new AbortController();
  #link?: Link;
  #isRetired = false;
  #lastToken = 0;

  static async open(launch: Launch, host: ConnectionHost): Promise<Session> {
    const makeLink =
      launch.transport === "stdio"
        ? stdioLink.bind(undefined, launch)
        : (await import("./http")).httpLink.bind(undefined, launch);
    host.signal.throwIfAborted();
    const session = new Session(host);
    await session.#shakeHands(makeLink);
    return session;
  }

  private constructor(host: ConnectionHost) {
    this.#host = host;
    this.#hearNotifications();
    this.#hearQuestions();
  }

  offers(listing: Listing): boolean {
    return this.#client.getServerCapabilities()?.[listing] !== undefined;
  }

  async send({ method, params, timeoutSeconds, signal, onProgress }: Request): Promise<Delivery> {
    if (this.#ended.signal.aborted)
      return { kind: "not-sent", reason: errorMessage(this.#ended.signal.reason) };
    const progressToken = ++this.#lastToken;
    const { promise, resolve: end } = defer<Delivery>();
    // Aborting this makes the SDK tell the worker, and forget the request.
    const cancel = new AbortController();
    const abandon = (reason: string, timedOut?: boolean): void => {
      if (!this.#flights.has(progressToken)) return;
      end(flight.sent ? { kind: "unanswered", reason, timedOut } : { kind: "not-sent", reason });
      cancel.abort(reason);
    };
    const flight: Flight = { sent: false, signal: cancel.signal, onProgress, end, abandon };
    const onStop = (): void => abandon("The call was stopped before it was answered.");
    const onDeadline = (): void =>
      abandon(`It timed out, with no answer after ${count(timeoutSeconds, "second")}.`, true);
    const deadline = setTimeout(onDeadline, Math.min(timeoutSeconds * 1000, longestTimerMs));
    signal?.addEventListener("abort", onStop);
    this.#flights.set(progressToken, flight);
    const request = { method, params: { ...params, _meta: { ...(params._meta as object), progressToken } } };
    const onresumptiontoken = (id: string): void => void (flight.lastEventId = id);
    this.#client
      .request(request, anyResult, { signal: cancel.signal, timeout: longestTimerMs, onresumptiontoken })
      .then(
        (result) => end({ kind: "answered", result }),
        (error: unknown) => end(explain(error, flight)),
      );
    const delivery = await promise;
    clearTimeout(deadline);
    signal?.removeEventListener("abort", onStop);
    this.#flights.delete(progressToken);
    if (this.#flights.size === 0) this.#onIdle();
    return delivery;
  }

  throwIfClosed(): void {
    this.#ended.signal.throwIfAborted();
  }

  retire(): void {
    this.#isRetired = true;
    if (this.#flights.size === 0) this.#onIdle();
  }

  async #shakeHands(makeLink: (host: LinkHost) => Link): Promise<void> {
    const host = this.#host;
    const onBroken = (fault: Error): void => {
      if (this.#close(fault)) host.onLost(fault.message);
    };
    this.#link = makeLink({ ...host, flights: this.#flights, onBroken });
    host.signal.addEventListener("abort", () => this.#close(new Error(closedByUs)), {
      signal: this.#ended.signal,
    });
    const onDeadline = (): unknown =>
      this.#close(new Error(`It did not answer within ${startSeconds} seconds.`));
    const deadline = setTimeout(onDeadline, startSeconds * 1000);
    try {
      const connecting = this.#client.connect(this.#link.transport, { timeout: longestTimerMs });
      await untilAborted(connecting, this.#ended.signal);
      this.throwIfClosed();
      await connecting;
    } catch (error) {
      this.#close(error);
      throw error;
    } finally {
      clearTimeout(deadline);
    }
  }

  #hearNotifications(): void {
    this.#client.onerror = (error) => {
      if (!this.#ended.signal.aborted) this.#host.log(errorMessage(error));
    };
    this.#client.fallbackNotificationHandler = async ({ method, params }) => {
      const listing = /^notifications\/(tools|prompts|resources)\/list_changed$/.exec(method)?.[1];
      if (listing) this.#host.onListChanged(listing as Listing);
      else if (method === "notifications/message") this.#host.log(JSON.stringify(params));
    };
    this.#client.setNotificationHandler(ProgressNotificationSchema, ({ params }) => {
      const { progress, total, message, progressToken } = params;
      const amount = total ? `${progress} of ${total}` : String(progress);
      this.#flights.get(progressToken)?.onProgress?.(message ? `${message} (${amount})` : amount);
    });
  }

  #hearQuestions(): void {
    const { elicit } = this.#host;
    if (!elicit) return;
    this.#client.registerCapabilities({ elicitation: { form: {} } });
    this.#client.setRequestHandler(ElicitRequestSchema, async ({ params }, { signal }) => {
      if (params.mode === "url") return { action: "decline" };
      const unwanted = this.#flights.size > 0 ? AbortSignal.any([signal, this.#busy.signal]) : signal;
      const answer = await elicit(
        { message: params.message, fields: fieldsOf(params.requestedSchema) },
        unwanted,
      );
      // An answer after a stop could make the worker carry on with what was stopped.
      return unwanted.aborted ? { action: "cancel" } : answer;
    });
  }

  #onIdle(): void {
    // With no reason given, each abort would build an exception and its stack.
    this.#busy.abort("idle");
    this.#busy = new AbortController();
    if (this.#isRetired) this.#close(new Error(closedByUs));
  }

  /** Says whether the session was still open. */
  #close(fault: unknown): boolean {
    if (this.#ended.signal.aborted) return false;
    this.#ended.abort(fault);
    for (const flight of this.#flights.values()) flight.abandon(errorMessage(fault));
    const released = this.#link?.release().then(() => this.#client.close());
    if (released) this.#host.track(released.catch((error: unknown) => this.#host.log(errorMessage(error))));
    return true;
  }
}

function explain(error: unknown, { sent }: Flight): Delivery {
  const reason = errorMessage(error);
  if (!sent) return { kind: "not-sent", reason };
  const code: ErrorCode | undefined = error instanceof McpError ? error.code : undefined;
  // A gateway passes on its own time-outs and lost connections as errors, and those settle nothing.
  const isAnswer =
    code !== undefined && code !== ErrorCode.RequestTimeout && !reason.endsWith("Connection closed");
  return isAnswer
    ? { kind: "error", reason, isUnknownMethod: code === ErrorCode.MethodNotFound }
    : { kind: "unanswered", reason };
}
