// The Todos and Notes trees: what the model wrote down in each run of the open chat.
import * as vscode from "vscode";
import type { RunEvent } from "../../core/events";
import { count } from "../../core/text";
import type { RunView } from "../../core/view";
import type { OpenChat } from "../chat/open-chat";
import type { Documents } from "../documents";
import { command, listen } from "../wiring";
import { Tree, type TreeRow } from "./tree";

type RunContents = (run: RunView) => { description: string; children: TreeRow[] };

export function showTodos(open: OpenChat): vscode.Disposable[] {
  return showByRun(
    "holdfast.todos",
    open,
    ["todo-added", "todo-completed", "todos-cleared"],
    ({ id, todos }) => ({
      description: `${todos.filter(({ done }) => done).length} of ${todos.length} done`,
      children: todos.map(({ number, text, done }) => ({
        id: `${id} ${number}`,
        label: text,
        description: done ? "done" : undefined,
        icon: done ? { name: "pass-filled", color: "testing.iconPassed" } : { name: "circle-large-outline" },
      })),
    }),
  );
}

export function showNotes(open: OpenChat, documents: Documents): vscode.Disposable[] {
  const tree = showByRun("holdfast.notes", open, ["note-written", "notes-cleared"], ({ id, notes }) => ({
    description: count(notes.length, "note"),
    children: notes.map((text, index) => ({
      id: `${id} ${index}`,
      label: text,
      icon: { name: "note" },
      click: { command: "holdfast.openNote", arguments: [index + 1, text] },
    })),
  }));
  const openNote = (number: number, text: string): Promise<void> =>
    documents.show(`Note ${number}.txt`, text);
  return [...tree, command("holdfast.openNote", openNote)];
}

function showByRun(
  id: string,
  open: OpenChat,
  changedBy: RunEvent["type"][],
  contents: RunContents,
): vscode.Disposable[] {
  const tree = new Tree(id, () => groupByRun(open.chat.view.runs, contents));

  /** package.json hides the view while it has no rows, which leaves its room to the chat. */
  function update(): void {
    const hasRows = open.chat.view.runs.some((run) => contents(run).children.length > 0);
    void vscode.commands.executeCommand("setContext", `${id}.hasRows`, hasRows);
    tree.refresh();
  }

  update();
  return [
    tree,
    listen(open.replaced, update),
    listen(open.events, ({ type }) => (type === "run-started" || changedBy.includes(type)) && update()),
  ];
}

/** Newest first, and only that one unfolded. Its row's id changes when a newer run comes, so VS Code folds it. */
function groupByRun(runs: RunView[], contents: RunContents): TreeRow[] {
  return runs
    .map((run) => {
      const { description, children } = contents(run);
      return {
        id: run.id,
        label: run.text,
        description: run.isSetAside ? `set aside, ${description}` : description,
        children,
      };
    })
    .filter(({ children }) => children.length > 0)
    .reverse()
    .map((row, index) => (index === 0 ? { ...row, id: `${row.id} latest`, expanded: true } : row));
}
