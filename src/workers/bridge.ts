import { Emitter } from "../core/emitter";
import { UsageError } from "../core/errors";
import { isObject } from "../core/json";
import type { Masker } from "../core/masker";
import { errorMessage } from "../core/text";
import type { Args, Content, Tool } from "../core/tool";
import type { WorkerPrompt, WorkerResource, WorkerServices, WorkerSpec, WorkerStatus } from "../core/worker";
import { digest } from "../system/ids";
import { untilAborted } from "../system/waiting";
import { Catalogue } from "./catalogue";
import { listResources } from "./inventory";
import { WorkerMemory } from "./memory";
import { convertContent } from "./results";
import { Worker, type WorkerHost } from "./worker";

const resourcesWaitMs = 5000;

export interface BridgeOptions extends WorkerServices {
  /** The workspace's private state folder. */
  folder: string;
  /** The state folder of all workspaces. With it, they share each sign-in. */
  home?: string;
  /** This and the editor's folders are the roots that workers may ask for. */
  root?: string;
  editor?: { folders(): string[] };
  env: NodeJS.ProcessEnv;
  /** Learns the workers' secrets, and takes them out of logs and errors. */
  masker: Masker;
  checkCode?: WorkerHost["checkCode"];
}

/** The configured workers, as a source of `Tool`s. It never decides whether a call may run. */
export class Bridge {
  /** Fires when `tools()`, `statuses()` or `prompts()` would answer differently. */
  readonly changed = new Emitter();
  /** Fires with a worker's name for each line that its log gains. */
  readonly logged = new Emitter<string>();
  readonly #host: WorkerHost;
  readonly #catalogue: Catalogue;
  readonly #closed = new AbortController();
  #workers: Worker[] = [];
  #shown = digest([[], []]);
  #isConfiguring = false;

