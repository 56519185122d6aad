import type { Caller, Gate, Run } from "../core/call";
import type { RunEnding } from "../core/events";
import { resultText } from "../core/tool";
import { findCall, textOf, typedIn } from "../core/view";
import { newId } from "../system/ids";
import { flawOf } from "./asking";
import { Brakes, overBudget, type MadeCall } from "./brakes";
import { Briefing } from "./briefing";
import type { Chat } from "./chat";
import type { History } from "./history";
import { nextReply } from "./next-reply";
import { checkPin, fitsPin } from "./opening";
import type { AgentParts } from "./parts";
import { correction, findFault, maxCorrections } from "./structured";

/** Asks the model, hands its calls to the gate, and repeats until it answers. */
export async function runLoop(chat: Chat, run: Run, parts: AgentParts): Promise<RunEnding> {
  const { history } = chat;
  const { signal } = run;
  const { pin, answerSchema } = run.view;
  const [model] = await Promise.all([parts.modelFor(run), parts.ready(signal)]);
  checkPin(pin, parts.workers());
  const caller: Caller = {
    kind: "model",
    run,
    signal,
    mayUse: (tool) => fitsPin(pin, tool),
    typedByUser: () => chat.view.runs.flatMap(typedIn),
  };
  const briefing = new Briefing(history, caller, parts);
  const context = {
    chat,
    run,
    model,
    brief: () => briefing.update(),
    makeRoom: () => briefing.makeRoom(),
    overBudget: () => overBudget(run, parts.limits()),
  };
  const brakes = new Brakes();
  const tell = (text: string): void => run.emit({ type: "model-told", role: "user", text });
  let isSecondTry = false;
  let corrections = 0;

  // A resumed run may have a script to carry on, or calls that were left waiting.
  await dispatch(history, parts.gate, caller);
  while (!history.isAnswered || history.hasSteering) {
    await parts.ready(signal);
    if (signal.aborted) return { status: "stopped" };
    const pause = haltedScript(chat, run) ?? brakes.whyPause(run, parts.limits());
    if (pause) return { status: "paused", message: pause };

    // Some servers can hold a reply to a schema only when it may make no call.
    const reply = await nextReply(context, { longReply: isSecondTry, noCalls: corrections > 0 });
    const flaw = flawOf(reply);
    if (flaw) {
      const givesUp = isSecondTry || reply.stop === "refused";
      run.emit({ type: "reply-discarded", reason: givesUp ? undefined : `${flaw} Asking again.` });
      if (givesUp) return { status: "failed", message: flaw };
      tell(`${flaw} Try again, in smaller pieces if need be.`);
    } else {
      const isAnswer = reply.stop === "finished";
      const fault = isAnswer && answerSchema ? findFault(textOf(reply), answerSchema) : undefined;
      run.emit({ type: "replied", blocks: reply.blocks, final: isAnswer && !fault });
      if (fault) tell(correction(fault));
      if (fault && corrections++ === maxCorrections) return { status: "failed", message: fault };
      brakes.noteStep(await dispatch(history, parts.gate, caller));
    }
    isSecondTry = flaw !== undefined;
  }
  return { status: "finished" };
}

/** A script that cannot carry on until the user has settled a write. */
function haltedScript({ history }: Chat, run: Run): string | undefined {
  const [halted] = history.unansweredCalls();
  const result = halted && findCall(run.view, halted.id)?.result;
  return result && resultText(result);
}

/** Hands the latest reply's unanswered calls to the gate, all at once, and waits for their results. */
async function dispatch(history: History, gate: Gate, caller: Caller): Promise<MadeCall[]> {
  const batch = newId();
  const pending: Promise<MadeCall>[] = [];
  for (const { id, name, args, fault, doubt } of history.unansweredCalls()) {
    // The provider's limits may have called for other names. The gate sees the tool's own.
    const ownName = history.offerNamed(name)?.tool ?? name;
    const tool = gate.find(ownName, caller);
    const isReplay = findCall(caller.run.view, id) !== undefined;
    const call = {
      id,
      batch,
      tool: ownName,
      args: tool?.forModel?.toOriginal(args) ?? args,
      fault,
      doubt,
      isReplay,
    };
    const result = gate.call(call, caller);
    pending.push(result.then((ended) => ({ ...call, result: ended })));
    // A script takes no place in any lane, so this is what keeps later calls behind its own.
    if (tool?.blocksLaterCalls) await result;
  }
  return Promise.all(pending);
}
