import type { Caller, Gate } from "./call";
import type { Args } from "./tool";

/** A business rule in code, from the workspace's files. It runs only once the user has accepted its digest. */
export interface Guard {
  name: string;
  file: string;
  /** A glob over tool names. Absent when the file's `meta` cannot be read. */
  guards?: string;
  /** The globs of the tools that it may read with. */
  tools: string[];
  /** The files that it imports, relative to the workspace. */
  imports: string[];
  /** Covers its own text and that of its imports. `check` runs exactly that text. */
  digest: string;
  /** Gives the reason to reject the call, if there is one. Throws if the guard fails or times out. */
  check(args: Args, gate: Gate, caller: Caller): Promise<string | undefined>;
}
