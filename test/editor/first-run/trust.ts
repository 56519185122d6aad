import { expect, test } from "vitest";
import { accessibilityFaults } from "../../support/accessibility";
import { desk, review } from "./shared-desk";

const workers = () => desk.chat.getByRole("region", { name: "Workers" });

test("an untrusted folder starts no worker and cannot be accepted", async () => {
  await desk.page.getByRole("button", { name: /^No, I don't trust/ }).click();
  await desk.command("Holdfast: Review Workspace Configuration");
  await desk.findChat();
  await desk.button("Trust the Folder First").waitFor();
  expect(await desk.button("Accept").count()).toBe(0);
  await desk.say("/workers");
  await workers().getByText("0 workers, 0 tools").waitFor();
  expect(desk.records("starts")).toEqual([]);
});

test("a trusted folder's workers start only once their definitions are accepted", async () => {
  await desk.button("Manage Trust").click();
  await desk.page.getByRole("button", { name: "Trust", exact: true }).click();
  await desk.page.getByText("You trust this folder").waitFor();
  await desk.page.getByRole("button", { name: /^Close Modal Editor/ }).click();
  await desk
    .notification("Nothing in it starts")
    .getByRole("button", { name: "Review Configuration" })
    .click();
  await expect.poll(() => review().textContent()).toContain("workers/orders.mjs");
  await review().getByText("refund_limit").first().waitFor();
  expect(desk.records("starts")).toEqual([]);
  await desk.button("Accept").click();
  await desk.button("3 workers").waitFor();
  await desk.say("/workers");
  await workers().getByText("3 workers, 8 tools").waitFor();
  expect(desk.records("starts")).toHaveLength(1);
});

test("the empty chat offers the three providers, and contacts none", async () => {
  await desk.button("Close").click();
  const offered = desk.chat.getByRole("list", { name: "Providers" }).locator("strong");
  await expect
    .poll(() => offered.allInnerTexts())
    .toEqual(["Anthropic", "OpenAI-compatible", "VS Code's models"]);
  expect(await accessibilityFaults(desk.chat)).toEqual([]);
  await desk.photograph("providers");
  expect(desk.model.refusals).toEqual([]);
});

test("a mistyped command says what is wrong and keeps the draft", async () => {
  for (const [draft, complaint] of [
    ["/wrokers", "There is no command /wrokers"],
    ["/call orders__lookup_order {oops", "not valid JSON"],
  ] as const) {
    await desk.enter(draft);
    await desk.chat.getByRole("alert").getByText(complaint).waitFor();
    expect(await desk.input.inputValue()).toBe(draft);
  }
});

test("with no key, /call reads at once and holds a refund until it is approved", async () => {
  await desk.say('/call orders__lookup_order {"order_id": "ord_8841"}');
  await desk.chat.getByText("customer-1@example.com").waitFor();
  await desk.button("Send").waitFor();
  await desk.say('/call orders__issue_refund {"order_id": "ord_8841", "amount": 42, "reason": "damaged"}');
  await desk.heldCard.waitFor();
  expect(desk.records("refunds")).toEqual([]);
  await desk.button("Approve").click();
  await desk.chat.getByRole("group", { name: "orders__issue_refund: sent" }).waitFor();
  expect(desk.records("refunds")).toMatchObject([{ order_id: "ord_8841", amount: 42 }]);
  await desk.command("Notifications: Clear All Notifications");
});
