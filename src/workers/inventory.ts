import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { isObject } from "../core/json";
import { errorMessage, shorten } from "../core/text";
import type { Tool } from "../core/tool";
import type { WorkerPrompt, WorkerResource } from "../core/worker";
import { repairSchema } from "../schema/repair";
import { digest } from "../system/ids";
import { NeedsSignIn, type Connection, type Listing } from "./connection";
import type { WorkerMemory } from "./memory";

/** A burst of change notices leads to one fetch, and a worker that sends a notice after each fetch is slowed. */
const batchMs = 50;

interface InventoryHost {
  worker: string;
  memory: WorkerMemory;
  /** Waits out an attempt to connect. Undefined when the worker is down. */
  connection(): Promise<Connection | undefined>;
  log(line: string): void;
  onChange(): void;
}

/** What a worker last listed. It is fetched when the worker connects or announces a change, and stays while it is down. */
export class Inventory {
  checked: CheckedTools = { tools: [], leftOut: [] };
  prompts: WorkerPrompt[] = [];
  /** Each resolves once every change announced so far has been fetched. */
  readonly current = { tools: Promise.resolve(), prompts: Promise.resolve() };
  /** How many fetches are queued or under way. */
  fetches = 0;
  readonly #queued = new Set<Listing>();
  readonly #host: InventoryHost;

  constructor(host: InventoryHost) {
    this.#host = host;
  }

