import { join } from "node:path";
import { expect, test } from "vitest";
import { resultText } from "../../src/core/tool";
import { allowWrites, imports, script, writeFiles } from "../scripts/support";
import { write } from "../support/folders";
import { members, startTeam } from "../support/team";
import { openWindow, until } from "../support/workspace";
import { setUp } from "./support";

test("two homes share keys with their results, unknown outcomes and budgets, and no secret", async () => {
  const team = await setUp();
  const budget = { of: "args.id", max: 10, per: "day" };
  const config = { rules: [...allowWrites.rules, { tool: "a__purge", then: "allow", budget }] };
  const alice = await team.join("alice", { config });
  write(join(alice.root, ".env"), "TOKEN=sesame-0123456789\n");
  const first = await alice.send({ id: "one" }, "k1");
  await alice.send({ id: "sesame-0123456789" }, "k-sesame-0123456789");
  await alice.send({ id: 7 }, undefined, "a__purge");
  expect((await alice.send({ id: "lost", ending: "crash" }, "k2")).outcome).toBe("unknown");
  await team.outcomes(4);
  expect(await team.stored()).not.toContain("sesame");

  const bob = await team.join("bob", { config });
  expect(await bob.send({ id: "one" }, "k1")).toMatchObject({ verdict: "DEDUP", content: first.content });
  expect((await bob.send({ id: "other" }, "k1")).verdict).toBe("REJECT");
  expect((await bob.send({ id: "sesame-0123456789" }, "k-sesame-0123456789")).verdict).toBe("DEDUP");

  const over = bob.send({ id: 4 }, undefined, "a__purge");
  expect((await bob.answer({ kind: "decline" })).reasons.join()).toMatch(/would pass the budget/);
  await over;

  const [lost] = bob.ledger.unsettled();
  expect(lost).toMatchObject({ user: "alice", isRemote: true });
  const retry = bob.send({ id: "reworded" });
  expect((await bob.held())[0]!.repeats).toMatchObject([{ id: lost!.id }]);
  await bob.ledger.settle(lost!.id, "not-run");
  expect((await retry).outcome).toBe("done");
  expect(bob.arrivedIds()).toEqual(["one", "sesame-0123456789", 7, "lost", "reworded"]);

  // Alice's file still says unknown.
  await alice.workspace.close();
  const later = team.open(alice);
  await later.workspace.team.load();
  expect(later.ledger.get(lost!.id)).toMatchObject({ outcome: "not-run" });
});

test("a teammate answers a hold, but cannot edit or grant it, and only the first answer counts", async () => {
  const team = await setUp();
  const config = { rules: [{ tool: "a__purge", then: "ask", secondPerson: true }] };
  const [alice, bob, ci] = await Promise.all(members.map((login) => team.join(login, { config })));
  write(join(alice!.root, ".env"), "TOKEN=sesame-0123456789\n");

  const sending = alice!.send({ id: "sesame-0123456789" });
  const [{ id, ...hold }] = (await bob!.seen()) as any;
  await ci!.seen();
  expect(hold).toMatchObject({ askedBy: "alice", grantable: false, args: { id: "***masked TOKEN***" } });
  expect(() => bob!.approvals.answer(id, { kind: "approve", args: { id: 2 } })).toThrow("not edited");
  bob!.approvals.answer(id, { kind: "approve", grant: { scope: "workspace", repeatable: false } });
  expect(ci!.approvals.answer(id, { kind: "decline" })).toBe(true);
  const deliveries = await Promise.allSettled([bob!.approvals.delivered(), ci!.approvals.delivered()]);
  const bobWon = deliveries[0].status === "fulfilled";
  expect(String((deliveries[Number(bobWon)] as any).reason)).toMatch(/had already been \w+ by/);
  expect((await sending).outcome).toBe(bobWon ? "done" : "not-run");
  expect(bob!.grants.list()).toEqual([]);

  const big = alice!.send({ id: "big" }, undefined, "a__purge");
  const [own] = await alice!.held();
  expect(() => alice!.approvals.answer(own!.id, { kind: "approve" })).toThrow("needs a second person");
  await bob!.seen();
  const client = await team.connectAs("alice");
  const forged = [{ type: "approved", subject: own!.id, at: Date.now(), line: '{"v":1}' }];
  await client.query("select holdfast.append('desk', $1)", [JSON.stringify(forged)]);
  expect(await team.query("select from holdfast.lines where subject = $1", [own!.id])).toHaveLength(1);
  bob!.approvals.answer(own!.id, { kind: "approve" });
  expect((await big).outcome).toBe("done");
  expect(alice!.ledger.entries().at(-1)).toMatchObject({ user: "alice", approver: "bob" });

  const edited = alice!.send({ id: "plain" });
  await alice!.answer({ kind: "approve", args: { id: "edit sesame-0123456789" } });
  await edited;
  expect(alice!.arrivedIds()).toEqual([
    ...(bobWon ? ["sesame-0123456789"] : []),
    "big",
    "edit sesame-0123456789",
  ]);
  await alice!.workspace.close();
  expect(await team.stored()).not.toContain("sesame");
});

