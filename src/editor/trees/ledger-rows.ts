// What the Ledger tree says of each write, and how it groups them.
import { nameOrigin, spellOutUnseen } from "../../core/approval";
import { describeAllowance, describeOrigin, describeUndone, type LedgerEntry } from "../../core/ledger";
import { describeOverride } from "../../core/team-wording";
import { count, oneLine, shorten, showJson } from "../../core/text";
import type { Icon, TreeRow } from "./tree";

const valuesInLabel = 3;
/** A longer text with spaces in it is prose, such as a message's body. */
const longestId = 40;
const deepest = 3;
const mostValues = 50;

/** The built-in tools that one argument describes. */
const leadingArgument = new Map([
  ["edit_file", "path"],
  ["write_file", "path"],
  ["shell", "command"],
]);

const looks: Record<LedgerEntry["outcome"], { state: string; icon: Icon }> = {
  unknown: { state: "outcome unknown", icon: { name: "question", color: "list.errorForeground" } },
  running: { state: "under way", icon: { name: "loading~spin" } },
  done: { state: "sent", icon: { name: "check", color: "testing.iconPassed" } },
  failed: { state: "failed", icon: { name: "close", color: "list.warningForeground" } },
  "not-run": { state: "not run", icon: { name: "circle-slash" } },
};

const undoneIcons = {
  begun: { name: "discard", color: "list.warningForeground" },
  wholly: { name: "discard" },
};

const overrodeIcon = { name: "warning", color: "list.warningForeground" };

export interface LedgerLookups {
  requestOf(entry: LedgerEntry): string | undefined;
  resultOf(entry: LedgerEntry): string | undefined;
  /** Undefined if a guard can undo it. */
  whyNotUndo(entry: LedgerEntry): string | undefined;
  showTime(at: number): string;
  /** The project of the team's ledger. */
  project?: string;
  /** Only the latest entries are loaded. */
  isPartial?: boolean;
}

/** `entries` come oldest first, of which the last `shown` are listed. Unknown outcomes all are, and before the rest. */
export function ledgerRows(
  entries: readonly LedgerEntry[],
  shown: number,
  lookups: LedgerLookups,
): TreeRow[] {
  const unknown = entries.filter(({ outcome }) => outcome === "unknown").reverse();
  const recent = entries.slice(-shown).filter(({ outcome }) => outcome !== "unknown");
  const hidden = entries.length - unknown.length - recent.length;
  const runs = groupBy(recent.reverse(), ({ run }) => run);
  const wholeRuns = groupBy(
    entries.filter(({ run }) => runs.has(run)),
    ({ run }) => run,
  );
  const more: TreeRow = {
    id: "more",
    label: "Show older writes",
    description: lookups.isPartial ? undefined : `${hidden.toLocaleString("en")} more`,
    icon: { name: "ellipsis" },
    click: { command: "holdfast.showOlderWrites" },
  };
  return [
    ...entryRows(unknown, lookups),
    ...[...runs].map(([run, listed]) => runRow(listed, wholeRuns.get(run) ?? listed, lookups)),
    ...(hidden > 0 ? [more] : []),
  ];
}

export function describeState({ outcome, settledAt, undone, overrode }: LedgerEntry): string {
  if (undone) return describeUndone(undone);
  if (overrode) return `${looks[outcome].state}, overriding a settlement`;
  if (settledAt === undefined) return looks[outcome].state;
  return `settled: it ${outcome === "done" ? "happened" : "did not happen"}`;
}

/** A settlement can be corrected, until its write is undone. */
export function canSettle({ outcome, settledAt, undone }: LedgerEntry): boolean {
  return outcome === "unknown" || (settledAt !== undefined && !undone);
}

/** Such as "ord_8841 · amount 42" for each write. The values in which calls of one tool differ come first. */
export function nameEach(entries: LedgerEntry[]): Map<LedgerEntry, string> {
  const names = new Map<LedgerEntry, string>();
  for (const [tool, calls] of groupBy(entries, (entry) => entry.tool)) {
    const leading = leadingArgument.get(tool);
    const all = calls.map(({ args }) => valuesIn(leading ? { [leading]: args[leading] } : args));
    const first = new Map(all[0]?.map(({ path, text }) => [path, text]));
    const differing = new Set(all.flat().flatMap(({ path, text }) => (first.get(path) === text ? [] : path)));
    const rank = ({ path, text }: ArgumentValue): number =>
      (isProse(text) ? 2 : 0) + (differing.has(path) ? 0 : 1);
    for (const [at, entry] of calls.entries()) {
      const values = (all[at] ?? []).toSorted((a, b) => rank(a) - rank(b)).slice(0, valuesInLabel);
      // Prose is left out, unless nothing else names the call or tells it apart.
      const best = values[0] ? rank(values[0]) : 0;
      const needed = values.filter((value, place) => place === 0 || rank(value) < (best === 1 ? 3 : 2));
      const texts = needed.map(({ text }) => oneLine(spellOutUnseen(text), leading ? 120 : 60));
      names.set(entry, texts.join(" · ") || tool);
    }
  }
  return names;
}

function isProse(text: string): boolean {
  return text.length > longestId && /\s/.test(text);
}

interface ArgumentValue {
  path: string;
  text: string;
}

