import { ModelError, type Model, type ModelSettings } from "../core/model";

/** The provider's SDK is loaded only when a model is first needed. */
export async function connectModel(settings: ModelSettings): Promise<Model> {
  switch (settings.provider ?? "anthropic") {
    case "anthropic":
      return (await import("./anthropic/model")).connectAnthropic(settings);
    case "openai":
      return (await import("./openai/model")).connectOpenAi(settings);
    case "vscode":
      throw new ModelError("refused-request", "The editor's models can be used only inside the editor.");
  }
}
