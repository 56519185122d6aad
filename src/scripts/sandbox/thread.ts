// The entry point of the thread in which scripts run. It takes one job at a time, and blocks whenever the
// script waits. Each job gets a new QuickJS VM, so nothing passes from one to the next.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { EvalFlags, MAX_STACK_SIZE, QuickJS, type JSValueHandle, type QuickJSOptions } from "quickjs-wasi";
import { count, errorMessage, shorten } from "../../core/text";
import { digest } from "../../system/ids";
import { inMebibytes, limits, tooManyCalls } from "../limits";
import {
  runtimeModule,
  type Ending,
  type FromThread,
  type Host,
  type Job,
  type Program,
  type Readings,
  type ScriptDelivery,
  type ScriptRequest,
  type ThreadData,
} from "./protocol";

const longestTimerMs = 2 ** 31 - 1;
const longestError = 10_000;
const publicModule = `export { tools, asyncTools, listTools, ToolNotAllowed, ToolTimeout, ToolCallError } from "${runtimeModule}";`;

const { assets, wakeFlag } = workerData as ThreadData;
const engine = {
  wasm: compile("quickjs"),
  extensions: ["encoding", "structured-clone"].map((name) => ({ name, wasm: compile(`quickjs-${name}`) })),
};
const runtimeCode = readFileSync(join(assets, "script-runtime.js"), "utf8");

function compile(name: string): WebAssembly.Module {
  return new WebAssembly.Module(readFileSync(join(assets, `${name}.wasm`)));
}

function send(message: FromThread): void {
  parentPort!.postMessage(message);
}

/** Blocks the thread until a message comes. */
function receive<Message>(): Message {
  for (;;) {
    const received = receiveMessageOnPort(parentPort!);
    if (received) return received.message as Message;
    Atomics.wait(wakeFlag, 0, 0);
    Atomics.store(wakeFlag, 0, 0);
  }
}

async function serve(): Promise<never> {
  for (;;) {
    const job = receive<Job>();
    const channel = new ScriptChannel(job);
    channel.finish(await runInVm(job, channel));
  }
}

async function runInVm(job: Job, channel: ScriptChannel): Promise<Ending> {
  let runtime: JSValueHandle | undefined;
  const invoke = (name: string, ...args: JSValueHandle[]): void =>
    runtime?.getProp(name).consume((guest) => vm.callFunction(guest, vm.undefined, ...args).dispose());
  const vm: QuickJS = await QuickJS.create({
    ...engine,
    memoryLimit: limits.memoryBytes,
    maxStackSize: MAX_STACK_SIZE,
    wasi: withClock(channel.clock),
    moduleLoader: loaderFor(job.program),
    onUnhandledRejection: (promise, reason, isHandled) =>
      invoke("noteRejection", promise, reason, isHandled ? vm.true : vm.false),
  });
  try {
    const loading = vm.evalCode(runtimeCode, runtimeModule, EvalFlags.TYPE_MODULE);
    vm.executePendingJobs();
    const loaded = await vm.resolvePromise(loading);
    if ("error" in loaded) throw new Error(loaded.error.toString());
    runtime = loaded.value;
    send({ type: "started" });
    const words = [job.program.entry, job.main, job.input].map((text) => vm.newString(text));
    invoke("start", expose(vm, hostFunctions(vm, job, channel)), ...words);
    while (!channel.ending) {
      if (!vm.executePendingJob()) invoke("step");
    }
    return channel.ending;
  } catch (error) {
    const message = errorMessage(error);
    const tooBig = `The script used more than ${inMebibytes(limits.memoryBytes)} of memory.`;
    return { kind: "failed", message: message.includes("out of memory") ? tooBig : message };
  }
}

