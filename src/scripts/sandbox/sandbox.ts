import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { defer } from "../../system/waiting";
import type { Ending, FromThread, Job, ScriptDelivery, ScriptTurn, ThreadData } from "./protocol";

export const stopped: Ending = { kind: "halted", message: "The script was stopped." };

/** The main thread's handle on a script that runs in another. It enforces the time limit, even on an endless loop. */
export class ScriptSandbox {
  /** Set once, by whatever ends the script first. */
  ending?: Ending;
  /** Lets a caller that waits for something else notice the ending. */
  onEnd?: () => void;
  onLog?: (text: string) => void;
  readonly #threads: ThreadPool;
  readonly #seconds: number;
  readonly #signal: AbortSignal;
  readonly #stop = (): void => this.end(stopped);
  #thread?: Thread;
  #turn = defer<ScriptTurn>();
  #msLeft: number;
  #running?: { since: number; timer: NodeJS.Timeout };

  constructor(threads: ThreadPool, seconds: number, signal: AbortSignal) {
    this.#threads = threads;
    this.#seconds = seconds;
    this.#signal = signal;
    this.#msLeft = seconds * 1000;
  }

  start(job: Job): Promise<ScriptTurn> {
    if (this.#signal.aborted) this.#stop();
    if (!this.ending) {
      this.#signal.addEventListener("abort", this.#stop);
      this.#thread = this.#threads.take();
      this.#thread.listener = (message) => this.#receive(message);
    }
    return this.#send(job);
  }

  deliver(delivery: ScriptDelivery): Promise<ScriptTurn> {
    this.startTime();
    return this.#send(delivery);
  }

  /** Counts time against the script's limit, from now to the end of its next turn. */
  startTime(): void {
    if (this.ending || this.#running) return;
    this.#running = { since: performance.now(), timer: setTimeout(() => this.#timeOut(), this.#msLeft) };
  }

  spend(ms: number): void {
    this.#msLeft -= ms;
    if (this.#msLeft <= 0) this.#timeOut();
  }

  end(ending: Ending, isIdle = false): void {
    if (this.ending) return;
    this.ending = ending;
    this.#pauseTime();
    this.#signal.removeEventListener("abort", this.#stop);
    if (this.#thread) this.#threads.giveBack(this.#thread, isIdle);
    this.#turn.resolve({ requests: [], readings: [], ending });
    this.onEnd?.();
  }

  #send(message: Job | ScriptDelivery): Promise<ScriptTurn> {
    if (this.ending) return Promise.resolve({ requests: [], readings: [], ending: this.ending });
    this.#turn = defer();
    this.#thread?.send(message);
    return this.#turn.promise;
  }

  #receive(message: FromThread | { type: "lost" }): void {
    if (message.type === "started") return this.startTime();
    if (message.type === "log") return this.onLog?.(message.text);
    if (message.type === "lost")
      return this.end({ kind: "failed", message: "The script's sandbox crashed." });
    this.#turn.resolve(message.turn);
    if (message.turn.ending) this.end(message.turn.ending, message.isIdle);
    else this.#pauseTime();
  }

  #pauseTime(): void {
    if (!this.#running) return;
    const { since, timer } = this.#running;
    clearTimeout(timer);
    this.#running = undefined;
    this.spend(performance.now() - since);
  }

  #timeOut(): void {
    const message = `The script used more than ${this.#seconds} s of its own time. meta.timeoutSeconds raises the limit.`;
    this.end({ kind: "failed", message });
  }
}

/** Enough for a script, its look-ahead and a guard. */
const maxIdle = 3;

class Thread {
  listener?: (message: FromThread | { type: "lost" }) => void;
  readonly assets: string;
  readonly worker: Worker;
  readonly #wakeFlag = new Int32Array(new SharedArrayBuffer(4));

  constructor(assets: string) {
    this.assets = assets;
    const workerData: ThreadData = { assets, wakeFlag: this.#wakeFlag };
    this.worker = new Worker(join(assets, "script-thread.js"), { workerData, env: {}, execArgv: [] });
    this.worker.on("message", (message: FromThread) => this.listener?.(message));
    this.worker.on("exit", () => {
      idle.delete(this);
      this.listener?.({ type: "lost" });
    });
    // "exit" follows. The error itself would show paths of the host.
    this.worker.on("error", () => {});
  }

  send(message: Job | ScriptDelivery): void {
    this.worker.postMessage(message);
    Atomics.store(this.#wakeFlag, 0, 1);
    Atomics.notify(this.#wakeFlag, 0);
  }
}

/** Starting a thread costs several times more than starting a VM in one, so the process keeps a few. */
const idle = new Set<Thread>();

/** Lends threads to one workspace's scripts. */
export class ThreadPool {
  readonly #assets: string;
  readonly #lent = new Set<Thread>();

  constructor(assets: string) {
    this.#assets = assets;
  }

  take(): Thread {
    const thread = [...idle].find(({ assets }) => assets === this.#assets) ?? new Thread(this.#assets);
    idle.delete(thread);
    this.#lent.add(thread);
    thread.worker.ref();
    return thread;
  }

  /** A thread that is not idle is ended wherever it is, even in an endless loop. */
  giveBack(thread: Thread, isIdle: boolean): void {
    thread.listener = undefined;
    // Closing has taken it back already, and is ending it.
    if (!this.#lent.delete(thread)) return;
    thread.worker.unref();
    if (isIdle && idle.size < maxIdle) idle.add(thread);
    else void thread.worker.terminate();
  }

  async close(): Promise<void> {
    const ending = [...this.#lent].map(({ worker }) => worker.terminate());
    this.#lent.clear();
    await Promise.all(ending);
  }
}
