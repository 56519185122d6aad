import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { stateFolder } from "../../../src/app/locations";
import { hang, text } from "../../support/model-server";
import { refund } from "../desk";
import { exchanges, writeLongChat } from "../long-chat.mjs";
import { amountsPaid, answerToast, desk } from "./shared-desk";

const chatsFolder = () => join(stateFolder(join(desk.home, ".holdfast"), desk.folder), "chats");
const listed = () => desk.chat.getByRole("region", { name: "History" }).getByRole("listitem");
const onOnly = (name: string) => listed().getByRole("button", { name, exact: true }).click();

async function search(words: string) {
  await desk.command("Holdfast: Show History");
  await desk.chat.getByRole("textbox", { name: "Search chats" }).fill(words);
  await expect.poll(() => listed().count()).toBe(1);
}

function isOnDisk(words: string) {
  const files = readdirSync(chatsFolder()).filter((name) => name.endsWith(".jsonl"));
  return files.some((name) => readFileSync(join(chatsFolder(), name), "utf8").includes(words));
}

describe("history", () => {
  test("finds a chat by what was said, and renames, opens, exports and deletes it", async () => {
    desk.model.reply("A zeppelin would do.");
    await desk.say("How shall we ship it?");
    await desk.answered("A zeppelin would do.");
    await desk.say("/new");
    await search("zeppelin");
    await onOnly("Rename");
    await desk.chat.getByRole("textbox", { name: "Chat name" }).fill("Airships");
    await desk.page.keyboard.press("Enter");
    await listed()
      .getByRole("button", { name: /^Airships/ })
      .click();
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
    await listed().getByText("running").waitFor();
    await listed().getByRole("button").first().click();
    second.release();
    await desk.answered("Still thinking");
    await desk.button("Go There").click();
    await desk.button("Approve").click();
    await desk.answered("Paid seven.");
    expect(amountsPaid()).toEqual([7]);
  });

  test("a chat of 5,000 messages stays small, and a reload brings back its hold and the draft", async () => {
    const elements = () => desk.chat.locator("body *").count();
    const newest = desk.chat.getByText(`Answer ${exchanges}.`);
    writeLongChat(chatsFolder(), "long", "Marathon");
    await search("marathon");
    await listed().getByRole("button").first().click();
    await newest.waitFor();
    await desk.button("Show Earlier Messages").click();
    await desk.chat.getByText(`Answer ${exchanges - 60}.`).waitFor();
    expect(await newest.count()).toBe(0);
    expect(await elements()).toBeLessThan(10_000);

    desk.model.reply([text("One more."), refund(8841, 9)]);
    await desk.say("Refund one more");
    await desk.heldCard.waitFor();
    expect(await elements()).toBeLessThan(10_000);
    await desk.input.pressSequentially("Half a thought @prob");
    await desk.chat.getByRole("option", { name: "@problems" }).click();
    await desk.button("Remove problems").waitFor();

    await desk.reload();
    await newest.waitFor();
    expect(await desk.input.inputValue()).toBe("Half a thought @problems ");
    await desk.button("Remove problems").click();
    // The reload ended the process that was asking, so the question is put afresh.
    desk.model.reply([refund(8841, 9)], "Paid nine.");
    await desk.button("Resume").click();
    await desk.heldCard.waitFor();
    expect(amountsPaid()).toEqual([]);
    await desk.button("Approve").click();
    await desk.answered("Paid nine.");
    expect(amountsPaid()).toEqual([9]);
  });
});
