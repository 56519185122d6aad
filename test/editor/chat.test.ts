import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { stateFolder } from "../../src/app/locations";
import { call, hang, lastResults, text } from "../support/model-server";
import { openDesk, refund, type Desk } from "./desk";

let desk: Desk;

beforeAll(async () => {
  desk = await openDesk({ withKey: true });
  await desk.notification("Holdfast configuration").getByRole("button", { name: "Review" }).click();
  await desk.button("Accept").click();
  await desk.say("/workers");
  await desk.chat.getByText("3 workers, 7 tools").waitFor();
});
afterAll(() => desk?.close());
afterEach((context) => desk.photographFailure(context));

beforeEach(async () => {
  if (await desk.button("Stop").isVisible()) await desk.button("Stop").click();
  await desk.button("Send").waitFor();
  await desk.say("/new");
  await desk.chat.getByText("What needs doing?").waitFor();
  if (await desk.notification(/./).count()) await desk.command("Notifications: Clear All Notifications");
  desk.model.reset();
  desk.forgetRecords();
});
afterEach(() => expect(desk.model.refusals).toEqual([]));

const results = () => lastResults(desk.model.requests.at(-1)).map((result) => result.text);
const amountsPaid = () => desk.records("refunds").map(({ amount }) => amount);
const answerToast = (about: string, name: string) =>
  desk.notification(about).getByRole("button", { name, exact: true }).click();

describe("a run", () => {
  test("fans out over workers, waits for a notification's approval, and fills the trees", async () => {
    const note = "ord_8841 was five days late.\nThe customer wants a refund.";
    desk.model.reply(
      [
        call("todo", { action: "add", task: "Refund the late order" }),
        call("scratchpad", { action: "write", note }),
        call("orders__lookup_order", { order_id: "ord_8841" }),
        call("mail__list_tickets"),
      ],
      [refund(8841, 42)],
      [call("todo", { action: "complete", number: 1 })],
      "Refunded.",
    );
    await desk.say("Handle the oldest ticket");
    await desk.row("Refund the late order").waitFor();
    await desk.heldCard.waitFor();
    expect(results().slice(2)).toEqual([
      expect.stringContaining("days_late"),
      expect.stringContaining("tkt_1"),
    ]);
    expect(amountsPaid()).toEqual([]);
    expect(await desk.input.evaluate((input) => input === document.activeElement)).toBe(true);

    const buttons = desk.notification("ord_8841").locator(".monaco-button");
    await expect.poll(() => buttons.allInnerTexts()).toEqual(["Approve", "Decline", "Review"]);
    await answerToast("ord_8841", "Approve");
    await desk.answered("Refunded.");
    expect(amountsPaid()).toEqual([42]);
    await desk.row("Refund the late order, done").waitFor();
    await desk.row(/^ord_8841 was five days late/).click();
    await desk.page.locator(".view-line").getByText("The customer wants a refund.").waitFor();
  });

  test("stops in the middle of a reply and leaves the chat usable", async () => {
    const pause = hang();
    desk.model.reply([text("Let me think"), pause], "Back again.");
    await desk.say("Take your time");
    await desk.chat.getByText("Let me think").waitFor();
    await desk.button("Stop").click();
    await pause.aborted;
    await desk.button("Resume").waitFor();
    await desk.say("Never mind");
    await desk.answered("Back again.");
    expect(JSON.stringify(desk.model.requests.at(-1)?.messages)).toContain("Never mind");
  });

  test("pauses at the step limit until Continue", async () => {
    desk.configure({ lab: true, maxSteps: 1 });
    onTestFinished(() => desk.configure({ lab: true }));
    desk.model.reply([call("mail__list_tickets")], "Five tickets.");
    await desk.say("Count the tickets");
    await desk.button("Continue").waitFor();
    expect(desk.model.requests).toHaveLength(1);
    await desk.button("Continue").click();
    await desk.answered("Five tickets.");
  });

  test("keeps /dagent to the worker that it names", async () => {
    desk.model.reply([call("mail__list_tickets")], "I cannot read mail.");
    await desk.say("/dagent orders Read the mail");
    await desk.answered("I cannot read mail.");
    await desk.chat.getByRole("group", { name: "mail__list_tickets: denied" }).waitFor();
    expect(results()[0]).not.toContain("tkt_1");
  });

  test("is not started by the Enter that ends a composition", async () => {
    desk.model.reply("Tokyo it is.");
    await desk.input.fill("とうきょう");
    await desk.input.dispatchEvent("keydown", { key: "Enter", isComposing: true });
    await desk.input.dispatchEvent("keydown", { key: "Enter", keyCode: 229 });
    await desk.say("東京");
    await desk.answered("Tokyo it is.");
    expect(JSON.stringify(desk.model.requests)).not.toContain("とうきょう");
  });

  test("shows a tool's image, and loads nothing that the model's text points at", async () => {
    let arrivals = 0;
    const listener = createServer((_, response) => response.end()).listen(0, "127.0.0.1");
    listener.on("connection", () => arrivals++);
    onTestFinished(() => void listener.close());
    await once(listener, "listening");
    const address = `http://127.0.0.1:${(listener.address() as AddressInfo).port}/?d=canary`;
    desk.model.reply([call("lab__photo")], `![chart](${address}) <img src="${address}">\n\nThat is all.`);
    await desk.say("Show me");
    await desk.answered("That is all.");
    await desk.chat.getByText("Image not loaded: chart").waitFor();
    const widths = () =>
      desk.chat
        .locator("img")
        .evaluateAll((all: HTMLImageElement[]) => all.map((image) => image.naturalWidth));
    await expect.poll(widths).toEqual([48]);
    // Even if an image did get into the page, its policy would refuse it.
    await desk.input.evaluate(
      (_, src) =>
        Object.assign(new Image(), { src })
          .decode()
          .catch(() => {}),
      address,
    );
    expect(arrivals).toBe(0);
  });
});

