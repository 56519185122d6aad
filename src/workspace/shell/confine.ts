// A program of its own, because it has to tidy up after a command even when Holdfast has been killed.
// Each line of its input is a command, as JSON. The end of its input stops the one that runs.
// All that the command prints goes to its output, and what Holdfast has to say to its error stream.
// It takes another command only if nothing can be left of the last. Otherwise it exits, with that command's status.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Writable } from "node:stream";
import { errorMessage } from "../../core/text";
import { orNothing } from "../../system/files";
import { untilAborted } from "../../system/waiting";
import type { PathPolicy } from "../path-policy";
import { isFile, isFolder } from "../paths";
import { dropChangedCaches, useCaches } from "./cache-limit";
import { cachesIn } from "./caches";
import { asLine, pathPolicyOf, type ConfineRequest } from "./confinement";
import type { ConfineReport } from "./confiner";
import { behindRelay } from "./connect";
import { writtenBetween } from "./copies";
import { inBash } from "./invocation";
import { hearLookups } from "./lookups";
import { refusedHosts } from "./network-hints";
import { makePlaceholders, releasePlaceholders, removeCopies, watchProtected } from "./protected-files";
import { explainRefusals } from "./refusals";
import { saveRefs } from "./repositories";
import { secretsList } from "./sockets";
import { fileIdentity, watchMounts } from "./watch-mounts";
import { wrap } from "./wrap";

const lastOutputMs = 500;
/** How much of the output's end is searched for signs that the sandbox was in the way. */
const explainedBytes = 16_000;
/**
 * Files that Holdfast's own parent left open would reach the command, past every mount. Node closes them for a child
 * only on macOS. Descriptor 3 has the mounts.
 */
const closeInherited = "for fd in /proc/self/fd/*; do fd=${fd##*/}; ((fd < 4)) || exec {fd}<&-; done";

const stopping = new AbortController();

/** All that belongs to one command. */
interface CommandScope {
  /** Aborts once it has been tidied up after. */
  over: AbortSignal;
  /** What the model must know of how the sandbox affected it. */
  notes: string[];
  /** The bytes of output passed on. */
  printed: number;
  /** It ended by itself, and nothing of it is left. */
  isClean: boolean;
}

const tidyingFault = (error: unknown): string =>
  `Holdfast could not tidy up after the command: ${errorMessage(error)}`;

