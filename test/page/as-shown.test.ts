// What is approved or typed is what goes, on every surface that can send it.
import { expect, test } from "vitest";
import { diffLines } from "../../src/core/diff";
import { openChat } from "../support/chat-page";
import { call, hang, text } from "../support/model-server";
import { scripted } from "../workers/support";

test("a notification and a batch's card spell out every unseen character, and a form leaves other fields alone", async () => {
  const properties = { kind: { enum: ["null", null] } };
  const inputSchema = { type: "object", properties, additionalProperties: true };
  const shop = scripted({ tools: [{ name: "write", inputSchema }] });
  const t = await openChat({ config: { workers: { shop: shop.entry } } });
  const to = "a\u00AD\u200D\u3164\uFE01@example.com";
  const spelt = String.raw`"a\u00ad\u200d\u3164\ufe01@example.com"`;
  const args = {
    to,
    kind: "null",
    none: null,
    empty: "",
    lines: "a\r\nb",
    code: "007",
    big: 2 ** 53 - 1,
    n: 1,
  };
  t.model.reply(
    [call("shop__write", { to })],
    [call("shop__write", { to, n: 1 }), call("shop__write", { to, n: 2 })],
    [call("shop__write", args)],
    "Over.",
  );
  await t.say("Write");
  expect.soft((await t.notification("shop__write")).message).toContain(spelt);
  await t.button("Decline").click();
  await t.button("Decline all").waitFor();
  expect.soft(await t.page.locator(".batch").textContent()).toContain(spelt);
  await t.button("Decline all").click();
  await t.button("Edit arguments").click();
  const choices = t.page.getByRole("combobox", { name: "kind" });
  await choices.waitFor();
  expect.soft(await choices.locator("option").allTextContents()).toEqual(['"null"', "null"]);
  await t.page.getByRole("textbox", { name: "n", exact: true }).fill("2");
  await t.button("Approve").click();
  await t.answered("Over.");
  expect(t.results()[0]).toContain(JSON.stringify({ ...args, n: 2 }));
});

test.each([
  ["a\r\nb\r\n", "a\r\nc\r\n", [" a", "-b", "+c"]],
  ["a\nb\n", "a\nb\r\n", [" a", "-b", "+b\r"]],
  ["a\r\n", "a\n", ["-a\r", "+a"]],
  ["", "a\r\n", ["+a\r"]],
])(
  "a diff from %j to %j hides only the carriage returns that end every line of both",
  (before, after, lines) => {
    expect(diffLines(before, after)!.slice(1)).toEqual(lines);
  },
);

test("what is typed in the same instant as Stop reaches the input, and is acted on", async () => {
  const t = await openChat();
  /** In one task of the page, so that the extension can have answered none of it. */
  const stopAndEnter = (typed: string) =>
    t.button("Stop").evaluate((stop: HTMLElement, value) => {
      stop.focus();
      stop.click();
      const focused = document.activeElement!;
      Object.assign(focused, { value });
      focused.dispatchEvent(new Event("input"));
      focused.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
    }, typed);
  const slow = call("shell", { command: "trap '' TERM; echo ready; sleep 600", access: "read" });
  t.model.reply([slow], [text("Again."), hang()]);
  await t.say("Start");
  await t.page.locator(".terminal").getByText("ready").waitFor();
  await stopAndEnter("Something else");
  await t.page.getByText("Again.").waitFor();
  await expect.poll(() => t.input.inputValue()).toBe("");
  await stopAndEnter("/new");
  await t.page.getByText("What needs doing?").waitFor();
});
