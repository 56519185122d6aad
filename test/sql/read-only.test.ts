import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { isReadOnlySql } from "../../src/sql/read-only";
import { repository } from "../support/folders";
import { startPostgres } from "../support/postgres";
import { notReads, otherReads, postgresReads } from "./statements";

test("everyday queries are read-only", () => {
  expect([...postgresReads, ...otherReads].filter((sql) => !isReadOnlySql(sql))).toEqual([]);
});

test.each(Object.entries(notReads))("not read-only: %s", (_kind, statements) => {
  const wrapped = statements.flatMap((sql) => [sql, sql.toUpperCase(), `explain analyze ${sql}`]);
  expect(wrapped.filter(isReadOnlySql)).toEqual([]);
});

test("input past the limits is refused, and the parser works afterwards", () => {
  const hostile = [
    `select '${"a".repeat(5_000_000)}'`,
    `select ${"(".repeat(19_000)}`,
    `select ${"coalesce((".repeat(3_000)}1 +${"))".repeat(3_000)}`,
    `select 1${"+1".repeat(30_000)}`,
    `select 1${"+1".repeat(9_900)} + wipe()`,
    `select ${"/* ".repeat(33_000)}`,
    `select ${"''".repeat(49_000)}'`,
    `select ${"1".repeat(99_000)}a`,
    `select a${"::a".repeat(33_000)}`,
  ];
  expect(hostile.map(isReadOnlySql)).not.toContain(true);
  expect(isReadOnlySql(`select 1 where 1 in (${"1234, ".repeat(5_000)}1)`)).toBe(true);
  expect(process.exitCode).toBeFalsy();
});

test("whatever is called read-only runs in a read-only transaction of a real PostgreSQL", async () => {
  const { query, connect, port } = await startPostgres();
  await query(`
    create table orders (id serial, status text, amount numeric, created_at timestamptz, data jsonb);
    insert into orders values (1, 'late', 5, now(), '{"a": {"b": 1}}');
    create sequence s;
    create function wipe() returns int language sql as 'delete from orders returning 1';
    create view wiping as select wipe()`);

  // The manual's role stops what no text can show.
  const manual = readFileSync(join(repository, "docs/databases.md"), "utf8");
  await query(/```sql\n(CREATE ROLE.*?)```/s.exec(manual)![1]!);
  const reader = await connect(`postgres://holdfast_reader:choose-one@127.0.0.1:${port}/postgres`);
  await reader.query("set default_transaction_read_only = off");
  await expect(reader.query("select * from wiping")).rejects.toThrow("permission denied");
  expect((await reader.query("select id from orders")).rows).toEqual([{ id: 1 }]);

  await query("set default_transaction_read_only = on");
  for (const sql of postgresReads) await query(sql);

  const writes = ["; delete from orders", ", wipe()", ", nextval('s')", " into t", " from orders for update"];
  const noise = [
    "'",
    "''",
    "\\",
    "e'",
    '"',
    "`",
    "$$",
    "--",
    "-- ",
    "/*",
    "*/",
    "\n",
    "\r",
    " ",
    ",",
    "#>",
    "[",
    "]",
  ];
  const around = fc.array(fc.constantFrom(...noise), { maxLength: 4 }).map((parts) => parts.join(""));
  const texts = fc.sample(fc.tuple(around, fc.constantFrom(...writes), around), { seed: 1, numRuns: 8_000 });
  const passed = [...new Set(texts.map((parts) => `select 1 ${parts.join("")}`))].filter(isReadOnlySql);
  expect(passed.length).toBeGreaterThan(100);
  const triesToWrite = (sql: string) =>
    query(sql).then(
      () => false,
      ({ code }) => code === "25006",
    );
  for (const sql of passed) expect([sql, await triesToWrite(sql)]).toEqual([sql, false]);
  for (const write of writes) expect(await triesToWrite(`select 1 ${write}`)).toBe(true);
});
