import type { Run } from "./run";
import type { Args, Tool, ToolResult } from "./tool";

export interface Call {
  /** Unique within its chat. */
  id: string;
  tool: string;
  args: Args;
  /** Shared by the calls of one reply, so that they are reviewed together. */
  batch: string;
  /** Why the arguments could not be read exactly as they were written. */
  fault?: string;
}

/** A call that ends as `HOLD` was declined or stopped while it waited. */
export type Verdict = "RUN" | "HOLD" | "DEDUP" | "REJECT" | "DENY";

export interface CallResult extends ToolResult {
  /** Absent when the run ended before the gate had decided. */
  verdict?: Verdict;
  declinedBy?: "person" | "nobody-to-ask";
  /** What the gate adds to the tool's own words, such as that the user edited the arguments. */
  remark?: string;
}

/** Who let a write through. `detail` names the rule's place, the grant's scope or the glob. */
export interface Authority {
  by: "person" | "rule" | "grant" | "--approve" | "reversible";
  detail?: string;
}

export interface Caller {
  kind: "model" | "person";
  run: Run;
  mayUse(tool: Tool): boolean;
}

export interface Gate {
  available(caller: Caller): Tool[];
  /** Never rejects: every call gets exactly one result. */
  call(call: Call, caller: Caller): Promise<CallResult>;
}

export function describeAuthority({ by, detail }: Authority): string {
  const words = {
    person: "approved by a person",
    rule: `allowed by the rule at ${detail}`,
    grant: `allowed by a grant for the ${detail}`,
    "--approve": `allowed by --approve ${detail}`,
    reversible: "reversible, so not asked",
  };
  return words[by];
}
