// How calls are put into a few plain words.
import type { CallResult } from "../core/call";
import { count, oneLine, safeName, showJson, withoutControls } from "../core/text";
import { resultData } from "../core/tool";
import { undoWritesTool } from "../core/undoing";
import type { CallView } from "../core/view";

interface CallStatus {
  icon: string;
  tone: "good" | "quiet" | "warning" | "bad";
  words: string;
}

export function statusOf({ result, settled, sentAt, hold, plan, worker, entry }: CallView): CallStatus {
  if (hold ?? plan) return { icon: "shield", tone: "warning", words: "waiting for you" };
  if (!result) return { icon: "loading", tone: "quiet", words: sentAt ? "running" : "waiting" };
  if (settled === "done") return { icon: "check", tone: "good", words: "it happened" };
  if (settled) return { icon: "circle-slash", tone: "quiet", words: "it did not happen" };
  if (result.outcome === "unknown") return { icon: "question", tone: "bad", words: "outcome unknown" };
  if (result.resumable && result.outcome === "not-run")
    return { icon: "debug-pause", tone: "quiet", words: "not sent yet" };
  if (result.resumable) return { icon: "debug-pause", tone: "warning", words: "unfinished" };
  if (result.declinedBy) return { icon: "circle-slash", tone: "quiet", words: "declined" };
  if (result.verdict === "DEDUP") {
    return result.outcome === "done"
      ? { icon: "history", tone: "quiet", words: "already done" }
      : { icon: "history", tone: "warning", words: "already tried" };
  }
  if (result.verdict === "REJECT") return { icon: "warning", tone: "warning", words: "refused" };
  if (result.verdict === "DENY") return { icon: "warning", tone: "warning", words: "not allowed" };
  if (result.outcome === "not-run") return { icon: "circle-slash", tone: "quiet", words: "not sent" };
  if (result.outcome === "failed") return { icon: "error", tone: "bad", words: "failed" };
  return { icon: "check", tone: "good", words: worker !== undefined && entry ? "sent" : "done" };
}

const titles = new Map([
  ["read_file", "Read"],
  ["list_files", "List"],
  ["search_files", "Search"],
  ["edit_file", "Edit"],
  ["write_file", "Write"],
  ["diagnostics", "Problems"],
  ["shell", "Command"],
  ["job", "Job"],
  ["run_code", "Run code"],
  ["find_tools", "Find tools"],
  ["skill", "Skill"],
  ["todo", "Todos"],
  ["scratchpad", "Notes"],
  [undoWritesTool, "Undo"],
  ["undo_write", "Undo a write"],
]);

/** A worker's tool goes without the worker's name, which is shown beside it. */
export function titleOf(tool: string, worker: string | undefined): string {
  if (worker === undefined) return titles.get(tool) ?? tool.replace(/^script__/, "Script ");
  const prefix = `${safeName(worker)}__`;
  return tool.startsWith(prefix) ? tool.slice(prefix.length) : tool;
}

export function commandOf({ tool, args }: CallView): string | undefined {
  return tool === "shell" && typeof args.command === "string" ? args.command : undefined;
}

/** Cuts the arguments short, so it must never be what a user approves from. */
export function previewArgs({ tool, args }: CallView): string {
  if (/^(edit|write)_file$/.test(tool) && typeof args.path === "string") return oneLine(args.path, 200);
  // An undo's arguments are ids of the ledger, which tell a reader nothing.
  if (tool === "undo_write") return "";
  if (tool === undoWritesTool && Array.isArray(args.writes)) return count(args.writes.length, "write");
  // A bare number or `true` says nothing without its name.
  const values = Object.entries(args).map(([name, value]) =>
    typeof value === "string" ? value : `${name}: ${showJson(value)}`,
  );
  return oneLine(values.join(" · "), 200);
}

/** What the tool gave, or why the gate refused it. Empty where the result only tells the model the call's state. */
export function outputOf({ result }: CallView): string {
  if (!result || result.declinedBy || (result.resumable && result.outcome === "not-run")) return "";
  return resultData(result);
}

/** The gate's remarks are written to the model, and stored that way. These are what a user needs of them. */
const rewordings: [RegExp, string][] = [
  [/The user changed the arguments to .* before approving\./s, "Edited before it was approved."],
  [/It may or may not have taken effect\. .*? before sending it again\./, ""],
  [/This exact call has already run, .*? recorded result\./, "It was not sent again."],
  [/Proposing it again will ask the user\./, ""],
];

/** What there is to say of a call besides its state and its output. */
export function remarksOn({ result }: CallView): string[] {
  if (!result) return [];
  const remark = rewordings.reduce((text, [from, to]) => text.replace(from, to), result.remark ?? "");
  const notes = result.content.flatMap((part) =>
    part.type === "text" && part.isNote ? factIn(part.text) : [],
  );
  return [...new Set([whyDeclined(result), ...notes, remark.trim()])].filter(Boolean);
}

function whyDeclined(result: CallResult): string {
  if (result.declinedBy === "nobody-to-ask") return "It needed approval, and nobody was there to ask.";
  const reason = result.declinedBy && /Their reason: (.*)/s.exec(resultData(result))?.[1];
  return reason ? `Reason: ${reason}` : "";
}

/** A note in brackets says what happened, and then tells the model what to do about it. */
function factIn(note: string): string {
  return /^\[(.*?\.)(?: [A-Z`"].*)?\]$/s.exec(note)?.[1] ?? note;
}

// oxlint-disable-next-line no-control-regex -- These are the sequences for colours, the cursor and titles.
const terminalCodes = /\x1B(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1B]*(\x07|\x1B\\))/g;

/** What a terminal would be left showing: after a carriage return, a progress bar writes over itself. */
export function asTerminalShows(output: string): string {
  const lines = output.replace(terminalCodes, "").split("\n");
  const overwrite = (line: string): string =>
    line.split("\r").reduce((under, over) => over + under.slice(over.length));
  return withoutControls(lines.map(overwrite).join("\n")).trimEnd();
}

export function showDuration(ms: number): string {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/** Such as "Read ×3, Search". */
export function tallyTools(calls: CallView[]): string {
  const names = tally(calls.map(({ tool, worker }) => titleOf(tool, worker)));
  return names.map(([name, times]) => (times > 1 ? `${name} ×${times}` : name)).join(", ");
}

/** Such as "36 calls: 35 sent, 1 failed". */
export function tallyOutcomes(calls: CallView[]): string {
  const outcomes = tally(calls.map((call) => statusOf(call).words));
  return `${count(calls.length, "call")}: ${outcomes.map(([words, times]) => `${times} ${words}`).join(", ")}`;
}

function tally(words: string[]): [string, number][] {
  const times = new Map<string, number>();
  for (const word of words) times.set(word, (times.get(word) ?? 0) + 1);
  return [...times];
}
