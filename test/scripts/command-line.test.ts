import { readdirSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { cliArgs, holdfast, holdfastOnTerminal, isAtPrompt, launch } from "../support/cli";
import { makeProject, type Project } from "../support/project";
import { until } from "../support/workspace";
import { addExample, allowWrites, script, writeFiles } from "./support";

// Some of these start the command line five times.
vi.setConfig({ testTimeout: 90_000 });

const refundLate = ["script", "refund_late", '{"days":3}', "--trust"];

async function desk() {
  const project = await makeProject({ desk: true });
  addExample(project);
  delete project.env.ANTHROPIC_API_KEY;
  return project;
}

async function approve(running: ReturnType<typeof holdfastOnTerminal>) {
  await until(() => running.output.stdout.includes("y: approve") && isAtPrompt(running.output));
  running.child.stdin.write("y\n");
}

test("the example makes 35 refunds after one review on a terminal, with no key", async () => {
  const project = await desk();
  const running = holdfastOnTerminal(project, ...refundLate);
  await approve(running);
  const { status, stdout } = await running;
  expect(stdout).toContain('{"refunded":35,"skipped":[]}');
  expect(stdout).toContain("35 orders were late");
  expect([status, stdout.split("y: approve").length - 1, project.refunds().length]).toEqual([0, 1, 35]);
});

test("--plan prints the writes and makes none", async () => {
  const project = await desk();
  const { status, stdout } = await holdfast(project, ...refundLate, "--plan");
  expect(stdout).toContain("refund_late would ask for 35 writes");
  expect(stdout).toContain(
    '1. HOLD   orders__issue_refund {"order_id":"ord_8841","amount":42,"reason":"late"}',
  );
  expect([status, project.refunds()]).toEqual([0, []]);
});

test("the exit status tells a result, a failure, wrong usage and a missing person apart", async () => {
  const project = await makeProject();
  writeFiles(project, {
    "scripts/echo.ts": script('return "x".repeat(input.n);', {
      description: "Echoes",
      input: { type: "object", required: ["n"] },
    }),
    "scripts/fail.ts": script('throw new Error("No good");'),
    "scripts/ask.ts": script('tools.todo({ action: "list" });'),
    "scripts/broken.ts": script("const = 1;"),
  });
  project.configure({ rules: [{ tool: "todo", then: "ask" }] });
  const cases: [string[], number, string | RegExp][] = [
    [[], 0, /broken.*broken\.ts:3.*echo +Echoes/s],
    [["echo", '{"n":60000}'], 0, `"${"x".repeat(60_000)}"\n`],
    [["fail"], 1, /No good.*fail\.ts:3/s],
    [["echo"], 2, '"n"'],
    [["echo", "--plan"], 2, '"n"'],
    [["echo", "--continue"], 2, "no unfinished run"],
    [["broken"], 2, /(^|\s)\.holdfast.scripts.broken\.ts:3/],
    [["missing"], 2, "Scripts: ask, broken, echo, fail"],
    [["ask"], 3, "nobody"],
  ];
  const endings = await Promise.all(cases.map(([words]) => holdfast(project, "script", ...words)));
  for (const [index, [words, status, says]] of cases.entries()) {
    const ended = endings[index]!;
    expect(ended.status, `${words.join(" ")}: ${ended.stderr}`).toBe(status);
    expect(status === 0 ? ended.stdout : ended.stderr).toMatch(says);
  }
});

test.each([
  ["a blocking loop", "for (const each of all) tools.a__write(each);"],
  ["calls asked at once", "await Promise.all(all.map((each) => asyncTools.a__write(each)));"],
])("killed during write 20 of 35 and resumed: %s", async (_name, writes) => {
  const project = await makeProject({ workers: ["a"] });
  writeFiles(project, {
    "scripts/other.ts": script(""),
    "scripts/pay.ts": script(`
      const all = Array.from({ length: 35 }, (_, n) => ({ id: n + 1 + " " + Math.random(), ...(n === 19 && { until: "never" }) }));
      ${writes}
      return "paid";`),
  });
  const numbers = () => project.arrivedIds().map((id) => Number.parseInt(id));
  const upTo = (last: number) => Array.from({ length: last }, (_, n) => n + 1);
  const resume = () => holdfast(project, "script", "pay", "--continue", "--trust");

  // The shell prints its process id, then becomes Holdfast.
  const first = onTerminalWithPid(project, "script", "pay", "--trust");
  await approve(first);
  await until(() => numbers().length === 20);
  process.kill(Number.parseInt(first.output.stdout), "SIGKILL");
  await first;
  await holdfast(project, "script", "other");

  const refused = await resume();
  expect([refused.status, numbers()]).toEqual([3, upTo(20)]);
  const [, unknown] = /ledger settle (\w+)/.exec(refused.stderr)!;
  expect((await holdfast(project, "ledger", "settle", unknown!, "done")).status).toBe(0);

  // With no terminal, only the first review's ticks can let the other 15 through.
  const resumed = await resume();
  expect([resumed.status, resumed.stdout, numbers()], resumed.stderr).toEqual([0, '"paid"\n', upTo(35)]);
});

test("starting afresh after a crash holds the finished writes, until a run succeeds", async () => {
  const project = await makeProject({ workers: ["a"], config: allowWrites });
  const body = 'tools.a__write({ id: input.id }); tools.a__read({ id: "read", until: "go" });';
  writeFiles(project, { "scripts/pay.ts": script(body, { input: { type: "object" } }) });
  const pay = (id: number) => ["script", "pay", JSON.stringify({ id }), "--trust"];
  const written = () => project.arrivedIds().filter((id) => id !== "read");
  const first = holdfast(project, ...pay(1));
  await until(() => project.arrivedIds().includes("read"));
  first.child.kill("SIGKILL");
  await first;
  project.release("go");

  const other = await holdfast(project, ...pay(2));
  expect([other.status, other.stderr]).toEqual([0, expect.stringContaining('{"id":1} is unfinished')]);
  const held = await holdfast(project, ...pay(1));
  expect([held.status, held.stderr]).toEqual([3, expect.stringContaining("count as repeats")]);
  expect(written()).toEqual([1, 2]);

  const approved = holdfastOnTerminal(project, ...pay(1));
  await approve(approved);
  expect((await approved).stdout).toContain("has already run");
  expect(written()).toEqual([1, 2, 1]);
  expect(readdirSync(project.state("errands")).filter((name) => name.endsWith(".jsonl"))).toEqual([]);
});

function onTerminalWithPid(project: Project, ...args: string[]) {
  const spawn = "import pty, sys; pty.spawn(sys.argv[1:])";
  return launch(project, "python3", [
    "-c",
    spawn,
    "sh",
    "-c",
    'echo $$; exec "$@"',
    "sh",
    process.execPath,
    ...cliArgs,
    ...args,
  ]);
}