function hostFunctions(
  vm: QuickJS,
  { program }: Job,
  channel: ScriptChannel,
): Record<keyof Host, HostFunction> {
  return {
    call: (tool, args, key) => channel.call(tool, args, key),
    timer: (ms) => channel.timer(Number(ms)),
    list: () => channel.list(),
    wait: (id) => channel.wait(Number(id)),
    log: (text) => Number(channel.log(text)),
    loadUrl: () => vm.evalCode(readFileSync(join(assets, "script-url.js"), "utf8"), "holdfast:url").dispose(),
    end(kind, text, stack = "") {
      if (kind === "touched") channel.abandon({ kind, tool: text });
      else if (kind === "threw") channel.ending ??= { kind, message: withOwnFrames(text, stack, program) };
      else if (text) channel.returned(text);
      else channel.abandon({ kind: "returned" });
    },
  };
}

type HostFunction = (...args: string[]) => string | number | void;

function expose(vm: QuickJS, functions: Record<string, HostFunction>): JSValueHandle {
  const host = vm.newObject();
  // The VM does not free what a host function returns.
  let lastResult: JSValueHandle | undefined;
  for (const [name, run] of Object.entries(functions)) {
    const guest = vm.newFunction(name, (...args) => {
      lastResult?.dispose();
      try {
        return (lastResult = vm.hostToHandle(run(...args.map(String))));
      } catch (error) {
        // An `Error` would carry the host's stack into the VM.
        throw errorMessage(error);
      }
    });
    host.setProp(name, guest);
  }
  return host;
}

function withClock(clock: Clock): QuickJSOptions["wasi"] {
  return (memory) => ({
    clock_time_get(_clock: number, _precision: bigint, result: number): number {
      new DataView(memory.buffer).setBigUint64(result, BigInt(clock.read()) * 1_000_000n, true);
      return 0;
    },
  });
}

/** Knows only the modules that were found before the run. It never looks at the disk. */
function loaderFor({ modules }: Program): QuickJSOptions["moduleLoader"] {
  return {
    normalize(from, specifier) {
      if (from === runtimeModule || from === "holdfast" || specifier === "holdfast") return specifier;
      const name = modules[from]?.imports[specifier];
      if (typeof name === "string") return name;
      throw `"${specifier}" cannot be loaded while the script runs. Use an import statement.`;
    },
    load: (name) => (name === "holdfast" ? publicModule : (modules[name]?.code ?? "")),
  };
}

/** Keeps the script's own frames, without their columns, which are wrong once the types have been stripped. */
function withOwnFrames(message: string, stack: string, { modules }: Program): string {
  const frames = shorten(stack, longestError)
    .split("\n")
    .filter((line) =>
      Object.keys(modules).some((name) => !name.startsWith("holdfast:") && line.includes(`${name}:`)),
    )
    .map((line) => line.replace(/(:\d+):\d+(\)?)$/, "$1$2"));
  return [shorten(message, longestError), ...new Set(frames)].join("\n");
}

/** Carries one script's requests out of the thread and the replies in. It counts both, so a flood stops here. */
class ScriptChannel {
  readonly clock = new Clock();
  ending?: Ending;
  #requests: ScriptRequest[] = [];
  #lastId = 0;
  #calls = 0;
  #timers = 0;
  #bytes = 0;
  #logRoom: number;
  readonly #keyPrefix?: string;
  /** How often each call has been asked for, by its digest. */
  readonly #times = new Map<string, number>();

  constructor({ readings, isLookAhead, keyPrefix }: Job) {
    this.#keyPrefix = keyPrefix;
    this.#logRoom = isLookAhead ? 0 : limits.logBytes;
    this.clock.add(readings);
  }

  call(tool: string, args: string, key: string): number {
    this.#countCall();
    this.#countValue(`${tool}${args}${key}`, `The arguments of ${shorten(tool, 100)} are`);
    return this.#ask({ kind: "call", id: ++this.#lastId, tool, args, key: key || this.#keyFor(tool, args) });
  }

  #keyFor(tool: string, args: string): string | undefined {
    if (this.#keyPrefix === undefined) return undefined;
    const print = digest([tool, args]);
    const times = (this.#times.get(print) ?? 0) + 1;
    this.#times.set(print, times);
    return `${this.#keyPrefix}:${print}:${times}`;
  }

  list(): number {
    this.#countCall();
    return this.#ask({ kind: "list", id: ++this.#lastId });
  }

  timer(ms: number): number {
    if (++this.#timers > limits.timers)
      this.#fail(`The script set more than ${count(limits.timers, "timer")}.`);
    return this.#ask({
      kind: "timer",
      id: ++this.#lastId,
      ms: Math.min(Math.max(ms || 0, 0), longestTimerMs),
    });
  }

