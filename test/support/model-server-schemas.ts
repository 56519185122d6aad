// What the API refuses in tool schemas and output schemas.
import { Ajv2020 } from "ajv/dist/2020.js";
import { refuseIf, type Prompt } from "./model-server-request";

type Schema = Record<string, any>;

const ajv = new Ajv2020({ validateFormats: false });

const unsupportedWhenStrict = [
  "oneOf",
  "not",
  "minimum",
  "maximum",
  "exclusiveMinimum",
  "exclusiveMaximum",
  "multipleOf",
  "minLength",
  "maxLength",
  "maxItems",
  "uniqueItems",
  "contains",
  "minContains",
  "maxContains",
];

export function checkSchemas({ tools, output_config }: Prompt): void {
  for (const { name, input_schema } of tools) checkInputSchema(input_schema, `${name}.input_schema`);

  const strictTools = tools.filter((tool) => tool.strict);
  refuseIf(strictTools.length > 20, "at most 20 strict tools");
  const strict: Schema[] = strictTools.map((tool) => tool.input_schema);
  if (output_config?.format) strict.push(output_config.format.schema);
  strict.forEach(checkStrictSchema);

  const parameters = strict.flatMap(allSchemasIn).flatMap(({ properties = {}, required = [] }) =>
    Object.entries<Schema>(properties).map(([key, schema]) => ({
      optional: !required.includes(key),
      union: "anyOf" in Object(schema) || Array.isArray(schema.type),
    })),
  );
  refuseIf(
    parameters.filter(({ optional }) => optional).length > 24,
    "at most 24 optional strict parameters",
  );
  refuseIf(parameters.filter(({ union }) => union).length > 16, "at most 16 union strict parameters");
}

function checkDraft(schema: Schema, where: string): void {
  // The API applies this draft whatever `$schema` says.
  const valid = ajv.validate("https://json-schema.org/draft/2020-12/schema", schema);
  refuseIf(!valid, `${where} must match JSON Schema draft 2020-12: ${ajv.errorsText()}`);
}

function checkInputSchema(schema: Schema, where: string): void {
  checkDraft(schema, where);
  refuseIf(schema.type !== "object", `${where} must have type "object"`);
  refuseIf(schema.oneOf ?? schema.anyOf ?? schema.allOf, `${where} has oneOf, anyOf or allOf at its root`);
  for (const key of Object.keys(schema.properties ?? {})) {
    refuseIf(!/^[\w.-]{1,64}$/.test(key), `${where} has an invalid property key: ${key}`);
  }
}

function checkStrictSchema(root: Schema): void {
  checkDraft(root, "a strict schema");
  const refuseUse = (used: unknown, what: string) => refuseIf(used, `a strict schema cannot use ${what}`);
  for (const schema of allSchemasIn(root)) {
    const isObject = [schema.type].flat().includes("object");
    refuseUse(
      isObject && schema.additionalProperties !== false,
      "an object without additionalProperties: false",
    );
    for (const keyword of unsupportedWhenStrict) refuseUse(keyword in schema, keyword);
    refuseUse(schema.minItems > 1, "minItems above 1");
    refuseUse(schema.anyOf && (schema.type ?? schema.properties), "anyOf beside type or properties");
    refuseUse(schema.$ref && !schema.$ref.startsWith("#"), "an external $ref");
    refuseUse(hasComplexPattern(schema.pattern ?? ""), "lookaround, backreferences or word boundaries");
  }
  refuseUse(isRecursive(root, root, []), "recursion");
}

function hasComplexPattern(pattern: string): boolean {
  // Escapes are consumed in pairs, so an escaped backslash or bracket is not mistaken for syntax.
  const tokens = pattern.match(/\\.|\(\?<?[=!]/g) ?? [];
  return tokens.some((token) => /^\(|^\\[1-9bBk]/.test(token));
}

function isRecursive(schema: Schema, root: Schema, path: Schema[]): boolean {
  if (path.includes(schema)) return true;
  const next = childrenOf(schema);
  if (schema.$ref) {
    const steps: string[] = schema.$ref.split("/").slice(1);
    const target = steps.reduce((node, step) => node?.[step], root);
    refuseIf(!target, `a strict schema has a dangling $ref: ${schema.$ref}`);
    next.push(target);
  }
  return next.some((child) => isRecursive(child, root, [...path, schema]));
}

function childrenOf(schema: Schema): Schema[] {
  const named = [schema.properties, schema.$defs, schema.definitions].flatMap((map) =>
    Object.values(map ?? {}),
  );
  const listed = [schema.items, schema.prefixItems, schema.anyOf, schema.allOf].flat();
  return [...named, ...listed].filter((child) => typeof child === "object");
}

function allSchemasIn(schema: Schema): Schema[] {
  return [schema, ...childrenOf(schema).flatMap(allSchemasIn)];
}
