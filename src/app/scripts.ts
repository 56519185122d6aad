// What both front ends do with a script besides running it.
import { join, relative, sep } from "node:path";
import type { Caller, Forecast, Run } from "../core/call";
import { UsageError } from "../core/errors";
import { stringsIn } from "../core/json";
import { describeProblem, type Problem } from "../core/policy";
import { count, oneLine, showJson } from "../core/text";
import type { Args } from "../core/tool";
import { applyEvent, type ChatView } from "../core/view";
import type { ScriptListing } from "../scripts/scripts";
import { newId } from "../system/ids";
import type { Workspace } from "./workspace";

export { folders as scriptFolders } from "../scripts/files/linker";
export type { ScriptListing };

export interface Preview {
  writes: Forecast[];
  cutShort?: string;
}

/** Throws a `UsageError` if there is no such script, or if it cannot run. */
export function findScript({ root, scripts }: Workspace, name: string): ScriptListing {
  scripts.refresh();
  const all = scripts.list();
  const script = all.find((each) => each.name === name);
  const names = all.map((each) => each.name).join(", ") || "none";
  if (!script) throw new UsageError(`There is no script "${name}". Scripts: ${names}.`);
  if (script.problem) throw new UsageError(describeFault(root, script.problem));
  return script;
}

/** Names the file as a running script's errors do, without the path to the workspace. */
export function describeFault(root: string, problem: Problem): string {
  const isInside = problem.file.startsWith(join(root, sep));
  return describeProblem(isInside ? { ...problem, file: relative(root, problem.file) } : problem);
}

/** Makes the script's reads and none of its writes. It belongs to no chat, and leaves no trace. */
export async function previewScript(
  workspace: Workspace,
  { tool }: ScriptListing,
  input: Args,
  signal: AbortSignal,
): Promise<Preview> {
  const { gate } = workspace.harness;
  const caller: Caller = {
    kind: "person",
    run: unrecordedRun(signal),
    signal,
    mayUse: () => true,
    typedByUser: () => stringsIn(input),
  };
  await workspace.readyFor({ tool, args: input }, signal);
  const [start] = await gate.forecast({ writes: [{ tool, args: input }] }, caller);
  if (start?.verdict === "DENY" || start?.verdict === "REJECT") throw new UsageError(start.reasons.join(" "));
  const plan = await workspace.scripts.plan(tool, start?.args ?? input, gate, caller);
  return { writes: await gate.forecast(plan, caller), cutShort: plan.cutShort };
}

export function describePreview(name: string, { writes, cutShort }: Preview): string {
  const held = writes.filter(({ verdict }) => verdict === "HOLD");
  const shared = held[0]?.reasons.filter((one) => held.every(({ reasons }) => reasons.includes(one))) ?? [];
  const rows = writes.flatMap(({ verdict, tool, args, reasons }, index) => [
    `${String(index + 1).padStart(3)}. ${verdict.padEnd(7)}${oneLine(tool, 100)} ${showJson(args)}`,
    ...reasons.filter((one) => !shared.includes(one)).map((one) => `${" ".repeat(12)}${oneLine(one, 1_000)}`),
  ]);
  const sections = [
    `${name} would ask for ${count(writes.length, "write")}. None was made.`,
    rows.join("\n"),
    shared.length > 0 && `HOLD: ${oneLine(shared.join(" "), 1_000)}`,
    cutShort && `More may follow. ${cutShort}`,
  ];
  return sections.filter(Boolean).join("\n\n");
}

export function unrecordedRun(signal: AbortSignal): Run {
  const id = newId();
  const chat: ChatView = { runs: [] };
  applyEvent(chat, { type: "run-started", kind: "call", text: "", run: id, at: Date.now() });
  return { id, chat: id, signal, view: chat.runs[0]!, emit() {} };
}
