import { setTimeout as sleep } from "node:timers/promises";
import {
  INVALID_PARAMS,
  LOG_LEVEL_META_KEY,
  METHOD_NOT_FOUND,
  ProtocolError,
} from "@modelcontextprotocol/client";
import * as z from "zod";
import { count, errorMessage } from "../../core/text";
import type { Args } from "../../core/tool";
import type { Launch } from "../../core/worker";
import { defer, untilAborted } from "../../system/waiting";
import type { Connection, ConnectionHost, Listing, McpRequest, SendOutcome } from "../connection";
import { describeError, newClient, shakeHands, subscribeToLists } from "./handshake";
import { longestTimerMs, type Flight, type Flights, type Link, type LinkHost } from "./link";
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
const anyResult = z.looseObject({});

/** Why a request was given up. */
interface GivenUp {
  reason: string;
  timedOut?: boolean;
}

/**
 * One MCP session. It sends raw requests, since the SDK's own helpers throw after a tool has already run,
 * and send a call again by themselves.
 */
export class Session implements Connection {
  readonly #host: ConnectionHost;
  readonly #client = newClient();
  /** The requests that have no outcome yet. Aborting one, with a `GivenUp`, ends it. */
  readonly #open = new Set<AbortController>();
  /** Those of them that await the worker, and not the user. */
  readonly #flights: Flights = new Map();
  /** Aborts, with an error as its reason, when the session is over. */
  readonly #ended = new AbortController();
  /** Aborts when the last open request ends, and with it the questions that those requests raised. */
  #busy?: AbortController;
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
    const giveUp = new AbortController();
    const onStop = (): void => giveUp.abort({ reason: "The call was stopped before it was answered." });
    const onDeadline = (): void => {
      const reason = `It timed out, with no answer after ${count(timeoutSeconds, "second")}.`;
      giveUp.abort({ reason, timedOut: true });
    };
    const deadline = setTimeout(onDeadline, Math.min(timeoutSeconds * 1000, longestTimerMs));
    signal?.addEventListener("abort", onStop);
    this.#open.add(giveUp);
    const outcome = await this.#sendRounds(request, giveUp.signal);
    clearTimeout(deadline);
    signal?.removeEventListener("abort", onStop);
    this.#open.delete(giveUp);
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

  /** Whether the worker is spoken to in MCP 2026-07-28. */
  get #isModern(): boolean {
    return this.#client.getProtocolEra() === "modern";
  }

  /**
   * A worker that needs input ends its turn with `input_required`, and goes on when the request comes back
   * with the answers. It may have begun its work, so whatever cuts the rounds short leaves the outcome open.
   */
  async #sendRounds(request: McpRequest, givenUp: AbortSignal): Promise<SendOutcome> {
    let outcome = await this.#sendRound(request, givenUp);
    for (let round = 1; outcome.kind === "answered"; round++) {
      const { resultType, ...result } = outcome.result;
      if (resultType !== "input_required") return { kind: "answered", result };
      let answers: Args;
      try {
        // A worker of the older era would take the next round for a new call.
        if (!this.#isModern) throw new Error("It asked for input in a way that its version of MCP lacks.");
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
      outcome = await this.#sendRound({ ...request, params: { ...request.params, ...answers } }, givenUp);
      if (outcome.kind === "not-sent")
        return {
          kind: "unanswered",
          reason: `It did not get the input that it asked for. ${outcome.reason}`,
        };
    }
    return outcome;
  }

  async #sendRound(
    { method, params, inputSchema, onProgress }: McpRequest,
    givenUp: AbortSignal,
  ): Promise<SendOutcome> {
    const progressToken = ++this.#lastToken;
    const { promise, resolve: end } = defer<SendOutcome>();
    // Aborting this makes the SDK tell the worker, and forget the request.
    const cancel = new AbortController();
    const abandon = (reason: string, timedOut?: boolean): void => {
      if (!this.#flights.has(progressToken)) return;
      end(flight.sent ? { kind: "unanswered", reason, timedOut } : { kind: "not-sent", reason });
      cancel.abort(reason);
    };
    const flight: Flight = { sent: false, signal: cancel.signal, onProgress, end, abandon };
    const onGivenUp = (): void => {
      const { reason, timedOut } = givenUp.reason as GivenUp;
      abandon(reason, timedOut);
    };
    givenUp.addEventListener("abort", onGivenUp);
    this.#flights.set(progressToken, flight);
    // This turns off the SDK's check of results, which would refuse a whole list for one malformed tool.
    for (const type of ["complete", "input_required"]) this.#client.acceptResultType(method, type);
    const logLevel = this.#isModern && { [LOG_LEVEL_META_KEY]: "info" };
    const _meta = { ...(params._meta as object), ...logLevel, progressToken };
    this.#client
      .request({ method, params: { ...params, _meta } }, anyResult, {
        signal: cancel.signal,
        timeout: longestTimerMs,
        headers: Object.fromEntries(this.#isModern ? argumentHeaders(inputSchema, params.arguments) : []),
        onresumptiontoken: (id) => void (flight.lastEventId = id),
      })
      .then(
        (result) => end({ kind: "answered", result }),
        (error: unknown) => end(this.#explain(error, flight, method, params)),
      );
    const outcome = await promise;
    givenUp.removeEventListener("abort", onGivenUp);
    this.#flights.delete(progressToken);
    return outcome;
  }

  #explain(error: unknown, { sent }: Flight, method: string, params: Args): SendOutcome {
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
      if (this.#isModern) await subscribeToLists(this.#client, host, this.#ended.signal);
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
    this.#client.setNotificationHandler("notifications/progress", ({ params }) => {
      const { progress, total, message, progressToken } = params;
      const amount = total ? `${progress} of ${total}` : String(progress);
      this.#flights.get(progressToken)?.onProgress?.(message ? `${message} (${amount})` : amount);
    });
  }

  #hearQuestions(): void {
    const { elicit, roots } = this.#host;
    if (roots) {
      this.#client.registerCapabilities({ roots: {} });
      this.#client.setRequestHandler("roots/list", () => listRoots(roots()));
    }
    if (!elicit) return;
    this.#client.registerCapabilities({ elicitation: { form: {} } });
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
    for (const request of this.#open) request.abort({ reason: errorMessage(fault) });
    const released = this.#link?.release().then(() => this.#client.close());
    if (released) this.#host.track(released.catch((error: unknown) => this.#host.log(errorMessage(error))));
    return true;
  }
}
