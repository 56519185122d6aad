// Every state that a user sees, held to axe-core and to a narrow sidebar in each kind of theme.
import { expect, test } from "vitest";
import { accessibilityFaults } from "../support/accessibility";
import { refund } from "../support/chat-controls";
import { openChatWindow, type ChatWindow } from "../support/chat-page";
import { call, hang, text, thinking } from "../support/model-server";
import { makeProject } from "../support/project";
import { themes, type Theme } from "../support/themes";

const answer = `Refunded **ord_8841**. The limit is set in \`refund_limit.ts:8\`.

| Order | Days late | Paid |
|---|--:|--:|
| ord_8841 | 5 | 42.00 |

\`\`\`ts
// Late orders only
const late = orders.filter((order) => order.days > 3 && order.id !== "test");
\`\`\``;

async function check(t: ChatWindow, state: string, rules?: "all" | "colour") {
  const overflow = await t.page.locator("main").evaluate((main) => main.scrollWidth - main.clientWidth);
  expect.soft([state, overflow, await accessibilityFaults(t.page, rules)]).toEqual([state, 0, []]);
}

/** Leaves a chat that has one of everything, with a review open at its end. */
async function passThroughEveryState(t: ChatWindow) {
  const pause = hang();
  const lookups = [8841, 8842, 8843].map((id) => call("orders__lookup_order", { order_id: `ord_${id}` }));
  t.model.reply(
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
  await t.photograph("empty");
  await t.say("Refund whichever of these orders was late");
  await t.page.getByText("I will refund").waitFor();
  await t.photograph("streaming");
  pause.release();
  await t.heldCard.waitFor();
  await t.photograph("held");
  await t.button("Approve").click();
  await t.button("Undo").waitFor();
  await t.photograph("finished");
  await t.say("Email the customer too");
  await t.button("Retry").waitFor();
  await t.photograph("failed");
  await t.say("Refund the next two");
  await t.button("Decline all").waitFor();
  await t.photograph("batch");
}

test("the page has no fault that axe-core can find, in any kind of theme, at 250 px", async () => {
  const t = await openChatWindow(await makeProject({ desk: true, lab: true }));
  await t.command("holdfast.reviewConfiguration");
  await t.button("Accept").click();
  await t.page.getByRole("region", { name: "Workspace configuration" }).waitFor({ state: "detached" });
  // The history needs a chat besides the open one.
  t.model.reply("Hello.");
  await t.say("Hello");
  await t.answered("Hello.");
  await t.command("holdfast.newChat");
  await passThroughEveryState(t);
  await t.page.setViewportSize({ width: 250, height: 740 });
  await t.photograph("narrow");
  await t.page.getByRole("group", { name: "orders__issue_refund: sent" }).locator("summary").click();
  await t.page.getByRole("button", { name: "Edit or answer this call alone" }).first().click();
  await t.button("Always allow…").click();

  for (const theme of Object.keys(themes) as Theme[]) {
    await t.setTheme(theme);
    // Two themes of one kind differ only in colour, but high contrast adds borders.
    const rules = theme.startsWith("Dark") ? "all" : "colour";
    await t.button("3 workers").click();
    // The panel takes the focus as it opens, which would close the suggestions.
    await t.page.locator(".panel:focus-within").waitFor();
    await t.input.fill("/");
    await t.page.getByRole("listbox").waitFor();
    await check(t, `${theme}: a chat, the workers and suggestions`, rules);
    await t.input.fill("");

    await t.command("holdfast.showHistory");
    await t.button("Delete").first().click();
    await check(t, `${theme}: history`, rules);
    await t.button("Close").click();
  }
  await t.page.getByRole("button", { name: /context · / }).click();
  await check(t, "usage");
  await t.command("holdfast.newChat");
  await t.button("Go There").waitFor();
  await check(t, "an empty chat under a banner");
  await t.button("Go There").click();
  await t.button("Stop").waitFor();
});
