import { existsSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { describeUndo, undoRun } from "../../src/app/undo";
import { resultText } from "../../src/core/tool";
import { callsOf, guardedWritesOf } from "../../src/core/view";
import { holdfast } from "../support/cli";
import { readLines, write } from "../support/folders";
import { call } from "../support/model-server";
import { makeProject } from "../support/project";
import { openWindow } from "../support/workspace";
import { addExample, allowWrites, imports, openScripts, script, writeFiles } from "./support";

type Open = Awaited<ReturnType<typeof openScripts>>;

/** A guard on `a__write`, with these bodies as its functions. `x` is their input. */
function guard(bodies: Record<string, string>) {
  const functions = Object.entries(bodies).map(
    ([name, body]) => `export function ${name}(x: any) { ${body} }`,
  );
  const meta = 'export const meta = { guards: "a__write", tools: ["a__*", "read_file"] };';
  return { "guards/g.ts": [imports, meta, ...functions].join("\n") };
}

const purges = { undo: "tools.a__purge({ id: x.args.id });" };
const allowAll = { rules: [{ tool: "a__*", then: "allow" }] };
const open = (bodies: Record<string, string>, config: object = {}) =>
  openScripts(guard(bodies), { workers: ["a"], config });
const purged = (t: Pick<Open, "arrivals">) =>
  t.arrivals().flatMap(({ tool, args }) => (tool === "purge" ? args.id : []));
const latest = (t: Open) => t.ledger.entries().at(-1)!;

async function undo({ workspace, chat }: Pick<Open, "workspace" | "chat">, id: string) {
  const result = callsOf(await workspace.writes.undo(chat, workspace.writes.plan(id)))[0]!.result!;
  return { ...result, text: resultText(result) };
}

test("a yes covers the description that was shown, and no other", async () => {
  const t = await open({ describe: 'return `Changes ${tools.read_file({ path: "count" })} rows`;' });
  const setCount = (rows: number) => write(join(t.root, "count"), String(rows));
  setCount(2);
  const single = t.call("a__write", { id: 1 });
  expect((await t.held())[0]!.description).toBe("Changes 2 rows");
  setCount(200);
  const first = await t.answer();
  await expect
    .poll(() => t.approvals.pending()[0]?.description)
    .toBe("Changes 200 rows (when you approved it: Changes 2 rows)");
  expect([t.writes(), t.approvals.answer(first.id, { kind: "approve" })]).toEqual([[], false]);
  await t.answer();
  await single;

  // A script's rows are described too, and one that goes stale is asked about alone.
  const running = t.run("tools.a__write({ id: 2 }); tools.a__write({ id: 3 });");
  expect((await t.held(2)).map(({ description }) => description)).toEqual([
    "Changes 200 rows",
    "Changes 200 rows",
  ]);
  setCount(3);
  await t.review(2);
  for (const id of [2, 3]) expect((await t.answer()).args).toEqual({ id });
  expect(await running).toMatchObject({ outcome: "done" });
  expect((await running).remark).toBeUndefined();

  // One that fails says so, and leaves the choice to the person.
  rmSync(join(t.root, "count"));
  const undescribed = t.call("a__write", { id: 4 });
  expect((await t.answer()).description).toMatch(/^The guard g could not describe this call/);
  await undescribed;
  expect(t.writes()).toEqual([1, 2, 3, 4]);
});

test("if save fails, or writes, or gives too much, nothing is sent", async () => {
  const t = await open({}, allowWrites);
  for (const [save, message] of [
    ['throw new Error("No copy");', /could not save a way back.*No copy/],
    ["tools.a__purge({});", /ToolNotAllowed/],
    ['return "x".repeat(5 << 20);', /4 MiB/],
  ] as const) {
    writeFiles(t, guard({ save, ...purges }));
    expect(resultText(await t.call("a__write", { id: 1 }))).toMatch(message);
  }
  expect([t.arrivals(), t.ledger.entries()]).toEqual([[], []]);
});

test("undo gets the real arguments, what was saved and the result, none of which is in the ledger or the chat", async () => {
  const secret = "sk-live-Zq81xT0aPw47Lm2v";
  const project = await makeProject({ workers: ["a"], config: allowAll });
  write(join(project.root, ".env"), `API_KEY=${secret}\n`);
  const hooks = {
    save: 'return { old: x.id, rows: "row".repeat(100_000) };',
    undo: 'tools.a__purge({ id: [x.args.id, x.saved.old, x.saved.rows.length, x.result].join("|") });',
  };
  writeFiles(project, guard(hooks));
  const t = openWindow(project);
  await t.steps([call("a__write", { id: secret })]);
  const made = t.chat.view.runs[0]!;
  expect(guardedWritesOf(made).map((each) => each.undo)).toEqual(["possible"]);
  expect(await undo(t, made.id)).toMatchObject({ outcome: "done" });

  expect(purged(t)).toEqual([`${secret}|${secret}|300000|a write ${secret} #1`]);
  const ledger = readFileSync(t.state("ledger.jsonl"), "utf8");
  expect([ledger.includes(secret), ledger.includes("rowrow")]).toEqual([false, false]);
  expect(JSON.stringify(t.chat.view)).not.toContain(secret);
  expect(readdirSync(t.state("kept-writes"))).toEqual([]);
  expect(guardedWritesOf(made).map((each) => each.undo)).toEqual(["done"]);

  // The model is told, and cannot undo anything itself.
  const refused = await t.steps([call("undo_writes", { writes: [] }), call("undo_write", { write: "a" })]);
  expect(refused.map(({ text }) => text)).toEqual(
    Array(2).fill(expect.stringContaining("may not be used here")),
  );
  expect(JSON.stringify(t.model.requests.at(-1))).toContain("Undone by the user: a__write");
  expect(JSON.stringify(t.model.requests[0])).not.toContain("undo_write");
});

test("a run's writes are undone once, newest first, under one review, and their keys are then held", async () => {
  const t = await open({ save: "return x.id === 2 ? undefined : {};", ...purges }, allowWrites);
  const keyed = "for (const id of [1, 2, 3, 4]) tools.a__write({ id }, { key: `k${id}` });";
  await t.run(keyed);
  const { run } = latest(t);
  const report = await undoRun(t.workspace, { id: run, chat: t.chat.id }, "undo");
  expect(report.undoable.map(({ args }) => args.id)).toEqual([4, 3, 1]);
  expect(describeUndo(t.workspace, report)).toEqual(["Cannot be undone: a__write (id 2)."]);

  // Unticking one leaves it and the older ones.
  const partly = undo(t, run);
  expect((await t.review(3, [1])).map(({ args }) => args.id)).toEqual([4, 3, 1]);
  expect([(await partly).outcome, purged(t), t.reviews()]).toEqual(["failed", [4], 1]);
  const rest = undo(t, run);
  expect((await t.review(2)).map(({ description }) => description)).toEqual(
    [3, 1].map((id) => `Undoes a__write (id ${id})`),
  );
  expect([(await rest).outcome, purged(t)]).toEqual(["done", [4, 3, 1]]);
  expect(t.workspace.writes.plan(run).writes).toEqual([]);
  expect(t.workspace.writes.plan(latest(t).id).left[0]!.why).toContain("part of an undo");

  const again = t.run(keyed);
  const rows = await t.review(3, [2]);
  expect(rows[0]!.reasons.join()).toContain("has already run, and was undone");
  await again;
  expect(t.writes()).toEqual([1, 2, 3, 4, 1, 3]);
  // The key now stands for the new write.
  await t.run('tools.a__write({ id: 1 }, { key: "k1" });');
  expect(t.writes()).toHaveLength(6);
});

test("an undo that stops halfway is carried on, and sends nothing twice", async () => {
  const steps = `for (const id of ["a", "a"]) tools.a__purge({ id }); tools.read_file({ path: "mended" }); tools.a__purge({ id: "b" });`;
  const t = await open({ undo: steps }, { rules: [{ tool: "a__*", then: "allow", repeatable: true }] });
  await t.call("a__write", { id: 1 });
  const entry = latest(t);
  expect([(await undo(t, entry.id)).outcome, purged(t), entry.undone]).toEqual([
    "failed",
    ["a", "a"],
    "begun",
  ]);
  write(join(t.root, "mended"), "yes");
  // From another window, and in another chat.
  const other = openWindow(t);
  await undo({ workspace: other.workspace, chat: other.workspace.chats.create() }, entry.id);
  expect([purged(t), other.ledger.get(entry.id)!.undone]).toEqual([["a", "a", "b"], "wholly"]);
});

test("an undo cannot write through another script, where a second attempt would send the write again", async () => {
  const files = guard({ undo: 'tools.script__purge_one({}); throw new Error("Halfway");' });
  const t = await openScripts(
    {
      "guards/g.ts": files["guards/g.ts"].replace('"read_file"', '"script__purge_one"'),
      "scripts/purge_one.ts": script("tools.a__purge({ id: 1 });"),
    },
    { workers: ["a"], config: { rules: [{ tool: "a__*", then: "allow", repeatable: true }] } },
  );
  await t.call("a__write", { id: 1 });
  const { id } = latest(t);
  await undo(t, id);
  const { text } = await undo(t, id);
  expect([purged(t), text]).toEqual([[], expect.stringContaining("An undo cannot call a script")]);
});

test("an undo that swallows a decline has not undone the write", async () => {
  const t = await open({ undo: "try { tools.a__purge({}); } catch {}" }, allowWrites);
  await t.call("a__write", { id: 1 });
  const entry = latest(t);
  const running = undo(t, entry.id);
  await t.answer({ kind: "decline" });
  expect((await running).text).toContain("The undo is not finished");
  expect(entry.undone).toBeUndefined();
});

test("a guard that has changed undoes only once accepted, and then under a person's eyes", async () => {
  const project = await makeProject({ workers: ["a"], config: allowAll });
  writeFiles(project, guard(purges));
  const t = openWindow(project, { acceptOnce: false });
  const { config, writes, scripts } = t.workspace;
  const accept = () => config.accept(config.acceptance().digest);
  await accept();
  await t.call("a__write", { id: 1 });
  const { id } = t.ledger.entries()[0]!;
  const why = () => writes.plan(id).left[0]?.why;

  rmSync(join(t.root, ".holdfast/guards/g.ts"));
  await expect.poll(why).toContain("has been removed, or waits to be accepted");
  writeFiles(t, guard({ undo: 'tools.a__purge({ id: "new\u202E" });' }));
  scripts.refresh();
  await expect
    .poll(() => config.acceptance().items.find(({ change }) => change === "changed"))
    .toMatchObject({
      before: expect.stringContaining(purges.undo),
      detail: expect.stringContaining(String.raw`"new\u202e"`),
    });
  expect(why()).toContain("waits to be accepted");
  await accept();
  await expect.poll(why).toBeUndefined();
  const running = undo(t, id);
  expect((await t.answer()).reasons).toContain("The guard g has changed since the write that this undoes.");
  expect((await running).outcome).toBe("done");
});

test("unknown, failed and lapsed writes", async () => {
  const t = await open({ undo: "tools.a__purge({ id: `${x.args.id} ${x.result === null}` });" }, allowAll);
  await t.run(`tools.a__write({ id: 1 });
    for (const ending of ["fail", "crash"]) try { tools.a__write({ id: ending, ending }); } catch {}`);
  const [done, failed, unknown] = t.ledger.entries();
  const whys = () => t.workspace.writes.plan(done!.run).left.map(({ why }) => why);
  expect(whys()).toEqual(
    [/Settle it first/, /It failed/, /A later write/].map((each) => expect.stringMatching(each)),
  );
  await t.ledger.settle(unknown!.id, "done");
  await expect.poll(() => t.workspace.workers.statuses()[0]!.state, { timeout: 20_000 }).toBe("connected");
  await undo(t, done!.run);
  expect(purged(t)).toEqual(["crash true", "1 false"]);
  await expect(t.ledger.settle(unknown!.id, "not-run")).rejects.toThrow("has been undone");

  const running = undo(t, failed!.id);
  expect((await t.answer({ kind: "decline" })).reasons.join()).toContain("may never have taken effect");
  await running;

  const old = t.state("kept-writes", "1-old.jsonl");
  renameSync(t.state("kept-writes", `${failed!.kept!.name}.jsonl`), old);
  expect(t.workspace.writes.whyNot(failed!)).toContain("missing or damaged");
  openWindow(t).workspace.harness.refresh();
  expect(existsSync(old)).toBe(false);
});

test("two processes undo a write once", async () => {
  const t = await open({ undo: 'tools.a__purge({ id: 1, until: "go" });' }, allowAll);
  await t.call("a__write", { id: 1 });
  const { id } = latest(t);
  const first = undo(t, id);
  await t.arrived(2);
  const second = await holdfast(t, "ledger", "undo", id, "--trust");
  expect([second.status, second.stderr]).toEqual([
    1,
    expect.stringContaining("being undone in another window"),
  ]);
  t.release("go");
  await first;
  const third = await holdfast(t, "ledger", "undo", id, "--trust");
  expect([third.status, third.stdout, purged(t)]).toEqual([0, "Undone before: 1 write.\n", [1]]);
});

test("the example's refunds are undone from the command line, after a parked review", async () => {
  const project = await makeProject({ desk: "orders" });
  addExample(project);
  const refunds =
    'for (const order_id of ["ord_8841", "ord_8842"]) tools.orders__issue_refund({ order_id, amount: 5, reason: "late" });';
  writeFiles(project, { "scripts/two.ts": script(refunds) });
  await holdfast(project, "script", "two", "--trust", "--approve", "orders__*");
  const t = openWindow(project);
  const command = ["ledger", "undo", t.ledger.entries()[0]!.run, "--trust", "--on-hold", "park"];
  expect((await holdfast(project, ...command)).status).toBe(3);
  const holds = t.approvals.all();
  expect(holds.map(({ args }) => args.refund_id)).toEqual(["re_2", "re_1"]);
  for (const { id } of holds) t.approvals.answer(id, { kind: "approve" });

  const { status, stdout } = await holdfast(project, ...command);
  expect([status, stdout]).toEqual([0, expect.stringMatching(/^Undone: .*ord_8842.*ord_8841/)]);
  expect(readLines(join(project.data, "reversals.jsonl")).map(({ refund_id }) => refund_id)).toEqual([
    "re_2",
    "re_1",
  ]);
  expect(readdirSync(project.state("errands")).filter((name) => name.endsWith(".jsonl"))).toEqual([]);
});
