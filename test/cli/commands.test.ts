import { mkdirSync, statSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { holdfast, holdfastOnTerminal } from "../support/cli";
import { filesUnder, write } from "../support/folders";
import { call, lastResults, text } from "../support/model-server";
import { makeProject } from "../support/project";
import { until } from "../support/workspace";

const refund = { order_id: "ord_8841", amount: 42, reason: "late" };

test("a newcomer with no key: workers, trust, a read, and a refund that needs a person", async () => {
  const p = await makeProject({ desk: true });
  delete p.env.ANTHROPIC_API_KEY;
  expect(await holdfast(p, "workers")).toMatchObject({
    stdout: expect.stringMatching(/waiting.*0 workers, 0 tools\n$/s),
    stderr: expect.stringContaining("holdfast trust"),
  });
  expect((await holdfast(p, "workers", "--trust")).stdout).toMatch(
    /orders__issue_refund +irreversible.*2 workers, 6 tools\n$/s,
  );
  expect((await holdfast(p, "trust")).stdout).toMatch(/\[new\] Start worker "orders".*orders\.mjs/s);

  const lookup = await holdfast(p, "call", "orders__lookup_order", '{"order_id":"ord_8841"}');
  expect([lookup.status, JSON.parse(lookup.stdout).total]).toEqual([0, 42]);
  expect((await holdfast(p, "call", "orders__issue_refund", JSON.stringify(refund))).status).toBe(3);
  expect(p.refunds()).toEqual([]);
  expect(
    (await holdfast(p, "call", "orders__issue_refund", JSON.stringify(refund), "--approve", "orders__*"))
      .status,
  ).toBe(0);
  expect(p.refunds()).toHaveLength(1);

  expect((await holdfast(p, "ledger", "--json")).lines()).toMatchObject([
    { tool: "orders__issue_refund", args: refund, outcome: "done" },
  ]);
  expect((await holdfast(p, "ledger")).stdout).toContain("allowed by --approve orders__*");
  expect(await holdfast(p, "run", "Hello")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("Set ANTHROPIC_API_KEY"),
  });
});

test("with nobody to ask a hold is declined, the model is told, and the run reaches its answer", async () => {
  const p = await makeProject({ workers: ["a"] });
  p.model.reply([text("Working"), call("a__write", { id: 1 }), call("a__purge", { id: 2 })], "Half done.");
  expect(await holdfast(p, "run", "Go", "--trust", "--approve", "a__write")).toMatchObject({
    status: 3,
    stdout: "Half done.\n",
  });
  expect(lastResults(p.model.requests[1])[1]!.text).toContain("nobody is there to ask");
  expect(p.arrivedIds()).toEqual([1]);
});

test("--continue goes on with the latest chat, past a call made by hand, and --json prints its events", async () => {
  const p = await makeProject({ workers: ["a", "b"] });
  p.model.reply("First.", [call("b__read")], "Second.");
  await holdfast(p, "run", "One", "--trust");
  await holdfast(p, "call", "a__read", "--trust");
  const second = await holdfast(p, "run", "--continue", "Two", "--worker", "a", "--json", "--trust");
  expect(JSON.stringify(p.model.requests[1]!.messages)).toMatch(/One.*First.*Two/);
  expect(second.lines().filter(({ type }) => type.endsWith("-ended"))).toMatchObject([
    { result: { verdict: "DENY" } },
    { status: "finished" },
  ]);
});

test("a paused run exits with 3 and resumes", async () => {
  const p = await makeProject({ config: { maxSteps: 1 } });
  p.model.reply([call("todo", { action: "list" })], "Done.");
  expect((await holdfast(p, "run", "Go")).status).toBe(3);
  expect(await holdfast(p, "run", "--continue")).toMatchObject({ status: 0, stdout: "Done.\n" });
  expect(await holdfast(p, "run", "--continue")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("no unfinished run"),
  });
});

test.each([
  [[], "Usage: holdfast"],
  [["rnu"], 'no command "rnu"'],
  [["run"], "Say what to do"],
  [["run", "Go", "--nope"], "--nope"],
  [["run", "Go", "--worker", "z"], 'no worker "z"'],
  [["run", "--continue"], "no chat to continue"],
  [["workers", "--continue"], "does not take --continue"],
  [["call", "todo", "{oops"], "not valid JSON"],
  [["call", "todo", "[]"], "must be a JSON object"],
  [["ledger", "settle", "abc", "done"], 'no entry "abc"'],
])("holdfast %j is wrong usage", async (args, cause) => {
  expect(await holdfast(await makeProject(), ...args)).toMatchObject({
    status: 2,
    stdout: "",
    stderr: expect.stringContaining(cause),
  });
});

test("configuration that cannot be read stops a run before the model is asked", async () => {
  const p = await makeProject();
  write(p.files.config, '{\n"rulez": []}');
  expect(await holdfast(p, "run", "Go")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("config.json:2:"),
  });
});

test("the workspace is found from below and through a link, and what is stored is owner-only", async () => {
  const p = await makeProject({ workers: ["a"] });
  mkdirSync(join(p.root, "deep/er"), { recursive: true });
  symlinkSync(join(p.root, "deep"), join(p.home, "link"));
  await holdfast(p, "trust");
  p.model.reply([call("a__write")], "Done.");
  expect(
    (await holdfast({ ...p, root: join(p.home, "link/er") }, "run", "Go", "--approve", "*")).status,
  ).toBe(0);
  const stored = filesUnder(p.env.HOLDFAST_HOME!);
  expect(stored).toContain(p.state("ledger.jsonl"));
  expect(
    stored.flatMap((file) => [file, dirname(file)]).filter((path) => statSync(path).mode & 0o077),
  ).toEqual([]);
});

