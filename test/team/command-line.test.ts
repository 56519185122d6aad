// A team's ledger as the built command line shows it, with a real PostgreSQL.
import { expect, test, vi } from "vitest";
import { script, writeFiles } from "../scripts/support";
import { holdfast, holdfastOnTerminal, isAtPrompt } from "../support/cli";
import { write } from "../support/folders";
import { makeProject, type Project } from "../support/project";
import { connect } from "../support/served";
import { members, passwordOf, startTeam } from "../support/team";
import { openWindow, until } from "../support/workspace";

vi.setConfig({ testTimeout: 120_000 });

const park = ["--trust", "--on-hold", "park"];

/** Types each answer once its prompt is there. A function is run at that prompt, and gives the answer. */
function review(project: Project, ...answers: (string | (() => Promise<string>))[]) {
  const running = holdfastOnTerminal(project, "review", "--trust");
  const prompts = () => running.output.stdout.split("n [REASON]: decline").length - 1;
  const typed = (async () => {
    for (const [index, answer] of answers.entries()) {
      await until(() => prompts() > index && isAtPrompt(running.output));
      running.child.stdin.write(`${typeof answer === "string" ? answer : await answer()}\r`);
    }
  })();
  return Object.assign(
    typed.then(() => running),
    { output: running.output },
  );
}

