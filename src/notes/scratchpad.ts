import * as z from "zod";
import { defineTool } from "../core/built-in";
import type { Run } from "../core/run";
import { count } from "../core/text";
import { characters, runStorage } from "./storage";

const maxNotes = 40;
const maxNoteLength = 2_000;
const maxTotalLength = 20_000;

export const scratchpad = defineTool({
  ...runStorage,
  name: "scratchpad",
  description:
    "Notes for this run, which the user can see. `write` adds one, `read` returns them all in order, `clear` removes them. " +
    `At most ${maxNotes} notes of ${maxNoteLength} characters, ${maxTotalLength} in all. They are gone when the run ends.`,
  schema: z.object({
    action: z.enum(["write", "read", "clear"]),
    note: z.string().optional().describe("The text to write."),
  }),
  run({ action, note }, { run }) {
    if (action === "write") return write(run, note);
    const { notes } = run.view;
    if (action === "read")
      return notes.map((text, index) => `Note ${index + 1}:\n${text}`).join("\n\n") || "No notes.";
    run.emit({ type: "notes-cleared" });
    return `Cleared ${count(notes.length, "note")}.`;
  },
});

function write(run: Run, note: string | undefined): string {
  if (!note) throw new Error('"note" is missing. Give the text to write.');
  const { notes } = run.view;
  const length = characters(note);
  const free = maxTotalLength - characters(notes.join(""));
  const makeRoom = "Read the notes, clear them, and write back what still matters.";
  if (length > maxNoteLength) {
    throw new Error(
      `This note has ${length} characters and the limit is ${maxNoteLength}. Shorten or split it.`,
    );
  }
  if (notes.length >= maxNotes) throw new Error(`The scratchpad already has ${maxNotes} notes. ${makeRoom}`);
  if (length > free) {
    throw new Error(`Only ${free} of the scratchpad's ${maxTotalLength} characters are free. ${makeRoom}`);
  }
  run.emit({ type: "note-written", text: note });
  return `Wrote note ${notes.length}.`;
}
