import { Validator, type OutputUnit } from "@cfworker/json-schema";
import { isObject } from "../core/json";
import type { JsonSchema } from "../core/tool";
import { compilePattern, pointerKeys, target } from "./schema-walk";

/** These only say that something below them is wrong, and that fault is listed too. */
const summaries = new Set([
  "$ref",
  "additionalProperties",
  "allOf",
  "if",
  "items",
  "patternProperties",
  "prefixItems",
  "properties",
  "unevaluatedProperties",
]);

const validators = new WeakMap<JsonSchema, Validator>();

/** Every way in which the value breaks the schema, as sentences. A schema too broken to use finds none. */
export function schemaFaults(schema: JsonSchema, value: unknown): string[] {
  let errors: OutputUnit[];
  try {
    errors = validatorFor(schema).validate(value).errors;
  } catch {
    return [];
  }
  const specific = errors.filter(({ keyword }) => !summaries.has(keyword));
  // The validator also calls a declared property undeclared when its value is wrong.
  const isEcho = (error: OutputUnit): boolean =>
    error.keyword === "false" &&
    specific.some((other) => other.keyword !== "false" && isWithin(other, error.instanceLocation));
  return [...new Set(specific.filter((error) => !isEcho(error)).map((error) => describe(error, schema)))];
}

function isWithin({ instanceLocation }: OutputUnit, location: string): boolean {
  return instanceLocation === location || instanceLocation.startsWith(`${location}/`);
}

function validatorFor(schema: JsonSchema): Validator {
  let validator = validators.get(schema);
  if (!validator) {
    const draft = String(schema.$schema).includes("draft-04") ? "4" : "2020-12";
    validator = new Validator(JSON.parse(JSON.stringify(schema), tolerate) as JsonSchema, draft, false);
    validators.set(schema, validator);
  }
  return validator;
}

/** Mends the slips that would make the validator throw, so that one of them does not turn off every check. */
function tolerate(key: string, value: unknown): unknown {
  if (key === "pattern" && typeof value === "string") return compilePattern(value) && value;
  if (key === "required" && (value === null || typeof value === "boolean")) return undefined;
  if (isObject(value) && value.nullable === true && typeof value.type === "string") {
    return { ...value, type: [value.type, "null"] };
  }
  return value;
}

function describe(
  { keyword, keywordLocation, instanceLocation, error }: OutputUnit,
  schema: JsonSchema,
): string {
  const path = pointerKeys(instanceLocation).join(".");
  const subject = path ? `"${path}"` : "The input";
  const [first, second] = error.match(/(?<=")[^" ]*(?=")/g) ?? [];
  if (keyword === "false") return `${subject} is not accepted.`;
  if (keyword === "required") return `"${path ? `${path}.` : ""}${error.split('"')[1]}" is missing.`;
  if (keyword === "type" && second) return `${subject} has type ${first}, not ${expectedTypes(error)}.`;
  if (keyword === "pattern")
    return `${subject} does not match the pattern ${patternAt(keywordLocation, schema)}`;
  return `${subject}: ${error.replace(/^Instance /, "")}`;
}

function expectedTypes(error: string): string {
  return error.replace(/^.*Expected "|"\.$/g, "").replaceAll('", "', " or ");
}

function patternAt(location: string, root: JsonSchema): string {
  const step = (node: unknown, key: string): unknown =>
    key === "$ref" && isObject(node) ? target(node, root) : (node as JsonSchema | undefined)?.[key];
  const pattern = pointerKeys(location).reduce(step, root);
  return typeof pattern === "string" ? pattern : "in its schema.";
}
