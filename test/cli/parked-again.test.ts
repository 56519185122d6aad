// What may happen between the night on which a call is parked and the run that finds its answer.
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { script, writeFiles } from "../scripts/support";
import { holdfast, holdfastOnTerminal, isAtPrompt } from "../support/cli";
import { filesUnder, write } from "../support/folders";
import { call } from "../support/model-server";
import { makeProject, type ProjectOptions } from "../support/project";
import { openWindow, until } from "../support/workspace";

vi.setConfig({ testTimeout: 120_000 });

const park = ["--trust", "--on-hold", "park"];

async function openNightly(body: string, options: ProjectOptions = {}) {
  const project = await makeProject({ workers: ["a"], ...options });
  writeFiles(project, { "scripts/night.ts": script(body) });
  const t = openWindow(project);
  return {
    ...t,
    nightly: (...more: string[]) => holdfast(project, "script", "night", ...park, ...more),
    asked: () => t.approvals.all().map(({ args }) => args.id),
    answerAllBut(...declined: string[]) {
      for (const { id, args } of t.approvals.all())
        t.approvals.answer(id, { kind: declined.includes(args.id as string) ? "decline" : "approve" });
    },
    /** The command lines that follow start this long from now. */
    wait(hours: number) {
      const clock = `const { now } = Date; Date.now = () => now() + ${hours * 3_600_000};`;
      write(`${project.data}/clock.cjs`, clock);
      project.env.NODE_OPTIONS = `--require ${JSON.stringify(`${project.data}/clock.cjs`)}`;
    },
    stored: () =>
      filesUnder(project.state("holds"))
        .map((file) => readFileSync(file, "utf8"))
        .join(),
  };
}

test("a script that is run once a day does not make its earlier writes again", async () => {
  const rules = [{ tool: "a__write", when: 'args.id == "free"', then: "allow" }];
  const t = await openNightly('for (const id of ["free", "held"]) tools.a__write({ id });', {
    config: { rules },
  });
  await t.nightly();
  t.wait(49);
  expect((await t.nightly()).status).toBe(3);
  expect([t.arrivedIds(), t.asked()]).toEqual([["free"], ["held"]]);
});

test("answers outlast a worker that is down, though the script catches that", async () => {
  const t = await openNightly(`const stamp = Date.now();
    for (const id of ["x", "y", "z"]) try { tools.a__write({ id }, { key: id + stamp }) } catch {}`);
  await t.nightly();
  t.answerAllBut("y");
  t.configure({ workers: { a: { args: ["-e", ""] } } });
  await t.nightly();
  t.configure();
  expect((await t.nightly("--approve", "a__*")).status).toBe(0);
  expect(t.arrivedIds()).toEqual(["x", "z"]);
});

test("answers outlast a read that fails, and leave the disk once they have lapsed", async () => {
  const t = await openNightly(`tools.a__write({ id: "x" });
    tools.read_file({ path: "there.txt" });
    for (const id of ["y", "z"]) try { tools.a__write({ id }) } catch {}`);
  write(`${t.root}/there.txt`, "yes");
  await t.nightly();
  t.answerAllBut("y");
  rmSync(`${t.root}/there.txt`);
  expect((await t.nightly()).status).toBe(1);
  expect.soft(t.stored()).toMatch(/"id":"y".*"id":"z"/s);
  t.wait(25);
  await holdfast(t, "holds");
  expect.soft(t.stored()).not.toContain('"id":"z"');
  write(`${t.root}/there.txt`, "yes");
  await t.nightly("--approve", "a__*");
  expect(t.arrivedIds()).toEqual(["x", "z"]);
});

test("one process at a time carries a script on, and Ctrl-C forgets no decline", async () => {
  const t = await openNightly(`tools.a__write({ id: "x" });
    if (tools.read_file({ path: "slow.txt" }).includes("yes")) tools.a__read({ id: "slow", until: "go" });
    for (const id of ["y", "z"]) try { tools.a__write({ id }) } catch {}`);
  write(`${t.root}/slow.txt`, "no");
  await t.nightly();
  t.answerAllBut("y");
  write(`${t.root}/slow.txt`, "yes");
  const first = t.nightly();
  await until(() => t.arrivedIds().includes("slow"));
  write(`${t.root}/slow.txt`, "no");
  expect.soft((await t.nightly()).stderr).toContain("in another window or terminal");
  first.child.kill("SIGINT");
  await first;
  await t.nightly("--approve", "a__*");
  expect(t.arrivedIds()).toEqual(["x", "slow", "z"]);
});

test("an edited approval goes stale with its file, and leaves nothing in the store", async () => {
  const t = await openNightly('for (const id of ["x", "y"]) tools.a__write({ id });', {
    config: { rules: [{ tool: "write_file", then: "ask" }] },
  });
  await t.nightly();
  write(`${t.root}/f.txt`, "old");
  const send = () => holdfast(t, "call", "write_file", '{"path":"f.txt","content":"new"}', ...park);
  await send();
  t.approvals.answer(t.approvals.all()[2]!.id, { kind: "approve", args: { path: "f.txt", content: "mine" } });
  write(`${t.root}/f.txt`, "a day's work");
  expect.soft((await send()).stderr).toContain("stale");
  expect.soft(readFileSync(`${t.root}/f.txt`, "utf8")).toBe("a day's work");
  expect(t.stored()).not.toContain("f.txt");
});

