import * as z from "zod";
import { resolveSettings } from "../app/model-settings";
import { UsageError } from "../core/errors";
import type { ModelSettings } from "../core/model";
import type { Flags } from "./command";

const choices = z.object({
  provider: z.enum(["anthropic", "openai"]).optional(),
  effort: z.enum(["low", "medium", "high", "xhigh", "max"]).optional(),
  "max-tokens": z.coerce.number().int().positive().optional(),
});

export function modelSettingsFrom(flags: Flags, env: NodeJS.ProcessEnv): ModelSettings {
  const { data, error } = choices.safeParse(flags);
  if (!data)
    throw new UsageError(
      error.issues.map(({ path, message }) => `--${String(path[0])}: ${message}.`).join("\n"),
    );
  const { environmentKey: apiKey, ...address } = resolveSettings(
    { provider: data.provider, baseUrl: flags["base-url"] },
    env,
  );
  return { ...address, apiKey, model: flags.model, effort: data.effort, maxTokens: data["max-tokens"] };
}

export function keyAdvice({ provider, "base-url": address }: Flags): string {
  const prefix = provider === "openai" ? "OPENAI" : "ANTHROPIC";
  const tie = address ? ` It is sent only to the address in ${prefix}_BASE_URL, so set that too.` : "";
  return `Set ${prefix}_API_KEY.${tie}`;
}
