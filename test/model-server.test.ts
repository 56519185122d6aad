import Anthropic from "@anthropic-ai/sdk";
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { call, cut, endEarly, halfway, hang, lastResults, rawCall, redacted } from "./support/model-server";
import { startModel, streamError, text, thinking, type ModelServer } from "./support/model-server";

let model: ModelServer;
beforeEach(async () => {
  model = await startModel();
});
afterEach(() => model.close());

const user = (...content: object[]) => ({ role: "user", content });
const assistant = (...content: object[]) => ({ role: "assistant", content });
const hi = { role: "user", content: "hi" };
const said = assistant(text("hello"));
const system = { role: "system", content: "Be brief." };
const use = (id = "a") => ({ type: "tool_use", id, name: "look", input: {} });
const result = (fields = {}) => ({ type: "tool_result", tool_use_id: "a", content: "ok", ...fields });
const tool = (fields = {}) => ({ name: "look", input_schema: { type: "object" }, ...fields });
const reference = { type: "tool_reference", tool_name: "look" };
const cached = (ttl = "5m") => ({ ...text("x"), cache_control: { type: "ephemeral", ttl } });
const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, i) => make(i));

const chat = (...messages: object[]) => ({ messages });
const answered = (fields: object) => chat(hi, assistant(use()), user(result(fields)));
const withSchema = (fields: object) => ({ tools: [tool({ input_schema: { type: "object", ...fields } })] });
const closedObject = (...schemas: object[]) => ({
  type: "object",
  properties: Object.fromEntries(schemas.map((schema, index) => [`p${index}`, schema])),
  additionalProperties: false,
});
const output = (...schemas: object[]) => ({
  output_config: { format: { type: "json_schema", schema: closedObject(...schemas) } },
});

function png(side: number, fields = {}) {
  const bytes = Buffer.from("\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\0", "latin1");
  bytes.writeUInt32BE(side, 20);
  const source = { type: "base64", media_type: "image/png", data: bytes.toString("base64"), ...fields };
  return { type: "image", source };
}

const base = { model: "claude-sonnet-5-6", max_tokens: 100, messages: [hi] };

async function post(fields: object, headers = {}, path = "/v1/messages") {
  const response = await fetch(model.url + path, {
    method: "POST",
    headers: { "x-api-key": model.key, "anthropic-version": "2026-10-21", ...headers },
    body: JSON.stringify({ ...base, ...fields }),
  });
  return { status: response.status, ...(await response.json()) };
}

const client = () => new Anthropic({ apiKey: model.key, baseURL: model.url, maxRetries: 0 });
const ask = (fields = {}) =>
  client().messages.stream({ ...base, ...fields } as Anthropic.MessageStreamParams);

