import {
  appendFileSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { revertHunks, undoRun } from "../../src/app/undo";
import { holdfast } from "../support/cli";
import { call } from "../support/model-server";
import { allowing, create, edit, openRepository, read, shell } from "./repository";

const numbered = "1\n2\n3\n4\n5\n6\n7\n";

test("undo changes only what the run edited, and leaves git alone", async () => {
  const repository = await openRepository({ "app.js": "one", "other.js": "one" });
  const { git, put, text } = repository;
  git("init");
  git("add", ".");
  git("commit", "-m", "First");
  await repository.steps([
    edit("app.js", "one", "two"),
    create("new/deep/a.js", "a"),
    create("new/b.js", "b"),
  ]);
  put("other.js", "mine");
  git("commit", "-m", "Mine", "other.js");
  for (const name of ["todo.txt", "data/big", ".gitignore"]) put(name, "data/");
  const gitState = () => [git("rev-parse", "HEAD"), git("stash", "list"), repository.bytes(".git/index")];
  const before = gitState();

  expect(await holdfast(repository, "undo")).toMatchObject({
    status: 0,
    stdout: expect.stringContaining("app.js"),
  });
  expect(["app.js", "other.js", "todo.txt", "data/big"].map(text)).toEqual(["one", "mine", "data/", "data/"]);
  expect([repository.has("new"), gitState()]).toEqual([false, before]);
  await repository.expectUsable();
  expect(JSON.stringify(repository.model.requests.at(-1)!.messages)).toContain(
    "Undone by the user: the edits to app.js",
  );

  expect((await holdfast(repository, "undo")).stdout).toContain("Redone");
  expect(["app.js", "new/deep/a.js"].map(text)).toEqual(["two", "a"]);
});

describe("the user's later edits", () => {
  test("are a conflict where they touch the run's, and the other files are still undone", async () => {
    const repository = await openRepository({ "net.ini": "port=1\n", "a.txt": "1", "gone.txt": "1" });
    const { at, text } = repository;
    await repository.steps([
      edit("net.ini", "port=1", "port=2"),
      edit("a.txt", "1", "2"),
      edit("gone.txt", "1", "2"),
      create("new.txt", "x\n"),
    ]);
    appendFileSync(at("net.ini"), "host=x\n");
    appendFileSync(at("new.txt"), "mine\n");
    rmSync(at("gone.txt"));
    const { status, stdout } = await holdfast(repository, "undo");
    expect([status, stdout.match(/(?<=Conflict: )\S+/g)]).toEqual([3, ["net.ini", "gone.txt", "new.txt"]]);
    expect(["net.ini", "a.txt", "new.txt"].map(text)).toEqual(["port=2\nhost=x\n", "1", "x\nmine\n"]);
    expect((await holdfast(repository, "undo", "--redo")).status).toBe(0);
    expect(text("a.txt")).toBe("2");
  });

  test("survive elsewhere in the file, even when made between two of the run's", async () => {
    const { model, ask, put, text, workspace, lastRun } = await openRepository({ "a.txt": numbered });
    const afterUserEdit = () => {
      put("a.txt", text("a.txt").replace("4", "mine"));
      return [edit("a.txt", "7", "seven")];
    };
    model.reply([edit("a.txt", "1", "one")], afterUserEdit, "Done.");
    await ask();
    const run = lastRun();
    expect(run.files).toMatchObject([{ added: 2, removed: 2 }]);
    await undoRun(workspace, run);
    expect(text("a.txt")).toBe("1\n2\n3\nmine\n5\n6\n7\n");
    put("a.txt", text("a.txt").replace("3", "mine too"));
    await undoRun(workspace, run);
    expect(text("a.txt")).toBe("one\n2\nmine too\nmine\n5\n6\nseven\n");
  });

  test("survive beside an edit that is too long to compare line by line", async () => {
    const { steps, put, text, workspace, lastRun } = await openRepository({ "a.txt": numbered });
    await steps([edit("a.txt", "6\n", "new\n".repeat(2_500))]);
    expect(lastRun().files).toMatchObject([{ added: 2_500, removed: 1 }]);
    put("a.txt", text("a.txt").replace("1", "mine"));
    await undoRun(workspace, lastRun());
    expect(text("a.txt")).toBe(numbered.replace("1", "mine"));
  });

  test("are safe from undoing a run that only read", async () => {
    const repository = await openRepository({ "a.txt": "1" });
    await repository.steps([read("a.txt")]);
    repository.put("a.txt", "mine");
    expect(await undoRun(repository.workspace, repository.lastRun())).toMatchObject({
      restored: [],
      conflicts: [],
    });
    expect(await holdfast(repository, "undo")).toMatchObject({
      status: 0,
      stdout: "There are no edits to undo.\n",
    });
    expect(repository.text("a.txt")).toBe("mine");
  });
});

test("undo names the unconfined commands and workers' writes that it cannot take back", async () => {
  const repository = await openRepository(
    { "b.txt": "b", "d.txt": "1" },
    { ...allowing("*"), workers: ["mail"] },
  );
  const moving = shell("echo z > a.txt; mv b.txt c.txt", "full");
  await repository.steps(
    [moving, shell("ls"), edit("d.txt", "1", "2")],
    [call("mail__write", { id: "hello" })],
  );
  const [report] = (await holdfast(repository, "undo", "--json")).lines();
  expect(report.irreversible).toMatchObject([
    { tool: "shell", args: { command: "echo z > a.txt; mv b.txt c.txt" } },
    { tool: "mail__write" },
  ]);
  expect(["b.txt", "d.txt"].map(repository.text)).toEqual(["b", "1"]);
});

test("hunks are kept or reverted one by one, and undo then still restores everything", async () => {
  const { steps, workspace, at, text, lastRun } = await openRepository({ "a.txt": numbered });
  await steps([edit("a.txt", "1", "one"), edit("a.txt", "4", "four\nmore"), edit("a.txt", "7", "seven")]);
  const [run, path] = [lastRun(), at("a.txt")];
  const { changes } = workspace.files;
  const [first, second, third] = changes.review(run, path).hunks.map(({ id }) => id);
  await changes.keep(run, path, [first!]);
  await revertHunks(workspace, run, path, [second!]);
  expect(text("a.txt")).toBe("one\n2\n3\n4\n5\n6\nseven\n");
  expect(changes.review(run, path)).toMatchObject({
    before: "one\n2\n3\n4\n5\n6\n7\n",
    hunks: [{ id: third }],
    lines: { added: 2, removed: 2 },
  });
  await expect(revertHunks(workspace, run, path, [second!])).rejects.toThrow("nothing was reverted");
  expect(lastRun().files).toMatchObject([{ added: 2, removed: 2 }]);
  await undoRun(workspace, run);
  expect([text("a.txt"), lastRun().files]).toMatchObject([numbered, [{ added: 0, removed: 0 }]]);
  await undoRun(workspace, run);
  expect(lastRun().files).toMatchObject([{ added: 2, removed: 2 }]);
});

describe("what is saved for undo", () => {
  async function afterEdits(original: string, ...edits: ReturnType<typeof edit>[]) {
    const repository = await openRepository({ "a.txt": original });
    await repository.steps([read("a.txt"), ...edits]);
    const run = repository.lastRun();
    return { ...repository, run, saved: repository.state("results", run.chat, "undo", `${run.id}.jsonl`) };
  }

  test("holds a file once, however often it is edited", async () => {
    const original = numbered + "x".repeat(100_000);
    const edits = numbered
      .trim()
      .split("\n")
      .map((digit) => edit("a.txt", digit, "new"));
    const repository = await afterEdits(original, ...edits);
    expect(statSync(repository.saved).size).toBeLessThan(1.5 * original.length);
    await holdfast(repository, "undo");
    expect(repository.text("a.txt")).toBe(original);
  });

  test("is never acted on when damaged", async () => {
    const repository = await afterEdits(numbered, edit("a.txt", "1", "one"), edit("a.txt", "7", "seven"));
    const [edited, { saved }] = [repository.text("a.txt"), repository];
    writeFileSync(saved, readFileSync(saved, "utf8").replace("\n{", "\n"));
    expect(await holdfast(repository, "undo")).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("damaged"),
    });
    expect(repository.text("a.txt")).toBe(edited);
  });

  test("goes with its chat, as does what the chat saw", async () => {
    const { workspace, run, state, text } = await afterEdits("1", edit("a.txt", "1", "2"));
    workspace.chats.delete(run.chat);
    expect(await undoRun(workspace, run)).toMatchObject({ restored: [] });
    expect(text("a.txt")).toBe("2");
    expect(readdirSync(state(), { recursive: true }).join()).not.toMatch(/undo|seen/);
  });

  test("goes after 30 days", async () => {
    const repository = await afterEdits("1", edit("a.txt", "1", "2"));
    utimesSync(repository.saved, 0, 0);
    await holdfast(repository, "call", "write_file", '{"path":"b.txt","content":""}');
    expect(repository.workspace.files.changes.paths(repository.run)).toEqual([]);
  });
});

