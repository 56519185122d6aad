// Reads what the user types in the chat: its commands, and the words that are to be completed.
import { distance } from "fastest-levenshtein";
import { UsageError } from "../../core/errors";
import type { Pin } from "../../core/events";
import { parseArgs } from "../../core/json";
import { hasLettersOf } from "../../core/mention";
import { readPlanCommand } from "../../core/plan-mode";
import type { Args } from "../../core/tool";
import type { WorkerPrompt } from "../../core/worker";

type Input =
  | { kind: "ask"; text: string; pin?: Pin; isPlan?: boolean }
  | { kind: "call"; tool: string; args: Args }
  /** A script whose input is still to be asked for. */
  | { kind: "script"; name: string }
  | { kind: "prompt"; prompt: WorkerPrompt }
  | { kind: "workers" | "new" | "compact" };

/** The names that a command can refer to, besides the built-in ones. */
interface WorkspaceNames {
  workers: string[];
  scripts: { name: string; tool: string }[];
  prompts: WorkerPrompt[];
  /** The user's own commands and skills. Finding them reads files, so it is done only when needed. */
  commands(): { name: string }[];
}

export const builtInCommands = new Map([
  ["plan", "Only read, and answer with a plan"],
  ["workers", "List the workers and their tools"],
  ["call", "Call one tool by hand"],
  ["dagent", "Use only workers' tools"],
  ["compact", "Summarise the chat for the model"],
  ["new", "Start a new chat"],
]);

export function promptCommand({ worker, name }: WorkerPrompt): string {
  return [worker, name].map((part) => part.replace(/[^\p{L}\p{N}_-]/gu, "_")).join(":");
}

/** Reads what the user typed. Throws an error that says how to correct it. */
export function parseInput(typed: string, known: WorkspaceNames): Input {
  // A path such as /etc/hosts is not a command.
  const [, name, rest = ""] = /^\/([\p{L}\p{N}_:-]*)(?:\s+(.*))?$/su.exec(typed.trim()) ?? [];
  switch (name) {
    case undefined:
      return { kind: "ask", text: typed };
    case "plan":
      return { kind: "ask", ...readPlanCommand(typed) };
    case "dagent":
      return parseDagent(rest, known.workers);
    case "call":
      return parseCall(rest);
    case "workers":
    case "new":
    case "compact":
      if (rest) throw new UsageError(`/${name} takes nothing after it.`);
      return { kind: name };
    default:
      return parseScriptOrPrompt(name, rest, known) ?? parseOwnCommand(name, rest, typed, known);
  }
}

function parseScriptOrPrompt(
  name: string,
  rest: string,
  { scripts, prompts }: WorkspaceNames,
): Input | undefined {
  const script = scripts.find((each) => each.name === name);
  if (script)
    return rest ? { kind: "call", tool: script.tool, args: parseArgs(rest) } : { kind: "script", name };
  const prompt = prompts.find((each) => promptCommand(each) === name);
  return prompt && { kind: "prompt", prompt };
}

/** It is sent as typed, and the workspace adds the command's text. So is a sentence such as "/api returns 500". */
function parseOwnCommand(name: string, rest: string, typed: string, known: WorkspaceNames): Input {
  const own = known.commands().map((each) => each.name);
  if (own.includes(name)) return { kind: "ask", text: typed.trim() };
  // A mistyped /plan must not start a run that can write.
  const names = [...builtInCommands.keys(), ...known.scripts.map((each) => each.name), ...own];
  const meant = names.find((each) => isSlipFor(each.toLowerCase(), name.toLowerCase()));
  if (!meant && /^[^{]/.test(rest) && !name.includes(":")) return { kind: "ask", text: typed };
  const advice = meant
    ? `Did you mean /${meant}? To send it as a message, put /${name} in quotes.`
    : "Type / to see the commands, scripts and prompts.";
  throw new UsageError(`There is no command /${name}. ${advice}`);
}

/** One wrong letter, two that are swapped, or two wrong ones in a long name. */
function isSlipFor(name: string, typed: string): boolean {
  const letters = (word: string): string => word.split("").sort().join("");
  return distance(name, typed) <= (name.length > 5 || letters(name) === letters(typed) ? 2 : 1);
}

/** Names may hold spaces, so the longest one that the text starts with is the worker. */
function parseDagent(rest: string, workers: string[]): Input {
  const worker = workers
    .filter((name) => rest.startsWith(name) && !/\S/.test(rest.charAt(name.length)))
    .sort((one, other) => other.length - one.length)[0];
  const text = rest.slice(worker?.length).trim();
  if (!text) throw new UsageError("Say what to do: /dagent [WORKER] TASK");
  return { kind: "ask", text, pin: { worker } };
}

function parseCall(rest: string): Input {
  const [, tool, json = ""] = /^([^\s{]+)(.*)$/s.exec(rest) ?? [];
  if (!tool) throw new UsageError("Name a tool: /call TOOL JSON. /workers lists the tools.");
  return { kind: "call", tool, args: parseArgs(json) };
}

const mostShown = 30;

/**
 * A command must contain the word, and anything else only its letters, in order. A match in the last name
 * ranks first, and an unbroken one before a scattered one, then the shallower path.
 */
export function bestMatches<Choice extends { text: string }>(choices: Choice[], word: string): Choice[] {
  const wanted = word.slice(1).toLowerCase();
  const ranked = choices.flatMap((choice) => {
    const whole = choice.text.slice(1).toLowerCase();
    if (word.startsWith("/") ? !whole.includes(wanted) : !hasLettersOf(whole, wanted)) return [];
    const names = whole.split(/[/:]/).filter(Boolean);
    const last = names.at(-1) ?? "";
    const tests = [
      whole === wanted,
      last.startsWith(wanted),
      whole.includes(wanted),
      hasLettersOf(last, wanted),
      true,
    ];
    const closeness = tests.indexOf(true);
    return [{ choice, closeness, depth: names.length }];
  });
  ranked.sort((a, b) => a.closeness - b.closeness || a.depth - b.depth);
  return ranked.slice(0, mostShown).map(({ choice }) => choice);
}
