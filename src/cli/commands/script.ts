import { isDeepStrictEqual } from "node:util";
import { describePreview, findScript, previewScript, type ScriptListing } from "../../app/scripts";
import type { Chat, Workspace } from "../../app/workspace";
import { UsageError } from "../../core/errors";
import { parseArgs } from "../../core/json";
import { describeProblem } from "../../core/policy";
import { oneLine, showJson } from "../../core/text";
import type { Args } from "../../core/tool";
import { callsOf, canResume, type RunView } from "../../core/view";
import { attend } from "../attend";
import { modelFlags, type Command, type Flags } from "../command";
import { exitStatus, print, printJson, report } from "../output";
import { start } from "../start";

export const script: Command = {
  usage: [
    ["script", "List the workspace's scripts."],
    ["script NAME [JSON]", "Run a script and print its result as JSON."],
    ["script NAME [JSON] --plan", "Print the writes that it would make, and make none."],
    ["script NAME --continue", "Resume its latest unfinished run."],
  ],
  flags: ["approve", "continue", "plan", ...modelFlags],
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
      const chat = workspace.errands.create();
      return seeThrough(workspace, chat, found, flags, () => workspace.call(chat, found.tool, input));
    }
    const chat = latestUnfinished(workspace, found, json === undefined ? undefined : input);
    return seeThrough(workspace, chat, found, flags, () => workspace.resume(chat));
  },
};

function list({ scripts }: Workspace, flags: Flags): number {
  const all = scripts.list();
  if (all.length === 0) report("There are no scripts in .holdfast/scripts.");
  for (const each of all) {
    const { name, description, problem } = each;
    if (flags.json) printJson(each);
    else
      print(`${name.padEnd(24)} ${oneLine(problem ? describeProblem(problem) : description, 500)}`.trimEnd());
  }
  return exitStatus.finished;
}

async function plan(workspace: Workspace, found: ScriptListing, input: Args, flags: Flags): Promise<number> {
  start(workspace);
  const preview = await previewScript(workspace, found, input, new AbortController().signal);
  if (!flags.json) print(describePreview(found.name, preview));
  else {
    for (const write of preview.writes) printJson(write);
    if (preview.cutShort) printJson({ cutShort: preview.cutShort });
  }
  return exitStatus.finished;
}

/** With `input`, only a run that was begun with it. */
function latestUnfinished({ errands }: Workspace, { name, tool }: ScriptListing, input?: Args): Chat {
  for (const chat of errands.recent()) {
    const run = chat.view.runs.at(-1);
    const [call] = run ? callsOf(run) : [];
    const isMeant = call?.tool === tool && (!input || isDeepStrictEqual(call.args, input));
    if (run && isMeant && canResume(run)) return chat;
  }
  throw new UsageError(`The script "${name}" has no unfinished run${input ? " with this input" : ""}.`);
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
  if (canResume(run)) report(`Go on with "holdfast script ${name} --continue".`);
  if (shown?.verdict === "REJECT") return exitStatus.usage;
  if (shown?.outcome !== "done") return status || exitStatus.failed;
  if (!flags.json) print(showJson(workspace.harness.records.whole(chat.id, shown).structured ?? null));
  return status;
}
