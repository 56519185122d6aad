import type { Run } from "../core/call";
import { ModelError, type Model, type ModelRequest, type Reply } from "../core/model";
import { ask, type Asking } from "./asking";
import type { Chat } from "./chat";
import { compact, guessTokens, unlessTooLong } from "./compaction";

const fullAt = 0.8;
/** No model's window is so small that a shorter chat needs compacting ahead of time. */
const smallChatTokens = 6_000;

export interface ReplyContext extends Pick<Asking, "overBudget"> {
  chat: Chat;
  run: Run;
  model: Model;
  /** Brings the model's picture of the tools and the project up to date. Compacting loses part of it. */
  brief(): void;
  /** Leaves out most of the user's set-up. False if there is nothing to leave out. */
  makeRoom(): boolean;
}

type ReplyOptions = Pick<ModelRequest, "longReply" | "noCalls">;

/** The model's next reply to the chat, which is compacted first if it is too long. */
export async function nextReply(context: ReplyContext, options: ReplyOptions): Promise<Reply> {
  const { chat, run, model } = context;
  const { history, view } = chat;
  const sinceReply = history.messages.slice(
    history.messages.findLastIndex(({ role }) => role === "assistant") + 1,
  );
  const tokens = (view.context?.used ?? 0) + guessTokens(sinceReply);
  const window = tokens > smallChatTokens ? await model.contextWindow() : undefined;
  const isNearlyFull = window !== undefined && tokens > window * fullAt && history.canCompact;
  const reply = isNearlyFull ? undefined : await askChat(context, options, window).catch(unlessTooLong);
  if (reply && reply.stop !== "context-full") return reply;

  const tooLong = new ModelError(
    "too-long",
    "This request, with the tools and any AGENTS.md, is too long for the model's context.",
  );
  const withLess = (): Promise<Reply> => {
    if (!context.makeRoom()) throw tooLong;
    run.emit({ type: "reply-discarded" });
    return nextReply(context, options);
  };
  if (!history.canCompact) return withLess();
  run.emit({
    type: "reply-discarded",
    reason: "The chat has filled the model's context, so it is being compacted.",
  });
  await compact(chat, run, model);
  const second = await askChat(context, options, window).catch(unlessTooLong);
  return !second || second.stop === "context-full" ? withLess() : second;
}

async function askChat(
  context: ReplyContext,
  options: ReplyOptions,
  window: number | undefined,
): Promise<Reply> {
  const { chat, run, model, overBudget } = context;
  const send = (): Promise<Reply> => {
    const { system, tools, messages, pastCallIds } = chat.history;
    const request = { system, tools, messages, pastCallIds, ...options, answerSchema: run.view.answerSchema };
    return ask({ model, run, signal: run.signal, isChat: true, window, overBudget }, request);
  };
  context.brief();
  if (chat.history.hasSteering) run.emit({ type: "steering-taken" });
  try {
    return await send();
  } catch (error) {
    if (!(error instanceof ModelError && error.failure === "stale-thinking")) throw error;
    run.emit({ type: "thinking-dropped" });
    return send();
  }
}
