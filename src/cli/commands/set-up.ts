// The commands that show a workspace's set-up, and what the user has allowed in it.
import { createInterface } from "node:readline/promises";
import { describeGrant, spellOutUnseen, type Grant } from "../../core/approval";
import { UsageError } from "../../core/errors";
import {
  awaitsAcceptance,
  describeChangedCode,
  describeProblem,
  type AcceptanceItem,
} from "../../core/policy";
import { oneLine, showJson } from "../../core/text";
import { countWorkers, type WorkerStatus } from "../../core/worker";
import { reportProblems, reportStarting, start } from "../attend";
import type { Subcommand } from "../command";
import { exitStatus, hasTerminal, indent, print, printJson, report } from "../output";

export const workers: Subcommand = {
  usage: [["workers", "Each worker's state and tools."]],
  flags: [],
  maxWords: 0,
  async run(workspace, _words, { json }) {
    start(workspace);
    const { signal } = new AbortController();
    await workspace.workers.ready(signal);
    reportStarting(workspace);
    await workspace.workersStarted(["*"], signal);
    const statuses = workspace.workers.statuses();
    if (json) statuses.forEach(printJson);
    else print([...statuses.map(describeWorker), countWorkers(statuses)].join("\n"));
    reportProblems(workspace);
    return exitStatus.finished;
  },
};

function describeWorker({ name, state, reason, tools }: WorkerStatus): string {
  const width = Math.max(0, ...tools.map((tool) => tool.name.length));
  const heading = `${oneLine(name, 200)}: ${state}${reason ? `. ${oneLine(reason, 2_000)}` : ""}`;
  return [heading, ...tools.map((tool) => `  ${tool.name.padEnd(width)}  ${tool.effect}`)].join("\n");
}

export const trust: Subcommand = {
  usage: [["trust", "Show and accept the configuration, and changes to workers' code."]],
  flags: [],
  maxWords: 0,
  async run({ config, files, root }, _words, flags) {
    if (flags.trust) throw new UsageError('"trust" accepts for good, so it does not take --trust.');
    await files.commands.recover();
    const acceptance = config.acceptance();
    const { items } = acceptance;
    const firstFile = items.find(({ loadedBy }) => loadedBy);
    for (const item of items) {
      if (!flags.json && item === firstFile) print(`${describeChangedCode(items)}\n`);
      if (flags.json) printJson(item);
      else print(`${describeItem(item)}\n`);
    }
    // The user can read the configuration beforehand, but learns only here what the model changed.
    if (firstFile && hasTerminal() && !(await confirm("Accept?"))) {
      report("Nothing was accepted. To refuse a change, undo the run or edit the file back.");
      return exitStatus.personNeeded;
    }
    await config.accept(acceptance.digest);
    for (const problem of config.fileProblems()) report(describeProblem(problem));
    const closing = awaitsAcceptance(acceptance)
      ? `Accepted for ${root}.`
      : `Nothing in ${root} was waiting to be accepted.`;
    if (!flags.json) print(closing);
    return exitStatus.finished;
  },
};

export async function confirm(question: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await new Promise<string>((resolve) => {
    terminal.on("close", () => resolve(""));
    terminal.question(`${question} [y/N] `).then(resolve, () => resolve(""));
  });
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}

function describeItem({ change, title, detail, before }: AcceptanceItem): string {
  const was = before === undefined ? [] : ["  Before:", indent(before)];
  const heading = `[${change}] ${spellOutUnseen(title).replaceAll("\n", "\\n")}`;
  return [heading, indent(spellOutUnseen(detail)), ...was].join("\n");
}

export const grants: Subcommand = {
  usage: [["grants [revoke ID]", 'List or revoke "always allow" answers.']],
  flags: [],
  maxWords: 2,
  async run(workspace, [action, id], { json }) {
    if (action === undefined) {
      const all = workspace.grants.list();
      for (const grant of all) print(json ? showJson(grant) : grantLine(grant));
      if (all.length === 0) report("There are no grants.");
    } else if (action === "revoke" && id) await workspace.grants.revoke(id);
    else throw new UsageError("Usage: holdfast grants [revoke ID]");
    return exitStatus.finished;
  },
};

function grantLine(grant: Grant): string {
  const { id, chat, repeatable } = grant;
  return `${id}  ${describeGrant(grant)}  ${chat ? `in chat ${chat}` : "in this workspace"}${repeatable ? ", may repeat" : ""}`;
}
