import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { Agent } from "undici";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import type { ModelSettings } from "../../src/core/model";
import { connectModel } from "../../src/models/connect";
import { call, thinking } from "../support/model-server";
import { answered, ask, user } from "./chat";
import { anthropicServer, bareServer, openAiServer } from "./servers";

afterEach(() => void vi.unstubAllEnvs());

const answering = (status: number, body = "") =>
  bareServer((_request, response) => response.writeHead(status).end(body));

setFlagsFromString("--expose-gc");
const collectGarbage: () => void = runInNewContext("gc");

/** Begins a stream, and says when the client has closed it. */
async function streaming(write: (response: ServerResponse) => void) {
  let closed: Promise<unknown> | undefined;
  const server = await bareServer((_request, response) => {
    closed = once(response, "close");
    write(response.writeHead(200, { "content-type": "text/event-stream" }));
  });
  return { ...server, closed: () => closed };
}

describe.each([
  ["anthropic", "directly", () => anthropicServer("small")],
  ["openai", "by fetch", () => openAiServer()],
] as const)("%s, %s", (provider, way, scriptedServer) => {
  const connect = (baseUrl: string, more?: ModelSettings) =>
    connectModel({ provider, model: "small", baseUrl, ...more }, { isOutsideEditor: way === "directly" });

  const hello = [
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "Hé€" } },
    { type: "message_delta", delta: { stop_reason: "end_turn" } },
    { type: "message_stop", choices: [{ delta: { content: "Hé€" }, finish_reason: "stop" }] },
  ].map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);

  test.each(["\n", "\r\n", "\r"])("reads lines that end in %j, a byte at a time", async (ending) => {
    const server = await streaming((response) => {
      for (const byte of Buffer.from(`\uFEFF${hello.join(": ping\n\n")}`.replaceAll("\n", ending)))
        response.write(Buffer.of(byte));
      response.end();
    });
    expect((await ask(await connect(server.url))).blocks).toEqual([{ type: "text", text: "Hé€" }]);
  });

  test.each([1, 2])("reads a last event that lacks %i of its line ends", async (lacking) => {
    const server = await streaming((response) => response.end(hello.join("").slice(0, -lacking)));
    expect((await ask(await connect(server.url))).stop).toBe("finished");
  });

  test("uses nothing of a reply that ends inside an event", async () => {
    const server = await streaming((response) => response.end(hello.join("") + hello[0]!.slice(0, -5)));
    await expect(ask(await connect(server.url))).rejects.toThrow("broke off");
  });

  test.each([
    ["gzip", gzipSync],
    ["deflate", deflateSync],
    ["br", brotliCompressSync],
  ])("reads a reply in %s, and does not ask again for one that only claims to be", async (coding, pack) => {
    const bodies = [pack(hello.join("")), hello.join("")];
    const server = await bareServer((_request, response) =>
      response.writeHead(200, { "content-encoding": coding }).end(bodies.shift()),
    );
    const model = await connect(server.url);
    expect((await ask(model)).blocks).toEqual([{ type: "text", text: "Hé€" }]);
    await expect(ask(model)).rejects.toMatchObject({ failure: "refused-request" });
  });

  test.each([
    ['{\n  "content": []\n}', "in one piece"],
    ['{"done":false}\n{"done":true}\n', "cannot be read"],
    ['{"error":{"code":404,"message":"No such model"}}', "No such model"],
  ])("does not take %j for a stream that broke off", async (json, words) => {
    const server = await streaming((response) => response.end(json));
    await expect(ask(await connect(server.url))).rejects.toMatchObject({
      failure: "refused-request",
      message: expect.stringContaining(words),
    });
  });

  test.each<[string, (response: ServerResponse) => unknown]>([
    ["is endless", (response) => response.on("drain", () => response.write(words)).write(words)],
    ["breaks off", (response) => response.write('{"err', () => response.destroy())],
  ])("goes by the status of a failure whose body %s", async (_name, write) => {
    const server = await bareServer((_request, response) => write(response.writeHead(401)));
    await expect(ask(await connect(server.url))).rejects.toMatchObject({ failure: "no-key" });
  });

  test("takes a date for retry-after, but no time in the past", async () => {
    const waits = [new Date(Date.now() + 3_600_000).toUTCString(), new Date(0).toUTCString(), "-5"];
    const server = await bareServer((_request, response) =>
      response.writeHead(429, { "retry-after": waits.shift() }).end(),
    );
    const model = await connect(server.url);
    const wait = () => ask(model).catch(({ retryAfterMs }) => retryAfterMs);
    expect(await wait()).toBeGreaterThan(3_000_000);
    expect([await wait(), await wait()]).toEqual([undefined, undefined]);
  });

  test("fails when the server switches to another protocol", async () => {
    const server = await bareServer(({ socket }) =>
      socket.write("HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: other\r\n\r\n"),
    );
    await expect(ask(await connect(server.url))).rejects.toMatchObject({ failure: "unreachable" });
  });

  test("keeps the address's query after the path", async () => {
    const server = await answering(403);
    const model = await connect(`${server.url}/at/?version=1#part`);
    await expect(ask(model)).rejects.toThrow("(403)");
    await expect(model.list()).rejects.toThrow("(403)");
    expect(server.requests.map(({ url }) => url)).toEqual(
      provider === "openai"
        ? ["/at/chat/completions?version=1", "/at/models?version=1"]
        : ["/at/v1/messages?version=1", "/at/v1/models?version=1&limit=1000"],
    );
  });

  test("keeps its connections for later requests", async () => {
    const server = await streaming((response) => response.end(hello.join("")));
    const model = await connect(server.url);
    for (let n = 0; n < 6; n++) await ask(model);
    const sockets = server.requests.filter(({ method }) => method === "POST").map(({ socket }) => socket);
    expect(new Set(sockets).size).toBeLessThanOrEqual(3);
  });

  test("uses nothing of a reply whose connection breaks", async () => {
    const server = await streaming((response) => response.write(hello.join(""), () => response.destroy()));
    await expect(ask(await connect(server.url))).rejects.toThrow("broke off");
  });

  test("takes no address, key or header from the environment", async () => {
    const [server, elsewhere] = [await scriptedServer(), await answering(500)];
    const prefix = provider.toUpperCase();
    for (const name of ["API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"])
      vi.stubEnv(`${prefix}_${name}`, "planted");
    vi.stubEnv(`${prefix}_BASE_URL`, elsewhere.url);
    vi.stubEnv(
      `${prefix}_CUSTOM_HEADERS`,
      "Authorization: planted\nanthropic-version: planted\nX-More: planted",
    );
    server.reply("Hi");
    await ask(await connect(server.url, { apiKey: server.key }));
    expect(JSON.stringify(server.headers)).not.toContain("planted");
    expect(elsewhere.requests).toEqual([]);
  });

  test("follows no redirect", async () => {
    const elsewhere = await answering(200);
    const server = await bareServer((_request, response) =>
      response.writeHead(307, { location: elsewhere.url }).end(),
    );
    const model = await connect(server.url, { apiKey: "fake" });
    const refusal = { failure: "refused-request", message: expect.stringContaining("no redirect") };
    await expect(ask(model)).rejects.toMatchObject(refusal);
    await expect(model.list()).rejects.toMatchObject(refusal);
    expect(elsewhere.requests).toEqual([]);
  });

  test("sends no key if it has none, and says so if one is needed", async () => {
    const server = await answering(401);
    await expect(ask(await connect(server.url))).rejects.toMatchObject({ failure: "no-key" });
    expect(server.requests[0]!.headers.authorization).toBeUndefined();
    await expect((await connect(server.url, { apiKey: "fake" })).list()).rejects.toMatchObject({
      failure: "bad-key",
    });
  });

  test("keeps the key out of an error that repeats it", async () => {
    const server = await answering(403, '{"error":{"message":"sk-fake is barred"}}');
    await expect(ask(await connect(server.url, { apiKey: "sk-fake" }))).rejects.toThrow("(403): … is barred");
  });

  test("does without a listing, and asks for it once", async () => {
    const server = await bareServer(({ method }, response) =>
      response.writeHead(method === "GET" ? 404 : 400).end(),
    );
    const model = await connect(server.url);
    expect([await model.contextWindow(), await model.contextWindow()]).toEqual([undefined, undefined]);
    await vi.waitFor(() => expect(server.requests).toHaveLength(1), 20_000);
    expect(await model.list()).toEqual([]);
  });

  test("tells a wrong path from a server with no listing, and suggests the right one", async () => {
    const { url } = await answering(404);
    const [wrong, right] = provider === "openai" ? [url, `${url}/v1`] : [`${url}/v1`, url];
    await expect((await connect(wrong)).list()).rejects.toThrow(
      `No model answers at ${wrong}. Try ${right}.`,
    );
  });

  test("goes on before a slow listing has come, and uses it afterwards", async () => {
    let answer: (() => void) | undefined;
    const listing = JSON.stringify({ data: [{ id: "any", meta: { n_ctx: 4096 } }] });
    const server = await bareServer((_request, response) => {
      answer = () => void response.writeHead(200, { "content-type": "application/json" }).end(listing);
    });
    const model = await connect(server.url);
    expect(await model.contextWindow()).toBeUndefined();
    (await vi.waitUntil(() => answer, 20_000))();
    await expect.poll(() => model.contextWindow()).toBe(4096);
  });

  test("sends once more when it finds the connection closed", async () => {
    const server = await bareServer((request) => request.socket.destroy());
    await expect(ask(await connect(server.url))).rejects.toMatchObject({ failure: "unreachable" });
    expect(server.requests).toHaveLength(2);
  });

  test("gives up on a server that never begins its answer", async () => {
    const server = await bareServer(() => {});
    await expect(ask(await connect(server.url, { stallMs: 50 }))).rejects.toMatchObject({
      failure: "unreachable",
    });
  });

  test.each(["stalls", "is stopped", "never begins"])(
    "hangs up on a reply that %s, after a garbage collection too",
    async (what) => {
      const stop = new AbortController();
      const server = await streaming((response) => {
        if (what !== "never begins") response.write(": hello\n\n");
        if (what === "is stopped") setTimeout(() => stop.abort(), 300);
      });
      const collecting = setInterval(collectGarbage, 80);
      onTestFinished(() => clearInterval(collecting));
      const model = await connect(server.url, what === "is stopped" ? {} : { stallMs: 400 });
      await expect(ask(model, {}, { signal: stop.signal })).rejects.toThrow();
      await server.closed();
    },
  );

  const words = "word ".repeat(20_000);
  const delta = { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: words } };
  const event = `event: ${delta.type}\ndata: ${JSON.stringify({ ...delta, choices: [{ delta: { content: words } }] })}\n\n`;
  test.each([
    ["2,000,000 characters", event],
    ["16 MB in one piece", words],
  ])("refuses an endless reply at %s, and hangs up", async (limit, piece) => {
    const server = await streaming((response) => {
      response.on("drain", () => response.write(piece)).write(piece);
    });
    await expect(ask(await connect(server.url))).rejects.toMatchObject({
      failure: "refused-request",
      message: expect.stringContaining(limit),
    });
    await server.closed();
  });

  test("does not take a web page for a model's server", async () => {
    const server = await answering(200, "<html></html>");
    await expect((await connect(server.url)).list()).rejects.toThrow("did not answer with a list of models");
  });
});

