import type { Call, Caller, Gate } from "../core/call";
import type { RunEnding } from "../core/events";
import { ModelError, type Model, type Reply } from "../core/model";
import type { Run } from "../core/run";
import { count } from "../core/text";
import type { Tool } from "../core/tool";
import type { WorkerStatus } from "../core/worker";
import { newId } from "../system/ids";
import type { CallBlock, History } from "./history";
import { Offer } from "./offer";
import { fitsPin } from "./pin";
import { askModel } from "./reply";

export interface Conversation {
  run: Run;
  history: History;
  model: Model;
  gate: Gate;
  workers: () => WorkerStatus[];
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
  const caller: Caller = { kind: "model", run, mayUse: (tool) => fitsPin(run.view.pin, tool) };
  const offer = new Offer(history);
  let isSecondTry = false;
  for (let steps = 0; !history.isAnswered; steps++) {
    if (run.signal.aborted) return { status: "stopped" };
    if (steps >= world.limits().maxSteps) {
      return {
        status: "paused",
        message: `Paused after ${count(steps, "step")}, the limit that maxSteps sets.`,
      };
    }
    // A pin is left out of the offer, which must stay the same for the chat's later runs.
    const tools = gate.available({ ...caller, mayUse: () => true });
    offer.update(run, tools, world.workers);
    const reply = await askModel(model, history, run, isSecondTry);
    const { stop, blocks, usage } = reply;
    if (stop === "finished" || stop === "calls" || stop === "paused") {
      isSecondTry = false;
      run.emit({ type: "replied", blocks, usage, final: stop === "finished" });
      await Promise.all(toCalls(reply, history, tools).map((call) => gate.call(call, caller)));
      continue;
    }
    const reason = [flaws[stop], reply.detail ?? []].flat().join(" ");
    if (isSecondTry || stop === "refused" || stop === "context-full") {
      run.emit({ type: "reply-discarded", usage });
      return { status: "failed", message: reason };
    }
    isSecondTry = true;
    run.emit({ type: "reply-discarded", usage, reason: `${reason} Asking again.` });
    run.emit({
      type: "model-told",
      role: "user",
      text: `${reason} Try again, in smaller pieces if need be.`,
    });
  }
  return { status: "finished" };
}

/** Undoes the renaming that the provider's limits called for, so the gate sees the tool's own terms. */
function toCalls({ blocks }: Reply, history: History, tools: Tool[]): Call[] {
  const batch = newId();
  return blocks
    .filter((block): block is CallBlock => block.type === "call")
    .map(({ id, name, args, fault }) => {
      const tool = history.tools.find((offered) => offered.name === name)?.tool ?? name;
      const forModel = tools.find((each) => each.name === tool)?.forModel;
      return { id, batch, tool, fault, args: forModel?.toOriginal(args) ?? args };
    });
}