test("a declined edit of a secret file does not print that file", async () => {
  const p = await makeProject();
  write(join(p.root, ".env"), "TOKEN=canary\n");
  const { status, stdout, stderr } = await holdfast(
    p,
    "call",
    "write_file",
    '{"path":".env","content":""}',
    "--json",
  );
  expect([status, stdout]).toEqual([3, expect.stringContaining('"call-held"')]);
  expect(stdout + stderr).not.toContain("canary");
});

test("nothing from a model can drive the terminal", async () => {
  const p = await makeProject();
  const hostile = "a\u001b[2J\u009b1m\r\u202eb";
  p.model.reply([text(hostile), call("scratchpad", { action: hostile })], hostile, hostile);
  const plain = await holdfast(p, "run", "Go");
  const json = await holdfast(p, "run", "Go", "--json");
  expect(plain.stdout + plain.stderr + json.stdout).not.toMatch(/[^\n\P{Cc}]|\u202e/u);
  expect(json.lines().find(({ type }) => type === "replied").blocks[0].text).toBe(hostile);
});

test("the SDK's own environment variables cannot replace the key", async () => {
  const p = await makeProject();
  Object.assign(p.env, {
    ANTHROPIC_CUSTOM_HEADERS: "Authorization: Bearer other\nX-Extra: 1",
    ANTHROPIC_AUTH_TOKEN: "other",
    ANTHROPIC_LOG: "debug",
  });
  p.model.reply("Hi.");
  expect(await holdfast(p, "run", "Go")).toMatchObject({ status: 0, stdout: "Hi.\n", stderr: "" });
  expect(p.model.headers[0]).toHaveProperty("x-extra");
});

describe("on a terminal", () => {
  async function answering(calls: number[], ...answers: string[]) {
    const p = await makeProject({ workers: ["a"] });
    p.model.reply(
      calls.map((id) => call("a__write", { id })),
      "Done.",
    );
    const running = holdfastOnTerminal(p, "run", "Go", "--trust");
    for (const [index, answer] of answers.entries()) {
      await until(
        () =>
          running.output.stdout.split("> ").length > index + 1 &&
          running.output.stdout.split("held:").length > index + 1,
      );
      running.child.stdin.write(answer);
    }
    return { ...p, ...(await running) };
  }

  test("one list covers a reply's holds, and some can be left out", async () => {
    const { status, stdout, arrivedIds } = await answering([1, 2, 3], "x 9\r", "x 2\r");
    expect([status, arrivedIds()]).toEqual([0, [1, 3]]);
    expect(stdout).toMatch(/3 calls held.*not one of the choices/s);
  });

  test("a reason reaches the model, and edited arguments the worker", async () => {
    expect(lastResults((await answering([1], "n not today\r")).model.requests[1])[0]!.text).toContain(
      "not today",
    );
    expect((await answering([1], 'e {"id":true}\r', 'e {"id":7}\r')).arrivedIds()).toEqual([7]);
  });

  test("a grant can be listed and revoked", async () => {
    const p = await answering([1], "a\r");
    const [grant] = (await holdfast(p, "grants", "--json")).lines();
    expect(grant).toMatchObject({ tool: "a__write" });
    await holdfast(p, "grants", "revoke", grant.id);
    expect((await holdfast(p, "call", "a__write", "--trust")).status).toBe(3);
  });

  test("Ctrl-C at the question sends nothing", async () => {
    const { status, arrivals } = await answering([1], "\u0003");
    expect([status, arrivals()]).toEqual([1, []]);
  });
});

test("what matches nothing is reported before the first call, and by trust", async () => {
  const rules = [
    { tool: "a__prge", then: "deny" },
    { tool: "a__write", command: "rm", then: "deny" },
  ];
  const p = await makeProject({
    workers: ["a"],
    config: { rules, workers: { a: { effects: { a__read: "irreversible" } } } },
  });
  write(
    join(p.root, ".holdfast/guards/g.ts"),
    'export const meta = { guards: "a__wirte" }; export function check() {}',
  );
  write(join(p.root, ".mcp.json"), "{ broken");
  expect((await holdfast(p, "trust")).stderr).toContain(".mcp.json:1:");
  const { stderr } = await holdfast(p, "call", "a__read");
  expect(stderr).toMatch(
    /"a__read" matches no.*"a__prge" matches no.*only the tool "shell".*"a__wirte" matches no.*RUN/s,
  );
});

test("renaming or undoing in an older chat does not make it the latest", async () => {
  const p = await makeProject();
  p.model.reply([call("write_file", { path: "a.txt", content: "a" })], "One.", "Two.", "Three.");
  for (const words of [["run", "First"], ["run", "Second"], ["undo"], ["run", "--continue", "Third"]]) {
    expect((await holdfast(p, ...words)).status).toBe(0);
  }
  expect(JSON.stringify(p.model.requests.at(-1)!.messages)).toContain("Second");
});

test("a run that ends before its workers have started does not call their rules misspelt", async () => {
  const p = await makeProject({ workers: ["a"], config: { rules: [{ tool: "a__write", then: "deny" }] } });
  p.model.reply("Done.");
  await holdfast(p, "run", "Go", "--trust");
  const { status, stderr } = await holdfast(p, "run", "--continue", "--trust");
  expect(status).toBe(2);
  expect(stderr).not.toMatch(/matches no tool|still starting/);
});
