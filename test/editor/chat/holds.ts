import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { call, hang } from "../../support/model-server";
import { refund } from "../desk";
import { amountsPaid, answerToast, desk, results } from "./shared-desk";

describe("a held call", () => {
  test("is declined with a reason that reaches the model", async () => {
    desk.model.reply([refund(8841, 42)], "Understood.");
    await desk.say("Refund it");
    await desk.chat.getByRole("textbox", { name: "Reason for declining" }).fill("Offer a voucher");
    await desk.button("Decline").click();
    await desk.answered("Understood.");
    expect(results()[0]).toMatch(/declined.*Offer a voucher/);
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
    desk.model.reply([refund(8841, 40)], "Refunded.");
    await desk.say("Refund it");
    await desk.button("Edit arguments").click();
    const editor = desk.chat.getByRole("textbox", { name: "Arguments" });
    const proposed = await editor.inputValue();
    await editor.fill(proposed.replace("40", '"17"'));
    await desk.button("Approve").click();
    await desk.heldCard.getByRole("alert").getByText("amount").waitFor();
    await editor.fill(proposed.replace("40", "17"));
    await desk.button("Approve").click();
    await desk.answered("Refunded.");
    expect(amountsPaid()).toEqual([17]);
    expect(results()[0]).toMatch(/\b17\b/);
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

  test("can grant its tool to one chat, and let it repeat there", async () => {
    const again = () => [refund(8841, 1)];
    desk.model.reply(again(), again(), again(), "Paid thrice.", again());
    await desk.say("Refund it three times");
    await desk.button("Always allow…").click();
    await desk.chat.getByRole("checkbox", { name: "Let it repeat without asking" }).check();
    await desk.button("In this chat").click();
    await desk.answered("Paid thrice.");
    expect(amountsPaid()).toEqual([1, 1, 1]);

    await desk.command("Holdfast: New Chat");
    await desk.say("And here");
    await desk.heldCard.waitFor();
    expect(amountsPaid()).toEqual([1, 1, 1]);
  });

  test("says which commands a grant covers, and that they get full access", async () => {
    desk.model.reply([call("shell", { command: "node --version", access: "full" })], "Ran.");
    await desk.say("Which Node is this?");
    await desk.button("Always allow…").click();
    const terms = desk.chat.getByRole("group", { name: "Always allow" });
    expect(await terms.innerText()).toMatch(/start with these words[^]*\bnode\b[^]*with full access/);
    await desk.button("In this chat").click();
    await desk.answered("Ran.");
    await desk.command("Holdfast: List and Revoke Grants");
    await desk.page
      .getByRole("checkbox", { name: /^shell: node.*in this chat, with full access/ })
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