test("a job parks, a developer approves, and the next job on a fresh machine sends the writes once", async () => {
  const team = await startTeam();
  const bob = await team.clone("bob");
  const early = await holdfast(bob, "holds", "--trust");
  expect(early).toMatchObject({ status: 2, stderr: expect.stringContaining("holdfast ledger init") });
  expect(early.stderr).not.toContain("No call is waiting");
  const init = await holdfast(await team.clone("owner"), "ledger", "init", ...members, "--trust");
  expect(init).toMatchObject({ status: 0, stdout: expect.stringContaining("alice, bob, ci, owner") });

  async function job() {
    const machine = await team.clone("ci", { workers: ["a"] });
    const body = `const stamp = Date.now() + " " + Math.random();
      for (const id of ["x", "y", "z"]) try { tools.a__write({ id: id + " " + stamp }, { key: id }) } catch {}`;
    writeFiles(machine, { "scripts/night.ts": script(body) });
    return holdfast(machine, "script", "night", ...park);
  }
  expect(await job()).toMatchObject({ status: 3, stderr: expect.stringContaining("3 calls left waiting") });
  const holds = (await holdfast(bob, "holds", "--json", "--trust")).lines();
  expect(holds.map(({ askedBy }) => askedBy)).toEqual(["ci", "ci", "ci"]);

  const { status, stdout } = await review(bob, "a", "x 2");
  expect(status).toBe(0);
  expect(stdout).toMatch(/Asked by ci on .+ \(the script night[^]*worker "a" is .*counting-worker/);
  expect(stdout).not.toContain("always allow");
  expect(bob.arrivedIds()).toEqual([]);

  expect((await job()).status).toBe(0);
  expect(bob.arrivedIds()).toEqual([holds[0].args.id, holds[2].args.id]);
  await job();
  expect(bob.arrivals()).toHaveLength(2);

  const listed = (await holdfast(bob, "ledger", "--json", "--since", "1h", "--trust")).lines();
  expect(listed).toMatchObject([0, 1].map(() => ({ user: "ci", approver: "bob", outcome: "done" })));
  expect((await holdfast(bob, "ledger", "--since", "2999-01-01", "--trust")).stdout).toBe("");
  expect((await holdfast(bob, "ledger", "undo", listed[0].id, "--trust")).stdout).toContain(
    "Cannot be undone",
  );
});

test("a run waits for a second person, its asker can only pass over it, and an answer that loses a race says so", async () => {
  const team = await startTeam();
  await team.init();
  const options = {
    workers: ["a"],
    config: { rules: [{ tool: "a__write", then: "ask", secondPerson: true }] },
  };
  const alice = await team.clone("alice", options);
  const running = holdfastOnTerminal(alice, "call", "a__write", '{"id":1}', "--trust");
  await until(() => running.output.stdout.includes("A second person must approve"));
  expect(running.output.stdout).not.toContain("y: approve");

  const own = await review(alice, "y", "s");
  expect([own.status, own.stdout.includes("y: approve"), alice.arrivedIds()]).toEqual([3, false, []]);

  const bob = openWindow(await team.clone("bob")).workspace;
  await bob.team.load();
  // While nothing can be appended, both answers set out and neither hears of the other.
  const blocker = await team.connect();
  const queued = (length: number) =>
    expect.poll(() => team.query("select from pg_locks where not granted")).toHaveLength(length);
  const late = review(await team.clone("ci"), async () => {
    await blocker.query("begin; lock holdfast.lines in exclusive mode");
    bob.holds.answer(bob.holds.all()[0]!.id, { kind: "approve" });
    await queued(1);
    return "n";
  });
  await until(() => late.output.stdout.includes("s: skip"));
  await queued(2);
  await blocker.query("commit");
  expect((await running).status).toBe(0);
  const { status, stdout } = await late;
  expect([status, alice.arrivedIds()]).toEqual([1, [1]]);
  expect(stdout).not.toMatch(/Answered\.|e JSON/);
  expect(stdout).toMatch(/already been approved by bob/);

  const forms: string[] = [];
  const agent = await connect(alice, {
    flags: ["--wait", "0.2"],
    onForm: (message) => (forms.push(message), { action: "cancel" }),
  });
  expect([(await agent.call("a__write", { id: 2 })).text, forms]).toEqual([
    expect.stringContaining("waiting"),
    [],
  ]);
});

test("a teammate's unknown outcome can be settled, and a late outcome that overrides that is flagged", async () => {
  const team = await startTeam();
  await team.init();
  const [alice, bob] = [await team.clone("alice", { workers: ["a"] }), await team.clone("bob")];
  const sending = holdfast(
    alice,
    "call",
    "a__write",
    '{"id":1,"until":"go"}',
    "--approve",
    "a__*",
    "--trust",
  );
  await until(() => alice.arrivals().length > 0);
  sending.child.kill("SIGSTOP");
  await team.query("update holdfast.senders set expires = now()");
  const list = async () => (await holdfast(bob, "ledger", "--json", "--trust")).lines();
  const [entry] = await list();
  expect(entry).toMatchObject({ outcome: "unknown", user: "alice" });
  expect((await holdfast(bob, "ledger", "settle", entry.id, "not-run", "--trust")).status).toBe(0);
  alice.release("go");
  sending.child.kill("SIGCONT");
  await sending;
  expect(await list()).toMatchObject([{ outcome: "done", overrode: "not-run", result: "a write 1 #1" }]);
  expect((await holdfast(bob, "undo", entry.run, "--trust")).status).toBe(2);
});

test("every command says that the ledger is unreachable, and only one that did not need it succeeds", async () => {
  const team = await startTeam();
  const alice = await team.clone("alice", { workers: ["a"] });
  writeFiles(alice, { "scripts/night.ts": script("try { tools.a__write({ id: 1 }) } catch {}") });
  await team.init();
  const proxy = await team.proxy();
  const job = await team.clone("ci", { workers: ["a"], through: proxy });
  void proxy.loseQuery(/"asked"/).then(proxy.refuse);
  expect(await holdfast(job, "call", "a__write", '{"id":0}', ...park)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("may not have been shared"),
  });
  await team.stop();
  for (const [status, ...args] of [
    [1, "holds"],
    [1, "ledger"],
    [1, "ledger", "settle", "w1", "done"],
    [1, "ledger", "init"],
    [1, "script", "night", "--approve", "a__*"],
    [0, "call", "a__read", '{"id":"read"}'],
  ] as const) {
    const ended = await holdfast(alice, ...args, "--trust");
    expect.soft(ended.status, args.join(" ")).toBe(status);
    if (status) expect.soft(ended.stderr).toMatch(/team's ledger .*unreachable/);
    expect.soft(ended.stderr).not.toMatch(new RegExp(`No call is|Nothing has been|${passwordOf("alice")}`));
  }
  const unset = { ...alice, env: { ...alice.env, HOLDFAST_LEDGER: undefined } };
  expect(await holdfast(unset, "call", "a__write", '{"id":2}', "--approve", "a__*", "--trust")).toMatchObject(
    {
      status: 2,
      stderr: expect.stringContaining("HOLDFAST_LEDGER is not set"),
    },
  );
  expect(alice.arrivedIds()).toEqual(["read"]);
  alice.configure({ misspelt: true });
  expect((await holdfast(alice, "holds", "--trust")).status).toBe(2);
});

test("a faulty configuration fails a listing only where there is, or was, a team's ledger", async () => {
  const project = await makeProject();
  const statusWith = async (text: string) => {
    write(project.files.config, text);
    return (await holdfast(project, "ledger")).status;
  };
  const ledger = '"ledger": { "url": "${env:HOLDFAST_LEDGER}", "project": "desk" }';
  expect(await statusWith('{ "workers": { "ledger": { "command": "books" } }, "misspelt": 1 }')).toBe(0);
  expect(await statusWith(`{ "workers": { ${ledger} }`)).toBe(2);
  write(project.files.config, `{ ${ledger} }`);
  const { workspace } = openWindow(project, { acceptOnce: false });
  await workspace.config.accept(workspace.config.acceptance().digest);
  expect(await statusWith("{ ,")).toBe(2);
});
