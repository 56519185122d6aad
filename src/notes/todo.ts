import * as z from "zod";
import { defineTool } from "../core/built-in";
import type { Run } from "../core/run";
import { count } from "../core/text";
import { describeTodo, type Todo } from "../core/view";
import { characters, runStorage } from "./storage";

const maxOpen = 40;
const maxTaskLength = 400;

export const todo = defineTool({
  ...runStorage,
  name: "todo",
  description:
    "A task list for this run, which the user watches. `add` a task, `complete` one by its number, `list` or `clear` them. " +
    `At most ${maxOpen} open tasks of ${maxTaskLength} characters. They are gone when the run ends.`,
  schema: z.object({
    action: z.enum(["add", "complete", "list", "clear"]),
    task: z.string().optional().describe("The task to add."),
    number: z.int().min(1).optional().describe("The task to complete, from 1."),
  }),
  run({ action, task, number }, { run }) {
    if (action === "add") return add(run, task);
    if (action === "complete") return complete(run, number);
    const { todos } = run.view;
    if (action === "list") return todos.map(describeTodo).join("\n") || "No tasks.";
    run.emit({ type: "todos-cleared" });
    return `Cleared ${count(todos.length, "task")}.`;
  },
});

function openTasks(run: Run): Todo[] {
  return run.view.todos.filter(({ done }) => !done);
}

function add(run: Run, task: string | undefined): string {
  if (!task) throw new Error('"task" is missing. Give the text of the task.');
  const length = characters(task);
  if (length > maxTaskLength) {
    throw new Error(
      `This task has ${length} characters and the limit is ${maxTaskLength}. Shorten or split it.`,
    );
  }
  if (openTasks(run).length >= maxOpen) {
    throw new Error(
      `There are already ${maxOpen} open tasks. Complete one, or clear the list, to make room.`,
    );
  }
  const number = run.view.todos.length + 1;
  run.emit({ type: "todo-added", number, text: task });
  return `Added task ${number}.`;
}

function complete(run: Run, number: number | undefined): string {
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
