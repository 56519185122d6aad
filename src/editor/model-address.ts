import { defaultBaseUrl } from "../core/model";

export interface ModelAddress {
  baseUrl: string;
  /** The environment's key, if it was meant for this address. */
  environmentKey?: string;
}

/** A key belongs to one address, so changing the setting can never send it to another. */
export function chooseAddress(setting: string | undefined, env: NodeJS.ProcessEnv): ModelAddress {
  const fromEnvironment = tidy(env.ANTHROPIC_BASE_URL) || defaultBaseUrl;
  const baseUrl = tidy(setting) || fromEnvironment;
  const environmentKey = baseUrl === fromEnvironment ? env.ANTHROPIC_API_KEY || undefined : undefined;
  return { baseUrl, environmentKey };
}

function tidy(address = ""): string {
  const trimmed = address.trim();
  return (URL.canParse(trimmed) ? new URL(trimmed).href : trimmed).replace(/\/+$/, "");
}
