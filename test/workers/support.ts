import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import type { RunEventBody } from "../../src/core/events";
import { resultText, type Args, type CallContext } from "../../src/core/tool";
import type { OAuthClient, WorkerSpec } from "../../src/core/worker";
import { Masker } from "../../src/core/masker";
import { Bridge, type BridgeOptions } from "../../src/workers/bridge";
import { makeFolder, readLines, repository, write } from "../support/folders";

export const never = new AbortController().signal;
export const read = (name: string, more = {}) => ({
  ...tool(name, more),
  annotations: { readOnlyHint: true },
});
export const tool = (name: string, more = {}) => ({ name, inputSchema: { type: "object" }, ...more });

/** A `scripted-worker.mjs`. `entry` is its configuration. */
export function scripted(script: object) {
  const file = join(makeFolder(), "script.json");
  const rewrite = (next: object) => write(file, next);
  rewrite(script);
  const arrivals = (method = "tools/call") =>
    readLines(`${file}.log`).filter((line) => line.method === method);
  const entry = {
    command: process.execPath,
    args: [join(repository, "test/fixtures/scripted-worker.mjs"), file],
  };
  return { entry, rewrite, arrivals, starts: () => arrivals("started") };
}

type Entry =
  | { command: string; args?: string[]; env?: Record<string, string> }
  | { url: string; headers?: Record<string, string>; transport?: "sse"; oauth?: OAuthClient };

export function spec(name: string, entry: Entry, more: Partial<WorkerSpec> = {}): WorkerSpec {
  const launch: WorkerSpec["launch"] =
    "url" in entry
      ? { transport: "http", headers: {}, ...entry }
      : { transport: "stdio", args: [], env: {}, cwd: repository, ...entry };
  return { name, launch, effects: [], timeoutSeconds: 60, exclusive: false, ...more };
}

/** A bridge with no gate before it, for what the gate would hide or has no part in. */
export function makeBridge(specs: WorkerSpec[], options: Partial<BridgeOptions> = {}) {
  const folder = options.folder ?? makeFolder();
  const bridge = new Bridge({ folder, masker: new Masker(), env: { PATH: process.env.PATH }, ...options });
  onTestFinished(() => bridge.close());
  bridge.configure(specs);
  const events: RunEventBody[] = [];
  const find = (name: string) => bridge.tools().find((each) => each.name === name)!;
  const context = (more: Partial<CallContext> = {}) =>
    ({
      run: { view: {}, emit: (event: RunEventBody) => void events.push(event) },
      callId: "call",
      assessment: { effect: "irreversible" },
      signal: never,
      available: () => bridge.tools(),
      ...more,
    }) as CallContext;
  return {
    bridge,
    folder,
    events,
    find,
    context,
    status: (name = specs[0]!.name) => bridge.statuses().find((each) => each.name === name)!,
    names: () => bridge.tools().flatMap(({ name, worker }) => (worker ? name : [])),
    call: async (name: string, args: Args = {}, more: Partial<CallContext> = {}) => {
      const result = await find(name).run(
        args,
        context({ assessment: { effect: find(name).effect }, ...more }),
      );
      return { ...result, text: resultText(result) };
    },
  };
}

export async function openBridge(specs: WorkerSpec[], options: Partial<BridgeOptions> = {}) {
  const made = makeBridge(specs, options);
  await made.bridge.ready(never);
  // On a busy machine, loading the SDK's source can outlast the bridge's patience.
  await vi.waitUntil(() => made.bridge.statuses().every(({ state }) => state !== "starting"), 40_000);
  return made;
}

/** A process that has died but is not yet reaped does not count. */
export function isRunning(pid: number) {
  if (process.platform === "win32") {
    return spawnSync("tasklist", ["/fi", `pid eq ${pid}`], { encoding: "utf8" }).stdout.includes(` ${pid} `);
  }
  return /^\s*[^Z\s]/.test(spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).stdout);
}

/** Bundles a fixture the way the product is bundled, so that plain Node can run it. */
export async function bundle(fixture: string) {
  const { build } = await import("esbuild");
  const outfile = join(makeFolder(), "bundle.cjs");
  const entryPoints = [join(repository, "test/fixtures", fixture)];
  await build({
    entryPoints,
    outfile,
    bundle: true,
    platform: "node",
    mainFields: ["module", "main"],
    logLevel: "error",
  });
  return outfile;
}
