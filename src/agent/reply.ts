import { setTimeout as sleep } from "node:timers/promises";
import { ModelError, type Model, type ModelRequest, type Reply } from "../core/model";
import type { Run } from "../core/run";
import type { History } from "./history";

/** Streamed text is gathered for this long, so that a fast stream costs few events. */
const gatherMs = 40;
const maxRetries = 3;
const firstDelayMs = 500;
/** Told to wait longer than this, Holdfast leaves the choice to the user. */
const longestDelayMs = 60_000;

/** Asks the model for one reply and shows it as it streams. A passing fault is retried, in view of the user. */
export async function askModel(model: Model, history: History, run: Run, longReply: boolean): Promise<Reply> {
  let hasDroppedThinking = false;
  for (let retries = 0; ; retries++) {
    try {
      const { system, tools, messages } = history;
      return await stream(model, { system, tools, messages, longReply }, run);
    } catch (error) {
      if (run.signal.aborted || !(error instanceof ModelError)) throw error;
      if (error.failure === "stale-thinking" && !hasDroppedThinking) {
        hasDroppedThinking = true;
        run.emit({ type: "thinking-dropped" });
        continue;
      }
      const delayMs = error.retryAfterMs ?? firstDelayMs * 2 ** retries;
      const isPassing = error.failure === "busy" || error.failure === "unreachable";
      if (!isPassing || retries >= maxRetries || delayMs > longestDelayMs) throw error;
      const next = `Trying again in ${delayMs / 1000} s (${retries + 1} of ${maxRetries}).`;
      run.emit({ type: "reply-discarded", reason: `${error.message.replace(/\.?$/, ".")} ${next}` });
      await sleep(delayMs, undefined, { signal: run.signal });
    }
  }
}

async function stream(model: Model, request: ModelRequest, run: Run): Promise<Reply> {
  let gathered: { kind: "text" | "thinking"; text: string; timer: NodeJS.Timeout } | undefined;
  const show = (): void => {
    if (!gathered) return;
    const { kind, text, timer } = gathered;
    gathered = undefined;
    clearTimeout(timer);
    run.emit({ type: "streamed", kind, text });
  };
  const onStream = (kind: "text" | "thinking", text: string): void => {
    if (!text) return;
    if (gathered?.kind !== kind) show();
    gathered ??= { kind, text: "", timer: setTimeout(show, gatherMs) };
    gathered.text += text;
  };
  try {
    return await model.ask(request, { signal: run.signal, onStream });
  } finally {
    show();
  }
}
