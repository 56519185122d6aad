// What a notification offers, and what a click on it does after the card has been used. Counted at a real worker.
import { once } from "node:events";
import { expect, test } from "vitest";
import type { Hold, MarksChange } from "../../src/core/approval";
import type { Run } from "../../src/core/call";
import { callsOf } from "../../src/core/view";
import { announcement, answerAnnounced } from "../../src/editor/hold-message";
import { defer } from "../../src/system/waiting";
import { script, writeFiles } from "../scripts/support";
import { call, lastResults } from "../support/model-server";
import { openWorkspace } from "../support/workspace";

/** Holds calls as one reply would. Each call of `hold` joins the same review. */
async function holding() {
  const w = await openWorkspace({ workers: ["a"] });
  await w.ready();
  const started = defer<Run>();
  void w.chat.start({ kind: "model", text: "Go" }, async (run) => {
    started.resolve(run);
    await once(run.signal, "abort");
    return { status: "stopped" };
  });
  const run = await started.promise;
  let id = 0;
  async function hold() {
    const caller = { kind: "model", run, signal: run.signal, mayUse: () => true } as const;
    void w.workspace.harness.gate.call(
      { id: `k${++id}`, batch: "b", tool: "a__write", args: { id } },
      caller,
    );
    return (await w.held(id)).at(-1)!;
  }
  const like = (held: Hold, fields: Partial<Hold>) => ({
    ...held,
    tool: "mail__send",
    args: {},
    reasons: [],
    ...fields,
  });
  return { approvals: w.approvals, hold, like };
}

test("one call is one question that shows it whole, with hidden characters spelt out", async () => {
  const { approvals, hold, like } = await holding();
  const first = await hold();
  const args = { to: "a\u202Eb", "c c": [], n: 2 };
  const held = like(first, { args, reasons: first.reasons, description: "Mails 2 people." });
  expect(announcement(approvals, [held])).toEqual({
    message: 'Approve mail__send to "a\\u202eb" with "c c" [] and n 2 (Mails 2 people)?',
    answers: held,
  });
});

const earlier = { id: "e", at: 0, run: "r", args: {}, outcome: "done", sameArgs: true } as const;

test.each<[string, Partial<Hold>[], RegExp]>([
  [
    "several lines",
    [{ args: { to: "a", subject: "Hi", body: "One\nTwo" } }],
    /^Review mail__send to "a" with subject "Hi"\.$/,
  ],
  ["long arguments", [{ args: { body: "x".repeat(200) } }], /^Review mail__send with body "x+…$/],
  ["a reason of its own", [{ reasons: ["It is unconfined."] }], /^Review mail__send\.$/],
  ["arguments that it would have to alter", [{ args: { body: "[a](b)" } }], /\[a\] \(b\)/],
  ["spaces that it would run together", [{ args: { body: "a  b" } }], /^Review/],
  ["a diff", [{ change: { path: "/a/b.ts", after: "b" } }], /^Review a change to b\.ts\.$/],
  ["a script's row", [{ planned: { cutShort: "" } }], /^Review mail__send/],
  ["a repeat", [{ args: { body: "](".repeat(5000) }, repeats: [earlier] }], /^Review a possible repeat: /],
  ["several calls", [{}, {}, { tool: "shell" }], /^Review 3 calls to mail__send and shell\.$/],
  ["several with a repeat", [{}, { repeats: [earlier] }], /^Review 2 calls, including 1 possible repeat, to/],
])("only Review is offered for %s", async (_, all, words) => {
  const { approvals, hold, like } = await holding();
  const held = await hold();
  const holds = all.map((fields) => like(held, fields));
  expect(announcement(approvals, holds)).toEqual({ message: expect.stringMatching(words) });
});

test("a row that joins later is unticked, and neither its notification nor the first can approve", async () => {
  const { approvals, hold } = await holding();
  const first = await hold();
  await new Promise(setImmediate);
  const late = await hold();
  expect(approvals.marksOf(late.id)).toMatchObject({ isTicked: false, isLate: true });
  expect(announcement(approvals, [late]).answers).toBeUndefined();
  expect(answerAnnounced(approvals, first, "approve")).toBe("changed");
  expect(approvals.pending()).toHaveLength(2);
});

test("rows after the one that ends a script are declined, ticked or not", async () => {
  const w = await openWorkspace({ workers: ["a"] });
  writeFiles(w, { "scripts/three.ts": script("for (const id of [0, 1, 2]) tools.a__write({ id });") });
  const running = w.call("script__three", {});
  const rows = await w.held(3);
  w.approvals.mark([rows[1]!.id], { isTicked: false });
  w.approvals.answerShown(
    rows.map(({ id }, at) => ({ id, isTicked: at !== 1 })),
    { kind: "approve" },
  );
  await running;
  const { ticks = [] } = callsOf(w.chat.view.runs[0]!)[0]!;
  const answers = rows.map(({ id }) => ticks.find(({ hold }) => hold.id === id)?.answer.kind);
  expect([answers, w.arrivedIds()]).toEqual([["approve", "decline", "decline"], [0]]);
});

test("a late click never contradicts the card", async () => {
  const w = await openWorkspace({ workers: ["a"] });
  const cases: [MarksChange | undefined, "approve" | "decline", string | undefined][] = [
    [undefined, "approve", undefined],
    [{ draft: '{"id": 99}' }, "approve", "changed"],
    [{ draft: '{"id": 9' }, "approve", "changed"],
    [{ draft: '{"id": 99}' }, "decline", "changed"],
    [{ isTicked: false }, "approve", "changed"],
    [{ reason: "Not today" }, "approve", "changed"],
    [{ reason: "Not today" }, "decline", undefined],
  ];
  for (const [id, [change, click, refusal]] of cases.entries()) {
    w.model.reply([call("a__write", { id })], "Done.");
    const run = w.ask();
    const { answers } = announcement(w.approvals, await w.held());
    if (change) w.approvals.mark([answers!.id], change);
    expect(answerAnnounced(w.approvals, answers!, click)).toBe(refusal);
    if (refusal) await w.answer({ kind: "decline" });
    await run;
    expect(answerAnnounced(w.approvals, answers!, "approve")).toBe("closed");
  }
  expect(w.arrivedIds()).toEqual([0]);
  expect(lastResults(w.model.requests.at(-1))[0]?.text).toContain("Not today");
});

test("a half-typed edit lets nothing be sent, whatever comes to allow the call", async () => {
  const w = await openWorkspace({ workers: ["a"] });
  const draft = '{"id": 7';
  w.model.reply([call("a__write", { id: 1 }), call("a__write", { id: 2 })], "Done.");
  const run = w.ask();
  const [edited, other] = await w.held(2);
  w.approvals.mark([edited!.id], { draft });
  expect(() => w.approvals.answerShown([{ id: edited!.id, isTicked: true }], { kind: "approve" })).toThrow(
    "JSON",
  );
  expect(() => w.approvals.answer(edited!.id, { kind: "approve" })).toThrow("JSON");
  w.approvals.answer(other!.id, { kind: "approve", grant: { scope: "chat", repeatable: true } });
  await expect
    .poll(() => w.approvals.pending()[0]?.reasons.join(), { timeout: 20_000 })
    .toContain("now allowed");
  const [{ id }] = (await w.held()) as [Hold];
  expect(w.approvals.marksOf(id)).toMatchObject({ draft });
  w.approvals.mark([id], { draft: `${draft}}` });
  w.approvals.answerShown([{ id, isTicked: true, args: { id: 7 } }], { kind: "approve" });
  await run;
  expect(w.arrivedIds()).toEqual([7, 2]);
});
