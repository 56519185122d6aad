import { isObject } from "../../core/json";
import type { JsonSchema } from "../../core/tool";

const typeNames = ["object", "array", "string", "number", "integer", "boolean", "null"];
const typeSynonyms = new Map(
  Object.entries({
    int: "integer",
    float: "number",
    bool: "boolean",
    str: "string",
    dict: "object",
    list: "array",
  }),
);

const isText = (value: unknown): value is string => typeof value === "string";
const isFlag = (value: unknown): boolean => typeof value === "boolean";
const isCount = (value: unknown): boolean => Number.isSafeInteger(value) && Number(value) >= 0;

const checks: [keywords: string, isValid: (value: unknown) => boolean][] = [
  ["title description format contentEncoding contentMediaType", isText],
  ["uniqueItems deprecated readOnly writeOnly", isFlag],
  ["minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties", isCount],
  ["minimum maximum exclusiveMinimum exclusiveMaximum", Number.isFinite],
  ["multipleOf", (value) => typeof value === "number" && value > 0],
  ["enum examples", (value) => Array.isArray(value) && value.length > 0],
  ["const default", () => true],
  ["pattern", isPattern],
];
const checkOf = new Map(
  checks.flatMap(([names, check]) => names.split(" ").map((name) => [name, check] as const)),
);

/** Whether this is a draft 2020-12 keyword that holds no schema, with a value that the draft allows. */
export function isPlainKeyword(keyword: string, value: unknown): boolean {
  return checkOf.get(keyword)?.(value) ?? false;
}

export function isPattern(value: unknown): boolean {
  try {
    return isText(value) && Boolean(new RegExp(value));
  } catch {
    return false;
  }
}

/** Restates one level of a schema from an older draft, or from OpenAPI, in the words of draft 2020-12. */
export function modernise(schema: JsonSchema): JsonSchema {
  const modern: JsonSchema = { ...schema, type: typeOf(schema), required: requiredOf(schema) };
  if (Array.isArray(schema.items))
    Object.assign(modern, { prefixItems: schema.items, items: schema.additionalItems });
  if (schema.exclusiveMinimum === true)
    Object.assign(modern, { exclusiveMinimum: schema.minimum, minimum: undefined });
  if (schema.exclusiveMaximum === true)
    Object.assign(modern, { exclusiveMaximum: schema.maximum, maximum: undefined });
  return modern;
}

function typeOf({ type, nullable }: JsonSchema): string | string[] | undefined {
  const given = [type].flat().map((name) => (isText(name) ? name.toLowerCase() : ""));
  const names = given.map((name) => typeSynonyms.get(name) ?? name);
  if (names.length === 0 || !names.every((name) => typeNames.includes(name))) return undefined;
  const types = [...new Set(nullable === true ? [...names, "null"] : names)];
  return types.length === 1 ? types[0] : types;
}

function requiredOf({ required, properties }: JsonSchema): string[] | undefined {
  const members = Object.entries(isObject(properties) ? properties : {});
  const marked = members
    .filter(([, member]) => isObject(member) && member.required === true)
    .map(([key]) => key);
  const keys = new Set([...(Array.isArray(required) ? required.filter(isText) : []), ...marked]);
  return keys.size > 0 ? [...keys] : undefined;
}

/** The next three read schemas that have been cleaned, and so have the shapes that the draft gives them. */
export function propertiesOf(schema: JsonSchema): Record<string, unknown> {
  return (schema.properties ?? {}) as Record<string, unknown>;
}

export function requiredKeys(schema: JsonSchema): string[] {
  return (schema.required ?? []) as string[];
}

export function branchesOf(schema: JsonSchema, keyword: string): JsonSchema[] {
  return [schema[keyword]].flat().filter(isObject);
}
