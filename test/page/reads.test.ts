import { expect, test } from "vitest";
import { openChatWindow } from "../support/chat-page";
import { call } from "../support/model-server";
import { makeProject } from "../support/project";

test("a review offers to run read-only SQL, and a card to treat its tool as a read", async () => {
  const project = await makeProject();
  project.configure({ workers: { db: project.countingWorker("db", "sql") } });
  const t = await openChatWindow(project, { accept: true });
  const sql = (text: string) => call("db__write", { sql: text });
  const look = (id: number) => [call("db__purge", { id })];
  const batch = [sql("select 1"), sql("select 2"), sql("delete from t")];
  t.model.reply(batch, [sql("select 3")], look(4), look(5), "Done.");
  await t.say("Look");
  await t.button("Always run read-only SQL").waitFor();
  await t.photograph("read-only-sql");
  await t.button("Always run read-only SQL").click();
  await t.heldCard.getByText("delete from t").waitFor();
  expect(await t.heldCard.getByText(/read-only SQL|only reads/).count()).toBe(0);
  await t.button("Decline").click();
  await t.button("This tool only reads…").click();
  await t.photograph("only-reads");
  await t.button("Yes, it only reads").click();
  await t.answered("Done.");
  const sent = project.arrivals().map(({ args, key }) => key ?? args.sql ?? args.id);
  expect(sent).toEqual(["select 1", "select 2", "select 3", 4, 5]);
});

test("the offer stays in view with Approve, however long the review", async () => {
  const project = await makeProject();
  project.configure({ workers: { db: project.countingWorker("db", "sql") } });
  const t = await openChatWindow(project, { accept: true });
  t.model.reply(Array.from({ length: 30 }, (_, id) => call("db__write", { sql: `select ${id}` })));
  await t.say("Look");
  await t.button("Approve all 30").waitFor();
  await t.page.locator("main").evaluate((main) => main.scrollTo(0, 0));
  await t.page.locator(".answer-bar.stuck").waitFor();
  await t.photograph("long-read-only-sql");
  const { y, height } = (await t.button("Always run read-only SQL").boundingBox())!;
  expect(y + height).toBeLessThan(t.page.viewportSize()!.height);

  const covered = await t.page.locator(".card.held input[type=checkbox]").evaluateAll((boxes) => {
    const bar = document.querySelector(".answer-bar")!;
    return boxes.map((box) => {
      box.scrollIntoView({ block: "nearest" });
      return box.getBoundingClientRect().bottom > bar.getBoundingClientRect().top;
    });
  });
  expect(covered).toEqual(Array(30).fill(false));
});
