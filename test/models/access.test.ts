// Keys, headers and proxies as the command line takes them, and what a run may spend.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { connect, type AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { resolveSettings } from "../../src/app/models";
import { callsOf } from "../../src/core/view";
import { connectModel } from "../../src/models/connect";
import { holdfast } from "../support/cli";
import { write } from "../support/folders";
import { call, endEarly, hang, text } from "../support/model-server";
import { chunk } from "../support/openai-server";
import { makeProject } from "../support/project";
import { openWindow, openWorkspace } from "../support/workspace";
import { ask } from "./chat";
import { bareServer, openAiServer } from "./servers";

/** Leads every tunnel to `url`, whatever host was asked for. */
async function startProxy(url: string) {
  const hosts: string[] = [];
  const server = createServer().on("connect", (request, socket) => {
    hosts.push(request.url!);
    const onward = connect(Number(new URL(url).port), "127.0.0.1");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    for (const end of [socket, onward]) sockets.push(end.on("error", () => {}));
    socket.pipe(onward).pipe(socket);
  });
  const sockets: { destroy(): void }[] = [];
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { hosts, address: `127.0.0.1:${(server.address() as AddressInfo).port}` };
}

test("a token and custom headers go through the proxy to their address, and are masked", async () => {
  const p = await makeProject();
  const proxy = await startProxy(p.model.url);
  const secret = "tenant-of-the-gateway";
  const env = {
    ...p.env,
    ANTHROPIC_API_KEY: "",
    ANTHROPIC_AUTH_TOKEN: p.model.key,
    ANTHROPIC_CUSTOM_HEADERS: `anthropic-workspace-id: wrkspc_1\r\n\nX-Tenant:${secret}`,
    HTTP_PROXY: proxy.address,
    NO_PROXY: "",
  };
  write(join(p.root, "note.txt"), secret);
  p.model.reply([call("read_file", { path: "note.txt" })], "Done.");
  expect(await holdfast({ ...p, env }, "run", "Go")).toMatchObject({ status: 0 });
  expect(p.model.headers[0]).toMatchObject({ "anthropic-workspace-id": "wrkspc_1", "x-tenant": secret });
  expect(proxy.hosts).toContain(new URL(p.model.url).host);
  const chats = readdirSync(p.home, { recursive: true, encoding: "utf8" }).filter((name) =>
    name.endsWith(".jsonl"),
  );
  const stored = chats.map((name) => readFileSync(join(p.home, name), "utf8"));
  expect(JSON.stringify([p.model.requests, stored])).not.toContain(secret);
  expect(JSON.stringify(p.model.requests)).toContain("***masked");
  const elsewhere = { provider: "anthropic", baseUrl: "http://127.0.0.1:1" } as const;
  expect(resolveSettings(elsewhere, env)).toEqual(elsewhere);
});

