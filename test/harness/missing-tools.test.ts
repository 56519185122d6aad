// A call of a tool that is out of reach names the real cause and the way on, and no other tools.
import { join } from "node:path";
import { expect, test } from "vitest";
import { resultText } from "../../src/core/tool";
import { openScripts, script, writeFiles } from "../scripts/support";
import { holdfast } from "../support/cli";
import { write } from "../support/folders";
import { call } from "../support/model-server";
import { openWorkspace, until } from "../support/workspace";

test("a worker is disabled, or down", async () => {
  const t = await openWorkspace({
    workers: ["a"],
    config: { workers: { gone: { command: "no-such-program" } } },
  });
  await t.workspace.workers.setDisabled("a", true);
  const [disabled, down] = await t.steps([call("a__read"), call("gone__read")]);
  expect(disabled!.text).toMatch(/worker "a" is disabled\. .*Enable Worker"\.$/);
  expect(down!.text).toMatch(/worker "gone" is down\. .*no-such-program.*Restart Worker"\.$/);
});

test("a worker has not been accepted", async () => {
  const t = await openWorkspace({ workers: ["a"] }, { acceptOnce: false });
  expect(resultText(await t.call("a__read"))).toMatch(/worker "a" is not started.*accept.*holdfast trust/);
});

test("a script, or the one that called it, does not list the tool", async () => {
  const t = await openScripts({ "scripts/inner.ts": script("tools.a__read({});") }, { workers: ["a"] });
  for (const body of ["tools.a__read({});", "tools.script__inner({});"]) {
    const { text } = await t.run(body, { tools: ["script__inner"] });
    expect(text).toMatch(/"a__read" is not in meta\.tools of \S*main\.ts\. Add it there/);
    expect(text).not.toContain("Nearest");
  }
});

test("held calls outlast a restart for a new token, but not one for another address", async () => {
  const t = await openScripts();
  const configure = () => t.configure({ workers: { a: { ...t.countingWorker("a"), envFile: ".env" } } });
  const setEnv = (token: string, host: string) =>
    write(join(t.root, ".env"), `API_TOKEN=${token}-0123456789\nDSN=postgres://${host}/shop\n`);
  /** Acts as soon as the held calls have been ruled on again, which is before the worker is back. */
  const onRestart = (act: () => void) => {
    const stop = t.workspace.config.changed.on(() => {
      if (t.workspace.startingWorkers().length === 0) return;
      stop();
      act();
    });
  };
  const approveAll = () => {
    for (const { id } of t.approvals.pending()) t.approvals.answer(id, { kind: "approve" });
  };
  setEnv("first", "staging");
  configure();
  await until(() => t.tools().some(({ name }) => name === "a__write"));

  const alone = t.call("a__write", { id: 1 }, t.workspace.chats.create());
  await t.held();
  const reviewed = t.run("for (const id of [2, 3]) tools.a__write({ id });");
  await t.held(3);
  onRestart(approveAll);
  setEnv("second", "staging");
  expect([(await alone).outcome, (await reviewed).outcome]).toEqual(["done", "done"]);

  const moved = t.call("a__write", { id: 4 });
  await t.held();
  onRestart(approveAll);
  setEnv("second", "production");
  expect(resultText(await moved)).toMatch(/address changed while this call waited/);
  expect(t.arrivedIds().sort((a, b) => a - b)).toEqual([1, 2, 3]);
});

test("a review's approvals are not spent on the address that a worker moves to in mid-script", async () => {
  const t = await openScripts({}, { workers: ["b"] });
  const moveTo = async (host: string) => {
    const a = { ...t.countingWorker("a"), env: { DSN: `postgres://${host}/shop` } };
    t.configure({ workers: { a }, rules: [{ tool: "b__write", then: "allow" }] });
    await until(() => t.workspace.harness.registry.find("a__write")?.workerAddress?.includes(host));
  };
  await moveTo("staging");
  const running = t.run(
    'tools.a__write({ id: 1 }); tools.b__write({ id: 2, until: "moved" }); for (const id of [3, 4]) tools.a__write({ id });',
  );
  await t.review(3);
  await until(() => t.arrivedIds().includes(2));
  await moveTo("production");
  t.release("moved");
  await t.review(2, [0, 1]);
  await running;
  expect(t.arrivedIds()).toEqual([1, 2]);
});

test.each([
  { words: ["call", "a__write", '{"id":1}'], ids: [1] },
  { words: ["script", "main"], ids: [1, 2] },
])(
  "a parked $words.0's approvals serve only the address that they were given for",
  async ({ words, ids }) => {
    const t = await openScripts();
    writeFiles(t, { "scripts/main.ts": script("for (const id of [1, 2]) tools.a__write({ id });") });
    async function runOn(host: string) {
      t.configure({ workers: { a: { ...t.countingWorker("a"), env: { DSN: `postgres://${host}/shop` } } } });
      const { status } = await holdfast(t, ...words, "--trust", "--on-hold", "park");
      return [status, t.arrivedIds()];
    }
    expect(await runOn("staging")).toEqual([3, []]);
    await until(() => t.approvals.all().length === ids.length);
    for (const { id } of t.approvals.all()) t.approvals.answer(id, { kind: "approve" });
    expect(await runOn("production")).toEqual([3, []]);
    expect(await runOn("staging")).toEqual([0, ids]);
  },
);
