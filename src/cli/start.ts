import { describeFault } from "../app/scripts";
import type { Workspace } from "../app/workspace";
import { UsageError } from "../core/errors";
import { awaitsAcceptance } from "../core/policy";
import { report } from "./output";

/** Starts the workers, unless the configuration cannot be read. */
export function start(workspace: Workspace): void {
  const { fault } = workspace.config.current().policy;
  if (fault) throw new UsageError(fault);
  workspace.start();
  if (awaitsAcceptance(workspace.config.acceptance())) {
    report('Part of this workspace\'s configuration waits for you. "holdfast trust" shows and accepts it.');
  }
}

export function reportProblems(workspace: Workspace): void {
  for (const problem of workspace.problems()) report(describeFault(workspace.root, problem));
}
