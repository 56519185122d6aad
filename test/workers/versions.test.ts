// Workers that speak only MCP 2026-07-28, and how they are told from older ones.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { describe, expect, it, onTestFinished } from "vitest";
import * as z from "zod";
import type { QuestionAnswer } from "../../src/core/worker";
import { modernWorker } from "../fixtures/modern-worker.mjs";
import { startProtected } from "../fixtures/protected-worker";
import { answerTo, startRemote } from "../fixtures/remote-worker";
import { holdfast } from "../support/cli";
import { makeFolder, readLines, repository, write } from "../support/folders";
import { makeProject } from "../support/project";
import { openWorkspace, until } from "../support/workspace";
import { openBridge, scripted, spec, tool } from "./support";

type Remote = Awaited<ReturnType<typeof startRemote>>;
const yes: QuestionAnswer = { action: "accept", content: { sure: true } };
const json = { "content-type": "application/json" };

function mount(remote: Remote, factory: () => any, legacy: "reject" | "stateless" = "reject") {
  const handler = createMcpHandler(factory, { legacy });
  remote.serve = ({ request, response, message }) => toNodeHandler(handler)(request, response, message);
  onTestFinished(() => remote.close());
  return handler;
}

async function overHttp(given?: Remote, legacy?: "stateless") {
  const remote = given ?? (await startRemote());
  const runs: any[] = [];
  const factory = modernWorker(
    (run: object) => runs.push(run),
    () => handler.notify.toolsChanged(),
  );
  const handler = mount(remote, factory, legacy);
  return { entry: { url: remote.url }, runs: () => runs, remote };
}

async function overStdio() {
  const log = join(makeFolder(), "log");
  const args = [join(repository, ".cache/workers/modern-worker.mjs"), log];
  return { entry: { command: process.execPath, args }, runs: () => readLines(log) };
}

describe.each([
  ["stdio", overStdio],
  ["HTTP", () => overHttp()],
])("over %s", (_transport, start) => {
  it("calls, reports progress and logs, hears of new tools, and cancels", async () => {
    const { entry, runs } = await start();
    const { bridge, call, events, names } = await openBridge([spec("w", entry)]);
    expect(await call("w__write", { n: 1 })).toMatchObject({ outcome: "done", text: '{"n":1}' });
    await call("w__progress");
    expect(events).toMatchObject([{ type: "call-progress", text: "1 of 2" }]);
    expect(bridge.log("w")).toContain("halfway");
    await call("w__grow");
    await until(() => names().includes("w__grown"));
    const stop = new AbortController();
    const hanging = call("w__hang", {}, { signal: stop.signal });
    await until(() => runs().at(-1).name === "hang");
    stop.abort();
    expect((await hanging).outcome).toBe("unknown");
    await until(() => runs().at(-1).name === "cancelled");
    const ran = ["write", "progress", "grow", "hang", "cancelled"];
    expect(runs().map(({ name }) => name)).toEqual("url" in entry ? ran : ["started", ...ran]);
  });

  it("goes on from a round only when all of it is answered", async () => {
    const { entry, runs } = await start();
    let reply: (signal: AbortSignal) => Promise<QuestionAnswer>;
    const root = makeFolder();
    const { call } = await openBridge([spec("w", entry)], { root, elicit: (_, signal) => reply(signal) });
    const stop = new AbortController();
    for (const [name, answer, outcome, text, rounds] of [
      ["ask", async () => yes, "done", JSON.stringify([pathToFileURL(root), yes]), 3],
      ["ask", async () => ({ action: "decline" }), "done", "decline", 3],
      ["ask", async () => ({ action: "cancel" }), "unknown", "not answered", 2],
      ["nag", async () => yes, "unknown", "after 10 rounds", 11],
      ["ask", async () => (stop.abort(), yes), "unknown", "stopped", 2],
    ] as const) {
      reply = answer;
      const before = runs().length;
      const result = await call(`w__${name}`, {}, { signal: stop.signal });
      expect(result).toMatchObject({ outcome, text: expect.stringContaining(text) });
      expect(runs().length - before).toBe(rounds);
    }
  });
});