test("an approval serves its login and its worker's address, on any machine, once", async () => {
  const team = await setUp();
  const body =
    'tools.a__write({ id: "first" });\ntools.a__purge({ id: Math.random() });\ntools.a__purge({ id: Date.now() });';
  const job = async (login: string, target = "staging") => {
    const t = await team.join(login, {
      config: { ...allowWrites, workers: { a: { env: { TARGET: target } } } },
    });
    writeFiles(t, { "scripts/main.ts": script(body) });
    return { ...t, running: t.send({}, undefined, "script__main") };
  };
  const parked = await job("ci");
  const rows = await parked.held(2);
  await parked.workspace.close();
  const bob = await team.join("bob");
  for (const { id } of await bob.seen(2)) bob.approvals.answer(id, { kind: "approve" });
  await bob.approvals.delivered();

  for (const other of [await job("alice"), await job("ci", "production")]) {
    await other.held(3);
    await other.workspace.close();
  }
  expect(bob.arrivedIds()).toEqual(["first"]);
  expect((await (await job("ci")).running).outcome).toBe("done");
  expect(bob.arrivedIds()).toEqual(["first", ...rows.map(({ args }) => args.id)]);
});

test("a guarded write has its turn across machines", async () => {
  const team = await setUp();
  const [alice, bob] = await Promise.all(
    ["alice", "bob"].map((each) => team.join(each, { config: allowWrites })),
  );
  const guard = `${imports} export const meta = { guards: "a__write", tools: ["a__read"] };
    export async function check(args: any) { tools.a__read({ id: args.id }); }`;
  for (const each of [alice!, bob!]) writeFiles(each, { "guards/g.ts": guard });
  const proxy = await team.proxy();
  const ci = await team.join("ci", { config: allowWrites, through: proxy });
  writeFiles(ci, { "guards/g.ts": guard });

  const first = alice!.send({ id: 1, until: "go" });
  await until(() => alice!.arrivals().length === 2);
  const second = ci.send({ id: 2 });
  for (let tries = 0; tries < 3; tries++) await proxy.nextQuery(/guard-/);
  alice!.release("go");
  await Promise.all([first, second]);
  const steps = alice!.log().map(({ event, tool, args }) => `${event} ${tool} ${args.id}`);
  expect(steps.indexOf("arrived read 2")).toBeGreaterThan(steps.indexOf("ended write 1"));
});

test("a lease that ends makes a write unknown, and its late outcome overrides the settlement", async () => {
  const team = await setUp();
  await team.setLease("1.5 seconds");
  const proxy = await team.proxy();
  const alice = await team.join("alice", { config: allowWrites, through: proxy });
  const bob = await team.join("bob", { config: allowWrites });
  const sending = alice.send({ id: 1, until: "go" }, "k");
  await until(() => alice.arrivals().length === 1);
  proxy.refuse();
  const [entry] = await until(() => bob.ledger.unsettled().length > 0 && bob.ledger.unsettled());
  await bob.ledger.settle(entry!.id, "not-run");

  alice.release("go");
  expect((await sending).outcome).toBe("done");
  await alice.workspace.close();
  await proxy.restore();
  team.open(alice);
  await until(() => entry!.outcome === "done");
  expect(entry).toMatchObject({ overrode: "not-run", settledAt: undefined });
  expect(resultText(await bob.send({ id: 1, until: "go" }, "k"))).toBe("a write 1 #1");
  expect(bob.arrivals()).toHaveLength(1);
});