async function run(request: ConfineRequest, pathPolicy: PathPolicy, scope: CommandScope): Promise<number> {
  const { notes, over } = scope;
  const base = realpathSync(mkdtempSync(join(tmpdir(), "holdfast-")));
  removeWhenOver(base, scope);
  const { network } = request;
  const onLookup = (name: string): void => {
    // At once, since a job's output is read while it runs.
    if (!watch?.exposed().length) void report({ told: `\n[${refusedHosts([name])}]\n` });
  };
  const hasProxy = network && "hasProxy" in network && network.hasProxy;
  const lookups = request.linux && !hasProxy ? await hearLookups(base, onLookup, over) : undefined;
  const { line, mounts, shows, used, tmp } = await wrap(request, pathPolicy, base, lookups);
  if (stopping.signal.aborted) return 1;
  const { input, ...shell } = inBash(request.bash, mounts ? `${closeInherited}; exec ${line}` : line);
  const { command, args } = behindRelay(request, shell, 4);
  const onExposed = (path: string): void => {
    child.kill("SIGKILL");
    notes.push(
      `The command was ended, because ${pathPolicy.label(path)} was replaced, removed or opened from outside, and the sandbox could no longer guard it. Run it again.`,
    );
  };
  // Before the mounts are made, so that no replacement falls between the two.
  const hidden = new Set(request.unreadable);
  const guards = (mounts?.guarded ?? []).map((path) => ({
    path,
    identity: fileIdentity(path),
    mustStay: hidden.has(path) && pathPolicy.contains(path) && (isFile(path) || isFolder(path)),
  }));
  const watch = mounts && watchMounts(guards, shows, onExposed, over);
  if (network && "relayFolder" in network)
    writeFileSync(
      secretsList(network.relayFolder),
      JSON.stringify(guards.filter(({ path }) => hidden.has(path))),
    );
  const child = spawn(command, args, {
    env: request.env,
    stdio: ["pipe", "pipe", "pipe", mounts ? "pipe" : "ignore"],
  });
  child.stdin?.on("error", () => {}).end(input);
  (child.stdio[3] as Writable | null)
    ?.on("error", () => {})
    .end(mounts?.args.map((word) => `${word}\0`).join(""));
  let tail = Buffer.of();
  for (const stream of [child.stdout, child.stderr]) {
    stream?.on("data", (chunk: Buffer) => {
      // The command may have read an exposed file before it could be ended.
      if (watch?.exposed().length) return;
      tail = Buffer.concat([tail, chunk.subarray(-explainedBytes)]).subarray(-explainedBytes);
      scope.printed += chunk.length;
      if (!process.stdout.write(chunk, () => stream.resume())) stream.pause();
    });
  }
  const kill = (): void => void child.kill("SIGKILL");
  stopping.signal.addEventListener("abort", kill);
  over.addEventListener("abort", () => stopping.signal.removeEventListener("abort", kill));
  // The `cat` that copies the output holds the streams open, so `close` comes after all output.
  let isClosed = false;
  const closed = new Promise((resolve) => child.once("close", resolve)).then(() => (isClosed = true));
  const [code, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
  // On Linux nothing outlives the sandbox, so the wait is only for a slow reader.
  await untilAborted(closed, AbortSignal.timeout(mounts ? 10 * lastOutputMs : lastOutputMs));
  const endedAt = Date.now();
  if (watch?.exposed().length) {
    try {
      if (watch.exposed().some((path) => hidden.has(path))) {
        const since = watch.guardedAt();
        const copies = request.before ? await writtenBetween(since, endedAt, request, pathPolicy) : [];
        notes.push(...removeCopies(copies, request.asideFolder));
        dropChangedCaches(cachesIn(request.workspace.folder), since);
      }
    } catch (error) {
      notes.push(tidyingFault(error));
    }
    return 128 + constants.signals.SIGKILL;
  }
  // On macOS, what the command started may live on in this process group.
  scope.isClean = mounts !== undefined && isClosed;
  const ending = {
    line: request.line,
    hasFailed: code !== 0,
    output: tail.toString(),
    used: used(),
    shows,
    tmp,
  };
  notes.push(...explainRefusals(request, pathPolicy, ending));
  return code ?? 128 + constants.signals[signal];
}

/** Runs one command, and tidies up after it. */
async function confine(request: ConfineRequest): Promise<CommandScope & { status: number }> {
  const { access, before, git, workspace, linux, network } = request;
  const { folder } = workspace;
  process.chdir(workspace.root);
  const pathPolicy = pathPolicyOf(workspace, process.env);
  const over = new AbortController();
  const scope: CommandScope = { over: over.signal, notes: [], printed: 0, isClean: false };
  const { notes } = scope;
  const end = (): void => over.abort();
  process.once("exit", end);
  // Holdfast may have been killed by then.
  if (network && "relayFolder" in network) removeWhenOver(network.relayFolder, scope);
  const tidy = async (step?: () => Promise<string[] | void> | void): Promise<void> => {
    try {
      notes.push(...((await step?.()) ?? []));
    } catch (error) {
      notes.push(tidyingFault(error));
      scope.isClean = false;
    }
  };
  let setAside: (() => Promise<string[]>) | undefined;
  let status: number;
  const trimCaches = useCaches(cachesIn(folder));
  try {
    const refs = access === "repository" ? saveRefs(git.repositories, folder) : undefined;
    const unwritable =
      linux && before ? await makePlaceholders(folder, request.unwritable) : request.unwritable;
    setAside = before && watchProtected(pathPolicy, { ...request, before, unwritable }, refs);
    status = await run({ ...request, unwritable }, pathPolicy, scope);
  } finally {
    await tidy(setAside);
    if (linux) await tidy(() => releasePlaceholders(folder));
    await tidy(trimCaches);
    await new Promise((resolve) => process.stdout.write("", resolve));
    if (notes.length > 0) await report({ told: notes.map((note) => `\n[${note}]`).join("") });
  }
  process.off("exit", end);
  end();
  return { ...scope, status };
}

function removeWhenOver(folder: string, { over }: CommandScope): void {
  over.addEventListener("abort", () => orNothing(() => rmSync(folder, { recursive: true, force: true })));
}

function report(what: ConfineReport): Promise<unknown> {
  return new Promise((resolve) => process.stderr.write(asLine(what), resolve));
}

async function main(): Promise<number> {
  const input = createInterface({ input: process.stdin }).once("close", () => stopping.abort());
  process.on("SIGTERM", () => input.close());
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  for await (const json of input) {
    const { status, printed, isClean } = await confine(JSON.parse(json) as ConfineRequest);
    if (!isClean || stopping.signal.aborted) return status;
    // Or it would keep the workspace's disk from being unmounted.
    process.chdir("/");
    await report({ status, printed });
  }
  // A command may just have been sent, and must not seem to have succeeded.
  return 126;
}

main().then(
  (status) => process.exit(status),
  async (error: unknown) => {
    await report({ told: `The sandbox could not start, so nothing ran: ${errorMessage(error)}\n` });
    process.exit(126);
  },
);
