import { setTimeout as sleep } from "node:timers/promises";
import {
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  INVALID_PARAMS,
  LOG_LEVEL_META_KEY,
  METHOD_NOT_FOUND,
  PROTOCOL_VERSION_META_KEY,
  ProtocolError,
  type ClientCapabilities,
  type JSONRPCMessage,
  type Transport,
} from "@modelcontextprotocol/client";
import { count, errorMessage } from "../../core/text";
import type { Args } from "../../core/tool";
import type { Launch } from "../../core/worker";
import { untilAborted } from "../../system/waiting";
import type { Connection, ConnectionHost, Listing, McpRequest, SendOutcome } from "../connection";
import { clientInfo, describeError, newClient, shakeHands, subscribeToLists } from "./handshake";
import { Flight, longestTimerMs, type Flights, type Link, type LinkHost } from "./link";
import { argumentHeaders } from "./messages";
import { answerRound, askUser, listRoots } from "./questions";
import { stdioLink } from "./stdio";

/** Long enough for `npx` or `docker` to download the worker. Runs do not wait this long. */
const startSeconds = 120;
/** How often a worker may ask for input in one request. */
const maxRounds = 10;
/** The pause before carrying on with a worker whose `input_required` holds no question. */
const emptyRoundMs = 250;
const closedByUs = "Holdfast closed the connection.";
const errorCodes = { timedOut: -32001, wrongHeaders: -32020, wrongVersion: -32022 };
const refusalCodes: unknown[] = [INVALID_PARAMS, errorCodes.wrongHeaders, errorCodes.wrongVersion];

/** Why a request was given up. */
interface GivenUp {
  reason: string;
  timedOut?: boolean;
}

/** A request that has no outcome yet. It has one flight for each round. */
class OpenRequest {
  flight?: Flight;
  /** Aborts with a `GivenUp`. */
  readonly givenUp = new AbortController();

  giveUp(why: GivenUp): void {
    this.givenUp.abort(why);
    this.flight?.abandon(why.reason, why.timedOut);
  }
}

/**
 * One MCP session. The SDK's client shakes hands, and hears the worker's notifications and questions. Requests go
 * straight to the transport, since that client would throw after a tool has already run, send a call again by
 * itself, and refuse a whole list for one malformed tool.
 */
export class Session implements Connection {
  readonly #host: ConnectionHost;
  readonly #client = newClient();
  readonly #capabilities: ClientCapabilities = {};
  readonly #open = new Set<OpenRequest>();
  /** Those of them that await the worker, and not the user. */
  readonly #flights: Flights = new Map();
  /** Aborts, with an error as its reason, when the session is over. */
  readonly #ended = new AbortController();
  /** Aborts when the last open request ends, and with it the questions that those requests raised. */
  #busy?: AbortController;
  #link?: Link;
  /** Set once the handshake is over. */
  #transport!: Transport;
  /** What every message says of its sender, if the worker is spoken to in MCP 2026-07-28. */
  #envelope?: Args;
  #isRetired = false;
  /** The SDK's only numbered request is `initialize`, which is 0. */
  #lastId = 0;

  static async open(launch: Launch, host: ConnectionHost): Promise<Session> {
    const makeLink =
      launch.transport === "stdio"
        ? stdioLink.bind(undefined, host.process!)
        : (await import("./http")).httpLink.bind(undefined, launch);
    host.signal.throwIfAborted();
    const session = new Session(host);
    await session.#start(makeLink);
    return session;
  }

  private constructor(host: ConnectionHost) {
    this.#host = host;
    this.#hearNotifications();
    this.#hearQuestions();
  }

  instructions(): string | undefined {
    return this.#client.getInstructions();
  }

  offers(listing: Listing): boolean {
    return this.#client.getServerCapabilities()?.[listing] !== undefined;
  }