describe("refusals", () => {
  test.each<[string, object]>([
    ["temperature", { temperature: 1 }],
    ["thread", { thread: { type: "create" } }],
    ["max_tokens", { max_tokens: undefined }],
    ["128000", { max_tokens: 128_001 }],
    ["prompt is too long", chat(user(text("x".repeat(4_000_001))))],
    ["lone surrogate", chat(user(text("\ud83d")))],
    ["end with an assistant", chat(hi, said)],
    ["thinking.type", { thinking: { type: "enabled", budget_tokens: 1024 } }],
    ["disable thinking", { thinking: { type: "disabled" } }],
    ["forced", { tools: [tool()], tool_choice: { type: "any" } }],
    ["invalid signature", chat(hi, assistant(thinking("forged"), text("x")), hi)],
    ["blank", chat(user(text(" \n")))],
    ["must not be empty", chat(user())],
    ["end in thinking", chat(hi, assistant(thinking("hm")), hi)],
    ["without a tool_result", chat(hi, assistant(use()), hi)],
    ["without its tool_use", chat(user(result()))],
    ["come first", chat(hi, assistant(use()), user(text("x"), result()))],
    ["ids must be unique", chat(hi, assistant(use(), use()), user(result()))],
    ["content.0.id", chat(hi, assistant(use("a.b")), hi)],
    ["needs text", answered({ is_error: true, content: "" })],
    ["only text", answered({ is_error: true, content: [text("x"), png(1)] })],
    ["mixed", answered({ content: [text("x"), reference] })],
    ["status cannot", answered({ status: "failed", is_error: true })],
    ["wait tool", answered({ status: "running" })],
    ["must follow a user", chat(system, hi)],
    ["must follow a user", chat(hi, said, system)],
    ["cannot precede a user", chat(hi, system, hi)],
    ["tools.0.name", { tools: [tool({ name: "a b" })] }],
    ["names must be unique", { tools: [tool(), tool()] }],
    ["2020-12", withSchema({ properties: { pair: { items: [{}, {}] } } })],
    ['type "object"', withSchema({ type: "array" })],
    ["at its root", withSchema({ anyOf: [{}] })],
    ["property key", withSchema({ properties: { "a[]": {} } })],
    ["additionalProperties", { tools: [tool({ strict: true })] }],
    ["recursion", output({ $ref: "#" })],
    ["external $ref", output({ $ref: "other.json" })],
    ["minimum", output({ type: "number", minimum: 0 })],
    ["minItems", output({ type: "array", minItems: 2 })],
    ["anyOf beside", output({ type: "string", anyOf: [{}] })],
    ["lookaround", output({ type: "string", pattern: "a(?=b)" })],
    ["20 strict", { tools: times(21, (i) => tool({ name: `t${i}`, strict: true })) }],
    ["24 optional", output(...times(25, () => ({ type: "string" })))],
    ["16 union", output(...times(17, () => ({ type: ["string", "null"] })))],
    ["undefined tool", answered({ content: [reference] })],
    ["not be deferred", { tools: [tool({ defer_loading: true })] }],
    ["4 MB", { tools: [tool({ description: "x".repeat(2 ** 22) })] }],
    ["at most 4 cache", { system: times(4, () => cached()), cache_control: { type: "ephemeral" } }],
    ["1h cache", { system: [cached(), cached("1h")] }],
    ["not inside it", answered({ content: [cached()] })],
    [
      "deferred tool cannot",
      { tools: [tool(), tool({ name: "b", defer_loading: true, cache_control: { type: "ephemeral" } })] },
    ],
    ["media_type", chat(user(png(1, { media_type: "image/svg+xml" })))],
    ["not image/jpeg", chat(user(png(1, { media_type: "image/jpeg" })))],
    ["10 MB", chat(user(png(1, { data: "A".repeat(11 * 2 ** 20) })))],
    ["600 images", chat(user(...times(601, () => png(1))))],
    ["8000 px", answered({ content: [png(8001)] })],
    ["2000 px", chat(user(...times(21, () => png(2001))))],
  ])("400: %s", async (reason, fields) => {
    model.reply("unused");
    expect(await post(fields)).toMatchObject({ status: 400, error: { type: "invalid_request_error" } });
    expect(model.refusals.map(({ message }) => message)).toEqual([expect.stringContaining(reason)]);
    expect(model.requests).toEqual([]);
  });

  test.each<[string, number, Parameters<typeof post>]>([
    ["API key", 401, [{}, { "x-api-key": "wrong" }]],
    ["anthropic-version", 400, [{}, { "anthropic-version": "" }]],
    ["unknown beta", 400, [{}, { "anthropic-beta": "made-up" }]],
    ["no such endpoint", 404, [{}, {}, "/messages"]],
    ["model: claude-0", 404, [{ model: "claude-0" }]],
    ["32 MB", 413, [{ system: "x".repeat(2 ** 25) }]],
    ["queue is empty", 400, [{}]],
  ])("%s is a %i", async (reason, status, request) => {
    expect(await post(...request)).toMatchObject({
      status,
      error: { message: expect.stringContaining(reason) },
    });
  });

  test.each<[string, object]>([
    ["a system message after a user turn", chat(hi, system, said, hi, system)],
    ["a user message after results", chat(hi, assistant(use()), user(result()), hi)],
    ["a result with no content", answered({ content: undefined })],
    ["an image", answered({ content: [text("😀"), png(8000)] })],
    ["an output schema", output({ type: "string", pattern: "^\\d+\\\\b$" })],
    ["a forced call on Haiku", { model: "claude-haiku-5-5", tools: [tool()], tool_choice: { type: "any" } }],
  ])("%s is accepted", async (_name, fields) => {
    model.reply("fine");
    expect(await post(fields)).toMatchObject({ status: 200, content: [text("fine")] });
  });
});

