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
