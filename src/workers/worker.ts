import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { credentialsOfWorker } from "../core/credentials";
import type { Masker } from "../core/masker";
import { errorMessage, oneLine, shorten, withoutControls } from "../core/text";
import type { CodeCheck, LocalLaunch, WorkerServices, WorkerSpec, WorkerStatus } from "../core/worker";
import { digest } from "../system/ids";
import { untilAborted } from "../system/waiting";
import {
  NeedsPerson,
  NeedsSignIn,
  type Account,
  type Connection,
  type McpRequest,
  type SendOutcome,
  type WorkerProcess,
} from "./connection";
import { startWorker } from "./environment";
import { Inventory } from "./inventory";
import type { WorkerMemory } from "./memory";

const startWaitMs = 15_000;
const relistWaitMs = 3000;
const commandPollMs = 100;
const firstRetryMs = 250;
const slowestRetryMs = 60_000;
/** Up to this many failures in a row, runs and calls wait for a lost worker to come back. */
const awaitedRetries = 3;
/** A network comes back by itself; a program that keeps crashing does not. */
const maxLocalRetries = 6;
/** A connection that lasted this long was healthy, and the back-off starts afresh. */
const healthyMs = 30_000;

export interface WorkerHost extends WorkerServices {
  env: NodeJS.ProcessEnv;
  home: string;
  roots?: () => string[];
  memory: WorkerMemory;
  masker: Masker;
  /** Connections that are being closed, with the name of their worker. */
  closing: Map<Promise<void>, string>;
  checkCode?: (launch: LocalLaunch) => CodeCheck;
  onChange(): void;
  onLog(worker: string): void;
}

interface WorkerRequest extends Omit<McpRequest, "timeoutSeconds"> {
  isRead: boolean;
  /** Asked just before each send. If it gives a reason, the request is not sent. */
  whyNotSend?(): string | undefined;
}

type Condition = Pick<WorkerStatus, "state" | "reason" | "remedy" | "awaitsCode">;

/** One launch of one worker, kept connected. A changed launch is a new `Worker`. */
export class Worker {
  spec: WorkerSpec;
  condition: Condition = { state: "starting" };
  lastError?: string;
  crashes?: number;
  connection?: Connection;
  /** Resolves when runs and calls should wait for this worker no longer. They all share one time limit. */
  awaited: Promise<void> = Promise.resolve();
  readonly log: WorkerLog;
  readonly inventory: Inventory;
  readonly account?: Account;
  readonly #host: WorkerHost;
  /** Aborting it ends every connection, attempt and retry since the last `start`. */
  #life = new AbortController();
  #attempt: Promise<void> = Promise.resolve();
  #failures = 0;
  readonly #inFlight = new Set<Promise<SendOutcome>>();
  /** From the latest attempt to start a local worker. */
  #code?: CodeCheck;
  /** Set while the worker finishes its calls and exits, because its code awaits the user's review. */
  #pausing?: Promise<void>;

  constructor(spec: WorkerSpec, host: WorkerHost) {
    this.spec = spec;
    this.#host = host;
    this.log = new WorkerLog(spec, host.masker, () => host.onLog(spec.name));
    this.account = accountFor(spec.launch, host);
    this.inventory = new Inventory({
      worker: spec.name,
      memory: host.memory,
      connection: () => this.#attempt.then(() => this.connection),
      log: (line) => this.log.add(line),
      onChange: () => host.onChange(),
    });
  }

  start(): void {
    const { launch, name } = this.spec;
    this.crashes = undefined;
    if (this.#host.memory.isDisabled(name))
      return this.stop({ state: "down", reason: "It is disabled.", remedy: "enable" });
    if (launch.transport === "none") return this.stop({ state: launch.state, reason: launch.reason });
    this.#life.abort();
    this.#life = new AbortController();
    this.#code = undefined;
    this.#failures = 0;
    this.#reconnect({ delayMs: 0, isAwaited: true });
    this.#enter({ state: "starting" });
  }

  stop(condition: Condition): void {
    this.connection = undefined;
    this.#code = undefined;
    this.#life.abort();
    this.#enter(condition);
  }

  /**
   * Stops a local worker while it could load changed code that the user has not reviewed, and starts it
   * again afterwards. Resolves when it is safe to write that code.
   */
  reconsider(): Promise<unknown> {
    const reason = this.#whyWait();
    const { awaitsCode, reason: shown } = this.condition;
    if (reason && !awaitsCode) {
      this.connection = undefined;
      this.#pausing = this.#pause();
    }
    if (reason && reason !== shown) this.#enter({ state: "waiting", reason, awaitsCode: true });
    if (!reason && awaitsCode && !this.#pausing) this.start();
    return this.#pausing ?? (this.#code?.holdsCalls() ? Promise.all(this.#inFlight) : Promise.resolve());
  }

  #whyWait(): string | undefined {
    try {
      return this.#code?.whyWait(this.connection !== undefined);
    } catch (error) {
      return `Its code cannot be checked: ${errorMessage(error)}`;
    }
  }

  /** Calls in flight get their answers first, so that none is left in doubt. */
  async #pause(): Promise<void> {
    const life = this.#life;
    await Promise.all(this.#inFlight);
    life.abort();
    await this.#closed();
    this.#pausing = undefined;
    void this.reconsider();
  }

  #closed(): Promise<unknown> {
    const { closing } = this.#host;
    return Promise.all([...closing.keys()].filter((each) => closing.get(each) === this.spec.name));
  }

