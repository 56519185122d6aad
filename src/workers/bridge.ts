import { Emitter } from "../core/emitter";
import type { Tool } from "../core/tool";
import type { WorkerSpec, WorkerStatus } from "../core/worker";
import { digest } from "../system/ids";
import { untilAborted } from "../system/waiting";
import { Catalogue } from "./catalogue";
import { WorkerMemory } from "./memory";
import { Worker, type WorkerHost } from "./worker";

export interface BridgeOptions {
  /** The workspace's private state folder. */
  folder: string;
  env: NodeJS.ProcessEnv;
}

/** The configured workers, as a source of `Tool`s. It never decides whether a call may run. */
export class Bridge {
  /** Fires when `tools()` or `statuses()` would answer differently. */
  readonly changed = new Emitter();
  readonly #host: WorkerHost;
  readonly #catalogue: Catalogue;
  readonly #closing = new Set<Promise<void>>();
  #workers: Worker[] = [];
  #statuses: WorkerStatus[] = [];
  #isConfiguring = false;
  #isClosed = false;

  constructor({ folder, ...options }: BridgeOptions) {
    const memory = new WorkerMemory(folder);
    this.#catalogue = new Catalogue(memory);
    this.#host = {
      ...options,
      memory,
      onChange: () => this.#update(),
      track: (closing) => {
        this.#closing.add(closing);
        void closing.then(() => this.#closing.delete(closing));
      },
    };
  }

  /** Restarts only the workers whose launch changed. */
  configure(specs: WorkerSpec[]): void {
    if (this.#isClosed) return;
    const identity = ({ name, launch }: WorkerSpec): string => digest([name, launch]);
    const former = new Map(this.#workers.map((worker) => [identity(worker.spec), worker]));
    this.#isConfiguring = true;
    this.#workers = specs.map((spec) => {
      const worker = former.get(identity(spec)) ?? new Worker(spec, this.#host);
      worker.spec = spec;
      if (!former.delete(identity(spec))) worker.start();
      return worker;
    });
    for (const worker of former.values()) worker.stop("down", "It was closed, or its configuration changed.");
    this.#workers.sort((a, b) => (a.spec.name < b.spec.name ? -1 : 1));
    this.#isConfiguring = false;
    this.#update();
  }

  /** `find_tools` and the connected workers' tools, by name. The same array until something changes. */
  tools(): Tool[] {
    return this.#catalogue.tools;
  }

  statuses(): WorkerStatus[] {
    return this.#statuses;
  }

  /** Waits for workers that are starting, but for none beyond 15 seconds after its start. */
  ready(signal: AbortSignal): Promise<void> {
    return untilAborted(Promise.all(this.#workers.map(({ awaited }) => awaited)), signal);
  }

  async close(): Promise<void> {
    this.configure([]);
    this.#isClosed = true;
    await Promise.all(this.#closing);
    await this.#host.memory.close();
  }

  #update(): void {
    if (this.#isConfiguring) return;
    const before = this.tools();
    this.#catalogue.update(this.#workers);
    const statuses = this.#workers.map((worker) => this.#statusOf(worker));
    if (before === this.tools() && digest(statuses) === digest(this.#statuses)) return;
    this.#statuses = statuses;
    this.changed.fire();
  }

  #statusOf({ spec, state, reason }: Worker): WorkerStatus {
    const own = this.tools().filter(({ worker }) => worker === spec.name);
    const tools = own.map(({ name, description, effect }) => ({ name, description, effect }));
    return { name: spec.name, description: spec.description, state, reason, tools };
  }
}
