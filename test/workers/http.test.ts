import { once } from "node:events";
import { createServer } from "node:http";
import { connect, type AddressInfo } from "node:net";
import { pipeline } from "node:stream";
import { describe, expect, it, onTestFinished } from "vitest";
import { answerTo, eventStream, startRemote, type Exchange } from "../fixtures/remote-worker";
import { openWorkspace, until } from "../support/workspace";
import { openBridge, spec } from "./support";

async function serve() {
  const remote = await startRemote();
  onTestFinished(() => remote.close());
  return remote;
}

async function open(transport: "http" | "sse" = "http") {
  const remote = await serve();
  const entry = transport === "sse" ? { url: `${remote.origin}/sse`, transport } : { url: remote.url };
  return { remote, ...(await openBridge([spec("w", entry)])) };
}

const status =
  (code: number, headers = {}) =>
  ({ response }: Exchange) =>
    response.writeHead(code, headers).end();
const redirect = (code: number) => (exchange: Exchange) =>
  status(code, { location: exchange.request.url })(exchange);

describe.each(["http", "sse"] as const)("over %s", (transport) => {
  it.each<[string, (exchange: Exchange) => unknown, string, number]>([
    ["401", status(401, { "www-authenticate": "Bearer realm=x" }), "not-run", 2],
    ["an expired session", status(404), "not-run", 2],
    ["403 for scope", status(403, { "www-authenticate": 'Bearer error="insufficient_scope"' }), "unknown", 1],
    ["307", redirect(307), "unknown", 1],
    ["308", redirect(308), "unknown", 1],
    ["400", status(400), "unknown", 1],
    ["421", status(421), "unknown", 1],
    ["500", status(500), "unknown", 1],
    ["a reset socket", ({ response }) => response.destroy(), "unknown", 1],
  ])("sends a write once when it meets %s", async (_name, fault, outcome, readArrivals) => {
    const { remote, find, context } = await open(transport);
    const [read, write] = [find("w__read"), find("w__write")];
    remote.onCall = fault;
    expect((await write.run({}, context())).outcome).toBe(outcome);
    expect(remote.arrivals()).toHaveLength(1);
    expect((await read.run({}, context({ assessment: { effect: "read" } }))).outcome).toBe(outcome);
    remote.onCall = undefined;
    expect((await write.run({}, context())).outcome).toBe("done");
    expect(remote.arrivals()).toHaveLength(2 + readArrivals);
  });
});

it.each<[string, (exchange: Exchange) => unknown]>([
  ["ends cleanly", ({ response }) => response.writeHead(200, eventStream).end(": bye\n\n")],
  [
    "is cut",
    ({ response }) => response.writeHead(200, eventStream).write(": hi\n\n", () => response.destroy()),
  ],
  [
    "cannot be resumed",
    ({ response }) => response.writeHead(200, eventStream).end("id: 1\nretry: 1\ndata:\n\n"),
  ],
  [
    "is not JSON",
    ({ response }) => response.writeHead(200, { "content-type": "application/json" }).end("<html>"),
  ],
  [
    "is over 64 MB",
    ({ response }) => response.writeHead(200, eventStream).end(`data: ${"x".repeat(65 * 2 ** 20)}`),
  ],
])("does not wait for the deadline when a response %s", async (_name, fault) => {
  const { remote, call } = await open();
  remote.onCall = fault;
  const result = await call("w__write");
  expect([result.outcome, result.timedOut]).toEqual(["unknown", undefined]);
  expect(remote.arrivals()).toHaveLength(1);
});

it("fetches the rest of a broken response without calling again", async () => {
  const { remote, call } = await open();
  remote.onCall = ({ response }) => response.writeHead(200, eventStream).end("id: e1\nretry: 300\ndata:\n\n");
  remote.before = ({ request, response }) =>
    request.headers["last-event-id"] === "e1" &&
    response.writeHead(200, eventStream).end(`id: e2\ndata: ${answerTo(remote.arrivals()[0]!.message)}\n\n`);
  expect(await call("w__write")).toMatchObject({ outcome: "done", text: "ok" });
  expect(remote.arrivals()).toHaveLength(1);
});

it("takes a large answer on an event stream whole", async () => {
  const { remote, call } = await open();
  const content = [{ type: "text", text: "x".repeat(40 * 2 ** 20) }];
  remote.onCall = ({ response, message }) =>
    response.writeHead(200, eventStream).end(`data: ${answerTo(message, { content })}\n\n`);
  expect((await call("w__read")).text.length).toBe(40 * 2 ** 20);
});

