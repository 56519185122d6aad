import type { Command, Redirect, SyntaxNode } from "unbash";
import type { CommandLine } from "../../core/assessment";

/** Loaded at the first command, to keep activation quick. Not with `import()`, since assessing a call cannot wait. */
const unbash = (): typeof import("unbash") => require("unbash");

/** Syntax that only strings commands together or makes words. Any other can set a variable or hide code. */
const plainSyntax = new Set<SyntaxNode["type"]>([
  "Script",
  "Statement",
  "CompoundList",
  "AndOr",
  "Pipeline",
  "Negation",
  "Time",
  "Subshell",
  "BraceGroup",
  "Redirected",
  "If",
  "Elif",
  "Command",
  "Word",
  "Literal",
  "Glob",
  "SingleQuoted",
  "DoubleQuoted",
  "AnsiCQuoted",
  "SimpleExpansion",
  "BraceExpansion",
  "CommandExpansion",
  "ProcessSubstitution",
  "FileDescriptor",
  "HereString",
  "HereDoc",
  "HereDocDelimiter",
  "HereDocBody",
]);
const fixedSyntax = new Set<SyntaxNode["type"]>(["Word", "Literal", "SingleQuoted", "DoubleQuoted"]);

/** For these, "always allow" covers any arguments. */
const onlyLook = /^(cd|ls|pwd|echo|cat|head|tail|wc|grep|true)$/;
/** For these, it covers one subcommand. For any other program, only the words that were seen. */
const withSubcommand =
  /^((npm|pnpm|yarn|bun) run \w\S*|(git|npm|pnpm|yarn|cargo|go|dotnet|make) (?!run|exec|dlx|x\b)\w\S*)/;

export interface ParsedLine extends Omit<CommandLine, "needsFullAccess"> {
  startsBackgroundJob: boolean;
}

export function parseCommandLine(source: string): ParsedLine {
  const found: Command[] = [];
  const line = { isOpaque: false, hasExtras: false, startsBackgroundJob: false };
  const visit = (node: SyntaxNode): void => {
    if (node.type === "Command") found.push(node);
    if (node.type === "Statement" && node.background) line.startsBackgroundJob = true;
    if (isUnreadable(node)) line.isOpaque = true;
    if (node.type === "Redirect" ? opensFile(node) : !plainSyntax.has(node.type)) line.hasExtras = true;
    unbash().forEachChild(node, visit);
  };
  try {
    visit(unbash().parse(source));
  } catch {
    line.isOpaque = true;
  }
  const named = found.filter(({ name }) => name);
  const proposals = line.isOpaque || line.hasExtras ? [] : named.map(propose);
  return {
    ...line,
    commands: named.map(wordsOf),
    proposals: proposals.includes("") ? [] : [...new Set(proposals)],
  };
}

function isUnreadable(node: SyntaxNode): boolean {
  if (node.type === "Script") return Boolean(node.errors?.length);
  if (node.type === "Command") return node.name !== undefined && !isFixed(node.name);
  return "script" in node && !node.script;
}

function isFixed(node: SyntaxNode): boolean {
  let fixed = fixedSyntax.has(node.type);
  unbash().forEachChild(node, (child) => (fixed &&= isFixed(child)));
  return fixed;
}

function opensFile({ operator, target }: Redirect): boolean {
  if (!target || !isFixed(target)) return true;
  return target.value !== "/dev/null" && !(operator.endsWith("&") && /^(\d+|-)$/.test(target.value));
}

function wordsOf({ name, args }: Command): string[] {
  const words = name ? [name, ...args] : args;
  return words.map((word) => (word.type === "Word" && isFixed(word) ? word.value : word.text));
}

/** Empty if no rule could say it, since a rule is plain words with spaces between them. */
function propose(command: Command): string {
  const words = wordsOf(command);
  const [name = ""] = words;
  if (onlyLook.test(name)) return name;
  const shown = words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : "\n")).join(" ");
  return withSubcommand.exec(shown)?.[0] ?? (shown.includes("\n") ? "" : shown);
}
