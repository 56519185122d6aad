// One suite for the sandbox and for `holdfast/testing`, so that a user's test sees what a run would.
import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { repository, write } from "../support/folders";
import { openScripts } from "./support";

const caught = `
  const kinds = { ToolNotAllowed, ToolTimeout, ToolCallError };
  const caught = async (run) => {
    try { return await run(); } catch (error) {
      const classes = Object.keys(kinds).filter((name) => error instanceof kinds[name]);
      return [classes.join(), error.name, error.tool, error instanceof Error, error.raw?.outcome ?? null];
    }
  };`;
const failure = (name: string, tool: string, outcome: string | null) => [name, name, tool, true, outcome];
const badCall = failure("ToolCallError", "a__read", null);

const cases: [string, string, unknown][] = [
  ["text", "tools.a__read({ resultFile })", "hello"],
  ["structure", 'tools.orders__lookup_order({ order_id: "ord_8841" }).total', 42],
  ["a promise", "asyncTools.a__read({ resultFile }).then((text) => text.length)", 5],
  [
    "the list",
    "listTools().map((tool) => [tool.name, Object.keys(tool).length]).sort()",
    [
      ["a__read", 3],
      ["orders__lookup_order", 3],
      ["slow__read", 3],
    ],
  ],
  ["an unlisted tool", "tools.a__purge({})", failure("ToolNotAllowed", "a__purge", "not-run")],
  ["an unlisted tool, async", "asyncTools.a__purge()", failure("ToolNotAllowed", "a__purge", "not-run")],
  ["a failure", 'tools.a__read({ ending: "fail" })', failure("ToolCallError", "a__read", "failed")],
  [
    "a failure, async",
    'asyncTools.a__read({ ending: "fail" })',
    failure("ToolCallError", "a__read", "failed"),
  ],
  ["a time-out", 'asyncTools.slow__read({ until: "never" })', failure("ToolTimeout", "slow__read", "failed")],
  ["NaN", "tools.a__read({ id: NaN })", badCall],
  ["no object", "tools.a__read([1])", badCall],
  ["an empty key", "tools.a__read({}, { key: undefined })", badCall],
  ["an index for the options", "[{}].map(tools.a__read)", badCall],
  ["a misspelt key", 'asyncTools.a__read({}, { kye: "a" })', badCall],
  ["awaiting the tools", "Promise.resolve(tools).then((same) => same === tools)", true],
];
const body = (resultFile: string) => `${caught}
  const resultFile = ${JSON.stringify(resultFile)};
  return { ${cases.map(([name, code]) => `${JSON.stringify(name)}: await caught(() => ${code})`).join(",\n")} };`;
const expected = Object.fromEntries(cases.map(([name, , value]) => [name, value]));

test("in the sandbox", async () => {
  const t = await openScripts(
    {},
    { desk: true, workers: ["a", "slow"], config: { workers: { slow: { timeoutSeconds: 1 } } } },
  );
  const resultFile = join(t.data, "result.json");
  write(resultFile, { content: [{ type: "text", text: "hello" }] });
  const { structured } = await t.run(body(resultFile), { tools: ["*__read", "orders__lookup_order"] });
  expect(structured).toEqual(expected);
});

test("behind fakeTools", async () => {
  const load = createRequire(import.meta.url);
  const holdfast = load("holdfast");
  const { calls, restore } = load("holdfast/testing").fakeTools({
    a__read({ ending }: any) {
      if (ending) throw new Error("It failed.");
      return "hello";
    },
    orders__lookup_order: () => ({ total: 42 }),
    slow__read: () => Promise.reject(new holdfast.ToolTimeout("slow__read", "Too slow.")),
  });
  onTestFinished(restore);
  const AsyncFunction = Object.getPrototypeOf(async () => {}).constructor;
  const run = new AsyncFunction(`{ ${Object.keys(holdfast).join()} }`, body("unused"));
  expect(await run(holdfast)).toEqual(expected);
  expect(calls[1]).toEqual({ tool: "orders__lookup_order", args: { order_id: "ord_8841" } });
  expect(() => holdfast.tools.slow__read()).toThrow("cannot be async");
  restore();
  expect(() => holdfast.tools.a__read()).toThrow("call fakeTools");
});

test("the example's own test passes under an ordinary runner", () => {
  const vitest = join(repository, "node_modules/vitest/vitest.mjs");
  const { status, stdout, stderr } = spawnSync(process.execPath, [vitest, "run", "--root", "example"], {
    cwd: repository,
    env: { PATH: process.env.PATH, NO_COLOR: "1" },
    encoding: "utf8",
  });
  expect(`${stdout}${stderr}`).toMatch(/Tests\s+3 passed/);
  expect(status).toBe(0);
});