  async send(request: McpRequest): Promise<SendOutcome> {
    if (this.#ended.signal.aborted)
      return { kind: "not-sent", reason: errorMessage(this.#ended.signal.reason) };
    const { timeoutSeconds, signal } = request;
    const open = new OpenRequest();
    this.#open.add(open);
    // Sent first, so that the rest is done while the worker is busy.
    const sending = this.#sendRounds(request, open);
    const onStop = (): void => open.giveUp({ reason: "The call was stopped before it was answered." });
    const onDeadline = (): void => {
      const reason = `It timed out, with no answer after ${count(timeoutSeconds, "second")}.`;
      open.giveUp({ reason, timedOut: true });
    };
    const deadline = setTimeout(onDeadline, Math.min(timeoutSeconds * 1000, longestTimerMs));
    signal?.addEventListener("abort", onStop);
    const outcome = await sending;
    clearTimeout(deadline);
    signal?.removeEventListener("abort", onStop);
    this.#open.delete(open);
    if (this.#open.size === 0) this.#onIdle();
    return outcome;
  }

  throwIfClosed(): void {
    this.#ended.signal.throwIfAborted();
  }

  retire(): void {
    this.#isRetired = true;
    if (this.#open.size === 0) this.#onIdle();
  }

  /**
   * A worker that needs input ends its turn with `input_required`, and goes on when the request comes back
   * with the answers. It may have begun its work, so whatever cuts the rounds short leaves the outcome open.
   */
  async #sendRounds(request: McpRequest, open: OpenRequest): Promise<SendOutcome> {
    let outcome = await this.#sendRound(request, open);
    for (let round = 1; outcome.kind === "answered"; round++) {
      const { resultType, ...result } = outcome.result;
      if (resultType !== "input_required") {
        if (!this.#envelope || (resultType ?? "complete") === "complete") return { kind: "answered", result };
        return {
          kind: "unanswered",
          reason: `Its result has the unknown type ${JSON.stringify(resultType)}.`,
        };
      }
      const givenUp = open.givenUp.signal;
      let answers: Args;
      try {
        // A worker of the older era would take the next round for a new call.
        if (!this.#envelope) throw new Error("It asked for input in a way that its version of MCP lacks.");
        if (round > maxRounds) throw new Error(`It was still asking for input after ${maxRounds} rounds.`);
        const answering = answerRound(result, this.#host, givenUp);
        await untilAborted(Promise.allSettled([answering]), givenUp);
        givenUp.throwIfAborted();
        answers = await answering;
        if (!answers.inputResponses) await sleep(emptyRoundMs, undefined, { signal: givenUp });
        givenUp.throwIfAborted();
      } catch (error) {
        const why = givenUp.aborted ? (givenUp.reason as GivenUp) : { reason: errorMessage(error) };
        return { kind: "unanswered", ...why };
      }
      outcome = await this.#sendRound({ ...request, params: { ...request.params, ...answers } }, open);
      if (outcome.kind === "not-sent")
        return {
          kind: "unanswered",
          reason: `It did not get the input that it asked for. ${outcome.reason}`,
        };
    }
    return outcome;
  }

  async #sendRound(request: McpRequest, open: OpenRequest): Promise<SendOutcome> {
    const { method, params, inputSchema } = request;
    const id = ++this.#lastId;
    const envelope = this.#envelope;
    // There, closing the request's stream is what tells the worker to stop.
    const hasOwnStream = envelope && this.#transport.hasPerRequestStream;
    const flight = new Flight(request, (reason) => hasOwnStream || this.#cancel(id, reason));
    open.flight = flight;
    this.#flights.set(id, flight);
    const more = envelope && { ...envelope, [LOG_LEVEL_META_KEY]: "info" };
    const _meta = Object.assign({}, params._meta, more, { progressToken: id });
    this.#transport
      .send(
        { jsonrpc: "2.0", id, method, params: { ...params, _meta } },
        {
          headers: envelope && Object.fromEntries(argumentHeaders(inputSchema, params.arguments)),
          requestSignal: hasOwnStream ? flight.signal : undefined,
          onresumptiontoken: (eventId) => void (flight.lastEventId = eventId),
        },
      )
      .catch((error: unknown) => flight.end(this.#explain(error, flight)));
    const outcome = await flight.outcome;
    this.#flights.delete(id);
    return outcome;
  }

  /** Ends the flight that a message answers, and says whether there was one. */
  #takeAnswer(message: JSONRPCMessage): boolean {
    // Some workers give a number back as a string.
    const flight = "method" in message ? undefined : this.#flights.get(Number(message.id));
    if (!flight) return false;
    if ("result" in message) flight.end({ kind: "answered", result: message.result });
    else if ("error" in message) {
      const { code, message: text, data } = message.error;
      flight.end(this.#explain(ProtocolError.fromError(code, text, data), flight));
    }
    return true;
  }

  #cancel(requestId: number, reason: string): void {
    const params = { requestId, reason, _meta: this.#envelope };
    this.#transport
      .send({ jsonrpc: "2.0", method: "notifications/cancelled", params })
      .catch((error: unknown) => {
        if (!this.#ended.signal.aborted)
          this.#host.log(`Holdfast could not cancel a request: ${describeError(error)}`);
      });
  }

  #explain(error: unknown, { sent, request: { method, params } }: Flight): SendOutcome {
    const reason = describeError(error);
    if (!sent) return { kind: "not-sent", reason };
    const code = error instanceof ProtocolError ? error.code : undefined;
    // The worker has changed. This request is not sent again, but the next one should fare better.
    if (code === errorCodes.wrongHeaders && method === "tools/call") this.#host.onListChanged("tools");
    if (code === errorCodes.wrongVersion) this.#host.onLost(reason);
    // A worker that turns away the answers to its question, as it may after a restart, has left the call half done.
    const hasAnswers = "inputResponses" in params || "requestState" in params;
    if (hasAnswers && refusalCodes.includes(code)) return { kind: "not-sent", reason };
    // A gateway passes on its own time-outs and lost connections as errors, and those settle nothing.
    const isAnswer =
      code !== undefined && code !== errorCodes.timedOut && !reason.endsWith("Connection closed");
    return isAnswer
      ? { kind: "error", reason, isUnknownMethod: code === METHOD_NOT_FOUND }
      : { kind: "unanswered", reason };
  }

  async #start(makeLink: (host: LinkHost) => Link): Promise<void> {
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
      const connecting = shakeHands(this.#client, this.#link, host.signal, this.#ended.signal);
      await untilAborted(connecting, this.#ended.signal);
      this.throwIfClosed();
      await connecting;
      this.#joinTransport();
      if (this.#envelope) await subscribeToLists(this.#client, host, this.#ended.signal);
    } catch (error) {
      this.#close(error);
      throw error;
    } finally {
      clearTimeout(deadline);
    }
  }

  #joinTransport(): void {
    const client = this.#client;
    const transport = (this.#transport = client.transport!);
    const { onmessage } = transport;
    transport.onmessage = (message, extra) => this.#takeAnswer(message) || onmessage?.(message, extra);
    client.onclose = () => this.#flights.forEach((flight) => flight.abandon("The connection closed."));
    if (client.getProtocolEra() !== "modern") return;
    this.#envelope = {
      [PROTOCOL_VERSION_META_KEY]: client.getNegotiatedProtocolVersion(),
      [CLIENT_INFO_META_KEY]: clientInfo,
      [CLIENT_CAPABILITIES_META_KEY]: this.#capabilities,
    };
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
    this.#client.setNotificationHandler("notifications/progress", ({ params }) => {
      const { progress, total, message, progressToken } = params;
      const amount = total ? `${progress} of ${total}` : String(progress);
      this.#flights.get(progressToken)?.request.onProgress?.(message ? `${message} (${amount})` : amount);
    });
  }

  #hearQuestions(): void {
    const { elicit, roots } = this.#host;
    if (roots) this.#capabilities.roots = {};
    if (elicit) this.#capabilities.elicitation = { form: {} };
    this.#client.registerCapabilities(this.#capabilities);
    if (roots) this.#client.setRequestHandler("roots/list", () => listRoots(roots()));
    if (!elicit) return;
    this.#client.setRequestHandler("elicitation/create", ({ params }, { mcpReq: { signal } }) => {
      if (params.mode === "url") return { action: "decline" };
      if (this.#open.size === 0) return askUser(elicit, params, signal);
      this.#busy ??= new AbortController();
      return askUser(elicit, params, AbortSignal.any([signal, this.#busy.signal]));
    });
  }

  #onIdle(): void {
    this.#busy?.abort("idle");
    this.#busy = undefined;
    if (this.#isRetired) this.#close(new Error(closedByUs));
  }

  /** Says whether the session was still open. */
  #close(fault: unknown): boolean {
    if (this.#ended.signal.aborted) return false;
    this.#ended.abort(fault);
    for (const request of this.#open) request.giveUp({ reason: errorMessage(fault) });
    const released = this.#link?.release().then(() => this.#client.close());
    if (released) this.#host.track(released.catch((error: unknown) => this.#host.log(errorMessage(error))));
    return true;
  }
}
