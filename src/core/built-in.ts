import * as z from "zod";
import { textResult, type CallContext, type Tool, type ToolResult } from "./tool";

interface BuiltIn<Schema extends z.ZodObject> extends Omit<Tool, "inputSchema" | "run"> {
  schema: Schema;
  /** Returned text is a `done` result. A thrown error is a `failed` one. */
  run(args: z.output<Schema>, context: CallContext): string | ToolResult | Promise<string | ToolResult>;
}

export function defineTool<Schema extends z.ZodObject>(builtIn: BuiltIn<Schema>): Tool {
  const { schema, ...declared } = builtIn;
  const { $schema: _dialect, ...inputSchema } = z.toJSONSchema(schema);
  return {
    ...declared,
    inputSchema,
    async run(args, context) {
      const result = await builtIn.run(schema.parse(args), context);
      return typeof result === "string" ? textResult("done", result) : result;
    },
  };
}
