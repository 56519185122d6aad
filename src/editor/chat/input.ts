import { UsageError } from "../../core/errors";
import type { Pin } from "../../core/events";
import { parseArgs } from "../../core/json";
import type { Args } from "../../core/tool";

export type Input =
  | { kind: "ask"; text: string; pin?: Pin }
  | { kind: "call"; tool: string; args: Args }
  | { kind: "workers" | "new" };

/** Reads what the user typed. Throws an error that says how to correct it. */
export function parseInput(typed: string, workers: string[]): Input {
  // A path such as /etc/hosts is not a command.
  const [, name, rest = ""] = /^\/([\w-]*)(?:\s+(.*))?$/s.exec(typed.trim()) ?? [];
  switch (name) {
    case undefined:
      return { kind: "ask", text: typed };
    case "dagent":
      return parseDagent(rest, workers);
    case "call":
      return parseCall(rest);
    case "workers":
    case "new":
      if (rest) throw new UsageError(`/${name} takes nothing after it.`);
      return { kind: name };
    default:
      throw new UsageError(
        `There is no command /${name}. The commands are /workers, /dagent, /call and /new.`,
      );
  }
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
