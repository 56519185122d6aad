// Undoing workers' writes. A guard's `save` and `undo` do the work, the harness keeps the record, and scripts run it.
import type { Guard } from "./policy";
import { oneLine, showJson } from "./text";
import type { Args } from "./tool";

/** The script that undoes a list of writes under one review. Only a person may call it. */
export const undoWritesTool = "undo_writes";

/** Such as `orders__issue_refund (order_id "ord_8841", amount 42)`. A long one is cut short. */
export function describeWrite({ tool, args }: { tool: string; args: Args }): string {
  if (tool === "shell") return `${tool} ${oneLine(showJson(args.command), 120)}`;
  const values = Object.entries(args).map(
    ([name, value]) => `${/^\w+$/.test(name) ? name : showJson(name)} ${showJson(value)}`,
  );
  return values.length > 0 ? `${tool} (${oneLine(values.join(", "), 120)})` : tool;
}

/** What the model is told of an undo, as it is said to the person who made it. */
export function toUndoer(told: string): string {
  return told.replace(/^(Undone|Redone|Reverted) by the user:/, "$1:");
}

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
