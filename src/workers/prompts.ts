// Prompts and resources: what a person, not the model, takes from a worker.
import * as z from "zod";
import { isObject } from "../core/json";
import type { Args, Content } from "../core/tool";
import type { WorkerPrompt, WorkerResource } from "../core/worker";
import type { Connection } from "./connection";
import { listAll } from "./listing";
import { convertContent } from "./results";
import type { Worker } from "./worker";

const note = z.string().optional().catch(undefined);
const argument = z.object({ name: z.string(), description: note, required: z.boolean().catch(false) });
const prompt = z.object({ name: z.string(), description: note, arguments: z.array(argument).catch([]) });
const resource = z.object({ uri: z.string(), name: note, description: note, mimeType: note });

export async function listPrompts(worker: string, connection: Connection): Promise<WorkerPrompt[]> {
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

/** The messages' roles are dropped: a worker's text must never pass for something that the model said. */
export async function getPrompt(
  worker: Worker,
  name: string,
  args: Args,
  signal?: AbortSignal,
): Promise<Content[]> {
  const { messages } = await read(worker, "prompts/get", { name, arguments: args }, signal);
  return convertContent(
    [messages]
      .flat()
      .filter(isObject)
      .flatMap(({ content }) => content ?? []),
  );
}

export async function readResource(worker: Worker, uri: string, signal?: AbortSignal): Promise<Content[]> {
  const { contents } = await read(worker, "resources/read", { uri }, signal);
  return convertContent(
    [contents]
      .flat()
      .filter(isObject)
      .map((each) => ({ type: "resource", resource: each })),
  );
}

async function read(worker: Worker, method: string, params: Args, signal?: AbortSignal): Promise<Args> {
  const delivery = await worker.send({ method, params, signal, isRead: true });
  if (delivery.kind !== "answered") throw new Error(`Worker "${worker.spec.name}": ${delivery.reason}`);
  return delivery.result;
}
