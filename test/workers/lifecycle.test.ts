import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { script, writeFiles } from "../scripts/support";
import { filesUnder, makeFolder, write } from "../support/folders";
import { call } from "../support/model-server";
import { makeProject } from "../support/project";
import { openWindow, openWorkspace, until } from "../support/workspace";
import { isRunning, makeBridge, never, openBridge, read, scripted, spec, tool } from "./support";

it("stops waiting for a worker that never starts, once for all runs", async () => {
  const patience = new AbortController();
  const timeout = vi.spyOn(AbortSignal, "timeout").mockReturnValueOnce(patience.signal);
  onTestFinished(() => timeout.mockRestore());
  const [hung, healthy] = [scripted({ silent: true }), scripted({ tools: [read("t")] })];
  const { bridge, status, call: run } = makeBridge([spec("hung", hung.entry), spec("ok", healthy.entry)]);
  expect(timeout.mock.calls[0]).toEqual([15_000]);
  let isReady = false;
  const ready = bridge.ready(never).then(() => (isReady = true));
  await until(() => status("ok").state === "connected" && hung.arrivals("initialize").length);
  expect((await run("ok__t")).outcome).toBe("done");
  await bridge.ready(AbortSignal.abort());
  expect(isReady).toBe(false);

  patience.abort();
  await ready;
  timeout.mockReturnValue(never);
  await bridge.ready(never);
  expect(status("hung").state).toBe("starting");
  await bridge.close();
  await until(() => !isRunning(hung.starts()[0].pid));
});

it("has a call by hand or a script wait for the slow workers that it or its guards need, and for no others", async () => {
  const project = await makeProject();
  const { command, args } = project.countingWorker("slow");
  const go = join(project.data, "go");
  const stall = `import { existsSync } from "node:fs";
    while (!existsSync(${JSON.stringify(go)})) await new Promise((wake) => setTimeout(wake, 10));`;
  const slow = { command, args: ["--import", `data:text/javascript,${encodeURIComponent(stall)}`, ...args] };
  project.configure({ workers: { slow, hung: scripted({ silent: true }).entry } });
  writeFiles(project, {
    "scripts/main.ts": script("tools.slow__read({ id: 2 });", { tools: ["slow__*"] }),
    "guards/reading.ts": `import { tools } from "holdfast";
      export const meta = { guards: "write_file", tools: ["slow__read"] };
      export function check() { tools.slow__read({ id: 3 }); }`,
  });
  // The time for which every run waits is over at once.
  const real = AbortSignal.timeout.bind(AbortSignal);
  const timeout = vi
    .spyOn(AbortSignal, "timeout")
    .mockImplementation((ms) => (ms === 15_000 ? AbortSignal.abort() : real(ms)));
  onTestFinished(() => timeout.mockRestore());
  const t = openWindow(project);
  const { chats } = t.workspace;

  const waiting = [
    t.call("slow__read", { id: 1 }, chats.create()),
    t.call("script__main", {}, chats.create()),
    t.call("write_file", { path: "guarded.txt", content: "" }, chats.create()),
  ];
  expect((await t.call("list_files")).outcome).toBe("done");
  project.release("go");
  expect((await Promise.all(waiting)).map(({ outcome }) => outcome)).toEqual(["done", "done", "done"]);
  expect(t.workspace.startingWorkers()).toEqual(["hung"]);

  const stopped = t.workspace.call(t.chat, "hung__read", {});
  t.chat.stop();
  expect((await stopped).ending?.status).toBe("stopped");
});

it("cancels a call at its deadline or when stopped, and says that the outcome is unknown", async () => {
  const worker = scripted({ tools: [tool("hang"), read("t")], actions: { hang: { hang: true } } });
  const { bridge, call: run } = await openBridge([spec("w", worker.entry)]);
  expect((await run("w__hang", {}, { signal: AbortSignal.abort() })).outcome).toBe("not-run");
  const stop = new AbortController();
  const stopped = run("w__hang", {}, { signal: stop.signal, idempotencyKey: "key-1" });
  await until(() => worker.arrivals().length);
  stop.abort();
  expect(await stopped).toMatchObject({ outcome: "unknown", text: expect.stringContaining("stopped") });
  expect((await run("w__t")).outcome).toBe("done");

  bridge.configure([spec("w", worker.entry, { timeoutSeconds: 0.2 })]);
  expect(await run("w__hang")).toMatchObject({ outcome: "unknown", timedOut: true });
  await until(() => worker.arrivals("notifications/cancelled").length === 2);
  const hangs = worker.arrivals().filter(({ params }) => params.name === "hang");
  expect(worker.arrivals("notifications/cancelled").map(({ params }) => params.requestId)).toEqual(
    hangs.map(({ id }) => id),
  );
  expect(hangs[0].params._meta["holdfast/idempotencyKey"]).toBe("key-1");
});

