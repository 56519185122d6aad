import * as z from "zod";
import { defineTool } from "../core/built-in";
import type { Run } from "../core/call";
import { count } from "../core/text";
import type { Tool } from "../core/tool";
import { describeTodo, type Todo } from "../core/view";

/** These tools touch nothing outside their run, so they count as reads, but they keep their order. */
const runStorage: Pick<Tool, "effect" | "lane"> = {
  effect: "read",
  lane: { name: "notes", exclusive: true },
};

/** Code points, so that an emoji counts once. */
function characters(text: string): number {
  return Array.from(text).length;
}

function checkLength(noun: string, text: string, limit: number): number {
  const length = characters(text);
  if (length <= limit) return length;
  throw new Error(`This ${noun} has ${length} characters and the limit is ${limit}. Shorten or split it.`);
}

const maxNotes = 40;
const maxNoteLength = 2_000;
const maxTotalLength = 20_000;

const scratchpad = defineTool({
  ...runStorage,
  name: "scratchpad",
  description:
    "Notes for this run, which the user can see. `write` adds one, `read` returns them all in order, `clear` removes them. " +
    `At most ${maxNotes} notes of ${maxNoteLength} characters, ${maxTotalLength} in all. They are gone when the run ends.`,
  schema: z.lazy(() =>
    z.object({
      action: z.enum(["write", "read", "clear"]),
      note: z.string().optional().describe("The text to write."),
    }),
  ),
  run({ action, note }, { run }) {
    if (action === "write") return writeNote(run, note);
    const { notes } = run.view;
    if (action === "read")
      return notes.map((text, index) => `Note ${index + 1}:\n${text}`).join("\n\n") || "No notes.";
    run.emit({ type: "notes-cleared" });
    return `Cleared ${count(notes.length, "note")}.`;
  },
});

function writeNote(run: Run, note: string | undefined): string {
  if (!note) throw new Error('"note" is missing. Give the text to write.');
  const { notes } = run.view;
  const length = checkLength("note", note, maxNoteLength);
  const free = maxTotalLength - characters(notes.join(""));
  const makeRoom = "Read the notes, clear them, and write back what still matters.";
  if (notes.length >= maxNotes) throw new Error(`The scratchpad already has ${maxNotes} notes. ${makeRoom}`);
  if (length > free) {
    throw new Error(`Only ${free} of the scratchpad's ${maxTotalLength} characters are free. ${makeRoom}`);
  }
  run.emit({ type: "note-written", text: note });
  return `Wrote note ${notes.length}.`;
}

const maxOpen = 40;
const maxTaskLength = 400;

const todo = defineTool({
  ...runStorage,
  name: "todo",
  description:
    "A task list for this run, which the user watches. `add` a task, `complete` one by its number, `list` or `clear` them. " +
    `At most ${maxOpen} open tasks of ${maxTaskLength} characters. They are gone when the run ends.`,
  schema: z.lazy(() =>
    z.object({
      action: z.enum(["add", "complete", "list", "clear"]),
      task: z.string().optional().describe("The task to add."),
      number: z.int().min(1).optional().describe("The task to complete, from 1."),
    }),
  ),
  run({ action, task, number }, { run }) {
    if (action === "add") return addTask(run, task);
    if (action === "complete") return completeTask(run, number);
    const { todos } = run.view;
    if (action === "list") return todos.map(describeTodo).join("\n") || "No tasks.";
    run.emit({ type: "todos-cleared" });
    return `Cleared ${count(todos.length, "task")}.`;
  },
});

function openTasks(run: Run): Todo[] {
  return run.view.todos.filter(({ done }) => !done);
}

function addTask(run: Run, task: string | undefined): string {
  if (!task) throw new Error('"task" is missing. Give the text of the task.');
  checkLength("task", task, maxTaskLength);
  if (openTasks(run).length >= maxOpen) {
    throw new Error(
      `There are already ${maxOpen} open tasks. Complete one, or clear the list, to make room.`,
    );
  }
  const number = run.view.todos.length + 1;
  run.emit({ type: "todo-added", number, text: task });
  return `Added task ${number}.`;
}

function completeTask(run: Run, number: number | undefined): string {
  const task = run.view.todos.find((each) => each.number === number);
  if (!task) {
    const fault = number === undefined ? '"number" is missing' : `There is no task ${number}`;
    const open = openTasks(run).map((each) => each.number);
    throw new Error(`${fault}. Open tasks: ${open.join(", ") || "none"}.`);
  }
  if (task.done) return `Task ${task.number} was already complete.`;
  run.emit({ type: "todo-completed", number: task.number });
  return `Completed task ${task.number}.`;
}

export const noteTools: Tool[] = [scratchpad, todo];