/** A text speaks for itself. A number or a flag needs its name. */
function valuesIn(value: unknown, path: string[] = []): ArgumentValue[] {
  if (value === null || value === undefined || value === "") return [];
  if (typeof value === "object") {
    const members = path.length < deepest ? Object.entries(value).slice(0, mostValues) : [];
    return members.flatMap(([name, member]) => valuesIn(member, [...path, name])).slice(0, mostValues);
  }
  const name = path.findLast((part) => !/^\d+$/.test(part)) ?? "";
  const text = typeof value === "string" ? shorten(value, 300) : `${name} ${showJson(value)}`;
  return [{ path: path.join("\n"), text }];
}

/** Its id is the run's, which is what the command that undoes a run's writes takes. */
function runRow(listed: LedgerEntry[], all: LedgerEntry[], lookups: LedgerLookups): TreeRow {
  const first = all[0]!;
  const origin = first.origin && `From ${nameOrigin(first.origin)}`;
  const edits = listed.filter(isEdit);
  const editCount = all.filter(isEdit).length;
  const children = entryRows(
    listed.filter((entry) => !isEdit(entry)),
    lookups,
  );
  const canUndo = children.some(({ menu }) => menu === "undoable");
  if (edits.length > 0) children.push(editsRow(edits, lookups));
  // Where only the latest entries are loaded, a run that reaches past the list may reach past those too.
  const mayGoOn =
    lookups.isPartial && all.some((entry) => entry.outcome !== "unknown" && !listed.includes(entry));
  const facts = [
    first.isRemote && first.user,
    all.length > editCount && `${mayGoOn ? "at least " : ""}${count(all.length - editCount, "write")}`,
    editCount > 0 && count(editCount, "file edit"),
    lookups.showTime(first.at),
  ];
  const label = lookups.requestOf(first) || origin || `Run ${first.run}`;
  return {
    id: first.run,
    label: oneLine(label, 60),
    description: facts.filter(Boolean).join(" · "),
    tooltip: [label, describeOrigin(first), `Run ${first.run}`].filter(Boolean).join("\n"),
    menu: canUndo ? "undoableRun" : undefined,
    children,
    expanded: true,
  };
}

function editsRow(edits: LedgerEntry[], lookups: LedgerLookups): TreeRow {
  const children = entryRows(edits, lookups);
  const failed = edits.filter(({ outcome }) => outcome === "failed").length;
  const paths = [...new Set(children.map(({ label }) => label))];
  return {
    id: `${edits[0]!.run} edits`,
    label: count(edits.length, "file edit"),
    description: [failed > 0 && `${failed} failed`, paths.join(", ")].filter(Boolean).join(" · "),
    icon: { name: "files" },
    children,
  };
}

function entryRows(entries: LedgerEntry[], lookups: LedgerLookups): TreeRow[] {
  const names = nameEach(entries);
  return entries.map((entry) => entryRow(entry, names.get(entry) ?? entry.tool, lookups));
}

function entryRow(entry: LedgerEntry, label: string, lookups: LedgerLookups): TreeRow {
  const { id, tool, outcome, undone, kept, overrode, isRemote, user } = entry;
  const isUnknown = outcome === "unknown";
  const state = describeState(entry);
  const whyNotUndo = lookups.whyNotUndo(entry);
  const [time, allowance] = [lookups.showTime(entry.at), describeAllowance(entry)];
  const [origin, request, result] = [
    describeOrigin(entry),
    lookups.requestOf(entry),
    lookups.resultOf(entry),
  ];
  // An unknown outcome stands outside its run, so it says whose that was, when, and what for.
  const what = [state, isUnknown && isRemote && user, label !== tool && tool];
  const facts = [
    ...(state === looks.done.state ? what.reverse() : what),
    allowance,
    ...(isUnknown ? [time, request] : []),
  ];
  const tooltip = [
    `${tool}: ${state}`,
    overrode && `Its outcome ${describeOverride(overrode)}.`,
    time,
    allowance,
    origin && `from ${origin}`,
    request && `Request: ${request}`,
    result && `Result: ${result}`,
    kept && whyNotUndo && undone !== "wholly" && `Cannot be undone. ${whyNotUndo}`,
    showJson(entry.args),
  ];
  return {
    id,
    label,
    description: facts.filter(Boolean).join(" · "),
    tooltip: tooltip.filter(Boolean).join("\n"),
    icon: undone ? undoneIcons[undone] : overrode ? overrodeIcon : looks[outcome].icon,
    menu: isUnknown ? "unknown" : whyNotUndo ? undefined : "undoable",
    click: { command: isUnknown ? "holdfast.settleWrite" : "holdfast.openWrite", arguments: [id] },
  };
}

function isEdit({ tool }: LedgerEntry): boolean {
  return leadingArgument.get(tool) === "path";
}

function groupBy(entries: LedgerEntry[], keyOf: (entry: LedgerEntry) => string): Map<string, LedgerEntry[]> {
  const groups = new Map<string, LedgerEntry[]>();
  for (const entry of entries) {
    const group = groups.get(keyOf(entry));
    if (group) group.push(entry);
    else groups.set(keyOf(entry), [entry]);
  }
  return groups;
}