it("logs and skips stray output, and forgives stray members", async () => {
  const worker = scripted({
    tools: [read("t")],
    noise: 'warming up\n{"lvl":30}\r\n\n',
    extraMembers: { error: null, took: 3 },
  });
  const { bridge, call: run } = await openBridge([spec("w", worker.entry)]);
  expect([(await run("w__t")).outcome, (await run("w__t")).outcome]).toEqual(["done", "done"]);
  expect(bridge.log("w")).toMatch(/warming up\n.*\{"lvl":30\}/);
  expect(worker.starts()).toHaveLength(1);
});

it("reports a crash during a write as unknown, restarts the worker and never sends the write again", async () => {
  const worker = scripted({ tools: [tool("add_row"), read("t")], actions: { add_row: { exit: 1 } } });
  const window = await openWorkspace({ config: { workers: { w: worker.entry } } }, { approve: ["*"] });
  expect(await window.call("w__add_row", { v: 1 })).toMatchObject({ outcome: "unknown" });
  expect(await window.call("w__t")).toMatchObject({ outcome: "done" });
  expect(worker.arrivals().map(({ params }) => params.name)).toEqual(["add_row", "t"]);
  expect(window.workspace.workers.statuses()).toMatchObject([
    { state: "connected", crashes: 1, lastError: expect.stringContaining("code 1") },
  ]);
  await window.expectUsable();
});

it.skipIf(process.platform === "win32")(
  "gives up on a worker that closes its output and lives on",
  async () => {
    const worker = scripted({ tools: [tool("t")], actions: { t: { closeOutput: true } } });
    const { call: run } = await openBridge([spec("w", worker.entry)]);
    expect(await run("w__t")).toMatchObject({
      outcome: "unknown",
      text: expect.stringContaining("closed its output"),
    });
    await until(() => !isRunning(worker.starts()[0].pid));
  },
);

it("takes an error as the tool's answer, unless a gateway is passing on its own time-out", async () => {
  const errors = {
    bad: { code: -32000, message: "No such order" },
    slow: { code: -32001, message: "Request timed out" },
  };
  const { call: run } = await openBridge([
    spec("w", scripted({ tools: [tool("bad"), tool("slow")], errors }).entry),
  ]);
  expect(await run("w__bad")).toMatchObject({
    outcome: "failed",
    text: expect.stringContaining("No such order"),
  });
  expect((await run("w__slow")).outcome).toBe("unknown");
});

it("shows why a worker cannot start, and retries at growing intervals until it can", async () => {
  const worker = scripted({ stderr: "Error: no database\n    at main", exit: 3 });
  const { status } = await openBridge([spec("w", worker.entry)]);
  expect(status()).toMatchObject({ state: "down", reason: expect.stringMatching(/code 3.*no database/) });
  await until(() => worker.starts().length >= 2);
  worker.rewrite({ tools: [read("t")] });
  await until(() => status().state === "connected");
});

it("masks secrets that reach the worker by another way than its variables", async () => {
  const { entry } = scripted({ stderr: "Error: sesame-1 sesame-2 sesame-3", exit: 1 });
  const args = [...entry.args, "--token", "sesame-2", "postgres://me:sesame-3@db/shop"];
  const { bridge, status } = await openBridge([spec("w", { ...entry, args }, { secrets: ["sesame-1"] })]);
  expect(status().reason).toContain("Error: ***masked secret*** ***masked token*** ***masked password***");
  expect(bridge.log("w")).not.toContain("sesame");
});

