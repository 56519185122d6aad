import type { Caller, Gate } from "../core/call";
import type { RunEnding } from "../core/events";
import { ModelError, type Model } from "../core/model";
import type { Run } from "../core/run";
import { count } from "../core/text";
import { resultText } from "../core/tool";
import { findCall } from "../core/view";
import type { WorkerStatus } from "../core/worker";
import { dispatch } from "./dispatch";
import type { History } from "./history";
import { Offer } from "./offer";
import { fitsPin } from "./pin";
import { askModel } from "./reply";

export interface Conversation {
  run: Run;
  history: History;
  model: Model;
  gate: Gate;
  workers: () => WorkerStatus[];
  /** Resolves once no worker is starting, or restarting after a crash. */
  ready(): Promise<void>;
  limits(): { maxSteps: number };
}

/** Why a reply that is not whole was thrown away. Nothing in such a reply ever runs. */
const flaws = {
  cut: "The reply was cut off at the output limit, so nothing in it ran.",
  malformed: "The reply was malformed, so nothing in it ran.",
  refused: "The model refused to answer.",
  "context-full": "The chat no longer fits the model's context. Start a new one with /new.",
};

/** Asks the model, hands its calls to the gate, and repeats until it answers. */
export async function converse(conversation: Conversation): Promise<RunEnding> {
  try {
    return await loop(conversation);
  } catch (error) {
    if (error instanceof ModelError)
      return { status: "failed", message: error.message, failure: error.failure };
    throw error;
  }
}

async function loop({ run, history, model, gate, ...world }: Conversation): Promise<RunEnding> {
  const caller: Caller = {
    kind: "model",
    run,
    signal: run.signal,
    mayUse: (tool) => fitsPin(run.view.pin, tool),
  };
  const offer = new Offer(history);
  let isSecondTry = false;
  await dispatch(history, gate, caller);
  for (let steps = 0; !history.isAnswered; steps++) {
    await world.ready();
    if (run.signal.aborted) return { status: "stopped" };
    const [halted] = history.unansweredCalls();
    if (halted)
      return {
        status: "paused",
        message: resultText(findCall(run.view, halted.id)?.result ?? { content: [] }),
      };
    if (steps >= world.limits().maxSteps) {
      return {
        status: "paused",
        message: `Paused after ${count(steps, "step")}, the limit that maxSteps sets.`,
      };
    }
    // A pin is left out of the offer, which must stay the same for the chat's later runs.
    offer.update(run, gate.available({ ...caller, mayUse: () => true }), world.workers);
    const reply = await askModel(model, history, run, isSecondTry);
    const { stop, blocks } = reply;
    if (stop === "finished" || stop === "calls" || stop === "paused") {
      isSecondTry = false;
      run.emit({ type: "replied", blocks, final: stop === "finished" });
      await dispatch(history, gate, caller);
      continue;
    }
    const reason = [flaws[stop], reply.detail ?? []].flat().join(" ");
    if (isSecondTry || stop === "refused" || stop === "context-full") {
      run.emit({ type: "reply-discarded" });
      return { status: "failed", message: reason };
    }
    isSecondTry = true;
    run.emit({ type: "reply-discarded", reason: `${reason} Asking again.` });
    run.emit({
      type: "model-told",
      role: "user",
      text: `${reason} Try again, in smaller pieces if need be.`,
    });
  }
  return { status: "finished" };
}
