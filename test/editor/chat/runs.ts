import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { call, hang, text } from "../../support/model-server";
import { refund } from "../desk";
import { amountsPaid, answerToast, desk, lastRequest, results } from "./shared-desk";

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
    expect(lastRequest()).toContain("Never mind");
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