it.each([
  ['"error":{"code":-32022,"message":"Unsupported"}', "newer version of MCP"],
  ['"result":{"protocolVersion":"2099-01-01"}', "newer version of MCP"],
  ['"result":{"protocolVersion":"1.0"}', "not supported: 1.0"],
])("explains a handshake that is answered with %s", async (initialize, reason) => {
  const { status } = await openBridge([spec("w", scripted({ raw: { initialize } }).entry)]);
  expect(status()).toMatchObject({ state: "down", reason: expect.stringContaining(reason) });
});

it("restarts and disables on request, and remembers what is disabled", async () => {
  const worker = scripted({ tools: [read("t")] });
  const first = await openBridge([spec("w", worker.entry)]);
  first.bridge.restart("w");
  await first.bridge.ready(never);
  expect(worker.starts().map(({ pid }) => isRunning(pid))).toEqual([false, true]);
  const stale = first.find("w__t");
  await first.bridge.setDisabled("w", true);
  expect((await stale.run({}, first.context())).outcome).toBe("not-run");
  await until(() => !isRunning(worker.starts()[1].pid));

  const { bridge, status, names } = await openBridge([spec("w", worker.entry)], { folder: first.folder });
  expect(status()).toMatchObject({ state: "down", remedy: "enable" });
  expect(worker.starts()).toHaveLength(2);
  await bridge.setDisabled("w", false);
  await bridge.ready(never);
  expect(names()).toEqual(["w__t"]);
  expect(() => bridge.restart("other")).toThrow('no worker "other"');
});

it("passes on the first and the latest of a flood of progress, and keeps only the end of a long log", async () => {
  const worker = scripted({
    tools: [read("t")],
    actions: { t: { progress: 500, logLines: 3000, hang: true } },
  });
  const { bridge, events, call: run } = await openBridge([spec("w", worker.entry)]);
  void run("w__t");
  await until(() => JSON.stringify(events).includes("500 of 500") && bridge.log("w").includes("line 3000"));
  expect(events[0]).toEqual({ type: "call-progress", call: "call", text: "Copying (1 of 500)" });
  expect(events.length).toBeLessThan(60);
  expect(bridge.log("w").split("\n")).toHaveLength(1000);
});

it("gives a worker only the basics and its own variables, and keeps their values out of logs and files", async () => {
  const errors = { t: { code: -32603, message: "Bad token canary-two" } };
  const worker = scripted({ tools: [read("t")], stderr: "Using canary-two", errors });
  const window = await openWorkspace({
    config: { workers: { w: { ...worker.entry, env: { CRM_TOKEN: "canary-two" } } } },
  });
  expect(await window.steps([call("w__t")])).toMatchObject([
    { text: expect.stringContaining("Bad token ***") },
  ]);
  const [{ env, argv }] = worker.starts();
  expect(env).toMatchObject({ CRM_TOKEN: "canary-two", HOME: window.home });
  expect(JSON.stringify(env)).not.toContain(window.model.key);
  expect(argv.join()).not.toContain("canary");
  await until(() => window.workspace.workers.log("w").includes("Using ***"));
  const stored = filesUnder(window.state()).map((file) => readFileSync(file, "utf8"));
  expect(stored.join()).not.toContain("canary-two");
});

describe.skipIf(process.platform === "win32")("finding a command", () => {
  function makeMachine() {
    const home = makeFolder();
    const program = (path: string, body: string) => {
      write(join(home, path), `#!/bin/sh\n${body}\n`);
      chmodSync(join(home, path), 0o755);
    };
    program("Node Tools/launcher", `exec "${process.execPath}" "$@"`);
    program("shell", 'echo Welcome; PATH="$HOME/Node Tools:$PATH"; shift 2; exec /bin/sh "$@"');
    return { HOME: home, SHELL: join(home, "shell"), PATH: join(home, "bin") };
  }

  it("looks on the login shell's PATH, and hands that PATH on", async () => {
    const worker = scripted({ tools: [read("t")] });
    const { names } = await openBridge([spec("w", { ...worker.entry, command: "launcher" })], {
      env: makeMachine(),
    });
    expect(names()).toEqual(["w__t"]);
    expect(worker.starts()[0].env.PATH).toContain("Node Tools");
  });

  it("names a missing command and the PATH that it tried", async () => {
    const { status } = await openBridge([spec("w", { command: "absent" })], { env: makeMachine() });
    expect(status()).toMatchObject({
      state: "down",
      reason: expect.stringMatching(/"absent".*Node Tools.*bin/),
    });
  });
});
