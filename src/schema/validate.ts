import {
  dereference,
  format,
  schemaMapKeyword,
  validate,
  type OutputUnit,
  type Schema,
} from "@cfworker/json-schema";
import { isObject } from "../core/json";
import { memoize } from "../core/memoize";
import { compilePattern } from "../core/pattern";
import { errorMessage } from "../core/text";
import type { JsonSchema } from "../core/tool";
import { pointerKeys } from "./walk";

/** These only say that something below them is wrong, and that fault is listed too. */
const summaries = new Set([
  "$ref",
  "additionalProperties",
  "allOf",
  "if",
  "items",
  "prefixItems",
  "properties",
  "unevaluatedProperties",
]);

const constraints = /^(type|required|enum|items|pattern|format|not|\w+Of|(min|max)\w+|\w*[pP]roperties)$/;

// The validator would match a schema's patterns with JavaScript's own engine, and has no option for
// another. So they are restated as formats, whose names start with this.
const prefix = "pattern ";

// The validator's own check backtracks exponentially, and refuses every host of a private network.
// Its other formats take linear time.
format.url = (text) => /^(https?|ftp):\/\/[^\s/?#]{1,1000}([/?#]\S*)?$/i.test(text) && URL.canParse(text);

/** Every way in which the value breaks the schema, as sentences. */
export function schemaFaults(schema: JsonSchema, value: unknown): string[] {
  let errors: OutputUnit[];
  try {
    errors = checkFor(schema)(value);
  } catch (error) {
    return [`The input could not be checked against the schema: ${errorMessage(error)}`];
  }
  if (errors.length === 0) return [];
  const specific = errors.filter(({ keyword }) => !summaries.has(keyword));
  // The validator also calls a declared property undeclared when its value is wrong.
  const isEcho = (error: OutputUnit): boolean =>
    error.keyword === "false" &&
    specific.some((other) => other.keyword !== "false" && isWithin(other, error.instanceLocation));
  return [...new Set(specific.filter((error) => !isEcho(error)).map(describe))];
}

function isWithin({ instanceLocation }: OutputUnit, location: string): boolean {
  return instanceLocation === location || instanceLocation.startsWith(`${location}/`);
}

const checkFor = memoize((original: JsonSchema) => {
  const draft = String(original.$schema).includes("draft-04") ? "4" : "2020-12";
  const ids = new Set<unknown>();
  // Generators repeat an `$id`, which the validator refuses.
  const isRepeatedId = (key: string, value: unknown): boolean =>
    key === "$id" && ids.size === ids.add(value).size;
  const mend = (key: string, value: unknown): unknown =>
    isRepeatedId(key, value) ? undefined : tolerate(key, value);
  const schema = JSON.parse(JSON.stringify(original), mend) as Schema;
  // A reference that leads nowhere demands nothing.
  const lookup = new Proxy(dereference(schema), { get: (schemas, uri: string) => schemas[uri] ?? true });
  const prepareFor = takeOverPatterns(schema);
  return (value: unknown): OutputUnit[] => {
    prepareFor(value);
    return validate(value, schema, draft, lookup, false).errors;
  };
});

/** Mends the slips that would make the validator throw, so that the rest of the schema is still checked. */
function tolerate(key: string, value: unknown): unknown {
  if (value === null && constraints.test(key)) return undefined;
  if (key === "required" && typeof value === "boolean") return undefined;
  if (!isObject(value)) return value;
  return value.nullable === true && typeof value.type === "string"
    ? { ...value, type: [value.type, "null"] }
    : value;
}

function describe({ keyword, instanceLocation, error }: OutputUnit): string {
  const path = pointerKeys(instanceLocation).join(".");
  const subject = path ? `"${path}"` : "The input";
  const [first, second] = error.match(/(?<=")[^" ]*(?=")/g) ?? [];
  if (keyword === "false") return `${subject} is not accepted.`;
  if (keyword === "required") return `"${path ? `${path}.` : ""}${error.split('"')[1]}" is missing.`;
  if (keyword === "type" && second) return `${subject} has type ${first}, not ${expectedTypes(error)}.`;
  const pattern = keyword === "format" && patternInFormat(error);
  if (pattern) return `${subject} does not match the pattern ${pattern}`;
  return `${subject}: ${error.replace(/^Instance /, "")}`;
}

function expectedTypes(error: string): string {
  return error.replace(/^.*Expected "|"\.$/g, "").replaceAll('", "', " or ");
}

/**
 * Changes a schema, whose references have been resolved, so that it holds no pattern. The result must
 * be called with each value before that is validated. A pattern that does not compile demands nothing.
 */
function takeOverPatterns(schema: Schema): (value: unknown) => void {
  const parts = partsOf(schema);
  parts.filter((part) => "pattern" in part).forEach(patternToFormat);
  const namers = parts.filter((part) => "patternProperties" in part).map(patternsToNames);
  return (value) => {
    if (namers.length === 0) return;
    const keys = [...new Set(keysIn(value))];
    for (const name of namers) name(keys);
  };
}

/** The pattern that a fault of the keyword `format` is really about, if it is about one. */
function patternInFormat(error: string): string | undefined {
  const name = error.slice(error.indexOf('"') + 1, error.lastIndexOf('"'));
  return name.startsWith(prefix) ? name.slice(prefix.length) : undefined;
}

function patternToFormat(part: Schema): void {
  const { pattern } = part;
  delete part.pattern;
  if (typeof pattern !== "string") return;
  format[`${prefix}${pattern}`] = (text) => compilePattern(pattern)?.(text) ?? true;
  part.allOf = [part.allOf ?? [], { format: `${prefix}${pattern}` }].flat();
}

/** The result declares, by name, those of the keys that fit a pattern. */
function patternsToNames(part: Schema): (keys: string[]) => void {
  const patterns = Object.entries(part.patternProperties ?? {});
  const declared = Object.entries(part.properties ?? {});
  delete part.patternProperties;
  return (keys) => {
    const properties = new Map(declared);
    for (const [pattern, schema] of patterns) {
      for (const key of keys.filter((each) => compilePattern(pattern)?.(each)))
        properties.set(key, { allOf: [properties.get(key) ?? true, schema] as Schema[] });
    }
    part.properties = Object.fromEntries(properties);
  };
}

/** A reference can lead anywhere, so all but a schema's data is searched. */
function partsOf(part: unknown): Schema[] {
  if (Array.isArray(part)) return part.flatMap(partsOf);
  if (!isObject(part)) return [];
  const below = Object.entries(part).flatMap(([key, value]) => {
    if (["const", "enum", "dependentRequired"].includes(key)) return [];
    const isMap = isObject(value) && (schemaMapKeyword[key] === true || key === "dependencies");
    return partsOf(isMap ? Object.values(value) : value);
  });
  return [part, ...below];
}

function keysIn(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(keysIn);
  return isObject(value) ? [...Object.keys(value), ...Object.values(value).flatMap(keysIn)] : [];
}
