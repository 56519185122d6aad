// Whether SQL only reads, judged from its text alone. Nobody has said which database it is for, so it must be
// harmless in PostgreSQL, MySQL and SQLite alike. Whatever is in doubt counts as a write.
import { isObject } from "../core/json";
import { changesNothing, givesRows } from "./functions";
import { parse } from "./parser";
import { tokenize, toLowerCase, type Token } from "./tokens";

type Node = Record<string, unknown>;

/** PostgreSQL takes most of these for a column's label, where another database would obey them. */
const writingWords = /^(insert|update|delete|merge|into|exec|execute|shutdown|checkpoint|reconfigure)$/;
/** Words before a bracket that call nothing. */
const syntaxWords =
  /^(select|from|join|lateral|on|using|where|having|by|as|in|and|or|not|exists|any|all|case|when|then|else|between|distinct|union|values|over|group|cast|coalesce|nullif|greatest|least|trim|numeric|decimal|varchar)$/;
const sizedTypes =
  /^(numeric|varchar|bpchar|bit|varbit|time|timetz|timestamp|timestamptz|interval|datetime|vector)$/;
/** What may follow SHOW, besides a setting's name. "Show me the orders" is not SQL. */
const shownWords =
  /^(binary|character|charset|collation|columns|create|databases|engine|errors|events|extended|fields|full|function|global|grants|index|indexes|keys|master|open|procedure|replica|schemas|session|slave|status|table|tables|time|transaction|triggers|variables|warnings)$/;
const describingPragma =
  /^pragma (table_list|(table_x?info|index_list|index_info|foreign_key_list) \( (\w+|''|"!\w+") \))$/;
const readingStatements = /^(SelectStmt|ExplainStmt)$/;
/** Begins each quoted name that the parser is given, so that none can pass for a function that is known. */
const quoteMark = "!";

const maxRemembered = 100;
const verdicts = new Map<string, boolean>();

/** True only if every statement parses, only selects, shows or explains, locks nothing, and calls only known functions. */
export function isReadOnlySql(sql: string): boolean {
  // The gate asks many times about one call.
  let verdict = verdicts.get(sql);
  if (verdict !== undefined) return verdict;
  const tokens = tokenize(sql);
  if (!tokens) return false;
  const statements = split(tokens);
  verdict =
    statements.length > 0 && !tokens.some(isWriting) && readsPastHashes(tokens) && statements.every(reads);
  if (verdicts.size === maxRemembered) verdicts.clear();
  verdicts.set(sql, verdict);
  return verdict;
}

function split(tokens: Token[]): Token[][] {
  const statements: Token[][] = [[]];
  for (const token of tokens) {
    if (is(token, ";")) statements.push([]);
    else statements.at(-1)!.push(token);
  }
  return statements.filter(({ length }) => length > 0);
}

function is(token: Token | undefined, text: string): boolean {
  return token?.text === text && token.kind !== "quoted";
}

function isName(token: Token | undefined): boolean {
  return token?.kind === "word" || token?.kind === "quoted";
}

function isDottedName(tokens: Token[]): boolean {
  return tokens.length % 2 === 1 && tokens.every((each, at) => (at % 2 ? is(each, ".") : isName(each)));
}

function isWriting(token: Token, at: number, tokens: Token[]): boolean {
  const text = toLowerCase(token.text);
  if (token.kind === "word" && writingWords.test(text) && !is(tokens[at - 1], ".")) return true;
  // MariaDB has `sequence.nextval`, and SQLite runs a pragma that is named as a table. Neither needs brackets.
  return isName(token) && (text === "nextval" || (text.startsWith("pragma_") && !changesNothing(text)));
}

/**
 * `#>` is a JSON operator to PostgreSQL and a comment to MySQL, which joins what came before it to the next line.
 * That must not make a call or a lock out of what PostgreSQL reads as something else.
 */
function readsPastHashes(tokens: Token[]): boolean {
  const first = tokens.findIndex(({ isAfterHash }) => isAfterHash);
  if (first < 0) return true;
  const seen = tokens.filter(({ isAfterHash }) => !isAfterHash);
  return seen.every((token, at) => {
    if (at < first) return true;
    if (is(token, "for") || is(token, "lock") || is(token, "share")) return false;
    const [before, name] = [seen[at - 2], seen[at - 1]];
    if (!is(token, "(") || !isName(name) || is(before, "as")) return true;
    if (name!.kind === "quoted" || is(before, ".")) return false;
    return changesNothing(name!.text) || syntaxWords.test(name!.text) || is(seen[at + 1], "where");
  });
}

function reads(statement: Token[]): boolean {
  const [first, ...rest] = statement;
  // With no bracket and no condition, neither evaluates anything.
  if (is(first, "show"))
    return (
      (isDottedName(rest) || shownWords.test(rest[0]?.text ?? "")) &&
      rest.every((each) => (each.kind !== "symbol" || is(each, ".")) && !is(each, "where"))
    );
  if (is(first, "describe") || is(first, "desc")) return isDottedName(rest);
  if (is(first, "pragma")) return describingPragma.test(statement.map(spell).join(" "));
  if (!["select", "with", "values", "table", "explain", "("].some((word) => is(first, word))) return false;
  const tree = parse(statement.map(spell).join(" ")) ?? parse(translate(statement));
  return tree !== undefined && treeReads(tree);
}

