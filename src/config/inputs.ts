import { Emitter } from "../core/emitter";
import type { WorkerInput } from "../core/policy";
import type { SecretStore } from "../core/worker";
import type { InputEntry } from "./schema";

/** The values of `${input:ID}`. The editor keeps them in secret storage; the command line reads the environment. */
export class Inputs {
  readonly changed = new Emitter();
  readonly #secrets?: SecretStore;
  readonly #env: NodeJS.ProcessEnv;
  readonly #values = new Map<string, string | undefined>();
  readonly #lookups: PromiseLike<unknown>[] = [];

  constructor(env: NodeJS.ProcessEnv, secrets?: SecretStore) {
    this.#env = env;
    this.#secrets = secrets;
  }

  /** The value, if it is known yet. The first time, this also starts to look for a stored one. */
  valueOf({ key, id, default: fallback }: WorkerInput): string | undefined {
    const given = this.#env[variableFor(id)];
    if (!this.#secrets) return given ?? fallback;
    if (!this.#values.has(key)) {
      this.#values.set(key, undefined);
      const found = (value?: string): unknown => value !== undefined && this.#remember(key, value);
      this.#lookups.push(this.#secrets.get(key).then(found, () => {}));
    }
    return this.#values.get(key) ?? given;
  }

  /** Resolves once the stored values have been looked for. */
  async loaded(): Promise<void> {
    await Promise.all(this.#lookups);
  }

  async set(key: string, value: string): Promise<void> {
    await this.#secrets?.store(key, value);
    this.#remember(key, value);
  }

  async forget(key: string): Promise<void> {
    await this.#secrets?.delete(key);
    this.#values.delete(key);
  }

  whyWaiting({ id }: WorkerInput): string {
    return `Waiting for a value for the input "${id}".${this.#secrets ? "" : ` Set ${variableFor(id)}.`}`;
  }

  #remember(key: string, value: string): void {
    this.#values.set(key, value);
    this.changed.fire();
  }
}

/** It names the file, so that a repository cannot ask for a value that was entered for another. */
export function inputKey(file: string, id: string): string {
  return `input ${JSON.stringify([file, id])}`;
}

export function describeInput(
  worker: string,
  file: string,
  { id, description, password, options, default: fallback }: InputEntry,
): WorkerInput {
  const choices = options?.map((option) =>
    typeof option === "string" ? { label: option, value: option } : option,
  );
  return {
    key: inputKey(file, id),
    worker,
    id,
    description,
    password,
    default: fallback,
    options: choices,
  };
}

function variableFor(id: string): string {
  return `HOLDFAST_INPUT_${id.toUpperCase().replace(/\W/g, "_")}`;
}
