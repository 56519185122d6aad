import { isDeepStrictEqual } from "node:util";
import {
  describeFault,
  describePreview,
  findScript,
  previewScript,
  type ScriptListing,
} from "../../app/scripts";
import { endErrand } from "../../app/undo";
import type { Chat, Workspace } from "../../app/workspace";
import { UsageError } from "../../core/errors";
import { parseArgs } from "../../core/json";
import { unfinishedForMs } from "../../core/ledger";
import { oneLine, showJson } from "../../core/text";
import { resultText, type Args } from "../../core/tool";
import { callsOf, canResume, type RunView } from "../../core/view";
import { attend, start } from "../attend";
import { modelFlags, type Flags, type Subcommand } from "../command";
import { exitStatus, print, printJson, report } from "../output";
import { reportTeamFailure } from "../team";

export const call: Subcommand = {
  usage: [["call TOOL [JSON]", "One call through the gate. With --key KEY it happens once."]],
  flags: ["approve", "on-hold", "key"],
  maxWords: 2,
  async run(workspace, [tool, json = ""], flags) {
    if (!tool)
      throw new UsageError('Name the tool: holdfast call TOOL [JSON]. "holdfast workers" lists them.');
    const args = parseArgs(json);
    const chat = workspace.errands.create();
    const { run, status } = await attend(workspace, chat, flags, () =>
      workspace.call(chat, tool, args, flags.key),
    );
    const shown = callsOf(run)[0]?.result;
    const result = shown && workspace.wholeResult(chat.id, shown);
    // A parked call needs only its hold, which the same command finds again.
    if (!canResume(run) || !callsOf(run)[0]?.nests) endErrand(workspace, chat);
    if (result?.outcome !== "done") return status || exitStatus.failed;
    if (!flags.json) print(resultText(result));
    return status;
  },
};

interface Unfinished {
  chat: Chat;
  run: RunView;
  input: unknown;
}

export const script: Subcommand = {
  usage: [
    ["script", "List the workspace's scripts."],
    ["script NAME [JSON]", "Run a script and print its result as JSON."],
    ["script NAME [JSON] --plan", "Print the writes that it would make, and make none."],
    ["script NAME --continue", "Resume its latest unfinished run."],
  ],
  flags: ["approve", "on-hold", "continue", "plan", ...modelFlags],
  maxWords: 2,
  run(workspace, [name, json], flags) {
    if (flags.continue && flags.plan) throw new UsageError("--continue and --plan do not go together.");
    if (name === undefined) {
      if (flags.continue ?? flags.plan) throw new UsageError("Name the script: holdfast script NAME");
      return list(workspace, flags);
    }
    const found = findScript(workspace, name);
    const input = parseArgs(json ?? "");
    if (flags.plan) return plan(workspace, found, input, flags);
    if (!flags.continue) {
      const { chat, resumes } = errandFor(workspace, found, input);
      const begin = (): Promise<RunView> =>
        resumes ? workspace.resume(chat) : workspace.call(chat, found.tool, input);
      return seeThrough(workspace, chat, found, flags, begin);
    }
    const chat = latestUnfinished(workspace, found, json === undefined ? undefined : input);
    return seeThrough(workspace, chat, found, flags, () => workspace.resume(chat));
  },
};

function list({ root, scripts }: Workspace, flags: Flags): number {
  const all = scripts.list();
  if (all.length === 0) report("There are no scripts in .holdfast/scripts.");
  for (const each of all) {
    const { name, description, problem } = each;
    if (flags.json) printJson(each);
    else
      print(
        `${name.padEnd(24)} ${oneLine(problem ? describeFault(root, problem) : description, 500)}`.trimEnd(),
      );
  }
  return exitStatus.finished;
}

