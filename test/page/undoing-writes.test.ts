import { expect, test } from "vitest";
import { allowWrites, imports, writeFiles } from "../scripts/support";
import { openChatWindow } from "../support/chat-page";
import { call } from "../support/model-server";
import { makeProject } from "../support/project";

test("Undo in the chat takes a worker's write back, after a card that names it", async () => {
  const guard = `${imports} export const meta = { guards: "a__write", tools: ["a__purge"] };
    export function undo({ args }) { tools.a__purge(args); }`;
  const project = await makeProject({ workers: ["a"], config: allowWrites });
  writeFiles(project, { "guards/g.ts": guard });
  const t = await openChatWindow(project, { accept: true });
  t.model.reply([call("a__write", { id: 1 })], "Written.");
  await t.say("Write it");
  await t.answered("Written.");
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
