import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { describe, expect, test } from "vitest";
import { callsOf } from "../../src/core/view";
import { filesUnder, write } from "../support/folders";
import { until } from "../support/workspace";
import { allowWrites, openScripts, script, writeFiles } from "./support";

const open = (files = {}, config = {}) => openScripts(files, { workers: ["a"], config });
const ids = (holds: { args: any }[]) => holds.map(({ args }) => args.id);

describe("one review", () => {
  test("covers a blocking loop that reads, sleeps, logs, and keeps its results", async () => {
    const t = await open();
    const running = t.run(`
      const results = [];
      for (const id of [1, 2, 3]) {
        const found = tools.a__read({ id });
        tools.scratchpad({ action: "write", note: "At " + id });
        results.push(tools.a__write({ id: found.slice(0, 8) }));
        console.log(results.at(-1));
        await new Promise((resolve) => setTimeout(resolve, 5));
      }
      return results;`);
    const holds = await t.held(3);
    expect(holds[0]!.planned?.cutShort).toBeUndefined();
    expect([t.writes(), t.chat.view.runs[0]!.notes]).toEqual([[], ["At 1"]]);
    await t.review(3);
    expect((await running).structured).toHaveLength(3);
    expect([t.writes(), t.reviews()]).toEqual([["a read 1", "a read 2", "a read 3"], 1]);
  });

  test("holds for arguments made from the clock and from random numbers", async () => {
    const t = await open();
    const running = t.run(`
      for (let n = 0; n < 4; n++) {
        tools.a__write({ id: [Date.now(), performance.now(), Math.random()].join(), delayMs: 20 });
      }`);
    const holds = await t.review(4);
    await running;
    expect([t.writes(), t.reviews()]).toEqual([ids(holds), 1]);
  });

  test("covers calls that each read first and then use their write's result", async () => {
    const t = await open();
    const running = t.run(`
      return Promise.all(Array.from({ length: 20 }, async (_, id) => {
        await asyncTools.a__read({ id });
        return (await asyncTools.a__write({ id })).length;
      }));`);
    await t.review(20);
    expect((await running).outcome).toBe("done");
    expect([t.writes().length, t.reviews()]).toEqual([20, 1]);
  });

  test("covers the scripts that a script calls, begun or not", async () => {
    const pair =
      'tools.a__write({ id: input.n + " " + Math.random() }); tools.a__write({ id: input.n }); return input.n + 1;';
    const t = await open({ "scripts/pair.ts": script(pair, { input: { type: "object" } }) });
    const running = t.run("tools.a__write({ id: tools.script__pair({ n: tools.script__pair({ n: 1 }) }) });");
    const holds = await t.review(5);
    await running;
    expect([t.writes(), t.reviews()]).toEqual([ids(holds), 1]);
    expect(t.writes().at(-1)).toBe(3);
  });

  test("holds for a random number that another script returns", async () => {
    const t = await open({ "scripts/draw.ts": script("return Math.random();") });
    const running = t.run("for (const _ of [1, 2, 3]) tools.a__write({ id: tools.script__draw() });");
    const holds = await t.review(3);
    await running;
    expect([t.writes(), t.reviews()]).toEqual([ids(holds), 1]);
  });

  test("ends where the script reads a write's result, and the rest is asked later", async () => {
    const t = await open();
    const running = t.run(
      "tools.a__write({ id: 1 }); const made = tools.a__write({ id: 2 }); tools.a__write({ id: `after ${made}` });",
    );
    const [first] = await t.review(2);
    expect(first!.planned?.cutShort).toContain("result of a__write");
    expect(ids(await t.review(1))).toEqual(["after a write 2 #2"]);
    expect((await running).outcome).toBe("done");
  });

  test("does not cover a write that then differs", async () => {
    const t = await open();
    const running = t.run("tools.a__write({ id: 1 }); tools.a__write({ id: tools.a__read({ id: 0 }) });");
    expect(ids(await t.review(2))).toEqual([1, "a read 0 #1"]);
    expect(ids(await t.review(1, [0]))).toEqual(["a read 0 #3"]);
    await running;
    expect(t.writes()).toEqual([1]);
  });

  test("is not kept waiting by a script that polls for its own write", async () => {
    const t = await open();
    const running = t.run(`
      tools.a__write({ id: 1 });
      while (!tools.a__read({ id: 0 }).endsWith("#3")) await new Promise((resolve) => setTimeout(resolve, 1000));`);
    expect((await t.review(1))[0]!.planned?.cutShort).toContain("ended early");
    expect((await running).outcome).toBe("done");
  });

  test("an unticked write throws, and the approved ones that were not made are named", async () => {
    const t = await open();
    const running = t.run("for (const id of [1, 2, 3]) tools.a__write({ id });");
    await t.review(3, [1]);
    expect((await running).text).toMatch(/^ToolNotAllowed: a__write: .*declined/);
    expect(callsOf(t.chat.view.runs[0]!)[0]!.result!.remark).toContain(
      '1 approved write not made: a__write {"id":3}',
    );
    expect(t.writes()).toEqual([1]);
  });
});

