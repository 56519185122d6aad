import { describe, expect, test } from "vitest";
import { call, lastResults, rawCall } from "../support/model-server";
import { openWorkspace, until } from "../support/workspace";

test("a clumsy model pays exactly one refund", async () => {
  const t = await openWorkspace({ desk: true });
  const lookup = (args: object) => [call("orders__lookup_order", args)];
  const refund = (amount: unknown) => [
    call("orders__issue_refund", { order_id: "ord_8841", amount, reason: "late" }),
  ];
  const running = t.steps(
    lookup({ order_id: "8841" }),
    lookup({ order_id: "ord_8841" }),
    refund("42"),
    refund(420),
    refund(42),
    refund(42),
    [call("delete_account")],
    lookup({ order_id: "ord_8841", verbose: true }),
  );
  expect((await t.answer({ kind: "decline", reason: "The order is only 42" })).args.amount).toBe(420);
  await t.held();
  expect(t.refunds()).toEqual([]);
  await t.answer();
  const results = await running;

  expect(t.verdicts()).toEqual(["REJECT", "RUN", "REJECT", "HOLD", "RUN", "DEDUP", "DENY", "REJECT"]);
  expect(results.map(({ isError }) => isError)).toEqual([true, false, true, true, false, false, true, true]);
  const said = results.map(({ text }) => text);
  expect(said[0]).toContain('"order_id" does not match the pattern ^ord_\\d+$');
  expect(said[1]).toContain('"total":42');
  expect(said[2]).toContain('"amount" has type string, not number');
  expect(said[3]).toBe("Not run: The user declined this call. Their reason: The order is only 42");
  expect(said[4]).toContain("re_1");
  expect(said[5]).toMatch(/re_1.*Proposing it again will ask the user/s);
  expect(said[6]).toMatch(/no tool "delete_account".*orders__lookup_order/s);
  expect(said[7]).toMatch(/"verbose" is not accepted.*Accepted: order_id \(string, required\)/s);
  expect(t.refunds()).toEqual([{ refund_id: "re_1", order_id: "ord_8841", amount: 42, reason: "late" }]);
  await t.expectUsable();
});

describe("arguments", () => {
  test("an undeclared one is dropped from the model's read, but rejected on a write or by hand", async () => {
    const t = await openWorkspace({ workers: ["a"] });
    const [read, write] = await t.steps([
      call("a__read", { id: 1, dry_run: true }),
      call("a__write", { id: 2, dry_run: true }),
    ]);
    expect(read!.text).toMatch(/a read 1.*"dry_run" is not an argument of this tool, and was dropped/s);
    expect(write!.text).toContain('"dry_run" is not accepted');
    expect((await t.call("a__read", { id: 3, dry_run: true })).verdict).toBe("REJECT");
    expect(t.arrivals().map(({ args }) => args)).toEqual([{ id: 1 }]);
  });

  test.each(["12345678901234567891", "9007199254740993.0", "1e999"])(
    "%s, which parsing would change, is refused",
    async (number) => {
      const t = await openWorkspace({ workers: ["a"] });
      const [result] = await t.steps([rawCall("a__read", `{"id": ${number}}`)]);
      expect(result!.text).toContain(`${number} cannot be passed on exactly`);
      expect(t.arrivals()).toEqual([]);
    },
  );
});

describe("approval", () => {
  test("the model's claim that a call is safe lowers nothing", async () => {
    const t = await openWorkspace({ workers: ["a"] });
    const running = t.steps([call("a__purge", { id: 1, safe: true })], [call("a__purge", { id: 1 })]);
    await t.answer({ kind: "decline" });
    await running;
    expect(t.verdicts()).toEqual(["REJECT", "HOLD"]);
    expect(t.arrivals()).toEqual([]);
  });

  test("a stale click does nothing and a double click sends once", async () => {
    const t = await openWorkspace({ workers: ["a"] });
    t.model.reply([call("a__write", { id: 1 })]);
    const stopped = t.ask();
    const [first] = await t.held();
    t.chat.stop();
    await stopped;

    const running = t.steps([call("a__write", { id: 2 })]);
    const [second] = await t.held();
    const click = (id: string) => t.approvals.answer(id, { kind: "approve" });
    expect([click(first!.id), click(second!.id), click(second!.id)]).toEqual([false, true, false]);
    await running;
    expect(t.arrivedIds()).toEqual([2]);
  });

  test("the worker, the ledger and the model all see edited arguments", async () => {
    const t = await openWorkspace({ workers: ["a"] });
    const running = t.steps([call("a__write", { id: 9000 })]);
    const [hold] = await t.held();
    expect(() => t.approvals.answer(hold!.id, { kind: "approve", args: { id: true } })).toThrow(
      '"id" has type boolean',
    );
    await t.answer({ kind: "approve", args: { id: 900 } });
    const [result] = await running;
    expect(t.arrivedIds()).toEqual([900]);
    expect(t.ledger.entries()).toMatchObject([
      { args: { id: 900 }, outcome: "done", authority: { by: "person" } },
    ]);
    expect(result!.text).toContain('changed the arguments to {"id":900}');
  });

  test("edited arguments meet the rules again", async () => {
    const rules = [{ tool: "a__write", when: "args.id > 500", then: "reject", reason: "Too much" }];
    const t = await openWorkspace({ workers: ["a"], config: { rules } });
    const running = t.steps([call("a__write", { id: 5 })]);
    await t.answer({ kind: "approve", args: { id: 900 } });
    expect((await running)[0]!.text).toContain("Too much");
    expect(t.arrivals()).toEqual([]);
  });

  test("one reply's holds come as one batch, and other workers go on meanwhile", async () => {
    const t = await openWorkspace({ workers: ["a", "b"] });
    const running = t.steps(
      [1, 2, 3].map((id) => call("a__write", { id })).concat(call("b__read", { id: 4 })),
    );
    const holds = await t.held(3);
    expect(new Set(holds.map(({ batch }) => batch)).size).toBe(1);
    await until(() => t.arrivedIds().includes(4));
    t.approvals.answer(holds[2]!.id, { kind: "approve" });
    t.approvals.answer(holds[1]!.id, { kind: "decline" });
    t.approvals.answer(holds[0]!.id, { kind: "approve" });
    await running;
    expect(t.arrivedIds()).toEqual([4, 1, 3]);
  });
});

