import { resolve } from "node:path";
import { realPath } from "../../app/locations";
import { describeUndo, latestEditingRun, recount, runOf, setAside, undoRun } from "../../app/undo";
import { spellOutUnseen } from "../../core/approval";
import { UsageError } from "../../core/errors";
import { describeDamage, type LedgerEntry } from "../../core/ledger";
import { count, errorMessage } from "../../core/text";
import type { Subcommand } from "../command";
import { csvHeader, listRows, toCsv, toJson, toText, type LedgerRow } from "../ledger-listing";
import { exitStatus, hasTerminal, indent, print, printJson, report } from "../output";
import { initTeam, reportIncomplete, reportTeamFailure } from "../team";
import { undoWrites } from "../undo-writes";
import { confirm } from "./set-up";

const listingFlags: Subcommand["flags"] = ["since", "tool", "refused", "csv"];
const undoFlags: Subcommand["flags"] = ["approve", "on-hold"];

export const ledger: Subcommand = {
  usage: [
    [
      "ledger [--refused] [--csv]",
      "The writes, oldest first. --refused adds those that were not let through.",
    ],
    ["ledger --since TIME --tool GLOB", "Only these. TIME is a date, or a span such as 2h."],
    ["ledger settle ID done|not-run", "Record, or correct, what became of an unknown call."],
    ["ledger undo ID", "Undo a worker's write, or all of a run's, with its guard's undo."],
    ["ledger acknowledge", "Let keyed writes go on although the ledger is damaged."],
    ["ledger init [MEMBER…]", "Set up a team's ledger in the configured database, and admit these logins."],
  ],
  flags: [...listingFlags, ...undoFlags],
  maxWords: Infinity,
  async run(workspace, [action, ...words], flags) {
    const [id, outcome] = words;
    const { ledger: book, otherLedgers } = workspace;
    const { json, csv } = flags;
    const stray = action !== undefined && listingFlags.find((flag) => flag in flags);
    if (stray) throw new UsageError(`--${stray} is for listing, and "ledger ${action}" does not take it.`);
    if (action === "undo" && id && !outcome) return undoWrites(workspace, id, flags);
    const forUndo = action !== "undo" && undoFlags.find((flag) => flag in flags);
    if (forUndo) throw new UsageError(`--${forUndo} is only for "ledger undo".`);
    if (action === "init") return initTeam(workspace, words, flags);
    if (json && csv) throw new UsageError("Choose one of --json and --csv.");
    const show = (row: LedgerRow): void =>
      json ? printJson(toJson(row)) : print(csv ? toCsv(row) : toText(row));
    if (action === undefined) {
      const rows = await listRows(workspace, flags);
      if (csv) print(csvHeader);
      rows.forEach(show);
      const unknown = book.unsettled().length;
      const failure = reportIncomplete(workspace, "Teammates' writes are missing from this list.");
      if (rows.length === 0 && !failure)
        report((flags.since ?? flags.tool) ? "No entry matches." : "Nothing has been written yet.");
      for (const line of await workspace.describeBudgets()) report(line);
      if (unknown > 0)
        report(`${count(unknown, "unknown outcome")} to settle: holdfast ledger settle ID done|not-run`);
      // Only now, since the listing may have met some in the part that the index covers.
      const damage = book.damage(otherLedgers.damage());
      if (damage.length > 0)
        report(`${describeDamage(damage)} Once you have checked: holdfast ledger acknowledge`);
      if (failure) return failure;
    } else if (action === "acknowledge" && !id) {
      otherLedgers.refresh();
      const damage = book.damage(otherLedgers.damage());
      if (damage.length > 0) await book.acknowledge(damage);
      report(
        damage.length > 0
          ? "Acknowledged. A key that the ledger lacks counts as new again."
          : "There is no damage to acknowledge.",
      );
    } else if (
      action === "settle" &&
      id &&
      words.length === 2 &&
      (outcome === "done" || outcome === "not-run")
    ) {
      try {
        await book.settle(id, outcome);
      } catch (error) {
        // An edit or a command is in no team's ledger, and is settled without it.
        const failure =
          errorMessage(error) === workspace.team.status()?.problem &&
          reportTeamFailure(workspace, "Settle it again once that is mended.");
        if (failure) return failure;
        throw error;
      }
      show(book.get(id) as LedgerEntry);
    } else
      throw new UsageError(
        "Usage: holdfast ledger [settle ID done|not-run | undo ID | acknowledge | init [MEMBER…]]",
      );
    return exitStatus.finished;
  },
};

