import { join } from "node:path";
import { beforeEach, describe, expect, test } from "vitest";
import { write } from "../../support/folders";
import { desk, lastRequest, startAfresh } from "../shared-desk";

describe("reading a reply", () => {
  beforeEach(startAfresh);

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
    await desk.command("File: Revert File");
    await desk.command("View: Close All Editors");
  });
});
