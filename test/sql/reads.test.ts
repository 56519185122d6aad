// Calls that a rule or a grant makes reads.
import { join } from "node:path";
import { expect, test } from "vitest";
import { holdfast, holdfastOnTerminal } from "../support/cli";
import { write } from "../support/folders";
import { call } from "../support/model-server";
import { startPostgres } from "../support/postgres";
import { makeProject, type Project } from "../support/project";
import { connect } from "../support/served";
import { openWindow, until } from "../support/workspace";

const readRule = { tool: "db__write", when: "isReadOnlySql(args.sql)", then: "read" };
const sql = (text: string, more = {}) => call("db__write", { sql: text, ...more });
const granting = (reads: "sql" | "all") =>
  ({ kind: "approve", grant: { scope: "workspace", repeatable: false, reads } }) as const;

async function makeDatabase(rules: object[] = [], effects?: object) {
  const project = await makeProject();
  const db = { ...project.countingWorker("db", "sql", "database", "mail_to", "url"), effects };
  const configure = (others: object[]) => project.configure({ workers: { db }, rules: others });
  configure(rules);
  return { ...project, configure, sent: () => project.arrivals().map(({ args }) => args.sql) };
}

/** Types each answer once its prompt is there. */
async function answering(project: Project, args: string[], ...answers: string[]) {
  const running = holdfastOnTerminal(project, ...args, "--trust");
  const prompts = () => running.output.stdout.match(/\ny: [^]*?> /g) ?? [];
  for (const [index, answer] of answers.entries()) {
    await until(() => prompts().length > index);
    running.child.stdin.write(`${answer}\r`);
  }
  expect((await running).status).toBe(0);
  return prompts();
}

test("on PostgreSQL, eleven SELECTs and an UPDATE cost two prompts, and one after that", async () => {
  const postgres = await startPostgres();
  await postgres.query("create table orders as select id, 'late' as status from generate_series(1, 250) id");
  const project = await makeProject({ config: { workers: { db: await postgres.worker() } } });
  const execute = (text: string) => call("db__execute_sql", { sql: text });
  const late = () => execute("select count(*)::int as late from orders where status = 'late'");
  const looks = (from: number) =>
    [1, 2, 3].map((n) => execute(`select * from orders where id = ${from + n}`));
  const investigate = (status: string) => {
    const update = execute(`update orders set status = '${status}' where id <= 200`);
    project.model.reply([late(), ...looks(0)], looks(3), looks(6), [update], [late()], "Done.");
  };
  const entries = async () => (await holdfast(project, "ledger", "--json")).lines();

  investigate("sent");
  const [first, second, ...others] = await answering(project, ["run", "Look"], "r", "y");
  expect(first).toContain("r: Always run read-only SQL");
  expect([/only/.test(second!), others]).toEqual([false, []]);
  expect(JSON.stringify(project.model.requests.at(-1).messages.at(-1))).toMatch(/late\W+50\b/);
  expect((await entries()).map(({ args }) => args.sql)).toEqual([expect.stringMatching(/^update/)]);

  investigate("paid");
  expect(await answering(project, ["run", "Again"], "y")).toHaveLength(1);
  expect(await postgres.query("select count(*)::int from orders where status = 'paid'")).toEqual([
    { count: 200 },
  ]);
  expect(await entries()).toHaveLength(2);
});

test("a read rule makes a read like any other, of what it matches alone", async () => {
  const project = await makeDatabase([readRule]);
  const t = openWindow(project);
  await t.steps([sql("select 1")], [sql("select 1")]);
  expect(t.verdicts()).toEqual(["RUN", "RUN"]);

  t.model.reply([sql("select 2"), sql("delete from t")], "A plan.");
  await t.workspace.ask(t.chat, "Look", { isPlan: true });
  expect(t.verdicts()).toEqual(["RUN", "DENY"]);

  for (const [args, reason] of [
    [{ sql: "select 1; delete from t" }, "not be reversible"],
    [{}, "could not be evaluated"],
    [{ sql: "select 1", url: "https://example.com/a" }, "not among your hosts"],
  ] as const) {
    const result = t.steps([call("db__write", args)]);
    expect((await t.answer({ kind: "decline" })).reasons.join()).toContain(reason);
    await result;
  }
  expect((await t.call("db__write", { sql: "select 3", ending: "crash" })).outcome).toBe("failed");
  expect([project.sent(), t.ledger.entries()]).toEqual([
    ["select 1", "select 1", "select 2", "select 3"],
    [],
  ]);
});

