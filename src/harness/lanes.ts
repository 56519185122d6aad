import type { Run } from "../core/run";
import type { Outcome, Tool } from "../core/tool";
import { defer, untilAborted } from "../system/waiting";

/** A call's place in its run's queue for one lane, taken when the call is asked. */
export class Place {
  readonly isWrite: boolean;
  /** Aborts when the caller stops, and for a write when an earlier one ends as `unknown`. */
  readonly signal: AbortSignal;
  /** Whether everything that this call must follow has ended. */
  hasTurn = false;
  readonly #goesAlone: boolean;
  readonly #queue: Set<Place>;
  readonly #halt = new AbortController();
  readonly #turn = defer();

  constructor(queue: Set<Place>, tool: Tool, stop: AbortSignal) {
    this.isWrite = tool.effect !== "read";
    this.signal = this.isWrite ? AbortSignal.any([stop, this.#halt.signal]) : stop;
    this.#goesAlone = goesAlone(tool);
    this.#queue = queue.add(this);
    this.#advance();
  }

  get isHalted(): boolean {
    return this.#halt.signal.aborted;
  }

  turn(): Promise<void> {
    return untilAborted(this.#turn.promise, this.signal);
  }

  leave(outcome: Outcome): void {
    this.#queue.delete(this);
    if (outcome === "unknown") for (const behind of this.#queue) behind.#halt.abort();
    this.#advance();
  }

  /** The turn belongs to the first call, and with it to every read up to the next call that goes alone. */
  #advance(): void {
    let isFirst = true;
    for (const place of this.#queue) {
      if (place.#goesAlone && !isFirst) return;
      place.hasTurn = true;
      place.#turn.resolve();
      if (place.#goesAlone) return;
      isFirst = false;
    }
  }
}

interface Claim {
  tool: Tool;
  admit: () => void;
}

/** Orders calls. A place in a queue blocks only its own run; a lane is occupied only while a call is sent. */
export class Lanes {
  readonly #queues = new WeakMap<Run, Map<string, Set<Place>>>();
  readonly #waiting = new Set<Claim>();
  readonly #sending = new Set<Claim>();
  readonly #maxParallel: () => number;

  constructor(maxParallel: () => number) {
    this.#maxParallel = maxParallel;
  }

  take(run: Run, tool: Tool, stop: AbortSignal): Place {
    if (!tool.lane) return new Place(new Set(), tool, stop);
    const queues = this.#queues.get(run) ?? new Map<string, Set<Place>>();
    const queue = queues.get(tool.lane.name) ?? new Set();
    this.#queues.set(run, queues.set(tool.lane.name, queue));
    return new Place(queue, tool, stop);
  }

  /** Waits for other runs' writes on the lane and for room under `maxParallel`. Undefined if stopped first. */
  async occupy<Result>(
    tool: Tool,
    signal: AbortSignal,
    send: () => Promise<Result>,
  ): Promise<Result | undefined> {
    const { promise, resolve } = defer();
    const claim = { tool, admit: resolve };
    this.#waiting.add(claim);
    this.#admit();
    try {
      await untilAborted(promise, signal);
      return signal.aborted ? undefined : await send();
    } finally {
      this.#waiting.delete(claim);
      this.#sending.delete(claim);
      this.#admit();
    }
  }

  #admit(): void {
    for (const claim of this.#waiting) {
      if (!this.#hasRoom(claim.tool)) continue;
      this.#waiting.delete(claim);
      this.#sending.add(claim);
      claim.admit();
    }
  }

  #hasRoom(tool: Tool): boolean {
    const others = [...this.#sending].map((claim) => claim.tool);
    const clashes = (other: Tool): boolean => other.lane?.name === tool.lane?.name && goesAlone(other);
    if (tool.lane && goesAlone(tool) && others.some(clashes)) return false;
    const busy = new Set(others.flatMap(({ worker }) => worker ?? []));
    return (
      tool.worker === undefined || busy.size === 0 || busy.has(tool.worker) || busy.size < this.#maxParallel()
    );
  }
}

function goesAlone({ effect, lane }: Tool): boolean {
  return effect !== "read" || lane?.exclusive === true;
}