it("records a call's rounds as one entry, which a question left open does not finish", async () => {
  const { entry, runs } = await overHttp();
  let isThere = true;
  const elicit = () => (isThere ? Promise.resolve(yes) : new Promise<never>(() => {}));
  const config = { workers: { w: entry, hasty: { ...entry, timeoutSeconds: 1 } } };
  const window = await openWorkspace({ config }, { approve: ["*"], elicit });
  await window.ready();
  await window.call("w__ask");
  expect(runs().map(({ key }) => key)).toEqual(Array(3).fill(expect.any(String)));
  expect(new Set(runs().map(({ key }) => key)).size).toBe(1);
  isThere = false;
  await window.call("hasty__ask");
  expect(window.ledger.entries()).toMatchObject([
    { tool: "w__ask", outcome: "done" },
    { tool: "hasty__ask", outcome: "unknown" },
  ]);
});

it("works from the built command line, which exits though a subscription is open", async () => {
  const [near, far] = [await overStdio(), await overHttp()];
  const project = await makeProject({ config: { workers: { near: near.entry, far: far.entry } } });
  const { status, stdout } = await holdfast(project, "workers", "--trust");
  expect([status, stdout]).toEqual([0, expect.stringContaining("2 workers, 12 tools")]);
});

it("is never done when nobody can be asked, or when the answers cannot be delivered", async () => {
  const { entry, remote } = await overHttp();
  const { call } = await openBridge([spec("w", entry)], { root: makeFolder() });
  expect((await call("w__ask")).outcome).toBe("failed");
  remote.before = ({ message, response }) => message.params?.inputResponses && response.writeHead(401).end();
  expect((await call("w__ask")).outcome).toBe("unknown");
  expect(remote.arrivals()).toHaveLength(4);
});

it("repeats marked arguments in headers, and does not call again when the marks have changed", async () => {
  const remote = await startRemote();
  let header = "Region";
  mount(remote, () => {
    const server = new McpServer({ name: "routed", version: "1" });
    const inputSchema = z.object({ region: z.string().meta({ "x-mcp-header": header }) });
    server.registerTool("write", { inputSchema }, () => ({ content: [] }));
    return server;
  });
  const { call, find } = await openBridge([spec("w", { url: remote.url })]);
  for (const region of ["eu", " größe\r\n", "", "=?base64?ZXU=?="])
    expect((await call("w__write", { region })).outcome).toBe("done");
  header = "Zone";
  expect((await call("w__write", { region: "eu" })).text).toContain("-32020");
  await until(() => JSON.stringify(find("w__write").inputSchema).includes("Zone"));
  expect(remote.arrivals()).toHaveLength(5);
  expect((await call("w__write", { region: "eu" })).outcome).toBe("done");
});

it("signs in, and renews a token without sending the refused write again", async () => {
  const { remote, oauth } = await startProtected();
  const { entry, runs } = await overHttp(remote);
  const stored = new Map<string, string>();
  const secrets = {
    get: async (key: string) => stored.get(key),
    store: async (key: string, value: string) => void stored.set(key, value),
    delete: async (key: string) => void stored.delete(key),
  };
  const { bridge, call, status } = await openBridge([spec("w", entry)], { secrets, openUrl: fetch });
  expect(status().remedy).toBe("sign-in");
  await bridge.signIn("w");
  oauth.accessToken = "";
  expect([(await call("w__write")).outcome, (await call("w__write")).outcome]).toEqual(["not-run", "done"]);
  expect([remote.arrivals().length, runs().length]).toEqual([2, 1]);
});

it("listens again after a break, and catches up, at a server that speaks both versions", async () => {
  const { entry, remote } = await overHttp(undefined, "stateless");
  const { call, names } = await openBridge([spec("w", entry)]);
  remote.arrivals("subscriptions/listen")[0]!.response.destroy();
  await call("w__grow");
  await until(() => names().includes("w__grown"));
  expect(remote.arrivals().map(({ request }) => request.headers["mcp-method"])).toEqual(["tools/call"]);
});

it("takes malformed answers as it does from older workers", async () => {
  const { entry, remote } = await overHttp();
  const results: Record<string, object> = {
    "server/discover": { supportedVersions: ["2026-07-28"], capabilities: { tools: true } },
    "tools/list": { tools: [tool("good"), { name: "bad", inputSchema: 7 }] },
    "tools/call": { content: "ok", _meta: 7 },
  };
  remote.before = ({ message, response }) =>
    message.method !== "initialize" &&
    response.writeHead(200, json).end(answerTo(message, results[message.method]));
  const { call, names } = await openBridge([spec("w", entry)]);
  expect(names()).toEqual(["w__good"]);
  expect(await call("w__good")).toMatchObject({ outcome: "done", text: "ok" });
});

