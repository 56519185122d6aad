// What the shell and Undo know of each other.
import type { Emitter } from "../../core/emitter";
import type { CallContext, ToolResult } from "../../core/tool";
import type { EndRecord } from "../../system/process";

/** What Undo needs of whoever runs a command that may write. */
export interface Cover {
  /** Real paths of files and folders that could not be saved. A confined command must not change or move them. */
  unsaved: string[];
  /** Each protected file that the command makes goes to a folder in here, as `item`, beside a file `path` that names it. */
  asideFolder: string;
  endRecord: EndRecord;
}

export interface CommandCovers {
  /** Fires with the paths that the user changes in the editor, before the change and after it. */
  readonly usersChange: Emitter<string[]>;
  /** Why a confined command that writes only in the workspace may not run unasked, if it may not. */
  whyHold(): string | undefined;
  /** Wraps a command that may write, which must have ended when `run` resolves. */
  command(context: CallContext, run: (cover?: Cover) => Promise<ToolResult>): Promise<ToolResult>;
  /** Call it before starting a job that may write, and `end` once that has ended or failed to start. */
  job(context: CallContext): Promise<{ cover?: Cover; end(): Promise<void> }>;
}
