import { distance } from "fastest-levenshtein";
import { hasTrait, type Caller } from "../core/call";
import type { Rule } from "../core/policy";
import { shorten } from "../core/text";
import type { Tool } from "../core/tool";
import { outrightDenial, rulesBinding } from "./rules";

const namesSuggested = 20;

export interface Denial {
  denial: string;
  /** No such tool is there now. Its worker may be down. */
  isMissing: boolean;
}

/** Which tools exist, and which of them a caller may use. */
export class Registry {
  readonly #tools: () => Tool[];

  constructor(tools: () => Tool[]) {
    this.#tools = tools;
  }

  find(name: string): Tool | undefined {
    return this.#tools().find((tool) => tool.name === name);
  }

  available(caller: Caller, rules: Rule[]): Tool[] {
    const binding = rulesBinding(caller, rules);
    return this.#tools().filter((tool) => mayUse(caller, tool) && !outrightDenial(binding, tool));
  }

  admit(name: string, caller: Caller, rules: Rule[]): { tool: Tool } | Denial {
    const tool = this.find(name);
    const shown = shorten(name, 200);
    let why: string | undefined = `There is no tool "${shown}", or its worker is not connected.`;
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

function mayUse(caller: Caller, tool: Tool): boolean {
  return (
    caller.mayUse(tool) &&
    tool.isFor?.(caller) !== false &&
    (!tool.scriptsOnly || hasTrait(caller, "usesScriptTools"))
  );
}

/** A common slip is to leave the worker's prefix out. */
function distanceTo(asked: string, { name }: Tool): number {
  return Math.min(distance(asked, name), distance(asked, name.replace(/^.*?__/, "")));
}
