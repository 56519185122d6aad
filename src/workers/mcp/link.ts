import type { Transport } from "@modelcontextprotocol/client";
import { isObject } from "../../core/json";
import { defer } from "../../system/waiting";
import type { ConnectionHost, McpRequest, SendOutcome } from "../connection";

export const maxMessageBytes = 64 * 1024 * 1024;
/** Given to the SDK as a time-out, since Holdfast keeps the deadlines itself. */
export const longestTimerMs = 2 ** 31 - 1;
export const tooLarge = "It sent a message of more than 64 MB.";

/** A request in flight. The SDK's transports cannot say whether one left, so the links note it here. */
export class Flight {
  readonly request: McpRequest;
  sent = false;
  /** The last event of its response. With one, the SDK can ask the worker for the rest of a broken response. */
  lastEventId?: string;
  readonly #outcome = defer<SendOutcome>();
  readonly #givenUp = new AbortController();
  readonly #cancel: (reason: string) => void;
  #hasEnded = false;

  /** `cancel` asks the worker to stop. */
  constructor(request: McpRequest, cancel: (reason: string) => void) {
    this.request = request;
    this.#cancel = cancel;
  }

  get outcome(): Promise<SendOutcome> {
    return this.#outcome.promise;
  }

  /** Aborts when the request is given up. */
  get signal(): AbortSignal {
    return this.#givenUp.signal;
  }

  /** The first outcome counts. */
  end(outcome: SendOutcome): void {
    this.#hasEnded = true;
    this.#outcome.resolve(outcome);
  }

  /** Ends it without an answer, and asks the worker to stop. */
  abandon(reason: string, timedOut?: boolean): void {
    if (this.#hasEnded) return;
    this.end(this.sent ? { kind: "unanswered", reason, timedOut } : { kind: "not-sent", reason });
    this.#givenUp.abort(reason);
    this.#cancel(reason);
  }
}

/** Keyed by a request's id, which is also its progress token. The SDK's own requests have no such token. */
export type Flights = Map<unknown, Flight>;

export interface LinkHost extends Pick<ConnectionHost, "env" | "account" | "log" | "onLost"> {
  flights: Flights;
  /** Stronger than `onLost`: no answer can come any more. */
  onBroken(fault: Error): void;
}

export interface Link {
  /** Each attempt at a handshake needs a transport of its own. They all lead to the same process or address. */
  newTransport(): Transport;
  /** Frees everything. Never rejects. */
  release(): Promise<void>;
}

export function tokenOf(message: unknown): unknown {
  if (!isObject(message) || !isObject(message.params) || !isObject(message.params._meta)) return undefined;
  return message.params._meta.progressToken;
}
