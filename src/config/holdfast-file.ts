import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import {
  applyEdits,
  createScanner,
  findNodeAtLocation,
  modify,
  parse,
  parseTree,
  type Node,
} from "jsonc-parser";
import { UsageError } from "../core/errors";
import type { FileGlobs, NewWorker } from "../core/policy";
import { errorMessage, safeName } from "../core/text";
import type { Effect } from "../core/tool";
import { encodeLike } from "../system/encoding";
import { makePrivateFolder, readSmallFile } from "../system/files";
import { replaceFile } from "../system/replace-file";
import { inputsUsedBy, launchClause, type Clause, type ParsedConfigFile } from "./clauses";
import { compileAmount, compileCondition } from "./condition";
import { JsonFile } from "./json-file";
import { configSchema, defaultLimits, type Config, type ConfigLimits } from "./schema";
import { ledgerClause } from "./team-ledger";

/** Reads a `config.json`. Any fault is an error, since a misspelt key could hide a rule that denies. */
export function readHoldfastFile(file: string): ParsedConfigFile {
  const json = new JsonFile(file);
  const config = json.value === undefined ? undefined : json.check(configSchema, json.value);
  const clauses: Clause[] = [];

  for (const [worker, entry] of Object.entries(config?.workers ?? {})) {
    const { description, timeoutSeconds, exclusive, effects = {}, ...launch } = entry;
    const place = json.placeOf(["workers", worker]);
    clauses.push({ kind: "options", worker, value: { description, timeoutSeconds, exclusive }, place });
    if (Object.keys(launch).length > 0)
      clauses.push(launchClause({ worker, dialect: "holdfast", place }, launch, config?.inputs ?? []));
    for (const [glob, value] of Object.entries(effects)) {
      clauses.push({
        kind: "effect",
        worker,
        glob,
        value,
        place: json.placeOf(["workers", worker, "effects", glob]),
      });
    }
  }

  for (const [index, value] of (config?.rules ?? []).entries()) {
    if (value.budget && value.then !== "allow")
      json.report(["rules", index, "budget"], 'Only a rule with "then": "allow" can have a budget.');
    if (value.secondPerson && value.then !== "ask")
      json.report(
        ["rules", index, "secondPerson"],
        'Only a rule with "then": "ask" can have "secondPerson".',
      );
    try {
      if (value.budget?.of) compileAmount(value.budget.of);
    } catch (error) {
      json.report(["rules", index, "budget", "of"], `"of" is not a valid amount: ${errorMessage(error)}.`);
      continue;
    }
    try {
      if (value.when) compileCondition(value.when);
      clauses.push({ kind: "rule", value, place: json.placeOf(["rules", index]) });
    } catch (error) {
      json.report(["rules", index, "when"], `"when" is not a valid condition: ${errorMessage(error)}.`);
    }
  }

  if (config?.ledger) clauses.push(ledgerClause(config.ledger, json.placeOf(["ledger"])));
  for (const [list, globs] of Object.entries(config?.files ?? {}) as [keyof FileGlobs, string[]][]) {
    for (const [index, value] of globs.entries())
      clauses.push({ kind: "files", list, value, place: json.placeOf(["files", list, index]) });
  }
  for (const [index, value] of (config?.hosts ?? []).entries())
    clauses.push({ kind: "host", value, place: json.placeOf(["hosts", index]) });
  for (const [glob, value] of Object.entries(config?.prices ?? {}))
    clauses.push({ kind: "price", glob, value, place: json.placeOf(["prices", glob]) });
  if (config?.askForCommands)
    clauses.push({ kind: "ask-for-commands", value: true, place: json.placeOf(["askForCommands"]) });
  for (const name of Object.keys(defaultLimits) as (keyof ConfigLimits)[]) {
    const value = config?.[name];
    if (value !== undefined) clauses.push({ kind: "limit", name, value, place: json.placeOf([name]) });
  }
  return { clauses, problems: json.problems };
}

export function addWorkers(file: string, workers: NewWorker[]): void {
  editFile(file, (text) => workers.reduce(withWorker, text));
}

