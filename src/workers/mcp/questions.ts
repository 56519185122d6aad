import type { ElicitRequestFormParams } from "@modelcontextprotocol/sdk/types.js";
import { isObject } from "../../core/json";
import type { JsonSchema } from "../../core/tool";
import type { QuestionField } from "../../core/worker";

const limits = ["minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "format"];

/** The SDK has already checked that the schema is a flat form. */
export function fieldsOf({
  properties,
  required = [],
}: ElicitRequestFormParams["requestedSchema"]): QuestionField[] {
  return Object.entries(properties).map(([name, field]) => ({
    name,
    label: field.title ?? name,
    description: field.description,
    required: required.includes(name),
    type: field.type,
    options: optionsOf("items" in field ? field.items : field),
    default: field.default,
    ...Object.fromEntries(Object.entries(field).filter(([keyword]) => limits.includes(keyword))),
  }));
}

/** MCP has had three ways to write a choice. */
function optionsOf({ enum: values, enumNames, oneOf, anyOf }: JsonSchema): QuestionField["options"] {
  const titled = oneOf ?? anyOf;
  if (Array.isArray(titled)) {
    return titled
      .filter(isObject)
      .map((option) => ({ value: String(option.const), label: String(option.title) }));
  }
  const labels = enumNames as string[] | undefined;
  return (values as string[] | undefined)?.map((value, at) => ({ value, label: labels?.[at] ?? value }));
}