describe("resume", () => {
  const body = `
    console.log("begun");
    const order = [];
    await Promise.all([40, 0].map((delayMs) => asyncTools.a__read({ id: delayMs, delayMs }).then((text) => order.push(text))));
    const stamp = [order, Date.now(), Math.random()].join();
    tools.a__write({ id: stamp });
    tools.a__read({ id: "slow", until: "go" });
    console.log("resumed");
    tools.a__write({ id: "again " + stamp });`;

  async function stoppedHalfway(files = {}, main = body) {
    const t = await open(files, allowWrites);
    const running = t.run(main);
    await t.arrived(4);
    t.chat.stop();
    expect((await running).resumable).toBe(true);
    t.release("go");
    return t;
  }

  test.each([
    ["a script", {}, body],
    ["a script inside another", { "scripts/inner.ts": script(body) }, "tools.script__inner();"],
  ])("%s goes on with the same results, order, clock and random numbers", async (_name, files, main) => {
    const t = await stoppedHalfway(files, main);
    expect((await t.resume()).outcome).toBe("done");
    const [stamp] = t.writes();
    expect(t.arrivedIds()).toEqual([40, 0, stamp, "slow", "slow", `again ${stamp}`]);
    expect(callsOf(t.chat.view.runs[0]!).flatMap(({ log }) => log ?? [])).toEqual(["begun\nresumed\n"]);
  });

  test("does not ask again for a result that the script had been given", async () => {
    const t = await open();
    const running = t.run(`
      tools.todo({ action: "add", task: "Once" });
      console.log("sleeping");
      const until = Date.now() + 600;
      while (Date.now() < until) await new Promise((resolve) => setTimeout(resolve, 50));
      tools.a__read({ until: "go" });`);
    await until(() => callsOf(t.chat.view.runs[0]!)[0]?.log);
    t.chat.stop();
    await running;
    t.release("go");
    expect((await t.resume()).outcome).toBe("done");
    expect(t.chat.view.runs[0]!.todos).toHaveLength(1);
  });

  test("is refused while the script differs", async () => {
    const t = await stoppedHalfway();
    writeFiles(t, { "scripts/main.ts": script(`${body} // changed`) });
    expect((await t.resume()).text).toContain("has changed since it began");
    expect(t.arrivals()).toHaveLength(4);
    writeFiles(t, { "scripts/main.ts": script(body) });
    expect((await t.resume()).outcome).toBe("done");
  });

  test("is refused if the script takes another path than its journal", async () => {
    const t = await stoppedHalfway();
    const journal = filesUnder(t.state("results")).find((file) => basename(file).startsWith("script-"))!;
    write(journal, readFileSync(journal, "utf8").replace("a read 0", "a read 9"));
    expect((await t.resume()).text).toContain("another path");
    expect(t.arrivals()).toHaveLength(4);
  });

  test.each([
    ["done", [1, 2], null],
    ["not-run", [1, 1, 2], "a write 1 #2"],
  ] as const)("halts at an unknown write until it is settled as %s", async (outcome, writes, first) => {
    const t = await open({}, allowWrites);
    const running = t.run(`
      let first;
      try { first = tools.a__write({ id: 1, until: "go" }); } catch { tools.a__write({ id: "retry" }); }
      tools.a__write({ id: 2 });
      return first;`);
    await t.arrived(1);
    t.chat.stop();
    expect((await running).resumable).toBe(true);
    t.release("go");
    expect((await t.resume()).text).toContain("a__write is unknown");
    await t.ledger.settle(t.ledger.unsettled()[0]!.id, outcome);
    expect((await t.resume()).structured).toBe(first);
    expect(t.writes()).toEqual(writes);
  });
});

describe("a write whose outcome is unknown", () => {
  const all = (count: number) => Array.from({ length: count }, (_, n) => n);

  test("keeps back every write asked after it of that worker, and no other call", async () => {
    const t = await openScripts(
      {},
      { workers: ["a", "b"], config: { rules: [{ tool: "*", then: "allow" }] } },
    );
    const { structured } = await t.run(`
      const calls = [asyncTools.a__write({ id: "lost", ending: "crash" })];
      for (let id = 0; id < 20; id++) calls.push(asyncTools.a__purge({ id }));
      calls.push(asyncTools.b__write({ id: "elsewhere" }));
      return (await Promise.allSettled(calls)).map((each) => each.reason?.raw.outcome ?? "done");`);
    expect(structured).toEqual(["unknown", ...all(20).map(() => "not-run"), "done"]);
    expect(t.arrivedIds()).toEqual(["lost", "elsewhere"]);
  });

  const loop = "for (const each of all) tools.a__write(each);";
  test.each([
    ["a blocking loop", loop, false],
    ["calls asked at once", "await Promise.all(all.map((each) => asyncTools.a__write(each)));", false],
    ["a script inside another", loop, true],
  ])("can be settled, and the script that it ended resumed: %s", async (_name, writes, isInner) => {
    const body = `
      const all = ${JSON.stringify(all(20))}.map((id) => (id === 1 ? { id, until: "never" } : { id }));
      ${writes}`;
    const t = await open({ "scripts/inner.ts": script(body) }, { workers: { a: { timeoutSeconds: 1 } } });
    const running = t.run(isInner ? "tools.script__inner();" : body);
    await t.review(20);
    expect((await running).text).toMatch(/ToolTimeout.*Settle that call/s);
    expect((await t.resume()).text).toContain("a__write is unknown");
    await t.ledger.settle(t.ledger.unsettled()[0]!.id, "done");
    expect((await t.resume()).outcome).toBe("done");
    expect([t.writes(), t.reviews()]).toEqual([all(20), 1]);
  });
});

test("a write that times out throws, and trying it again is held whatever the rules allow", async () => {
  const t = await open({}, { ...allowWrites, workers: { a: { timeoutSeconds: 1 } } });
  const running = t.run(`
    try { tools.a__write({ id: 1, until: "never" }); } catch (error) {
      console.log(error.name, error.raw.outcome);
      tools.a__write({ id: 1 });
    }`);
  expect((await t.review(1, [0]))[0]!.repeats).toMatchObject([{ outcome: "unknown" }]);
  // It has acted on the error, so there is no going back to that write.
  const { log, resumable } = await running;
  expect([log, resumable]).toEqual(["ToolTimeout unknown\n", undefined]);
  expect(t.writes()).toEqual([1]);
});
