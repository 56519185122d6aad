import type { Authority } from "../core/call";
import { matchesGlob } from "../core/glob";
import type { Rule } from "../core/policy";
import { errorMessage } from "../core/text";
import type { Args, Tool } from "../core/tool";

/** What the rules say of one call. The strictest field that is set decides, whatever the rules' order. */
export interface Judgement {
  deny?: string;
  reject?: string;
  ask: string[];
  allow?: Authority;
  repeatable: boolean;
}

export function judge(rules: Rule[], tool: Tool, args: Args): Judgement {
  const judgement: Judgement = { ask: [], repeatable: false };
  for (const rule of rules) {
    if (!covers(rule, tool)) continue;
    try {
      if (rule.when && !rule.when(args)) continue;
    } catch (error) {
      const why = `could not be evaluated: ${errorMessage(error)}`;
      if (rule.action !== "allow") judgement.ask.push(`The rule at ${rule.source.detail} ${why}`);
      continue;
    }
    judgement.repeatable ||= rule.repeatable === true;
    if (rule.action === "allow") judgement.allow ??= rule.source;
    else if (rule.action === "ask") judgement.ask.push(explain(rule, "asks first"));
    else
      judgement[rule.action] ??= explain(
        rule,
        rule.action === "deny" ? "denies this call" : "rejects this call",
      );
  }
  return judgement;
}

/** Why the tool is denied whatever its arguments, if it is. */
export function outrightDenial(rules: Rule[], tool: Tool): string | undefined {
  const rule = rules.find((each) => each.action === "deny" && !each.when && covers(each, tool));
  return rule && explain(rule, "denies this tool");
}

function covers({ tool: glob, action }: Rule, { name, plainName }: Tool): boolean {
  return (
    matchesGlob(glob, name) || (action !== "allow" && plainName !== undefined && matchesGlob(glob, plainName))
  );
}

function explain({ source, reason }: Rule, does: string): string {
  return `The rule at ${source.detail} ${does}${reason ? `: ${reason}` : "."}`;
}