/** The parser gets no comment and no string's text, so it cannot split the text in a way of its own. */
function spell({ kind, text }: Token): string {
  if (kind === "quoted") return `"${quoteMark}${text}"`;
  return kind === "string" ? "''" : text;
}

/** Puts MySQL's and SQLite's everyday phrases into PostgreSQL's grammar. None takes away a call or a clause. */
function translate(statement: Token[]): string {
  return statement
    .map((token) => spell(token).replaceAll(" ", "\t"))
    .join(" ")
    .replace(/^explain (query plan|format = \w+) /, "explain ")
    .replace(/ limit ([\d?]+) , ([\d?]+)/g, " limit $2 offset $1")
    .replace(/ interval (?:- )?\d+ (?=(second|minute|hour|day|week|month|quarter|year)\b)\w+/g, " ''")
    .replace(/ (?:not )?(?:regexp|rlike|glob|div|separator) (?!\()/g, " || ")
    .replace(/(?<!\.) (user|current_user|current_date|current_time|current_timestamp) \( \)/g, " $1")
    .replace(/ (?:time|json_arrayagg|json_objectagg) \(/g, " concat (")
    .replace(/ (?:use|force|ignore) (?:index|key) \( [\w ,]+\)/g, "")
    .replace(/ as ''/g, " as label")
    .replace(/ with rollup\b/g, "")
    .replace(/ \?\d*(?= |$)| : \w+(?! \()\b/g, " ''");
}

function treeReads(tree: unknown): boolean {
  const nodes = nodesIn(tree);
  const all = (type: string): Node[] => nodes.map((node) => node[type]).filter(isObject);
  return nodes.every(nodeReads) && callsNoField(all("RangeFunction"), all("ColumnRef"));
}

/** Without recursion, since a long sum is a deep tree. */
function nodesIn(tree: unknown): Node[] {
  const parts = [tree];
  for (const part of parts)
    if (typeof part === "object" && part) for (const child of Object.values(part)) parts.push(child);
  return parts.filter(isObject);
}

function nodeReads(node: Node): boolean {
  if (node.intoClause ?? node.lockingClause) return false;
  if (Object.keys(node).some((key) => key.endsWith("Stmt") && !readingStatements.test(key))) return false;
  if (node.funcname) return changesNothing(builtIn(node.funcname));
  // To MySQL, the typed literal `name(1) 'text'` is a call with a label.
  if (node.typmods) return sizedTypes.test(builtIn(node.names));
  if (node.method) return /^(system|bernoulli)$/.test(builtIn(node.method));
  // `(value).name` calls the function `name`, if the value has no such field.
  if (node.indirection) return namesIn(node.indirection).every(isHarmlessField);
  const operator = node.useOp ?? node.operName ?? node.name;
  return !Array.isArray(operator) || builtIn(operator) !== "";
}

/** After `FROM unnest(…) AS x`, `x.name` likewise calls `name` on each value, and any function may take those. */
function callsNoField(ranges: Node[], references: Node[]): boolean {
  const columnsOf = new Map<string, string[][]>();
  for (const { functions, alias, coldeflist } of ranges) {
    const [{ List: list }] = functions as [{ List: { items: [{ FuncCall?: Node }] } }];
    const called = builtIn(list.items[0].FuncCall?.funcname);
    if (givesRows(called) || coldeflist) continue;
    const { aliasname: name = called, colnames } = (alias ?? {}) as {
      aliasname?: string;
      colnames?: unknown;
    };
    if (!name) return false;
    const known = columnsOf.get(keyOf(name)) ?? [];
    known.push(colnames ? namesIn(colnames) : [name]);
    columnsOf.set(keyOf(name), known);
  }
  return references.every(({ fields }) => {
    const [field = "", table] = namesIn(fields).reverse();
    const candidates = table === undefined ? [] : (columnsOf.get(keyOf(table)) ?? []);
    return isHarmlessField(field) || candidates.every((columns) => columns.includes(field));
  });
}

function isHarmlessField(name: string): boolean {
  return /^(key|value|ordinality)$/.test(name) || changesNothing(name);
}

/** The same for all spellings of a name, though PostgreSQL cuts a long one short. */
function keyOf(name: string): string {
  return toLowerCase(name.replace(quoteMark, "").slice(0, 15));
}

/** The name, unless it is in a schema where anybody could have defined it. Then "". */
function builtIn(qualified: unknown): string {
  const [name = "", ...schema] = namesIn(qualified).reverse();
  return schema.length === 0 || schema.join() === "pg_catalog" ? name : "";
}

function namesIn(list: unknown): string[] {
  return ((list ?? []) as { String?: { sval: string } }[]).flatMap((part) => part.String?.sval ?? []);
}
