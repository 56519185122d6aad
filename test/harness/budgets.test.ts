import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { findScript, previewScript } from "../../src/app/scripts";
import { fromUnits, toUnits } from "../../src/core/budget";
import { openScripts, script, writeFiles } from "../scripts/support";
import { holdfast } from "../support/cli";
import { readLines, write } from "../support/folders";
import { call } from "../support/model-server";
import { makeProject } from "../support/project";
import { connect } from "../support/served";
import { openWindow, openWorkspace, until } from "../support/workspace";

vi.setConfig({ testTimeout: 120_000 });

/** The counting worker's `id` serves as the amount. */
const rule = (budget: object, rest = {}) => ({
  tool: "a__write",
  then: "allow",
  budget: { of: "args.id", per: "day", ...budget },
  ...rest,
});
const withRules = (...rules: object[]) => ({ workers: ["a"], config: { rules } });
const free = { repeatable: true };

/** Gives the verdicts of calls by hand, each a run of its own, with nobody there to ask. */
function unattended(t: ReturnType<typeof openWindow>) {
  const reasons: string[] = [];
  t.approvals.changed.on(() => {
    for (const hold of t.approvals.pending()) {
      reasons.push(...hold.reasons);
      t.approvals.answer(hold.id, { kind: "nobody-to-ask" });
    }
  });
  async function verdicts(...calls: unknown[]) {
    const given = [];
    for (const each of calls)
      given.push((await t.call("a__write", typeof each === "object" ? each! : { id: each })).verdict);
    return given.join(" ");
  }
  return { reasons, verdicts };
}

test("cents add up exactly", () => {
  const sum = (cents: number[]) => cents.reduce((total, each) => total + toUnits(each / 100), 0n);
  fc.assert(
    fc.property(fc.array(fc.nat(1e9)), (cents) => {
      expect(fromUnits(sum(cents))).toBe(cents.reduce((a, b) => a + b, 0) / 100);
    }),
    { seed: 1 },
  );
  expect(toUnits(0.1 * 3)).toBe(toUnits(0.3));
  expect([-0, 5e-324, 2 ** 53 - 1, 1e308].map(toUnits).map(fromUnits)).toEqual([
    0,
    1e-24,
    2 ** 53 - 1,
    1e308,
  ]);
});

test("past a budget, or with no amount, no other rule and no --approve lets a call through", async () => {
  const t = await openWorkspace(withRules(rule({ max: 0.3 }), { tool: "a__*", then: "allow" }), {
    approve: ["*"],
  });
  const { reasons, verdicts } = unattended(t);
  expect(await verdicts(-5, "0.1", {}, 0.1, 0.25, 0.2, 0.01)).toBe("HOLD HOLD HOLD RUN HOLD RUN HOLD");
  expect(reasons.map((reason) => reason.replace(/ the budget of the rule at \S+/, ":"))).toEqual([
    "This cannot be counted against: args.id is negative.",
    'This cannot be counted against: args.id is text, not a number. "of" can convert it with double().',
    "This cannot be counted against: No such key: id.",
    "This would pass: 0.1 of 0.3 spent in the last day, 0.2 left.",
    "This would pass: 0.3 of 0.3 spent in the last day, 0 left.",
  ]);
  const { stdout, stderr } = await holdfast(t, "ledger");
  expect(stdout).toContain("(budget: 0.1 of 0.3 spent in the last day, 0.2 left)");
  expect(stderr).toMatch(/The budget for a__write \(.*\): 0.3 of 0.3 spent in the last day, 0 left\./);
});

test("every matching budget must have room, text can be converted, and reversible writes count", async () => {
  const rules = [rule({ of: "double(args.id)", max: 10 }), rule({ of: undefined, max: 3, per: "hour" })];
  const t = await openWorkspace({
    workers: ["a"],
    config: { rules, workers: { a: { effects: { write: "reversible" } } } },
  });
  const { reasons, verdicts } = unattended(t);
  expect(await verdicts("NaN", "6", "5", 1, 1, 1)).toBe("HOLD RUN HOLD RUN RUN HOLD");
  expect(reasons.at(-1)).toContain("3 of 3 calls spent in the last hour, 0 left");
});