test("in an outage reads and edits go on and writes wait, and a commit whose reply is lost sends nothing twice", async () => {
  const team = await setUp();
  const proxy = await team.proxy();
  const t = await team.join("alice", { config: allowWrites, through: proxy });
  await t.workspace.team.load();
  const lost = proxy.loseReply(/"type":"intent".*commit$/s);
  expect((await t.send({ id: 1 }, "k")).outcome).toBe("done");
  await lost;
  await team.outcomes(2);
  expect(t.ledger.entries().map(({ outcome }) => outcome)).toEqual(["not-run", "done"]);

  proxy.refuse();
  await until(() => t.workspace.team.status()!.state === "unreachable");
  expect(t.workspace.team.status()!.problem).toMatch(/^The team's ledger is unreachable: .*ECONNREFUSED/);
  const waiting = t.send({ id: 2 });
  expect((await t.send({ id: "r" }, undefined, "a__read")).outcome).toBe("done");
  expect((await t.send({ path: "x.txt", content: "x" }, undefined, "write_file")).outcome).toBe("done");
  expect(t.arrivedIds()).toEqual([1, "r"]);
  await proxy.restore();
  expect((await waiting).outcome).toBe("done");
  await team.restart();
  expect((await t.send({ id: 3 })).outcome).toBe("done");
  await team.outcomes(4);
  expect(await team.stored()).not.toContain("x.txt");
});

test("writes from before the team still count, for teammates too, and those made in it count after it", async () => {
  const team = await setUp();
  const alice = await team.join("alice", { config: { ...allowWrites, ledger: undefined } });
  const before = team.open(alice);
  const early = await before.send({ id: 1 }, "k1");
  await before.workspace.close();
  alice.configure(allowWrites);
  expect((await alice.send({ id: 1 }, "k1")).verdict).toBe("DEDUP");
  await alice.send({ id: 2 }, "k2");
  const bob = await team.join("bob", { config: allowWrites });
  expect(await bob.send({ id: 1 }, "k1")).toMatchObject({ verdict: "DEDUP", content: early.content });

  alice.configure({ ...allowWrites, ledger: undefined });
  expect((await alice.send({ id: 2 }, "k2")).verdict).toBe("DEDUP");
  expect(alice.arrivedIds()).toEqual([1, 2]);
});

test("the database keeps members to reading and appending as themselves, and newer tables are refused", async () => {
  const team = await startTeam();
  await team.query("alter default privileges for role owner grant all on tables to bob");
  await team.query("create role outsider login password 'outsider-password-7f3a9c'");
  const stateOf = async (login: string) => {
    const t = openWindow(await team.clone(login, { workers: ["a"], config: allowWrites }));
    return { ...t, result: await t.call("a__write", { id: login }) };
  };
  expect(resultText((await stateOf("alice")).result)).toMatch(/has not been set up.*holdfast ledger init/);
  await team.init();
  await team.init();
  expect(resultText((await stateOf("outsider")).result)).toMatch(/not a member/);
  const alice = await stateOf("alice");
  await expect(alice.workspace.team.setUp(["outsider"])).rejects.toThrow("only its owner");
  await alice.workspace.close();

  const bob = await team.connectAs("bob");
  for (const table of ["lines", "open", "senders", "turns", "settings"])
    for (const change of ["delete from", "truncate", "drop table"])
      await expect(bob.query(`${change} holdfast.${table}`)).rejects.toMatchObject({ code: "42501" });
  for (const change of [
    "update holdfast.lines set login = 'bob'",
    "insert into holdfast.lines default values",
  ])
    await expect(bob.query(change)).rejects.toMatchObject({ code: "42501" });
  const subject = alice.ledger.entries()[0]!.id;
  const lines = [
    { type: "outcome", subject, at: 1, line: '{"v":1,"outcome":"not-run"}' },
    { type: "intent", subject: "junk", at: 1, login: "alice", line: '{"v":1}' },
  ];
  await bob.query("select holdfast.append('desk', $1)", [JSON.stringify(lines)]);
  expect((await bob.query("select login, type from holdfast.lines order by number")).rows).toEqual([
    { login: "alice", type: "intent" },
    { login: "alice", type: "outcome" },
    { login: "bob", type: "intent" },
  ]);
  expect((await stateOf("ci")).result.outcome).toBe("done");

  await team.query("update holdfast.settings set version = 2");
  expect(resultText((await stateOf("bob")).result)).toMatch(/newer Holdfast \(version 2\)/);
  expect(alice.arrivedIds()).toEqual(["alice", "ci"]);
});

test("a script's outcome shares the commit of its next write, and the last one arrives by itself", async () => {
  const team = await setUp();
  const alice = await team.join("alice", { config: allowWrites });
  writeFiles(alice, { "scripts/main.ts": script("for (let id = 0; id < 30; id++) tools.a__write({ id });") });
  expect((await alice.call("script__main")).outcome).toBe("done");
  await team.outcomes(30);
  const commits = await team.query(
    "select string_agg(type, ' ' order by number) as types from holdfast.lines group by xmin::text",
  );
  expect(commits).toContainEqual({ types: "outcome intent" });
});

test("a write reads few lines, with the plans that a connection made while the table was empty", async () => {
  const team = await setUp();
  const alice = await team.join("alice", { config: allowWrites });
  const body = 'for (let id = 0; id < 50; id++) tools.a__write({ id }, { key: "k" + id });';
  writeFiles(alice, { "scripts/main.ts": script(body) });
  expect((await alice.call("script__main")).outcome).toBe("done");
  await alice.workspace.close();
  // A connection hands in the last of its counts as it ends.
  await until(
    async () => (await team.query("select from pg_stat_activity where usename = 'alice'")).length === 0,
  );
  const [{ read }] = await team.query(
    "select sum(idx_tup_read)::int as read from pg_stat_user_indexes where relname = 'lines'",
  );
  expect(read).toBeGreaterThan(50);
  expect(read).toBeLessThan(50 * 40);
});
