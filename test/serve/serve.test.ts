// `holdfast serve` as the MCP SDK's clients meet it, in the old protocol and the new.
import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { PNG } from "pngjs";
import { describe, expect, test } from "vitest";
import { ServedGate } from "../../src/app/served";
import { toMarkdown } from "../../src/app/transcript";
import { resultText } from "../../src/core/tool";
import { callsOf } from "../../src/core/view";
import { cli, cliArgs, holdfast } from "../support/cli";
import { parseLines, repository, write } from "../support/folders";
import { makeProject, type Project } from "../support/project";
import { connect, eras } from "../support/served";
import { openWindow, until } from "../support/workspace";

const refund = { order_id: "ord_8841", amount: 42, reason: "late" };
const code = (body: string) => ({
  code: `import { tools } from "holdfast"; export function run() { ${body} }`,
});

/** Another process's view of the holds. It starts no worker. */
function watchHolds(p: Project) {
  const { workspace } = openWindow(p, { acceptOnce: false });
  const { holds } = workspace;
  async function held(count = 1) {
    await until(() => holds.all().length === count);
    return holds.all();
  }
  return {
    workspace,
    held,
    approve: async (count = 1) => {
      for (const { id } of await held(count)) holds.answer(id, { kind: "approve" });
    },
  };
}

describe.each(eras)("in the %s protocol", (era) => {
  test("tools and results pass through, with no files, shell, model or secrets", async () => {
    const modern = {
      command: process.execPath,
      args: [join(repository, ".cache/workers/modern-worker.mjs"), "log"],
    };
    const rules = [{ tool: "modern__*", then: "allow" }];
    const p = await makeProject({ workers: ["a"], config: { workers: { modern }, rules } });
    // This keeps Claude Code from the worker itself, and must not keep it from the gate.
    write(join(p.root, ".claude/settings.json"), { permissions: { deny: ["mcp__a"] } });
    write(join(p.root, ".env"), "API_TOKEN=k8Jq2mZx71LpQw90Ty\n");
    write(
      join(p.root, ".holdfast/scripts/peek.ts"),
      `import { tools } from "holdfast"; export const meta = { tools: ["*"] };
       export const run = () => tools.read_file({ path: "log" });`,
    );
    const c = await connect(p, { era });
    const hints = Object.fromEntries(
      (await c.list()).map(({ name, annotations }) => [name, annotations.readOnlyHint]),
    );
    expect(Object.entries(hints).filter(([name]) => !name.startsWith("modern__"))).toEqual([
      ["run_code", false],
      ["script__peek", false],
      ["a__purge", false],
      ["a__read", true],
      ["a__write", false],
    ]);
    for (const [tool, args] of [
      ["shell", { command: "true" }],
      ["script__peek", {}],
      ["run_code", code('return tools.list_files({ pattern: "*" })')],
      ["run_code", code('return tools.ask_model({ prompt: "Hello", schema: { type: "object" } })')],
    ] as const)
      expect(await c.call(tool, args)).toMatchObject({
        isError: true,
        text: expect.stringContaining("may not be used"),
      });

    const data = PNG.sync.write(new PNG({ width: 2, height: 2 })).toString("base64");
    const image = { type: "image", mimeType: "image/png", data };
    const long = "word ".repeat(20_000);
    const resultFile = join(p.data, "result.json");
    const structuredContent = { token: "k8Jq2mZx71LpQw90Ty", long };
    write(resultFile, {
      content: [image, { type: "text", text: JSON.stringify(structuredContent) }],
      structuredContent,
    });
    const masked = { token: "***masked API_TOKEN***", long };
    const result = await c.call("a__read", { resultFile });
    expect(result.content).toEqual([image, { type: "text", text: JSON.stringify(masked) }]);
    expect(result.structuredContent).toEqual(masked);

    await c.call("modern__progress", {}, { onprogress: () => {} });
    expect(c.output.stdout).toMatch(/notifications\/progress.*"message":"[^"]*(50%|1 of 2)/);
    await c.call("modern__grow");
    await until(() => c.heard.listChanges === 1);
    expect((await c.list()).map(({ name }) => name)).toContain("modern__grown");

    expect((await c.call("a__write", { id: true })).text).toMatch(/^Not run:.*id/s);
    expect(p.arrivals()).toHaveLength(1);
    expect((await c.leave()).status).toBe(0);
  });

  test("only an explicit yes or no in a form answers a hold", async () => {
    const p = await makeProject({ workers: ["a"] });
    const forms: string[] = [];
    let response: () => unknown;
    const c = await connect(p, { era, onForm: (message) => (forms.push(message), response()) });
    const { approve } = watchHolds(p);
    const answer = (approve: unknown) => () => ({ action: "accept", content: { approve } });

    response = answer("yes");
    expect((await c.call("a__write", { id: 1 })).text).toBe("a write 1 #1");
    expect(forms).toEqual([expect.stringContaining('a__write {"id":1}')]);
    for (response of [answer("no"), () => ({ action: "decline" })])
      expect((await c.call("a__write", { id: 2 })).text).toContain("The user declined");

    for (const [id, unclear] of [{ action: "cancel" }, { action: "accept", content: {} }].entries()) {
      response = () => unclear;
      const shown = forms.length;
      const result = c.call("a__purge", { id });
      await until(() => forms.length > shown);
      await c.call("run_code", code("return 1"));
      expect(p.arrivals()).toHaveLength(1 + id);
      await approve();
      expect((await result).isError).toBeUndefined();
    }

    // A possible repeat is not approved along with the other rows.
    forms.length = 0;
    response = () => answer(forms.at(-1)!.includes("already run") ? "no" : "yes")();
    await c.call("run_code", code("for (const id of [7, 1, 8]) try { tools.a__write({ id }) } catch {}"));
    expect(forms).toEqual([expect.stringContaining("2 calls"), expect.stringContaining('{"id":1}')]);
    expect(p.arrivedIds()).toEqual([1, 0, 1, 7, 8]);
  });
});

