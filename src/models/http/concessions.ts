// The one place that turns a server's refusal into a request that it may take. No provider is asked for by name.
import { parseOrNothing } from "../../core/json";
import type { Message, ModelRequest } from "../../core/model";
import type { Content } from "../../core/tool";
import { isTooLong, isWrongPath, type ServerRefusal } from "./failures";

/** Each way in which a request can give in, and the words that call for it. The first that changes it is tried. */
const callsFor = {
  useResponses: /v1\/responses|responses api|tools with reasoning_effort/i,
  /** Called for by a missing path, not by words. */
  noReasoning: /$^/,
  newLimitName: /max_completion_tokens/,
  shortCallIds: /tool.call.id.*(length of 9|a-z, A-Z)/i,
  replyAfterResults: /role 'user' after role 'tool'|roles must alternate/i,
  standInSignatures: /missing a thought.signature/i,
  standInReasoning: /reasoning_content.*(passed back|missing)|missing .?reasoning_content/i,
  noSummary: /reasoning.summar/i,
  noEncryptedReasoning: /encrypted.content.*not supported/i,
  noEagerInput: /eager_input_streaming/,
  noCacheMarks: /cache_control|prompt caching/i,
  noUsageOption: /stream_options|include_usage/,
  noDeferral: /defer_loading|tool_reference/,
  noSystemTurns: /role\W+system|system\W+(role|messages?)|messages\.\d+\.role/i,
  noSideData: /^(?=.*messages)(?=.*(unsupported|not permitted|extra_forbidden|unknown|unrecognized))/is,
  noStrictTools: /\bstrict\b|compiled grammar/i,
  basicToolSchemas: /function_declarations/,
  noAnswerSchema: /schema|grammar|response_format|(output_config|text)\.format|output_config: /i,
  noThinking: /adaptive|thinking\W.*(not supported|not permitted)|support thinking/i,
  noEffort: /effort|support thinking|output_config/i,
};

export type Concession = keyof typeof callsFor;

/** How one request differs from what Holdfast would rather send. */
export interface Terms {
  has(concession: Concession): boolean;
  /** The most output that the server has said it allows. */
  maxTokens: number;
}

/** What one model at one address has refused. Only what led to a reply is kept. */
export class Quirks {
  readonly concessions = new Set<Concession>();
  maxTokens = Infinity;
  /** As JSON. A server that refuses one schema may well take the next. */
  readonly refusedSchemas = new Set<string>();
  readonly refusedImages = new WeakSet<Content>();
  readonly acceptedImages = new WeakSet<Content>();
}

/** With more new images than this, finding the faulty one would take too many requests. */
const maxImagesTriedSingly = 4;
const leftOutImage: Content = {
  type: "text",
  text: "[An image, which the model's server refused, so you cannot be shown it.]",
};

/** One request, through as many changes as its server asks for. */
export class Negotiation implements Terms {
  maxTokens: number;
  body: Buffer;
  readonly #request: ModelRequest;
  readonly #quirks: Quirks;
  readonly #build: (request: ModelRequest, terms: Terms) => Buffer;
  readonly #avoided: Concession[];
  readonly #made = new Set<Concession>();
  readonly #images: Content[];
  #leftOut: Content[] = [];
  #imageGuesses?: Content[][];
  #imageRefusal = "";

  constructor(
    request: ModelRequest,
    quirks: Quirks,
    avoided: Concession[],
    build: (request: ModelRequest, terms: Terms) => Buffer,
  ) {
    this.#request = request;
    this.#quirks = quirks;
    this.#build = build;
    const isRefused = quirks.refusedSchemas.has(JSON.stringify(request.answerSchema));
    this.#avoided = isRefused ? [...avoided, "noAnswerSchema"] : avoided;
    this.#images = request.messages.flatMap(contentOf).filter(({ type }) => type === "image");
    this.maxTokens = quirks.maxTokens;
    this.body = this.#rebuild();
  }

  has(concession: Concession): boolean {
    return (
      this.#made.has(concession) ||
      this.#quirks.concessions.has(concession) ||
      this.#avoided.includes(concession)
    );
  }

