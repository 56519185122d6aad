import type { Tool } from "../core/tool";
import type { WorkerSpec } from "../core/worker";
import type { FilesEditor } from "./editor";

export interface FilesOptions {
  root: string;
  /** Holdfast's home. */
  home: string;
  /** The workspace's state folder. */
  folder: string;
  /** The folder of the bundles. */
  assets: string;
  env: NodeJS.ProcessEnv;
  /** The files that these name are protected. */
  workers(): WorkerSpec[];
  isTrusted(): boolean;
  editor?: FilesEditor;
}

/** The workspace's files, the tools that work on them, and the way back. */
export class Files {
  readonly options: FilesOptions;
  readonly #tools: Tool[] = [];

  constructor(options: FilesOptions) {
    this.options = options;
  }

  tools(): Tool[] {
    return this.#tools;
  }

  async close(): Promise<void> {}
}
