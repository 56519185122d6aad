import * as z from "zod";
import { ModelError } from "../../core/model";

const tokens = z.int().positive().optional().catch(undefined);

/** Each kind of server has a name of its own for the context window. */
const entry = z.looseObject({
  id: z.string(),
  owned_by: z.string().optional().catch(undefined),
  max_input_tokens: tokens,
  max_model_len: tokens,
  context_length: tokens,
  meta: z.object({ n_ctx: tokens }).optional().catch(undefined),
});

export type ListedModel = z.output<typeof entry>;

const listing = z.object({ data: z.array(entry).nullable() });

export function readListing(body: unknown): ListedModel[] {
  const parsed = listing.safeParse(body);
  if (!parsed.success)
    throw new ModelError("refused-request", "The address did not answer with a list of models.");
  return parsed.data.data ?? [];
}

/** A server that has one model runs it whatever name it is asked for, and Ollama adds a tag to a bare name. */
export function findListed(models: ListedModel[], name: string | undefined): ListedModel | undefined {
  return models.length === 1 ? models[0] : models.find(({ id }) => id === name || id === `${name}:latest`);
}

export function windowOf(model: ListedModel | undefined): number | undefined {
  return model?.max_input_tokens ?? model?.max_model_len ?? model?.context_length ?? model?.meta?.n_ctx;
}