test("a failed or unknown write counts, and one that a person approved or that was not run does not", async () => {
  const t = await openWorkspace(withRules(rule({ max: 10 }, free)));
  const approved = t.call("a__write", { id: 50 });
  expect((await t.answer()).grantable).toBe(false);
  await approved;
  const { verdicts } = unattended(t);
  expect(await verdicts({ id: 4, ending: "fail" }, { id: 5, ending: "crash" }, 2)).toBe("RUN RUN HOLD");
  const { id } = t.ledger.unsettled()[0]!;
  await t.ledger.settle(id, "not-run");
  expect(await verdicts(2)).toBe("RUN");
  await t.ledger.settle(id, "done");
  expect(await verdicts(1)).toBe("HOLD");
});

test("editing a rule fills no budget, though the ledger has the arguments masked", async () => {
  const project = await makeProject({ workers: ["a"] });
  const secret = "9fK2mQ7xLp4Rw8Zt3Vb6Nc1D";
  const a = { ...project.countingWorker("a", "note"), env: { API_TOKEN: secret } };
  const configure = (...rules: object[]) => project.configure({ rules, workers: { a } });
  const of = "size(args.note)";
  configure(rule({ of, max: 60 }, { when: `args.note.endsWith("1D")` }));
  const { verdicts } = unattended(openWindow(project));
  expect(await verdicts({ note: secret }, { note: `${"x".repeat(28)}1D` })).toBe("RUN RUN");
  expect(JSON.stringify(readLines(project.state("ledger.jsonl")))).not.toContain(secret);
  expect(await verdicts({ note: "seven1D" })).toBe("HOLD");
  configure(
    { tool: "b", then: "deny" },
    rule({ of, max: 60 }, { tool: "a__w*", when: `args.note.contains("1D")` }),
  );
  expect(await verdicts({ note: "seven1D" }, { note: "six 1D" })).toBe("HOLD RUN");
});

