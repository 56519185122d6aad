import { beforeEach, describe, expect, test } from "vitest";
import { call } from "../../support/model-server";
import { refund } from "../../support/chat-controls";
import { amountsPaid, answerToast, desk, results, startAfresh } from "../shared-desk";

describe("a run", () => {
  beforeEach(startAfresh);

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
});
