import type { Run } from "../core/call";
import { credentialsOf } from "../core/credentials";
import { UsageError } from "../core/errors";
import type { ChosenModel } from "../core/events";
import type { Secrets } from "../core/masker";
import {
  defaultBaseUrl,
  defaultModel,
  openAiBaseUrl,
  type Model,
  type ModelSettings,
  type PriceEntry,
  type Provider,
} from "../core/model";
import { parseHeaders } from "../core/model-headers";
import { connectModel, type ModelContext } from "../models/connect";
import { holdsPassword } from "../models/http/endpoint";
import { digest } from "../system/ids";

export interface ModelAddress {
  provider: Provider;
  /** Empty when the provider needs one and none is chosen. */
  baseUrl: string;
  /** The environment's key, if it was meant for this address. */
  environmentKey?: string;
  /** Its custom headers, likewise. */
  environmentHeaders?: string;
}

/** A key and headers belong to one address, so choosing another address can never send them there. */
export function resolveSettings(
  chosen: Pick<ModelSettings, "provider" | "baseUrl">,
  env: NodeJS.ProcessEnv,
): ModelAddress {
  const provider = chosen.provider ?? "anthropic";
  if (provider === "vscode") return { provider, baseUrl: "" };
  const [address, key, headers, makers] =
    provider === "anthropic"
      ? [
          env.ANTHROPIC_BASE_URL,
          env.ANTHROPIC_API_KEY || env.ANTHROPIC_AUTH_TOKEN,
          env.ANTHROPIC_CUSTOM_HEADERS,
          defaultBaseUrl,
        ]
      : [env.OPENAI_BASE_URL, env.OPENAI_API_KEY, undefined, openAiBaseUrl];
  // Chat completions have no default address, since none is the obvious one.
  const baseUrl = tidy(chosen.baseUrl) || tidy(address) || (provider === "openai" ? "" : makers);
  if (baseUrl !== (tidy(address) || makers)) return { provider, baseUrl };
  return { provider, baseUrl, environmentKey: key || undefined, environmentHeaders: headers || undefined };
}

/**
 * What a chat goes on with when the settings say `current`: those, unless they would send it to another provider
 * or address. Undefined if the chat's address was not recorded and cannot be told, so that the user has to say.
 */
export function choiceForChat(
  current: ChosenModel,
  earlier: ChosenModel | undefined,
  env: NodeJS.ProcessEnv,
): ChosenModel | undefined {
  if (!earlier) return current;
  const { provider, baseUrl } = resolveSettings(earlier, env);
  const kept = { ...earlier, provider, baseUrl };
  const isSame = isSamePlace(kept, current);
  if (!earlier.baseUrl && provider !== "vscode") {
    // It went to its environment's address. Only its model shows whether this environment has the same one.
    const isClaude = provider === "anthropic" && (earlier.model ?? defaultModel).startsWith("claude-");
    if (!isClaude && !(isSame && earlier.model === current.model)) return undefined;
  }
  return isSame ? { ...current, model: current.model ?? earlier.model } : kept;
}

/** The editor's models have no address, and each may be another company's. */
export function isSamePlace(one: ChosenModel, other: ChosenModel): boolean {
  const part = one.provider === "vscode" ? "model" : "baseUrl";
  return one.provider === other.provider && one[part] === other[part];
}

function tidy(address = ""): string {
  const trimmed = address.trim();
  return (URL.canParse(trimmed) ? new URL(trimmed).href : trimmed).replace(/\/+$/, "");
}

export interface ModelOptions extends Pick<ModelContext, "isOutsideEditor"> {
  env: NodeJS.ProcessEnv;
  /** Asked at the start of each run, so that a new key applies at once. `earlier` is what its chat used last. */
  modelSettings(earlier?: ChosenModel, chat?: string): Promise<ModelSettings>;
  /** The `vscode` provider, which only the editor can supply. */
  connectEditorModel?(settings: ModelSettings): Promise<Model>;
}

/** Gives each run one model, which its loop and its scripts share. */
export class Models {
  readonly #options: ModelOptions;
  readonly #secrets: Secrets;
  readonly #context: ModelContext;
  readonly #byRun = new WeakMap<Run, Promise<Model>>();

  constructor(options: ModelOptions, secrets: Secrets, prices: () => PriceEntry[]) {
    this.#context = {
      env: options.env,
      isOutsideEditor: options.isOutsideEditor,
      prices,
      quirks: new Map(),
    };
    this.#secrets = secrets;
    this.#options = options;
  }

  of(run: Run): Promise<Model> {
    const model = this.#byRun.get(run) ?? this.connect(run);
    this.#byRun.set(run, model);
    return model;
  }

  async connect(run?: Run): Promise<Model> {
    const settings = await this.#options.modelSettings(run?.view.model, run?.chat);
    const { provider, baseUrl, model, effort, apiKey = "" } = settings;
    this.#secrets.add(credentialsOf("API_KEY", apiKey));
    for (const value of Object.values(parseHeaders(settings.headers)))
      this.#secrets.add(credentialsOf("HEADER_SECRET", value));
    if (provider === "vscode" && !this.#options.connectEditorModel) {
      throw new UsageError("This chat used one of the editor's own models. Choose another with --provider.");
    }
    const choice = { provider, baseUrl, model, effort };
    // These are about to be refused. They must not bind the chat, nor a password be stored with it.
    const isUnusable = provider !== "vscode" && (baseUrl === "" || holdsPassword(baseUrl ?? ""));
    if (run && !isUnusable && digest(choice) !== digest(run.view.model))
      run.emit({ type: "model-chosen", choice });
    return (
      (provider === "vscode" && this.#options.connectEditorModel?.(settings)) ||
      connectModel(settings, this.#context)
    );
  }
}
