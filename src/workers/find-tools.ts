import type MiniSearch from "minisearch";
import * as z from "zod";
import { defineTool } from "../core/built-in";
import { isObject } from "../core/json";
import { count } from "../core/text";
import type { Tool } from "../core/tool";

const maxMatches = 8;

let latest: { tools: Tool[]; index: MiniSearch<Tool> } | undefined;

export const findTools = defineTool({
  name: "find_tools",
  description:
    "Searches the workers' tools and loads the best matches, so that you can call them. " +
    "Give a few keywords, or exact tool names.",
  schema: z.lazy(() => z.object({ query: z.string() })),
  effect: "read",
  servesWorkers: true,
  async run({ query }, context) {
    const tools = context.available().filter(({ servesWorkers }) => !servesWorkers);
    const names = await search(tools, query);
    if (names.length === 0) return describeMiss(tools);
    return { outcome: "done", content: names.map((name) => ({ type: "tool", name })) };
  },
});

async function search(tools: Tool[], query: string): Promise<string[]> {
  const words = new Set(query.split(/[^\w-]+/).filter(Boolean));
  const exact = tools.map(({ name }) => name).filter((name) => words.has(name));
  if (exact.length === words.size) return exact;
  const options = { boost: { name: 4 }, prefix: (term: string) => term.length > 2, fuzzy: 0.15 };
  const ranked = (await indexOf(tools)).search(query, options).map(({ id }) => String(id));
  return [...new Set([...exact, ...ranked])].slice(0, Math.max(maxMatches, exact.length));
}

async function indexOf(tools: Tool[]): Promise<MiniSearch<Tool>> {
  if (latest?.tools.length === tools.length && latest.tools.every((tool, at) => tool === tools[at])) {
    return latest.index;
  }
  const { default: Index } = await import("minisearch");
  const index = new Index<Tool>({
    idField: "name",
    fields: ["name", "description", "arguments"],
    extractField: ({ name, description, inputSchema: { properties } }, field) =>
      ({ name, description })[field] ?? Object.keys(isObject(properties) ? properties : {}).join(" "),
    tokenize: splitWords,
  });
  index.addAll(tools);
  latest = { tools, index };
  return index;
}

/** A camelCase word counts both whole and in parts: "GitHub" is one word, "listIssues" two. */
function splitWords(text: string): string[] {
  return (text.match(/[\p{L}\p{N}]+/gu) ?? []).flatMap((word) => {
    const parts = word.split(/(?<=\p{Ll})(?=\p{Lu})/u);
    return parts.length > 1 ? [word, ...parts] : parts;
  });
}

function describeMiss(tools: Tool[]): string {
  const workers = [...new Set(tools.flatMap(({ worker }) => worker ?? []))].join(", ");
  if (!workers) return "Nothing matches, and no worker's tools are available in this run.";
  return `Nothing matches among ${count(tools.length, "tool")}. Try other words, or a worker's name: ${workers}.`;
}
