// Reads whatever a server says when it fails, and tells the user what that means.
import { isObject, parseOrNothing } from "../../core/json";
import { ModelError } from "../../core/model";
import { brokenOff, saysTooLong, stalled } from "../../core/model-reply";
import { errorMessage, oneLine } from "../../core/text";
import type { HttpAnswer } from "./connection";
import type { Endpoint } from "./endpoint";

/** A failure that the server itself reported. */
export interface ServerRefusal {
  /** Absent when it came in the middle of a stream and named none. */
  status?: number;
  headers: HttpAnswer["headers"];
  /** Its words, for the user. */
  said: string;
  /** Its words with its codes and the fields that it blames, to recognise it by. */
  clues: string;
}

const longestClues = 8000;

class ReportedFailure extends Error {
  body: unknown;
  answer?: Omit<HttpAnswer, "body">;
}

/** What the server said of a failure. One inside a stream has no `answer`. */
export function reportedFailure(body: unknown, answer?: Omit<HttpAnswer, "body">): Error {
  return Object.assign(new ReportedFailure("The reply failed."), { body, answer });
}

export function asRefusal(thrown: unknown): ServerRefusal | undefined {
  if (!(thrown instanceof ReportedFailure)) return undefined;
  const { body: error, answer: { status, headers = {} } = {} } = thrown;
  const said = gather(error, ["error", "errors", "message", "detail", "msg", "metadata", "raw"]).join(": ");
  const codes = gather(error, ["error", "message", "detail", "details", ...codeFields]);
  return {
    status: status ?? statusIn(error),
    headers,
    said: said || "It gave no reason.",
    clues: [said, ...codes].join(" ").slice(0, longestClues),
  };
}

const codeFields = ["code", "type", "param", "loc", "error_code", "paths"];

/** The strings under these keys. Servers nest them in objects and lists, and gateways in JSON within JSON. */
function gather(value: unknown, keys: string[], depth = 0): string[] {
  if (depth > 12) return [];
  const inner =
    typeof value === "string" && /^\s*[[{]/.test(value) ? (parseOrNothing(value) ?? value) : value;
  if (typeof inner === "string") return inner.trim() ? [inner.slice(0, longestClues)] : [];
  const parts: unknown[] = isObject(inner)
    ? keys.map((key) => inner[key])
    : Array.isArray(inner)
      ? inner
      : [];
  return [...new Set(parts.slice(0, 100).flatMap((part) => gather(part, keys, depth + 1)))];
}

function statusIn(error: unknown): number | undefined {
  if (!isObject(error)) return undefined;
  const status = Number(error.status_code ?? error.code);
  if (status >= 400 && status < 600) return status;
  return /invalid|image|policy|quota/.test(`${String(error.type)} ${String(error.code)}`)
    ? 400
    : statusIn(error.error);
}

/** llama.cpp and Groq report a garbled call as their own failure, which the same request would only repeat. */
export function isGarbledReply({ clues }: ServerRefusal): boolean {
  return /^Failed to parse input at|tool_use_failed|output_parse_failed|error parsing tool call/.test(clues);
}

export function isTooLong({ status, clues }: ServerRefusal): boolean {
  return status === 413 || (status !== 429 && saysTooLong(clues));
}

export function isWrongPath({ status }: ServerRefusal): boolean {
  return status === 404 || status === 405 || status === 501;
}

const staleThinking =
  /bound to a different conversation|invalid .?signature|corrupted thought signature|invalid_encrypted_content/i;

/** A server's words, made fit to show. */
export function tidyFor({ secrets }: Endpoint, text: string): string {
  return oneLine(
    secrets.reduce((rest, secret) => rest.replaceAll(secret, "…"), text),
    500,
  );
}

export function explain(error: unknown, endpoint: Endpoint): ModelError {
  const { baseUrl, hasCredentials, pathAdvice } = endpoint;
  const address = new URL(baseUrl).origin;
  const tidy = (text: string): string => tidyFor(endpoint, text);
  const refusal = asRefusal(error);
  if (!refusal) return explainSilence(rootCause(error), address, tidy);

  const { status, headers, clues } = refusal;
  const said = tidy(refusal.said);
  if (/anthropic-workspace-id/i.test(clues))
    return new ModelError("no-workspace", `${address} needs the id of a workspace for this key: ${said}`);
  // Gemini answers a wrong key with a 400.
  if (status === 401 || (status === 400 && /API key not valid|pass a valid API key/i.test(said))) {
    return hasCredentials
      ? new ModelError("bad-key", `${address} did not accept the API key.`)
      : new ModelError("no-key", `${address} needs an API key, and none is set.`);
  }
  if (staleThinking.test(clues)) return new ModelError("stale-thinking", said);
  if (isTooLong(refusal))
    return new ModelError("too-long", `The chat does not fit the model's context: ${said}`);
  const isPassing = status === undefined || status >= 500 || [408, 409, 429].includes(status);
  if (isPassing && !/insufficient_quota|budget_exceeded/.test(clues))
    return new ModelError("busy", `The model's service is busy or failing: ${said}`, retryAfterMs(headers));
  const advice = isWrongPath(refusal)
    ? ` Check the model's name and the path of the address.${pathAdvice}`
    : "";
  return new ModelError("refused-request", `${address} refused the request (${status}): ${said}${advice}`);
}

function explainSilence(cause: unknown, address: string, tidy: (text: string) => string): ModelError {
  if (cause instanceof ModelError) return cause;
  if (cause instanceof SyntaxError) return brokenOff();
  const said = tidy(errorMessage(cause));
  // A fault of the network has a code. This one is in the reply, which would be paid for again.
  if ((cause instanceof TypeError && !("code" in cause)) || isBadlyCompressed(cause))
    return new ModelError("refused-request", `${address} sent a reply that cannot be read: ${said}`);
  if (/^(Body|Headers) Timeout/.test(said)) return stalled(`${address} sent nothing for too long.`);
  return said === "unexpected redirect"
    ? new ModelError("refused-request", `${address} redirects elsewhere. Holdfast follows no redirect.`)
    : new ModelError("unreachable", `Could not reach ${address}: ${said}`);
}

/** The codes of zlib and of Brotli, but for an early end. */
function isBadlyCompressed(cause: unknown): boolean {
  return cause instanceof Error && "code" in cause && /^(Z_DATA_ERROR|ERR__ERROR_)/.test(String(cause.code));
}

function retryAfterMs(headers: HttpAnswer["headers"]): number | undefined {
  const after = String(headers["retry-after"]);
  const untilDate = after.endsWith("GMT") ? Math.ceil((Date.parse(after) - Date.now()) / 1000) : 0;
  return [Number(headers["retry-after-ms"]), Number(after) * 1000, untilDate * 1000].find((ms) => ms > 0);
}

function rootCause(error: unknown): unknown {
  // A name with several addresses fails with one error for each, and no words of its own.
  const cause: unknown =
    error instanceof AggregateError ? error.errors[0] : error instanceof Error && error.cause;
  return cause ? rootCause(cause) : error;
}