async function plan(workspace: Workspace, found: ScriptListing, input: Args, flags: Flags): Promise<number> {
  // A preview shows no notices, so it would wait for a faulty configuration without a word.
  workspace.setAttended(false);
  start(workspace);
  const preview = await previewScript(workspace, found, input, new AbortController().signal);
  if (!flags.json) print(describePreview(found.name, preview));
  else {
    for (const write of preview.writes) printJson(write);
    if (preview.cutShort) printJson({ cutShort: preview.cutShort });
  }
  return (
    reportTeamFailure(workspace, "So this plan cannot tell which writes have been made.") ??
    exitStatus.finished
  );
}

/** Newest first. An errand is kept only while its script has work left. */
function unfinished({ errands }: Workspace, { tool }: ScriptListing): Unfinished[] {
  return [...errands.recent()].flatMap((chat) => {
    const run = chat.view.runs.at(-1);
    const [call] = run?.ending ? callsOf(run) : [];
    // Such an errand has only just ended, and its process is about to delete it.
    if (!run || (chat.view.runs.length === 1 && !canResume(run))) return [];
    return call?.tool === tool ? { chat, run, input: call.args } : [];
  });
}

/** With `input`, only a run that was begun with it. */
function latestUnfinished(workspace: Workspace, found: ScriptListing, input?: Args): Chat {
  const latest = unfinished(workspace, found).find(
    (each) => canResume(each.run) && (!input || isDeepStrictEqual(each.input, input)),
  );
  if (latest) return latest.chat;
  const which = input ? " with this input" : "";
  throw new UsageError(`The script "${found.name}" has no unfinished run${which} that can be resumed.`);
}

/** A recent run that halted by itself goes on. One that somebody stopped or killed may not be wanted, and is replaced. */
function errandFor(
  workspace: Workspace,
  found: ScriptListing,
  input: Args,
): { chat: Chat; resumes: boolean } {
  const all = unfinished(workspace, found);
  const same = all.find((each) => isDeepStrictEqual(each.input, input));
  // A parked script reads everything again, so that no approval is spent on what has changed meanwhile.
  if (same?.run.ending?.isParked) return { chat: same.chat, resumes: false };
  const hasHalted =
    same?.run.ending?.status === "paused" && same.run.startedAt > Date.now() - unfinishedForMs;
  const [call] = hasHalted ? callsOf(same.run) : [];
  if (same && call && workspace.scripts.canCarryOn(same.chat.id, call)) {
    report(`This goes on with an unfinished run of ${found.name}, and does not send its writes again.`);
    return { chat: same.chat, resumes: true };
  }
  if (same) {
    report(`This replaces an unfinished run of ${found.name}. Writes that it made count as repeats.`);
  } else if (all[0]) {
    const other = oneLine(showJson(all[0].input), 200);
    report(
      `A run of ${found.name} with ${other} is unfinished. Its writes of the last 24 hours count as repeats.`,
    );
  }
  return { chat: same?.chat ?? workspace.errands.create(), resumes: false };
}

async function seeThrough(
  workspace: Workspace,
  chat: Chat,
  { name }: ScriptListing,
  flags: Flags,
  begin: () => Promise<RunView>,
): Promise<number> {
  const { run, status } = await attend(workspace, chat, flags, begin);
  const shown = callsOf(run)[0]?.result;
  const result = shown && workspace.wholeResult(chat.id, shown);
  if (run.ending?.isParked) return status;
  if (canResume(run)) report(`Go on with "holdfast script ${name} --continue".`);
  // While answers wait for the next run, so must the clock and the results that go with them.
  else if (workspace.holds.hasAnyOf(chat.id))
    report("Its remaining questions and answers are kept for its next run.");
  // If a new start failed at its first repeat, the next one must meet the same repeats.
  else if ((result?.outcome === "done" && status === exitStatus.finished) || chat.view.runs.length === 1)
    endErrand(workspace, chat);
  if (result?.verdict === "REJECT") return exitStatus.usage;
  if (result?.outcome !== "done") return status || exitStatus.failed;
  if (!flags.json) print(showJson(result.structured ?? null));
  return status;
}
