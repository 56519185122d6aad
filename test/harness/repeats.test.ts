import { expect, test } from "vitest";
import { call, rawCall } from "../support/model-server";
import { openWindow, openWorkspace, until } from "../support/workspace";

const allowed = () => openWorkspace({ workers: ["a", "b"] }, { approve: ["*"] });
const write = (id: unknown, rest = {}) => call("a__write", { id, ...rest });

test("twins in one reply are asked about once and sent once, whatever their key order", async () => {
  const t = await openWorkspace({ workers: ["a"] });
  const running = t.steps([
    rawCall("a__write", '{"id":"K9","delayMs":2}'),
    rawCall("a__write", '{"delayMs":2,"id":"K9"}'),
  ]);
  await t.answer();
  const results = await running;
  expect(t.verdicts()).toEqual(["RUN", "DEDUP"]);
  expect(results[1]!.text).toContain(results[0]!.text);
  expect(t.arrivals()).toMatchObject([{ key: t.ledger.entries()[0]!.id }]);
});

test("declining a call declines its twin", async () => {
  const t = await openWorkspace({ workers: ["a"] });
  await Promise.all([t.steps([write(1), write(1)]), t.answer({ kind: "decline" })]);
  expect(t.verdicts()).toEqual(["HOLD", "HOLD"]);
});

test("reads may repeat", async () => {
  const t = await allowed();
  await t.steps([call("a__read", { id: 1 }), call("a__read", { id: 1 })]);
  expect(t.arrivedIds()).toEqual([1, 1]);
});

test("a model that insists after a DEDUP reaches the user, whatever the rules allow", async () => {
  const t = await allowed();
  const running = t.steps([write(1)], [call("b__write", { id: 2 })], [write(1)], [write(1)]);
  const hold = await t.answer();
  expect(hold).toMatchObject({
    reasons: [expect.stringContaining("already run")],
    repeats: [{ outcome: "done", sameArgs: true }],
  });
  await running;
  expect(t.verdicts()).toEqual(["RUN", "RUN", "DEDUP", "RUN"]);
  expect(t.arrivedIds()).toEqual([1, 2, 1]);
});

test.each([
  ["one reply", () => [[write("on"), write("off"), write("on")]]],
  ["two replies", () => [[write("on")], [write("off"), write("on")]]],
  ["three replies", () => [[write("on")], [write("off")], [write("on")]]],
])("on, off, on in %s is a repeat to ask about, not a duplicate", async (_name, replies) => {
  const t = await allowed();
  await Promise.all([t.steps(...replies()), t.answer()]);
  expect(t.arrivedIds()).toEqual(["on", "off", "on"]);
});

test("a repeat is held in a later run of its chat, but not in another chat", async () => {
  const t = await allowed();
  await t.steps([write(1)]);
  await Promise.all([t.steps([write(1)]), t.answer({ kind: "decline" })]);
  expect(t.arrivedIds()).toEqual([1]);
  await t.call("a__write", { id: 1 }, t.workspace.chats.create());
  expect(t.arrivedIds()).toEqual([1, 1]);
});

test("repeating a failed write is held, since it may have landed", async () => {
  const t = await allowed();
  const running = t.steps([write(1, { ending: "fail" })], [write(1, { ending: "fail" })]);
  expect((await t.answer({ kind: "decline" })).reasons[0]).toContain("may have landed");
  expect((await running)[0]).toMatchObject({ isError: true, text: "Error: a write 1 #1" });
  expect(t.arrivedIds()).toEqual([1]);
});

test("a duplicate is recognised before the rules, which a finished write may now break", async () => {
  const t = await allowed();
  t.model.reply(
    [write(1)],
    () => (t.configure({ rules: [{ tool: "a__write", then: "reject" }] }), [write(1)]),
    "Done.",
  );
  await t.ask();
  expect(t.verdicts()).toEqual(["RUN", "DEDUP"]);
});

test("a worker that dies mid-write gives unknown, and the writes behind it are not sent", async () => {
  const t = await allowed();
  const results = await t.steps([write(1, { ending: "crash" }), write(2), call("b__write", { id: 3 })]);
  expect(results.map(({ text }) => text.split(":")[0])).toEqual([
    "Outcome unknown",
    "Not run",
    "b write 3 #1",
  ]);
  expect(t.arrivedIds().sort((a, b) => a - b)).toEqual([1, 3]);
  expect(t.ledger.unsettled()).toMatchObject([{ args: { id: 1 } }]);
  await t.expectUsable();
});

test("after a time-out, even a reworded call from another window is held until that is settled", async () => {
  const t = await openWorkspace(
    { workers: ["a"], config: { workers: { a: { timeoutSeconds: 0.2 } } } },
    { approve: ["*"] },
  );
  expect((await t.steps([write(41, { until: "never" })]))[0]!.text).toMatch(/^Outcome unknown/);
  t.configure();

  const other = openWindow(t, { approve: ["*"] });
  const retry = other.call("a__write", { id: "41" }, other.workspace.chats.create());
  const [hold] = await other.held();
  expect(hold!.repeats).toMatchObject([{ outcome: "unknown", sameArgs: false }]);
  expect(t.arrivedIds()).toEqual([41]);
  await t.ledger.settle(hold!.repeats[0]!.id, "not-run");
  expect((await retry).outcome).toBe("done");

  await t.expectUsable();
  expect(JSON.stringify(t.model.requests.at(-1)!.messages.at(-1))).toContain("did not take effect");
});

test("settling an unknown as done on the card turns the model's retry into a duplicate", async () => {
  const t = await openWorkspace(
    { workers: ["a"], config: { workers: { a: { timeoutSeconds: 0.2 } } } },
    { approve: ["*"] },
  );
  const running = t.steps([write(1, { until: "never" })], [write(1, { until: "never" })]);
  const [hold] = await t.held();
  await t.ledger.settle(hold!.repeats[0]!.id, "done");
  expect((await running)[1]!.text).toContain("did take effect");
  expect(t.verdicts()).toEqual(["RUN", "DEDUP"]);
  expect(t.arrivedIds()).toEqual([1]);
});

test("a twin of a call in flight in another window waits for its outcome", async () => {
  const t = await allowed();
  const other = openWindow(t, { approve: ["*"] });
  const args = { id: 1, until: "never" };
  const first = t.call("a__write", args);
  await until(() => t.arrivals().length === 1);
  const second = other.call("a__write", args, other.workspace.chats.create());
  await other.call("a__read", { id: "both windows are up" }, other.workspace.chats.create());
  expect(other.approvals.pending()).toEqual([]);
  t.chat.stop();
  expect((await first).outcome).toBe("unknown");
  expect((await other.answer({ kind: "decline" })).repeats).toMatchObject([
    { outcome: "unknown", sameArgs: true },
  ]);
  await second;
  expect(t.arrivals().filter(({ tool }) => tool === "write")).toHaveLength(1);
});

test("a read that times out has simply failed", async () => {
  const t = await openWorkspace({ workers: ["a"], config: { workers: { a: { timeoutSeconds: 0.1 } } } });
  expect(await t.call("a__read", { until: "never" })).toMatchObject({ outcome: "failed", timedOut: true });
  expect(t.ledger.entries()).toEqual([]);
});
