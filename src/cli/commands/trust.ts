import { UsageError } from "../../core/errors";
import { awaitsAcceptance, describeProblem, type AcceptanceItem } from "../../core/policy";
import { oneLine } from "../../core/text";
import type { Command } from "../command";
import { exitStatus, indent, print, printJson, report } from "../output";

export const trust: Command = {
  usage: [["trust", "Show and accept the workspace's configuration."]],
  flags: [],
  maxWords: 0,
  async run({ config, root }, _words, flags) {
    if (flags.trust) throw new UsageError('"trust" accepts for good, so it does not take --trust.');
    const acceptance = config.acceptance();
    await config.accept(acceptance.digest);
    for (const problem of config.fileProblems()) report(describeProblem(problem));
    const closing = awaitsAcceptance(acceptance)
      ? `Accepted for ${root}.`
      : `Nothing in ${root} was waiting to be accepted.`;
    if (flags.json) acceptance.items.forEach(printJson);
    else print([...acceptance.items.map(describe), closing].join("\n\n"));
    return exitStatus.finished;
  },
};

function describe({ change, title, detail, before }: AcceptanceItem): string {
  const was = before === undefined ? [] : ["  Before:", indent(before)];
  return [`[${change}] ${oneLine(title, 1_000)}`, indent(detail), ...was].join("\n");
}
