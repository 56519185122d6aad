import { join } from "node:path";
import { beforeEach, describe, expect, test } from "vitest";
import { write } from "../../support/folders";
import { amountsPaid, desk, lastRequest, startAfresh } from "../shared-desk";

describe("writing a message", () => {
  beforeEach(startAfresh);

  test("@ attaches a file as it is at sending, a folder, the problems and a worker's resource", async () => {
    write(join(desk.folder, "policies", "refunds.txt"), "Refund within 30 days.\n");
    await desk.complete("@refunds.t", "@policies/refunds.txt");
    await desk.complete("@policies", "@policies/");
    await desk.complete("@prob", "@problems");
    await desk.complete("@handb", "@lab:handbook");
    await expect.poll(() => desk.attached.count()).toBe(4);
    write(join(desk.folder, "policies", "refunds.txt"), "Refund within 14 days.\n");
    desk.model.reply("Read them.");
    await desk.input.press("Enter");
    await desk.answered("Read them.");
    for (const sent of ["within 14 days", '"policies/refunds.txt"', "Attached: problems", "Wear goggles."])
      expect(lastRequest()).toContain(sent);
    expect(await desk.attached.count()).toBe(0);
  });

  test("neither a selection nor a problem of a secret file reaches the model", async () => {
    write(join(desk.folder, "secrets.json"), '{ "token": made_up }');
    write(join(desk.folder, "plain.json"), '{ "name": oops }');
    for (const name of ["plain.json", "secrets.json"]) {
      await desk.command("Go to File...");
      await desk.page.locator(".quick-input-box input").fill(join(desk.folder, name));
      await desk.page.locator(".quick-input-list").getByText(name).first().waitFor();
      await desk.page.keyboard.press("Alt+Enter");
      await desk.page.locator(`.monaco-editor[data-uri$="${name}"] .squiggly-error`).first().waitFor();
    }
    await desk.page.keyboard.press("ControlOrMeta+A");
    await desk.command("Holdfast: Add Selection to Holdfast Chat");
    await desk.notification("usually holds secrets").waitFor();
    await desk.complete("@prob", "@problems");
    await expect.poll(() => desk.attached.allInnerTexts()).toEqual(["problems"]);
    desk.model.reply("One problem.");
    await desk.input.press("Enter");
    await desk.answered("One problem.");
    expect(lastRequest()).toContain("plain.json:1");
    expect(lastRequest()).not.toContain("secrets.json");
    await desk.command("View: Close All Editors");
  });

  test("/ offers a worker's prompt, and asks for its arguments", async () => {
    desk.model.reply("Planned.");
    await desk.complete("/lab:pl", "/lab:plan");
    await desk.input.press("Enter");
    await desk.answerBox("plan: topic", "glue");
    await desk.answered("Planned.");
    expect(lastRequest()).toContain("Plan an experiment on glue.");
  });

  test("/ offers a script, whose writes are one table with rows to untick", async () => {
    await desk.complete("/refund", "/refund_late");
    await desk.input.press("Enter");
    await desk.answerBox("refund_late: days", "3");
    await desk.notification("Review 35 calls").waitFor();
    expect(await desk.notification("issue_refund").count()).toBe(1);
    await desk.button("Untick all").click();
    await desk.chat.getByRole("table").getByRole("checkbox", { name: "ord_8841" }).check();
    await desk.button("Approve 1, decline 34").click();
    await desk.button("36 calls: 1 done, 1 sent, 34 declined").click();
    await desk.chat.getByRole("group", { name: "orders__issue_refund: sent" }).waitFor();
    expect(amountsPaid()).toEqual([42]);
  });
});
