import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, test } from "vitest";
import { stateFolder } from "../../../src/app/locations";
import { hang, text } from "../../support/model-server";
import { refund } from "../../support/chat-controls";
import { amountsPaid, answerToast, desk, startAfresh } from "../shared-desk";

const chatsFolder = () => join(stateFolder(join(desk.home, ".holdfast"), desk.folder), "chats");
const onOnly = (name: string) => desk.history.getByRole("button", { name, exact: true }).click();

async function search(words: string) {
  await desk.command("Holdfast: Show History");
  await desk.chat.getByRole("textbox", { name: "Search chats" }).fill(words);
  await expect.poll(() => desk.history.count()).toBe(1);
}

function isOnDisk(words: string) {
  const files = readdirSync(chatsFolder()).filter((name) => name.endsWith(".jsonl"));
  return files.some((name) => readFileSync(join(chatsFolder(), name), "utf8").includes(words));
}

describe("history", () => {
  beforeEach(startAfresh);

  test("finds a chat by what was said, and renames, opens, exports and deletes it", async () => {
    desk.model.reply("A zeppelin would do.");
    await desk.say("How shall we ship it?");
    await desk.answered("A zeppelin would do.");
    await desk.say("/new");
    await search("zeppelin");
    await onOnly("Rename");
    await desk.chat.getByRole("textbox", { name: "Chat name" }).fill("Airships");
    await desk.page.keyboard.press("Enter");
    await desk.history.getByRole("button", { name: /^Airships/ }).click();
    await desk.chat.getByRole("article").getByText("A zeppelin would do.").waitFor();

    await search("airships");
    await onOnly("Export to Markdown");
    const exported = desk.page.locator(".view-lines").filter({ hasText: "Airships" });
    await exported.getByText(/A\szeppelin\swould\sdo/).waitFor();
    await desk.command("View: Revert and Close Editor");

    await onOnly("Delete");
    expect(isOnDisk("zeppelin")).toBe(true);
    await onOnly("Delete for Good");
    await desk.chat.getByText("No chat has those words.").waitFor();
    expect(isOnDisk("zeppelin")).toBe(false);
  });

  test("two chats run at once, and a hold in the hidden one leads to it", async () => {
    const [first, second] = [hang(), hang()];
    desk.model.reply([first, refund(8841, 7)], [text("Still thinking"), second], "Paid seven.");
    await desk.say("Pay later");
    await first.reached;
    await desk.say("/new");
    await desk.chat.getByText("What needs doing?").waitFor();
    await desk.say("Ponder a paradox");
    await desk.statusItem("2 chats").waitFor();
    await second.reached;
    first.release();
    await answerToast("from another chat", "Review");
    await desk.heldCard.getByText("ord_8841").waitFor();

    await search("paradox");
    await desk.history.getByText("running").waitFor();
    await desk.history.getByRole("button").first().click();
    second.release();
    await desk.answered("Still thinking");
    await desk.button("Go There").click();
    await desk.button("Approve").click();
    await desk.answered("Paid seven.");
    expect(amountsPaid()).toEqual([7]);
  });
});
