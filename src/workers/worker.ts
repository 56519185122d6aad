import { errorMessage, oneLine } from "../core/text";
import type { Launch, WorkerSpec, WorkerStatus } from "../core/worker";
import { untilAborted } from "../system/waiting";
import { admit, type Admission } from "./admission";
import { NeedsPerson, type Connection, type Delivery, type Request } from "./connection";
import { listAll } from "./listing";
import { WorkerLog } from "./log";
import type { WorkerMemory } from "./memory";

const patienceMs = 15_000;
const firstRetryMs = 250;
const slowestRetryMs = 60_000;
/** A connection that lasted this long was healthy, and the back-off starts afresh. */
const healthyMs = 30_000;
/** A network comes back by itself; a program that keeps crashing does not. */
const maxLocalRetries = 6;

export interface WorkerHost {
  env: NodeJS.ProcessEnv;
  memory: WorkerMemory;
  track(closing: Promise<void>): void;
  onChange(): void;
}

export interface WorkerRequest extends Omit<Request, "timeoutSeconds"> {
  isRead: boolean;
  /** Asked just before each send. A reason keeps the request from going. */
  obstacle?(): string | undefined;
}

/** One launch of one worker, kept connected. A changed launch is a new `Worker`. */
export class Worker {
  spec: WorkerSpec;
  state: WorkerStatus["state"] = "starting";
  reason?: string;
  /** The latest list. It stays while the worker is down. */
  admission: Admission = { tools: [], leftOut: [] };
  readonly log: WorkerLog;
  /** Resolves when a run should wait for this worker no longer. All runs share the one allowance. */
  awaited: Promise<void> = Promise.resolve();
  readonly #host: WorkerHost;
  /** Aborting it ends every connection, attempt and retry since the last `start`. */
  #life = new AbortController();
  #connection?: Connection;
  #connecting: Promise<void> = Promise.resolve();
  #failures = 0;

  constructor(spec: WorkerSpec, host: WorkerHost) {
    this.spec = spec;
    this.#host = host;
    this.log = new WorkerLog(spec.launch);
  }

  start(): void {
    const { launch, name } = this.spec;
    if (launch.transport === "none") return this.stop(launch.state, launch.reason);
    if (this.#host.memory.isDisabled(name)) return this.stop("down", "It is disabled.");
    this.stop("starting");
    this.#life = new AbortController();
    this.#failures = 0;
    this.#connecting = this.#connect(launch);
    this.awaited = untilAborted(this.#connecting, AbortSignal.timeout(patienceMs));
  }

  stop(state: WorkerStatus["state"], reason?: string): void {
    this.#connection = undefined;
    this.#life.abort();
    this.#enter(state, reason);
  }

  /** Never rejects. Only a read that was turned away at the door is sent a second time. */
  async send(request: WorkerRequest): Promise<Delivery> {
    let delivery = await this.#sendOnce(request);
    if (request.isRead && delivery.kind === "not-sent" && delivery.cure)
      delivery = await this.#sendOnce(request);
    return delivery.kind === "answered" ? delivery : { ...delivery, reason: this.log.mask(delivery.reason) };
  }

  async #sendOnce(request: WorkerRequest): Promise<Delivery> {
    const { timeoutSeconds, launch } = this.spec;
    await untilAborted(this.#connecting, request.signal ?? this.#life.signal);
    const connection = this.#connection;
    if (request.signal?.aborted)
      return { kind: "not-sent", reason: "The call was stopped before it was sent." };
    if (!connection) return { kind: "not-sent", reason: `It is not connected. ${this.reason ?? ""}`.trim() };
    const obstacle = request.obstacle?.();
    if (obstacle) return { kind: "not-sent", reason: obstacle };
    const delivery = await connection.send({ ...request, timeoutSeconds });
    const isExpired = delivery.kind === "not-sent" && delivery.cure === "new-session";
    if (isExpired && connection === this.#connection && launch.transport !== "none") {
      // The worker stays "connected" meanwhile: its tools remain, and calls wait for the new session.
      this.#drop();
      this.#connecting = this.#connect(launch);
    }
    await untilAborted(this.#relisting, request.signal ?? this.#life.signal);
    return delivery;
  }

  #relisting: Promise<void> = Promise.resolve();

  async #connect(launch: Launch): Promise<void> {
    const { signal } = this.#life;
    const startedAt = Date.now();
    let connection: Connection | undefined;
    try {
      const { connect } = await import("./mcp/connect");
      connection = await connect(launch, {
        env: this.#host.env,
        signal,
        track: (closing) => this.#host.track(closing),
        log: (line) => this.log.add(line),
        onListChanged: () => {
          this.#relisting = this.#relisting.then(() => this.#connecting).then(() => this.#relist());
        },
        onLost: (reason) => {
          if (!connection || connection !== this.#connection) return;
          if (Date.now() - startedAt > healthyMs) this.#failures = 0;
          this.#drop();
          this.#fail(launch, reason, true);
        },
      });
      const admission = await this.#list(connection);
      signal.throwIfAborted();
      this.admission = admission;
      this.#connection = connection;
      this.#enter("connected");
    } catch (error) {
      connection?.retire();
      if (!signal.aborted) this.#fail(launch, errorMessage(error), !(error instanceof NeedsPerson));
    }
  }

  async #relist(): Promise<void> {
    const connection = this.#connection;
    if (!connection) return;
    try {
      const admission = await this.#list(connection);
      if (connection !== this.#connection) return;
      this.admission = admission;
      this.#host.onChange();
    } catch (error) {
      this.log.add(errorMessage(error));
    }
  }

  async #list(connection: Connection): Promise<Admission> {
    const admission = admit(await listAll(connection, "tools"));
    const writes = admission.tools.filter(({ claimsReadOnly }) => !claimsReadOnly).map(({ name }) => name);
    await this.#host.memory.rememberWrites(this.spec.name, writes);
    return admission;
  }

  #drop(): void {
    this.#connection?.retire();
    this.#connection = undefined;
  }

  #fail(launch: Launch, reason: string, mayRetry: boolean): void {
    const { signal } = this.#life;
    this.#enter("down", reason);
    if (!mayRetry || (launch.transport === "stdio" && this.#failures >= maxLocalRetries)) return;
    const delay = Math.min(firstRetryMs * 2 ** this.#failures++, slowestRetryMs);
    setTimeout(() => {
      if (!signal.aborted) this.#connecting = this.#connect(launch);
    }, delay).unref();
  }

  #enter(state: WorkerStatus["state"], reason?: string): void {
    this.state = state;
    this.reason = reason && oneLine(this.log.mask(reason), 1000);
    this.log.add(`Holdfast: ${state}. ${reason ?? ""}`);
    this.#host.onChange();
  }
}