it("starts an older worker once, even one that exits on an unknown method, and gives it no second round", async () => {
  const actions = { t: { result: { resultType: "input_required", requestState: "s" } } };
  const worker = scripted({ tools: [tool("t")], actions, exitOnUnknown: true });
  const { call } = await openBridge([spec("w", worker.entry)]);
  expect((await call("w__t")).outcome).toBe("unknown");
  expect([worker.starts().length, worker.arrivals().length]).toEqual([1, 1]);
});

/** An older server that keeps no session. */
function sessionless(remote: Remote, protocolVersion: string) {
  const results: Record<string, object> = {
    initialize: { protocolVersion, capabilities: { tools: {} } },
    "tools/list": { tools: [tool("write")] },
  };
  remote.serve = ({ message, response }) =>
    message.id === undefined
      ? response.writeHead(message.method ? 202 : 405).end()
      : response.writeHead(200, json).end(answerTo(message, results[message.method]));
}

it.each([400, 401, 500, "reset"] as const)(
  "reaches an older server that meets discovery with %s",
  async (fault) => {
    const remote = await startRemote();
    onTestFinished(() => remote.close());
    sessionless(remote, "2025-11-25");
    remote.before = ({ message, response }) =>
      message.method === "server/discover" &&
      (fault === "reset" ? response.destroy() : response.writeHead(fault).end());
    const { call } = await openBridge([spec("w", { url: remote.url })]);
    expect((await call("w__write")).outcome).toBe("done");
    expect(remote.arrivals("initialize")).toHaveLength(1);
  },
);

it.each([
  ["keeps sessions", undefined, 0],
  ["speaks an early version", "2025-03-26", 0],
  ["may speak both", "2025-11-25", 1],
])("spares a server that breaks on discovery and %s", async (_kind, version, discoveries) => {
  const remote = await startRemote();
  onTestFinished(() => remote.close());
  if (version) sessionless(remote, version);
  let isBroken = false;
  remote.before = ({ message, response }) => {
    // It is started again once it has dropped one more request.
    const drops = isBroken || message.method === "server/discover";
    if (message.id !== undefined) isBroken = message.method === "server/discover";
    return drops && response.destroy();
  };
  const { call, status } = await openBridge([spec("w", { url: remote.url })]);
  await until(() => status().state === "connected");
  expect((await call("w__write")).outcome).toBe("done");
  expect(remote.arrivals("server/discover")).toHaveLength(discoveries);
});

it("starts afresh when a server goes back to an older release", async () => {
  const { entry, remote } = await overHttp();
  const { find, context } = await openBridge([spec("w", entry)]);
  const held = find("w__write");
  remote.serve = undefined;
  remote.before = ({ request, response }) =>
    request.headers["mcp-method"] && response.writeHead(400).end("No valid session ID provided");
  for (const outcome of ["unknown", "done"]) expect((await held.run({}, context())).outcome).toBe(outcome);
  expect(remote.arrivals()).toHaveLength(2);
});

it.each([
  [
    "leaves out the result's type",
    { result: { inputRequests: { q: { method: "sampling/createMessage" } } } },
  ],
  ["has forgotten its question", { error: { code: -32602, message: "Invalid or expired requestState" } }],
])("leaves a call open when the server %s", async (_fault, answer) => {
  const { entry, remote } = await overHttp();
  const { call } = await openBridge([spec("w", entry)], { root: makeFolder() });
  remote.before = ({ message: { id, params }, response }) =>
    params?.requestState &&
    response.writeHead(200, json).end(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
  expect((await call("w__ask")).outcome).toBe("unknown");
  expect(remote.arrivals()).toHaveLength(2);
});

it("gives a file server the workspace's folders, unless it was started with its own", async () => {
  const [root, second, own] = [makeFolder(), makeFolder(), makeFolder()];
  const server = join(repository, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
  const start = (name: string, ...args: string[]) =>
    spec(name, { command: process.execPath, args: [server, ...args] });
  const editor = { folders: () => [root, second] };
  write(join(own, "index.js"), `import(${JSON.stringify(pathToFileURL(server))});`);
  const byFolder = spec("byFolder", { command: process.execPath, args: [own] });
  const { call } = await openBridge([start("open"), start("bound", own), byFolder], { root, editor });
  const allowed = async (name: string) =>
    (await call(`${name}__list_allowed_directories`)).text.split("\n").slice(1);
  for (const name of ["open", "byFolder"])
    await expect.poll(() => allowed(name), { timeout: 20_000 }).toEqual([root, second]);
  expect(await allowed("bound")).toEqual([own]);
});
