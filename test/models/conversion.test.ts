import { expect, test, vi } from "vitest";
import type { Message } from "../../src/core/model";
import { ask, called, result, user } from "./chat";
import { anthropicServer, openAiServer } from "./servers";

test.each([
  ["anthropic", () => anthropicServer()],
  ["openai", () => openAiServer()],
])("%s serialises a message once, however many steps and runs follow", async (_name, start) => {
  const server = await start();
  const toJSON = vi.fn(() => ({ id: 1 }));
  const reply: Message = {
    role: "assistant",
    blocks: [{ type: "call", id: "a", name: "look", args: { toJSON } }],
  };
  const messages = [user("Go"), reply, result("a", "done", "Fine.")];
  for (const id of ["b", "c", "d"]) {
    server.reply("Seen.");
    await ask(await server.connect(), { messages });
    messages.push(called(id), result(id, "done", "Fine."));
  }
  expect(server.last().messages.length).toBeGreaterThanOrEqual(7);
  expect(toJSON).toHaveBeenCalledOnce();
});

test("a branch gets nothing of what it replaced", async () => {
  const server = await openAiServer();
  const opening = user("Go");
  server.reply("One.", "Two.");
  for (const next of ["left", "right \\ud83e"])
    await ask(await server.connect(), { messages: [opening, user(next)] });
  expect(server.last().messages.at(-1)).toEqual({ role: "user", content: "Go\n\nright \\ud83e" });
});
