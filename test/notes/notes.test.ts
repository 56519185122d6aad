import { expect, test } from "vitest";
import { call, lastResults, type ModelRequest } from "../support/model-server";
import { openWorkspace } from "../support/workspace";

const note = (text: string) => call("scratchpad", { action: "write", note: text });
const read = () => call("scratchpad", { action: "read" });
const add = (task: string) => call("todo", { action: "add", task });
const complete = (number: number) => call("todo", { action: "complete", number });
const list = () => call("todo", { action: "list" });
const times = <Item>(count: number, make: (index: number) => Item) =>
  Array.from({ length: count }, (_, index) => make(index));

test("text comes back byte for byte, in order", async () => {
  const t = await openWorkspace();
  const odd = "  <b>$&</b>\r\n\t🦊 \u202e ";
  const results = await t.steps([note(odd), note("two"), read(), add(odd), add("two"), complete(1), list()]);
  expect(results[2]!.text).toBe(`Note 1:\n${odd}\n\nNote 2:\ntwo`);
  expect(results[6]!.text).toBe(`1. [x] ${odd}\n2. [ ] two`);
});

test.each([
  ["one note's length", [note("🦊".repeat(2_000)), note("x".repeat(2_001))], "Shorten or split it"],
  ["the number of notes", times(41, () => note("x")), "clear them"],
  [
    "all notes' length",
    [...times(10, () => note("x".repeat(2_000))), note("x")],
    "Only 0 of the scratchpad's 20000",
  ],
  ["one task's length", [add("x".repeat(400)), add("x".repeat(401))], "Shorten or split it"],
  ["open tasks", times(41, () => add("x")), "Complete one"],
  ["a task that does not exist", [add("x"), complete(2)], "Open tasks: 1."],
  ["a write with no note", [call("scratchpad", { action: "write" })], '"note" is missing'],
])("only the call past %s fails, saying what to do", async (_name, calls, advice) => {
  const t = await openWorkspace();
  const results = await t.steps(calls);
  expect(results.pop()).toMatchObject({ isError: true, text: expect.stringContaining(advice) });
  expect(results.filter(({ isError }) => isError)).toEqual([]);
});

test("completing a task frees its place, and numbers stay", async () => {
  const t = await openWorkspace();
  const results = await t.steps([
    ...times(40, (index) => add(`task ${index + 1}`)),
    complete(7),
    add("last"),
    list(),
  ]);
  expect(results.at(-1)!.text).toMatch(/^7\. \[x\] task 7\n8\. \[ \] task 8$.*^41\. \[ \] last$/ms);
});

test("clearing empties both", async () => {
  const t = await openWorkspace();
  const clear = (tool: string) => call(tool, { action: "clear" });
  const results = await t.steps([note("a"), add("a"), clear("scratchpad"), clear("todo"), read(), list()]);
  expect(results.slice(2).map(({ text }) => text)).toEqual([
    "Cleared 1 note.",
    "Cleared 1 task.",
    "No notes.",
    "No tasks.",
  ]);
});

test("a later run starts empty, while the user can still see the earlier one's", async () => {
  const t = await openWorkspace();
  await t.steps([note("first"), add("first")]);
  expect((await t.steps([read(), list()])).map(({ text }) => text)).toEqual(["No notes.", "No tasks."]);
  expect(t.chat.view.runs[0]).toMatchObject({ notes: ["first"], todos: [{ text: "first" }] });
});

test("runs at the same time never see each other's", async () => {
  const t = await openWorkspace();
  let waiting = 0;
  let bothHaveWritten: () => void;
  const barrier = new Promise<void>((resolve) => (bothHaveWritten = resolve));
  const play = async (request: ModelRequest) => {
    const { messages } = request;
    if (messages.length === 1) return [note((messages[0]!.content[0] as any).text)];
    if (messages.length > 3) return lastResults(request)[0]!.text;
    if (++waiting === 2) bothHaveWritten();
    return barrier.then(() => [read()]);
  };
  t.model.reply(...times(6, () => play));
  const runs = await Promise.all(
    ["left", "right"].map((name) => t.workspace.ask(t.workspace.chats.create(), name)),
  );
  expect(runs.map(({ answer }) => answer)).toEqual(["Note 1:\nleft", "Note 1:\nright"]);
});
