// What the API refuses in a request whose shape is right.
import { checkImages } from "./model-server-images";
import { blocksOf, isThinking, referencedTools, refuseIf, resultBlocksOf } from "./model-server-request";
import type { ContentBlock, Message, Prompt } from "./model-server-request";
import { checkSchemas } from "./model-server-schemas";

interface Turn {
  role: Message["role"];
  blocks: ContentBlock[];
}

export function checkPrompt(prompt: Prompt): void {
  const turns = turnsOf(prompt.messages);
  checkModelFeatures(prompt);
  checkOrder(prompt.messages, turns);
  checkCalls(turns);
  checkResults(prompt);
  checkTools(prompt);
  checkSchemas(prompt);
  checkCache(prompt);
  checkImages(prompt);
}

/** A reviver for `JSON.parse`, which would otherwise let half a surrogate pair through. */
export function refuseLoneSurrogates(key: string, value: unknown): unknown {
  const lone = /\p{Surrogate}/u;
  refuseIf(lone.test(key) || (typeof value === "string" && lone.test(value)), "invalid JSON: lone surrogate");
  return value;
}

/** Four characters a token, and a flat price for an image. */
export function estimateTokens({ system, tools, messages }: Prompt): number {
  const loaded = tools.filter((tool) => !tool.defer_loading);
  const rendered = JSON.stringify([system, loaded, messages], (_key, value) =>
    value?.type === "base64" ? " ".repeat(6000) : value,
  );
  return Math.ceil(rendered.length / 4);
}

/** The API reads neighbouring messages of one role as one turn. */
function turnsOf(messages: Message[]): Turn[] {
  const turns: Turn[] = [];
  for (const { role, content } of messages) {
    const last = turns.at(-1);
    if (last?.role === role) last.blocks.push(...content);
    else turns.push({ role, blocks: [...content] });
  }
  return turns;
}

function checkModelFeatures({ model, thinking, tool_choice }: Prompt): void {
  if (model.includes("haiku")) return;
  refuseIf(thinking?.type === "disabled", `${model} cannot disable thinking`);
  refuseIf(
    tool_choice?.type === "any" || tool_choice?.type === "tool",
    `${model} cannot be forced to call a tool`,
  );
}

function checkOrder(messages: Message[], turns: Turn[]): void {
  for (const [index, { content }] of messages.entries()) {
    refuseIf(isThinking(content.at(-1)), `messages.${index}: an assistant message cannot end in thinking`);
  }
  for (const [index, { role }] of turns.entries()) {
    if (role !== "system") continue;
    refuseIf(turns[index - 1]?.role !== "user", "a system message must follow a user turn");
    refuseIf(turns[index + 1]?.role === "user", "a system message cannot precede a user turn");
  }
}

function checkCalls(turns: Turn[]): void {
  const seen = new Set<string>();
  let waiting = new Set<string>();
  const refuseUnanswered = () =>
    refuseIf(waiting.size, `tool_use without a tool_result in the next message: ${[...waiting].join(", ")}`);

  for (const { blocks } of turns) {
    const asked = new Set<string>();
    for (const [index, block] of blocks.entries()) {
      if (block.type === "tool_use") {
        refuseIf(seen.has(block.id), `tool_use ids must be unique: ${block.id}`);
        seen.add(block.id);
        asked.add(block.id);
      } else if (block.type === "tool_result") {
        refuseIf(
          !waiting.delete(block.tool_use_id),
          `tool_result without its tool_use: ${block.tool_use_id}`,
        );
        refuseIf(
          index > 0 && blocks[index - 1]?.type !== "tool_result",
          "tool_result blocks must come first",
        );
      }
    }
    refuseUnanswered();
    waiting = asked;
  }
  refuseUnanswered();
}

function checkResults({ messages }: Prompt): void {
  for (const block of blocksOf(messages)) {
    if (block.type !== "tool_result") continue;
    const kinds = new Set(block.content.map(({ type }) => type));
    refuseIf(
      block.is_error && (kinds.size !== 1 || !kinds.has("text")),
      "an is_error result needs text, and only text",
    );
    refuseIf(
      kinds.has("tool_reference") && kinds.size > 1,
      "tool_reference cannot be mixed with other content",
    );
    refuseIf(block.status && block.is_error !== undefined, "status cannot be combined with is_error");
    refuseIf(block.status === "running", "a running result needs the wait tool");
  }
}

function checkTools({ tools, messages, tool_choice }: Prompt): void {
  const names = new Set(tools.map(({ name }) => name));
  refuseIf(names.size < tools.length, "tool names must be unique");
  for (const name of [
    ...referencedTools(messages),
    ...(tool_choice?.type === "tool" ? [tool_choice.name] : []),
  ]) {
    refuseIf(!names.has(name), `reference to an undefined tool: ${name}`);
  }
  const deferred = tools.filter((tool) => tool.defer_loading).length;
  refuseIf(deferred > 0 && deferred === tools.length, "at least one tool must not be deferred");
  refuseIf(
    deferred > 10_000 || JSON.stringify(tools).length > 4 * 2 ** 20,
    "over 10,000 deferred tools or 4 MB of tool text",
    "available_tools_limit_exceeded",
  );
}

function checkCache(prompt: Prompt): void {
  const { tools, system, messages } = prompt;
  refuseIf(
    tools.some((tool) => tool.defer_loading && tool.cache_control),
    "a deferred tool cannot have cache_control",
  );
  refuseIf(
    resultBlocksOf(messages).some((block) => block.cache_control),
    "cache_control belongs on the tool_result, not inside it",
  );
  const lifetimes = [...tools, ...system, ...blocksOf(messages), prompt].flatMap((part) =>
    "cache_control" in part && part.cache_control ? (part.cache_control.ttl ?? "5m") : [],
  );
  refuseIf(lifetimes.length > 4, `at most 4 cache breakpoints, found ${lifetimes.length}`);
  refuseIf(lifetimes.join().includes("5m,1h"), "a 1h cache breakpoint cannot follow a 5m one");
}