/** Returns the ids of the inputs that only this worker used, which go with it. */
export function removeWorker(file: string, worker: string): string[] {
  let unused: string[] = [];
  editFile(file, (text) => {
    const { workers = {}, inputs = [] } = (parse(text) ?? {}) as Config;
    const { [worker]: entry = {}, ...others } = workers;
    const shared = Object.values(others).flatMap((other) => inputsUsedBy(other, inputs));
    const own = inputsUsedBy(entry, inputs).filter((input) => !shared.includes(input));
    unused = own.map(({ id }) => id);
    return own.reduceRight(
      (edited, input) => withoutValue(edited, ["inputs", inputs.indexOf(input)]),
      withoutValue(text, ["workers", worker]),
    );
  });
  return unused;
}

export function setEffect(file: string, worker: string, tool: string, effect: Effect): void {
  const glob = tool.replace(/[*?[\]{}()!|+@\\]/g, "\\$&");
  editFile(file, (text) => withValue(text, ["workers", worker, "effects", glob], effect));
}

/** Comments, layout and encoding survive, and an edit that would leave the file unusable is not made. */
function editFile(file: string, change: (text: string) => string): void {
  const text = change(readSmallFile(file) ?? "{}\n");
  const [issue] = configSchema.safeParse(parse(text)).error?.issues ?? [];
  if (issue) throw new UsageError(`${issue.path.join(".")}: ${issue.message}.`);
  makePrivateFolder(dirname(file));
  const old = existsSync(file) ? readFileSync(file) : undefined;
  // The file is private, since imported workers bring their tokens along.
  replaceFile(old ? realpathSync(file) : file, encodeLike(old, text), { newMode: 0o600 });
}

function withWorker(text: string, { name, entry, inputs = [], denied = [] }: NewWorker): string {
  const { workers = {}, inputs: declared = [] } = (parse(text) ?? {}) as Config;
  const known = Object.hasOwn(workers, name) ? workers[name] : undefined;
  if (known?.command ?? known?.url) throw new UsageError(`There is already a worker "${name}".`);
  const reason = "It was turned off where this worker was imported from.";
  const rules = denied.map((glob) => ({ tool: `${safeName(name)}__${glob}`, then: "deny", reason }));
  const limited = rules.reduce((edited, rule) => withValue(edited, ["rules", -1], rule), text);
  return inputs
    .filter(({ id }) => !declared.some((other) => other.id === id))
    .reduce(
      (edited, input) => withValue(edited, ["inputs", -1], input),
      withValue(limited, ["workers", name], { ...entry, ...known }),
    );
}

function withValue(text: string, path: (string | number)[], value: unknown): string {
  return applyEdits(
    text,
    modify(text, path, value, { formattingOptions: { insertSpaces: true, tabSize: 2 } }),
  );
}

/** `modify` would also remove the comments between this value and its neighbour. */
function withoutValue(text: string, path: (string | number)[]): string {
  const root = parseTree(text);
  const value = root && findNodeAtLocation(root, path);
  if (!value) return text;
  const member = value.parent?.type === "property" ? value.parent : value;
  const siblings = member.parent?.children ?? [];
  const { offset } = member;
  const end = offset + member.length;
  const comma = commaAfter(text, member) ?? commaAfter(text, siblings[siblings.indexOf(member) - 1]);
  const start = text.slice(0, offset).trimEnd().length;
  // A comment that ends at the line break before it must not swallow what comes after it.
  const isEndOfLine = /^[ \t]*,?[ \t]*[\r\n]/.test(text.slice(end));
  const from = isEndOfLine || !/[\r\n]/.test(text.slice(start, offset)) ? start : offset;
  const edits = [{ offset: from, length: end - from, content: "" }];
  if (comma !== undefined) edits.push({ offset: comma, length: 1, content: "" });
  return applyEdits(text, edits);
}

function commaAfter(text: string, node: Node | undefined): number | undefined {
  if (!node) return undefined;
  const scanner = createScanner(text, true);
  scanner.setPosition(node.offset + node.length);
  scanner.scan();
  return text[scanner.getTokenOffset()] === "," ? scanner.getTokenOffset() : undefined;
}
