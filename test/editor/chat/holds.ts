import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { call, hang } from "../../support/model-server";
import { refund } from "../../support/chat-controls";
import { amountsPaid, answerToast, desk, results, startAfresh } from "../shared-desk";

describe("a held call", () => {
  beforeEach(startAfresh);

  test("is declined from its notification, with the card's reason", async () => {
    desk.model.reply([refund(8841, 42)], "Understood.");
    await desk.say("Refund it");
    // A call that is touched before it is announced gets only Review.
    await desk.notification("ord_8841").waitFor();
    await desk.chat.getByRole("textbox", { name: "Reason for declining" }).fill("Offer a voucher");
    await answerToast("ord_8841", "Decline");
    await desk.answered("Understood.");
    expect(results()[0]).toMatch(/declined.*Offer a voucher/);
    expect(amountsPaid()).toEqual([]);
  });

  test("shows no link in its notification, which so cannot show it whole or approve it", async () => {
    desk.model.reply([refund(8841, 42, "[Details](command:holdfast.newChat)")], "Understood.");
    await desk.say("Refund it");
    await desk.notification("Details").waitFor();
    expect(await desk.notification("Details").locator(".notification-list-item-message a").count()).toBe(0);
    expect(await desk.notification("Details").locator(".monaco-button").allInnerTexts()).toEqual(["Review"]);
    await desk.button("Decline").click();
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

  test("is not approved by its notification once it has been edited", async () => {
    desk.model.reply([refund(8841, 40)], "Refunded.");
    await desk.say("Refund it");
    await desk.notification("ord_8841").waitFor();
    await desk.button("Edit arguments").click();
    await desk.chat.getByRole("textbox", { name: "amount" }).fill("4");
    await desk.command("Notifications: Show Notifications");
    await answerToast("ord_8841", "Approve");
    await desk.notification("your click did nothing").waitFor();
    await desk.photograph("late-click");
    await desk.command("Notifications: Clear All Notifications");
    await desk.button("Approve").click();
    await desk.answered("Refunded.");
    expect(amountsPaid()).toEqual([4]);
  });

  test("waits while the configuration is faulty, which shows only until it is mended", async () => {
    const sound = readFileSync(desk.configFile, "utf8");
    onTestFinished(() => desk.saveConfiguration(sound));
    desk.model.reply([refund(8841, 1), refund(8842, 2)], "One of two.");
    await desk.say("Refund them");
    await desk.chat.getByRole("checkbox", { name: "ord_8842" }).uncheck();
    desk.saveConfiguration(sound.replace("{", '{ "rules": [{ "tool": '));
    await desk.chat.getByText("Held calls wait.").waitFor();
    await desk.statusItem("Holdfast configuration").waitFor();
    await desk.photograph("faulty-configuration");
    desk.configure({ lab: true, rules: JSON.parse('[{ "tool": "oders__*", "then": "deny" }]') });
    await desk.statusItem("Holdfast configuration").waitFor({ state: "hidden" });
    await desk.chat.getByRole("complementary").getByText("oders__*").waitFor();
    await desk.photograph("idle-rule");
    await desk.button("Approve 1, decline 1").click();
    await desk.answered("One of two.");
    expect(amountsPaid()).toEqual([1]);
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

  test("says which line a grant covers, and that it gets full access", async () => {
    desk.model.reply([call("shell", { command: "node --version", access: "full" })], "Ran.");
    await desk.say("Which Node is this?");
    await desk.button("Always allow…").click();
    const terms = desk.chat.getByRole("group", { name: "Always allow" });
    expect(await terms.innerText()).toMatch(/exactly the line "node --version".*unconfined/);
    expect(await terms.getByRole("checkbox").count()).toBe(0);
    await desk.photograph("grant-line");
    await desk.button("In this chat").click();
    await desk.answered("Ran.");
    await desk.command("Holdfast: List and Revoke Grants");
    await desk.page
      .getByRole("checkbox", { name: /^exactly the line "node --version".*unconfined.*in this chat/ })
      .first()
      .waitFor();
    await desk.page.keyboard.press("Escape");
  });

  test("takes neither the focus nor a keystroke when it opens with a diff", async () => {
    const pause = hang();
    desk.model.reply([pause, call("write_file", { path: ".gitattributes", content: "* text\n" })], "Left.");
    const typeOn = async () => {
      await desk.page.keyboard.type("yes 1 ");
      await desk.page.keyboard.press("Enter");
      await expect.poll(() => desk.input.inputValue()).toBe("");
    };
    await desk.say("Set the line endings");
    await pause.reached;
    await typeOn();
    pause.release();
    await typeOn();
    await desk.heldCard.getByText("+* text").waitFor();
    await typeOn();
    await desk.button("Open the diff in the editor").dispatchEvent("click");
    await desk.page.getByRole("tab", { name: /proposed/ }).waitFor();
    await typeOn();
    expect(await desk.chat.getByText("yes 1", { exact: true }).count()).toBe(4);
    await desk.button("Decline").click();
    await desk.answered("Left.");
    expect(existsSync(join(desk.folder, ".gitattributes"))).toBe(false);
  });
});