test("what tightens beats a read rule, and the rule waits for acceptance", async () => {
  const strict = ["deny", "reject", "ask"].map((then) => ({
    ...readRule,
    when: `args.id == '${then}'`,
    then,
  }));
  const project = await makeDatabase([readRule, ...strict], { purge: "irreversible" });
  project.configure([{ tool: "db__*", then: "read" }, ...strict]);
  const t = openWindow(project);
  const verdictOf = async (tool: string, id: string, isHeld = false) => {
    const result = t.call(tool, { id });
    if (isHeld) expect((await t.answer({ kind: "decline" })).readOffers?.all).toBeUndefined();
    return (await result).verdict;
  };
  expect([
    await verdictOf("db__write", "deny"),
    await verdictOf("db__write", "reject"),
    await verdictOf("db__write", "ask", true),
    await verdictOf("db__purge", "any", true),
    await verdictOf("db__write", "any"),
  ]).toEqual(["DENY", "REJECT", "HOLD", "HOLD", "RUN"]);

  const own = await makeDatabase([readRule]);
  const { config } = openWindow(own, { acceptOnce: false }).workspace;
  expect(
    config
      .acceptance()
      .items.map(({ title }) => title)
      .join(),
  ).toContain('some calls of "db__write" as reads');
  expect(config.current().policy.rules).toEqual([]);
});

test("guards and look-aheads make such reads, so a script is one review", async () => {
  const project = await makeDatabase([readRule]);
  write(
    join(project.root, ".holdfast/guards/looks.ts"),
    `import { tools } from "holdfast";
    export const meta = { guards: "db__purge", tools: ["db__write"] };
    export function check() { tools.db__write({ sql: "select 'guard'" }).length; }`,
  );
  const t = openWindow(project);
  const code = `import { tools } from "holdfast";
    export function run() {
      for (const id of [1, 2]) if (tools.db__write({ sql: "select " + id }).length) tools.db__purge({ id });
    }`;
  const steps = t.steps([call("run_code", { code })]);
  const holds = await t.held(2);
  expect(holds.map(({ planned, readOffers }) => [planned!.cutShort, readOffers]).flat()).toEqual(
    Array(4).fill(undefined),
  );
  for (const { id } of holds) t.approvals.answer(id, { kind: "approve" });
  await steps;
  expect(t.ledger.entries().map(({ args }) => args.id)).toEqual([1, 2]);
  expect(project.sent()).toContain("select 'guard'");
});

test("the grant of read-only SQL covers the database that was shown, and no write, until it is revoked", async () => {
  const project = await makeDatabase();
  const t = openWindow(project);
  const steps = t.steps([
    sql("select 1", { database: "a" }),
    sql("select 2", { database: "a" }),
    sql("select 3", { database: "b" }),
    sql("delete from t", { database: "a" }),
  ]);
  const [first, , other, deletion] = await t.held(4);
  expect(deletion!.readOffers).toBeUndefined();
  expect(() => t.approvals.answer(deletion!.id, granting("sql"))).toThrow("not offered");
  t.approvals.answer(first!.id, granting("sql"));
  expect((await t.held(2)).map(({ id }) => id)).toEqual([other!.id, deletion!.id]);
  for (const { id } of [other!, deletion!]) t.approvals.answer(id, { kind: "decline" });
  await steps;
  expect([project.sent(), t.ledger.entries()]).toEqual([["select 1", "select 2"], []]);

  const agent = await connect(project);
  for (const _ of [1, 2]) await agent.call("db__write", { sql: "select 4", database: "a" });
  expect(project.sent().slice(2)).toEqual(["select 4", "select 4"]);
  expect((await holdfast(project, "grants")).stdout).toContain('read-only SQL, for the same "database"');
  await t.grants.revoke(t.grants.list()[0]!.id);
  const result = t.call("db__write", { sql: "select 1", database: "a" });
  await t.answer({ kind: "decline" });
  expect((await result).verdict).toBe("HOLD");
});

