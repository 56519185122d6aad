import { existsSync } from "node:fs";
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
