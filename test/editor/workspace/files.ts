import { readFileSync, renameSync } from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { cache } from "../../../dev/paths.mjs";
import { write } from "../../support/folders";
import { call, lastResults } from "../../support/model-server";
import { create, edit, read, shell } from "../../workspace/repository";
import { desk, results, startAfresh } from "../shared-desk";

const sum = "\uFEFFexports.sum = (a, b) => a - b;\r\n";
const prices = Array.from({ length: 12 }, (_, index) => `export const price${index} = ${index};\n`).join("");
const files = {
  "sum.js": sum,
  "sum.test.js": 'require("node:assert").equal(require("./sum").sum(2, 2), 4);\nconsole.log("1 passed");\n',
  "prices.js": prices,
  "notes.txt": "a=1\n",
  "settings.json": '{ "a": 1 }\n',
  "broken.json": '{ "a": nothing }\n',
  ".gitattributes": "* text\n",
};

const at = (name: string) => join(desk.folder, name);
const text = (name: string) => readFileSync(at(name), "utf8");
const lenses = (name: string) =>
  desk.page.locator(".codelens-decoration a:visible").filter({ hasText: new RegExp(`^${name}`) });
const tab = (name: string) => desk.page.locator(".tabs-container .tab").filter({ hasText: name });

async function openInFront(path: string) {
  const name = basename(path);
  await desk.command("Go to File...");
  // A whole path is looked up on disk. A name is looked up in a cached list, which may lack a new file.
  await desk.page.locator(".quick-input-box input").fill(at(path));
  await desk.page.locator(".quick-input-list").getByText(name).first().click();
  await tab(name).waitFor();
}

async function photograph(name: string) {
  if (!process.env.SCREENSHOTS) return;
  for (const theme of ["dark", "light"] as const) {
    await desk.setTheme(theme);
    await desk.page.screenshot({ path: join(cache, "screenshots", `${name}-${theme}.png`) });
  }
}

