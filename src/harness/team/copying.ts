// A workspace's own writes, as lines for its team: without their secrets, and with the results that others may need.
import { unfinishedForMs } from "../../core/ledger";
import type { Secrets } from "../../core/masker";
import { oneLine } from "../../core/text";
import { resultText, type ToolResult } from "../../core/tool";
import { orNothing } from "../../system/files";
import { digest } from "../../system/ids";
import { wasSent, type Entry, type Intent } from "../entries";
import type { TeamLine } from "./lines";

const startLength = 200;

export interface Copying {
  secrets: Secrets;
  /** The recorded result of one of the workspace's own writes, less its secrets. */
  resultOf(entry: Entry): ToolResult | undefined;
}

export function intentLines(intent: Intent, { secrets }: Copying): TeamLine[] {
  const { at, key, undoes, args, request } = intent;
  const masked = secrets.maskAll({ key, args, request });
  const keyDigest = masked.key === key ? undefined : digest(key);
  const line = { ...intent, ...masked, keyDigest, type: "intent" as const };
  return undoes === undefined ? [line] : [line, { type: "undoing", id: undoes, at }];
}

/** Only a write with a key, or a script's, can be asked for again from another machine. */
export function endingLines(entry: Entry, copying: Copying): TeamLine[] {
  const { id, at, outcome, settledAt, key, script } = entry;
  if (outcome === "running") return [];
  if (settledAt)
    return [{ type: "settled", id, at: settledAt, outcome: outcome === "done" ? outcome : "not-run" }];
  // A result that cannot be read must not keep its write from the team.
  const whole = outcome === "not-run" ? undefined : orNothing(() => copying.resultOf(entry));
  const result = whole && oneLine(resultText(whole), startLength);
  const attachment = outcome === "done" && (key ?? script) !== undefined ? whole : undefined;
  // With its write's time, it is the same line whichever process sends it, and so is stored once.
  return [{ type: "outcome", id, at, outcome, result, attachment }];
}

/** A write that can no longer decide anything need not be copied to a team, and so stays private. */
export function stillCounts(entry: Entry): boolean {
  const isOpen = entry.outcome === "running" || entry.outcome === "unknown";
  return wasSent(entry) && (entry.key !== undefined || isOpen || entry.at > Date.now() - unfinishedForMs);
}

/** For a write from before the workspace had a team, or one that the team has lost. */
export function historyLines(entry: Entry, copying: Copying): TeamLine[] {
  const { outcome: _outcome, settledAt: _settledAt, isUnheard: _isUnheard, undone, ...intent } = entry;
  const undoing: TeamLine[] = undone
    ? [{ type: undone === "wholly" ? "undone" : "undoing", id: entry.id, at: Date.now() }]
    : [];
  return [...intentLines(intent, copying), ...endingLines(entry, copying), ...undoing];
}
