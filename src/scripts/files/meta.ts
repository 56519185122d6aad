import * as z from "zod";
import type { Compiled } from "./compiler";
import { inputSchema } from "./input-schema";
import { SourceFault } from "./linker";

const glob = z.string().min(1);

const shared = {
  description: z.string().default(""),
  tools: z.array(glob).default([]),
  timeoutSeconds: z.number().positive().max(86_400).optional(),
};

export const scriptMeta = z.strictObject({
  ...shared,
  input: inputSchema.default({ type: "object", properties: {}, additionalProperties: false }),
});

export const guardMeta = z.strictObject({ ...shared, guards: glob });

export function readMeta<Meta>(name: string, { meta }: Compiled, schema: z.ZodType<Meta>): Meta {
  if (!meta) throw new SourceFault(name, 1, 'It needs "export const meta = { ... }".');
  const parsed = schema.safeParse(meta.value);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.map(
    ({ path, message }) => `${["meta", ...path].join(".")}: ${message}.`,
  );
  throw new SourceFault(name, meta.line, faults.join(" "));
}
