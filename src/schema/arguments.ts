import { findInexactNumber, findTooDeep, isObject, parseOrNothing } from "../core/json";
import { count, errorMessage, shorten } from "../core/text";
import type { Args, JsonSchema } from "../core/tool";
import { schemaFaults } from "./validate";
import {
  declaredKeys,
  expand,
  isClosed,
  schemasOfItem,
  schemasOfKey,
  takesAnyKey,
  takesOnlyStructures,
} from "./walk";

const maxFaultsNamed = 30;

export type CheckedArguments = { args: Args; dropped: string[] } | { fault: string };

/**
 * Undeclared keys are faults, since a made-up `dry_run` must not pass for a real one.
 * With `mayDrop` they are left out instead, unless the schema forbids them in so many words.
 */
export function checkArguments(schema: JsonSchema, proposed: Args, mayDrop: boolean): CheckedArguments {
  const dropped: string[] = [];
  const undeclared: string[] = [];

  function tidy(given: unknown, parts: unknown[], path: string): unknown {
    const isEncoded =
      typeof given === "string" && parts.some(Boolean) && parts.filter(Boolean).every(isStructure);
    const value = isEncoded ? parseStructure(given) : given;
    if (typeof value !== "object") return value;
    const schemas = expand(parts, schema);
    if (schemas.length === 0) return value;
    if (Array.isArray(value)) {
      return value.map((item, index) => tidy(item, schemasOfItem(schemas, index), `${path}${index}.`));
    }
    return isObject(value) ? tidyObject(value, schemas, path) : value;
  }

  function tidyObject(value: Args, schemas: JsonSchema[], path: string): Args {
    const isOpen = takesAnyKey(schemas);
    const kept: [string, unknown][] = [];
    for (const [key, member] of Object.entries(value)) {
      const parts = schemasOfKey(schemas, key);
      if (parts.length > 0 || isOpen) kept.push([key, tidy(member, parts, `${path}${key}.`)]);
      else (mayDrop && !isClosed(schemas) ? dropped : undeclared).push(`${path}${key}`);
    }
    return Object.fromEntries(kept);
  }

  function isStructure(part: unknown): boolean {
    return takesOnlyStructures(part, schema);
  }

  let args: Args;
  try {
    args = tidy(proposed, [schema], "") as Args;
  } catch (error) {
    return { fault: `The arguments could not be checked against the schema: ${errorMessage(error)}` };
  }
  const tooDeep = findTooDeep(args);
  if (tooDeep) return { fault: tooDeep };
  const faults = [...schemaFaults(schema, args), ...undeclared.map((key) => `"${key}" is not accepted.`)];
  return faults.length > 0 ? { fault: explain(faults, schema) } : { args, dropped };
}

function parseStructure(text: string): unknown {
  const value = parseOrNothing(text);
  return typeof value === "object" && value !== null && !findInexactNumber(text) ? value : text;
}

function explain(faults: string[], root: JsonSchema): string {
  const named = faults.slice(0, maxFaultsNamed).map((fault) => `- ${shorten(fault, 500)}`);
  const more = faults.length - named.length;
  if (more > 0) named.push(`- And ${count(more, "more fault")}.`);
  return ["The arguments do not fit the tool's schema:", ...named, `Accepted: ${signature(root)}.`].join(
    "\n",
  );
}

function signature(root: JsonSchema): string {
  const schemas = expand([root], root);
  const required = [root.required].flat();
  const parameters = declaredKeys(schemas).map((key) => {
    const types = expand(schemasOfKey(schemas, key), root).flatMap(
      ({ type }) => (type as string | string[] | undefined) ?? [],
    );
    const type = [...new Set(types)].join(" or ") || "any";
    return `${key} (${type}${required.includes(key) ? ", required" : ""})`;
  });
  return parameters.join(", ") || "no arguments";
}
