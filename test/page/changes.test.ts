import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openChat } from "../support/chat-page";
import { call } from "../support/model-server";

test("a job's changes are listed apart, and Undo takes back only the ticked ones", async () => {
  const t = await openChat();
  t.model.reply(
    [
      call("shell", {
        command: "echo a > a.js; echo b > b.js; sleep 60",
        access: "workspace",
        background: true,
      }),
    ],
    [call("shell", { command: "until [ -s b.js ]; do sleep 0.02; done", access: "read" })],
    [call("shell", { command: "for n in $(seq 25); do echo $n > $n.txt; done", access: "workspace" })],
    "Built.",
  );
  await t.say("Build it");
  await t.answered("Built.");
  const card = t.page.getByRole("group", { name: "Changed files" });
  await card.getByText("25 files changed").waitFor();
  await t.button("Show 5 more").click();
  await card.getByRole("checkbox", { name: "Undo a.js too" }).check();
  await t.button("Undo").click();
  const left = () => ["1.txt", "a.js", "b.js"].filter((name) => existsSync(join(t.root, name)));
  await expect.poll(left, { timeout: 25_000 }).toEqual(["b.js"]);
});

test("files are kept, undone run by run and redone, and only the buttons that apply show", async () => {
  const t = await openChat();
  const file = join(t.root, "a.txt");
  const text = () => (existsSync(file) ? readFileSync(file, "utf8").trim() : "none");
  const runs = {
    one: call("write_file", { path: "a.txt", content: "one\n" }),
    two: call("shell", { command: "echo two > a.txt", access: "workspace" }),
    three: call("edit_file", { path: "a.txt", old: "two", new: "three" }),
  };
  for (const [word, change] of Object.entries(runs)) {
    t.model.reply([change], `Now ${word}.`);
    await t.say(`Make it ${word}`);
    await t.answered(`Now ${word}.`);
  }
  const card = t.page.getByRole("group", { name: "Changed files" }).last();
  const header = () => card.locator("header :is(h3, button)").allInnerTexts();
  await expect.poll(header).toEqual(["1 file changed", "Keep All", "Undo"]);
  await t.photograph("changes");
  await card.getByRole("button", { name: "Keep All" }).click();
  await expect.poll(header).toEqual(["1 file kept", "Undo"]);
  await card.getByRole("button", { name: "a.txt kept +1 −1" }).waitFor();
  await t.photograph("changes-kept");

  const texts = [];
  for (const direction of ["undo", "undo", "undo", "undo", "redo", "redo", "redo", "undo"]) {
    await t.command(`holdfast.${direction}Run`);
    texts.push(text());
  }
  expect(texts).toEqual(["two", "one", "none", "none", "one", "two", "three", "two"]);
  await expect.poll(header).toEqual(["1 file undone", "Redo"]);
});
