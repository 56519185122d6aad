import type { Host } from "../sandbox/protocol";
import { show } from "./show";

type Callback = (...args: unknown[]) => void;

/** What to do when each timer's request is delivered. */
export const timers = new Map<number, () => void>();

export function installGlobals(host: Host): void {
  Object.assign(globalThis, { console: makeConsole(host), ...makeTimers(host) });
  // Parsing the URL classes takes longer than starting the VM, so only a script that uses them pays for it.
  for (const name of ["URL", "URLSearchParams"]) {
    Object.defineProperty(globalThis, name, {
      configurable: true,
      get(): unknown {
        host.loadUrl();
        return Reflect.get(globalThis, name);
      },
    });
  }
}

function makeConsole(host: Host): Record<string, Callback> {
  // A look-ahead has no room from the start, so logging a stand-in does not touch it.
  let hasRoom = host.log("");
  const log: Callback = (...values) => {
    if (hasRoom) hasRoom = host.log(`${values.map(show).join(" ")}\n`);
  };
  return { log, info: log, warn: log, error: log, debug: log, dir: log, table: log };
}

function makeTimers(host: Host): object {
  /** An interval keeps its first request's id as its handle, and makes a new request each time. */
  const latestRequest = new Map<number, number>();

  function set(repeats: boolean, run: Callback, ms: unknown = 0, ...args: unknown[]): number {
    if (typeof run !== "function") throw new TypeError("A timer needs a function.");
    const request = (): number => host.timer(Number(ms));
    const handle = request();
    function arm(id: number): void {
      latestRequest.set(handle, id);
      timers.set(id, () => {
        if (repeats) arm(request());
        else latestRequest.delete(handle);
        run(...args);
      });
    }
    arm(handle);
    return handle;
  }

  function clear(handle: number): void {
    timers.delete(latestRequest.get(handle) ?? 0);
    latestRequest.delete(handle);
  }

  return {
    setTimeout: set.bind(null, false),
    setInterval: set.bind(null, true),
    clearTimeout: clear,
    clearInterval: clear,
  };
}
