import { setTimeout as sleep } from "node:timers/promises";
import { describeFault } from "../app/scripts";
import type { Chat, Workspace } from "../app/workspace";
import { UsageError } from "../core/errors";
import { withoutSecrets, type RunEvent } from "../core/events";
import { awaitsAcceptance, describeChangedCode } from "../core/policy";
import { count, oneLine, shorten, showJson } from "../core/text";
import { resultText } from "../core/tool";
import { callsOf, findCall, type CallView, type RunView } from "../core/view";
import type { Flags } from "./command";
import { keyAdvice } from "./model-flags";
import { exitStatus, flushProgress, hasTerminal, indent, printJson, report, reportSoon } from "./output";
import { answerHolds, whereToAnswer } from "./review";
import { teamFailure, watchTeam } from "./team";

export const stopSignals = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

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
  workspace.setAttended(flags["on-hold"] ? flags["on-hold"] === "wait" : hasTerminal());
  start(workspace);
  // The workers' processes start on a timer. After it, they boot while the model's code loads.
  await sleep(0);
  // Said before the first call, since a misspelt rule may be about to let it through.
  const ended = new AbortController();
  const problemsSaid = workspace.ready(ended.signal).then(() => {
    if (!ended.signal.aborted) reportStarting(workspace);
    reportProblems(workspace);
  });
  const stopShowing = chat.events.on((event) =>
    flags.json ? printEvent(workspace, chat, event) : showProgress(workspace, chat, event, flags),
  );
  const stopWatching = watchTeam(workspace);
  const stopAnswering = answerHolds(workspace, chat, flags["on-hold"]);
  for (const signal of stopSignals) process.once(signal, stop);
  try {
    const run = await begin();
    return { run, status: conclude(workspace, run, since) };
  } finally {
    stopShowing();
    flushProgress();
    stopAnswering();
    stopWatching();
    for (const signal of stopSignals) process.off(signal, stop);
    // Once the workspace has closed it has no workers, and every rule about them would seem misspelt.
    ended.abort();
    await problemsSaid;
  }
}

/** Says what a person has to do, if anything, and gives the exit status. */
function conclude(workspace: Workspace, run: RunView, since: number): number {
  const ended = callsOf(run).filter(({ endedAt = 0 }) => endedAt >= since);
  const unattended = ended.filter(({ result }) => result?.declinedBy === "nobody-to-ask");
  const unsettled = workspace.ledger
    .unsettled()
    .filter((entry) => entry.run === run.id || unattended.some(({ tool }) => tool === entry.tool));
  for (const { id, tool } of unsettled) {
    report(
      `The outcome of a call to ${tool} is unknown. Once you know: holdfast ledger settle ${id} done|not-run`,
    );
  }
  if (unattended.length > 0 && unsettled.length === 0) {
    report(
      "To approve a held call, run this on a terminal, or with --on-hold park. --approve GLOB allows one that no rule or repeat holds, but gives a command no hosts.",
    );
  }
  const aside = run.files.filter(({ state }) => state === "aside").length;
  if (aside > 0)
    report(`${count(aside, "protected file")} set aside. "holdfast keep" shows what a command made.`);
  const { status, failure, isParked } = run.ending ?? {};
  if (isParked) {
    const left = workspace.holds.all().filter((hold) => hold.run === run.id);
    const next = run.kind === "model" ? 'go on with "holdfast run --continue"' : "run the same command again";
    report(
      `${count(left.length, "call")} left waiting. ${whereToAnswer(workspace.holds, left)} Then ${next}.`,
    );
  }
  // Also where a script or a model has caught the refusal, or a job would pass with its writes not made.
  const outage = ended.some(({ result }) => result?.isOutage) && teamFailure(workspace);
  if (outage && unsettled.length === 0) return outage;
  if (unsettled.length > 0 || unattended.length > 0 || status === "paused") return exitStatus.personNeeded;
  if (failure === "no-key" || failure === "configuration") return exitStatus.usage;
  return status === "finished" ? exitStatus.finished : exitStatus.failed;
}

function printEvent(workspace: Workspace, chat: Chat, event: RunEvent): void {
  const isByHand = chat.view.runs.at(-1)?.kind === "call";
  if (event.type === "call-ended" && isByHand)
    printJson({ ...event, result: workspace.wholeResult(chat.id, event.result) });
  // The chat keeps a script's input as it is, to resume with.
  else if (event.type === "call-sent") printJson(workspace.files.secrets.maskAll(event));
  else printJson(withoutSecrets(event, workspace.files.secrets));
}

function showProgress({ files }: Workspace, chat: Chat, event: RunEvent, flags: Flags): void {
  const run = chat.view.runs.at(-1);
  if (event.type === "notice") report(event.text);
  else if (event.type === "call-logged") report(event.text.replace(/\n$/, ""));
  else if (event.type === "reply-discarded" && event.reason) report(event.reason);
  else if (event.type === "replied" && !event.final) {
    for (const block of event.blocks) if (block.type === "text" && block.text.trim()) report(block.text);
  } else if (event.type === "call-ended") {
    const call = run && findCall(run, event.call);
    // A parked run's calls have not really ended.
    if (!call || (flags["on-hold"] === "park" && isLeft(call))) return;
    const show = call.parent ? reportSoon : report;
    show(describeCall({ ...call, args: files.secrets.maskAll(call.args) }));
  } else if (event.type === "run-ended" && event.status !== "finished" && !event.isParked) {
    const hint = keyAdvice(event.failure, flags)?.replace(/^/, " ") ?? "";
    const again = flags.trust || flags.approve ? ", with --trust and --approve as before" : "";
    const next = run?.kind === "model" ? `\nGo on with "holdfast run --continue"${again}.` : "";
    report(`${event.message ?? `The run was ${event.status}.`}${hint}${next}`);
  }
}

function isLeft({ result, parent }: CallView): boolean {
  return (
    result?.resumable === true || (parent !== undefined && result?.verdict === "HOLD" && !result.declinedBy)
  );
}

function describeCall({ tool, args, result, parent }: CallView): string {
  const call = `${oneLine(tool, 100)} ${oneLine(showJson(args), 120)}`;
  const fault = result && result.outcome !== "done" ? shorten(resultText(result), 2_000) : undefined;
  const details = [fault, result?.remark].flatMap((text) => (text ? indent(text, " ".repeat(7)) : []));
  const lines = [`${(result?.verdict ?? "-").padEnd(7)}${call}: ${result?.outcome}`, ...details];
  return indent(lines.join("\n"), parent ? "  " : "");
}

/** Starts the workers, unless the configuration cannot be read. */
export function start(workspace: Workspace): void {
  const { fault } = workspace.config.current().policy;
  if (fault) throw new UsageError(fault);
  workspace.start();
  const { items, digest } = workspace.config.acceptance();
  if (awaitsAcceptance({ digest, items: items.filter(({ loadedBy }) => !loadedBy) })) {
    report('Part of this workspace\'s configuration waits for you. "holdfast trust" shows and accepts it.');
  }
  const code = describeChangedCode(items);
  if (code) report(`${code} "holdfast trust" shows and accepts them.`);
}

/** Says why a command may go on waiting. */
export function reportStarting(workspace: Workspace): void {
  for (const name of workspace.startingWorkers()) report(`The worker ${showJson(name)} is still starting.`);
}

export function reportProblems(workspace: Workspace): void {
  for (const problem of workspace.problems()) report(describeFault(workspace.root, problem));
}