  async fetchTools(connection: Connection): Promise<CheckedTools> {
    const checked = checkTools(await listAll(connection, "tools"));
    const writes = checked.tools.filter(({ claimsReadOnly }) => !claimsReadOnly).map(({ name }) => name);
    await this.#host.memory.rememberWrites(this.#host.worker, writes).catch((error: unknown) => {
      this.#host.log(`Holdfast could not note which tools write: ${errorMessage(error)}`);
    });
    return checked;
  }

  refresh(listing: Listing): void {
    if (listing === "resources" || this.#queued.has(listing)) return;
    this.#queued.add(listing);
    this.fetches += 1;
    this.current[listing] = this.current[listing]
      .then(() => this.#fetch(listing))
      .catch((error: unknown) => this.#host.log(errorMessage(error)))
      .finally(() => (this.fetches -= 1));
  }

  async #fetch(listing: "tools" | "prompts"): Promise<void> {
    await sleep(batchMs);
    const connection = await this.#host.connection();
    this.#queued.delete(listing);
    if (!connection) return;
    const fetched =
      listing === "tools"
        ? { checked: await this.fetchTools(connection) }
        : { prompts: await listPrompts(this.#host.worker, connection) };
    if (connection !== (await this.#host.connection())) return;
    Object.assign(this, fetched);
    this.#host.onChange();
  }
}

const maxDescriptionLength = 16_000;

/** A tool under the worker's own name for it. */
export interface CheckedTool extends Pick<
  Tool,
  "name" | "description" | "inputSchema" | "outputSchema" | "forModel" | "isClosedWorld"
> {
  claimsReadOnly: boolean;
  /** Its worker says whether it is read-only or destructive, one way or the other. */
  declaresEffect: boolean;
  /** Changes when anything that the worker says about the tool does. */
  digest: string;
}

interface CheckedTools {
  tools: CheckedTool[];
  leftOut: { name: string; reason: string }[];
}

/** Checks each listed tool by itself, so that a malformed one is left out and the others still work. */
export function checkTools(listed: unknown[]): CheckedTools {
  const tools = new Map<string, CheckedTool>();
  const leftOut = new Map<string, string>();
  for (const [index, entry] of listed.entries()) {
    if (!isObject(entry) || typeof entry.name !== "string" || !entry.name) {
      leftOut.set(`(entry ${index + 1})`, "It has no name.");
      continue;
    }
    try {
      const tool = checkTool(entry.name, entry);
      if ((tools.get(tool.name) ?? tool).digest !== tool.digest) {
        throw new Error("The worker lists two different tools under this name.");
      }
      tools.set(tool.name, tool);
    } catch (error) {
      leftOut.set(entry.name, errorMessage(error));
    }
  }
  return {
    tools: [...tools.values()].filter(({ name }) => !leftOut.has(name)),
    leftOut: [...leftOut].map(([name, reason]) => ({ name, reason })),
  };
}

function checkTool(name: string, entry: Record<string, unknown>): CheckedTool {
  const { description, title, annotations, execution, outputSchema } = entry;
  if (isObject(execution) && execution.taskSupport === "required") {
    throw new Error("It runs only as an MCP task, which Holdfast does not support.");
  }
  const inputSchema: unknown = entry.inputSchema ?? { type: "object" };
  if (!isObject(inputSchema)) throw new Error("Its input schema is not an object.");
  const { forModel, constraints } = repairSchema(inputSchema);
  const about = [description, title].find((text) => typeof text === "string") ?? "";
  return {
    name,
    description: [shorten(about, maxDescriptionLength), ...constraints].filter(Boolean).join("\n"),
    inputSchema,
    forModel,
    outputSchema: isObject(outputSchema) ? outputSchema : undefined,
    claimsReadOnly: isObject(annotations) && annotations.readOnlyHint === true,
    declaresEffect:
      isObject(annotations) && (annotations.readOnlyHint ?? annotations.destructiveHint) !== undefined,
    isClosedWorld: isObject(annotations) && annotations.openWorldHint === false,
    digest: digest(entry),
  };
}

const maxPages = 1000;
const pageTimeoutSeconds = 60;

const note = z.string().optional().catch(undefined);
const argument = z.object({ name: z.string(), description: note, required: z.boolean().catch(false) });
const prompt = z.object({ name: z.string(), description: note, arguments: z.array(argument).catch([]) });
const resource = z.object({ uri: z.string(), name: note, description: note, mimeType: note });

async function listPrompts(worker: string, connection: Connection): Promise<WorkerPrompt[]> {
  const listed = connection.offers("prompts") ? await listAll(connection, "prompts") : [];
  const prompts = listed.flatMap((entry) => prompt.safeParse(entry).data ?? []);
  return [...new Map(prompts.map((each) => [each.name, { worker, ...each }])).values()];
}

export async function listResources(worker: string, connection: Connection): Promise<WorkerResource[]> {
  const listed = connection.offers("resources") ? await listAll(connection, "resources") : [];
  const resources = listed
    .flatMap((entry) => resource.safeParse(entry).data ?? [])
    .map(({ uri, name = uri, description, mimeType }) => ({
      worker,
      uri,
      name,
      description,
      mediaType: mimeType,
    }));
  return [...new Map(resources.map((each) => [each.uri, each])).values()];
}

/** Every page of a list. A repeated cursor ends it. */
async function listAll(connection: Connection, listing: Listing): Promise<unknown[]> {
  const pages: unknown[][] = [];
  const cursors = new Set<string>();
  let params = {};
  while (pages.length < maxPages) {
    const request = { method: `${listing}/list`, params, timeoutSeconds: pageTimeoutSeconds };
    let outcome = await connection.send(request);
    if (outcome.kind === "not-sent" && outcome.cure === "new-token") outcome = await connection.send(request);
    if (outcome.kind === "error" && (outcome.isUnknownMethod || !connection.offers(listing))) break;
    if (outcome.kind !== "answered") {
      const Fault = outcome.kind === "not-sent" && outcome.cure === "sign-in" ? NeedsSignIn : Error;
      throw new Fault(`Its ${listing} could not be listed. ${outcome.reason}`);
    }
    const { [listing]: page, nextCursor: cursor } = outcome.result;
    pages.push(Array.isArray(page) ? page : []);
    if (typeof cursor !== "string" || !cursor || cursors.has(cursor)) break;
    cursors.add(cursor);
    params = { cursor };
  }
  return pages.flat();
}
