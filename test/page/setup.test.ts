import { join } from "node:path";
import { expect, test } from "vitest";
import { openChat } from "../support/chat-page";
import { write } from "../support/folders";

test("a command is completed and sent, and the details list what was loaded", async () => {
  const t = await openChat();
  write(join(t.root, "AGENTS.md"), "x".repeat(2_500));
  write(
    join(t.root, ".claude/commands/review.md"),
    "---\ndescription: Look <b>hard</b>\n---\nReview $1 closely.",
  );
  await t.input.fill("/rev");
  await t.page.getByRole("option", { name: "/review Look <b>hard</b>" }).click();
  t.model.reply("Fine.");
  await t.say(`${await t.input.inputValue()}a.ts`);
  await t.answered("Fine.");
  expect(JSON.stringify(t.model.requests[0]!.messages)).toContain("Review a.ts closely.");
  await t.page.getByRole("button", { name: /context · / }).click();
  await t.page.getByRole("row", { name: "AGENTS.md 2.5 KB" }).waitFor();
});
