import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stateFolder } from "../../src/app/locations";
import { allowWrites, imports, writeFiles } from "../scripts/support";
import { openChatWindow } from "../support/chat-page";
import { call } from "../support/model-server";
import { makeProject } from "../support/project";

async function writeOnce() {
  const guard = `${imports} export const meta = { guards: "a__write", tools: ["a__purge"] };
    export function undo({ args }) { tools.a__purge(args); }`;
  const project = await makeProject({ workers: ["a"], config: allowWrites });
  writeFiles(project, { "guards/g.ts": guard });
  const t = await openChatWindow(project, { accept: true });
  t.model.reply([call("a__write", { id: 1 })], "Written.");
  await t.say("Write it");
  await t.answered("Written.");
  return t;
}

test("Undo in the chat takes a worker's write back, after a card that names it", async () => {
  const t = await writeOnce();
  await t.button("Undo").click();
  await t.page.getByText("Undoes a__write (id 1)").waitFor();
  expect(await t.page.getByText("This tool only reads").count()).toBe(0);
  await t.button("Approve").click();
  await t.page.getByText("1 write undone").waitFor();
  expect(t.arrivals().map(({ tool }) => tool)).toEqual(["write", "purge"]);
  const undo = t.page.getByRole("group", { name: "undo_writes: done" });
  await undo.getByText("1 write", { exact: true }).waitFor();
  await undo.getByRole("group", { name: "a__purge: sent" }).waitFor();
  expect(await undo.getByRole("group").and(t.page.locator(".call")).count()).toBe(1);
  await t.page.getByText("Undone: a__write (id 1).").waitFor();
});

test("an undo from the ledger brings its review into view, wherever the chat was scrolled", async () => {
  const t = await writeOnce();
  t.model.reply(`${"More.\n\n".repeat(80)}The end.`);
  await t.say("Go on");
  await t.answered("The end.");
  await t.page.getByRole("main").evaluate((main) => main.scrollTo(0, 0));
  await t.button("Jump to the latest").waitFor();
  const ledger = readFileSync(join(stateFolder(t.env.HOLDFAST_HOME!, t.root), "ledger.jsonl"), "utf8");
  await t.command("holdfast.undoWrite", { id: /"run":"(\w+)"/.exec(ledger)![1] });
  const top = async () => (await t.heldCard.boundingBox())!.y;
  await expect.poll(top).toBeLessThan(t.page.viewportSize()!.height);
});
