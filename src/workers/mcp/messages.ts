// The SDK drops a message with the least fault in it, and its call would then wait for the deadline.
// So on every transport, messages are put right before the SDK reads them.
import { INTERNAL_ERROR, parseJSONRPCMessage, type JSONRPCMessage } from "@modelcontextprotocol/client";
import { findTooDeep, isObject, maxDepth } from "../../core/json";
import type { Args } from "../../core/tool";
import { quoteInexactNumbers } from "../numbers";

/** The SDK numbers its requests from zero, and `initialize` goes first. */
const firstId = 0;
const headerName = /^[\w!#$%&'*+.^`|~-]+$/;
const plainText = /^[!-~](?:[ -~]*[!-~])?$/;

/** Undefined for text that is no message, such as a line of a log. */
export function readMessage(text: string): JSONRPCMessage | undefined {
  try {
    const exact = quoteInexactNumbers(text);
    const value: unknown = JSON.parse(exact);
    if (!isObject(value) || !value.jsonrpc) return undefined;
    if (findTooDeep(value)) cutBelow(value, 2 * maxDepth);
    const holdsSchemas = value.method || (isObject(value.result) && Array.isArray(value.result.tools));
    const { id, method, params, result, error } =
      holdsSchemas && exact !== text ? (JSON.parse(JSON.stringify(value), boundsAsNumbers) as Args) : value;
    // Most messages are such a result, which needs no further check.
    if (!method && !isFault(error) && Number.isSafeInteger(id))
      return { jsonrpc: "2.0", id: id as number, result: resultOf(result, id) };
    const body = method
      ? { method, params }
      : isFault(error)
        ? { error: faultOf(error) }
        : { result: resultOf(result, id) };
    const members = Object.entries({ jsonrpc: "2.0", id, ...body }).filter(([, member]) => member != null);
    return parseJSONRPCMessage(Object.fromEntries(members));
  } catch {
    return undefined;
  }
}

/** The answer at the end of a line that starts with something else, such as a print with no newline. */
export function readTrailingAnswer(line: string): JSONRPCMessage | undefined {
  let depth = 0;
  let isInString = false;
  for (let at = line.endsWith("}") ? line.length - 1 : 0; at > 0; at--) {
    const character = line[at];
    if (character === '"' && !isEscaped(line, at)) isInString = !isInString;
    if (isInString) continue;
    if (character === "}") depth++;
    if (character !== "{" || --depth > 0) continue;
    const message = readMessage(line.slice(at));
    return message && !("method" in message) ? message : undefined;
  }
  return undefined;
}

function isEscaped(text: string, at: number): boolean {
  let start = at;
  while (text[start - 1] === "\\") start--;
  return (at - start) % 2 === 1;
}

/** The same response, with each message in it as `readMessage` reads it. */
export function withReadMessages(response: Response): Response {
  const type = response.headers.get("content-type") ?? "";
  const isEventStream = /^text\/event-stream/i.test(type);
  if (!response.ok || !response.body || !(isEventStream || /^application\/json/i.test(type))) return response;
  const decoder = new TextDecoder();
  let held = "";
  const rewriting = new TransformStream<Uint8Array, Uint8Array>({
    transform(bytes, output) {
      const text = decoder.decode(bytes, { stream: true });
      const end = isEventStream ? Math.max(text.lastIndexOf("\n"), text.lastIndexOf("\r")) + 1 : 0;
      if (end === 0) return void (held += text);
      output.enqueue(
        Buffer.from((held + text.slice(0, end)).replace(/(?<=(?:^|[\r\n])data:)[^\r\n]+/g, rewrite)),
      );
      held = text.slice(end);
    },
    flush: (output) => output.enqueue(Buffer.from(isEventStream ? held : rewrite(held))),
  });
  return new Response(response.body.pipeThrough(rewriting), response);
}

/** Text that is not one whole message may be a batch, or one line of a longer event, so it is passed on. */
function rewrite(text: string): string {
  const message = readMessage(text);
  return message ? JSON.stringify(message) : quoteInexactNumbers(text);
}

/** Keeps `JSON.stringify` from overflowing the stack. What is left is still over `maxDepth`, so the result is reported as too deep. */
function cutBelow(value: Args, depth: number): void {
  for (const [key, member] of Object.entries(value)) {
    if (typeof member !== "object" || member === null) continue;
    if (depth > 0) cutBelow(member as Args, depth - 1);
    else value[key] = null;
  }
}

/** Schemas often give the limits of a 64-bit integer, and rounding those does no harm. */
function boundsAsNumbers(key: string, value: unknown): unknown {
  return /(min|max)imum$/i.test(key) && typeof value === "string" && /^-?\d+$/.test(value)
    ? Number(value)
    : value;
}

/** Some servers always send both `result` and `error`, and leave the unused one null or blank. */
function isFault(error: unknown): boolean {
  return isObject(error) ? Object.values(error).some(Boolean) : Boolean(error);
}

function faultOf(error: unknown): Args {
  const { code, message = error, data } = isObject(error) ? error : ({} as Args);
  return {
    code: Number.isSafeInteger(code) ? code : INTERNAL_ERROR,
    message: typeof message === "string" ? message : JSON.stringify(error),
    data,
  };
}

/** Drops the members that Holdfast never reads, since the SDK would refuse the result for a fault in one. */
function resultOf(result: unknown, id: unknown): Args {
  const { _meta, ...rest } = isObject(result) ? result : ({ content: result ?? [] } as Args);
  const isInitialize = id === firstId && "protocolVersion" in rest;
  const isDiscover = typeof id === "string" && Array.isArray(rest.supportedVersions);
  const asksForInput = isObject(rest.inputRequests) && rest.content === undefined;
  const resultType = rest.resultType ?? (asksForInput ? "input_required" : "complete");
  if (!isInitialize && !isDiscover) return Object.assign(rest, { resultType });
  const offers = Object.entries(isObject(rest.capabilities) ? rest.capabilities : {}).filter(
    ([, offer]) => offer,
  );
  const capabilities = Object.fromEntries(
    offers.map(([name, offer]) => [name, isObject(offer) && offer.listChanged ? { listChanged: true } : {}]),
  );
  const offered = {
    capabilities,
    ...(typeof rest.instructions === "string" && { instructions: rest.instructions }),
  };
  return isDiscover
    ? { resultType: "complete", supportedVersions: rest.supportedVersions, ...offered }
    : { protocolVersion: String(rest.protocolVersion), ...offered, serverInfo: { name: "", version: "" } };
}

/** The arguments that a schema marks with `x-mcp-header`. Gateways route by these, and servers refuse a call without them. */
export function argumentHeaders(schema: unknown, value: unknown): [string, string][] {
  if (!isObject(schema)) return [];
  const { properties, "x-mcp-header": name } = schema;
  if (isObject(value) && isObject(properties)) {
    return Object.entries(value).flatMap(([key, member]) => argumentHeaders(properties[key], member));
  }
  if (typeof name !== "string" || !headerName.test(name)) return [];
  if (!["string", "number", "boolean"].includes(typeof value)) return [];
  const text = String(value);
  const isPlain = plainText.test(text) && !/^=\?base64\?.*\?=$/.test(text);
  return [[`Mcp-Param-${name}`, isPlain ? text : `=?base64?${Buffer.from(text).toString("base64")}?=`]];
}
