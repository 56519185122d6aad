import type { Hold } from "../core/approval";
import type { Authority, CallResult, Caller } from "../core/call";
import type { Policy } from "../core/policy";
import type { Args, Tool } from "../core/tool";
import type { Grants } from "./grants";
import type { Entry } from "./ledger";
import { notRun } from "./outcomes";
import { noPrecedents, warnOf, type Repeats } from "./repeats";
import { judge } from "./rules";

export type Grounds = Pick<Hold, "reasons" | "repeats" | "grantable">;

export type Ruling =
  | { kind: "refuse"; result: CallResult }
  | { kind: "await-twin" }
  | { kind: "duplicate"; entry: Entry }
  | { kind: "hold"; grounds: Grounds }
  /** A read needs nobody's authority. */
  | { kind: "send"; authority?: Authority };

export interface Proposal {
  tool: Tool;
  args: Args;
  caller: Caller;
  /** What a person had before them when they approved these arguments. */
  approved?: Grounds;
}

/** Repeats, then rules, then approval: what may become of a call at this moment. It changes nothing. */
export function rule(proposal: Proposal, policy: Policy, grants: Grants, history: Repeats): Ruling {
  const { tool, args, caller, approved } = proposal;
  const isIrreversible = tool.effect === "irreversible";
  const granted = isIrreversible ? grants.rulesFor(tool, caller.run.chat) : [];
  const { deny, reject, ask, allow, repeatable } = judge([...policy.rules, ...granted], tool, args);

  // Before the rules, since a finished write often breaks its own precondition.
  const precedents = isIrreversible && !repeatable ? history.find(tool, args, caller) : noPrecedents;
  const { isInFlight, duplicate, repeats } = precedents;
  if (isInFlight) return { kind: "await-twin" };
  if (duplicate && !approved) return { kind: "duplicate", entry: duplicate };
  if (deny) return { kind: "refuse", result: notRun("DENY", deny) };
  if (reject) return { kind: "refuse", result: notRun("REJECT", reject) };

  const hasSeen = (id: string): boolean => approved?.repeats.some((seen) => seen.id === id) ?? false;
  if (approved && repeats.every(({ id }) => hasSeen(id)))
    return { kind: "send", authority: { by: "person" } };
  const reasons = [...warnOf(repeats), ...ask];
  if (reasons.length === 0 && isIrreversible && !allow) reasons.push("This call may not be reversible.");
  if (reasons.length > 0) return { kind: "hold", grounds: { reasons, repeats, grantable: ask.length === 0 } };
  if (tool.effect === "read") return { kind: "send" };
  return { kind: "send", authority: isIrreversible ? allow : { by: "reversible" } };
}
