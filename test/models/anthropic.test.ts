import { describe, expect, test } from "vitest";
import type { Message } from "../../src/core/model";
import { call, text, thinking } from "../support/model-server";
import { answered, ask, called, result, tool, user } from "./chat";
import { anthropicServer } from "./servers";

function withOptionals(count: number) {
  const properties = Array.from({ length: count }, (_, n) => [`p${n}`, { type: "number", minimum: 0 }]);
  return { type: "object", properties: Object.fromEntries(properties) };
}

describe("for Claude", () => {
  test("effort, the limit and the reduced schema are sent, and nothing that is empty", async () => {
    const server = await anthropicServer();
    server.reply("{}");
    const model = await server.connect({ effort: "low", maxTokens: 50 });
    await ask(model, {
      system: "",
      tools: [],
      noCalls: true,
      longReply: true,
      answerSchema: withOptionals(1),
    });
    const schema = {
      type: "object",
      properties: { p0: { type: "number" } },
      required: [],
      additionalProperties: false,
    };
    expect(server.last()).toMatchObject({ max_tokens: 50 });
    expect(server.last().output_config).toEqual({ effort: "low", format: { type: "json_schema", schema } });
    for (const field of ["system", "tools", "tool_choice"]) expect(server.last()).not.toHaveProperty(field);
  });

  test("strict tools stay within the limits, and the same whatever else a request holds", async () => {
    const server = await anthropicServer();
    const model = await server.connect();
    const own = (name: string, optionals: number) =>
      tool(name, { strict: true, inputSchema: { ...withOptionals(optionals), additionalProperties: false } });
    const tools = [
      own("wide", 12),
      own("wider", 12),
      tool("worker"),
      ...Array.from({ length: 25 }, (_, n) => own(`t${n}`, 0)),
    ];
    server.reply("One.", "Two.", "Three.");
    await ask(model, { tools });
    await ask(model, { tools, answerSchema: withOptionals(12) });
    await ask(model, {
      tools: [...tools, { ...own("late", 0), deferred: true }],
      answerSchema: withOptionals(13),
    });

    const strict = server.requests.map((request) => request.tools!.filter((each: any) => each.strict));
    expect(strict[0]!.map(({ name }: any) => name).slice(0, 2)).toEqual(["wide", "t0"]);
    expect(strict[0]).toHaveLength(20);
    expect(strict).toEqual([strict[0], strict[0], strict[0]]);
    expect(server.requests.map(({ output_config }) => Boolean(output_config))).toEqual([false, true, false]);
  });

  test("a schema that is refused after all is left out", async () => {
    const server = await anthropicServer();
    server.reply({ status: 400, message: "Schema is too complex for compilation." }, "{}");
    expect((await ask(await server.connect(), { answerSchema: withOptionals(1) })).stop).toBe("finished");
    expect(server.last().output_config).toBeUndefined();
  });

  test.each([
    ["claude-sonnet-5-6", 1000, 0.0178],
    ["claude-haiku-5-5", 1000, 0.00093],
    ["claude-haiku-5-5", 100_000, 0.05415],
    ["claude-unheard-of", 1000, undefined],
  ])("%s with %i tokens of input costs %s", async (model, input_tokens, dollars) => {
    const server = await anthropicServer(model);
    const cache = { cache_creation_input_tokens: 2000, cache_read_input_tokens: 8000 };
    server.reply({ blocks: [text("Hi")], usage: { input_tokens, output_tokens: 1000, ...cache } });
    const { usage } = await ask(await server.connect());
    expect(usage.costUsd).toEqual(dollars && expect.closeTo(dollars, 8));
  });

  test("thinking that came unsigned is never sent back", async () => {
    const server = await anthropicServer();
    const model = await server.connect();
    server.reply([thinking("unsigned", ""), text("Hi")], "On.");
    await ask(model, { messages: [user("Go"), ...answered(await ask(model)), user("On")] });
    expect(server.last().messages[1].content).toEqual([text("Hi")]);
  });
});

describe("for another server", () => {
  test("nothing is sent that only Claude knows", async () => {
    const server = await anthropicServer("small");
    server.reply("Fine.");
    const messages: Message[] = [
      user("Go"),
      { role: "system", text: "Only look." },
      called("a"),
      result("a", "done", { type: "tool", name: "late" }),
    ];
    const tools = [tool("look", { strict: true }), tool("late", { deferred: true })];
    const { usage } = await ask(await server.connect(), { messages, tools });
    expect(JSON.stringify(server.last())).not.toMatch(
      /thinking|cache_control|strict|defer_|_reference|"role":"system"/,
    );
    expect(usage.costUsd).toBeUndefined();
  });

  test.each([
    ["end_turn", 100, "calls"],
    ["tool_use", 20, "cut"],
  ])("calls that end in %s after 20 of %i tokens count as %s", async (stop, maxTokens, expected) => {
    const server = await anthropicServer("small");
    server.reply({ blocks: [call("look")], stop });
    expect((await ask(await server.connect({ maxTokens }))).stop).toBe(expected);
  });
});
