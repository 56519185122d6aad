// Standard input and output. Tool calls are read and answered here, and every other message is left to the SDK.
// It would round a long number in a call's arguments without a word, and it takes longer over a call than the gate's checks do.
import { PassThrough } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import {
  CLIENT_CAPABILITIES_META_KEY,
  INTERNAL_ERROR,
  INVALID_PARAMS,
  PROTOCOL_VERSION_META_KEY,
  ProtocolError,
  UnsupportedProtocolVersionError,
} from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { findInexactNumber, findTooDeep, isObject, parseOrNothing } from "../core/json";
import { errorMessage } from "../core/text";
import type { Args } from "../core/tool";
import { readLines } from "../system/lines";

const maxMessageBytes = 10 * 2 ** 20;
const newestVersion = "2026-07-28";

/** One `tools/call`, until it is answered or cancelled. */
export interface IncomingCall {
  name: string;
  args: Args;
  /** Why the arguments could not be read exactly as they were written. */
  fault?: string;
  meta: Args;
  /** With these two, the newer protocol's clients answer a form. */
  requestState: unknown;
  inputResponses: unknown;
  /** Undefined unless the client asked for it. */
  sendProgress?: (message: string) => void;
  /** The client has cancelled it, or has gone, and gets no answer. */
  isCancelled: boolean;
  /** Set by whoever answers. */
  onCancel?: () => void;
}

export class Wire {
  readonly #forSdk = new PassThrough();
  readonly transport = new StdioServerTransport(this.#forSdk);
  readonly #answer: (request: IncomingCall) => Promise<object>;
  readonly #open = new Map<unknown, IncomingCall>();
  /** Resolves when the next line may be taken. */
  #turn: Promise<unknown> = Promise.resolve();
  /** The SDK has had a request that settles which version of the protocol it speaks. */
  #hasVersion = false;
  #isClosed = false;

  /** `answer` gets the calls in the order in which they arrived. */
  constructor(answer: (request: IncomingCall) => Promise<object>) {
    this.#answer = answer;
    const inTurn = (step: () => unknown): void => void (this.#turn = this.#turn.then(step));
    const end = (fault?: Error): void =>
      inTurn(() => {
        if (fault) this.transport.onerror?.(fault);
        return this.transport.close();
      });
    const onTooLong = (): void => end(new Error("The client sent a message of more than 10 MB."));
    readLines(process.stdin, maxMessageBytes, (line) => inTurn(() => this.#take(line)), onTooLong);
    process.stdin.on("end", end).on("error", end);
  }

  /** For when the transport has closed. Nothing more is read or answered, and the open calls count as cancelled. */
  close(): void {
    this.#isClosed = true;
    process.stdin.destroy();
    for (const id of this.#open.keys()) this.#cancel(id);
  }

  #take(line: string): Promise<void> | undefined {
    if (this.#isClosed) return undefined;
    const message = parseOrNothing(line);
    const { jsonrpc, id, method, params } = isObject(message) ? message : ({} as Args);
    if (method === "tools/call" && jsonrpc === "2.0" && isId(id)) return void this.#call(id, params, line);
    if (method === "notifications/cancelled" && isObject(params)) this.#cancel(params.requestId);
    // The SDK has not seen the calls, and would take a notification that names no version for an older client's.
    if (typeof method === "string" && id === undefined && !this.#hasVersion) return undefined;
    this.#hasVersion ||= typeof method === "string" && method !== "server/discover";
    this.#forSdk.write(`${line}\n`);
    // The SDK takes a moment over a message, and a call must not overtake the handshake.
    return nextTurn();
  }

  async #call(id: string | number, params: unknown, line: string): Promise<void> {
    let request: IncomingCall | undefined;
    let reply: Args;
    try {
      request = this.#read(params, line);
      this.#open.set(id, request);
      reply = { jsonrpc: "2.0", id, result: await this.#answer(request) };
    } catch (error) {
      const { code, data } =
        error instanceof ProtocolError ? error : { code: INTERNAL_ERROR, data: undefined };
      reply = { jsonrpc: "2.0", id, error: { code, message: errorMessage(error), data } };
    }
    if (request?.isCancelled) return;
    this.#open.delete(id);
    this.#send(reply);
  }

  /** Throws a `ProtocolError` if the call is malformed. */
  #read(params: unknown, line: string): IncomingCall {
    if (!isObject(params) || typeof params.name !== "string") throw invalid('"name" must be a string.');
    const { name, arguments: args = {}, _meta: meta = {}, requestState, inputResponses } = params;
    if (!isObject(args)) throw invalid('"arguments" must be an object.');
    if (!isObject(meta)) throw invalid('"_meta" must be an object.');
    const tooDeep = findTooDeep(args);
    const { progressToken } = meta;
    let progress = 0;
    const sendProgress = (message: string): void =>
      this.#send({
        jsonrpc: "2.0",
        method: "notifications/progress",
        params: { progressToken, progress: ++progress, message },
      });
    return {
      name,
      args: tooDeep ? {} : args,
      fault: tooDeep ?? findRounded(args, line),
      meta,
      requestState,
      inputResponses,
      sendProgress: isId(progressToken) ? sendProgress : undefined,
      isCancelled: false,
    };
  }

  #cancel(id: unknown): void {
    const request = this.#open.get(id);
    if (!request) return;
    this.#open.delete(id);
    request.isCancelled = true;
    request.onCancel?.();
  }

  /** If this fails, the transport hears of it and closes. */
  #send(message: Args): void {
    if (!this.#isClosed) process.stdout.write(`${JSON.stringify(message)}\n`);
  }
}

function isId(value: unknown): value is string | number {
  return typeof value === "string" || Number.isSafeInteger(value);
}

function invalid(why: string): ProtocolError {
  return new ProtocolError(INVALID_PARAMS, `Invalid tools/call request: ${why}`);
}

/** In the newer protocol, each request names its version and what its client offers. */
export function checkEnvelope({ meta }: IncomingCall): void {
  const version = meta[PROTOCOL_VERSION_META_KEY];
  if (typeof version !== "string" || !isObject(meta[CLIENT_CAPABILITIES_META_KEY]))
    throw invalid(
      `"_meta" must have a "${PROTOCOL_VERSION_META_KEY}" and a "${CLIENT_CAPABILITIES_META_KEY}".`,
    );
  if (version !== newestVersion)
    throw new UnsupportedProtocolVersionError({ supported: [newestVersion], requested: version });
}

function findRounded(args: Args, line: string): string | undefined {
  if (!/\d{16}|\de\+?\d{3}/i.test(line)) return undefined;
  // The rest of a message may have long numbers of its own, such as a time in nanoseconds.
  const numbers = new Set<number>();
  const values: unknown[] = [args];
  for (const each of values) {
    if (typeof each === "number") numbers.add(each);
    else if (typeof each === "object" && each) for (const member of Object.values(each)) values.push(member);
  }
  return findInexactNumber(line, numbers);
}