  /** Changes `body` to meet the refusal. False if there is nothing left to try. */
  giveIn(refusal: ServerRefusal): boolean {
    const { status = 0, clues } = refusal;
    if (this.#made.has("useResponses") && isWrongPath(refusal)) return this.#concede("noReasoning");
    if (![400, 404, 415, 422, 500].includes(status) || isTooLong(refusal)) return false;
    if (this.#lowerLimit(clues) || this.#leaveOutImages(refusal)) return true;
    return (Object.keys(callsFor) as Concession[]).some(
      (concession) => callsFor[concession].test(clues) && this.#concede(concession),
    );
  }

  /** Remembers what made the server answer. Gives the number of images that this cost, and its words about them. */
  conclude(): { images: number; said: string } {
    const quirks = this.#quirks;
    if (this.#made.delete("noAnswerSchema"))
      quirks.refusedSchemas.add(JSON.stringify(this.#request.answerSchema));
    for (const concession of this.#made) quirks.concessions.add(concession);
    quirks.maxTokens = Math.min(quirks.maxTokens, this.maxTokens);
    for (const image of this.#images)
      (this.#leftOut.includes(image) ? quirks.refusedImages : quirks.acceptedImages).add(image);
    return { images: this.#leftOut.length, said: this.#imageRefusal };
  }

  #concede(concession: Concession): boolean {
    if (this.has(concession)) return false;
    this.#made.add(concession);
    if (this.#changesBody()) return true;
    this.#made.delete(concession);
    return false;
  }

  /** Servers word this in many ways, but each names the limit, and no other number between it and the one asked. */
  #lowerLimit(clues: string): boolean {
    if (!/max_(completion_|output_|new_)?tokens/.test(clues)) return false;
    const [, sent] = /"max_\w*tokens":(\d+)/.exec(this.body.toString("utf8", 0, 1000)) ?? [];
    const numbers = (clues.match(/(?<![\w.-])\d{4,}\b/g) ?? []).map(Number);
    const limit = Math.max(...numbers.filter((number) => number < Number(sent)));
    if (limit < 1024) return false;
    this.maxTokens = limit;
    return this.#changesBody();
  }

  #leaveOutImages({ clues, said }: ServerRefusal): boolean {
    if (!/image|multi-?modal|\bvision|media_processing|content must be a string/i.test(clues)) return false;
    const sent = this.#images.filter((image) => !this.#quirks.refusedImages.has(image));
    const named = imagesNamed(clues, this.body, sent);
    this.#imageGuesses ??= this.#guessImages(sent);
    const guess = named.length > 0 ? [...this.#leftOut, ...named] : this.#imageGuesses.shift();
    // With no guess left, the images were not at fault, as when a tool merely has the word in its name.
    [this.#leftOut, this.#imageRefusal] = [guess ?? [], said];
    return this.#changesBody() && guess !== undefined;
  }

  /** Each new image alone, then all new ones, then all. */
  #guessImages(sent: Content[]): Content[][] {
    const fresh = sent.filter((image) => !this.#quirks.acceptedImages.has(image));
    const singly = fresh.length <= maxImagesTriedSingly ? fresh.toReversed().map((image) => [image]) : [];
    const larger = [fresh.length > 1 ? fresh : [], sent.length > fresh.length ? sent : []];
    return [...singly, ...larger].filter(({ length }) => length > 0);
  }

  #changesBody(): boolean {
    const before = this.body;
    this.body = this.#rebuild();
    return !this.body.equals(before);
  }

  #rebuild(): Buffer {
    const isOut = (part: Content): boolean =>
      this.#quirks.refusedImages.has(part) || this.#leftOut.includes(part);
    if (!this.#images.some(isOut)) return this.#build(this.#request, this);
    const messages = this.#request.messages.map((message): Message => {
      if (!contentOf(message).some(isOut)) return message;
      const content = contentOf(message).map((part) => (isOut(part) ? leftOutImage : part));
      return message.role === "tool"
        ? { ...message, result: { ...message.result, content } }
        : { role: "user", content };
    });
    return this.#build({ ...this.#request, messages }, this);
  }
}

function contentOf(message: Message): Content[] {
  if (message.role === "tool") return message.result.content;
  return message.role === "user" ? message.content : [];
}

/** The images at the places in the body that a refusal names, such as `messages.0.content.1`. */
function imagesNamed(clues: string, body: Buffer, images: Content[]): Content[] {
  const paths = clues
    .replace(/\[(\d+)\]/g, ".$1")
    .match(/(messages|input)\.\d+((\.tool_result)?\.content\.\d+)+/g);
  if (!paths) return [];
  const sent = parseOrNothing(body.toString());
  const blamed = paths.map((path) => {
    const keys = path.split(".").filter((key) => key !== "tool_result");
    return JSON.stringify(keys.reduce((part, key) => (part as Record<string, unknown>)?.[key], sent) ?? "");
  });
  return images.filter((image) => image.type === "image" && blamed.some((part) => part.includes(image.data)));
}
