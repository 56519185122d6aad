import { appendFileSync, copyFileSync, readdirSync, readFileSync, renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cliArgs, holdfast, launch } from "../support/cli";
import { readLines, write } from "../support/folders";
import { call, lastResults } from "../support/model-server";
import { makeProject, type Project } from "../support/project";
import { openWindow, until } from "../support/workspace";

const allowed = ["--trust", "--approve", "*"];
const ledger = async (p: Project) => (await holdfast(p, "ledger", "--json")).lines();

async function duringSecondOfThreeWrites() {
  const p = await makeProject({ workers: ["a"] });
  p.model.reply(
    [
      call("todo", { action: "add", task: "Send all three" }),
      call("scratchpad", { action: "write", note: "Remember" }),
    ],
    [
      call("a__write", { id: 1 }, "t1"),
      call("a__write", { id: 2, until: "go" }, "t2"),
      call("a__write", { id: 3 }, "t3"),
    ],
  );
  const running = holdfast(p, "run", "Go", ...allowed);
  await until(() => p.arrivals().length === 2);
  const kill = async (signal: NodeJS.Signals = "SIGKILL") => (running.child.kill(signal), running);
  return { p, kill, finish: () => (p.release("go"), running) };
}

test.each([[[]], [["continue"]]])(
  "after a kill, --continue %j gives done, unknown and not run",
  async (prompt) => {
    const { p, kill } = await duringSecondOfThreeWrites();
    await kill();
    p.model.reply([call("todo", { action: "list" }), call("scratchpad", { action: "read" })], "Done.");
    const resumed = await holdfast(p, "run", "--continue", ...prompt, ...allowed);

    expect(lastResults(p.model.requests[2]).map(({ id, text }) => [id, text.split(":")[0]])).toEqual([
      ["t1", "a write 1 #1"],
      ["t2", "Outcome unknown"],
      ["t3", "Not run"],
    ]);
    const kept =
      prompt.length > 0 ? ["No tasks.", "No notes."] : ["1. [ ] Send all three", "Note 1:\nRemember"];
    expect(lastResults(p.model.requests[3]).map(({ text }) => text)).toEqual(kept);
    expect([resumed.stdout, p.arrivedIds()]).toEqual(["Done.\n", [1, 2]]);
  },
);

test("after a kill, the same write waits for a person until the ledger is settled", async () => {
  const { p, kill } = await duringSecondOfThreeWrites();
  await kill();
  const again = () => [[call("a__write", { id: 2 })], "Done."];
  p.model.reply(...again(), ...again());
  expect((await holdfast(p, "run", "Send it", ...allowed)).status).toBe(3);
  expect(p.arrivedIds()).toEqual([1, 2]);

  const [done, unknown] = await ledger(p);
  expect([done.outcome, unknown.outcome]).toEqual(["done", "unknown"]);
  expect((await holdfast(p, "ledger", "settle", done.id, "not-run")).status).toBe(2);
  expect((await holdfast(p, "ledger", "settle", unknown.id, "not-run")).status).toBe(0);
  expect((await holdfast(p, "run", "Send it", ...allowed)).status).toBe(0);
  expect(p.arrivedIds()).toEqual([1, 2, 2]);
});

test("Ctrl-C during a write leaves it unknown, and says how to settle it", async () => {
  const { p, kill } = await duringSecondOfThreeWrites();
  const { status, stderr } = await kill("SIGINT");
  expect([status, stderr]).toEqual([3, expect.stringContaining(`ledger settle ${(await ledger(p))[1].id}`)]);
});

test("a write that a live process is sending is running, not unknown, and its chat is not taken over", async () => {
  const { p, finish } = await duringSecondOfThreeWrites();
  const window = openWindow(p);
  expect((await ledger(p)).map(({ outcome }) => outcome)).toEqual(["done", "running"]);
  expect(await holdfast(p, "run", "--continue", ...allowed)).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("running in another"),
  });
  p.model.reply("Done.");
  expect((await finish()).status).toBe(0);
  await until(() => window.chat.view.runs[0]!.answer === "Done.");
  expect(window.ledger.entries().map(({ outcome }) => outcome)).toEqual(["done", "done", "done"]);
});