export const undo: Subcommand = {
  usage: [
    ["undo [RUN]", "Undo the latest run that changed files. Once more redoes it."],
    ["undo --redo [RUN]", "Put back what was undone."],
    ["undo --also PATH", "Also undo what is listed apart, at or below that path."],
    ["undo --any-branch", "Undo or redo although the branch has changed."],
  ],
  flags: ["redo", "also", "any-branch"],
  maxWords: 1,
  async run(workspace, [named], { json, redo, also = [], "any-branch": isOnAnyBranch }) {
    await workspace.files.commands.catchUp();
    const entries = named ? workspace.ledger.ofRun(named) : workspace.ledger.entries({ latest: 1 });
    const runs = entries.flatMap((entry) => (entry.isRemote ? [] : runOf(entry)));
    const asked = runs.find(({ id }) => id === named);
    if (named && !asked) {
      throw new UsageError(
        `No run "${named}" has written anything. "holdfast ledger" shows those that have.`,
      );
    }
    // If no run edited a file, the latest one's commands are still worth naming.
    const run = asked ?? latestEditingRun(workspace) ?? runs.at(-1) ?? { id: "none", chat: "none" };
    const ticked = also.flatMap((given) => {
      const paths = workspace.files.changes.apartBelow(run, realPath(resolve(given)));
      if (paths.length === 0) throw new UsageError(`Nothing at or below ${given} is listed apart.`);
      return paths;
    });
    const direction = redo ? "redo" : ticked.length > 0 ? "undo" : undefined;
    let outcome = await undoRun(workspace, run, direction, { ticked, isOnAnyBranch });
    if (outcome.otherBranch && hasTerminal() && !json) {
      report(describeUndo(workspace, outcome).join("\n"));
      if (!(await confirm("Go ahead on this branch?"))) return exitStatus.personNeeded;
      outcome = await undoRun(workspace, run, direction, { ticked, isOnAnyBranch: true });
    }
    if (json) printJson(outcome);
    else for (const sentence of describeUndo(workspace, outcome)) print(sentence);
    if (outcome.otherBranch) report("To go ahead, add --any-branch.");
    if (outcome.direction === "undo" && outcome.undoable.length > 0)
      report(
        `A guard can undo ${count(outcome.undoable.length, "write")} of that run: holdfast ledger undo ${run.id}`,
      );
    if (outcome.apart.length > 0) report(`To undo those too: holdfast undo ${run.id} --also PATH`);
    return outcome.conflicts.length > 0 || outcome.otherBranch
      ? exitStatus.personNeeded
      : exitStatus.finished;
  },
};

export const keep: Subcommand = {
  usage: [["keep [PATH]", "Show the protected files that commands made, or put one back."]],
  flags: [],
  maxWords: 1,
  async run(workspace, [given], { json }) {
    const { files } = workspace;
    await files.commands.catchUp();
    const named = given && realPath(resolve(given));
    const waiting = [...setAside(workspace)].filter(([path]) => given === undefined || path === named);
    if (given !== undefined && waiting.length === 0)
      throw new UsageError(`${given} is not set aside. "holdfast keep" shows what is.`);
    for (const [path, run] of waiting) {
      const { after = "", hunks } = files.changes.review(run, path);
      const label = spellOutUnseen(files.label(path)).replaceAll("\n", "\\n");
      if (json) printJson({ path, run: run.id, contents: after });
      else print(`${label}\n${indent(spellOutUnseen(after))}`);
      if (given === undefined) continue;
      if (hasTerminal() && !json && !(await confirm("Other programs may run what it says. Put it back?")))
        return exitStatus.personNeeded;
      await files.changes.keep(
        run,
        path,
        hunks.map(({ id }) => id),
      );
      recount(workspace, run, [path]);
      report(`Put back: ${label}`);
    }
    if (given === undefined)
      report(waiting.length > 0 ? "To put one back: holdfast keep PATH" : "Nothing is set aside.");
    return exitStatus.finished;
  },
};
