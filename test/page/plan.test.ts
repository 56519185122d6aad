import { join } from "node:path";
import { expect, test } from "vitest";
import { openChat } from "../support/chat-page";
import { write } from "../support/folders";
import { call, hang } from "../support/model-server";

test("a plan stays a plan when it is asked again or revised, until its button carries it out", async () => {
  const t = await openChat({
    workers: ["a"],
    config: { rules: [{ tool: "a__*", then: "allow" }] },
  });
  const attempt = (id: number, answer: string) => t.model.reply([call("a__write", { id })], answer);
  attempt(1, "First plan.");
  await t.say("/plan Tidy up");
  await t.answered("First plan.");
  attempt(2, "Second plan.");
  await t.button("Ask again").click();
  await t.answered("Second plan.");
  attempt(3, "Third plan.");
  await t.input.fill("Shorter");
  await t.button("Revise").click();
  await expect.poll(() => t.input.inputValue()).toBe("/plan Shorter");
  await t.input.press("Enter");
  await t.answered("Third plan.");
  await t.reload();
  await t.photograph("plan");

  const pause = hang();
  t.model.reply([call("a__write", { id: 4 })], [pause]);
  await t.button("Carry Out Plan").click();
  await pause.reached;
  expect(t.arrivedIds()).toEqual([4]);
  await t.button("Carry Out Plan").waitFor({ state: "detached" });
  // As steering it would look like plan mode, and stop nothing.
  await t.enter("/plan Something else");
  await t.page.getByRole("alert").getByText("A run is in progress").waitFor();
});

test("the open file is sent only once it is attached, as the editor has it, and a secret one is not offered", async () => {
  const t = await openChat();
  const [notes, secret] = [join(t.root, "notes.md"), join(t.root, ".env")];
  write(notes, "As saved");
  write(secret, "A=b");
  const offer = t.page.getByRole("button", { name: /^Attach / });
  t.model.reply("One.", "Two.");
  t.showFile(notes, "As typed");
  await offer.waitFor();
  await t.say("Hello");
  await t.answered("One.");
  expect(t.lastRequest()).not.toContain("notes.md");

  await offer.click();
  await offer.waitFor({ state: "detached" });
  await t.say("And this?");
  await t.answered("Two.");
  expect(t.lastRequest()).toMatch(/notes\.md.*As typed/);
  await offer.waitFor();
  t.showFile(secret, "A=c");
  await offer.waitFor({ state: "detached" });
});
