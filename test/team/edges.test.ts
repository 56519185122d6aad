import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { resultText } from "../../src/core/tool";
import { allowWrites, script, writeFiles } from "../scripts/support";
import { readLines, write } from "../support/folders";
import { until } from "../support/workspace";
import { setUp } from "./support";

test("a script that begins with a file edit is carried on by another machine, which repeats nothing", async () => {
  const team = await setUp();
  const config = { rules: [{ tool: "a__write", then: "allow", repeatable: true }] };
  const body =
    'tools.write_file({ path: "x.txt", content: "x" });\ntools.a__write({ id: "first" });\ntools.a__purge({ id: "held" });';
  const job = async () => {
    const t = await team.join("ci", { config });
    writeFiles(t, { "scripts/main.ts": script(body) });
    return { ...t, running: t.send({}, undefined, "script__main") };
  };
  const parked = await job();
  await parked.held();
  await parked.workspace.close();
  const next = await job();
  await next.answer();
  expect((await next.running).outcome).toBe("done");
  expect(next.arrivedIds()).toEqual(["first", "held"]);
});

test("a script that begins in an outage goes on after it, unless it has missed an earlier run", async () => {
  const team = await setUp();
  const proxy = await team.proxy();
  const files = {
    "scripts/fresh.ts": script('tools.a__read({ id: "fresh" });\ntools.a__write({ id: 1 });'),
    "scripts/parked.ts": script(
      'tools.a__read({ id: "parked" });\ntools.a__write({ id: Math.random() });\ntools.a__purge({ id: 3 });',
    ),
  };
  const first = await team.join("ci", { config: allowWrites });
  writeFiles(first, files);
  void first.send({}, undefined, "script__parked");
  await first.held();
  await first.workspace.close();

  proxy.refuse();
  const t = await team.join("ci", { config: allowWrites, through: proxy });
  writeFiles(t, files);
  const [fresh, parked] = ["fresh", "parked"].map((name) => t.send({}, undefined, `script__${name}`));
  await until(() => t.arrivals().length === 4);
  await proxy.restore();
  expect((await fresh!).outcome).toBe("done");
  expect(resultText(await parked!)).toMatch(/missed an earlier run/);
  expect(t.arrivedIds().slice(4)).toEqual([1]);
});

test("a held call and a running write follow the configuration to another project", async () => {
  const team = await setUp();
  const alice = await team.join("alice", { config: { ...allowWrites, ledger: undefined } });
  const running = alice.send({ id: 1, until: "go" }, "k");
  await until(() => alice.arrivals().length === 1);
  alice.configure(allowWrites);
  await until(async () => (await team.stored()).includes("intent"));
  alice.release("go");
  await running;
  await team.outcomes(1);

  const held = alice.send({ id: 2 }, undefined, "a__purge");
  const [before] = await alice.held();
  alice.configure({ ...allowWrites, ledger: { url: "${env:UNSET}", project: "desk" } });
  await until(() => alice.workspace.team.status()!.state === "unusable");
  expect(() => alice.approvals.answer(before!.id, { kind: "approve" })).toThrow("UNSET");
  alice.configure({ ...allowWrites, ledger: { url: "${env:HOLDFAST_LEDGER}", project: "it's \\ $$ 第二" } });
  await until(() => alice.approvals.pending().some(({ id }) => id !== before!.id));
  await alice.answer();
  expect((await held).outcome).toBe("done");
  expect(alice.arrivedIds()).toEqual([1, 2]);
});

test("a keyed write made under another project is asked about, and never passed off as made", async () => {
  const team = await setUp();
  const t = await team.join("alice", { config: allowWrites, project: "staging" });
  const moveTo = (project: string) =>
    t.configure({ ...allowWrites, ledger: { url: "${env:HOLDFAST_LEDGER}", project } });
  const onStaging = await t.send({ id: 1 }, "k");
  moveTo("production");
  expect((await t.send({ id: 2 }, "k")).verdict).toBe("REJECT");
  const sending = t.send({ id: 1 }, "k");
  expect((await t.answer()).reasons.join()).toMatch(/under another project/);
  const onProduction = await sending;
  expect(await t.send({ id: 1 }, "k")).toMatchObject({ verdict: "DEDUP", content: onProduction.content });
  moveTo("staging");
  expect(await t.send({ id: 1 }, "k")).toMatchObject({ verdict: "DEDUP", content: onStaging.content });
  expect(t.arrivedIds()).toEqual([1, 1]);
});

