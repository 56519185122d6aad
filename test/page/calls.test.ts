// How calls read in the transcript and on a held card.
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { accessibilityFaults } from "../support/accessibility";
import { refund } from "../support/chat-controls";
import { openChat, openChatWindow } from "../support/chat-page";
import { readLines, repository, write } from "../support/folders";
import { call } from "../support/model-server";
import { makeProject } from "../support/project";
import { scripted } from "../workers/support";

test("an edit is a diff, a command has its output as a terminal leaves it, and retries are one line", async () => {
  const t = await openChat();
  write(join(t.root, "late.ts"), "export function isLate(days) {\n  return days > 5;\n}\n");
  const command = String.raw`seq 4; printf '10%%\r100%%\n\033[31mFAIL\033[0m late.test.ts\n  expected  3\n  received  5\n'; exit 1`;
  const busy = { status: 529, message: "Overloaded", headers: { "retry-after": "0" } };
  t.model.reply(
    busy,
    busy,
    [call("read_file", { path: "late.ts" }), call("shell", { command, access: "read" })],
    [call("edit_file", { path: "late.ts", old: "  return days > 5;\n}", new: "  return days > 3;\n}" })],
    [
      call("write_file", { path: "notes.md", content: "# Late\n" }),
      call("shell", { command: "wc -l late.ts", access: "read" }),
    ],
    "Mended.",
  );
  await t.say("Mend the test");
  await t.answered("Mended.");
  await t.photograph("coding");
  expect(await t.page.locator(".notice").allInnerTexts()).toEqual([
    expect.stringMatching(/Overloaded.* Tried again 2 times\.$/),
  ]);
  const edit = t.page.getByRole("group", { name: "edit_file: done" });
  expect(await edit.locator(".diff > span").allTextContents()).toEqual([
    "-  return days > 5;",
    "+  return days > 3;",
    " }",
  ]);
  const failed = t.page.getByRole("group", { name: "shell: failed" });
  expect(await failed.locator(".terminal").textContent()).toBe(
    "3\n4\n100%\nFAIL late.test.ts\n  expected  3\n  received  5",
  );
  await failed.getByRole("button", { name: "Show all 8 lines" }).click();
  expect(await failed.innerText()).toMatch(/1\n2\n3\n[^]*exited with code 1/);
  await t.photograph("command-open");
  expect(await failed.innerText()).not.toContain("RUN");
  await failed.getByRole("button", { name: "Show JSON" }).click();
  expect(await failed.innerText()).toMatch(/"access": "read"[^]*RUN: passed the gate/);
});

test("a call says its state and who allowed it, folds its guard's reads, and keeps the model's text to its JSON", async () => {
  const rules = [{ tool: "orders__issue_refund", when: "args.amount <= 10", then: "allow" }];
  const project = await makeProject({ desk: "orders", config: { rules } });
  const guard = ".holdfast/guards/refund_limit.ts";
  cpSync(join(repository, "example", guard), join(project.root, guard));
  const t = await openChatWindow(project, { accept: true });
  t.model.reply([refund(8841, 5)], [refund(8841, 5)], [refund(8841, 9000)], [refund(8841, 20)], "One paid.");
  await t.say("Refund them");
  await t.page.getByRole("textbox", { name: "Reason for declining" }).fill("Too much");
  await t.button("Decline").click();
  await t.answered("One paid.");
  await t.photograph("states");
  const card = (state: string) => t.page.getByRole("group", { name: `orders__issue_refund: ${state}` });
  expect(await card("sent").innerText()).toContain("Allowed by the rule at");
  expect(await card("already done").innerText()).toContain("It was not sent again.");
  expect(await card("refused").innerText()).toContain("more than the order's total");
  expect(await card("declined").innerText()).toContain("Reason: Too much");
  expect(await t.page.locator("main").innerText()).not.toMatch(/[Tt]he user|HOLD|DEDUP|REJECT|lookup_order/);
  await card("sent").getByRole("button", { name: "Checked by a guard: 1 read" }).click();
  await card("sent").getByRole("group", { name: "orders__lookup_order: done" }).locator("summary").click();
  await t.photograph("guard-read");
});

test("a long email keeps Approve in view, shows what cannot be seen, and is edited in a form", async () => {
  const t = await openChat({ desk: "mail" });
  await t.page.setViewportSize({ width: 300, height: 420 });
  const body = `Dear customer,\n\n${"We are very sorry that your order was late. ".repeat(14)}\n\nThe shop`;
  const message = { to: "ann\u200B@example.com\u202E", subject: "42", body };
  t.model.reply([call("mail__send", message)], "Written.");
  await t.say("Write to her");
  await t.button("More below").waitFor();
  await t.button("Approve").click({ trial: true });
  await t.photograph("email");
  const [approve, main] = [
    await t.button("Approve").boundingBox(),
    await t.page.locator("main").boundingBox(),
  ];
  expect(approve!.y + approve!.height).toBeLessThanOrEqual(main!.y + main!.height);
  expect(await t.heldCard.locator("dd").allInnerTexts()).toEqual([
    "annU+200B@example.comU+202E",
    '"42"',
    body,
  ]);

  await t.page.setViewportSize({ width: 300, height: 900 });
  await t.button("More below").waitFor({ state: "detached" });
  await t.button("Edit arguments").click();
  await t.heldCard.getByText("characters that the box does not show").waitFor();
  await t.photograph("email-form");
  expect(await accessibilityFaults(t.page)).toEqual([]);
  await t.page.getByRole("textbox", { name: "body" }).fill('Say "sorry"\nBye');
  await t.page.getByRole("textbox", { name: "to", exact: true }).fill("ann@example.com");
  await t.button("Approve").click();
  await t.answered("Written.");
  await t.page.getByText("Edited before it was approved.").waitFor();
  const edited = { to: "ann@example.com", subject: "42", body: 'Say "sorry"\nBye' };
  expect(readLines(join(t.data, "sent.jsonl"))).toMatchObject([edited]);
});

