import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import {
  ModelError,
  type Model,
  type ModelChoice,
  type ModelRequest,
  type ModelSettings,
  type Reply,
  type ReplyListener,
  type Usage,
} from "../../core/model";
import { finishReply, type DraftReply } from "../../core/model-reply";
import { count } from "../../core/text";
import type { ModelContext } from "../connect";
import { withCost } from "../prices";
import { Quirks, Negotiation, type Concession, type Terms } from "./concessions";
import type { Endpoint } from "./endpoint";
import { asRefusal, explain, isGarbledReply, isWrongPath, tidyFor } from "./failures";

/** All that differs between the providers that are reached over HTTP. */
export interface Protocol {
  endpoint: Endpoint;
  build: (request: ModelRequest, terms: Terms) => Buffer;
  send(body: Buffer, request: ModelRequest, listener: ReplyListener, terms: Terms): Promise<DraftReply>;
  /** Posts an empty request, which a model's server refuses in another way than a wrong path. */
  probe(signal: AbortSignal): Promise<unknown>;
  /** The body of the server's list of models. */
  list(signal: AbortSignal): Promise<unknown>;
  /** The entry of `model` alone, where the server can be asked for that. */
  retrieve?(signal: AbortSignal): Promise<unknown>;
  toChoice: (listed: ListedModel) => ModelChoice;
  /** The concessions to make from the start, where the server is known to refuse or to answer wrongly without. */
  avoid?(request: ModelRequest, describe: () => Promise<Description>): Promise<Concession[]>;
}

interface Description {
  listed?: ListedModel;
  /** The server has not answered yet, or never did. */
  isLate?: boolean;
}

/** A run waits this long, once, for the model's description. If it comes later, later requests use it. */
const describeWaitMs = 500;
const describeLimitMs = 2000;
const listLimitMs = 10_000;

export class HttpModel implements Model {
  readonly #open: () => Protocol;
  readonly #settings: ModelSettings;
  readonly #context: ModelContext;
  readonly #quirks: Quirks;
  #protocol?: Protocol;
  #description: Description = { isLate: true };
  #awaited?: Promise<unknown>;

  /** `open` may throw a `ModelError`, so faulty settings fail the first request and not the connecting. */
  constructor(settings: ModelSettings, context: ModelContext, open: () => Protocol) {
    this.#open = open;
    this.#settings = settings;
    this.#context = context;
    const key = JSON.stringify([settings.provider, settings.baseUrl, settings.model, settings.effort]);
    this.#quirks = context.quirks.get(key) ?? new Quirks();
    context.quirks.set(key, this.#quirks);
  }

  async ask(request: ModelRequest, listener: ReplyListener): Promise<Reply> {
    const reply = finishReply(await this.#negotiate(request, listener), request);
    return { ...reply, usage: this.withCost(reply.usage) };
  }

  withCost(usage: Usage): Usage {
    return withCost(usage, this.#settings, this.#context.prices());
  }

  async contextWindow(): Promise<number | undefined> {
    const { listed } = await this.#describe();
    return windowFields.map((name) => tokens.parse(listed?.[name])).find(Boolean) ?? listed?.meta?.n_ctx;
  }

  async list(): Promise<ModelChoice[]> {
    const protocol = this.#opened();
    const signal = AbortSignal.timeout(listLimitMs);
    try {
      return readListing(await protocol.list(signal), protocol.endpoint).map(protocol.toChoice);
    } catch (error) {
      const refusal = asRefusal(error);
      if (!refusal || !isWrongPath(refusal))
        throw explain(signal.aborted ? signal.reason : error, protocol.endpoint);
      await checkPath(protocol, signal);
      return [];
    }
  }

  async #negotiate(request: ModelRequest, listener: ReplyListener): Promise<DraftReply> {
    const protocol = this.#opened();
    const avoided = (await protocol.avoid?.(request, () => this.#describe())) ?? [];
    const terms = new Negotiation(request, this.#quirks, avoided, protocol.build);
    let hasBegun = false;
    const onStream: ReplyListener["onStream"] = (kind, text) => {
      hasBegun = true;
      listener.onStream(kind, text);
    };
    for (;;) {
      try {
        const draft = await protocol.send(terms.body, request, { ...listener, onStream }, terms);
        const { images, said } = terms.conclude();
        if (images > 0) {
          const why = tidyFor(protocol.endpoint, said);
          listener.onNotice?.(
            `The model was not shown ${count(images, "image")}, which its server refused: ${why}`,
          );
        }
        return draft;
      } catch (error) {
        listener.signal.throwIfAborted();
        const refusal = asRefusal(error);
        if (refusal && isGarbledReply(refusal)) return { stop: "malformed", blocks: [] };
        // Once some of a reply has been shown, a second one would run on from it.
        if (!refusal || hasBegun || !terms.giveIn(refusal)) throw explain(error, protocol.endpoint);
      }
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
      const protocol = this.#opened();
      const body = protocol.retrieve
        ? { data: [await protocol.retrieve(signal)] }
        : await protocol.list(signal);
      this.#description = { listed: findListed(readListing(body, protocol.endpoint), this.#settings.model) };
    } catch {
      // Many servers describe nothing, and every request works without it.
      this.#description = { isLate: signal.aborted };
    }
  }
}

/** Tells a server that keeps no list of its models from an address at which there is no model. */
async function checkPath(protocol: Protocol, signal: AbortSignal): Promise<void> {
  const { endpoint } = protocol;
  try {
    await protocol.probe(signal);
  } catch (error) {
    const refusal = asRefusal(error);
    // A server may also answer 404 because the empty request names no model.
    if (refusal && isWrongPath(refusal) && !/\bmodel\b/i.test(refusal.said)) {
      const advice = endpoint.pathAdvice || " Check the path of the address.";
      throw new ModelError("refused-request", `No model answers at ${endpoint.baseUrl}.${advice}`);
    }
    const status = refusal?.status ?? 0;
    if (![400, 404, 422, 500].includes(status))
      throw explain(signal.aborted ? signal.reason : error, endpoint);
  }
}

const tokens = z.int().positive().optional().catch(undefined);

/** Each kind of server has a name of its own for the context window. */
const windowFields = [
  "max_input_tokens",
  "max_model_len",
  "context_length",
  "context_window",
  "max_context_length",
];

const entry = z.looseObject({
  id: z.string(),
  owned_by: z.string().optional().catch(undefined),
  meta: z.object({ n_ctx: tokens }).optional().catch(undefined),
});

export type ListedModel = z.output<typeof entry>;

/** Together sends the bare list. */
const listing = z.union([
  z.array(entry),
  z.object({ data: z.array(entry).nullable() }).transform(({ data }) => data ?? []),
]);

function readListing(body: unknown, { pathAdvice }: Endpoint): ListedModel[] {
  const parsed = listing.safeParse(body);
  if (parsed.success) return parsed.data;
  throw new ModelError("refused-request", `The address did not answer with a list of models.${pathAdvice}`);
}

/** A server that has one model runs it whatever name it is asked for, and Ollama adds a tag to a bare name. */
function findListed(models: ListedModel[], name: string | undefined): ListedModel | undefined {
  return models.length === 1 ? models[0] : models.find(({ id }) => id === name || id === `${name}:latest`);
}
