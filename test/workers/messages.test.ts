import { expect, it, onTestFinished } from "vitest";
import { readMessage } from "../../src/workers/mcp/messages";
import { quoteInexactNumbers } from "../../src/workers/numbers";
import { eventStream, startRemote } from "../fixtures/remote-worker";
import { openBridge, scripted, spec, tool } from "./support";

const id = "9007199254740993";
/** The members of an answer as the worker wrote them, then the call's outcome and the end of its text. */
const answers = [
  [`"result":{"structuredContent":{"id":${id},"n":7}}`, "done", `{"id":"${id}","n":7}`],
  [`"result":{"content":[{"text":"[${id}]"}],"structuredContent":{"ids":[${id}]}}`, "done", `[${id}]`],
  ['"result":{"structuredContent":{"mean": NaN}}', "done", '{"mean":"NaN"}'],
  ['"result":{"content":"größe\u2028🦊","_meta":null},"error":null,"took":3', "done", "größe\u2028🦊"],
  ['"result":"ok","error":{"code":0,"message":""}', "done", "ok"],
  ['"result":null', "done", ""],
  ['"error":"boom"', "failed", "boom"],
  ['"result":{},"error":{"code":"E1","message":"boom"}', "failed", "boom"],
] as const;

async function overStdio() {
  const raw = Object.fromEntries(answers.map(([members], at) => [`t${at}`, members]));
  const worker = scripted({ tools: Object.keys(raw).map((name) => tool(name)), raw });
  const { call } = await openBridge([spec("w", worker.entry)]);
  return (at: number) => call(`w__t${at}`);
}

async function overHttp(form: "json" | "stream" | "sse") {
  const remote = await startRemote();
  onTestFinished(() => remote.close());
  remote.onCall = ({ response, message }) => {
    const json = `{"jsonrpc":"2.0","id":${message.id},${answers[message.params.arguments.at]![0]}}`;
    if (form === "json") return response.writeHead(200, { "content-type": "application/json" }).end(json);
    const stream = form === "sse" ? [...remote.streams.values()][0]! : response.writeHead(200, eventStream);
    // A byte at a time, so that characters and line ends are split.
    for (const byte of Buffer.from(`event: message\r\ndata: ${json}\r\n\r\n`)) stream.write(Buffer.of(byte));
    return form === "sse" ? response.writeHead(202).end() : response.end();
  };
  const { call } = await openBridge([
    spec("w", { url: form === "sse" ? `${remote.origin}/sse` : remote.url }),
  ]);
  return (at: number) => call("w__write", { at });
}

it.each(["stdio", "json", "stream", "sse"] as const)(
  "reads sloppy answers and long ids over %s",
  async (form) => {
    const ask = await (form === "stdio" ? overStdio() : overHttp(form));
    for (const [at, [, outcome, ending]] of answers.entries()) {
      const result = await ask(at);
      expect([result.outcome, result.text.replace(/^Worker.*: /, "")]).toEqual([outcome, ending]);
    }
  },
);

it("connects despite a sloppy handshake, and to a worker that offers no tools", async () => {
  const initialize =
    '"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":null},"instructions":null}';
  const errors = { "tools/list": { code: -32603, message: "No tools here" } };
  const { status } = await openBridge([spec("w", scripted({ raw: { initialize }, errors }).entry)]);
  expect(status()).toMatchObject({ state: "connected", tools: [] });
});

it("takes no line of a log for an answer, and keeps the bounds of a schema as numbers", () => {
  expect(readMessage('{"id":3,"error":"retrying"}')).toBeUndefined();
  expect(
    readMessage(
      `{"jsonrpc":"2.0","id":1,"result":{"tools":[{"maximum":${id},"const":${id},"default":NaN}]}}`,
    ),
  ).toMatchObject({
    result: { tools: [{ maximum: Number(id), const: id }] },
  });
});

it.each([
  `["\\\\", "a\\": ${id}", 9007199254740991, 0.12345678901234568, 1e21]`,
  `/messages?session=${id}`,
  JSON.stringify({ id: `${id}${"\n".repeat(5_000_000)}` }),
])("leaves strings and exact numbers alone (%#)", (text) => {
  expect(quoteInexactNumbers(text) === text).toBe(true);
});
