import { join } from "node:path";
import { PNG } from "pngjs";
import { expect, test } from "vitest";
import { openChat, openChatWindow } from "../support/chat-page";
import { write } from "../support/folders";
import { call, hang, text } from "../support/model-server";
import { makeProject } from "../support/project";

test("a steering message waits below the reply, can be taken back, and returns to the input at Escape", async () => {
  const t = await openChat();
  write(join(t.root, "my notes.txt"), "Noted.");
  const [first, second] = [hang(), hang()];
  t.model.reply([text("Looking."), first, call("list_files")], [text("Going on."), second], "Fresh.");
  const waiting = t.page.getByRole("group", { name: "Waiting message" });
  const order = () => t.page.locator(".request > p, .prose").allInnerTexts();
  await t.say("Start");
  await t.page.getByText("Looking.").waitFor();
  await t.say("Wrong turn");
  await t.say("Be brief");
  await expect.poll(order).toEqual(["Start", "Looking.", "Wrong turn", "Be brief"]);
  await t.photograph("steering");
  await t.button("Take Back").first().click();
  await expect.poll(() => t.input.inputValue()).toBe("Wrong turn");
  first.release();
  await expect.poll(order).toEqual(["Start", "Looking.", "Be brief", "Going on."]);
  expect(await waiting.count()).toBe(0);

  await t.input.fill("");
  await t.complete("See @mynot", "@my notes.txt");
  await t.input.press("Enter");
  await waiting.waitFor();
  await expect.poll(() => t.input.inputValue()).toBe("");
  await t.input.fill("Half");
  await t.input.press("Escape");
  await t.button("Resume").waitFor();
  expect(await t.input.inputValue()).toBe("See @my notes.txt \n\nHalf");
  expect(await t.attached.allInnerTexts()).toEqual(["my notes.txt"]);
  await t.reload();
  await t.say("Something else");
  await t.answered("Fresh.");
  expect(t.lastRequest()).toContain("Be brief");
  expect(t.lastRequest()).not.toMatch(/Wrong turn|See @|Noted/);
});

test("what the input shows is what is sent, as it is now, and a branch can be gone back to", async () => {
  const t = await openChat();
  const files = { "notes.txt": "old note", "other.txt": "other note", "built.txt": "", ".env": "A=made-up" };
  for (const [name, content] of Object.entries({ ...files, ".gitignore": "built.txt" }))
    write(join(t.root, name), content);
  const chips = () => t.attached.allInnerTexts();
  await t.input.pressSequentially("@txt");
  await expect.poll(() => t.page.getByRole("option").allInnerTexts()).toEqual(["@notes.txt", "@other.txt"]);
  await t.input.fill("");
  await t.complete("@othr", "@other.txt");
  await expect.poll(chips).toEqual(["other.txt"]);
  await t.enter("Read @.env now");
  await t.page.getByRole("alert").getByText("take away the @").waitFor();
  await t.input.fill("Read @notes.txt, @built.txt and @types/node.");
  await expect.poll(chips).toEqual(["notes.txt", "built.txt"]);
  await t.button("Remove built.txt").click();
  t.model.reply("First.", "Second.", "Third.", "Fourth.", "Fifth.");
  await t.input.press("Enter");
  await t.answered("First.");
  expect(t.lastRequest().match(/Attached: [^\]]*|\w+ note\b/g)).toEqual(["Attached: notes.txt", "old note"]);
  await t.say("And then?");
  await t.answered("Second.");

  write(join(t.root, "notes.txt"), "new note");
  await t.button("Ask again").first().click();
  await t.answered("Third.");
  expect(t.lastRequest().match(/\w+ note\b/g)).toEqual(["new note"]);
  await t.button("Edit message").click();
  await t.page.getByRole("textbox", { name: "Edited request" }).fill("Read @other.txt");
  await t.button("Remove other.txt").waitFor();
  await t.photograph("editing-message");
  await t.button("Ask from Here").click();
  await t.answered("Fourth.");
  expect(t.lastRequest().match(/\w+ note\b/g)).toEqual(["other note"]);

  await t.page
    .getByRole("button", { name: /^Set aside: Read/ })
    .first()
    .click();
  await t.button("Switch to This Branch").click();
  await t.button("Set aside: Read @other.txt").waitFor();
  await t.photograph("switched");
  await t.reload();
  await t.say("Go on");
  await t.answered("Fifth.");
  expect(t.lastRequest().match(/\w+ note\b|First|Second|Third|Fourth/g)).toEqual([
    "old note",
    "First",
    "Second",
  ]);
});

