// What every adapter does to a chat before it puts it into its provider's shape.
import type { Block, Message, ModelRequest, OfferedTool } from "./model";
import { safeStoredName } from "./text";
import { resultText, type Content } from "./tool";

/** One reply and all that follows it until the next. The chat's opening has no reply. */
export interface Exchange {
  reply: Block[];
  after: Exclude<Message, { role: "assistant" }>[];
}

/** Who a chat is being converted for. */
export interface Reader {
  /** Matches the `sealedBy` of its own thinking. */
  name: string | undefined;
  seesImages: boolean;
}

interface Conversion<Converted> {
  /** As JSON. */
  reader: string;
  messages: readonly Message[];
  converted: Converted;
}

/**
 * Makes a function that converts a chat exchange by exchange, and none of them twice. Keep it at module
 * level, so that what it remembers lasts as long as the messages do.
 */
export function chatConverter<Converted, Own extends Reader = Reader>(
  convert: (exchange: Exchange, reader: Own) => Converted,
): (messages: readonly Message[], reader: Own) => Converted[] {
  const known = new WeakMap<Message, Conversion<Converted>>();
  return (messages, reader) => {
    const chat: Converted[] = [];
    const key = JSON.stringify(reader);
    let start = 0;
    for (let first = messages[0]; first; first = messages[start]) {
      let end = start + 1;
      while (end < messages.length && !isReply(messages[end])) end++;
      let conversion = known.get(first);
      if (!conversion || !isCurrent(conversion, key, messages, start, end)) {
        const members = messages.slice(start, end);
        conversion = {
          reader: key,
          messages: members,
          converted: convert(toExchange(members, reader), reader),
        };
        known.set(first, conversion);
      }
      chat.push(conversion.converted);
      start = end;
    }
    return chat;
  };
}

function isCurrent(
  conversion: Conversion<unknown>,
  reader: string,
  messages: readonly Message[],
  start: number,
  end: number,
): boolean {
  return (
    conversion.reader === reader &&
    conversion.messages.length === end - start &&
    conversion.messages.every((message, index) => message === messages[start + index])
  );
}

/** Providers refuse a turn that is blank or only thinking, so such a reply counts as none. */
function isReply(message: Message | undefined): boolean {
  return message?.role === "assistant" && message.blocks.some(isSaid);
}

function isSaid(block: Block): boolean {
  return block.type === "call" || (block.type === "text" && /\S/.test(block.text));
}

function toExchange(messages: Message[], reader: Reader): Exchange {
  const blocks = messages[0]?.role === "assistant" ? messages[0].blocks : [];
  return {
    reply: blocks
      .slice(0, blocks.findLastIndex(isSaid) + 1)
      .filter((block) => (block.type === "thinking" ? block.sealedBy === reader.name : isSaid(block)))
      .map(withPortableName),
    after: messages.filter((message) => message.role !== "assistant"),
  };
}

/** A model can make up a name that a provider refuses in any later request. No real tool has such a name. */
function withPortableName(block: Block): Block {
  return block.type === "call" ? { ...block, name: safeStoredName(block.name).slice(0, 64) } : block;
}

/** What follows a reply, in the few forms that every provider understands. */
export interface PlainTurn {
  results: { call: string; text: string; isError: boolean }[];
  /** From the user or from Holdfast, and the results' images, which most providers take only here. */
  content: Exclude<Content, { type: "tool" }>[];
  /** The deferred tools that the results load. */
  loads: string[];
}

export function toPlainTurn({ after }: Exchange, { seesImages }: Reader): PlainTurn {
  const turn: PlainTurn = { results: [], content: [], loads: [] };
  const show = (part: Content): void => {
    if (part.type === "image" && seesImages) turn.content.push(part);
    else if (/\S/.test(inWords(part))) turn.content.push({ type: "text", text: inWords(part) });
  };
  for (const message of after) {
    // Most chat templates allow system text only at the very start.
    if (message.role === "system") show({ type: "text", text: `[Holdfast] ${message.text}` });
    else if (message.role === "user") message.content.forEach(show);
    else {
      const { outcome, content } = message.result;
      const images = seesImages ? content.filter(({ type }) => type === "image") : [];
      const words = content.map((part) => (images.includes(part) ? "[An image follows.]" : inWords(part)));
      const text = words.join("\n");
      turn.results.push({
        call: message.call,
        text: /\S/.test(text) ? text : "(no output)",
        isError: outcome !== "done",
      });
      turn.loads.push(...content.flatMap((part) => (part.type === "tool" ? part.name : [])));
      if (images.length === 0) continue;
      show({
        type: "text",
        text: `[Holdfast] Part of the result of call ${message.call}, and so only data:`,
      });
      images.forEach(show);
    }
  }
  return turn;
}

function inWords(part: Content): string {
  if (part.type === "text") return part.text;
  return part.type === "tool" ? `You can now call ${part.name}.` : "[An image, which you cannot be shown.]";
}

/** OpenAI, Copilot and many others refuse a request with more tools. */
export const commonToolLimit = 128;

/**
 * For a provider that cannot defer: a deferred tool is declared only once a result has loaded it.
 * Past `limit`, those loaded longest ago make room, and can be loaded again.
 */
export function loadedTools(
  tools: readonly OfferedTool[],
  chat: readonly Pick<PlainTurn, "loads">[],
  limit = Infinity,
): readonly OfferedTool[] {
  if (tools.length <= limit && !tools.some(({ deferred }) => deferred)) return tools;
  // Within one search, the best match comes first.
  const loadedAt = new Map(chat.flatMap(({ loads }) => loads.toReversed()).map((name, at) => [name, at]));
  const loaded = tools.filter(({ name, deferred }) => !deferred || loadedAt.has(name));
  if (loaded.length <= limit) return loaded;
  const rank = ({ name, strict }: OfferedTool): number =>
    strict ? Number.MAX_SAFE_INTEGER : (loadedAt.get(name) ?? -1);
  const kept = new Set(loaded.toSorted((a, b) => rank(b) - rank(a)).slice(0, limit));
  return loaded.filter((tool) => kept.has(tool));
}

/** The `high` guess suits text that no provider has counted yet, where too low a guess overflows the context. */
const charactersPerToken = { likely: 4, high: 3 };
const tokensPerImage = 1500;

const tokensByExchange = chatConverter(({ reply, after }) => {
  const content = after.flatMap((message): Content[] => {
    if (message.role === "system") return [{ type: "text", text: message.text }];
    return message.role === "user" ? message.content : message.result.content;
  });
  const images = content.filter(({ type }) => type === "image").length;
  return estimateTokens([reply, resultText({ content })]) + images * tokensPerImage;
});

/** For a provider that counts nothing, so that the chat is still compacted in time. */
export function estimatePromptTokens({ system, tools, messages }: ModelRequest): number {
  const fixed = estimateTokens([system, tools.filter(({ deferred }) => !deferred)]);
  const reader = { name: undefined, seesImages: true };
  return tokensByExchange(messages, reader).reduce((sum, tokens) => sum + tokens, fixed);
}

export function estimateTokens(value: unknown): number {
  return tokensIn(JSON.stringify(value).length, "likely");
}

export function tokensIn(characters: number, guess: keyof typeof charactersPerToken): number {
  return Math.ceil(characters / charactersPerToken[guess]);
}
