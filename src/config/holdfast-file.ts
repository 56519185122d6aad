import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { applyEdits, modify, parse } from "jsonc-parser";
import { UsageError } from "../core/errors";
import type { FileGlobs, NewWorker } from "../core/policy";
import { errorMessage, safeName } from "../core/text";
import type { Effect } from "../core/tool";
import { encodeLike } from "../system/encoding";
import { makePrivateFolder, readSmallFile } from "../system/files";
import { replaceFile } from "../system/replace-file";
import { launchClause, type Clause, type ParsedConfigFile } from "./clauses";
import { compileAmount, compileCondition } from "./condition";
import { JsonFile } from "./json-file";
import { configSchema, defaultLimits, type Config, type ConfigLimits } from "./schema";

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