test("after a restore from a backup, a workspace gives the team the writes that were lost", async () => {
  const team = await setUp();
  const alice = await team.join("alice", { config: allowWrites });
  await alice.send({ id: 1 }, "k1");
  const lost = await alice.send({ id: 2 }, "k2");
  await team.outcomes(2);
  await team.query("delete from holdfast.lines where number > 2");
  await team.outcomes(2);
  const bob = await team.join("bob", { config: allowWrites });
  expect(await bob.send({ id: 2 }, "k2")).toMatchObject({ verdict: "DEDUP", content: lost.content });
  expect(await team.query("select from holdfast.lines")).toHaveLength(4);
});

test("a long history of large results is copied in small steps", async () => {
  const team = await setUp();
  const proxy = await team.proxy();
  const alice = await team.join("alice", { config: { ...allowWrites, ledger: undefined }, through: proxy });
  const resultFile = join(alice.data, "result.json");
  write(resultFile, { content: [{ type: "text", text: "x ".repeat(300_000) }] });
  for (const id of [1, 2, 3, 4]) await alice.send({ id, resultFile }, `k${id}`);
  const page = proxy.nextQuery(/holdfast\.append/);
  alice.configure(allowWrites);
  expect((await page).length).toBeLessThan(2_000_000);
  await team.outcomes(4);
});

test("writes from before the team are copied from behind an index, once, even if a result is unreadable", async () => {
  const team = await setUp();
  const alice = await team.join("alice", { config: { ...allowWrites, ledger: undefined } });
  const first = await alice.send({ id: 1 }, "k1");
  await alice.send({ id: 2 }, "k2");
  await alice.workspace.close();
  const [intent, outcome, second] = readLines(alice.state("ledger.jsonl"));
  write(alice.state(`results/keyed/${second.id}.jsonl`), '{"v":99}\n');
  const elsewhere = Array.from({ length: 300 }, (_, n) => [
    { ...intent, id: `e${n}`, key: `e${n}`, team: "another", request: "x".repeat(15_000) },
    { ...outcome, id: `e${n}` },
  ]);
  const lines = elsewhere.flat().map((line) => `${JSON.stringify(line)}\n`);
  appendFileSync(alice.state("ledger.jsonl"), lines.join(""));

  alice.configure(allowWrites);
  const windows = [team.open(alice), team.open(alice)];
  expect(windows[1]!.ledger.isWhole).toBe(false);
  await Promise.all(windows.map(({ workspace }) => workspace.team.load()));
  expect(await team.query("select from holdfast.lines")).toHaveLength(4);
  const bob = await team.join("bob", { config: allowWrites });
  expect(await bob.send({ id: 1 }, "k1")).toMatchObject({ verdict: "DEDUP", content: first.content });
  expect((await bob.send({ id: 2 }, "k2")).verdict).toBe("DEDUP");
});

test("a halted script goes on in a new process once a teammate has settled its write", async () => {
  const team = await setUp();
  const alice = await team.join("alice", { config: allowWrites });
  const body = 'tools.a__write({ id: 1, ending: "crash" });\ntools.a__write({ id: 2 });';
  writeFiles(alice, { "scripts/main.ts": script(body) });
  await alice.call("script__main");
  const [lost] = alice.ledger.unsettled();
  await alice.workspace.close();
  await (await team.join("bob")).ledger.settle(lost!.id, "done");

  const later = team.open(alice);
  expect((await later.workspace.resume(later.chat)).ending).toEqual({ status: "finished" });
  expect(later.arrivedIds()).toEqual([1, 2]);
});

