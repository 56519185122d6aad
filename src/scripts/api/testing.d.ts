// oxlint-disable typescript/no-explicit-any -- A fake says itself what its arguments are.
export interface FakeCall {
  tool: string;
  args: Record<string, unknown>;
  key?: string;
}

export interface Fakes {
  /** Every call so far, in the order asked. */
  calls: FakeCall[];
  restore: () => void;
}

/**
 * Puts these handlers behind `tools` and `asyncTools`. Any other tool throws `ToolNotAllowed`.
 * What a handler throws becomes a `ToolCallError`, unless it is one of the three tool errors.
 */
export function fakeTools(handlers: Record<string, (args: any) => unknown>): Fakes;

/** A guard's exports, as `import * as guard` gives them. */
export type GuardModule = Partial<Record<"check" | "describe" | "save" | "undo", (input: any) => unknown>>;

export interface FakeWrite {
  /** What `check` returned. If it is set, nothing else has run. */
  rejection?: string;
  description?: string;
  /** What `save` returned, once it has been stored as JSON. */
  saved: any;
  /** Runs the guard's `undo`. Throws if Holdfast would not offer one. */
  undo: () => Promise<unknown>;
}

/**
 * Takes a write through a guard as Holdfast would: `check`, `describe`, `save`, and then `send`, which stands for
 * the write and returns its result. The guard's own calls go to the fakes of `fakeTools`.
 */
export function fakeWrite(
  guard: GuardModule,
  args: object,
  send?: (args: any) => unknown,
): Promise<FakeWrite>;
