import type { Model, ModelSettings } from "../core/model";

/** The provider's SDK is loaded only when a model is first needed. */
export async function connectModel(settings: ModelSettings): Promise<Model> {
  const { AnthropicModel } = await import("./anthropic/model");
  return new AnthropicModel(settings);
}
