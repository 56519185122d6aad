import type { Run } from "../core/run";
import { shorten, showJson } from "../core/text";
import { callsOf, type ChatView } from "../core/view";
import { announcePin } from "./pin";
import { demandSchema } from "./structured";

const writesNamed = 50;

/** What the model must be told as a run starts, besides the request. */
export function openRun(run: Run, chat: ChatView, isBranch: boolean): void {
  const tell = (text: string): void => run.emit({ type: "model-told", role: "user", text });
  const writes = isBranch ? writesSetAside(chat) : [];
  if (writes.length > 0)
    tell(
      ["The user went back in the chat. These writes, made meanwhile, still stand:", ...writes].join("\n"),
    );
  if (run.view.answerSchema) tell(demandSchema(run.view.answerSchema));
  announcePin(run, chat);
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
