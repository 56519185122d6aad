import { setTimeout as sleep } from "node:timers/promises";
import type { Model, ModelChoice, ModelRequest, Reply, ReplyListener } from "../../core/model";
import { finishReply, type DraftReply } from "../../core/model-reply";
import type { Endpoint } from "./endpoint";
import { findRefusedExtra, type Extra } from "./extras";
import { asRefusal, explain, isGarbledReply } from "./failures";
import { windowOf, type ListedModel } from "./listing";

/** All that differs between the providers that are reached over HTTP. */
export interface Protocol {
  endpoint: Endpoint;
  build(request: ModelRequest, without: ReadonlySet<Extra>): Buffer;
  send(body: Buffer, request: ModelRequest, listener: ReplyListener): Promise<DraftReply>;
  list(signal: AbortSignal): Promise<ModelChoice[]>;
  describe(signal: AbortSignal): Promise<ListedModel | undefined>;
  /** What is better left out from the start, since this server would not refuse it but do wrong. */
  avoid?(request: ModelRequest, describe: () => Promise<Description>): Promise<Extra[]>;
}

interface Description {
  listed?: ListedModel;
  /** The server has not answered yet, or never did. */
  isLate?: boolean;
}

/** A run waits this long, once, for the model's description. A slower one serves the steps that follow. */
const describeWaitMs = 500;
const describeLimitMs = 2000;
const listLimitMs = 10_000;

export class HttpModel implements Model {
  readonly #open: () => Protocol;
  #protocol?: Protocol;
  #description: Description = { isLate: true };
  #awaited?: Promise<unknown>;

  /** `open` may throw a `ModelError`, so faulty settings fail the first request and not the connecting. */
  constructor(open: () => Protocol) {
    this.#open = open;
  }

  async ask(request: ModelRequest, listener: ReplyListener): Promise<Reply> {
    const protocol = this.#opened();
    const without = new Set(await protocol.avoid?.(request, () => this.#describe()));
    let body = protocol.build(request, without);
    for (;;) {
      try {
        return finishReply(await send(protocol, body, request, listener), request);
      } catch (error) {
        listener.signal.throwIfAborted();
        if (isGarbledReply(error)) return finishReply({ stop: "malformed", blocks: [] }, request);
        const extra = findRefusedExtra(error, without);
        const plainer = extra && protocol.build(request, without.add(extra));
        if (!plainer || plainer.equals(body)) throw explain(error, protocol.endpoint);
        body = plainer;
      }
    }
  }

  async contextWindow(): Promise<number | undefined> {
    return windowOf((await this.#describe()).listed);
  }

  async list(): Promise<ModelChoice[]> {
    const protocol = this.#opened();
    const signal = AbortSignal.timeout(listLimitMs);
    try {
      return await protocol.list(signal);
    } catch (error) {
      if ([404, 405, 501].includes(asRefusal(error)?.status ?? 0)) return [];
      throw explain(signal.aborted ? signal.reason : error, protocol.endpoint);
    }
  }

  #opened(): Protocol {
    return (this.#protocol ??= this.#open());
  }

  async #describe(): Promise<Description> {
    this.#awaited ??= Promise.race([
      this.#fetchDescription(),
      sleep(describeWaitMs, undefined, { ref: false }),
    ]);
    await this.#awaited;
    return this.#description;
  }

  async #fetchDescription(): Promise<void> {
    const signal = AbortSignal.timeout(describeLimitMs);
    try {
      this.#description = { listed: await this.#opened().describe(signal) };
    } catch {
      // Many servers describe nothing, and every request works without it.
      this.#description = { isLate: signal.aborted };
    }
  }
}

/** Each request gets a signal of its own, since an SDK never takes its listeners off again. */
async function send(
  protocol: Protocol,
  body: Buffer,
  request: ModelRequest,
  listener: ReplyListener,
): Promise<DraftReply> {
  listener.signal.throwIfAborted();
  const own = new AbortController();
  const hangUp = (): void => own.abort();
  listener.signal.addEventListener("abort", hangUp);
  try {
    return await protocol.send(body, request, { ...listener, signal: own.signal });
  } catch (error) {
    hangUp();
    throw error;
  } finally {
    listener.signal.removeEventListener("abort", hangUp);
  }
}
