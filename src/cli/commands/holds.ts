import type { Hold } from "../../core/approval";
import { UsageError } from "../../core/errors";
import { addressesOf, describeRemoteApproval, nameAsker, teamHoldsUnknown } from "../../core/team-wording";
import { count, oneLine, shorten, showJson } from "../../core/text";
import type { Subcommand } from "../command";
import { exitStatus, hasTerminal, print, printJson, report } from "../output";
import { askOnTerminal, awaitsAnother } from "../review";
import { reportIncomplete, reportTeamFailure, teamFailure } from "../team";

const nothingWaits = "No call is waiting for an answer.";
const listed = [
  "id",
  "tool",
  "args",
  "key",
  "description",
  "reasons",
  "origin",
  "askedFrom",
  "askedAt",
  "request",
  "chat",
  "run",
  "askedBy",
  "remoteHost",
  "workerAddress",
  "needsSecondPerson",
] as const;

export const holds: Subcommand = {
  usage: [["holds", "The calls that wait for an answer, whoever asked."]],
  flags: [],
  maxWords: 0,
  async run(workspace, _words, { json }) {
    await workspace.team.load();
    const all = workspace.holds.all();
    if (all.length > 0) {
      // A listing may end up in a log. Only a review shows the real values.
      workspace.files.secrets.search();
      await workspace.files.secrets.upToDate();
    }
    for (const hold of all) {
      const shown = workspace.files.secrets.maskAll(
        Object.fromEntries(listed.map((name) => [name, hold[name]])),
      );
      if (json) printJson(shown);
      else print(describeHold({ ...hold, ...shown }));
    }
    const failure = reportIncomplete(workspace, teamHoldsUnknown);
    if (all.length === 0 && !failure) report(nothingWaits);
    return failure ?? exitStatus.finished;
  },
};

function describeHold(hold: Hold): string {
  const { id, askedAt, tool, args, needsSecondPerson } = hold;
  const facts = [
    nameAsker(hold),
    ...addressesOf([hold]).map(({ address }) => `to ${shorten(showJson(address), 300)}`),
    ...(needsSecondPerson ? ["needs a second person"] : []),
  ];
  return `${id}  ${new Date(askedAt).toISOString()}  ${oneLine(tool, 200)} ${shorten(showJson(args), 200)}  (${facts.join(", ")})`;
}

export const review: Subcommand = {
  usage: [["review", "Answer them, on a terminal."]],
  flags: [],
  maxWords: 0,
  async run(workspace) {
    if (!hasTerminal())
      throw new UsageError(
        '"review" needs a terminal, and has answered nothing. To allow calls with nobody there, write a rule.',
      );
    const { holds: approvals, team } = workspace;
    await team.load();
    const cutOff = reportIncomplete(workspace, teamHoldsUnknown);
    if (approvals.all().length === 0 && !cutOff) report(nothingWaits);
    approvals.grantFailed.on(report);
    let hasLeft = false;
    let hasLost = false;
    const skipped = new Set<string>();
    const skip = (some: Hold[]): void => some.forEach(({ id }) => skipped.add(id));
    // A team's hold can be answered only while its ledger can be reached.
    const isOpen = ({ id, askedBy }: Hold): boolean =>
      !skipped.has(id) && (askedBy === undefined || !teamFailure(workspace));
    const open = (): Hold[] => (hasLeft ? [] : approvals.all().filter(isOpen));
    for (let [first] = open(); first; [first] = open()) {
      const { batch, origin, request, remoteHost } = first;
      const about = origin.startsWith("chat") ? `: ${oneLine(request, 200)}` : ".";
      report(`\nAsked by ${nameAsker(first)}${about}`);
      // The rows that this login may approve are asked about apart from those that it may not.
      const isOwn = awaitsAnother(approvals, first);
      const together = (): Hold[] =>
        open().filter((hold) => hold.batch === batch && awaitsAnother(approvals, hold) === isOwn);
      const fate = await askOnTerminal(approvals, together, () => (hasLeft = true), skip);
      hasLost ||= fate === "lost";
      if (fate === "stored")
        report(`Answered. ${remoteHost === undefined ? whatFollows : describeRemoteApproval(first)}`);
      else if (!fate && !hasLeft && !skipped.has(first.id) && !teamFailure(workspace))
        report("\nThat has been answered or withdrawn elsewhere.");
    }
    const left = approvals.all().length;
    if (left > 0 && !hasLeft) report(`${count(left, "call")} left waiting.`);
    const failure = cutOff ?? reportTeamFailure(workspace, teamHoldsUnknown);
    return (
      failure ?? (hasLost ? exitStatus.failed : left > 0 ? exitStatus.personNeeded : exitStatus.finished)
    );
  },
};

const whatFollows = "An approved call is sent when its asker goes on, or asks again within 24 hours.";
