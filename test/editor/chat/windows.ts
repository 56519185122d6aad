import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { cache } from "../../../dev/paths.mjs";
import { stateFolder } from "../../../src/app/locations";
import { chatControls } from "../../support/chat-controls";
import { write } from "../../support/folders";
import { call, lastResults } from "../../support/model-server";
import { desk } from "../shared-desk";

describe("a window with no folder", () => {
  const home = () => join(desk.home, ".holdfast");
  let other: Awaited<ReturnType<typeof desk.newWindow>>;

  beforeAll(async () => {
    const shared = { v: 1, at: 1, chat: "c", run: "r", args: {}, authority: { by: "person" } };
    const lines = Array.from({ length: 1000 }, (_, index) => [
      { ...shared, type: "intent", id: `w${index}`, call: `c${index}`, tool: `write_${index}`, owner: "" },
      { v: 1, at: 1, type: "outcome", id: `w${index}`, outcome: index === 0 ? "unknown" : "done" },
    ]);
    write(
      join(stateFolder(home(), join(home(), "no-folder")), "ledger.jsonl"),
      [...lines.flat(), { damaged: true }].map((line) => `${JSON.stringify(line)}\n`).join(""),
    );
    const mine = { command: "node", args: [join(cache, "workers", "lab-worker.mjs")] };
    write(join(home(), "config.json"), { workers: { mine } });
    desk.model.reset();
    other = await desk.newWindow();
  });

  afterAll(async () => {
    await other?.page.close();
    write(join(home(), "config.json"), {});
  });

  test("has the user's own workers", async () => {
    const chat = chatControls(other.chat);
    await other.command("Holdfast: Open Chat");
    desk.model.reply([call("mine__photo")], "A grey square.");
    await chat.say("Take a photo");
    await chat.answered("A grey square.");
    expect(lastResults(desk.model.requests.at(-1))[0]?.content).toMatchObject([{ type: "image" }]);
  });

  test("lists damage first, then the oldest write of a long ledger if its outcome is unknown", async () => {
    const { page, command } = other;
    await command("Workers & Ledger: Focus on Ledger View");
    const rows = page.getByRole("tree", { name: "Ledger" }).getByRole("treeitem");
    await rows.first().getByText("The ledger is damaged").click();
    await page.getByRole("dialog").getByText("damaged in 1 place").waitFor();
    await page.getByRole("dialog").getByRole("button", { name: "Acknowledge" }).click();
    await expect.poll(() => rows.first().innerText()).toMatch(/write_0\s*outcome unknown/);
    await rows.first().click();
    await page.getByRole("option", { name: "It happened" }).click();
    await expect.poll(() => rows.nth(1).innerText()).toContain("write_999");
    await page.getByRole("tree", { name: "Ledger" }).press("End");
    await rows.getByText("900 more").click();
    await rows.getByText("write_899").waitFor();
  });
});