test("an image goes with no text, only real files are links, and Up brings back earlier messages", async () => {
  const t = await openChat();
  write(join(t.root, "docs", "guide.md"), "Hello");
  await t.button("Add an attachment").click();
  const choosing = t.page.waitForEvent("filechooser");
  await t.page.getByRole("option", { name: "@docs/guide.md" }).waitFor();
  await t.photograph("attach");
  await t.page.getByRole("option", { name: "Image from this computer" }).click();
  const image = new PNG({ width: 8, height: 8 });
  image.data.fill(160);
  await (await choosing).setFiles({ name: "dot.png", mimeType: "image/png", buffer: PNG.sync.write(image) });
  await t.attached.locator("img").waitFor();
  await t.photograph("thumbnail");
  t.model.reply(
    "On Node.js:18, see [the guide](docs/guide.md).\n\n- [x] Look\n- [ ] Mend\n\nA dot.",
    "Planned.",
  );
  await t.button("Send").click();
  await t.answered("A dot.");
  expect(t.lastRequest()).toContain('"type":"image"');
  await t.button("the guide").waitFor();
  expect(await t.button("Node.js:18").count()).toBe(0);
  await t.button("Copy reply").waitFor();
  await t.photograph("reply");

  await t.say("/plan Mend it");
  await t.answered("Planned.");
  await t.input.press("ArrowUp");
  expect(await t.input.inputValue()).toBe("/plan Mend it");
  await t.input.press("ArrowDown");
  await t.input.pressSequentially("Mine");
  await t.input.press("ArrowUp");
  expect(await t.input.inputValue()).toBe("Mine");
});

test("a tool that is clicked keeps the draft, and a history hit opens at the match", async () => {
  const t = await openChat({ desk: "mail" });
  await t.input.fill('{"status": "open"}');
  await t.button("1 worker").click();
  for (const tool of [/^mail__send/, /^mail__list_tickets/])
    await t.page.getByRole("button", { name: tool }).first().click();
  expect(await t.input.inputValue()).toBe('/call mail__list_tickets {"status": "open"}');

  const events = Array.from({ length: 120 }, (_, index) =>
    [
      { type: "run-started", kind: "model", text: `Question ${index}.` },
      { type: "replied", blocks: [{ type: "text", text: `Answer ${index}.` }], final: true },
      { type: "run-ended", status: "finished" },
    ].map((event) => `${JSON.stringify({ v: 1, at: 1, run: `run${index}`, ...event })}\n`),
  );
  write(join(t.state("chats"), "long.jsonl"), events.flat().join(""));
  await t.command("holdfast.showHistory");
  await t.page.getByRole("textbox", { name: "Search chats" }).fill("34.");
  await t.history.getByRole("button", { name: /34\./ }).click();
  const isInSight = (words: string) => () =>
    t.page
      .getByText(words)
      .first()
      .evaluate((element) => {
        const { top, bottom } = element.getBoundingClientRect();
        return top >= 0 && bottom <= document.querySelector("main")!.getBoundingClientRect().bottom;
      });
  await expect.poll(isInSight("Question 34.")).toBe(true);
  await t.photograph("match");
  await t.button("Jump to the latest").click();
  await expect.poll(isInSight("Answer 119.")).toBe(true);
});

test("a file that is new since @ listed the files is in its attached folder, and its place is a link", async () => {
  const t = await openChat();
  write(join(t.root, "lib", "old.txt"), "Old.");
  const making = hang();
  const make = call("write_file", { path: "lib/made.txt", content: "Made." });
  t.model.reply([text("See `saved.txt:1`."), making, make], "And `made.txt:1`.");
  await t.complete("@lib", "@lib/");
  write(join(t.root, "lib", "saved.txt"), "Saved.");
  await t.input.press("Enter");
  await t.button("saved.txt:1").waitFor();
  expect(JSON.stringify(t.model.requests[0]!.messages)).toContain("lib/saved.txt");
  making.release();
  await t.button("made.txt:1").waitFor();
});

test("the place in a script's error is a link", async () => {
  const project = await makeProject();
  const script =
    'export const meta = { description: "Fails", tools: [] };\nexport function run() {\n  throw new Error("Too late");\n}\n';
  write(join(project.root, ".holdfast", "scripts", "late.ts"), script);
  const t = await openChatWindow(project, { accept: true });
  await t.say("/late {}");
  await t.page
    .getByRole("button", { name: /late\.ts:3/ })
    .first()
    .waitFor();
  await t.photograph("script-error");
});
