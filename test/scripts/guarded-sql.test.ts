import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { repository } from "../support/folders";
import { call } from "../support/model-server";
import { startPostgres } from "../support/postgres";
import { openScripts } from "./support";

const manual = readFileSync(join(repository, "docs/guards.md"), "utf8");

test("the manual's guard says that an UPDATE changes 200 rows, and Undo puts them back after one review", async () => {
  const db = await startPostgres();
  await db.query(`create table orders (id bigint primary key, status text, days int);
    insert into orders select 9007199254740000 + n, nullif('it''s; $& \\ ' || n, 'it''s; $& \\ 7'), n from generate_series(1, 1000) n`);
  const table = () => db.query("select id, status from orders order by id");
  const before = await table();
  const t = await openScripts(
    { "guards/update_rows.ts": /^\/\/ \S+update_rows\.ts\n(.*?)^```/ms.exec(manual)![1]! },
    { config: { workers: { db: db.worker() }, rules: [JSON.parse(/^```jsonc\n(.*)/m.exec(manual)![1]!)] } },
  );

  const sql = "UPDATE orders SET status = 'lost' WHERE days <= 100 or days > 900";
  const running = t.steps([call("db__execute_sql", { sql })]);
  expect((await t.answer()).description).toBe("Changes 200 rows");
  await running;
  expect((await table()).filter(({ status }) => status === "lost")).toHaveLength(200);

  const { writes } = t.workspace;
  const undoing = writes.undo(t.chat, writes.plan(t.chat.view.runs[0]!.id));
  await t.answer();
  await undoing;
  expect(await table()).toEqual(before);
  expect(t.reviews()).toBe(2);
  expect(t.ledger.entries().map(({ undone }) => undone)).toEqual(["wholly", undefined]);
});
