import { unescape } from "node:querystring";
import { isObject } from "../../core/json";
import { shorten } from "../../core/text";
import type { JsonSchema } from "../../core/tool";
import type { Aliases } from "./aliases";
import { isPattern, isPlainKeyword, modernise, propertiesOf, requiredKeys } from "./keywords";

const holdsOne = new Set(
  "items contains additionalProperties unevaluatedProperties unevaluatedItems propertyNames not if then else".split(
    " ",
  ),
);
const holdsList = new Set(["allOf", "anyOf", "oneOf", "prefixItems"]);
/** Inlining can grow a schema exponentially, so references are followed less deeply until it fits. */
const referenceDepths = [12, 6, 3, 2, 1];
const maxNodes = 2000;
const maxNesting = 40;
const timesInItself = 2;

class TooLarge extends Error {}

/** A draft 2020-12 schema with no references, no unknown keywords and no property name that the API refuses. */
export function cleanSchema(root: JsonSchema, aliases: Aliases): JsonSchema {
  for (const depth of referenceDepths) {
    try {
      return cleanTo(depth, root, aliases);
    } catch (error) {
      if (!(error instanceof TooLarge)) throw error;
    }
  }
  throw new Error("Its input schema is too large.");
}

function cleanTo(referenceDepth: number, root: JsonSchema, aliases: Aliases): JsonSchema {
  let nodes = 0;

  function clean(given: unknown, followed: unknown[], nesting: number): JsonSchema {
    if (++nodes > maxNodes) throw new TooLarge();
    // Some servers write a type's name where its schema belongs.
    const schema = typeof given === "string" ? { type: given } : given;
    if (!isObject(schema) || nesting > maxNesting) return {};
    const child = (part: unknown): unknown =>
      typeof part === "boolean" ? part : clean(part, followed, nesting + 1);
    const entries = Object.entries(modernise(schema)).map(([key, value]) => [
      key,
      cleanKeyword(key, value, child),
    ]);
    const own = Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as JsonSchema;
    if (typeof schema.$ref !== "string") return own;

    const target = resolve(schema.$ref, root);
    const isCutOff =
      followed.length >= referenceDepth || followed.filter((each) => each === target).length >= timesInItself;
    const outline = isObject(target) ? { type: target.type, description: target.description } : {};
    return overlay(clean(isCutOff ? outline : target, [...followed, target], nesting), own);
  }

  function cleanKeyword(keyword: string, value: unknown, child: (part: unknown) => unknown): unknown {
    if (keyword === "type" || isPlainKeyword(keyword, value)) return value;
    if (keyword === "required") return (value as string[] | undefined)?.map((key) => aliases.for(key));
    if (holdsOne.has(keyword))
      return isObject(value) || typeof value === "boolean" ? child(value) : undefined;
    if (holdsList.has(keyword))
      return Array.isArray(value) && value.length > 0 ? value.map(child) : undefined;
    if (!isObject(value)) return undefined;
    const members = Object.entries(value);
    if (keyword === "properties")
      return Object.fromEntries(members.map(([key, part]) => [aliases.for(key), child(part)]));
    if (keyword !== "patternProperties") return undefined;
    return Object.fromEntries(
      members.filter(([key]) => isPattern(key)).map(([key, part]) => [key, child(part)]),
    );
  }

  return clean(root, [], 0);
}

function overlay(target: JsonSchema, own: JsonSchema): JsonSchema {
  const merged = { ...target, ...own };
  if (target.properties) merged.properties = { ...propertiesOf(target), ...propertiesOf(own) };
  if (target.required) merged.required = [...new Set([...requiredKeys(target), ...requiredKeys(own)])];
  return merged;
}

function resolve(reference: string, root: JsonSchema): unknown {
  const [base, ...steps] = reference.split("/");
  const target = steps
    .map((step) => unescape(step).replaceAll("~1", "/").replaceAll("~0", "~"))
    .reduce<unknown>((node, key) => (node as JsonSchema | undefined)?.[key], base === "#" ? root : undefined);
  if (isObject(target) || typeof target === "boolean") return target;
  throw new Error(`Its input schema refers to ${shorten(reference, 200)}, which it does not contain.`);
}