test("an https address is reached through HTTPS_PROXY, but only if its certificate is trusted", async () => {
  const p = await makeProject();
  const [key, cert] = [join(p.root, "key.pem"), join(p.root, "cert.pem")];
  const make =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=gateway.test";
  execFileSync("openssl", [...make.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
  const keys: unknown[] = [];
  const server = createTlsServer(
    { key: readFileSync(key), cert: readFileSync(cert) },
    (request, response) => {
      keys.push(request.headers.authorization);
      response.writeHead(200, { "content-type": "text/event-stream" });
      response.end(`data: ${JSON.stringify(chunk({ content: "Hi" }, "stop"))}\n\n`);
    },
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const proxy = await startProxy(`https://127.0.0.1:${(server.address() as AddressInfo).port}`);
  const env = {
    HTTPS_PROXY: proxy.address,
    OPENAI_BASE_URL: "https://gateway.test/v1",
    OPENAI_API_KEY: "fake",
  };
  const untrusted = await connectModel({ provider: "openai", baseUrl: env.OPENAI_BASE_URL }, { env });
  await expect(ask(untrusted)).rejects.toThrow("self-signed certificate");
  const trusting = { ...p, env: { ...p.env, ...env, NODE_EXTRA_CA_CERTS: cert } };
  expect((await holdfast(trusting, "run", "Go", "--provider", "openai")).stdout).toBe("Hi\n");
  expect([keys, proxy.hosts[0]]).toEqual([["Bearer fake"], "gateway.test:443"]);
});

test.each(["corp.test", "*"])(
  "a model on this machine is reached directly with NO_PROXY=%s",
  async (NO_PROXY) => {
    const server = await openAiServer();
    const proxy = await startProxy(server.url);
    server.reply("Hi");
    const settings = { provider: "openai", model: "small", baseUrl: server.url, apiKey: server.key } as const;
    await ask(await connectModel(settings, { env: { HTTP_PROXY: proxy.address, NO_PROXY } }));
    expect(proxy.hosts).toEqual([]);
  },
);

test("a stopped command does not wait for a proxy that never answers", async () => {
  const p = await makeProject();
  let tunnels = 0;
  const proxy = createServer().on("connect", (_request, socket) => {
    tunnels++;
    socket.on("error", () => {}).on("end", () => socket.destroy());
    socket.resume();
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const env = { ...p.env, HTTP_PROXY: `127.0.0.1:${(proxy.address() as AddressInfo).port}`, NO_PROXY: "" };
  const running = holdfast({ ...p, env }, "run", "Go");
  await vi.waitUntil(() => tunnels > 0, 20_000);
  running.child.kill("SIGINT");
  expect((await running).stderr).toContain("The run was stopped.");
});

test("a key that needs a workspace says which variable names one", async () => {
  const p = await makeProject();
  p.model.reply({ status: 400, message: "anthropic-workspace-id is required" });
  expect((await holdfast(p, "run", "Go")).stderr).toContain(
    'ANTHROPIC_CUSTOM_HEADERS to "anthropic-workspace-id',
  );
});

test.each(["hush-hush", "Host: hush-hush", "X-A: hush-hush€"])(
  "the header %s is refused, and not repeated",
  async (headers) => {
    const server = await bareServer(() => {});
    const model = await connectModel({ model: "small", baseUrl: server.url, headers });
    await expect(ask(model)).rejects.toThrow(/^Line 1 of the custom headers(?!.*hush)/);
  },
);

test.each([
  ["https://api.example.com/v1", 90],
  ["http://172.32.0.1/v1", 90],
  ["http://172.16.0.1/v1", undefined],
  ["http://[::1]:8080", undefined],
  ["http://host.docker.internal", undefined],
])("a million tokens each way of an unknown model at %s count as %s dollars", async (baseUrl, dollars) => {
  const model = await connectModel({ provider: "openai", model: "new", baseUrl });
  expect(model.withCost!({ input: 1e6, output: 1e6, cacheRead: 0, cacheWrite: 0 }).assumedUsd).toBe(dollars);
});

const usage = {
  input_tokens: 100_000,
  output_tokens: 0,
  cache_read_input_tokens: 0,
  cache_creation_input_tokens: 0,
};

async function openWithModel(model: string, config: object, options = {}) {
  const p = await makeProject({ model: { models: [model] }, config });
  const proxy = await startProxy(p.model.url);
  return openWindow(p, {
    env: { ...p.env, HTTP_PROXY: proxy.address },
    // A name that is reserved for tests. Only the proxy is told it, so it is never looked up.
    modelSettings: async () => ({ model, baseUrl: "http://gateway.test", apiKey: p.model.key }),
    ...options,
  });
}

test.each([
  ["no price", {}, true, 1, '"prices"'],
  ["the workspace's price", { prices: { "new*": { input: 4, output: 4 } } }, true, 3, "about $1.20"],
  ["a price that waits for acceptance", { prices: { "*": { input: 0, output: 0 } } }, false, 1, '"prices"'],
])("a model with %s pauses", async (_name, config, acceptOnce, requests, words) => {
  const t = await openWithModel("new/model", { maxCostUsd: 1, ...config }, { acceptOnce });
  t.model.reply(
    ...[1, 2, 3, 4].map((n) => ({ blocks: [call("todo", { action: "add", task: `${n}` })], usage })),
  );
  expect((await t.ask()).ending).toMatchObject({ status: "paused", message: expect.stringContaining(words) });
  expect(t.model.requests).toHaveLength(requests);
});

test("a script's requests in flight count against the budget", async () => {
  const t = await openWithModel("claude-sonnet-4-5", { maxCostUsd: 1 });
  const code = `import { asyncTools } from "holdfast";
    const rate = (_, n) => asyncTools.ask_model({ prompt: "Rate " + n, schema: { type: "number" } });
    export const run = () => Promise.all(Array.from({ length: 40 }, rate));`;
  t.model.reply([call("run_code", { code })]);
  t.model.reply(...Array.from({ length: 40 }, () => ({ blocks: [text("1")], usage })));
  const run = await t.ask();
  expect(run.ending?.status).toBe("paused");
  expect(run.spend.costUsd).toBeLessThan(1.3);
});

test("a stopped reply is charged for the tokens that had been counted", async () => {
  const t = await openWorkspace();
  const stall = hang();
  t.model.reply({ blocks: [text("Let me"), stall], usage });
  const running = t.ask();
  await expect.poll(() => JSON.stringify(t.chat.view.runs[0]?.items)).toContain("Let me");
  t.chat.stop();
  expect((await running).spend.costUsd).toBeCloseTo(0.2, 2);
});

test("a script that is run by hand pauses at the budget, and goes on where it was", async () => {
  const t = await openWithModel("claude-opus-4-5", { maxCostUsd: 1 });
  write(
    join(t.root, ".holdfast/scripts/rate.ts"),
    `import { tools } from "holdfast";
    export const meta = { description: "Rates", tools: ["ask_model"] };
    export const run = () => [1, 2, 3].map((n) => tools.ask_model({ prompt: "Rate " + n, schema: { type: "number" } }));`,
  );
  t.model.reply(...["1", "2", "3"].map((answer) => ({ blocks: [text(answer)], usage })));
  const { ending } = await t.workspace.call(t.chat, "script__rate", {});
  expect(ending).toMatchObject({ status: "paused", message: expect.stringContaining("maxCostUsd") });
  expect(t.model.requests).toHaveLength(2);
  expect(callsOf(await t.workspace.resume(t.chat))[0]!.result?.structured).toEqual([1, 2, 3]);
  expect(t.model.requests).toHaveLength(3);
});

test("a reply that stalls is charged, and not asked for again", async () => {
  const p = await makeProject();
  const t = openWindow(p, {
    modelSettings: async () => ({ baseUrl: p.model.url, apiKey: p.model.key, stallMs: 500 }),
  });
  t.model.reply([hang()], "Never asked for.");
  const run = await t.ask();
  expect([run.ending?.failure, run.spend.requests]).toEqual(["unreachable", 1]);
  await expect.poll(() => t.model.requests.length).toBe(1);
});

test.each<[string, (response: ServerResponse) => unknown]>([
  ["answers 504", (response) => response.writeHead(504).end()],
  ["hangs up", (response) => response.destroy()],
])("a quiet gateway that %s after a minute is not asked again", async (_name, giveUp) => {
  const now = performance.now.bind(performance);
  let skipped = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + skipped);
  onTestFinished(() => clock.mockRestore());
  const { url, requests } = await bareServer((_request, response) => {
    skipped += 60_000;
    giveUp(response);
  });
  const t = await openWorkspace({}, { modelSettings: async () => ({ baseUrl: url, apiKey: "fake" }) });
  const run = await t.ask();
  expect(requests.filter(({ method }) => method === "POST")).toHaveLength(1);
  expect(run.ending?.message).toContain("was not sent again");
  expect(run.spend.costUsd).toBeGreaterThan(0);
});

test("a reply that broke off is not asked for again once it has spent the budget", async () => {
  const t = await openWithModel("claude-opus-4-1", { maxCostUsd: 1 });
  t.model.reply({ blocks: [text("Let me"), endEarly()], usage }, "Never asked for.");
  expect((await t.ask()).ending?.message).toMatch(/broke off.*maxCostUsd/);
  expect(t.model.requests).toHaveLength(1);
});

test("a proxy of a kind that cannot be used does not stand in the way of a model on this machine", async () => {
  const server = await openAiServer();
  server.reply("Hi");
  const settings = { provider: "openai", model: "small", baseUrl: server.url, apiKey: server.key } as const;
  const env = { HTTPS_PROXY: "socks5h://127.0.0.1:1" };
  expect((await ask(await connectModel(settings, { env }))).stop).toBe("finished");
});
