// Undoing workers' writes. A guard's `save` and `undo` do the work, the harness keeps the record, and scripts run it.
import type { Guard } from "./policy";
import type { Args } from "./tool";

/** The script that undoes a list of writes under one review. Only a person may call it. */
export const undoWritesTool = "undo_writes";

/** What a guard's `undo` is given. */
export interface UndoInput extends Args {
  args: Args;
  saved: unknown;
  /** Null if the write gave none that is whole. */
  result: unknown;
}

/** Set on the calls of an undo. */
export interface Undoing {
  /** The id of the entry that they undo. */
  write?: string;
  /** That write, in words for the person who is asked. */
  about?: string;
  /** Why a person must see them, whatever the rules allow. */
  doubt?: string;
}

export interface UndoJob extends Omit<Undoing, "write"> {
  /** As it is now, and accepted. */
  guard: Guard;
  input: UndoInput;
}

/** The record of what can be undone. Each method takes a ledger entry's id. */
export interface UndoRecords {
  /** Undefined if the write has been undone. Throws the reason if it cannot be. */
  jobFor(write: string): UndoJob | undefined;
  /** Gives the release, or undefined if the write is being undone elsewhere. */
  claim(write: string): Promise<(() => void) | undefined>;
  noteUndone(write: string): Promise<void>;
}
