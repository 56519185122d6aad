import { describeAuthority } from "../../core/call";
import { UsageError } from "../../core/errors";
import type { LedgerEntry } from "../../core/ledger";
import { count, shorten, showJson } from "../../core/text";
import type { Command } from "../command";
import { exitStatus, print, printJson, report } from "../output";

export const ledger: Command = {
  usage: [
    ["ledger", "The writes, oldest first."],
    ["ledger settle ID done|not-run", "Record what became of an unknown call."],
  ],
  flags: [],
  maxWords: 3,
  async run({ harness: { ledger: book } }, [action, id, outcome], { json }) {
    const show = (entry: LedgerEntry): void => (json ? printJson(toJson(entry)) : print(describe(entry)));
    if (action === undefined) {
      book.entries().forEach(show);
      const unknown = book.unsettled().length;
      if (book.entries().length === 0) report("Nothing has been written yet.");
      if (unknown > 0)
        report(`${count(unknown, "unknown outcome")} to settle: holdfast ledger settle ID done|not-run`);
      if (book.damagedLines > 0)
        report(`${count(book.damagedLines, "damaged line")} skipped, and left in the file.`);
    } else if (action === "settle" && id && (outcome === "done" || outcome === "not-run")) {
      await book.settle(id, outcome);
      show(book.get(id) as LedgerEntry);
    } else throw new UsageError("Usage: holdfast ledger [settle ID done|not-run]");
    return exitStatus.finished;
  },
};

function toJson({ id, at, tool, args, outcome, settledAt, authority, run, chat }: LedgerEntry): object {
  return { id, at, tool, args, outcome, settledAt, authority, run, chat };
}

function describe({ id, at, tool, args, outcome, settledAt, authority, run }: LedgerEntry): string {
  const state = outcome === "unknown" ? "UNKNOWN" : outcome;
  const facts = [describeAuthority(authority), `run ${run}`, ...(settledAt ? ["settled by a person"] : [])];
  return `${id}  ${new Date(at).toISOString()}  ${state.padEnd(7)}  ${tool} ${shorten(showJson(args), 200)}  (${facts.join(", ")})`;
}