  /** Never rejects. Only a read is sent again, and only if it was refused for a stale session or token. */
  async send(request: WorkerRequest): Promise<SendOutcome> {
    let outcome = await this.#sendOnce(request);
    if (request.isRead && outcome.kind === "not-sent" && outcome.cure)
      outcome = await this.#sendOnce(request);
    if (outcome.kind !== "answered") return { ...outcome, reason: this.#host.masker.mask(outcome.reason) };
    this.#failures = 0;
    if (this.inventory.fetches === 0) return outcome;
    // A call such as a login changes the tools, and the model's next step should have the new ones.
    const relisted = untilAborted(this.inventory.current.tools, AbortSignal.timeout(relistWaitMs));
    await untilAborted(relisted, request.signal ?? this.#life.signal);
    return outcome;
  }

  async #sendOnce(request: WorkerRequest): Promise<SendOutcome> {
    const signal = request.signal ?? this.#life.signal;
    if (!this.connection) await untilAborted(this.awaited, signal);
    while (this.connection && this.#code?.holdsCalls() && !signal.aborted) await sleep(commandPollMs);
    // Another process may have changed its code a moment ago.
    void this.reconsider();
    const { connection } = this;
    if (request.signal?.aborted)
      return { kind: "not-sent", reason: "The call was stopped before it was sent." };
    if (!connection)
      return { kind: "not-sent", reason: `It is not connected. ${this.condition.reason ?? ""}`.trim() };
    const reason = request.whyNotSend?.();
    if (reason) return { kind: "not-sent", reason };
    const sending = connection.send({ timeoutSeconds: this.spec.timeoutSeconds, ...request });
    this.#inFlight.add(sending);
    const outcome = await sending;
    this.#inFlight.delete(sending);
    // A new handshake is also what finds out whether the user must sign in.
    const needsSession = outcome.kind === "not-sent" && outcome.cure && outcome.cure !== "new-token";
    // The worker stays "connected" meanwhile: its tools remain, and calls wait for the new session.
    if (needsSession && connection === this.connection) this.#reconnect({ delayMs: 0, isAwaited: true });
    return outcome;
  }

  #reconnect({ delayMs, isAwaited }: { delayMs: number; isAwaited: boolean }): void {
    const { signal } = this.#life;
    this.connection?.retire();
    this.connection = undefined;
    this.#attempt = sleep(delayMs, undefined, { signal })
      .then(() => this.#connect(signal))
      .catch((error: unknown) => {
        if (!signal.aborted) this.#fail(error, false);
      });
    if (!isAwaited) return;
    const listed = this.#attempt.then(() => (this.connection ? this.inventory.current.tools : undefined));
    this.awaited = untilAborted(untilAborted(listed, AbortSignal.timeout(startWaitMs)), signal);
  }

  async #connect(signal: AbortSignal): Promise<void> {
    const { launch, name } = this.spec;
    const { env, closing, elicit } = this.#host;
    if (launch.transport === "none") return;
    const track = (work: Promise<void>): void => {
      closing.set(work, name);
      void work.then(() => closing.delete(work));
    };
    let process: WorkerProcess | undefined;
    if (launch.transport === "stdio") {
      // The process before this one may still hold a port or a lock.
      await this.#closed();
      signal.throwIfAborted();
      this.#code = this.#host.checkCode?.(launch);
      void this.reconsider();
      if (this.condition.awaitsCode) return;
      process = startWorker(launch, { env, signal, track });
      await untilAborted(process.started, signal);
    }
    const { connect } = await import("./mcp/connect").catch(async (error: unknown) => {
      await process?.release();
      throw error;
    });
    let onLost: ((reason: string) => void) | undefined;
    const connection = await connect(launch, {
      env,
      signal,
      account: this.account,
      roots: this.#host.roots,
      elicit: elicit && ((question, unwanted) => elicit({ worker: name, ...question }, unwanted)),
      track,
      process,
      log: (line) => this.log.add(line),
      onListChanged: (listing) => this.inventory.refresh(listing),
      onLost: (reason) => onLost?.(reason),
    });
    try {
      const checked = await this.inventory.fetchTools(connection);
      connection.throwIfClosed();
      this.inventory.checked = checked;
    } catch (error) {
      connection.retire();
      throw error;
    }
    const connectedAt = Date.now();
    onLost = (reason) => {
      if (connection !== this.connection) return;
      if (Date.now() - connectedAt > healthyMs) this.#failures = 0;
      if (launch.transport === "stdio") this.crashes = (this.crashes ?? 0) + 1;
      this.#fail(reason, true);
    };
    this.connection = connection;
    this.inventory.refresh("prompts");
    this.#enter({ state: "connected" });
  }

  #fail(error: unknown, wasConnected: boolean): void {
    const reason = oneLine(this.#host.masker.mask(errorMessage(error)), 2000);
    const failures = this.#failures++;
    const isExhausted = this.spec.launch.transport === "stdio" && failures >= maxLocalRetries;
    this.lastError = reason;
    if (error instanceof NeedsPerson || isExhausted) {
      const remedy = error instanceof NeedsSignIn && this.account ? "sign-in" : "restart";
      this.connection?.retire();
      this.connection = undefined;
      this.#code = undefined;
      return this.#enter({ state: "down", reason, remedy });
    }
    const isAwaited = wasConnected && failures < awaitedRetries;
    this.#reconnect({ delayMs: Math.min(firstRetryMs * 2 ** failures, slowestRetryMs), isAwaited });
    this.#enter(isAwaited ? { state: "starting", reason } : { state: "down", reason, remedy: "restart" });
  }

  #enter(condition: Condition): void {
    this.condition = condition;
    this.log.note(`Holdfast: ${condition.state}. ${condition.reason ?? ""}`.trim());
    this.#host.onChange();
  }
}

