// Which of the ledger's entries are listed, and each as a line of text, JSON or CSV.
import type { Workspace } from "../app/workspace";
import { UsageError } from "../core/errors";
import { matchesGlob } from "../core/glob";
import {
  describeAllowance,
  describeOrigin,
  describeUndone,
  type LedgerEntry,
  type Refusal,
} from "../core/ledger";
import { describeOverride } from "../core/team-wording";
import { oneLine, shorten, showJson, withoutControls } from "../core/text";
import type { Flags } from "./command";

/** A write with the start of its result, or a refusal. */
export type LedgerRow = Omit<Refusal, "outcome" | "result"> &
  Partial<Pick<LedgerEntry, "authority" | "approver" | "settledAt" | "undone" | "undoes" | "overrode">> & {
    outcome: string;
    result?: string;
  };

const unitsMs: Record<string, number> = { s: 1e3, m: 6e4, h: 36e5, d: 864e5, w: 6048e5 };

/** Oldest first. */
export async function listRows(
  { ledger, ledgerNotes, team }: Workspace,
  { since, tool, refused }: Flags,
): Promise<LedgerRow[]> {
  const from = since === undefined ? -Infinity : readTime(since);
  if (tool === "") throw new UsageError("--tool needs a glob, such as orders__*.");
  await team.load({ since: Math.max(0, from) });
  const isWanted = (row: LedgerRow): boolean => row.at >= from && (!tool || matchesGlob(tool, row.tool));
  const { results, refusals } = ledgerNotes.read();
  const writes = ledger
    .entries({ since: from })
    .filter(isWanted)
    .map((entry) => ({ ...entry, result: results.get(entry.id) ?? entry.result }));
  if (!refused) return writes;
  return [...writes, ...[...refusals.values()].filter(isWanted)].sort((a, b) => a.at - b.at);
}

/** A date or time with no zone is local. */
function readTime(text: string): number {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)([smhdw])$/.exec(text) ?? [];
  if (amount) return Date.now() - Number(amount) * unitsMs[unit]!;
  const [, day = "", time = "00:00"] =
    /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?))?$/.exec(text) ?? [];
  const at = Date.parse(`${day}T${time}`);
  // `Date` takes 31 February for a day in March.
  if (!Number.isNaN(at) && new Date(day).toISOString().startsWith(day)) return at;
  throw new UsageError(
    `--since takes a date such as 2027-01-31 or 2027-01-31T09:00, or a span such as 30m, 2h or 7d, not "${text}".`,
  );
}

const columns = [
  "id",
  "at",
  "tool",
  "args",
  "outcome",
  "settledAt",
  "authority",
  "approver",
  "declinedBy",
  "user",
  "host",
  "origin",
  "request",
  "result",
  "run",
  "chat",
  "undone",
  "undoes",
  "overrode",
] as const;

export const csvHeader = columns.join(",");

export function toJson(row: LedgerRow): object {
  return Object.fromEntries(columns.map((name) => [name, row[name]]));
}

export function toCsv(row: LedgerRow): string {
  const { at, args, settledAt, authority } = row;
  const cells = {
    ...row,
    at: new Date(at).toISOString(),
    args: showJson(args),
    settledAt: settledAt ? new Date(settledAt).toISOString() : "",
    authority: authority && describeAllowance({ authority }),
  };
  return columns.map((name) => toCell(cells[name] ?? "")).join(",");
}

/**
 * A spreadsheet runs a cell that starts like a formula, quoted or not, unless an apostrophe comes first.
 * In countries where it splits lines at semicolons, a cell starts after each of those.
 */
function toCell(given: string): string {
  const text = withoutControls(given).replace(
    /^(?=\s)|(?<=^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])/g,
    "'",
  );
  return `"${text.replaceAll('"', '""')}"`;
}

export function toText(row: LedgerRow): string {
  const { id, at, tool, args, outcome, settledAt, authority, approver, declinedBy, run, request, result } =
    row;
  const state = outcome === "unknown" ? "UNKNOWN" : outcome;
  const facts = [
    authority && describeAllowance({ authority, approver }),
    declinedBy && `declined by ${declinedBy}`,
    `run ${run}`,
    settledAt && "settled by a person",
    row.overrode && `its outcome ${describeOverride(row.overrode)}`,
    row.undone && describeUndone(row.undone),
    row.undoes && `undoes ${row.undoes}`,
  ];
  const origin = describeOrigin(row);
  const more = [
    origin && `From ${origin}: ${request}`,
    result && `${authority ? "Result" : "Why"}: ${result}`,
  ];
  return [
    `${id}  ${new Date(at).toISOString()}  ${state.padEnd(8)}  ${tool} ${shorten(showJson(args), 200)}  (${facts.filter(Boolean).join(", ")})`,
    ...more.flatMap((line) => (line ? `    ${oneLine(line, 500)}` : [])),
  ].join("\n");
}