describe("a held call", () => {
  test("is declined with a reason that reaches the model", async () => {
    desk.model.reply([refund(8841, 420)], "Understood.");
    await desk.say("Refund it");
    await desk.chat.getByRole("textbox", { name: "Reason for declining" }).fill("The order was only 42");
    await desk.button("Decline").click();
    await desk.answered("Understood.");
    expect(results()[0]).toMatch(/declined.*The order was only 42/);
    expect(amountsPaid()).toEqual([]);
  });

  test("shows no link in its notification, which can decline it", async () => {
    desk.model.reply([refund(8841, 42, "[Details](command:holdfast.newChat)")], "Understood.");
    await desk.say("Refund it");
    await desk.notification("Details").waitFor();
    expect(await desk.notification("Details").locator(".notification-list-item-message a").count()).toBe(0);
    await answerToast("Details", "Decline");
    await desk.answered("Understood.");
    expect(amountsPaid()).toEqual([]);
  });

  test("outlasts a dismissed notification and a hidden view, and the status bar leads back to it", async () => {
    desk.model.reply([refund(8841, 42)], "Refunded.");
    await desk.say("Refund it");
    await desk.notification("ord_8841").waitFor();
    await desk.command("Notifications: Clear All Notifications");
    await desk.page.getByRole("tab", { name: /^Explorer/ }).click();
    const badge = desk.page.getByRole("tab", { name: /^Holdfast/ }).locator(".badge");
    await expect.poll(() => badge.innerText()).toBe("1");
    await desk.statusItem("1 call held").click();
    expect(amountsPaid()).toEqual([]);
    await desk.button("Approve").click();
    await desk.answered("Refunded.");
    expect(amountsPaid()).toEqual([42]);
    await badge.waitFor({ state: "hidden" });
  });

  test("is not answered by an earlier call's notification, and a double click approves one call once", async () => {
    desk.model.reply([refund(8841, 1)], [refund(8842, 2)], [refund(8843, 3)], "Finished.");
    await desk.say("First");
    await desk.notification("ord_8841").waitFor();
    await desk.button("Stop").click();
    await desk.button("Resume").waitFor();
    await desk.say("Second");
    await desk.notification("ord_8842").waitFor();
    // From the notification centre, since a toast hides itself on a slow machine.
    await desk.command("Notifications: Show Notifications");
    await answerToast("ord_8841", "Approve");
    await desk.notification("no longer open").waitFor();
    await desk.command("Notifications: Clear All Notifications");
    expect(amountsPaid()).toEqual([]);

    await desk.button("Approve").dblclick();
    await desk.heldCard.getByText("ord_8843").waitFor();
    await desk.button("Approve").dispatchEvent("click", { detail: 2 });
    await desk.button("Decline").click();
    await desk.answered("Finished.");
    expect(amountsPaid()).toEqual([2]);
  });

  test("runs with the arguments as edited, once they fit", async () => {
    desk.model.reply([refund(8841, 9000)], "Refunded.");
    await desk.say("Refund it");
    await desk.button("Edit arguments").click();
    const editor = desk.chat.getByRole("textbox", { name: "Arguments" });
    const proposed = await editor.inputValue();
    await editor.fill(proposed.replace("9000", '"900"'));
    await desk.button("Approve").click();
    await desk.heldCard.getByRole("alert").getByText("amount").waitFor();
    await editor.fill(proposed.replace("9000", "900"));
    await desk.button("Approve").click();
    await desk.answered("Refunded.");
    expect(amountsPaid()).toEqual([900]);
    expect(results()[0]).toMatch(/\b900\b/);
  });

  test("shares one notification and one list with the rest of its reply, and can be unticked", async () => {
    desk.model.reply([refund(8841, 1), refund(8842, 2), refund(8843, 3)], "Two of three.");
    await desk.say("Refund them");
    await desk.notification("these 3 calls").waitFor();
    expect(await desk.notification("issue_refund").count()).toBe(1);
    await answerToast("these 3 calls", "Review");
    await desk.chat.getByRole("checkbox", { name: "ord_8842" }).uncheck();
    await desk.button("Approve 2, decline 1").click();
    await desk.answered("Two of three.");
    expect(amountsPaid()).toEqual([1, 3]);
    expect(results()[1]).toContain("declined");
  });

  test("can grant its tool, until the grant is revoked", async () => {
    desk.model.reply([refund(8841, 1)], [refund(8842, 2)], "Both paid.", [refund(8843, 3)]);
    await desk.say("Refund two");
    await desk.button("Always allow…").click();
    await desk.button("In this workspace").click();
    await desk.answered("Both paid.");
    expect(amountsPaid()).toEqual([1, 2]);

    await desk.command("Holdfast: List and Revoke Grants");
    await desk.page.locator(".quick-input-list").getByText("orders__issue_refund").click();
    await desk.page.getByRole("button", { name: "OK", exact: true }).click();
    await desk.statusItem("Revoked 1 grant").waitFor();
    await desk.say("And another");
    await desk.heldCard.waitFor();
    expect(amountsPaid()).toEqual([1, 2]);
  });
});