/** Undefined for a worker that is local or brings its own credentials, or when there is nowhere to keep tokens. */
function accountFor(
  launch: WorkerSpec["launch"],
  { secrets, home, masker }: WorkerHost,
): Account | undefined {
  if (!secrets || !("url" in launch)) return undefined;
  if (Object.keys(launch.headers).some((name) => name.toLowerCase() === "authorization")) return undefined;
  const { url, oauth = {} } = launch;
  // Tokens belong to an address and a client, not to a worker's name. `home` holds their lock, so it counts too.
  const key = `holdfast.oauth.${digest([home, url, oauth.clientId])}`;
  return {
    url,
    oauth,
    secrets,
    key,
    lockFolder: join(home, "locks"),
    hide: (secret) => masker.add([{ name: "token", value: secret }]),
  };
}

const maxLines = 1000;
const maxLineLength = 2000;

/** A worker's latest output, with secrets masked. */
export class WorkerLog {
  readonly #lines: (string | (() => string))[] = [];
  readonly #masker: Masker;
  readonly #onAdded?: () => void;

  constructor(spec: WorkerSpec, masker: Masker, onAdded?: () => void) {
    this.#onAdded = onAdded;
    this.#masker = masker;
    masker.add(credentialsOfWorker(spec));
  }

  add(line: string): void {
    // Copied, because a slice of a huge line would keep all of that line in memory.
    this.#push(Buffer.from(this.#show(new Date(), line)).toString());
  }

  /** A line of Holdfast's own. It is masked only when read, so that starting does not wait for the secret files. */
  note(line: string): void {
    const at = new Date();
    this.#push(() => this.#show(at, line));
  }

  text(): string {
    // Masked again, since a worker starts before the workspace has been searched for secrets.
    return this.#masker.mask(
      this.#lines.map((line) => (typeof line === "string" ? line : line())).join("\n"),
    );
  }

  #show(at: Date, line: string): string {
    return `${at.toISOString()} ${withoutControls(this.#masker.mask(shorten(line, maxLineLength)))}`;
  }

  #push(line: string | (() => string)): void {
    if (this.#lines.push(line) > maxLines) this.#lines.shift();
    this.#onAdded?.();
  }
}
