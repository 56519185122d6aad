// What a user does in the chat, the same whether it is in an editor or on a page of its own.
import type { Frame, FrameLocator, Page } from "playwright-core";
import { vi } from "vitest";
import { call } from "./model-server";

export function refund(order: number, amount: number, reason = "late") {
  return call("orders__issue_refund", { order_id: `ord_${order}`, amount, reason });
}

export function chatControls(chat: Frame | FrameLocator | Page) {
  const input = chat.getByRole("textbox", { name: "Message" });
  const button = (name: string) => chat.getByRole("button", { name, exact: true });
  async function enter(text: string) {
    await input.fill(text);
    await input.press("Enter");
  }
  return {
    input,
    button,
    heldCard: chat.getByRole("region", { name: /^Held: / }),
    attached: chat.getByRole("list", { name: "Attached" }).getByRole("listitem"),
    history: chat.getByRole("region", { name: "History" }).getByRole("listitem"),
    enter,
    /** Also waits for the message to be taken, since until then Enter would do nothing to the next one. */
    async say(text: string) {
      await enter(text);
      await vi.waitUntil(async () => (await input.inputValue()) === "", { timeout: 30_000, interval: 20 });
    },
    /** Types the start of an `@` or a `/` word, and takes the first suggestion once it is `choice`. */
    async complete(typed: string, choice: string) {
      await input.pressSequentially(typed);
      await chat.getByRole("option", { name: choice, selected: true }).waitFor();
      await input.press("Enter");
    },
    /** Waits for the model's last words, and for the run to be over. */
    async answered(text: string) {
      await chat.getByText(text, { exact: true }).last().waitFor();
      await button("Send").waitFor();
    },
  };
}
