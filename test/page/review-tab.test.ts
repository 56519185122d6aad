import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { cache } from "../../dev/paths.mjs";
import { accessibilityFaults } from "../support/accessibility";
import { refund } from "../support/chat-controls";
import { openChat, type ChatWindow } from "../support/chat-page";
import { call } from "../support/model-server";
import { themes, type Theme } from "../support/themes";

async function openTab(t: ChatWindow) {
  await t.button("Open in a tab").click();
  const tab = await t.editorTab();
  await tab.button("Decline all").click({ trial: true });
  const totals = tab.page.getByRole("list", { name: "Totals" });
  return { ...tab, totals, filter: tab.page.getByRole("textbox", { name: "Filter" }) };
}

test("a tab keeps step with its card, and approves nothing that its filter hides", async () => {
  const t = await openChat({ desk: "orders" });
  const refunds = [refund(8841, 0.1), refund(8842, 30, "lost\u202E"), refund(8843, 0.2), refund(8844, 9)];
  t.model.reply(refunds, "Two of four.");
  // So that the notification counts as in sight however slow the machine is.
  const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now());
  onTestFinished(() => clock.mockRestore());
  await t.say("Refund them");
  const toast = await t.notification("Review 4 calls");
  const tab = await openTab(t);
  await tab.totals.getByText("39.3").waitFor();
  await tab.page.getByRole("gridcell", { name: "lost\\u202e" }).waitFor();
  await t.page.getByRole("checkbox", { name: "ord_8844" }).uncheck();
  await tab.totals.getByText("30.3").waitFor();

  await tab.filter.fill("amount < 10");
  await tab.page.getByText("The filter hides 1 ticked row").waitFor();
  expect(await tab.button("Approve 3, decline 1").isDisabled()).toBe(true);
  for (const theme of Object.keys(themes) as Theme[]) {
    await tab.setTheme(theme);
    expect(await accessibilityFaults(tab.page, theme === "Dark Modern" ? "all" : "colour")).toEqual([]);
    if (process.env.SCREENSHOTS)
      await tab.page.screenshot({ path: join(cache, "screenshots", `page-tab-${theme}.png`) });
  }
  await tab.button("untick the hidden rows").click();
  await tab.totals.getByText("0.3", { exact: true }).waitFor();
  await t.button("Approve 2, decline 2").waitFor();
  await t.photograph("tab-card");
  expect(toast.isPutAway).toBeUndefined();
  await tab.button("Approve 2, decline 2").click();
  await t.answered("Two of four.");
  expect(toast.isPutAway).toBe(true);
  expect(t.amountsPaid()).toEqual([0.1, 0.2]);
  await expect.poll(t.openTabs, { timeout: 30_000 }).toBe(0);
});

test("a review too long for its card is ticked by keyboard and by range, and sent in its own order", async () => {
  const t = await openChat({ desk: "orders" });
  const code = `import { tools } from "holdfast";
    export function run() {
      for (let cents = 1; cents <= 210; cents++)
        try { tools.orders__issue_refund({ order_id: "ord_8841", amount: cents / 100, reason: "late" }); } catch {}
    }`;
  t.model.reply([call("run_code", { code })], "Six.");
  await t.say("Refund in parts");
  await t.page.getByText("This card leaves out 10 rows").waitFor();
  expect(await t.button("Approve all 210").isDisabled()).toBe(true);
  const tab = await openTab(t);
  const tick = (name: string) => tab.page.getByRole("checkbox", { name, exact: true });
  expect(await tab.page.getByRole("row").count()).toBeLessThan(50);
  await tick("Tick the rows that are shown").uncheck();
  await tab.button("amount").dblclick();
  await tick("Row 210").click();
  await tick("Row 208").click({ modifiers: ["Shift"] });
  for (const key of ["End", "Shift+ArrowUp", "Shift+ArrowUp", "Space"]) await tab.page.keyboard.press(key);
  await tab.page.getByRole("region", { name: "Details" }).getByText("0.03").waitFor();
  await tab.totals.getByText("6.33").waitFor();
  await tab.button("#").click();
  await tab.page.getByRole("region", { name: "Details" }).getByText("0.01").waitFor();
  expect(await tab.page.getByRole("row", { selected: true }).count()).toBe(1);
  await tab.page.keyboard.press("/");
  await tab.page.keyboard.type("nowhere");
  await tab.page.getByText("No row matches").waitFor();
  await tab.page.keyboard.press("Escape");
  await tab.button("Approve 6, decline 204").click();
  await t.answered("Six.");
  expect(t.amountsPaid()).toEqual([0.01, 0.02, 0.03, 2.08, 2.09, 2.1]);
});