it("starts a new session after a restart: a refused read goes again, a refused write does not", async () => {
  const remote = await serve();
  const workers = { w: { url: remote.url, headers: { "x-team": "support" } } };
  const window = await openWorkspace({ config: { workers } }, { approve: ["*"] });
  await window.ready();
  remote.sessions.clear();
  expect((await window.call("w__read")).outcome).toBe("done");
  remote.sessions.clear();
  expect((await window.call("w__write")).outcome).toBe("not-run");
  expect((await window.call("w__write")).outcome).toBe("done");
  expect(remote.arrivals().map(({ message }) => message.params.name)).toEqual([
    "read",
    "read",
    "write",
    "write",
  ]);
  expect(remote.arrivals("initialize").map(({ request }) => request.headers["mcp-session-id"])).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
  expect(remote.arrivals("tools/list")).toHaveLength(3);
  expect(remote.arrivals().at(-1)!.request.headers["x-team"]).toBe("support");
  await window.expectUsable();
});

it("lets a call in flight finish when its neighbour's session has expired", async () => {
  const { remote, call } = await open();
  remote.onCall = () => {};
  const slow = call("w__write");
  const { response, message } = await until(() => remote.arrivals()[0]);
  remote.onCall = undefined;
  remote.sessions.clear();
  expect((await call("w__read")).outcome).toBe("done");
  response.writeHead(200, { "content-type": "application/json" }).end(answerTo(message));
  expect((await slow).outcome).toBe("done");
});

it("says not-run when it cannot connect, and comes back with the server", async () => {
  const remote = await serve();
  // With no connection kept open, the next call has to make one.
  remote.before = ({ response }) => void response.setHeader("connection", "close");
  const { call, status: worker } = await openBridge([spec("w", { url: remote.url })]);
  await remote.close();
  expect(await call("w__write")).toMatchObject({
    outcome: "not-run",
    text: expect.stringContaining("cannot be reached"),
  });
  await until(() => worker().state === "down");
  await remote.reopen();
  await until(() => worker().state === "connected");
  expect(remote.arrivals()).toEqual([]);
});

it("tells the worker of a stop, and hangs up", async () => {
  const { remote, call } = await open();
  remote.onCall = () => {};
  const stop = new AbortController();
  const result = call("w__write", {}, { signal: stop.signal });
  const { response } = await until(() => remote.arrivals()[0]);
  stop.abort();
  expect((await result).outcome).toBe("unknown");
  await until(() => response.destroyed && remote.arrivals("notifications/cancelled").length === 1);
});

it("learns a moved address in the handshake, but never takes its headers to another origin", async () => {
  const [remote, other] = [await serve(), await serve()];
  const moves: Record<string, string> = { "/old": "/mcp", "/away": other.url };
  remote.before = ({ request, response }) =>
    moves[request.url!] && response.writeHead(307, { location: moves[request.url!] }).end();
  const { call, status: worker } = await openBridge(
    ["old", "away"].map((path) => spec(path, { url: `${remote.origin}/${path}` })),
  );
  expect((await call("old__write")).outcome).toBe("done");
  expect(remote.arrivals().map(({ request }) => request.url)).toEqual(["/mcp"]);
  expect(worker("away").state).toBe("down");
  expect(other.arrivals("initialize")).toEqual([]);
});

it("goes through the proxy that the environment names", async () => {
  const remote = await serve();
  const { host, port } = new URL(remote.url);
  const tunnels: unknown[] = [];
  const proxy = createServer().on("connect", (request, near) => {
    tunnels.push(request.url);
    near.write("HTTP/1.1 200 OK\r\n\r\n");
    pipeline(near, connect(Number(port), "127.0.0.1"), near, () => {});
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const env = { HTTP_PROXY: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`, NO_PROXY: "" };
  const { call } = await openBridge([spec("w", { url: remote.url })], { env });
  expect((await call("w__write")).outcome).toBe("done");
  expect(tunnels).toContain(host);
});

it("finds the older transport unaided, and treats the end of its stream as a lost connection", async () => {
  const remote = await serve();
  const { call, status: worker } = await openBridge([spec("w", { url: `${remote.origin}/sse` })]);
  remote.onCall = ({ response }) =>
    response.writeHead(202).end(() => remote.streams.forEach((stream) => stream.end()));
  expect((await call("w__write")).outcome).toBe("unknown");
  await until(() => worker().state === "connected");
  expect(remote.arrivals()).toHaveLength(1);
});

it.each([
  [400, '{"jsonrpc":"2.0","id":0,"error":{"code":-32022,"message":"No"}}', /newer version of MCP/],
  [401, "", /refused the credentials/],
  [500, "No such token: sesame-open", /HTTP 500.*No such token: \*\*\*/],
])("explains a handshake that is answered with %i", async (code, body, reason) => {
  const remote = await serve();
  remote.before = ({ response }) => response.writeHead(code).end(body);
  const { status: worker } = await openBridge([
    spec("w", { url: remote.url, headers: { Authorization: "Bearer sesame-open" } }),
  ]);
  expect(worker()).toMatchObject({ state: "down", reason: expect.stringMatching(reason) });
});
