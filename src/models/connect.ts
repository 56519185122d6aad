import { ModelError, type Model, type ModelSettings, type PriceEntry } from "../core/model";
import type { Quirks } from "./http/concessions";
import type { Route } from "./http/connection";

/** What a model takes from the workspace, and shares with the workspace's later runs. */
export interface ModelContext extends Route {
  prices(): PriceEntry[];
  quirks: Map<string, Quirks>;
}

/** An adapter is loaded only when a model is first needed. */
export async function connectModel(settings: ModelSettings, given?: Partial<ModelContext>): Promise<Model> {
  const context: ModelContext = { env: {}, prices: () => [], quirks: new Map(), ...given };
  switch (settings.provider ?? "anthropic") {
    case "anthropic":
      return (await import("./anthropic/model")).connectAnthropic(settings, context);
    case "openai":
    case "openai-responses":
      return (await import("./openai/model")).connectOpenAi(settings, context);
    case "vscode":
      throw new ModelError("refused-request", "The editor's models can be used only inside the editor.");
  }
}