describe("files", () => {
  beforeAll(async () => {
    for (const [name, content] of Object.entries(files)) write(at(name), content);
    await desk.command("View: Close All Editors");
  });

  afterAll(async () => {
    await desk.command("View: Close All Editors");
    await startAfresh();
  });

  beforeEach(startAfresh);

  test("a run finds a failing test, fixes it unasked, and undo restores every byte", async () => {
    const runTests = `'${process.execPath}' sum.test.js`;
    desk.model.reply(
      [shell(runTests), call("search_files", { pattern: "exports.sum" }), read("sum.js")],
      [edit("sum.js", "a - b", "a + b")],
      [shell(runTests, "workspace")],
      "The test passes.",
    );
    await desk.say("Fix the failing test");
    await desk.answered("The test passes.");
    expect(lastResults(desk.model.requests[1]).map((result) => result.text)).toEqual([
      expect.stringContaining("AssertionError"),
      expect.stringContaining("sum.js:1:exports.sum"),
      expect.stringContaining("a - b"),
    ]);
    expect([results(), text("sum.js")]).toEqual([["1 passed"], sum.replace("-", "+")]);

    await desk.command("Holdfast: Undo Latest Run's Edits");
    await desk.notification("Undone: the edits").waitFor();
    expect(Object.keys(files).map(text)).toEqual(Object.values(files));
    await photograph("undone");
    await desk.notification("Undone: the edits").getByRole("button", { name: "Redo" }).click();
    await expect.poll(() => text("sum.js")).toContain("a + b");
  });

  test("hunks and files are kept or reverted in the diff editor", async () => {
    desk.model.reply(
      [1, 5, 10].map((index) => edit("prices.js", `price${index} = ${index};`, `price${index} = 99;`)),
      "Raised.",
    );
    await desk.say("Raise three prices");
    await desk.answered("Raised.");
    await desk.chat
      .getByRole("button", { name: /^(?!.*edit_file).*prices\.js/ })
      .last()
      .click();
    await expect.poll(() => lenses("Keep").count()).toBe(3);
    await photograph("review");
    await lenses("Keep").first().click();
    await expect.poll(() => lenses("Keep").count()).toBe(2);
    const raised = () => text("prices.js").match(/\d+(?= = 99)/g);
    await lenses("Revert").last().click();
    await expect.poll(raised).toEqual(["1", "5"]);
    await desk.chat.getByText("partly undone").waitFor();
    await lenses("Redo").waitFor();
    await photograph("reverted");
    await lenses("Redo").click();
    await expect.poll(raised).toEqual(["1", "5", "10"]);
    await desk.page.getByRole("button", { name: "Revert File's Changes" }).click();
    await tab("Holdfast's changes").waitFor({ state: "detached" });
    expect(text("prices.js")).toBe(prices.replace("price1 = 1", "price1 = 99"));
  });

  test("the hunk under the cursor is reverted from the left side, and rewritten lines are asked about", async () => {
    const { page } = desk;
    write(at("list.txt"), "one\ntwo\nthree\nfour\nfive\n");
    desk.model.reply(
      [edit("list.txt", "one\n", "one\na\nb\nc\nd\n"), edit("list.txt", "four", "FOUR")],
      "Listed.",
    );
    await desk.say("Extend the list");
    await desk.answered("Listed.");
    await desk.chat.getByRole("group", { name: "Changed files" }).getByText("list.txt").click();
    await expect.poll(() => lenses("Keep").count()).toBe(2);
    await page.locator(".editor.original .view-line").getByText("four").click();
    await desk.command("Holdfast: Revert Change at Cursor");
    await expect.poll(() => text("list.txt")).toBe("one\na\nb\nc\nd\ntwo\nthree\nfour\nfive\n");

    // In one step, since the diff closes if it finds the file empty.
    write(at("../list.txt"), text("list.txt").replace("b", "b, and mine"));
    renameSync(at("../list.txt"), at("list.txt"));
    await lenses("Revert…").click();
    await page.getByText("Revert your lines too?").waitFor();
    if (process.env.SCREENSHOTS) await page.screenshot({ path: join(cache, "screenshots", "rewritten.png") });
    await page.getByRole("button", { name: "Keep My Lines" }).click();
    await expect.poll(() => text("list.txt")).toBe("one\nb, and mine\ntwo\nthree\nfour\nfive\n");
    await desk.notification("Reverted: changes").getByRole("button", { name: "Redo" }).click();
    await expect.poll(() => text("list.txt")).toContain("a\nb, and mine\nc");
  });

  test("typing while a held edit and its diff appear neither approves nor edits", async () => {
    desk.model.reply([create(".gitattributes", "* text=auto\n")], "Left alone.");
    await desk.say("Normalise line endings");
    const keepTyping = () => desk.page.keyboard.type("yes 1 ", { delay: 20 });
    await keepTyping();
    await desk.heldCard.waitFor();
    await keepTyping();
    // Activated without the pointer, so that only the diff could take the focus away.
    await desk.heldCard.getByRole("button", { name: /diff/i }).dispatchEvent("click");
    await tab("(proposed)").waitFor();
    await keepTyping();
    expect(await desk.input.inputValue()).toBe("yes 1 ".repeat(3));
    await desk.page.keyboard.press("Enter");
    await desk.page.locator(".monaco-diff-editor").getByText("=auto").waitFor();
    await photograph("held");
    expect([text(".gitattributes"), desk.model.requests.length]).toEqual(["* text\n", 1]);
    await desk.heldCard.getByRole("button", { name: "Decline", exact: true }).click();
    await desk.answered("Left alone.");
    await tab("(proposed)").waitFor({ state: "detached" });
  });

  test("new errors from the language server go back to the model", async () => {
    // A busy machine can take longer to start the server than Holdfast waits for an answer.
    await openInFront("broken.json");
    await desk.page.locator(".squiggly-error").first().waitFor();
    await desk.command("View: Close All Editors");
    // A second try finds the file as the first one broke it.
    write(at("settings.json"), '{ "a": 1 }\n');
    desk.model.reply([call("diagnostics", { path: "settings.json" })], "Clean.");
    await desk.say("Check the settings");
    await desk.answered("Clean.");
    expect(results()).toEqual(["The editor reports no errors or warnings."]);
    desk.model.reply([edit("settings.json", "1", "")], [call("diagnostics")], "Broken.");
    await desk.say("Break them");
    await desk.answered("Broken.");
    expect(lastResults(desk.model.requests.at(-2))[0]!.text).toContain(
      "settings.json:1: error: Value expected",
    );
    expect(results()[0]).toContain("settings.json:1: error");
    await tab("settings.json").waitFor({ state: "detached" });
  });

  test("the language server's word on text that the editor has yet to reload counts for nothing", async ({
    task,
  }) => {
    // The editor remembers a file after its tab has closed, so a second try needs another.
    const name = `late-${task.result?.retryCount}.json`;
    const path = `unwatched/${name}`;
    // The editor's copy has no byte order mark, and one kind of line ending.
    write(at(path), '\uFEFF{\r\n"é": 1\r\n}\n');
    await openInFront(path);
    await openInFront("prices.js");
    desk.model.reply([edit(path, "1", "")], "Broken.");
    await desk.say("Break it");
    await expect.poll(() => text(path)).not.toContain("1");
    // Longer than the wait for a language server.
    await sleep(1_500);
    await tab(name).click();
    await desk.answered("Broken.");
    expect(results()[0]).toContain(`${name}:3: error: Value expected`);

    await tab("prices.js").click();
    desk.model.reply([edit(path, ":", ": 2"), call("diagnostics", { path }), call("diagnostics")], "Mended.");
    await desk.say("Mend it");
    await desk.answered("Mended.");
    const notChecked = `The editor has not reloaded ${path}, so that file was not checked for errors. Check it with a command.`;
    expect(results()).toEqual([
      `Edited ${path} (+1 -1).\n${notChecked}`,
      expect.stringContaining(notChecked),
      expect.stringContaining(notChecked),
    ]);
    expect(results()[2]).not.toContain(`${name}:3`);
    await desk.command("View: Close All Editors");
  });

  test("unsaved text is read, searched and edited, and stays unsaved", async () => {
    const { page } = desk;
    await openInFront("notes.txt");
    const lines = page.locator(".editor-instance .view-lines").filter({ hasText: "a=" });
    await lines.click();
    await page.keyboard.press("Control+End");
    await page.keyboard.type("b=2");
    await tab("notes.txt").and(page.locator(".dirty")).waitFor();
    desk.model.reply(
      [edit("notes.txt", "a=1", "a=3"), read("notes.txt"), call("search_files", { pattern: "^[ab]=" })],
      "Edited.",
    );
    await desk.say("Set a to 3");
    await desk.answered("Edited.");
    expect(results().slice(1)).toEqual(["a=3\nb=2", "notes.txt:1:a=3\nnotes.txt:2:b=2"]);
    expect([await lines.innerText(), text("notes.txt")]).toEqual([
      expect.stringMatching(/a=3\s+b=2|b=2\s+a=3/),
      "a=1\n",
    ]);
    await desk.chat.getByText("+1 −1 in the editor, not saved yet").waitFor();
    await desk.command("File: Save");
    await desk.chat.getByRole("button", { name: "notes.txt +1 −1" }).waitFor();

    await lines.click();
    await page.keyboard.press("Control+End");
    await page.keyboard.type("\nc=4");
    await tab("notes.txt").and(page.locator(".dirty")).waitFor();
    const undo = desk.chat.getByRole("button", { name: "Undo", exact: true });
    await undo.click();
    await desk.chat.getByText("Undone in the editor, not saved yet").waitFor();
    await photograph("unsaved");
    await desk.command("File: Revert File");
    await desk.chat.getByText("not saved yet").waitFor({ state: "detached" });
    await undo.click();
    await expect.poll(() => text("notes.txt")).toBe("a=1\nb=2");
  });
});
