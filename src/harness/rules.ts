import type { Authority, Caller } from "../core/call";
import { matchesGlob } from "../core/glob";
import { isPermission, type Rule } from "../core/policy";
import { errorMessage } from "../core/text";
import type { Args, Assessment, CommandLine, Tool } from "../core/tool";
import { runs, startsWith } from "./command-rules";

/** What the rules say of one call. The strictest field that is set decides, whatever the rules' order. */
export interface Judgement {
  deny?: string;
  reject?: string;
  ask: string[];
  /** One of the rules that ask wants a second person. */
  needsSecondPerson: boolean;
  isRead: boolean;
  allow?: Authority;
  /** By a rule that looked at the arguments, which a sensitive path calls for. */
  allowByCondition?: Authority;
  repeatable: boolean;
  /** Why `allow` and `read` rules that were meant for this tool could not be evaluated. */
  brokenAllows: string[];
}

export function judge(rules: Rule[], tool: Tool, args: Args, assessment: Assessment): Judgement {
  const { commandLine: line, paths } = assessment;
  const doubts: string[] = [];
  const brokenAllows: string[] = [];
  const doubted: Rule[] = [];
  const matching = rules.filter((rule) => {
    try {
      if (!covers(rule, tool) || !meetsCondition(rule, args, paths, line)) return false;
      if (rule.action === "read") return tool.worker !== undefined && !rule.command;
      if (rule.action === "allow") return mayAllowLine(rule, line);
      const verdict = rule.command ? line && runs(line, rule.command) : "yes";
      if (verdict === "perhaps") {
        doubts.push(`The rule at ${rule.source.detail} is about "${rule.command}", which this line may run.`);
        doubted.push(rule);
      }
      return verdict === "yes";
    } catch (error) {
      const doubt = `The rule at ${rule.source.detail} could not be evaluated: ${errorMessage(error)}`;
      (isPermission(rule.action) ? brokenAllows : doubts).push(doubt);
      doubted.push(rule);
      return false;
    }
  });
  const allowsLine = line !== undefined && isLineAllowed(matching, line);
  const deciding = matching.filter((rule) => rule.action !== "allow" || !rule.command || allowsLine);
  const those = (action: Rule["action"]): Rule[] => deciding.filter((rule) => rule.action === action);
  return {
    deny: those("deny").map((rule) => explain(rule, "denies this call"))[0],
    reject: those("reject").map((rule) => explain(rule, "rejects this call"))[0],
    ask: [...those("ask").map((rule) => explain(rule, asks(rule))), ...doubts],
    needsSecondPerson: [...those("ask"), ...doubted].some((rule) => rule.secondPerson),
    isRead: those("read").length > 0,
    allow: those("allow")[0]?.source,
    allowByCondition: those("allow").find((rule) => rule.when)?.source,
    repeatable: deciding.some((rule) => rule.repeatable),
    brokenAllows,
  };
}

export function rulesBinding({ run }: Caller, rules: Rule[]): Rule[] {
  return run.view.agent === undefined ? rules : rules.filter(({ isAboutMcp }) => !isAboutMcp);
}

/** Why the tool is denied whatever its arguments, if it is. */
export function outrightDenial(rules: Rule[], tool: Tool): string | undefined {
  const rule = rules.find(
    (each) => each.action === "deny" && !each.when && !each.command && covers(each, tool),
  );
  return rule && explain(rule, "denies this tool");
}

/** Also tries the name without its hash, so that a clash of names cannot lift a guard or a rule that tightens. */
export function matchesAnyName(glob: string, { name, plainName = name }: Tool): boolean {
  return matchesGlob(glob, name) || matchesGlob(glob, plainName);
}

function covers({ tool: glob, action, isAboutMcp }: Rule, tool: Tool): boolean {
  if (isAboutMcp && !tool.worker) return false;
  return isPermission(action) ? matchesGlob(glob, tool.name) : matchesAnyName(glob, tool);
}

/** Only where a path really leads can allow a call, while any of its spellings can stop one. */
function meetsCondition(
  { when, action }: Rule,
  args: Args,
  paths: string[] = [],
  line?: CommandLine,
): boolean {
  if (!when) return true;
  const forms = [...paths.map((path) => ({ ...args, path })), args];
  return isPermission(action) ? when(forms[0]!) : forms.some((form) => when(form, line));
}

function mayAllowLine(
  { command, line: exact, subcommands, access }: Rule,
  line: CommandLine | undefined,
): boolean {
  if (line?.needsFullAccess && access !== "full") return false;
  if (subcommands) return line?.repository?.subcommands?.every((name) => subcommands.includes(name)) ?? false;
  // What was allowed for the workspace gets no more of the repository than a grant could give.
  if (line?.repository && !access && (exact !== undefined || !line.repository.subcommands)) return false;
  if (exact !== undefined) return exact === line?.source;
  return !command || (line?.commands.some((words) => startsWith(words, command)) ?? false);
}

function isLineAllowed(rules: Rule[], { commands, isOpaque, hasExtras }: CommandLine): boolean {
  const allowed = rules.flatMap(({ action, command }) => (action === "allow" && command) || []);
  const isAllowed = (words: string[]): boolean => allowed.some((command) => startsWith(words, command));
  return !isOpaque && !hasExtras && commands.every(isAllowed);
}

function asks({ secondPerson }: Rule): string {
  return secondPerson ? "asks a second person first" : "asks first";
}

function explain({ source, reason }: Rule, does: string): string {
  return `The rule at ${source.detail} ${does}${reason ? `: ${reason}` : "."}`;
}
