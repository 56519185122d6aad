// One write of the ledger as a page. It has no script, and its only links are the commands below.
import { randomBytes } from "node:crypto";
import { spellOutUnseen } from "../../core/approval";
import { findInexactNumber, isObject, parseOrNothing, quoteIfUnclear } from "../../core/json";
import { describeAllowance, describeOrigin, type LedgerEntry } from "../../core/ledger";
import { describeOverride } from "../../core/team-wording";
import { showJson } from "../../core/text";
import { forHtml } from "../neutral";
import { canSettle, describeState, type LedgerLookups } from "./ledger-rows";

export const pageCommands = ["holdfast.settleDone", "holdfast.settleNotRun", "holdfast.undoWrite"] as const;

export interface ShownResult {
  text: string;
  isWhole: boolean;
}

/** Past this, a value is shown as JSON. */
const deepest = 3;

const styles = `
body { max-width: 52em; margin: 0 auto; padding: 8px 24px 32px; line-height: 1.5; overflow-wrap: anywhere; }
h1 { margin-bottom: 2px; font-size: 1.5em; font-weight: 600; }
h2, summary { margin: 22px 0 6px; font-size: 1em; font-weight: 600; }
h2 { padding-bottom: 4px; border-bottom: 1px solid var(--vscode-panel-border); }
p { margin: 6px 0; }
dl { display: grid; grid-template-columns: fit-content(35%) 1fr; gap: 4px 18px; margin: 0; }
body > dl > dt { min-width: 7em; }
dd { margin: 0; white-space: pre-wrap; }
dt, .muted { color: var(--vscode-descriptionForeground); }
pre { margin: 0; padding: 8px 10px; border-radius: 4px; background: var(--vscode-textCodeBlock-background);
  font-family: var(--vscode-editor-font-family); white-space: pre-wrap; }
summary { cursor: pointer; }
.unknown, .failed { color: var(--vscode-errorForeground); }
a, a:hover { display: inline-block; margin: 4px 8px 0 0; padding: 3px 12px; border-radius: 4px; text-decoration: none;
  border: 1px solid var(--vscode-button-border, var(--vscode-panel-border));
  background: var(--vscode-button-secondaryBackground); color: var(--vscode-button-secondaryForeground); }
a:hover { background: var(--vscode-button-secondaryHoverBackground); }`;

export function ledgerPage(
  entry: LedgerEntry,
  name: string,
  result: ShownResult | undefined,
  lookups: LedgerLookups,
): string {
  const { id, tool, outcome, args, kept, undone, settledAt, overrode, isRemote } = entry;
  const nonce = randomBytes(16).toString("hex");
  const state = describeState(entry);
  const whyNotUndo = lookups.whyNotUndo(entry);
  const facts = Object.entries({
    When: lookups.showTime(entry.at),
    Authority: describeAllowance(entry),
    From: describeOrigin(entry),
    Ledger: isRemote && `The team's, project ${lookups.project}. Another workspace sent it.`,
    Request: lookups.requestOf(entry),
    Key: entry.key,
    Settled: settledAt !== undefined && lookups.showTime(settledAt),
    "No undo": kept && undone !== "wholly" && whyNotUndo,
    Entry: id,
    Run: entry.run,
  }).flatMap(([label, text]) => (text ? `<dt>${label}</dt><dd>${exact(text)}</dd>` : []));
  const link = (command: (typeof pageCommands)[number], label: string): string =>
    `<a href="command:${command}?${forHtml(encodeURIComponent(JSON.stringify([{ id }])))}">${label}</a>`;
  const correcting = outcome === "unknown" ? "It" : "Correct this: it";
  const actions = [
    canSettle(entry) && outcome !== "done" && link("holdfast.settleDone", `${correcting} happened`),
    canSettle(entry) && outcome !== "not-run" && link("holdfast.settleNotRun", `${correcting} did not`),
    !whyNotUndo && link("holdfast.undoWrite", "Undo This Write"),
  ];
  const parts = [
    `<h1>${exact(name)}</h1>`,
    `<p><strong class="${forHtml(outcome)}">${state.charAt(0).toUpperCase()}${state.slice(1)}</strong>`,
    `<span class="muted">· ${exact(tool)}</span></p>`,
    outcome === "unknown" &&
      "<p>It was sent, and no answer came. Check with the system that it reaches, and then say what happened.</p>",
    overrode &&
      `<p class="failed">Its outcome ${describeOverride(overrode)}. Check whether the write has been made again since.</p>`,
    ...actions,
    "<h2>Arguments</h2>",
    Object.keys(args).length > 0 ? showValue(args) : '<p class="muted">None.</p>',
    result && `<h2>${result.isWhole ? "Result" : "Part of the result"}</h2>${showResult(result.text)}`,
    `<h2>Record</h2><dl>${facts.join("")}</dl>`,
    `<details><summary>JSON</summary><pre>${forHtml(showJson(entry, 2))}</pre></details>`,
  ];
  return `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'nonce-${nonce}'">
    <title>A write in the ledger</title>
    <style nonce="${nonce}">${styles}</style>
  </head>
  <body>${parts.filter(Boolean).join("\n")}</body>
</html>`;
}

function showResult(text: string): string {
  const value = parseOrNothing(text);
  // Parsing would round a long id.
  if (isObject(value) && findInexactNumber(text) === undefined) return showValue(value);
  // oxlint-disable-next-line no-control-regex -- A command's colours would be left as stray digits.
  return `<pre>${forHtml(text.replace(/\x1B\[[\d;]*[A-Za-z]/g, ""))}</pre>`;
}

function showValue(value: unknown, depth = 0): string {
  if (typeof value === "string") return exact(quoteIfUnclear(value));
  const members = isObject(value) && depth < deepest ? Object.entries(value) : [];
  if (members.length === 0) return forHtml(showJson(value));
  return `<dl>${members.map(([name, each]) => `<dt>${exact(name)}</dt><dd>${showValue(each, depth + 1)}</dd>`).join("")}</dl>`;
}

function exact(text: string): string {
  return forHtml(spellOutUnseen(text));
}