describe("a write with an unknown outcome", () => {
  async function launch() {
    await desk.say("Launch it");
    await desk.button("Approve").click();
    await expect.poll(() => desk.records("launches")).toHaveLength(1);
  }

  test("warns on the next attempt, and is settled from the ledger", async () => {
    desk.model.reply([call("lab__launch")], [call("lab__launch")], "Left alone.");
    await launch();
    await desk.button("Stop").click();
    await desk.button("Resume").click();
    await desk.heldCard.getByText("nobody knows whether it took effect").waitFor();
    await desk.button("Decline").click();
    await desk.answered("Left alone.");

    await desk.command("Notifications: Clear All Notifications");
    await desk.statusItem("1 unknown outcome").click();
    const entry = desk.row(/^Unknown: lab__launch.*approved by a person.*Launch it/);
    await entry.hover();
    await entry.getByRole("button", { name: "It did not" }).click();
    await desk.chat.getByRole("group", { name: "lab__launch: settled: it did not happen" }).waitFor();
    await desk.row(/^lab__launch, settled as not-run/).waitFor();
    expect(desk.records("launches")).toHaveLength(1);
  });

  test("survives a reload, is settled on its card, and is not sent again on Resume", async () => {
    desk.model.reply(
      [call("todo", { action: "add", task: "Launch once" }), call("lab__launch")],
      "Carried on.",
    );
    await launch();
    await desk.reload();
    await desk.chat.getByRole("group", { name: "lab__launch: unknown" }).waitFor();
    await desk.row("Launch once").waitFor();
    await desk.button("It happened").click();
    await desk.chat.getByRole("group", { name: "lab__launch: settled: it happened" }).waitFor();
    await desk.button("Resume").click();
    await desk.answered("Carried on.");
    expect(JSON.stringify(desk.model.requests.at(-1)?.messages)).toContain("did take effect");
    expect(desk.records("launches")).toHaveLength(1);
  });
});