test("a yes to a form that has outlasted the wait still counts, in the new protocol", async () => {
  const p = await makeProject({ workers: ["a"] });
  const { workspace } = watchHolds(p);
  const isParked = () => {
    workspace.chats.refresh();
    return [...workspace.chats.recent()].some(({ view }) => view.runs.flatMap(callsOf)[0]?.result);
  };
  const onForm = () => until(isParked).then(() => ({ action: "accept", content: { approve: "yes" } }));
  const c = await connect(p, { era: "new", flags: ["--wait", "0.5"], onForm });
  expect((await c.call("a__write", { id: 1 })).text).toBe("a write 1 #1");
});

test("a call that outlasts the wait keeps its question, its order and its answer across connections", async () => {
  const p = await makeProject({ workers: ["a"], config: { rules: [{ tool: "a__purge", then: "allow" }] } });
  const { workspace, held, approve } = watchHolds(p);
  const flags = ["--wait", "0.2"];
  const first = await connect(p, { flags });
  const [waiting, behind] = await Promise.all([
    first.call("a__write", { id: 1 }),
    first.call("a__purge", { id: 2 }),
  ]);
  expect(waiting).toMatchObject({
    isError: true,
    text: expect.stringMatching(/waiting.*Nothing was sent.*same arguments/),
  });
  expect(waiting.text).not.toMatch(/holdfast|review|editor/i);
  expect(behind.text).toContain("must not overtake");
  await first.call("a__write", { id: 1 });
  await approve(1);
  await first.call("a__read", { id: 0 });
  await first.leave();
  expect(p.arrivedIds()).toEqual([0]);

  const [other, second] = await Promise.all([
    connect(p, { flags, name: "Other" }),
    connect(p, { flags, era: "new" }),
  ]);
  expect((await other.call("a__write", { id: 1 })).text).toContain("waiting");
  expect((await second.call("a__write", { id: 1 })).text).toBe("a write 1 #1");
  expect((await second.call("a__write", { id: 1 })).text).toMatch(/^a write 1 #1\n.*already run/);
  expect((await second.call("a__write", { id: 1 })).text).toMatch(/waiting.*may repeat/);
  expect(p.arrivedIds()).toEqual([0, 1]);
  await held(2);
  expect((await workspace.chats.list()).map(({ title }) => title).sort()).toEqual([
    "Agent",
    "Agent",
    "Other",
  ]);
  expect(workspace.chats.latest()).toBeUndefined();
  const [newest] = await workspace.chats.list();
  expect(toMarkdown(workspace.chats.open(newest!.id).view)).toContain("## Another agent");
});

test("a write that has left is seen through, and its result is given once", async () => {
  const p = await makeProject({ workers: ["a"] });
  const flags = ["--wait", "0", "--approve", "*"];
  const [cancelled, abandoned] = [
    { id: 1, until: "one" },
    { id: 2, until: "two" },
  ];
  const [first, second, third] = await Promise.all([
    connect(p, { flags }),
    connect(p, { flags }),
    connect(p, { flags }),
  ]);
  const cancel = new AbortController();
  const call = first.call("a__write", cancelled, { signal: cancel.signal });
  await until(() => p.arrivals().length === 1);
  cancel.abort();
  await expect(call).rejects.toThrow();
  await first.call("run_code", code("return 1"));
  p.release("one");

  first.call("a__write", abandoned).catch(() => {});
  await until(() => p.arrivals().length === 2);
  const ended = first.leave();
  first.process.kill("SIGTERM");
  await until(() => first.output.stderr.includes("Waiting for"));
  const again = second.call("a__write", abandoned);
  p.release("two");
  expect((await ended).status).toBe(0);
  expect((await again).text).toMatch(/^a write 2 #2\n.*already run/);
  expect((await second.call("a__write", cancelled)).text).toMatch(/^a write 1 #1\n.*already run/);

  // From then on it is a repeat like any other of that client's, which no rule lets through.
  for (const args of [cancelled, abandoned])
    expect((await third.call("a__write", args)).text).toContain("waiting");
  expect(p.arrivedIds()).toEqual([1, 2]);
});

test("the example's refunds are one review, which lasts until the script is asked for again", async () => {
  const p = await makeProject({ desk: true });
  const script = ".holdfast/scripts/refund_late.ts";
  cpSync(join(repository, "example", script), join(p.root, script));
  const { held, approve } = watchHolds(p);
  const c = await connect(p, { flags: ["--wait", "0"] });
  expect((await c.list()).find(({ name }) => name === "orders__issue_refund").outputSchema).toMatchObject({
    required: ["refund_id", "order_id", "amount"],
  });
  expect((await c.call("script__refund_late", { days: 3 })).text).toContain("waiting");
  expect(new Set((await held(35)).map(({ batch }) => batch)).size).toBe(1);
  await approve(35);
  expect((await c.call("script__refund_late", { days: 3 })).text).toContain('"refunded":35');
  expect(p.refunds()).toHaveLength(35);
  expect((await c.call("orders__issue_refund", { ...refund, amount: "all" })).isError).toBe(true);
});

test("two sessions of one agent do not share out a script's answers", async () => {
  const p = await makeProject({ workers: ["a"] });
  const { workspace, approve } = watchHolds(p);
  const script = code('for (const id of [1, 2, 3]) tools.a__write({ id, until: "go" }); return "all";');
  const [first, second] = await Promise.all([
    connect(p, { flags: ["--wait", "0"] }),
    connect(p, { flags: ["--wait", "600"] }),
  ]);
  await first.call("run_code", script);
  await approve(3);
  const result = first.call("run_code", script);
  await until(() => p.arrivals().length === 1);
  second.call("run_code", script).catch(() => {});
  await until(() => {
    workspace.chats.refresh();
    const calls = [...workspace.chats.recent()].flatMap(({ view }) => view.runs.flatMap(callsOf));
    return calls.filter(({ nests }) => nests).length === 3;
  });
  p.release("go");
  expect((await result).text).toBe('"all"');
  // The other then runs it anew, so the writes that have ended are possible repeats.
  await until(() => workspace.holds.all().filter(({ repeats }) => repeats.length > 0).length >= 2);
  expect(p.arrivedIds()).toEqual([1, 2, 3]);
});

test("bad input gets an answer, and never reaches a worker", async () => {
  const p = await makeProject({ workers: ["a"] });
  const server = holdfast(p, "serve", "--trust", "--approve", "*");
  const call = (id: number, args: string, meta = "{}") =>
    `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":{"_meta":${meta},"name":"a__write","arguments":${args}}}\r\n`;
  server.child.stdin.write("not JSON\n");
  server.child.stdin.write(call(1, '{"id":9007199254740993}'));
  server.child.stdin.write(call(2, `{"id":${"[".repeat(5_000)}${"]".repeat(5_000)}}`));
  server.child.stdin.write(call(3, '{"id":3}', '{"nanoseconds":1798761600123456789}'));
  await until(() => server.output.stdout.split("\n").length > 3);
  server.child.stdin.end();
  const answers = parseLines((await server).stdout).map(({ result }) => result.content.at(-1).text);
  expect(answers).toEqual([
    expect.stringContaining("9007199254740993"),
    expect.stringContaining("nested"),
    "a write 3 #1",
  ]);
  expect(await holdfast(p, "serve", "--wait", "soon")).toMatchObject({ status: 2, stdout: "" });
  expect(await holdfast(p, "serve", "--workspace", "nowhere")).toMatchObject({ status: 2, stdout: "" });
});

test("calls keep their place behind the handshake, and a malformed or cancelled one is not sent", async () => {
  const p = await makeProject({ workers: ["a"] });
  const version = "io.modelcontextprotocol/protocolVersion";
  const offers = "io.modelcontextprotocol/clientCapabilities";
  const call = (id: unknown, params: object) => ({
    id,
    method: "tools/call",
    params: { name: "a__write", arguments: { id }, ...params },
  });
  async function converse(count: number, messages: object[]) {
    const server = holdfast(p, "serve", "--trust", "--approve", "*");
    server.child.stdin.write(
      messages.map((each) => `${JSON.stringify({ jsonrpc: "2.0", ...each })}\n`).join(""),
    );
    await until(() => server.output.stdout.split("\n").length > count);
    server.child.stdin.on("error", () => {}).write("x".repeat(10 * 2 ** 20 + 1));
    const { stdout, stderr } = await server;
    expect(stderr).toContain("more than 10 MB");
    return Object.fromEntries(parseLines(stdout).map(({ id, result, error }) => [id, error?.code ?? result]));
  }

  const clientInfo = { name: "Hasty", version: "1" };
  expect(
    await converse(5, [
      {
        id: 0,
        method: "initialize",
        params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo },
      },
      call(1, { name: 7 }),
      call(2, { arguments: [] }),
      call(3, { _meta: null }),
      call(4, {}),
      { method: "notifications/cancelled", params: { requestId: 4 } },
      call(5, {}),
    ]),
  ).toEqual({
    0: expect.anything(),
    1: -32602,
    2: -32602,
    3: -32602,
    5: { content: [{ type: "text", text: "a write 5 #1" }] },
  });
  expect(await watchHolds(p).workspace.chats.list()).toMatchObject([
    { title: expect.stringContaining("Hasty") },
  ]);

  // The new protocol needs no handshake.
  expect(
    await converse(3, [
      call(6, { _meta: { [version]: "2099-01-01", [offers]: {} } }),
      call(7, { _meta: { [version]: "2026-07-28" } }),
      call(8, { _meta: { [version]: "2026-07-28", [offers]: {} } }),
    ]),
  ).toMatchObject({ 6: -32022, 7: -32602, 8: { resultType: "complete" } });
  expect(p.arrivals()).toHaveLength(2);
});

test("cancelling a call does not put a client with no handshake into the old protocol", async () => {
  const p = await makeProject({ workers: ["a"] });
  const server = holdfast(p, "serve", "--trust");
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  const read = { method: "tools/call", params: { name: "a__read", arguments: { id: 1 }, _meta } };
  for (const message of [
    { id: 0, method: "server/discover", params: { _meta } },
    { id: 1, ...read },
    { method: "notifications/cancelled", params: { requestId: 1 } },
    { id: 2, ...read },
    { id: 3, method: "tools/list", params: { _meta } },
  ])
    server.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  await until(() => [2, 3].every((id) => server.output.stdout.includes(`"id":${id}`)));
  server.child.stdin.end();
  const answers = parseLines((await server).stdout).filter(({ id }) => id > 1);
  expect(answers.map(({ result }) => result.resultType)).toEqual(["complete", "complete"]);
});

test("a connection keeps no ended call in memory, and its chat on disk has them all", async () => {
  const p = await makeProject({ workers: ["a"] });
  const { workspace, ready } = openWindow(p);
  await ready();
  const gate = new ServedGate(workspace);
  const { run } = await gate.open("Agent");
  const call = async (id: string, tool: string, args: Record<string, unknown>) =>
    resultText(await gate.call({ id, batch: id, tool, args }, run, run.signal));
  expect(
    await Promise.all([
      call("one", "a__read", { id: 1 }),
      call("two", "run_code", code("return tools.a__read({ id: 2 })")),
    ]),
  ).toEqual([expect.stringContaining("a read 1"), expect.stringContaining("a read 2")]);
  expect(run.view.items).toEqual([]);
  await gate.close();
  const stored = watchHolds(p).workspace.chats.open(run.chat);
  expect(callsOf(stored.view.runs[0]!).map(({ result }) => result?.outcome)).toEqual(Array(3).fill("done"));
});

test("Holdfast never becomes its own worker, but may be another workspace's", async () => {
  const [p, far] = [await makeProject(), await makeProject({ workers: ["a"] })];
  const started = join(p.data, "started");
  const serve = (...more: string[]) => ({
    command: process.execPath,
    args: [...cliArgs, "serve", "--trust", ...more],
  });
  write(
    join(p.root, "wrapper.cjs"),
    `process.argv.push("serve", "--trust"); require(${JSON.stringify(cli)});`,
  );
  write(join(p.root, "bin/holdfast.js"), `require("node:fs").writeFileSync(${JSON.stringify(started)}, "")`);
  write(join(p.root, ".mcp.json"), {
    mcpServers: {
      plain: { command: "holdfast", args: ["serve"] },
      launched: {
        command: process.execPath,
        args: ["bin/holdfast.js", "serve", `--workspace=${p.root}/bin`],
      },
      wrapped: { command: process.execPath, args: ["wrapper.cjs"] },
      far: serve("--workspace", far.root),
    },
  });
  const { workspace, ready, call } = openWindow(p);
  await ready();
  expect(workspace.workers.statuses().map(({ name, lastError }) => [name, lastError])).toEqual([
    ["far", undefined],
    ["wrapped", expect.stringContaining("cannot serve itself")],
  ]);
  expect(existsSync(started)).toBe(false);
  expect((await call("far__a__read", { id: 1 })).content).toEqual([{ type: "text", text: "a read 1 #1" }]);
});