describe("signed thinking", () => {
  const same = { system: "Help.", tools: [tool()], thinking: { type: "adaptive", display: "summarized" } };
  const turn = (n: number) => assistant(thinking(`thought ${n}`, `sig${n}`), text("hello"));
  const history = (...turns: object[]) => chat(hi, ...turns.flatMap((each) => [each, hi]));
  const bound = "bound to a different conversation";

  test.each<[string, object, string?]>([
    ["replayed whole", {}],
    ["oldest dropped", history(said, turn(2), turn(3))],
    ["newest dropped", history(turn(1), turn(2), said)],
    ["cache breakpoint moved", { system: [{ ...cached(), text: "Help." }] }],
    ["deferred tool added", { tools: [tool(), tool({ name: "late", defer_loading: true })] }],
    ["middle dropped", history(turn(1), said, turn(3)), "gap"],
    ["thought edited", history(assistant(thinking("edited", "sig1"), text("hello"))), "invalid signature"],
    ["system changed", { system: "Other." }, bound],
    ["tool added", { tools: [tool(), tool({ name: "late" })] }, bound],
    ["message edited", chat(user(text("edited")), turn(1), hi), bound],
  ])("%s", async (_name, change, reason) => {
    const turns = [turn(1), turn(2), turn(3)];
    for (const n of [1, 2, 3]) {
      model.reply([thinking(`thought ${n}`, `sig${n}`), text("hello")]);
      await post({ ...same, ...history(...turns.slice(0, n - 1)) });
    }
    model.reply("fine");
    await post({ ...same, ...history(...turns), ...change });
    expect(model.refusals.map(({ message }) => message)).toEqual(
      reason ? [expect.stringContaining(reason)] : [],
    );
  });
});

describe("through the SDK", () => {
  test("a streamed reply can be replayed, and a function sees the results", async () => {
    model.reply([thinking("hm"), redacted("opaque"), text("Looking."), call("look", { id: 7 }, "a")]);
    model.reply((request) => `Got ${lastResults(request)[0]?.text}`);
    const first = await ask().finalMessage();
    expect(first.stop_reason).toBe("tool_use");
    expect(first.content).toMatchObject([
      { thinking: "" },
      { data: "opaque" },
      text("Looking."),
      { input: { id: 7 } },
    ]);
    expect(await ask(chat(hi, assistant(...first.content), user(result()))).finalText()).toBe("Got ok");
  });

  test("a paused turn can be resumed", async () => {
    model.reply({ blocks: [text("hello")], stop: "pause_turn" }, "again");
    await ask().done();
    expect(await ask(chat(hi, said)).finalText()).toBe("again");
  });

  test("a call cut short looks plausible", async () => {
    model.reply({
      blocks: [rawCall("look", '{"a":1,"b":"x')],
      stop: "max_tokens",
      usage: { output_tokens: 9 },
    });
    const expected = {
      stop_reason: "max_tokens",
      content: [{ input: { a: 1 } }],
      usage: { output_tokens: 9 },
    };
    expect(await ask().finalMessage()).toMatchObject(expected);
  });

  test.each([cut(), endEarly(), streamError()])("the fault $type stops a stream halfway", async (fault) => {
    model.reply([halfway(text("abcd"), fault)]);
    let seen = "";
    const reply = ask().on("text", (delta) => (seen += delta));
    await expect(reply.finalMessage()).rejects.toThrow();
    expect(seen).toBe("ab");
  });

  test("a hang ends by release or by abort", async () => {
    const [first, second] = [hang(), hang()];
    model.reply([first, text("released")], [second]);
    const released = ask().finalText();
    await first.reached;
    first.release();
    expect(await released).toBe("released");

    const stopped = ask();
    await second.reached;
    stopped.abort();
    await expect(stopped.done()).rejects.toThrow(Anthropic.APIUserAbortError);
    await second.aborted;
  });

  test("an HTTP error carries its type and headers", async () => {
    model.reply({ status: 429, headers: { "retry-after": "7" } });
    const error = await ask()
      .done()
      .catch((thrown) => thrown);
    expect([error.status, error.type, error.headers.get("retry-after")]).toEqual([
      429,
      "rate_limit_error",
      "7",
    ]);
  });

  test("models are listed", async () => {
    expect((await client().models.list()).data.map(({ id }) => id)).toContain(base.model);
  });
});
