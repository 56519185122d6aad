import { distance } from "fastest-levenshtein";
import { hasTrait, type Caller } from "../core/call";
import { memoize } from "../core/memoize";
import type { Rule } from "../core/policy";
import { oneLine, safeName, shorten } from "../core/text";
import type { Tool } from "../core/tool";
import type { WorkerStatus } from "../core/worker";
import { outrightDenial, rulesBinding } from "./rules";

const namesSuggested = 20;

/** Of two tools with one name, the first counts. */
const byName = memoize((tools: Tool[]) => new Map(tools.toReversed().map((tool) => [tool.name, tool])));

export interface Denial {
  denial: string;
  /** No such tool is there now. Its worker may be down. */
  isMissing: boolean;
}

/** Which tools exist, and which of them a caller may use. */
export class Registry {
  readonly #tools: () => Tool[];
  readonly #workers: () => WorkerStatus[];
  readonly #available = new WeakMap<Caller, { tools: Tool[]; rules: Rule[]; available: Tool[] }>();

  /** `tools` gives the same array until a tool changes. */
  constructor(tools: () => Tool[], workers: () => WorkerStatus[]) {
    this.#tools = tools;
    this.#workers = workers;
  }

  find(name: string): Tool | undefined {
    return byName(this.#tools()).get(name);
  }

  available(caller: Caller, rules: Rule[]): Tool[] {
    const [tools, known] = [this.#tools(), this.#available.get(caller)];
    if (known?.tools === tools && known.rules === rules) return known.available;
    const binding = rulesBinding(caller, rules);
    const available = tools.filter((tool) => isAvailable(tool, caller, binding));
    this.#available.set(caller, { tools, rules, available });
    return available;
  }

  findFor(name: string, caller: Caller, rules: Rule[]): Tool | undefined {
    const tool = this.find(name);
    return tool && isAvailable(tool, caller, rulesBinding(caller, rules)) ? tool : undefined;
  }

  admit(name: string, caller: Caller, rules: Rule[]): { tool: Tool } | Denial {
    const tool = this.find(name);
    const shown = shorten(name, 200);
    // Where the name is not the fault, other names would only mislead.
    const cause = tool ? caller.whyNotUse?.(tool) : whyMissing(shown, this.#workers());
    if (cause && !(tool && mayUse(caller, tool))) return { isMissing: !tool, denial: cause };
    let why: string | undefined = `There is no tool "${shown}".`;
    if (tool)
      why = mayUse(caller, tool)
        ? outrightDenial(rulesBinding(caller, rules), tool)
        : `"${shown}" may not be used here.`;
    if (tool && !why) return { tool };
    const nearest = this.available(caller, rules)
      .map((other) => ({ name: other.name, distance: distanceTo(shown, other) }))
      .sort((a, b) => a.distance - b.distance)
      .slice(0, namesSuggested);
    return {
      isMissing: !tool,
      denial: `${why}\nNearest available tools: ${nearest.map((near) => near.name).join(", ") || "none"}.`,
    };
  }
}

function isAvailable(tool: Tool, caller: Caller, binding: Rule[]): boolean {
  return mayUse(caller, tool) && !outrightDenial(binding, tool);
}

function mayUse(caller: Caller, tool: Tool): boolean {
  return (
    caller.mayUse(tool) &&
    tool.isFor?.(caller) !== false &&
    (!tool.scriptsOnly || hasTrait(caller, "usesScriptTools"))
  );
}

const remedies = {
  enable: 'To go on, the user can run "Holdfast: Enable Worker".',
  restart: 'To go on, the user can put that right and run "Holdfast: Restart Worker".',
  "sign-in": 'To go on, the user can run "Holdfast: Sign In to Worker".',
};

/** Undefined unless the worker that the name belongs to explains why the tool is not there. */
function whyMissing(name: string, workers: WorkerStatus[]): string | undefined {
  const [worker] = workers
    .filter((each) => name.startsWith(safeName(`${each.name}__`)))
    .sort((a, b) => b.name.length - a.name.length);
  if (!worker) return undefined;
  const lead = `"${name}" cannot be called, because`;
  if (worker.state === "connected") {
    const leftOut = worker.leftOut?.find((tool) => safeName(`${worker.name}__${tool.name}`) === name);
    return leftOut && `${lead} Holdfast cannot offer it: ${oneLine(leftOut.reason, 300)}`;
  }
  const { state, reason, remedy } = worker;
  const standing =
    remedy === "enable"
      ? "disabled"
      : { waiting: "not started", starting: "still starting", down: "down" }[state];
  return [
    `${lead} the worker "${worker.name}" is ${standing}.`,
    remedy !== "enable" && reason && oneLine(reason, 300).replace(/(?<![.\u2026?!])$/, "."),
    remedy && remedies[remedy],
    state === "starting" && "Try again in a moment.",
    state === "waiting" &&
      'In the editor, /workers shows what it waits for. On a command line, "holdfast trust" accepts a configuration.',
  ]
    .filter(Boolean)
    .join(" ");
}

/** A common slip is to leave the worker's prefix out. */
function distanceTo(asked: string, { name }: Tool): number {
  return Math.min(distance(asked, name), distance(asked, name.replace(/^.*?__/, "")));
}
