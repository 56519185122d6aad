// A worker's tool has one effect, but a rule or a grant may say that some of its calls only read.
import type { ReadOffers } from "../core/approval";
import type { Caller } from "../core/call";
import type { Policy } from "../core/policy";
import type { Args, Assessment, Tool } from "../core/tool";
import { findQuery, isPlainQuery, isSqlArgument, takesSql } from "../sql/query-argument";
import type { Grants } from "./grants";
import { assess, type Proposal } from "./proposal";
import { judge, matchesAnyName, rulesBinding } from "./rules";

interface ReadParts {
  policy(): Policy;
  grants: Grants;
}

/** What the tool says of a call, with what the rules and grants make of that. */
export function assessCall(parts: ReadParts, tool: Tool, args: Args, caller: Caller): Assessment {
  const own = assess(tool, args, caller);
  if (!tool.worker || own.effect === "read" || tool.isPinnedWrite) return own;
  const policy = parts.policy();
  const granted = parts.grants.readRulesFor(tool, caller.run.chat, mayOnlyRead(policy, tool));
  const rules = [...rulesBinding(caller, policy.rules), ...granted];
  if (rules.some(({ action }) => action === "read")) {
    const { isRead, deny, reject, ask } = judge(rules, tool, args, own);
    if (isRead && !deny && !reject && ask.length === 0) return { ...own, effect: "read" };
  }
  const query = findQuery(args);
  return query ? { ...own, query, repeatable: isPlainQuery(query) } : own;
}

/** The grants that would make a held call, and those like it, reads. */
export function readOffersFor(
  policy: Policy,
  { tool, args, assessment, caller }: Proposal,
): ReadOffers | undefined {
  const { query } = assessment;
  if (query) return isSqlArgument(tool, query.argument) ? { sql: query } : undefined;
  return assessment.effect !== "read" && mayOnlyRead(policy, tool) && !takesSql(tool, args) && !caller.undoing
    ? { all: true }
    : undefined;
}

/** A guard or a budget is somebody's word that the tool writes. */
function mayOnlyRead({ guards, budgets }: Policy, tool: Tool): boolean {
  return (
    tool.isUndeclared === true &&
    !guards.some((guard) => matchesAnyName(guard.guards ?? "*", tool)) &&
    !budgets.some(({ rule }) => matchesAnyName(rule.tool, tool))
  );
}