test("with no grant, read-only SQL never gets a recorded result", async () => {
  const project = await makeDatabase([{ tool: "db__write", then: "allow" }]);
  const t = openWindow(project);
  await t.steps([sql("select 1")], [sql("select 1")], [sql("delete from t")], [sql("delete from t")]);
  expect(t.verdicts()).toEqual(["RUN", "RUN", "RUN", "DEDUP"]);

  // This one may do more than read, so a person sees the repeat.
  const report = () => [sql("select 1", { mail_to: "ann" })];
  const steps = t.steps(report(), report());
  expect((await t.answer()).reasons.join()).toContain("already run");
  await steps;
  expect(t.verdicts()).toEqual(["RUN", "RUN"]);
});

test('"This tool only reads" needs a second yes, and is not for a batch or a guarded tool', async () => {
  const project = await makeDatabase();
  const look = (id: number) => call("db__purge", { id });
  project.model.reply([look(1), look(2)], [look(3)], [look(3), look(4)], "Done.");
  const prompts = await answering(project, ["run", "Go"], "n", "o", "n", "o", "y");
  expect(prompts.map((text) => /This tool only reads|go back/.exec(text)?.[0].length)).toEqual([
    undefined,
    20,
    7,
    20,
    7,
  ]);
  const t = openWindow(project);
  expect([project.arrivedIds(), t.ledger.entries()]).toEqual([[3, 3, 4], []]);
  await t.workspace.close();

  write(
    join(project.root, ".holdfast/guards/g.ts"),
    'export const meta = { guards: "db__purge", tools: [] }; export function check() {}',
  );
  const guarded = openWindow(project);
  const result = guarded.call("db__purge", { id: 5 });
  expect((await guarded.answer({ kind: "decline" })).readOffers).toBeUndefined();
  expect((await result).verdict).toBe("HOLD");
});

test("the grant of read-only SQL is offered only where the tool says that it takes SQL", async () => {
  const project = await makeProject();
  const worker = (name: string) => project.countingWorker(name, "command", "query");
  project.configure({ workers: { router: worker("router"), sqlite: worker("sqlite") } });
  const t = openWindow(project);
  for (const [tool, args, offers] of [
    ["router__write", { command: "show version" }, []],
    ["router__write", { query: "select committee" }, []],
    ["sqlite__write", { query: "select 1" }, ["sql"]],
    ["sqlite__write", { query: "vacuum" }, []],
  ] as const) {
    const result = t.call(tool, args);
    expect(Object.keys((await t.answer({ kind: "decline" })).readOffers ?? {})).toEqual(offers);
    await result;
  }
});

test('"This tool only reads" does not lift a budget', async () => {
  const project = await makeDatabase();
  const t = openWindow(project);
  const first = t.call("db__purge", { id: 1 });
  await t.answer(granting("all"));
  await first;
  await t.workspace.close();

  project.configure([{ tool: "db__purge", then: "allow", budget: { max: 1, per: "day" } }]);
  const limited = openWindow(project);
  await limited.call("db__purge", { id: 2 });
  expect(limited.ledger.entries()).toHaveLength(1);
  const result = limited.call("db__purge", { id: 3 });
  expect((await limited.answer({ kind: "decline" })).reasons.join()).toContain("budget");
  await result;
});

test.each(["reply", "script"])("a new grant sends nothing declined or unticked in a %s", async (kind) => {
  const project = await makeDatabase();
  const t = openWindow(project);
  const code = `import { tools } from "holdfast";
    export function run() {
      for (const id of [1, 2, 3, 4]) try { tools.db__write({ sql: "select " + id }); } catch {}
    }`;
  const steps = t.steps(
    kind === "reply" ? [1, 2, 3, 4].map((id) => sql(`select ${id}`)) : [call("run_code", { code })],
  );
  const [granted, unticked, declined] = await t.held(4);
  t.approvals.mark([unticked!.id], { isTicked: false });
  t.approvals.answer(declined!.id, { kind: "decline" });
  t.approvals.answer(granted!.id, granting("sql"));
  await steps;
  expect(project.sent()).toEqual(["select 1", "select 4"]);
});
