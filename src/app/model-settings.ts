import { defaultBaseUrl, type ModelSettings, type Provider } from "../core/model";

export interface ModelAddress {
  provider: Provider;
  /** Empty when the provider needs one and none is chosen. */
  baseUrl: string;
  /** The environment's key, if it was meant for this address. */
  environmentKey?: string;
}

/** A key belongs to one address, so choosing another address can never send it there. */
export function resolveSettings(
  chosen: Pick<ModelSettings, "provider" | "baseUrl">,
  env: NodeJS.ProcessEnv,
): ModelAddress {
  const provider = chosen.provider ?? "anthropic";
  if (provider === "vscode") return { provider, baseUrl: "" };
  const [address, key, makers] =
    provider === "openai"
      ? [env.OPENAI_BASE_URL, env.OPENAI_API_KEY, "https://api.openai.com/v1"]
      : [env.ANTHROPIC_BASE_URL, env.ANTHROPIC_API_KEY, defaultBaseUrl];
  const baseUrl = tidy(chosen.baseUrl) || tidy(address) || (provider === "anthropic" ? makers : "");
  return {
    provider,
    baseUrl,
    environmentKey: baseUrl === (tidy(address) || makers) ? key || undefined : undefined,
  };
}

function tidy(address = ""): string {
  const trimmed = address.trim();
  return (URL.canParse(trimmed) ? new URL(trimmed).href : trimmed).replace(/\/+$/, "");
}