  wait(blockedOn: number): string {
    this.#handOver({ blockedOn: blockedOn || undefined });
    const { id, reply = "", readings = [], skippedMs = 0 } = receive<ScriptDelivery>();
    this.clock.add(readings);
    this.clock.skip(skippedMs);
    this.#countBytes(Buffer.byteLength(reply));
    return `${id} ${reply}`;
  }

  /** A full log does not end the script, which may be halfway through its writes. */
  log(text: string): boolean {
    const room = this.#logRoom;
    if (text && room > 0) {
      this.#logRoom -= Buffer.byteLength(text);
      send({ type: "log", text: this.#logRoom > 0 ? text : lastOfLog(text, room) });
    }
    return this.#logRoom > 0;
  }

  returned(value: string): void {
    this.#countValue(value, "The returned value is");
    this.ending ??= { kind: "returned", value };
  }

  /** Ends the script in the middle of its code. It could catch a throw, so the thread blocks until it is killed. */
  abandon(ending: Ending): never {
    this.#handOver({ ending });
    for (;;) receive();
  }

  finish(ending: Ending): void {
    this.#handOver({ ending }, ending.kind !== "failed");
  }

  #handOver(rest: { blockedOn?: number; ending?: Ending }, isIdle = false): void {
    const requests = rest.ending?.kind === "failed" ? [] : this.#requests;
    const turn = { requests, readings: this.clock.takeFresh(), ...rest };
    this.#requests = [];
    send({ type: "turn", turn, isIdle });
  }

  #ask(request: ScriptRequest): number {
    this.#requests.push(request);
    return request.id;
  }

  #countCall(): void {
    if (++this.#calls > limits.calls) this.#fail(tooManyCalls);
  }

  #countValue(json: string, subject: string): void {
    const bytes = Buffer.byteLength(json);
    if (bytes > limits.valueBytes) this.#fail(`${subject} larger than ${inMebibytes(limits.valueBytes)}.`);
    this.#countBytes(bytes);
  }

  #countBytes(bytes: number): void {
    this.#bytes += bytes;
    if (this.#bytes <= limits.exchangedBytes) return;
    this.#fail(`The script exchanged more than ${inMebibytes(limits.exchangedBytes)} with its tools.`);
  }

  #fail(message: string): never {
    this.abandon({ kind: "failed", message });
  }
}

function lastOfLog(text: string, room: number): string {
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(room));
  return `${text.slice(0, read)}\n[The log has reached ${limits.logBytes / 1000} KB. The rest is left out.]\n`;
}

/** The time as a script sees it: first the readings of an earlier run, then the real time, which is recorded. */
class Clock {
  readonly #recorded: Readings = [];
  #position = 0;
  #timesRead = 0;
  #fresh: Readings = [];
  #latest = 0;
  #skippedMs = 0;

  add(readings: Readings): void {
    for (const reading of readings) this.#recorded.push(reading);
  }

  skip(ms: number): void {
    this.#skippedMs += ms;
  }

  read(): number {
    const recorded = this.#recorded[this.#position];
    if (!recorded) return this.#readAfresh();
    this.#timesRead = (this.#timesRead + 1) % recorded[1];
    if (this.#timesRead === 0) this.#position += 1;
    return (this.#latest = recorded[0]);
  }

  takeFresh(): Readings {
    return this.#fresh.splice(0);
  }

  #readAfresh(): number {
    this.#latest = Math.max(this.#latest, Date.now() + Math.round(this.#skippedMs));
    const last = this.#fresh.at(-1);
    if (last?.[0] === this.#latest) last[1] += 1;
    else this.#fresh.push([this.#latest, 1]);
    return this.#latest;
  }
}

void serve();