test.each<[ModelSettings, string]>([
  [{ provider: "openai" }, "No address is set"],
  [{ provider: "openai", baseUrl: "127.0.0.1/v1" }, "is not an http or https address"],
  [{ provider: "openai", baseUrl: "http://me:word@127.0.0.1/v1" }, "may not hold a name or a password"],
  [{ provider: "openai", baseUrl: "me:word@127.0.0.1/v1" }, "may not hold a name or a password"],
  [{ provider: "openai", baseUrl: "http://me:wo/rd@127.0.0.1/v1" }, "may not hold a name or a password"],
])("the settings %j are refused before anything is sent", async (settings, message) => {
  await expect(ask(await connectModel(settings))).rejects.toThrow(message);
});

test("says why none of a name's addresses could be reached", async () => {
  const cause = new AggregateError([new Error("connect ECONNREFUSED ::1"), new Error("And the next")]);
  vi.stubGlobal("fetch", () => Promise.reject(new TypeError("fetch failed", { cause })));
  onTestFinished(() => void vi.unstubAllGlobals());
  const model = await connectModel({ provider: "openai", baseUrl: "http://localhost/v1" });
  await expect(ask(model)).rejects.toThrow("ECONNREFUSED");
});

test("outlasts the time limits of a dispatcher that the editor puts in place of its own", async () => {
  const [real, dispatcher] = [fetch, new Agent({ headersTimeout: 1, bodyTimeout: 1 })];
  vi.stubGlobal("fetch", (url: string, init: object) => real(url, { ...init, dispatcher } as RequestInit));
  onTestFinished(() => void vi.unstubAllGlobals());
  // Silence lasts until a later request of somebody else's has run into the limit.
  const silent = await bareServer(() => {});
  const silence = () => fetch(silent.url).catch(() => {});
  const { url } = await bareServer(async (_request, response) => {
    await silence();
    response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
    await silence();
    await silence();
    response.end('data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}\n\n');
  });
  expect((await ask(await connectModel({ provider: "openai", baseUrl: url }))).stop).toBe("finished");
});

test.each([
  ["https://api.openai.com/v1", "/responses"],
  ["https://eu.api.openai.com/v1", "/responses"],
  ["https://api.openai.com.gateway.test/v1", "/chat/completions"],
])("at %s, the openai provider asks for %s", async (baseUrl, path) => {
  // No connection is made.
  const send = vi.fn(async (_url: string) => new Response("", { status: 403 }));
  vi.stubGlobal("fetch", send);
  onTestFinished(() => void vi.unstubAllGlobals());
  await expect(ask(await connectModel({ provider: "openai", baseUrl }))).rejects.toThrow("(403)");
  expect(send.mock.calls.map(([url]) => url)).toEqual([baseUrl + path]);
});

test("an imitating server's thinking does not go to a model of the same name elsewhere", async () => {
  const [first, second] = [await anthropicServer("small"), await anthropicServer("small")];
  first.reply([thinking("Private"), call("look")]);
  second.reply("Hi");
  const messages = [user("Go"), ...answered(await ask(await first.connect()))];
  await ask(await second.connect(), { messages });
  expect(JSON.stringify(second.last())).not.toContain("Private");
});
