import type { Run } from "../core/call";
import { UsageError } from "../core/errors";
import type { Pin } from "../core/events";
import { requestsOf } from "../core/plan-mode";
import { safeName, shorten, showJson } from "../core/text";
import type { Tool } from "../core/tool";
import { callsOf, type ChatView } from "../core/view";
import type { WorkerStatus } from "../core/worker";
import { demandSchema } from "./structured";

const writesNamed = 50;

const planModeBegins =
  "This request is in plan mode: only reads are sent, and any other call is denied, from a script too. " +
  'Commands need "read" access, with no hosts and not in the background. ' +
  "Look into the task, then answer with a plan: the steps in order, the files and records that each changes, how to check the result, and any open question. " +
  "The user decides whether it is carried out.";
const planModeEnds =
  "Plan mode is over, and writes may be proposed again. Carry out the plan only if the user asks for that.";

/** What the model must be told as a run starts, besides the request. */
export function openRun(run: Run, chat: ChatView, isBranch: boolean): void {
  if (isBranch) tellWritesSetAside(run, chat);
  if (run.view.answerSchema)
    run.emit({ type: "model-told", role: "user", text: demandSchema(run.view.answerSchema) });
  announceLimits(run, chat);
}

export function tellWritesSetAside(run: Run, chat: ChatView): void {
  const writes = writesSetAside(chat);
  const text = ["The user went back in the chat. These writes, made meanwhile, still stand:", ...writes].join(
    "\n",
  );
  if (writes.length > 0) run.emit({ type: "model-told", role: "user", text });
}

function writesSetAside({ runs }: ChatView): string[] {
  const writes = runs
    .filter(({ isSetAside }) => isSetAside)
    .flatMap(callsOf)
    .map((call) => ({ ...call, outcome: call.settled ?? call.result?.outcome }))
    .filter(({ entry, outcome }) => entry && outcome !== "not-run")
    .map(({ tool, args, outcome }) => `- ${tool} ${shorten(showJson(args), 300)}: ${outcome}`);
  return writes.length > writesNamed
    ? [`- ${writes.length - writesNamed} earlier ones`, ...writes.slice(-writesNamed)]
    : writes;
}

export function fitsPin(pin: Pin | undefined, tool: Tool): boolean {
  if (!pin || tool.servesWorkers) return true;
  return tool.worker !== undefined && tool.worker === (pin.worker ?? tool.worker);
}

/** A run that could call nothing is not worth paying for. */
export function checkPin(pin: Pin | undefined, workers: WorkerStatus[]): void {
  const worker = workers.find(({ name }) => name === pin?.worker);
  if (!worker || worker.state === "connected") return;
  throw new UsageError(
    `The worker "${worker.name}" is not connected. ${worker.reason ?? "It is still starting."}`,
  );
}

/** The gate enforces these. They are told in a message, since changing the prompt or the tools would spoil the cache. */
function announceLimits(run: Run, chat: ChatView): void {
  const previous = requestsOf(chat).findLast((other) => other !== run.view);
  const { pin, isPlan } = run.view;
  const limits = [
    (pin ?? previous?.pin) && describePin(pin),
    isPlan ? planModeBegins : previous?.isPlan && planModeEnds,
  ].filter(Boolean);
  if (limits.length > 0) run.emit({ type: "model-told", role: "system", text: limits.join("\n\n") });
}

function describePin(pin: Pin | undefined): string {
  if (!pin) return "The earlier limit on tools is lifted. All tools may be used again.";
  // A name from a repository's file must not be able to speak with the system's authority.
  const whose = pin.worker ? `named ${safeName(pin.worker).slice(0, 64)}__*` : "of workers";
  return `For this request, only the tools ${whose} may be used. Any other call will be denied, todo and scratchpad included.`;
}