describe("another window", () => {
  async function openWindow(folder: string) {
    const other = await desk.newWindow(folder);
    onTestFinished(() => other.page.close());
    return other;
  }

  /** A folder of its own, whose ledger already holds these lines. */
  function folderWithLedger(name: string, lines: object[]) {
    const folder = join(dirname(desk.folder), name);
    const state = stateFolder(join(desk.home, ".holdfast"), folder);
    for (const path of [join(folder, ".holdfast"), state]) mkdirSync(path, { recursive: true });
    writeFileSync(join(state, "ledger.jsonl"), lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
    return folder;
  }

  test("follows this one's run, and cannot answer its hold", async () => {
    desk.model.reply([refund(8841, 42)], "Refunded.");
    await desk.say("Refund it");
    await desk.heldCard.waitFor();
    const other = await openWindow(desk.folder);
    await other.command("Holdfast: Open Chat");
    await other.chat.getByText("Running in another window").waitFor();
    await other.chat.getByRole("group", { name: "orders__issue_refund: held" }).waitFor();
    expect(await other.chat.getByRole("button", { name: "Approve" }).count()).toBe(0);
    await desk.page.bringToFront();
    await desk.button("Approve").click();
    await other.page.bringToFront();
    await other.chat.getByText("Refunded.").waitFor();
    expect(amountsPaid()).toEqual([42]);
  });

  test("with no folder chats with the user's own workers", async () => {
    const lab = { command: "node", args: [join(desk.folder, "workers", "lab.mjs")] };
    writeFileSync(join(desk.home, ".holdfast", "config.json"), JSON.stringify({ workers: { mine: lab } }));
    onTestFinished(() => writeFileSync(join(desk.home, ".holdfast", "config.json"), "{}"));
    const other = await openWindow(folderWithLedger("closed", []));
    await Promise.all([other.page.waitForEvent("load"), other.command("Workspaces: Close Workspace")]);
    await other.page.getByRole("tab", { name: /^Holdfast/ }).click();
    desk.model.reply([call("mine__photo")], "A grey square.");
    await other.chat.getByRole("textbox", { name: "Message" }).fill("Take a photo");
    await other.chat.getByRole("button", { name: "Send" }).click();
    await other.chat.getByText("A grey square.").waitFor();
    expect(lastResults(desk.model.requests.at(-1))[0]?.content).toMatchObject([{ type: "image" }]);
  });

  test("lists the oldest write of a long ledger first if its outcome is unknown", async () => {
    const shared = { v: 1, at: 1, chat: "c", run: "r", args: {}, authority: { by: "person" } };
    const lines = Array.from({ length: 1000 }, (_, index) => [
      { ...shared, type: "intent", id: `w${index}`, call: `c${index}`, tool: `write_${index}`, owner: "" },
      { v: 1, at: 1, type: "outcome", id: `w${index}`, outcome: index === 0 ? "unknown" : "done" },
    ]);
    const { page, command } = await openWindow(folderWithLedger("busy", lines.flat()));
    await command("Workers & Ledger: Focus on Ledger View");
    const rows = page.getByRole("tree", { name: "Ledger" }).getByRole("treeitem");
    await expect.poll(() => rows.first().innerText()).toContain("Unknown: write_0");
    await rows.first().click();
    await page.getByRole("option", { name: "It happened" }).click();
    await expect.poll(() => rows.first().innerText()).toContain("write_999");
    await page.getByRole("tree", { name: "Ledger" }).press("End");
    await rows.getByText("900 more").click();
    await rows.getByText("write_899").waitFor();
  });

  test("says so when Holdfast cannot start", async () => {
    const { page, chat } = await openWindow(folderWithLedger("newer", [{ v: 999 }]));
    await page.getByRole("tab", { name: /^Holdfast/ }).click();
    await page.locator(".notification-list-item").getByText("Holdfast could not start").waitFor();
    expect(await chat.getByRole("alert").innerText()).toContain("newer Holdfast");
  });
});