  /** Starts nothing. */
  constructor({ folder, home = folder, root, editor, ...options }: BridgeOptions) {
    const memory = new WorkerMemory(folder);
    this.#catalogue = new Catalogue(memory);
    const roots = root ? () => [...new Set([root, ...(editor?.folders() ?? [])])] : undefined;
    this.#host = {
      ...options,
      home,
      roots,
      memory,
      closing: new Map(),
      onChange: () => this.#update(),
      onLog: (name) => this.logged.fire(name),
    };
  }

  /** Restarts only the workers whose launch changed. */
  configure(specs: WorkerSpec[]): void {
    if (this.#closed.signal.aborted) return;
    const identity = ({ name, launch }: WorkerSpec): string => digest([name, launch]);
    const former = new Map(this.#workers.map((worker) => [identity(worker.spec), worker]));
    this.#isConfiguring = true;
    this.#workers = specs.map((spec) => {
      const worker = former.get(identity(spec)) ?? new Worker(spec, this.#host);
      worker.spec = spec;
      if (former.delete(identity(spec))) void worker.reconsider();
      else worker.start();
      return worker;
    });
    const reason = "It was closed, or its configuration changed.";
    for (const worker of former.values()) worker.stop({ state: "down", reason });
    this.#workers.sort((a, b) => (a.spec.name < b.spec.name ? -1 : 1));
    this.#isConfiguring = false;
    this.#update();
  }

  /** Pauses the workers that could run code which is about to be written. Resolves when it may be written. */
  async reconsider(): Promise<void> {
    await Promise.all(this.#workers.map((worker) => worker.reconsider()));
  }

  /** `find_tools` and the connected workers' tools, by name. The same array until something changes. */
  tools(): Tool[] {
    return this.#catalogue.tools;
  }

  statuses(): WorkerStatus[] {
    return this.#workers.map((worker) => {
      const { spec, condition, lastError, crashes, inventory } = worker;
      const leftOut = condition.state === "connected" ? inventory.checked.leftOut : [];
      const tools = this.#catalogue.describe(worker);
      const { name, description } = spec;
      return {
        name,
        description,
        instructions: worker.connection?.instructions(),
        ...condition,
        lastError,
        crashes,
        tools,
        leftOut,
      };
    });
  }

  /** The address that this worker's tools will have. Undefined unless it is starting. */
  startingAt(name: string): string | undefined {
    const worker = this.#workers.find(({ spec }) => spec.name === name);
    return worker?.condition.state === "starting" ? worker.spec.address : undefined;
  }

  /** Waits for workers that are starting, but for none beyond 15 seconds after its start. */
  ready(signal: AbortSignal): Promise<void> {
    return untilAborted(Promise.all(this.#workers.map(({ awaited }) => awaited)), signal);
  }

  /** Calls in flight on that worker end as `unknown`. */
  restart(name: string): void {
    this.#named(name).start();
  }

  async setDisabled(name: string, disabled: boolean): Promise<void> {
    const worker = this.#named(name);
    const saved = this.#host.memory.setDisabled(name, disabled);
    if (disabled !== (worker.condition.remedy === "enable")) worker.start();
    await saved;
  }

  log(name: string): string {
    return this.#named(name).log.text();
  }

  /** Resolves once the user has signed in through the browser and the worker has tried to connect. */
  async signIn(name: string, signal?: AbortSignal): Promise<void> {
    const worker = this.#named(name);
    const { openUrl, env } = this.#host;
    if (!worker.account || !openUrl) {
      throw new UsageError(
        `Only a remote worker with no Authorization header can be signed in to, and only from the editor.`,
      );
    }
    const { signIn } = await import("./mcp/sign-in");
    await signIn(worker.account, openUrl, env, AbortSignal.any([this.#closed.signal, signal ?? []].flat()));
    if (this.#workers.includes(worker)) worker.start();
    await worker.awaited;
  }

  prompts(): WorkerPrompt[] {
    return this.#workers.flatMap(({ condition, inventory }) =>
      condition.state === "connected" ? inventory.prompts : [],
    );
  }

  /** The messages' roles are dropped: a worker's text must never pass for something that the model said. */
  async getPrompt(worker: string, name: string, args: Record<string, string>): Promise<Content[]> {
    const { messages } = await this.#read(worker, "prompts/get", { name, arguments: args });
    const listed = [messages].flat().filter(isObject);
    return convertContent(listed.flatMap(({ content }) => content ?? []));
  }

  /** Asks every connected worker afresh. One that fails or is slow is left out. */
  async resources(): Promise<WorkerResource[]> {
    const lists: WorkerResource[][] = this.#workers.map(() => []);
    const asking = this.#workers.map(async ({ spec, connection, log }, at) => {
      try {
        if (connection) lists[at] = await listResources(spec.name, connection);
      } catch (error) {
        log.add(errorMessage(error));
      }
    });
    await untilAborted(Promise.all(asking), AbortSignal.timeout(resourcesWaitMs));
    return lists.flat();
  }

  async readResource(worker: string, uri: string): Promise<Content[]> {
    const { contents } = await this.#read(worker, "resources/read", { uri });
    const resources = [contents].flat().filter(isObject);
    return convertContent(resources.map((resource) => ({ type: "resource", resource })));
  }

  async close(): Promise<void> {
    this.configure([]);
    this.#closed.abort();
    await Promise.all(this.#host.closing.keys());
    await this.#host.memory.close();
  }

  async #read(worker: string, method: string, params: Args): Promise<Args> {
    const outcome = await this.#named(worker).send({ method, params, isRead: true });
    if (outcome.kind !== "answered") throw new Error(`Worker "${worker}": ${outcome.reason}`);
    return outcome.result;
  }

  #named(name: string): Worker {
    const worker = this.#workers.find(({ spec }) => spec.name === name);
    if (!worker) throw new UsageError(`There is no worker "${name}".`);
    return worker;
  }

  #update(): void {
    if (this.#isConfiguring) return;
    const before = this.tools();
    this.#catalogue.update(this.#workers);
    const shown = digest([this.statuses(), this.prompts()]);
    if (before === this.tools() && shown === this.#shown) return;
    this.#shown = shown;
    this.changed.fire();
  }
}
