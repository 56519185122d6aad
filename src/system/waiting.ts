/** Resolves when the promise settles or the signal aborts, whichever is first. Never rejects. */
export function untilAborted(promise: Promise<unknown>, signal: AbortSignal): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const finish = (): void => {
      signal.removeEventListener("abort", finish);
      resolve();
    };
    signal.addEventListener("abort", finish);
    promise.then(finish, finish);
  });
}

/** As the promise, but undefined once the signal aborts. */
export async function unlessAborted<Value>(
  promise: Promise<Value>,
  signal?: AbortSignal,
): Promise<Value | undefined> {
  if (!signal) return promise;
  return Promise.race([promise, untilAborted(promise, signal).then(() => undefined)]);
}

export interface Deferred<Value> {
  promise: Promise<Value>;
  resolve: (value: Value) => void;
}

export function defer<Value = void>(): Deferred<Value> {
  let resolve!: (value: Value) => void;
  const promise = new Promise<Value>((settle) => (resolve = settle));
  return { promise, resolve };
}

/** Calls `flush` once for a burst of changes, a short while after it began. */
export class BatchTimer {
  readonly #delayMs: number;
  readonly #flush: () => void;
  #timer?: NodeJS.Timeout;

  constructor(delayMs: number, flush: () => void) {
    this.#delayMs = delayMs;
    this.#flush = flush;
  }

  get isRunning(): boolean {
    return this.#timer !== undefined;
  }

  /** Does nothing if it is already running. */
  start(): void {
    this.#timer ??= setTimeout(() => this.flush(), this.#delayMs);
  }

  /** Starts the wait anew, so that the flush comes only once the burst has ended. */
  restart(): void {
    this.cancel();
    this.start();
  }

  /** Flushes at once, if it is running. */
  flush(): void {
    if (!this.#timer) return;
    this.cancel();
    this.#flush();
  }

  cancel(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}

/** Blocks the thread. Only for short waits in code that cannot be asynchronous. */
export function sleepNow(ms: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}
