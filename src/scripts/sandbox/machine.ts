import { readFileSync } from "node:fs";
import { join } from "node:path";
import { EvalFlags, MAX_STACK_SIZE, QuickJS, type JSValueHandle, type QuickJSOptions } from "quickjs-wasi";
import { errorMessage, shorten } from "../../core/text";
import { inMebibytes, limits } from "../limits";
import type { Clock } from "./clock";
import type { Exchange } from "./exchange";
import { runtimeModule, type Ending, type Host, type Job, type Program } from "./protocol";

const longestError = 10_000;
const publicModule = `export { tools, asyncTools, listTools, ToolNotAllowed, ToolTimeout, ToolCallError } from "${runtimeModule}";`;

/** QuickJS, compiled once for its thread. Each job gets a new VM, so nothing passes from one to the next. */
export class Machine {
  readonly #assets: string;
  readonly #engine: Pick<QuickJSOptions, "wasm" | "extensions">;
  readonly #runtime: string;

  constructor(assets: string) {
    this.#assets = assets;
    const compile = (name: string): WebAssembly.Module =>
      new WebAssembly.Module(readFileSync(join(assets, `${name}.wasm`)));
    this.#engine = {
      wasm: compile("quickjs"),
      extensions: ["encoding", "structured-clone"].map((name) => ({
        name,
        wasm: compile(`quickjs-${name}`),
      })),
    };
    this.#runtime = this.#read("script-runtime.js");
  }

  async run(job: Job, exchange: Exchange, onStart: () => void): Promise<Ending> {
    let runtime: JSValueHandle | undefined;
    const invoke = (name: string, ...args: JSValueHandle[]): void =>
      runtime?.getProp(name).consume((guest) => vm.callFunction(guest, vm.undefined, ...args).dispose());
    const vm: QuickJS = await QuickJS.create({
      ...this.#engine,
      memoryLimit: limits.memoryBytes,
      maxStackSize: MAX_STACK_SIZE,
      wasi: withClock(exchange.clock),
      moduleLoader: loaderFor(job.program),
      onUnhandledRejection: (promise, reason, isHandled) =>
        invoke("noteRejection", promise, reason, isHandled ? vm.true : vm.false),
    });
    try {
      const loading = vm.evalCode(this.#runtime, runtimeModule, EvalFlags.TYPE_MODULE);
      vm.executePendingJobs();
      const loaded = await vm.resolvePromise(loading);
      if ("error" in loaded) throw new Error(loaded.error.toString());
      runtime = loaded.value;
      onStart();
      const words = [job.program.entry, job.main, job.input].map((text) => vm.newString(text));
      invoke("start", expose(vm, this.#host(vm, job, exchange)), ...words);
      while (!exchange.ending) {
        if (!vm.executePendingJob()) invoke("step");
      }
      return exchange.ending;
    } catch (error) {
      const message = errorMessage(error);
      const tooBig = `The script used more than ${inMebibytes(limits.memoryBytes)} of memory.`;
      return { kind: "failed", message: message.includes("out of memory") ? tooBig : message };
    }
  }

  #host(vm: QuickJS, { program }: Job, exchange: Exchange): Record<keyof Host, HostFunction> {
    return {
      call: (tool, args, key) => exchange.call(tool, args, key),
      timer: (ms) => exchange.timer(Number(ms)),
      list: () => exchange.list(),
      wait: (id) => exchange.wait(Number(id)),
      log: (text) => Number(exchange.log(text)),
      loadUrl: () => vm.evalCode(this.#read("script-url.js"), "holdfast:url").dispose(),
      end(kind, text, stack = "") {
        if (kind === "touched") exchange.abandon({ kind, tool: text });
        else if (kind === "threw") exchange.ending ??= { kind, message: withOwnFrames(text, stack, program) };
        else if (text) exchange.returned(text);
        else exchange.abandon({ kind: "returned" });
      },
    };
  }

  #read(name: string): string {
    return readFileSync(join(this.#assets, name), "utf8");
  }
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

/** Keeps the script's own frames, without their columns, which stripping the types has moved. */
function withOwnFrames(message: string, stack: string, { modules }: Program): string {
  const frames = shorten(stack, longestError)
    .split("\n")
    .filter((line) => Object.keys(modules).some((name) => line.includes(`${name}:`)))
    .map((line) => line.replace(/(:\d+):\d+(\)?)$/, "$1$2"));
  return [shorten(message, longestError), ...new Set(frames)].join("\n");
}
