import { readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { callsOf } from "../../src/core/view";
import { addExample, script, writeFiles } from "../scripts/support";
import { holdfast, holdfastOnTerminal, isAtPrompt } from "../support/cli";
import { filesUnder, write } from "../support/folders";
import { call, lastResults } from "../support/model-server";
import { makeProject } from "../support/project";
import { openWindow, openWorkspace, until } from "../support/workspace";

vi.setConfig({ testTimeout: 120_000 });

const park = ["--trust", "--on-hold", "park"];

function answerAll({ approvals }: ReturnType<typeof openWindow>, isTicked = (_at: number) => true) {
  const shown = approvals.all().map(({ id }, at) => ({ id, isTicked: isTicked(at) }));
  for (const { id, isTicked: tick } of shown) approvals.mark([id], { isTicked: tick });
  return approvals.answerShown(shown, { kind: "approve" });
}

test("a nightly script leaves its questions once, and then sends what was approved", async () => {
  const project = await makeProject({ desk: true });
  addExample(project);
  const nightly = () => holdfast(project, "script", "refund_late", '{"days":3}', ...park);
  const first = await nightly();
  expect([first.status, first.stderr]).toEqual([3, expect.stringContaining("35 calls left waiting")]);
  const asked = (await holdfast(project, "holds", "--json")).lines();
  expect(asked).toHaveLength(35);
  expect(asked[0]).toMatchObject({ tool: "orders__issue_refund", args: { order_id: "ord_8841" } });

  expect((await nightly()).status).toBe(3);
  const window = openWindow(project);
  expect(window.approvals.all().map(({ id }) => id)).toEqual(asked.map(({ id }) => id));
  expect(answerAll(window, (at) => at !== 2 && at !== 30)).toBe(35);
  expect(project.refunds()).toEqual([]);

  const morning = await nightly();
  expect(morning.status, morning.stderr).toBe(0);
  const wanted = asked.filter((_, at) => at !== 2 && at !== 30).map(({ args }) => args.order_id);
  expect(project.refunds().map(({ order_id }) => order_id)).toEqual(wanted);
  expect(window.approvals.all()).toEqual([]);
  expect(
    filesUnder(project.state("holds"))
      .map((file) => readFileSync(file, "utf8"))
      .join(),
  ).not.toContain("ord_");
});

test("a parked script keeps its clock and its writes, and asks again only what has changed", async () => {
  const project = await makeProject({
    workers: ["a"],
    config: { rules: [{ tool: "a__write", when: 'args.id == "free"', then: "allow" }] },
  });
  const body = `tools.a__write({ id: "free" });
    const stamp = Date.now() + " " + Math.random();
    for (const id of tools.read_file({ path: "ids.txt" }).match(/[a-z]+/g)) tools.a__write({ id: id + " " + stamp });`;
  writeFiles(project, { "scripts/night.ts": script(body) });
  const nightly = async (ids: string) => {
    write(`${project.root}/ids.txt`, ids);
    return (await holdfast(project, "script", "night", ...park)).status;
  };
  const window = openWindow(project);
  const names = (all: any[]) => all.map(({ args }) => args.id.split(" ")[0]);
  expect(await nightly("one two gone")).toBe(3);
  expect(await nightly("one two three")).toBe(3);
  expect(names(window.approvals.all())).toEqual(["one", "two", "three"]);
  answerAll(window);
  expect(await nightly("one other three")).toBe(3);
  expect([names(project.arrivals()), names(window.approvals.all())]).toEqual([["free", "one"], ["other"]]);
  answerAll(window);
  expect(await nightly("one other three")).toBe(0);
  expect(names(project.arrivals())).toEqual(["free", "one", "other", "three"]);
});

test("a parked chat goes on with --continue, with the edit and the reason that were given", async () => {
  const project = await makeProject({ workers: ["a"] });
  project.model.reply(
    [call("a__write", { id: "x" }), call("a__write", { id: "y" }), call("a__read", {})],
    "Done.",
  );
  expect((await holdfast(project, "run", "Go", ...park)).status).toBe(3);
  const { approvals } = openWindow(project);
  const [x, y] = approvals.all();
  approvals.mark([x!.id], { draft: '{"id":"edited"}' });
  approvals.answer(x!.id, { kind: "approve" });
  approvals.answer(y!.id, { kind: "decline", reason: "Not y" });
  const { status, stdout } = await holdfast(project, "run", "--continue", ...park);
  expect([status, stdout]).toEqual([0, "Done.\n"]);
  expect(project.arrivedIds()).toEqual(["edited", undefined]);
  expect(project.model.requests).toHaveLength(2);
  expect(JSON.stringify(lastResults(project.model.requests[1]!))).toMatch(/changed the arguments.*Not y/);
});

test("two commands that wait on one question send once, and the first answer stands", async () => {
  const project = await makeProject({ workers: ["a"] });
  const wait = () =>
    holdfast(project, "call", "a__write", '{"id":"x"}', "--key", "k", "--trust", "--on-hold", "wait");
  const both = [wait(), wait()];
  await until(() => both.every(({ output }) => output.stderr.includes("1 call held")));
  const [one, other] = [openWindow(project), openWindow(project)];
  const holds = one.approvals.all();
  expect(holds).toMatchObject([{ origin: "hand", askedFrom: "command line", key: "k" }]);
  other.approvals.all();
  const answers = [one, other].map(({ approvals }, at) =>
    approvals.answer(holds[0]!.id, { kind: at ? "decline" : "approve" }),
  );
  expect(answers).toEqual([true, false]);
  expect((await Promise.all(both)).map(({ status }) => status)).toEqual([0, 0]);
  expect(project.arrivedIds()).toEqual(["x"]);
});

test("review answers a parked call on a terminal only, and a decline is found once", async () => {
  const project = await makeProject({ workers: ["a"] });
  const send = (...more: string[]) => holdfast(project, "call", "a__write", '{"id":"x"}', "--trust", ...more);
  const { approvals } = openWindow(project);
  expect((await send()).status).toBe(3);
  expect(approvals.all()).toEqual([]);
  await send("--on-hold", "park");
  await send("--on-hold", "decline");
  expect((await holdfast(project, "review")).status).toBe(2);
  expect(approvals.all()).toHaveLength(1);

  const review = holdfastOnTerminal(project, "review");
  await until(() => isAtPrompt(review.output));
  expect(review.output.stdout).toMatch(/Asked by a person on a command line.*a__write \{"id":"x"\}/s);
  review.child.stdin.write("n too late\n");
  expect((await review).status).toBe(0);
  // Not even a rule that has come since sends what was declined.
  expect((await send("--approve", "a__*")).stderr).toContain("Their reason: too late");
  expect(project.arrivals()).toEqual([]);
  expect((await send("--approve", "a__*")).status).toBe(0);
});

test("a terminal shows the editor's ticks and edits, and prints no progress over its question", async () => {
  const project = await makeProject({ workers: ["a", "b"] });
  const writes = ["x", "y"].map((id) => call("a__write", { id }));
  project.model.reply([...writes, call("b__read", { id: "slow", until: "go" })], "Done.");
  const { child, output } = holdfastOnTerminal(project, "run", "Go", "--trust");
  const isAsking = () => isAtPrompt(output);
  await until(isAsking);
  const { approvals, workspace } = openWindow(project);
  const asked = output.stdout;
  project.release("go");
  await until(() => callsOf(workspace.chats.latest()!.view.runs[0]!).some(({ result }) => result));
  expect(output.stdout).toBe(asked);

  const [x, y] = approvals.all();
  approvals.mark([x!.id], { isTicked: false });
  approvals.mark([y!.id], { args: { id: "edited" } });
  await until(() => /Unticked elsewhere.*"edited".*Edited elsewhere/s.test(output.stdout) && isAsking());
  child.stdin.write("y\n");
  await until(() => output.stdout.includes("Done."));
  expect(project.arrivedIds()).toEqual(["slow", "edited"]);
  expect(output.stdout).toContain("b__read");
});

test("an approval serves only its origin and key, meets the rules again, and lapses", async () => {
  const t = await openWorkspace({ workers: ["a"] });
  const leave = async (key?: string) => {
    const chat = t.workspace.errands.create();
    const ended = t.workspace.call(chat, "a__write", { id: "x" }, key);
    const [hold] = await t.held();
    chat.park();
    await ended;
    return hold!.id;
  };
  t.approvals.answer(await leave(), { kind: "approve" });
  await leave("other");
  t.model.reply([call("a__write", { id: "x" })], "Done.");
  const asked = t.ask();
  await t.answer({ kind: "decline" });
  await asked;

  const now = Date.now.bind(Date);
  const clock = vi.spyOn(Date, "now").mockImplementation(() => now() + 24.1 * 3_600_000);
  const again = await leave().finally(() => clock.mockRestore());
  t.approvals.answer(again, { kind: "approve" });
  t.configure({ rules: [{ tool: "a__write", when: 'args.id == "x"', then: "reject" }] });
  expect((await t.call("a__write", { id: "x" })).verdict).toBe("REJECT");
  expect(t.arrivals()).toEqual([]);
});

test.each(["SIGKILL", "a reload"])(
  "after %s the hold is there with its marks, and its run carries on",
  async (how) => {
    const project = await makeProject({ workers: ["a"] });
    project.model.reply([call("a__write", { id: "x" })], "Done.");
    const first = openWindow(project);
    const running =
      how === "SIGKILL" ? holdfast(project, "run", "Go", "--trust", "--on-hold", "wait") : undefined;
    const asked = running ?? first.ask();
    const { id } = await until(() => first.approvals.all()[0]);
    first.approvals.mark([id], { draft: '{"id":"edited"}' });
    running?.child.kill("SIGKILL");
    await Promise.all([first.workspace.close(), asked]);

    const second = openWindow(project);
    expect(second.approvals.all()).toMatchObject([{ id }]);
    const resumed = second.workspace.resume(second.chat);
    expect(await second.held()).toMatchObject([{ id }]);
    expect(second.approvals.marksOf(id)?.args).toEqual({ id: "edited" });
    await second.answer();
    expect((await resumed).answer).toBe("Done.");
    expect(project.arrivedIds()).toEqual(["edited"]);
  },
);

test("Stop, a new request and deleting the chat each withdraw its questions", async () => {
  const t = await openWorkspace({ workers: ["a"] });
  const hold = async (end: "stop" | "park") => {
    t.model.reply([call("a__write", { id: "x" })]);
    const asked = t.ask();
    await t.held();
    t.chat[end]();
    await asked;
    return t.approvals.all().length;
  };
  expect([await hold("stop"), await hold("park")]).toEqual([0, 1]);
  await t.expectUsable();
  expect(t.approvals.all()).toEqual([]);
  await hold("park");
  t.workspace.chats.delete(t.chat.id);
  expect(t.approvals.all()).toEqual([]);
});
