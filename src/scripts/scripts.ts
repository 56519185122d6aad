import { Emitter } from "../core/emitter";
import type { Guard } from "../core/guard";
import type { Problem } from "../core/policy";
import type { Tool } from "../core/tool";

export interface ScriptsOptions {
  root: string;
  /** The workspace's state folder. */
  folder: string;
  /** The folder of the built files. */
  assets: string;
}

/** The workspace's scripts as tools, and its guards. */
export class Scripts {
  readonly changed = new Emitter();
  readonly options: ScriptsOptions;
  readonly #tools: Tool[] = [];
  readonly #guards: Guard[] = [];

  constructor(options: ScriptsOptions) {
    this.options = options;
  }

  tools(): Tool[] {
    return this.#tools;
  }

  guards(): Guard[] {
    return this.#guards;
  }

  problems(): Problem[] {
    return [];
  }

  refresh(): void {}

  writeTypes(_tools: Tool[]): void {}

  async close(): Promise<void> {}
}
