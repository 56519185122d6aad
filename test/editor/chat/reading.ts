import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { write } from "../../support/folders";
import { call, thinking, text } from "../../support/model-server";
import { refund } from "../desk";
import { desk, lastRequest } from "./shared-desk";

describe("reading a reply", () => {
  test("a place opens its file, code is inserted and copied, and a selection comes back", async () => {
    write(join(desk.folder, "lib", "total.txt"), "one\ntwo\nthree\n");
    desk.model.reply("See `total.txt:2`.\n\n```js\nconst added = 1;\n```\n\nThat is all.", "Seen.");
    await desk.say("Where?");
    await desk.answered("That is all.");
    await desk.button("total.txt:2").click();
    await desk.statusItem("Ln 2, Col 1").waitFor();
    await desk.button("Insert at cursor").click();
    const line = desk.page.locator(".view-line").filter({ hasText: "added" });
    await line.waitFor();

    await desk.page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
    await desk.button("Copy code").click();
    await expect
      .poll(() => desk.page.evaluate(() => navigator.clipboard.readText()))
      .toBe("const added = 1;\n");

    await line.click({ clickCount: 3 });
    await desk.page.keyboard.press("Control+Alt+H");
    await desk.button("Remove lib/total.txt:2").waitFor();
    await desk.say("Explain");
    await desk.answered("Seen.");
    expect(lastRequest()).toMatch(/Attached: lib\/total\.txt:2\].{0,30}const added = 1;/);
    await desk.command("View: Close All Editors");
  });

  test("thinking and reads are folded, and a timeline marks the time held", async () => {
    const lookups = [8841, 8842, 8843].map((id) => call("orders__lookup_order", { order_id: `ord_${id}` }));
    desk.model.reply(
      [thinking("Three orders to check."), ...lookups],
      [text("Paying."), refund(8841, 42), call("mail__list_tickets")],
      "Done.",
    );
    await desk.say("Check them");
    await desk.button("Approve").click();
    await desk.answered("Done.");
    const lanes = desk.chat.getByRole("figure", { name: "Timeline" }).getByRole("img");
    expect(await lanes.evaluateAll((all) => all.map(({ ariaLabel }) => ariaLabel))).toEqual([
      expect.stringMatching(/^held for .*, ran for/),
      expect.stringMatching(/^ran for/),
    ]);
    const reads = desk.chat.getByRole("group", { name: "orders__lookup_order: done" });
    expect([await reads.count(), await desk.chat.getByText("Three orders").count()]).toEqual([0, 0]);
    await desk.button("3 reads: lookup_order ×3").press("Enter");
    await desk.button("Thinking").press("Enter");
    await desk.chat.getByText("Three orders to check.").waitFor();
    expect(await reads.count()).toBe(3);
  });

  test("edited files are listed with their line counts, and undone and redone from there", async () => {
    desk.model.reply([call("write_file", { path: "made.txt", content: "a\nb\n" })], "Written.");
    await desk.say("Write it");
    await desk.answered("Written.");
    await desk.button("made.txt +2 −0").waitFor();
    const exists = () => existsSync(join(desk.folder, "made.txt"));
    await desk.button("Undo").click();
    await expect.poll(exists).toBe(false);
    await desk.button("Redo").click();
    await expect.poll(exists).toBe(true);
  });

  test("the meter adds up the runs, and /compact leaves the whole chat in sight", async () => {
    const usage = { input_tokens: 20_000, cache_read_input_tokens: 80_000, output_tokens: 1000 };
    desk.model.reply({ blocks: [text("A long answer.")], usage }, "We talked.");
    await desk.say("Talk");
    await desk.answered("A long answer.");
    await desk.chat.getByText(/^101K tokens · 80% cached · about \$/).waitFor();
    await desk.chat.getByRole("button", { name: /^(10% of|101K in) context · about \$/ }).waitFor();
    await desk.say("/compact");
    await desk.chat.getByRole("button", { name: /^Compacted/ }).click();
    await desk.chat.getByText("We talked.").waitFor();
    expect(await desk.chat.getByText("A long answer.").count()).toBe(1);
    await desk.chat
      .getByRole("contentinfo")
      .getByRole("button", { name: /about \$/ })
      .click();
    await desk.chat.getByRole("row", { name: "Requests 1 2" }).waitFor();
  });
});
