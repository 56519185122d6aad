import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { cache, root } from "../../dev/paths.mjs";
import { openDesk, type Desk } from "./desk";

let desk: Desk;

beforeAll(async () => {
  desk = await openDesk({ withKey: false });
  cpSync(join(root, "example", ".holdfast", "guards"), join(desk.folder, ".holdfast", "guards"), {
    recursive: true,
  });
  writeFileSync(
    join(desk.folder, ".holdfast", "scripts", "broken.ts"),
    "export const meta = {};\nconst = 1;",
  );
  await desk.command("Holdfast: Review Workspace Configuration");
  await desk.chat.getByText("refund_limit").first().waitFor();
  await desk.button("Accept").click();
  await desk.command("Notifications: Clear All Notifications");
  await desk.page.keyboard.press("F1");
  await desk.page.locator(".quick-input-box input").fill(">Focus on Scripts View");
  await desk.page.locator(".quick-input-list").getByText("Focus on Scripts View").first().click();
});
afterAll(() => desk?.close());
afterEach((context) => desk.photographFailure(context));

const lens = (name: string) => desk.page.locator(".codelens-decoration a:visible").filter({ hasText: name });
const editorText = (text: string) => desk.page.locator(".view-lines").filter({ hasText: text });
const photograph = (name: string) =>
  desk.page.screenshot({ path: join(cache, "screenshots", `scripts-${name}.png`) });

async function type(title: string, text: string) {
  await desk.page.locator(".quick-input-title").getByText(title).waitFor();
  await desk.page.locator(".quick-input-box input").fill(text);
  await desk.page.keyboard.press("Enter");
}

test("the tree lists scripts, and a broken one with its fault", async () => {
  await desk.row(/^broken, Unexpected token/).waitFor();
  await desk.row(/^refund_late, Refund every order/).click();
  await editorText("asyncTools").waitFor();
  expect(await desk.row(/refund_late\.test/).count()).toBe(0);
});

test("Preview shows the writes and makes none", async () => {
  await lens("Preview writes").click();
  await type("refund_late: days", "three");
  await desk.page.getByText("Give a number.").first().waitFor();
  await photograph("input");
  await type("refund_late: days", "3");
  await editorText("35 writes").waitFor();
  await photograph("preview");
  expect(desk.records("refunds")).toEqual([]);
  await desk.command("View: Close Editor");
});

test("refund_late makes 35 refunds after one review, with no key", async () => {
  await desk.setTheme("dark");
  await desk.row(/^refund_late/).click();
  await lens("Run").click();
  await type("refund_late: days", "3");
  await desk.button("Approve all 35").waitFor();
  await desk.row(/^refund_late, needs review/).waitFor();
  await photograph("review-dark");
  expect(desk.records("refunds")).toEqual([]);
  await desk.button("Approve all 35").click();
  await expect.poll(() => desk.records("refunds").length, { timeout: 90_000 }).toBe(35);
  await desk.row(/^refund_late, Refund every order/).waitFor();
  await photograph("done-dark");
  await desk.setTheme("light");
});

test("a new script runs as it is, and completes the workers' tools", async () => {
  await desk.command("Holdfast: New Script");
  await type("Holdfast: New Script", "hello");
  await editorText("Hello from the sandbox").waitFor();
  await lens("Run").click();
  await desk.chat.getByText("script__hello").first().waitFor();
  await desk.button("Send").waitFor();
  await photograph("new-light");
  expect(await desk.chat.getByText("Hello from the sandbox").count()).toBeGreaterThan(0);
  expect(readFileSync(join(desk.folder, ".holdfast", "types", "holdfast.d.ts"), "utf8")).toContain(
    "mail__send",
  );

  await desk.page.locator(".view-lines").first().click();
  await desk.page.keyboard.press("ControlOrMeta+End");
  await desk.page.keyboard.type("tools.mail");
  const suggestion = desk.page.locator(".suggest-widget").getByText("__list_tickets").first();
  // The language server starts in its own time.
  await expect
    .poll(() => desk.page.keyboard.press("Control+Space").then(() => suggestion.isVisible()), {
      timeout: 90_000,
      interval: 1000,
    })
    .toBe(true);
});
