import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openChat } from "../support/chat-page";
import { write } from "../support/folders";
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
  const text = () => readFileSync(file, "utf8");
  write(file, "one\n");
  for (const [old, next] of [
    ["one", "two"],
    ["two", "three"],
  ]) {
    t.model.reply([call("edit_file", { path: "a.txt", old, new: next })], `Now ${next}.`);
    await t.say(`Make it ${next}`);
    await t.answered(`Now ${next}.`);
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
  for (const direction of ["undo", "undo", "undo", "redo", "redo", "undo"]) {
    await t.command(`holdfast.${direction}Run`);
    texts.push(text().trim());
  }
  expect(texts).toEqual(["two", "one", "one", "two", "three", "two"]);
  await expect.poll(header).toEqual(["1 file undone", "Redo"]);
});
