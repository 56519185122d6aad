// MCP has two eras. Up to 2025-11-25 a session opens with `initialize`; from 2026-07-28 on, with `server/discover`.
import { setTimeout as sleep } from "node:timers/promises";
import {
  Client,
  INVALID_PARAMS,
  INVALID_REQUEST,
  METHOD_NOT_FOUND,
  ProtocolError,
  SdkHttpError,
  StreamableHTTPClientTransport,
  type DiscoverResult,
  type jsonSchemaValidator,
} from "@modelcontextprotocol/client";
import { errorMessage } from "../../core/text";
import { defer } from "../../system/waiting";
import { NeedsPerson, type ConnectionHost } from "../connection";
import { longestTimerMs, type Link } from "./link";

export const clientInfo = { name: "holdfast", version: "1" };
const newestVersion = "2026-07-28";
const lastOlderVersion = "2025-11-25";
/** A server of the older era may never answer a method that it does not know. */
const discoverMs = 10_000;
const acknowledgeMs = 5000;
const firstRetryMs = 250;
const slowestRetryMs = 60_000;

/** The workers that have failed `server/discover`, each known by the signal that lasts until the user restarts it. */
const olderWorkers = new WeakSet<AbortSignal>();

/** The SDK's validator is left out of the build. It serves only helpers that Holdfast does not call. */
const acceptAnything: jsonSchemaValidator = {
  getValidator: () => (data) => ({ valid: true, data: data as never, errorMessage: undefined }),
};

export function newClient(): Client {
  return new Client(clientInfo, {
    jsonSchemaValidator: acceptAnything,
    // Left to answer a worker's questions, the SDK would send the call again by itself.
    inputRequired: { autoFulfill: false },
    versionNegotiation: { mode: { pin: newestVersion }, probe: { timeoutMs: discoverMs } },
  });
}

/**
 * `initialize` always goes first, since some older servers exit on a method that they do not know,
 * or fail every request after it.
 */
export async function shakeHands(
  client: Client,
  link: Link,
  worker: AbortSignal,
  ended: AbortSignal,
): Promise<void> {
  try {
    await client.connect(link.newTransport(), { prior: { kind: "legacy" }, timeout: longestTimerMs });
  } catch (refusal) {
    const wanted = versionsWanted(refusal);
    if (!wanted && !isNotUnderstood(refusal)) throw refusal;
    ended.throwIfAborted();
    return client.connect(link.newTransport()).catch((fault: unknown) => {
      if (!wanted) throw refusal;
      if (wanted.includes(newestVersion)) throw fault;
      throw new NeedsPerson(
        `It needs a newer version of MCP than Holdfast speaks (${newestVersion}). ` +
          "Use a release or a setting of the server that still accepts that version.",
      );
    });
  }
  if (!mayOfferMore(client) || olderWorkers.has(worker)) return;
  const discover = await tryDiscover(link);
  ended.throwIfAborted();
  if (!discover) return void olderWorkers.add(worker);
  await client.close();
  await client.connect(link.newTransport(), { prior: { kind: "modern", discover } });
}

/**
 * An HTTP server that speaks both eras often keeps no session for the older,
 * and then can ask questions and announce changes only in the newer.
 */
function mayOfferMore(client: Client): boolean {
  const { transport } = client;
  const isSessionless = transport instanceof StreamableHTTPClientTransport && !transport.sessionId;
  return isSessionless && client.getNegotiatedProtocolVersion() === lastOlderVersion;
}

/** Asks with a client of its own, so that a refusal leaves the older connection as it is. */
async function tryDiscover(link: Link): Promise<DiscoverResult | undefined> {
  const client = newClient();
  try {
    await client.connect(link.newTransport());
    return client.getDiscoverResult();
  } catch {
    return undefined;
  } finally {
    await client.close();
  }
}

/** How a server of the newer era may refuse `initialize`, if not by naming its versions. */
function isNotUnderstood(error: unknown): boolean {
  if (error instanceof SdkHttpError) return [400, 404].includes(error.status);
  const codes: number[] = [INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS];
  return error instanceof ProtocolError && codes.includes(error.code);
}

/** If `initialize` failed for being too old, the versions that the failure names. */
function versionsWanted(error: unknown): string[] | undefined {
  const text =
    describeError(error) + (error instanceof ProtocolError ? JSON.stringify(error.data ?? "") : "");
  const offered = /protocol version is not supported: (\d{4}-\d\d-\d\d)/.exec(text)?.[1] ?? "";
  if (!/-32022\b/.test(text) && offered < newestVersion) return undefined;
  return text.match(/\d{4}-\d\d-\d\d/g) ?? [];
}

/**
 * From 2026-07-28 on, a worker announces changes to its lists only while it is asked to. This keeps asking
 * until `ended`, and resolves after the first try, so that no change falls between listing and listening.
 */
export function subscribeToLists(client: Client, host: ConnectionHost, ended: AbortSignal): Promise<void> {
  const offers = client.getServerCapabilities();
  const listings = (["tools", "prompts"] as const).filter((listing) => offers?.[listing]?.listChanged);
  if (listings.length === 0) return Promise.resolve();
  const filter = Object.fromEntries(listings.map((listing) => [`${listing}ListChanged`, true]));
  const tried = defer<void>();
  const keepListening = async (): Promise<void> => {
    for (let retries = 0; !ended.aborted; retries++) {
      const since = Date.now();
      try {
        const { closed } = await client.listen(filter, { timeout: acknowledgeMs });
        tried.resolve();
        // What changed while nobody listened was not announced.
        if (retries > 0) for (const listing of listings) host.onListChanged(listing);
        await closed;
      } catch (error) {
        tried.resolve();
        if (!ended.aborted) host.log(`Holdfast cannot hear of changes to its lists: ${describeError(error)}`);
      }
      if (Date.now() - since > slowestRetryMs) retries = 0;
      const delayMs = Math.min(firstRetryMs * 2 ** retries, slowestRetryMs);
      await sleep(delayMs, undefined, { signal: ended }).catch(() => {});
    }
  };
  void keepListening().finally(tried.resolve);
  return tried.promise;
}

/** The SDK's messages leave out an error's code, and the status of an HTTP refusal, whose body is often empty. */
export function describeError(error: unknown): string {
  const message = errorMessage(error);
  if (error instanceof ProtocolError) return `MCP error ${error.code}: ${message}`;
  if (!(error instanceof SdkHttpError)) return message;
  return `It answered HTTP ${error.status}. ${message.replace(/^.*?POSTing to endpoint: /, "")}`;
}