test("the form has the schema's choices and optional fields, and sends nothing that a field does not hold", async () => {
  const t = await openChat();
  t.model.reply([call("shell", { command: "echo one > made.txt", access: "full" })], "Made.");
  await t.say("Make it");
  await t.button("Approve").click({ trial: true });
  await t.photograph("held-command");
  await t.button("Edit arguments").click();
  await t.page.getByRole("combobox", { name: "access" }).selectOption("workspace");
  await t.button("Add background").click();
  await t.button("Remove background").click();
  await t.button("Add timeoutSeconds").click();
  const seconds = t.page.getByRole("textbox", { name: "timeoutSeconds" });
  for (const [typed, complaint] of [
    ['5, "access": "full"', "Enter a number"],
    ["-1", "timeoutSeconds"],
    ["12345678901234567890", "cannot be passed on exactly"],
  ]) {
    await seconds.fill(typed);
    await t.heldCard.getByRole("alert").getByText(complaint).waitFor();
    await expect.poll(() => t.button("Approve").isDisabled()).toBe(true);
  }
  await t.photograph("command-form");
  await seconds.clear();
  await seconds.pressSequentially("30.5");
  await t.page.getByRole("textbox", { name: "command" }).fill("echo two > made.txt");
  await t.button("Approve").click();
  await t.answered("Made.");
  expect(readFileSync(join(t.root, "made.txt"), "utf8")).toBe("two\n");
  expect(t.results()[0]).toContain(
    '{"command":"echo two > made.txt","access":"workspace","timeoutSeconds":30.5}',
  );
});

test("SQL is highlighted and nested values are fields, with markup left as text and nothing dropped", async () => {
  const shop = scripted({
    tools: [{ name: "write", inputSchema: { type: "object", additionalProperties: true } }],
  });
  const t = await openChat({ config: { workers: { shop: shop.entry } } });
  const sql = "update orders\r\nset note = '<b>late</b>\u00A0\u{E0041}' -- all\u2066";
  const args = { sql, lines: [{ sku: "a\uFE00", paid: true }, "true", null], "": "", family: "👩‍👧 ❤️" };
  t.model.reply([call("shop__write", args)], "Left it.");
  await t.say("Change it");
  await t.heldCard.locator(".hljs-keyword").getByText("update").waitFor();
  await t.photograph("sql");
  expect(await t.heldCard.locator("dd:not(:has(dd))").allTextContents()).toEqual([
    "update ordersCR\nset note = '<b>late</b>U+00A0U+E0041' -- allU+2066",
    "aU+FE00",
    "true",
    '""',
    "👩‍👧 ❤️",
  ]);
  expect((await t.heldCard.locator("li").allTextContents()).slice(1)).toEqual(['"true"', "null"]);
  await t.button("Show JSON").click();
  const json = (await t.heldCard.locator("pre").textContent())!;
  expect([JSON.parse(json), json]).toEqual([args, expect.stringContaining(String.raw`\u00a0`)]);
});

test("Accept, and the buttons of unlike calls, stay in view in a short window and say that there is more", async () => {
  const t = await openChatWindow(await makeProject({ workers: ["a", "b", "c"] }));
  await t.page.setViewportSize({ width: 300, height: 340 });
  async function expectInView(name: string) {
    await t.button("More below").waitFor();
    const [button, main] = [await t.button(name).boundingBox(), await t.page.locator("main").boundingBox()];
    expect(button!.y + button!.height).toBeLessThanOrEqual(main!.y + main!.height);
    await t.photograph(`pinned-${name.slice(0, 6)}`);
  }
  await t.command("holdfast.reviewConfiguration");
  await expectInView("Accept");
  await t.button("Accept").click();
  await t.button("Accept").waitFor({ state: "detached" });
  t.model.reply(["a", "b", "c"].map((worker) => call(`${worker}__write`, { id: "long ".repeat(30) })));
  await t.say("Write");
  await t.button("Approve all 3").waitFor();
  await expectInView("Approve all 3");
  const before = await t.page.locator("main").evaluate((main) => main.scrollTop);
  await t.button("More below").click();
  expect(await t.page.locator("main").evaluate((main) => main.scrollTop)).toBeGreaterThan(before);
});