test("an edit lasts when its call is parked a second time", async () => {
  const t = await openNightly("");
  t.model.reply([call("a__write", { id: "x" })], [call("a__write", { id: "y" })], "Done.");
  const goOn = () => holdfast(t, "run", "--continue", ...park);
  await holdfast(t, "run", "Go", ...park);
  t.answerAllBut();
  await goOn();
  // This makes it a repeat, which the person has not been told of.
  t.approvals.answer(t.approvals.all()[0]!.id, { kind: "approve", args: { id: "x" } });
  await goOn();
  await goOn();
  expect(t.asked()).toEqual(["x"]);
  t.answerAllBut();
  expect((await goOn()).status).toBe(0);
  expect(t.arrivedIds()).toEqual(["x", "x"]);
});

test("a repeat that the model insisted on is sent once it is approved", async () => {
  const t = await openNightly("");
  t.model.reply(...[1, 2, 3].map(() => [call("a__write", { id: "x" })]), "Done.");
  await holdfast(t, "run", "Go", "--approve", "a__*", ...park);
  t.answerAllBut();
  await holdfast(t, "run", "--continue", ...park);
  expect(t.arrivedIds()).toEqual(["x", "x"]);
});

test("a grant that is given in a review is saved", async () => {
  const t = await openNightly('for (const id of ["x", "y"]) tools.a__write({ id });');
  await t.nightly();
  const review = holdfastOnTerminal(t, "review");
  await until(() => isAtPrompt(review.output));
  review.child.stdin.write("a\n");
  expect((await review).status).toBe(0);
  expect((await holdfast(t, "grants", "--json")).lines()).toHaveLength(1);
});

test("a review says so when its grant cannot be saved", async () => {
  const t = await openNightly('tools.a__write({ id: "x" });');
  await t.nightly();
  await t.workspace.close();
  const review = holdfastOnTerminal(t, "review");
  await until(() => isAtPrompt(review.output));
  mkdirSync(t.state("grants.jsonl"));
  review.child.stdin.write("a\n");
  expect((await review).stdout).toContain("The grant could not be saved");
});

test("a script that needs approval itself, with a held read, a nested script, twin rows and a guard, asks each once", async () => {
  const rules = ["script__night", "a__read"].map((tool) => ({ tool, then: "ask" }));
  const t = await openNightly(
    'tools.a__read({ id: "look" }); tools.script__inner({}); tools.a__write({ id: "last" });',
    { config: { rules } },
  );
  writeFiles(t, {
    "scripts/inner.ts": script(
      'const id = "twin" + Math.random(); tools.a__write({ id }); tools.a__write({ id });',
    ),
    "guards/any.ts": 'export const meta = { guards: "a__write", tools: [] };\nexport function check() {}',
  });
  const rounds: number[] = [];
  for (let more = true; more && rounds.length < 6;) {
    const chat = t.workspace.errands.create();
    const running = t.workspace.call(chat, "script__night", {});
    await until(
      () =>
        !chat.isRunningHere ||
        (t.approvals.pending().length > 0 && t.workspace.isAtRest(chat.view.runs[0]!.id)),
    );
    more = chat.isRunningHere;
    chat.park();
    await running;
    const open = t.approvals.all();
    rounds.push(open.length);
    // One row is left for a later morning.
    for (const { id } of open.slice(0, 2)) t.approvals.answer(id, { kind: "approve" });
  }
  expect(rounds).toEqual([1, 1, 3, 1, 0]);
  const writes = t.arrivedIds().filter((id) => id !== "look");
  expect(writes).toEqual([expect.stringMatching(/^twin/), writes[0], "last"]);
});

test("a chat that goes on with nobody to ask leaves no question behind", async () => {
  const t = await openNightly("");
  t.model.reply([call("a__write", { id: "x" })], "Done.");
  await holdfast(t, "run", "Go", ...park);
  expect(t.asked()).toEqual(["x"]);
  await holdfast(t, "run", "--continue", "--trust");
  expect([t.asked(), t.arrivals(), t.model.requests.length]).toEqual([[], [], 2]);
});

test("two first runs of one script never share its approvals out, and wait for each other", async () => {
  const t = await openNightly(`tools.a__read({ id: "start", until: "go" });
    for (const id of ["x", "y", "z"]) try { tools.a__write({ id }, { key: id }) } catch {}`);
  const wait = () => holdfast(t, "script", "night", "--trust", "--on-hold", "wait");
  const first = wait();
  await until(() => t.arrivals().length === 1);
  const second = wait();
  await until(() => t.arrivals().length === 2);
  t.release("go");
  const runsWith = (event: string) =>
    filesUnder(t.state("errands")).filter(
      (file) => file.endsWith(".jsonl") && readFileSync(file, "utf8").includes(event),
    ).length;
  await until(() => runsWith("plan-held") === 2);
  const [x, y, z] = t.approvals.all().map(({ id }) => id);

  // Only the second is awake for the first answers, and only the first for the last.
  t.approvals.mark([], {});
  first.child.kill("SIGSTOP");
  t.approvals.answer(x!, { kind: "approve" });
  t.approvals.answer(z!, { kind: "decline" });
  await until(() => runsWith("plan-answered") === 1);
  t.approvals.mark([], {});
  second.child.kill("SIGSTOP");
  first.child.kill("SIGCONT");
  t.approvals.answer(y!, { kind: "approve" });
  await until(() => first.child.exitCode !== null);
  second.child.kill("SIGCONT");
  await second;
  expect(t.arrivedIds()).toEqual(["start", "start", "x", "y"]);
});
