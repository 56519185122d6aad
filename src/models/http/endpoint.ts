import { parseHeaders } from "../../core/model-headers";
import { shortestSecret } from "../../core/masker";
import { ModelError, type ModelSettings } from "../../core/model";
import { defaultStallMs } from "../../core/model-reply";

/** Where the user chose to send requests, and with which key. */
export interface Endpoint {
  baseUrl: string;
  headers: Record<string, string>;
  hasCredentials: boolean;
  /** What must not be repeated from an error. */
  secrets: string[];
  /** A sentence for when the server does not know the path, or nothing. */
  pathAdvice: string;
  stallMs: number;
}

export function checkEndpoint(settings: ModelSettings): Endpoint {
  const { baseUrl = "", apiKey = "", stallMs = defaultStallMs } = settings;
  if (!/^[\x21-\x7E]*$/.test(apiKey.trim()))
    throw new ModelError("bad-key", "The API key has characters that no key has.");
  if (!baseUrl) throw new ModelError("refused-request", "No address is set for the model's server.");
  if (holdsPassword(baseUrl))
    throw new ModelError("refused-request", "The model's address may not hold a name or a password.");
  if (!/^https?:\/\//i.test(baseUrl) || !URL.canParse(baseUrl))
    throw new ModelError("refused-request", `"${baseUrl}" is not an http or https address.`);
  const [key, own] = [apiKey.trim(), parseHeaders(settings.headers)];
  const values = Object.values(own).map((value) => value.replace(/^(Bearer|Basic) /i, ""));
  return {
    baseUrl,
    headers: { ...own, ...(key && { authorization: `Bearer ${key}` }) },
    hasCredentials: key !== "" || values.length > 0,
    secrets: [key, ...values.filter(({ length }) => length >= shortestSecret)].filter(Boolean),
    pathAdvice: advisePath(settings),
    stallMs,
  };
}

/** Also in an address that is faulty in other ways, which would otherwise be repeated and stored. */
export function holdsPassword(address: string): boolean {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  return url?.host ? Boolean(url.username || url.password) : address.includes("@");
}

function advisePath({ provider = "anthropic", baseUrl = "" }: ModelSettings): string {
  const [, path = "", query = ""] = /^([^?#]*)(.*)$/s.exec(baseUrl) ?? [];
  const stem = path.replace(/\/(chat\/completions|responses|messages)$/, "");
  const hasVersion = /\/v\d/.test(new URL(stem).pathname);
  const likely = provider === "anthropic" ? stem.replace(/\/v1$/, "") : hasVersion ? stem : `${stem}/v1`;
  return likely === path ? "" : ` Try ${likely}${query}.`;
}
