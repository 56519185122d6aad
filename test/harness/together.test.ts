import { basename } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { Journal } from "../../src/system/journal";
import { call } from "../support/model-server";
import { openWorkspace } from "../support/workspace";

const workers = ["a", "b", "c"];
const code = `import { asyncTools } from "holdfast";
  export const run = () =>
    Promise.all(${JSON.stringify(workers)}.map((name) => asyncTools[name + "__write"]({ id: 2 }, { key: name })));`;

test("writes that leave together take the ledger's lock once and sync it once", async () => {
  const t = await openWorkspace({ workers }, { approve: ["*"] });
  const spies = [vi.spyOn(Journal.prototype, "locked"), vi.spyOn(Journal.prototype, "sync")];
  onTestFinished(() => spies.forEach((spy) => spy.mockRestore()));
  const counts = () =>
    spies.map(({ mock }) => mock.contexts.filter((it: any) => basename(it.file) === "ledger.jsonl").length);
  const atSending: number[][] = [];
  t.chat.events.on((event) => {
    if (event.type !== "call-sent") return;
    if (event.nests) spies.forEach((spy) => spy.mockClear());
    else atSending.push(counts());
  });

  await t.steps(
    workers.map((name) => call(`${name}__write`, { id: 1 })),
    [call("run_code", { code })],
  );
  expect(t.arrivals()).toHaveLength(6);
  expect(atSending).toEqual(Array(6).fill([1, 1]));
});