test("a budget binds before it is accepted, and until its change or removal is", async () => {
  const project = await makeProject({ userConfig: {} });
  write(project.files.userConfig, { workers: { a: project.countingWorker("a") } });
  project.configure({ rules: [rule({ max: 10 })] });
  const t = openWindow(project, { acceptOnce: false, approve: ["*"] });
  const { verdicts } = unattended(t);
  const { config } = t.workspace;
  const titles = () => config.acceptance().items.map(({ title }) => title.replace(/ \(.*/, ""));
  expect(await verdicts(6, 7)).toBe("RUN HOLD");
  expect(titles()).toEqual(['Allow "a__write", up to 10 a day']);
  await config.accept(config.acceptance().digest);
  for (const rules of [[], [rule({ max: 20 })]]) {
    project.configure({ rules });
    expect(titles()).toContain('Drop the budget of 10 a day on "a__write"');
    expect(await verdicts(7)).toBe("HOLD");
  }
  await config.accept(config.acceptance().digest);
  expect(await verdicts(7, 8)).toBe("RUN HOLD");
});

test("a budget that cannot work is reported", async () => {
  const t = await openWorkspace({ workers: ["a"] });
  await t.ready();
  for (const [faulty, message] of [
    [rule({ max: 1 }, { then: "ask" }), 'Only a rule with "then": "allow"'],
    [rule({ max: 1, of: "args.id > 1" }), "It gives bool, not a number"],
    [rule({ max: -1 }), "max"],
    [rule({ max: 1, per: "week" }), "per"],
    [rule({ max: 1, of: "args.cents" }), "declares args.cents"],
    [rule({ max: 1 }, { tool: "a__read" }), "It counts writes"],
  ] as const) {
    t.configure({ rules: [faulty] });
    expect(t.workspace.problems().map((each) => each.message)).toEqual([expect.stringContaining(message)]);
  }
});

test("the calls of one reply that do not fit are held together, before the others have left", async () => {
  const t = await openWorkspace(withRules(rule({ max: 60, per: "run" })));
  const ids = [20, 21, 22, 23, 19];
  const running = t.steps(ids.map((id) => call("a__write", id === 20 ? { id, until: "go" } : { id })));
  await until(() => t.arrivals().length === 1);
  const holds = await t.held(2);
  expect(holds.map(({ args }) => args.id)).toEqual([22, 23]);
  expect(holds[0]!.reasons[0]).toContain("60 of 60 spent in this run, 0 left, counting the calls");
  t.release("go");
  await until(() => t.arrivals().length === 2);
  for (const { id } of holds) expect(t.approvals.answer(id, { kind: "decline" })).toBe(true);
  await running;
  expect(t.arrivedIds()).toEqual([20, 21, 19]);
  await t.steps([call("a__write", { id: 60 })]);
  expect(t.verdicts()).toEqual(["RUN"]);
});

test("what a guard rejects goes back to the budget, and releases a held call", async () => {
  const guard = `export const meta = { guards: "a__write", tools: [] };
    export function check({ id }: any) { if (id === 6) return "No sixes"; }`;
  const t = await openScripts({ "guards/six.ts": guard }, withRules(rule({ max: 10 })));
  await t.steps([6, 7].map((id) => call("a__write", { id })));
  expect(t.verdicts()).toEqual(["REJECT", "RUN"]);
});

test.each([
  ["one by one", "for (const id of IDS) try { tools.a__write({ id }) } catch {}"],
  ["at once", "await Promise.allSettled(IDS.map((id) => asyncTools.a__write({ id })))"],
])("a script's forecast and its one review agree with what is sent, %s", async (_, body) => {
  for (const ids of [
    [50, 10, 11, 12, 13, 7, 14],
    [10, 11, 12, 50, 13, 7, 14],
  ]) {
    const main = script(body.replace("IDS", JSON.stringify(ids)));
    const rules = withRules(rule({ max: 40 }, { when: "args.id <= 20" }));
    const t = await openScripts({ "scripts/main.ts": main }, rules);
    await t.ready();
    const { writes } = await previewScript(
      t.workspace,
      findScript(t.workspace, "main"),
      {},
      new AbortController().signal,
    );
    const forecast = (wanted: string) =>
      writes.flatMap(({ verdict, args }) => (verdict === wanted ? args.id : []));
    expect(forecast("RUN")).toEqual([10, 11, 12, 7]);
    const running = t.start("main");
    expect((await t.review(3, [0, 1])).map(({ args }) => args.id)).toEqual(forecast("HOLD"));
    await running;
    expect([t.writes(), t.reviews()]).toEqual([[10, 11, 12, 7, 14], 1]);
  }
});

test("a run's budget is not filled by running a parked script anew, nor by an agent's reconnecting", async () => {
  const project = await makeProject(withRules(rule({ max: 10, per: "run" })));
  writeFiles(project, { "scripts/night.ts": script("for (const id of [6, 7]) tools.a__write({ id });") });
  for (const _ of [1, 2])
    expect((await holdfast(project, "script", "night", "--trust", "--on-hold", "park")).status).toBe(3);
  for (const id of [8, 9]) {
    const agent = await connect(project, { flags: ["--wait", "0"] });
    await agent.call("a__write", { id });
    await agent.leave();
  }
  expect(project.arrivedIds()).toEqual([6, 8]);
});

test("five processes that share a budget of 200 spend exactly that, and it is back a day later", async () => {
  const project = await makeProject(withRules(rule({ max: 200 }, free)));
  const body = `tools.a__read({ until: "go" });
    await Promise.allSettled(Array.from({ length: 20 }, () => asyncTools.a__write({ id: 2.5, delayMs: input.n })));`;
  writeFiles(project, { "scripts/pay.ts": script(body, { input: { type: "object" } }) });
  const paying = [1, 2, 3, 4, 5].map((n) => holdfast(project, "script", "pay", `{"n":${n}}`, "--trust"));
  await until(() => project.arrivals().length === 5);
  project.release("go");
  await Promise.all(paying);
  expect(project.arrivals().filter(({ tool }) => tool === "write")).toHaveLength(80);

  const lines = readLines(project.state("ledger.jsonl"));
  for (const [hours, verdict] of [
    [23, "HOLD"],
    [25, "RUN"],
  ] as const) {
    const aged = lines.map((line) => `${JSON.stringify({ ...line, at: line.at - hours * 3_600_000 })}\n`);
    write(project.state("ledger.jsonl"), aged.join(""));
    const t = openWindow(project);
    expect(await unattended(t).verdicts(200)).toBe(verdict);
    await t.workspace.close();
  }
});
