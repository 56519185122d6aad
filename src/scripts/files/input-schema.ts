// `meta.input` goes to the model's API, which refuses a whole request over one malformed schema.
// So the keywords' values are checked here, and a slip costs only its own script.
import * as z from "zod";

const distinct = (list: unknown[]): boolean => new Set(list).size === list.length;
const part: z.ZodType = z.lazy(keywords);

function each(names: string, value: z.ZodType): Record<string, z.ZodType> {
  return Object.fromEntries(names.split(" ").map((name) => [name, value.optional()]));
}

function keywords(): z.ZodObject {
  const typeName = z.enum(["string", "number", "integer", "boolean", "null", "array", "object"]);
  return z.looseObject({
    ...each("type", z.union([typeName, z.array(typeName).min(1).refine(distinct)])),
    ...each("title description format pattern $ref", z.string()),
    ...each("minimum maximum exclusiveMinimum exclusiveMaximum multipleOf", z.number()),
    ...each("minLength maxLength minItems maxItems minProperties maxProperties", z.int().min(0)),
    ...each("uniqueItems deprecated", z.boolean()),
    ...each("enum examples", z.array(z.unknown())),
    ...each("required", z.array(z.string()).refine(distinct, "A name is listed twice")),
    ...each("items not if then else contains propertyNames", part),
    ...each("additionalProperties", z.union([z.boolean(), part])),
    ...each("anyOf oneOf allOf prefixItems", z.array(part).min(1)),
    ...each("properties patternProperties $defs", z.record(z.string(), part)),
  });
}

export const inputSchema = z.lazy(() =>
  keywords().extend({
    type: z.literal("object"),
    properties: z.record(z.string().regex(/^[\w.-]{1,64}$/), part).optional(),
    ...each("anyOf oneOf allOf", z.never("This may stand only inside a property")),
  }),
);
