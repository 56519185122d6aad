import * as z from "zod";
import { textResult, type CallContext, type JsonSchema, type Tool, type ToolResult } from "./tool";

interface BuiltIn<Schema extends z.ZodLazy<z.ZodObject>> extends Omit<Tool, "inputSchema" | "run"> {
  /** Lazy, since building every tool's would slow start-up. */
  schema: Schema;
  /** Returned text is a `done` result. A thrown error is a `failed` one. */
  run(args: z.output<Schema>, context: CallContext): string | ToolResult | Promise<string | ToolResult>;
}

export function defineTool<Schema extends z.ZodLazy<z.ZodObject>>(builtIn: BuiltIn<Schema>): Tool {
  const { schema, ...declared } = builtIn;
  let inputSchema: JsonSchema | undefined;
  return {
    ...declared,
    // Made on first use, which keeps it out of start-up.
    get inputSchema() {
      return (inputSchema ??= toJsonSchema(schema.unwrap()));
    },
    async run(args, context) {
      const result = await builtIn.run(schema.parse(args), context);
      return typeof result === "string" ? textResult("done", result) : result;
    },
  };
}

function toJsonSchema(schema: z.ZodObject): JsonSchema {
  const { $schema: _dialect, ...rest } = z.toJSONSchema(schema);
  return rest;
}
