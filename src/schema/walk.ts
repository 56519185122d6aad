import { isObject } from "../core/json";
import { compilePattern } from "../core/pattern";
import type { JsonSchema } from "../core/tool";

/** The given schemas and all that they apply to the same value, through references and combinators. */
export function expand(schemas: unknown[], root: JsonSchema): JsonSchema[] {
  const found = new Set<JsonSchema>();
  const visit = (schema: unknown): void => {
    if (!isObject(schema) || found.has(schema)) return;
    found.add(schema);
    const { allOf, anyOf, oneOf, dependentSchemas } = schema;
    const dependents = isObject(dependentSchemas) && Object.values(dependentSchemas);
    for (const part of [target(schema, root), allOf, anyOf, oneOf, schema.then, schema.else, dependents])
      if (Array.isArray(part)) part.forEach(visit);
      else if (part) visit(part);
  };
  schemas.forEach(visit);
  return [...found];
}

export function declaredKeys(schemas: JsonSchema[]): string[] {
  return [
    ...new Set(schemas.flatMap(({ properties }) => (isObject(properties) ? Object.keys(properties) : []))),
  ];
}

export function isClosed(schemas: JsonSchema[]): boolean {
  return schemas.some((schema) => schema.additionalProperties === false);
}

/** An object that declares no key is free-form, unless it forbids others in so many words. */
export function takesAnyKey(schemas: JsonSchema[]): boolean {
  return (
    !isClosed(schemas) &&
    !schemas.some(({ properties }) => isObject(properties) && Object.keys(properties).length > 0)
  );
}

/** The schemas that describe this key: by name or pattern, else those that invite any key. */
export function schemasOfKey(schemas: JsonSchema[], key: string): unknown[] {
  const named: unknown[] = [];
  for (const { properties, patternProperties, required } of schemas) {
    if (isObject(properties) && Object.hasOwn(properties, key)) named.push(properties[key]);
    if (isObject(patternProperties))
      for (const [pattern, schema] of Object.entries(patternProperties))
        if (compilePattern(pattern)?.(key)) named.push(schema);
    if (Array.isArray(required) && required.includes(key)) named.push(undefined);
  }
  if (named.length > 0) return named;
  return schemas
    .flatMap((schema) => [schema.additionalProperties, schema.unevaluatedProperties])
    .filter(Boolean);
}

export function schemasOfItem(schemas: JsonSchema[], index: number): unknown[] {
  return schemas.map(({ prefixItems, items }): unknown => {
    if (Array.isArray(prefixItems) && index < prefixItems.length) return prefixItems[index];
    return Array.isArray(items) ? items[index] : items;
  });
}

/** Whether only an array or an object (or null) can fit, so that a string cannot have been meant. */
export function takesOnlyStructures(schema: unknown, root: JsonSchema, depth = 0): boolean {
  if (!isObject(schema) || depth > 16) return false;
  if (schema.type)
    return [schema.type].flat().every((type) => ["array", "object", "null"].includes(type as string));
  const fits = (part: unknown): boolean => takesOnlyStructures(part, root, depth + 1);
  const choices = schema.anyOf ?? schema.oneOf;
  return (
    (Array.isArray(choices) && choices.every(fits)) || [target(schema, root), schema.allOf].flat().some(fits)
  );
}

function target({ $ref }: JsonSchema, root: JsonSchema): unknown {
  return typeof $ref === "string" ? resolveReference($ref, root) : undefined;
}

/** What a `$ref` points to within its own document. Undefined if it leads nowhere, or to another document. */
export function resolveReference(reference: string, root: JsonSchema): unknown {
  if (!/^#(\/|$)/.test(reference)) return undefined;
  return pointerKeys(reference).reduce<unknown>((node, key) => (node as JsonSchema | undefined)?.[key], root);
}

export function pointerKeys(pointer: string): string[] {
  const keys = pointer.split("/").slice(1);
  return keys.map((key) => decoded(key).replaceAll("~1", "/").replaceAll("~0", "~"));
}

/** A generator may leave a `%` in a reference as it is. */
function decoded(key: string): string {
  try {
    return decodeURIComponent(key);
  } catch {
    return key;
  }
}
