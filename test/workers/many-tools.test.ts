import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, it } from "vitest";
import { call } from "../support/model-server";
import { openWorkspace, until } from "../support/workspace";
import { read, scripted } from "./support";

const catalogues = process.env.HOLDFAST_CATALOGUES;

/** Serves every list at once. Little may be loaded up front, and the model must be able to load every tool. */
async function expectAllReachable(lists: Record<string, any[]>) {
  const workers = Object.fromEntries(
    Object.entries(lists).map(([name, tools]) => [name, scripted({ tools }).entry]),
  );
  const window = await openWorkspace({ config: { workers } });
  const bridge = window.workspace.workers;
  await until(() => bridge.statuses().every(({ state }) => state === "connected"));
  const names = bridge.statuses().flatMap(({ tools }) => tools.map(({ name }) => name));
  const callable = Object.values(lists)
    .flat()
    .filter(({ execution }) => execution?.taskSupport !== "required");
  expect(names).toHaveLength(callable.length);

  const queries = bridge.statuses().map(({ tools }) => tools.map(({ name }) => name).join(" "));
  const results = await window.steps(queries.map((query) => call("find_tools", { query })));
  expect(results.flatMap(({ content }) => content)).toEqual(
    names.map((name) => ({ type: "tool_reference", tool_name: name })),
  );
  const { tools, system, messages } = window.model.requests[0]!;
  const upFront = tools!.filter((tool) => !("defer_loading" in tool && tool.defer_loading));
  expect(Buffer.byteLength(JSON.stringify([upFront, system, messages]))).toBeLessThan(24_000);
  return window;
}

it("keeps 800 tools of twenty workers out of the prompt and within reach", { timeout: 60_000 }, async () => {
  const tools = Array.from({ length: 40 }, (_, at) =>
    read(`tool_${at}`, { description: "Does a thing. ".repeat(146) }),
  );
  const window = await expectAllReachable(
    Object.fromEntries(Array.from({ length: 20 }, (_, at) => [`w${at}`, tools])),
  );
  expect(await window.steps([call("w19__tool_39")])).toMatchObject([
    { text: '{"name":"tool_39","args":{}}' },
  ]);
});

it.skipIf(catalogues === undefined)(
  "serves the published catalogues in HOLDFAST_CATALOGUES at once",
  { timeout: 60_000 },
  async () => {
    const files = readdirSync(catalogues!).filter((file) => file.endsWith(".json"));
    expect(files).not.toEqual([]);
    const window = await expectAllReachable(
      Object.fromEntries(
        files.map((file) => [
          basename(file, ".json"),
          JSON.parse(readFileSync(join(catalogues!, file), "utf8")).tools,
        ]),
      ),
    );
    const wanted = {
      "create a pull request on github": "github__create_pull_request",
      "take a screenshot of the page": "playwright__browser_take_screenshot",
      "run a sql query": "postgres__query",
      "search sentry issues": "sentry__search_issues",
    };
    const results = await window.steps(Object.keys(wanted).map((query) => call("find_tools", { query })));
    for (const [at, name] of Object.values(wanted).entries()) {
      expect(results[at]!.content.slice(0, 3)).toContainEqual({ type: "tool_reference", tool_name: name });
    }
  },
);
