// A program of its own, because it has to tidy up after a command even when Holdfast has been killed.
// Its input is one line of JSON. The end of its input stops the command.
// All that the command prints goes to its output, and what Holdfast has to say to its error stream.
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
import { pathPolicyOf, type ConfineRequest } from "./confinement";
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

const failed = (error: unknown): string[] => [
  `Holdfast could not tidy up after the command: ${errorMessage(error)}`,
];

/** Adds to `notes` what the model must know of how the sandbox affected the command. */
async function run(
  request: ConfineRequest,
  pathPolicy: PathPolicy,
  stopping: AbortSignal,
  notes: string[],
): Promise<number> {
  const base = realpathSync(mkdtempSync(join(tmpdir(), "holdfast-")));
  process.on("exit", () => orNothing(() => rmSync(base, { recursive: true, force: true })));
  const { network } = request;
  const onLookup = (name: string): void => {
    // At once, since a job's output is read while it runs.
    if (!watch?.exposed().length) process.stderr.write(`\n[${refusedHosts([name])}]\n`);
  };
  const hasProxy = network && "hasProxy" in network && network.hasProxy;
  const lookups = request.linux && !hasProxy ? await hearLookups(base, onLookup) : undefined;
  const { line, mounts, shows, used, tmp } = await wrap(request, pathPolicy, base, lookups);
  if (stopping.aborted) return 1;
  const { input, ...shell } = inBash(request.bash, line);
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
  const watch = mounts && watchMounts(guards, shows, onExposed);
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
      if (!process.stdout.write(chunk, () => stream.resume())) stream.pause();
    });
  }
  stopping.addEventListener("abort", () => child.kill("SIGKILL"));
  // The `cat` that copies the output holds the streams open, so `close` comes after all output.
  const closed = new Promise((resolve) => child.once("close", resolve));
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
      notes.push(...failed(error));
    }
    return 128 + constants.signals.SIGKILL;
  }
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

async function main(): Promise<number> {
  const stopping = new AbortController();
  const input = createInterface({ input: process.stdin }).once("close", () => stopping.abort());
  process.on("SIGTERM", () => stopping.abort());
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  const [json] = (await once(input, "line")) as [string];
  const request = JSON.parse(json) as ConfineRequest;
  const { access, before, git, workspace, linux } = request;
  const { folder } = workspace;
  const pathPolicy = pathPolicyOf(workspace, process.env);
  const notes: string[] = [];
  let setAside: (() => Promise<string[]>) | undefined;
  const trimCaches = useCaches(cachesIn(folder));
  try {
    const refs = access === "repository" ? saveRefs(git.repositories, folder) : undefined;
    const unwritable =
      linux && before ? await makePlaceholders(folder, request.unwritable) : request.unwritable;
    setAside = before && watchProtected(pathPolicy, { ...request, before, unwritable }, refs);
    return await run({ ...request, unwritable }, pathPolicy, stopping.signal, notes);
  } finally {
    notes.push(...((await setAside?.().catch(failed)) ?? []));
    if (linux) notes.push(...((await releasePlaceholders(folder).catch(failed)) ?? []));
    notes.push(...((await Promise.resolve().then(trimCaches).catch(failed)) ?? []));
    await new Promise((resolve) => process.stdout.write("", resolve));
    await new Promise((resolve) =>
      process.stderr.write(notes.map((note) => `\n[${note}]`).join(""), resolve),
    );
  }
}

main().then(
  (status) => process.exit(status),
  (error: unknown) => {
    process.stderr.write(`The sandbox could not start, so nothing ran: ${errorMessage(error)}\n`);
    process.exit(126);
  },
);