test("edit then undo returns the original bytes, whatever the endings and encoding", async () => {
  const repository = await openRepository();
  const encodings = [
    (text: string) => Buffer.from(text),
    (text: string) => Buffer.from(`\uFEFF${text}`),
    (text: string) => Buffer.from(text, "latin1"),
    (text: string) => Buffer.from(`\uFEFF${text}`, "utf16le"),
    (text: string) => Buffer.from(`\uFEFF${text}`, "utf16le").swap16(),
  ];
  const textOf = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 20 });
  const filler = textOf("a", " ", "é", "ñ", "🦊", "\n", "\r\n", "\r");
  const cases = fc.record({
    fillers: fc.tuple(filler, filler, filler),
    replacements: fc.tuple(textOf("b", "$&", "\n", "\t"), textOf("c", "\n", "\r\n")),
    encode: fc.constantFrom(...encodings),
  });
  const samples = fc.sample(cases, { seed: 20_261_231, numRuns: 30 }).map((sample, index) => {
    const [a, b, c] = sample.fillers;
    return { ...sample, name: `file${index}`, original: sample.encode(`${a}<FIRST>${b}<SECOND>${c}`) };
  });
  const contents = () => samples.map(({ name }) => repository.bytes(name));
  for (const { name, original } of samples) repository.put(name, original);
  const results = await repository.steps(
    samples.flatMap(({ name, replacements: [first, second] }) => [
      edit(name, "FIRST", first),
      edit(name, "SECOND", second),
    ]),
  );
  expect(results.filter(({ isError }) => isError)).toEqual([]);
  for (const { name, original, encode, fillers } of samples) {
    const bytes = repository.bytes(name);
    const [head, tail] = [encode(`${fillers[0]}<`), encode(`>${fillers[2]}`).subarray(encode("").length)];
    expect([bytes.subarray(0, head.length), bytes.subarray(-tail.length)]).toEqual([head, tail]);
    expect(bytes).not.toEqual(original);
  }
  for (const expected of [samples.map(({ original }) => original), contents()]) {
    await undoRun(repository.workspace, repository.lastRun());
    expect(contents()).toEqual(expected);
  }
  expect(readdirSync(repository.root)).toHaveLength(samples.length + 1);
});
