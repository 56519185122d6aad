// Every state that a user sees, held to axe-core and to a narrow sidebar in each kind of theme.
import { describe, expect, onTestFinished, test } from "vitest";
import { call, hang, text, thinking } from "../../support/model-server";
import { accessibilityFaults } from "../accessibility";
import { refund } from "../desk";
import { desk } from "./shared-desk";

const themes = {
  "Dark Modern": "vscode-dark",
  "Dark High Contrast": "vscode-high-contrast",
  "Light High Contrast": "vscode-high-contrast-light",
  "Light Modern": "vscode-light",
};

const answer = `Refunded **ord_8841**. The limit is set in \`refund_limit.ts:8\`.

| Order | Days late | Paid |
|---|--:|--:|
| ord_8841 | 5 | 42.00 |

\`\`\`ts
// Late orders only
const late = orders.filter((order) => order.days > 3 && order.id !== "test");
\`\`\``;

const width = () => desk.chat.locator("body").evaluate((body) => body.clientWidth);

async function resizeTo(wanted: number) {
  const box = (await desk.page.locator(".part.sidebar").boundingBox())!;
  const [x, y] = [box.x + box.width, box.y + 20];
  const change = wanted - (await width());
  await desk.page.mouse.move(x, y);
  await desk.page.mouse.down();
  await desk.page.mouse.move(x + change, y);
  await desk.page.mouse.up();
  await expect.poll(width).toBe(wanted);
}

async function check(state: string) {
  const overflow = await desk.chat.locator("main").evaluate((main) => main.scrollWidth - main.clientWidth);
  expect.soft([state, overflow, await accessibilityFaults(desk.chat)]).toEqual([state, 0, []]);
}

async function photograph(state: string) {
  if (process.env.SCREENSHOTS && (await desk.notification(/./).count()))
    await desk.command("Notifications: Clear All Notifications");
  await desk.photograph(state);
}

/** Leaves a chat that has one of everything, with a review open at its end. */
async function passThroughEveryState() {
  const pause = hang();
  const lookups = [8841, 8842, 8843].map((id) => call("orders__lookup_order", { order_id: `ord_${id}` }));
  desk.model.reply(
    [thinking("Check the orders first."), ...lookups],
    [
      text("Only **ord_8841** was late, by five days. I will refund its total and"),
      pause,
      refund(8841, 42),
      call("mail__list_tickets"),
    ],
    [call("write_file", { path: "refunds.md", content: "ord_8841: 42\n" })],
    answer,
    { status: 400, message: "Your credit balance is too low." },
    [refund(8842, 12), refund(8841, 42), call("write_file", { path: ".gitattributes", content: "* text\n" })],
  );
  await photograph("empty");
  await desk.say("Refund whichever of these orders was late");
  await desk.chat.getByText("I will refund").waitFor();
  await photograph("streaming");
  pause.release();
  await desk.heldCard.waitFor();
  await photograph("held");
  await desk.button("Approve").click();
  await desk.button("Undo").waitFor();
  await photograph("finished");
  await desk.say("Email the customer too");
  await desk.button("Retry").waitFor();
  await photograph("failed");
  await desk.say("Refund the next two");
  await desk.button("Decline all").waitFor();
  await photograph("batch");
}

describe("the page", () => {
  test("has no fault that axe-core can find, in any kind of theme, at 250 px", async () => {
    const usual = await width();
    await passThroughEveryState();
    await resizeTo(250);
    onTestFinished(() => resizeTo(usual));
    await photograph("narrow");
    await desk.chat.getByRole("group", { name: "orders__issue_refund: done" }).locator("summary").click();
    await desk.chat.getByRole("button", { name: "Edit or answer this call alone" }).first().click();
    await desk.button("Always allow…").click();

    for (const [theme, kind] of Object.entries(themes)) {
      await desk.command("Preferences: Color Theme");
      await desk.page.getByPlaceholder(/Select Color Theme/).fill(theme);
      await desk.pick(theme);
      await desk.chat.locator(`body[data-vscode-theme-kind="${kind}"]`).waitFor();
      await desk.button("3 workers").click();
      // The panel takes the focus as it opens, which would close the suggestions.
      await desk.chat.locator(".panel:focus-within").waitFor();
      await desk.input.fill("/");
      await desk.chat.getByRole("listbox").waitFor();
      await check(`${theme}: a chat, the workers and suggestions`);
      await desk.input.fill("");

      await desk.command("Holdfast: Show History");
      await desk.button("Delete").first().click();
      await check(`${theme}: history`);
      await desk.button("Close").click();
    }
    await desk.chat.getByRole("button", { name: /context · / }).click();
    await check("usage");
    await desk.command("Holdfast: New Chat");
    await desk.button("Go There").waitFor();
    await check("an empty chat under a banner");
    await desk.button("Go There").click();
    await desk.button("Stop").waitFor();
  });
});