test("no secret is shared from a script's error", async () => {
  const team = await setUp();
  const t = await team.join("alice", { config: allowWrites });
  write(join(t.root, ".env"), "TOKEN=sesame-0123456789\n");
  const body =
    'tools.a__purge({ id: 1 });\ntools.a__purge({ id: 2 });\nthrow new Error("sesame-0123456789");';
  writeFiles(t, { "scripts/main.ts": script(body) });
  void t.send({}, undefined, "script__main");
  await t.held(2);
  await t.workspace.close();
  const rows = await team.query("select type, line from holdfast.lines");
  expect(rows.filter(({ type }) => type === "asked")).toHaveLength(2);
  expect(rows.filter(({ line }) => line.includes("sesame")).map(({ type }) => type)).toEqual([]);
});

test("another login's hold lends a call nothing", async () => {
  const team = await setUp();
  const alice = await team.join("alice");
  const declined = alice.send({ id: "hers" });
  await alice.answer({ kind: "decline" });
  await declined;
  const [{ line }] = await team.query("select line from holdfast.lines where type = 'asked'");
  const other = JSON.stringify({ ...JSON.parse(line.replaceAll("hers", "his")), argsDigest: "other" });
  const rows = [{ type: "asked", subject: "other", at: Date.now(), line: other }];
  await (await team.connectAs("bob")).query("select holdfast.append('desk', $1)", [JSON.stringify(rows)]);
  await alice.seen();
  alice.configure(allowWrites);
  await alice.send({ id: "hers" });
  expect(alice.arrivedIds()).toEqual(["hers"]);
});

test("a fault that waiting cannot mend refuses a write at once, and says why", async () => {
  const team = await setUp();
  const refusal = async (login: string, query = "") => {
    const project = await team.clone(login, { workers: ["a"], config: allowWrites });
    project.env.HOLDFAST_LEDGER += query;
    return resultText(await team.open(project).send({ id: 1 }));
  };
  expect(await refusal("alice", "?sslmode=require")).toMatch(/cannot be used.*SSL/);
  expect(await refusal("alice", "?sslmode=verify-full&sslrootcert=missing.crt")).toMatch(/missing\.crt/);
  expect(await refusal("alice", "?sslrootcert=system")).toMatch(/does not support SSL/);
  expect(await refusal("alice", "%ff")).toMatch(/cannot be used.*write % as %25/);
  expect(await refusal("alice", "&password=sesame")).toMatch(/cannot be used.*password=\*+\.(?!.*sesame)/);
  await team.query("alter role bob set default_transaction_read_only = on");
  expect(await refusal("bob")).toMatch(/cannot be used.*read-only/);

  const ci = await team.join("ci", { config: allowWrites });
  await ci.send({ id: 1 });
  await team.query("revoke usage on schema holdfast from ci");
  expect(resultText(await ci.send({ id: 2 }))).toMatch(/not a member/);
  expect(ci.arrivedIds()).toEqual([1]);
});

test("an approval that Stop takes back in an outage does not return from the team", async () => {
  const team = await setUp();
  const proxy = await team.proxy();
  const t = await team.join("alice", { through: proxy });
  const body = 'tools.a__write({ id: 1, until: "go" });\ntools.a__write({ id: 2 });';
  writeFiles(t, { "scripts/main.ts": script(body) });
  const running = t.call("script__main");
  for (const { id } of await t.held(2)) t.approvals.answer(id, { kind: "approve" });
  await until(() => t.arrivals().length === 1);
  proxy.refuse();
  t.release("go");
  await until(() => t.ledger.running().length === 0);
  t.chat.stop();
  await running;
  await t.workspace.close();

  await proxy.restore();
  const later = team.open(t);
  await later.workspace.team.load();
  await until(async () => (await team.query("select from holdfast.open")).length === 0);
  void later.send({}, undefined, "script__main");
  await later.held(2);
  expect(later.arrivedIds()).toEqual([1]);
});
