import { UsageError } from "./errors";
import { errorMessage } from "./text";
import type { Args } from "./tool";

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A string has quotes only where it could be taken for another value, or its ends could be missed. */
export function quoteIfUnclear(text: string): string {
  const isPlain = text !== "" && text === text.trim() && parseOrNothing(text) === undefined;
  return isPlain ? text : `"${text}"`;
}

/** Undefined when the text is not JSON. */
export function parseOrNothing(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

const stringOrNumber = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Parsing rounds a long id into a different one without a word, so such text must be refused. `among` limits the search. */
export function findInexactNumber(json: string, among?: Set<number>): string | undefined {
  for (const [token] of json.matchAll(stringOrNumber)) {
    if (token.startsWith('"')) continue;
    const value = Number(token);
    if (among?.has(value) === false) continue;
    const isLong = /^-?\d{16,}(\.\d*)?$/.test(token);
    if (!Number.isFinite(value) || (isLong && String(value) !== token.replace(/\.0*$/, ""))) {
      return `The number ${token} cannot be passed on exactly. Give it as a string if the tool accepts one.`;
    }
  }
  return undefined;
}

/** Reads arguments that a person typed. Throws a `UsageError` that says what is wrong with them. */
export function parseArgs(json: string): Args {
  let args: unknown;
  try {
    args = JSON.parse(json.trim() || "{}");
  } catch (error) {
    throw new UsageError(`The arguments are not valid JSON: ${errorMessage(error)}`);
  }
  if (!isObject(args)) throw new UsageError('The arguments must be a JSON object, such as {"id": 7}.');
  const fault = findInexactNumber(json) ?? findTooDeep(args);
  if (fault) throw new UsageError(fault);
  return args;
}

/** Reads a model's structured answer. One that was not constrained often comes in a code fence. */
export function parseAnswer(text: string): unknown {
  const json = text.trim().replace(/^```(?:json)?\n(.*)```$/s, "$1");
  const answer: unknown = JSON.parse(json);
  const fault = findInexactNumber(json);
  if (fault) throw new Error(fault);
  return answer;
}

/** Every string in a JSON value, keys included. */
export function stringsIn(value: unknown): string[] {
  const strings: string[] = [];
  mapStrings(value, (text) => {
    strings.push(text);
    return text;
  });
  return strings;
}

/** A JSON value with each string changed, keys included. What does not change stays the same object. */
export function mapStrings<Value>(value: Value, change: (text: string) => string): Value {
  if (typeof value === "string") return change(value) as Value;
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) {
    const items = value.map((item: unknown) => mapStrings(item, change));
    return items.some((item, at) => !Object.is(item, value[at])) ? (items as Value) : value;
  }
  // Every event passes through here, and few change, so nothing is copied until something does.
  let members: [string, unknown][] | undefined;
  Object.keys(value).forEach((key, at) => {
    const member = (value as Args)[key];
    const newKey = change(key);
    const newMember = mapStrings(member, change);
    if (newKey !== key || !Object.is(newMember, member))
      (members ??= Object.entries(value))[at] = [newKey, newMember];
  });
  return members ? (Object.fromEntries(members) as Value) : value;
}

/** Far deeper, writing a value as JSON overflows the stack. */
export const maxDepth = 500;

/** A sentence that starts with `subject`, if the value is past the limit. */
export function findTooDeep(value: unknown, subject = "An argument"): string | undefined {
  return isNestedDeeper(value, maxDepth) ? `${subject} is nested more than ${maxDepth} deep.` : undefined;
}

function isNestedDeeper(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth === 0 || Object.values(value).some((member) => isNestedDeeper(member, depth - 1));
}
