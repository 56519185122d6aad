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
  await db.query(`create table orders (id bigint primary key, status text, days int, price numeric(8, 2), tags json);
    insert into orders select 9007199254740000 + n, nullif('it''s; $& \\ ' || n, 'it''s; $& \\ 7'), n, n, to_json(array[n]) from generate_series(1, 1000) n`);
  const table = () => db.query("select id, status, price, tags::text from orders order by id");
  const before = await table();
  const t = await openScripts(
    { "guards/update_rows.ts": /^\/\/ \S+update_rows\.ts\n(.*?)^```/ms.exec(manual)![1]! },
    {
      config: {
        workers: { db: await db.worker() },
        rules: [JSON.parse(/^```jsonc\n(.*)/m.exec(manual)![1]!)],
      },
    },
  );

  const { writes } = t.workspace;
  const updates = [
    ["UPDATE orders SET status = 'lost' WHERE days <= 100 or days > 900", 200],
    // The column holds 1.01, which is not the value in the statement.
    ["update orders set price = 1.005 where days < 4", 3],
    ["update orders set tags = '[]' where days < 3 returning id;", 2],
    ["update orders set status = null", 1000],
  ] as const;
  for (const [sql, rows] of updates) {
    const running = t.steps([call("db__execute_sql", { sql })]);
    expect((await t.answer()).description).toBe(`Changes ${rows} rows`);
    await running;
    expect(await table()).not.toEqual(before);

    const undoing = writes.undo(t.chat, writes.plan(t.chat.view.runs.at(-1)!.id));
    await t.answer();
    await undoing;
    expect(await table()).toEqual(before);
  }
  expect(t.reviews()).toBe(2 * updates.length);
  expect(t.ledger.entries().map(({ undone }) => undone)).toEqual(
    updates.flatMap(() => ["wholly", undefined]),
  );

  const running = t.steps([call("db__execute_sql", { sql: "update orders set price = 0 where days < 4" })]);
  await t.answer();
  await running;
  await db.query("update orders set price = 77 where days = 2");
  const undoing = writes.undo(t.chat, writes.plan(t.chat.view.runs.at(-1)!.id));
  await t.answer();
  await undoing;
  expect((await table()).slice(0, 3).map(({ price }) => Number(price))).toEqual([1, 77, 3]);
  expect(JSON.stringify(t.chat.view.runs.at(-1))).toContain("having changed since: 1");
  expect(t.ledger.entries().at(-2)!.undone).not.toBe("wholly");
});