describe("lanes", () => {
  const trace = (log: any[]) =>
    log.map(({ event, args }) => `${event === "arrived" ? "+" : "-"}${args.id}`).join(" ");

  test("workers run side by side, and results return in the order asked", async () => {
    const t = await openWorkspace({ workers: ["a", "b", "c"] }, { approve: ["*"] });
    const running = t.steps(["a", "b", "c"].map((id) => call(`${id}__write`, { id, until: id })));
    await until(() => t.arrivals().length === 3);
    for (const id of ["c", "b", "a"]) {
      t.release(id);
      await until(() => trace(t.log()).endsWith(`-${id}`));
    }
    expect((await running).map(({ text }) => text)).toEqual(["a write a #1", "b write b #1", "c write c #1"]);
  });

  test("on one worker reads overlap, and a write parts those before it from those after", async () => {
    const t = await openWorkspace({ workers: ["a"] }, { approve: ["*"] });
    const running = t.steps([
      call("a__read", { id: 1, until: "go" }),
      call("a__read", { id: 2 }),
      call("a__write", { id: 3, delayMs: 30 }),
      call("a__write", { id: 4, delayMs: 30 }),
      call("a__read", { id: 5 }),
    ]);
    await until(() => trace(t.log()).includes("-2"));
    t.release("go");
    await running;
    expect(trace(t.log())).toBe("+1 +2 -2 -1 +3 -3 +4 -4 +5 -5");
  });

  test("a held call does not block another run, whose writes take turns with its own", async () => {
    const t = await openWorkspace({ workers: ["a"] }, { approve: ["a__purge"] });
    const first = t.call("a__write", { id: 1 });
    await t.held();
    const second = t.call("a__purge", { id: 2, until: "go" }, t.workspace.chats.create());
    await until(() => t.arrivals().length === 1);
    await t.answer();
    await t.call("a__read", { id: 3 }, t.workspace.chats.create());
    t.release("go");
    await Promise.all([first, second]);
    expect(trace(t.log())).toBe("+2 +3 -3 -2 +1 -1");
  });

  test("an exclusive worker's reads take turns", async () => {
    const t = await openWorkspace({ workers: ["a"], config: { workers: { a: { exclusive: true } } } });
    await t.steps([1, 2].map((id) => call("a__read", { id, delayMs: 30 })));
    expect(trace(t.log())).toBe("+1 -1 +2 -2");
  });

  test("at most maxParallel workers are busy", async () => {
    const t = await openWorkspace({ workers: ["a", "b"], config: { maxParallel: 1 } });
    await t.steps(["a", "b"].map((id) => call(`${id}__read`, { id, delayMs: 50 })));
    expect(trace(t.log())).toBe("+a -a +b -b");
  });
});

describe("a pinned run", () => {
  const everything = () => [
    call("a__read", { id: "a" }),
    call("b__read", { id: "b" }),
    call("todo", { action: "list" }),
  ];

  test.each([
    [{ worker: "a" }, ["RUN", "DENY", "DENY"]],
    [{}, ["RUN", "RUN", "DENY"]],
  ])("to %j is held to it by the gate, and the next run is not", async (pin, verdicts) => {
    const t = await openWorkspace({ workers: ["a", "b"] });
    t.model.reply(everything(), "Done.");
    await t.ask("Go", pin);
    expect(t.verdicts()).toEqual(verdicts);
    expect(t.model.requests[0]!.messages.at(-1)!.role).toBe("system");
    expect(lastResults(t.model.requests[1]).at(-1)!.text).toMatch(/may not be used here.*a__read/s);
    await t.steps(everything());
    expect(t.verdicts()).toEqual(["RUN", "RUN", "RUN"]);
    expect(t.model.requests.at(-1)!.tools).toEqual(t.model.requests[0]!.tools);
  });

  test("to a worker that does not exist never starts", async () => {
    const t = await openWorkspace({ workers: ["a"] });
    await expect(t.ask("Go", { worker: "z" })).rejects.toThrow('There is no worker "z". Workers: a.');
  });
});
