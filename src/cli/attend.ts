import type { Chat, Workspace } from "../app/workspace";
import type { Hold } from "../core/approval";
import type { RunEvent } from "../core/events";
import { oneLine, shorten, showJson } from "../core/text";
import { resultText } from "../core/tool";
import { callsOf, findCall, type CallView, type RunView } from "../core/view";
import type { Flags } from "./command";
import { keyAdvice } from "./model-flags";
import { exitStatus, indent, printJson, report } from "./output";
import { answerHolds } from "./review";
import { reportProblems, start } from "./start";

const stopSignals = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** Sees one run through: shows its progress, asks about its holds and stops it on Ctrl-C. */
export async function attend(
  workspace: Workspace,
  chat: Chat,
  flags: Flags,
  begin: () => Promise<RunView>,
): Promise<{ run: RunView; status: number }> {
  const stop = (): void => chat.stop();
  // An earlier attempt at a resumed run has had its own exit status.
  const since = Date.now();
  start(workspace);
  const stopShowing = chat.events.on((event) =>
    flags.json ? printJson(withoutFileText(event)) : showProgress(chat, event, flags),
  );
  const stopAnswering = answerHolds(workspace, stop);
  for (const signal of stopSignals) process.once(signal, stop);
  try {
    const run = await begin();
    reportProblems(workspace);
    return { run, status: statusOf(workspace, run, since) };
  } finally {
    stopShowing();
    stopAnswering();
    for (const signal of stopSignals) process.off(signal, stop);
  }
}

/** A held edit's diff has the file's text, which may be the very secret that it is held for. */
function withoutFileText(event: RunEvent): RunEvent {
  const bare = (hold: Hold): Hold => ({ ...hold, change: undefined });
  if (event.type === "call-held") return { ...event, hold: bare(event.hold) };
  if (event.type === "plan-held") return { ...event, holds: event.holds.map(bare) };
  if (event.type !== "plan-answered") return event;
  return { ...event, ticks: event.ticks.map((tick) => ({ ...tick, hold: bare(tick.hold) })) };
}

function statusOf(workspace: Workspace, run: RunView, since: number): number {
  const unsettled = workspace.harness.ledger.unsettled().filter((entry) => entry.run === run.id);
  for (const { id, tool } of unsettled) {
    report(`The outcome of ${tool} is unknown. Once you know: holdfast ledger settle ${id} done|not-run`);
  }
  const wasUnattended = callsOf(run).some(
    ({ askedAt, result }) => askedAt >= since && result?.declinedBy === "nobody-to-ask",
  );
  if (unsettled.length > 0 || wasUnattended || run.ending?.status === "paused")
    return exitStatus.personNeeded;
  if (run.ending?.failure === "no-key" || run.ending?.failure === "configuration") return exitStatus.usage;
  return run.ending?.status === "finished" ? exitStatus.finished : exitStatus.failed;
}

function showProgress(chat: Chat, event: RunEvent, flags: Flags): void {
  const run = chat.view.runs.at(-1);
  if (event.type === "notice") report(event.text);
  else if (event.type === "call-logged") report(event.text.replace(/\n$/, ""));
  else if (event.type === "reply-discarded" && event.reason) report(event.reason);
  else if (event.type === "replied" && !event.final) {
    for (const block of event.blocks) if (block.type === "text" && block.text.trim()) report(block.text);
  } else if (event.type === "call-ended") {
    const call = run && findCall(run, event.call);
    if (call) report(describeCall(call));
  } else if (event.type === "run-ended" && event.status !== "finished") {
    const hint = event.failure === "no-key" || event.failure === "bad-key" ? ` ${keyAdvice(flags)}` : "";
    const next = run?.kind === "model" ? '\nGo on with "holdfast run --continue".' : "";
    report(`${event.message ?? `The run was ${event.status}.`}${hint}${next}`);
  }
}

function describeCall({ tool, args, result, parent }: CallView): string {
  const line = `${(result?.verdict ?? "-").padEnd(7)}${oneLine(tool, 100)} ${oneLine(showJson(args), 120)}: ${result?.outcome}`;
  const fault = result && result.outcome !== "done" ? shorten(resultText(result), 2_000) : undefined;
  const details = [fault, result?.remark].flatMap((text) => (text ? indent(text, " ".repeat(7)) : []));
  return indent([line, ...details].join("\n"), parent ? "  " : "");
}
