import { describeAsker, type Hold } from "../../core/approval";
import { UsageError } from "../../core/errors";
import { oneLine, shorten, showJson } from "../../core/text";
import type { Subcommand } from "../command";
import { exitStatus, hasTerminal, print, printJson, report } from "../output";
import { askOnTerminal } from "../review";

const nothingWaits = "No call is waiting for an answer.";

export const holds: Subcommand = {
  usage: [["holds", "The calls that wait for an answer, whoever asked."]],
  flags: [],
  maxWords: 0,
  async run(workspace, _words, { json }) {
    const all = workspace.holds.all();
    if (all.length === 0) report(nothingWaits);
    else {
      // A listing may end up in a log. Only a review shows the real values.
      workspace.files.secrets.search();
      await workspace.files.secrets.upToDate();
    }
    for (const hold of all) {
      const { id, tool, args, key, description, reasons, origin, askedFrom, askedAt, request, chat, run } =
        hold;
      const facts = {
        id,
        tool,
        args,
        key,
        description,
        reasons,
        origin,
        askedFrom,
        askedAt,
        request,
        chat,
        run,
      };
      const shown = workspace.files.secrets.maskAll(facts);
      if (json) printJson(shown);
      else
        print(
          `${id}  ${new Date(askedAt).toISOString()}  ${tool} ${shorten(showJson(shown.args), 200)}  (${asker(hold)})`,
        );
    }
    return exitStatus.finished;
  },
};

export const review: Subcommand = {
  usage: [["review", "Answer them, on a terminal."]],
  flags: [],
  maxWords: 0,
  async run(workspace) {
    if (!hasTerminal())
      throw new UsageError(
        '"review" needs a terminal, and has answered nothing. To allow calls with nobody there, write a rule.',
      );
    if (workspace.holds.all().length === 0) report(nothingWaits);
    workspace.holds.grantFailed.on(report);
    let hasLeft = false;
    const open = (): Hold[] => (hasLeft ? [] : workspace.holds.all());
    for (let [first] = open(); first; [first] = open()) {
      const { batch, origin, request } = first;
      const about = origin.startsWith("chat") ? `: ${oneLine(request, 200)}` : ".";
      report(`\nAsked by ${asker(first)}${about}`);
      const together = (): Hold[] => open().filter((hold) => hold.batch === batch);
      await askOnTerminal(workspace.holds, together, () => (hasLeft = true));
      if (!hasLeft)
        report("Answered. An approved call is sent when its asker goes on, or asks again within 24 hours.");
    }
    return workspace.holds.all().length > 0 ? exitStatus.personNeeded : exitStatus.finished;
  },
};

function asker(hold: Hold): string {
  return oneLine(describeAsker(hold), 200);
}
