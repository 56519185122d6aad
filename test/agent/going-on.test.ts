import { PNG } from "pngjs";
import { expect, test } from "vitest";
import { call, text } from "../support/model-server";
import { openWindow, openWorkspace } from "../support/workspace";

test("compacting in mid-run keeps the request's attachments, and says which it had to cut", async () => {
  const t = await openWorkspace({ model: { contextWindow: 60_000 } });
  const data = PNG.sync.write(new PNG({ width: 8, height: 8 })).toString("base64");
  const step = {
    blocks: [text("Working."), call("todo", { action: "list" })],
    usage: { input_tokens: 990_000 },
  };
  t.model.reply(step, "Summary.", step, "Summary again.", "Done.");
  await t.workspace.ask(t.chat, "Follow these", {
    attachments: [
      { label: "spec.txt", content: [{ type: "text", text: "the whole spec" }] },
      { label: "shot.png", content: [{ type: "image", mediaType: "image/png", data }] },
      { label: "log.txt", content: [{ type: "text", text: "line ".repeat(20_000) }] },
    ],
  });
  const sent = JSON.stringify(t.model.requests.at(-1)!.messages);
  expect(sent).toMatch(/the whole spec.*"type":"image".*log\.txt.*no longer fits.*Summary again/);
  expect(sent).not.toContain("Working.");
});

test("branches can be switched between, and the model is told of the other's writes", async () => {
  const t = await openWorkspace({ workers: ["a"] }, { approve: ["*"] });
  t.model.reply("One.", [call("a__write", { id: 1 })], "Two.", "Three.", "Four.");
  const first = await t.ask("Left");
  const second = await t.workspace.ask(t.chat, "Right", { replaces: first.id });
  const seen = () =>
    JSON.stringify(t.model.requests.at(-1)!.messages).match(/Left|Right|Further|still stand/g);
  await t.chat.switchTo(first.id);
  await t.ask("Further");
  expect(seen()).toEqual(["Left", "still stand", "Further"]);
  await expect(t.chat.switchTo(first.id)).rejects.toThrow("not set aside");
  await t.chat.switchTo(second.id);
  await t.ask("Last");
  expect(seen()).toEqual(["Right"]);
  expect(openWindow(t).chat.history.messages).toEqual(t.chat.history.messages);
});
