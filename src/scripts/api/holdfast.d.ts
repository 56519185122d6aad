// oxlint-disable typescript/no-explicit-any, typescript/no-redundant-type-constituents -- Until the tools are known, a result can be anything.
/** Each tool's `args` and `result`, by its name. Holdfast fills this in from the connected workers. */
export interface ToolTypes {}

export interface CallOptions {
  /** A write with this key happens once in the workspace. Later calls get its recorded result. */
  key?: string;
}

type Known = keyof ToolTypes extends never ? Record<string, { args: object; result: any }> : ToolTypes;
type ArgsOf<Tool> = Tool extends { args: infer Args } ? Args : never;
type ResultOf<Tool> = Tool extends { result: infer Result } ? Result : never;
type Caller<Args, Result> = {} extends Args
  ? (args?: Args, options?: CallOptions) => Result
  : (args: Args, options?: CallOptions) => Result;

/** Calls a tool and blocks. Gives its structured result if it declares one, else its text. */
export const tools: { readonly [Name in keyof Known]: Caller<ArgsOf<Known[Name]>, ResultOf<Known[Name]>> };

/** Calls a tool without blocking, so that many calls can be out at once. */
export const asyncTools: {
  readonly [Name in keyof Known]: Caller<ArgsOf<Known[Name]>, Promise<ResultOf<Known[Name]>>>;
};

/** The tools that this script may call. */
export function listTools(): { name: string; description: string; inputSchema: Record<string, unknown> }[];

declare class ToolError extends Error {
  readonly tool: string;
  /** The whole result. Where its `outcome` is `unknown`, the write may have taken effect. */
  readonly raw: any;
  constructor(tool: string, message: string, raw?: unknown);
}

/** The tool is not in `meta.tools`, a rule denies it, or the call was declined. */
export class ToolNotAllowed extends ToolError {}

/** The tool did not answer in time. */
export class ToolTimeout extends ToolError {}

/** The arguments were rejected, or the tool failed. */
export class ToolCallError extends ToolError {}

/** A tool's arguments, as a guard's `check`, `describe` and `save` get them. */
export type ToolArgs<Name extends keyof Known> = ArgsOf<Known[Name]>;

/** What a guard's `undo` gets. `Saved` is what its `save` returns. */
export interface Write<Name extends keyof Known, Saved = null> {
  args: ToolArgs<Name>;
  saved: Saved;
  /** Null if the write gave none: it failed, or its outcome was unknown and a person settled it. */
  result: ResultOf<Known[Name]> | null;
}
