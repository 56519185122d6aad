import { expect, test } from "vitest";
import { callsOf } from "../../src/core/view";
import { call } from "../support/model-server";
import { addExample, allowWrites, imports, openScripts, writeFiles } from "./support";

const guard = (body: string, meta = {}) =>
  `${imports} export const meta = ${JSON.stringify({ guards: "a__write", tools: ["a__*"], ...meta })};\nexport async function check(args: any) {\n${body}\n}`;

test("the refund trace: the example's guard rejects 420, and two of the model's calls execute", async () => {
  const t = await openScripts({}, { desk: true });
  addExample(t);
  const refund = (amount: unknown, order_id = "ord_8841") => [
    call("orders__issue_refund", { order_id, amount, reason: "late" }),
  ];
  const lookups = ["8841", "ord_8841"].map((order_id) => [call("orders__lookup_order", { order_id })]);
  const refunds = ["42", 420, 42, 42].map((amount) => refund(amount));
  const running = t.steps(...lookups, ...refunds, [call("delete_account")], refund(10, "ord_8882"));
  expect((await t.answer()).args.amount).toBe(42);
  const results = await running;

  const models = callsOf(t.chat.view.runs[0]!).filter(({ parent }) => !parent);
  expect(models.map(({ result }) => result!.verdict)).toEqual([
    "REJECT",
    "RUN",
    "REJECT",
    "REJECT",
    "RUN",
    "DEDUP",
    "DENY",
    "REJECT",
  ]);
  expect(results[3]!.text).toContain("420 is more than the order's total of 42");
  expect(results[7]!.text).toContain("ord_8882 has not been delivered");
  expect([t.refunds().length, t.reviews()]).toEqual([1, 1]);
});

test("a guard that fails, times out or answers unclearly rejects", async () => {
  const t = await openScripts({}, { workers: ["a", "b"], config: allowWrites });
  const brief = { timeoutSeconds: 0.3 };
  const cases: [string, object, RegExp][] = [
    ['throw new Error("Broken");', {}, /Broken.*guards\/g\.ts:3/s],
    ["for (;;);", brief, /timed out after 0.3 s/],
    ['tools.a__read({ until: "never" });', brief, /timed out after 0.3 s/],
    ["return false;", {}, /must return a reason/],
    ["tools.b__read({});", {}, /ToolNotAllowed/],
    ['tools.a__write({ id: "own" });', {}, /ToolNotAllowed/],
  ];
  for (const [body, meta, message] of cases) {
    writeFiles(t, { "guards/g.ts": guard(body, meta) });
    expect(await t.call("a__write", { id: 1 })).toMatchObject({
      verdict: "REJECT",
      content: [{ text: expect.stringMatching(message) }],
    });
  }
  writeFiles(t, { "guards/g.ts": guard("") });
  await t.call("a__write", { id: 2 });
  expect(t.writes()).toEqual([2]);
});

test("a guard's digest covers its imports, but not its line endings", async () => {
  const main = `import { most } from "./lib/limit";\n${guard("return args.id > most ? 'Too much' : undefined;")}`;
  const t = await openScripts();
  function digestWith(files: Record<string, string>) {
    writeFiles(t, files);
    t.workspace.scripts.refresh();
    return t.workspace.scripts.guards()[0]!.digest;
  }
  const first = digestWith({ "guards/g.ts": main, "guards/lib/limit.ts": "export const most = 1;" });
  expect(t.workspace.scripts.guards()).toMatchObject([
    { name: "g", guards: "a__write", imports: [".holdfast/guards/lib/limit.ts"] },
  ]);
  expect(digestWith({ "guards/g.ts": main.replaceAll("\n", "\r\n") })).toBe(first);
  expect(digestWith({ "guards/lib/limit.ts": "export const most = 100;" })).not.toBe(first);
});