test("an open window notices when the other process dies", async () => {
  const { p, kill } = await duringSecondOfThreeWrites();
  const window = openWindow(p);
  await kill();
  await until(() => window.chat.view.runs[0]!.ending?.status === "interrupted");
  expect(window.ledger.unsettled()).toMatchObject([{ args: { id: 2 } }]);
});

test("torn last lines in the ledger and the chat lose nothing else", async () => {
  const { p, kill } = await duringSecondOfThreeWrites();
  await kill();
  const files = [
    p.state("ledger.jsonl"),
    p.state(
      "chats",
      readdirSync(p.state("chats")).find((name) => name.endsWith(".jsonl"))!,
    ),
  ];
  for (const file of files) appendFileSync(file, '{"v":1,"type":"outc');
  p.model.reply([call("a__purge", { id: 4 })], "Done.");
  await holdfast(p, "run", "--continue", ...allowed);
  expect((await ledger(p)).map(({ outcome }) => outcome)).toEqual(["done", "unknown", "done"]);
  for (const file of files) expect(readFileSync(file, "utf8")).toContain('"type":"outc ');
});

// Only Linux has a device that is always full.
test.runIf(process.platform === "linux")("when the ledger's disk is full, nothing is sent", async () => {
  const p = await makeProject({ workers: ["a"] });
  await holdfast(p, "trust");
  symlinkSync("/dev/full", p.state("ledger.jsonl"));
  p.model.reply([call("a__write", { id: 1 }), call("a__read", { id: 2 })], "Done.");
  await holdfast(p, "run", "Go", ...allowed);
  expect(lastResults(p.model.requests[1])[0]!.text).toMatch(
    /^Not run: The ledger could not be written.*ENOSPC/,
  );
  expect(p.arrivedIds()).toEqual([2]);
});

test("when the chat cannot be saved, the run stops before it sends, and resumes later", async () => {
  const p = await makeProject({ workers: ["a"] });
  p.model.reply([call("a__write", { id: "x".repeat(40_000) })], "Done.");
  const limited = await launch(p, "bash", [
    "-c",
    'ulimit -f 32; exec "$@"',
    "-",
    process.execPath,
    ...cliArgs,
    "run",
    "Go",
    ...allowed,
  ]);
  expect(limited).toMatchObject({ status: 1, stderr: expect.stringContaining("could not be saved") });
  expect([p.arrivals(), readLines(p.state("ledger.jsonl"))]).toEqual([[], []]);
  expect((await holdfast(p, "run", "--continue", ...allowed)).stdout).toBe("Done.\n");
});

test("a window follows a ledger that was replaced, and refuses a chat that was deleted elsewhere", async () => {
  const p = await makeProject({ workers: ["a"] });
  const window = openWindow(p, { approve: ["*"] });
  await window.call("a__write", { id: 1 });
  copyFileSync(p.state("ledger.jsonl"), p.state("restored"));
  renameSync(p.state("restored"), p.state("ledger.jsonl"));
  await window.call("a__write", { id: 2 });
  expect((await ledger(p)).map(({ args, outcome }) => [args.id, outcome])).toEqual([
    [1, "done"],
    [2, "done"],
  ]);

  openWindow(p).workspace.chats.delete(window.chat.id);
  await expect(window.ask()).rejects.toThrow("deleted or replaced");
});

test("a keyed write whose record is damaged is held rather than sent again", async () => {
  const p = await makeProject({ workers: ["a"] });
  const once =
    'import { tools } from "holdfast"; export const meta = { tools: ["a__*"] }; export const run = () => tools.a__write({ id: 1 }, { key: "k" });';
  write(join(p.root, ".holdfast/scripts/once.ts"), once);
  await holdfast(p, "script", "once", ...allowed);
  write(p.state("ledger.jsonl"), `x${readFileSync(p.state("ledger.jsonl"), "utf8").slice(1)}`);
  expect(await holdfast(p, "script", "once", ...allowed)).toMatchObject({
    status: 3,
    stderr: expect.stringContaining("damaged line"),
  });
  expect(p.arrivedIds()).toEqual([1]);
});
