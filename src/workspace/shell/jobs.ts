import { lstatSync } from "node:fs";
import { basename } from "node:path";
import { finished } from "node:stream/promises";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { Emitter } from "../../core/emitter";
import type { RunningJob } from "../../core/job";
import { count, oneLine } from "../../core/text";
import { dataResult, type CallContext, type ToolResult } from "../../core/tool";
import { orNothing } from "../../system/files";
import { newId } from "../../system/ids";
import { describeExit } from "../../system/process";
import { untilAborted } from "../../system/waiting";
import type { SecretValues } from "../secret-values";
import type { CommandCovers } from "../undo/cover";
import { parseCommandLine } from "./command-line";
import type { NetworkRequest } from "./network";
import { networkHint } from "./network-hints";
import { JobOutput } from "./output";
import type { Access, Shell, StartedCommand } from "./shell";

const mostRunning = 16;
/** The output of this many ended jobs is kept. */
const mostEnded = 32;
const mostFailuresShown = 3;
const lastOutputMs = 500;
/** A job with hosts is also checked for new secrets while it sends nothing, for a twentieth of the time at most. */
const lookEveryMs = 1_000;
/** `wait` alone always succeeds, which would hide a crash. */
const waitForAll = 'wait $!; status=$?; wait; exit "$status"';
const printedAddress = /\b(https?):\/\/(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):(\d{2,5})(?=\D)/g;

interface JobRequest {
  command: string;
  access: Access;
  network: NetworkRequest;
  timeoutSeconds?: number;
  /** It is ended here, even if the job does not start. */
  covered?: Awaited<ReturnType<CommandCovers["job"]>>;
}

interface Job {
  id: string;
  command: string;
  child: StartedCommand;
  output: JobOutput;
  /** The scheme of each local address that it has printed, by port. */
  printed: Map<number, string>;
  /** Whether its ports are known from the system, and not only from what it prints. */
  isWatched: boolean;
  /** Why Holdfast is ending it. */
  cause?: string;
  /** Such as "exited with code 1". */
  ending?: string;
  endedAt?: number;
  ended?: Promise<void>;
  /** A secret file came to be while it ran, which it may have read. */
  hasSeenSecret?: boolean;
  /** Until the user dismisses it, or its line is started again. */
  failure?: RunningJob["failure"];
}

/** The commands that run in the background of this window or command line. */
export class Jobs {
  /** A job has started or ended, or its links have changed. */
  readonly changed = new Emitter();
  readonly #jobs = new Map<string, Job>();
  readonly #shell: Shell;
  readonly #secrets: SecretValues;
  #lastLook: Promise<unknown> = Promise.resolve();
  #nextLook?: Promise<string[]>;

  constructor(shell: Shell, secrets: SecretValues) {
    this.#shell = shell;
    this.#secrets = secrets;
    shell.networks.changed.on(() => this.changed.fire());
    shell.beforeConfined = (found) => this.#endThoseThatSee(found);
  }

  running(): RunningJob[] {
    return [...this.#jobs.values()]
      .filter(({ ending }) => !ending)
      .map((job) => ({ id: job.id, command: job.command, links: linksOf(job) }));
  }

  /** For the chat: those that run, and the last that failed. */
  shown(): RunningJob[] {
    const failed = this.#failed().map(({ id, command, failure }) => ({ id, command, links: [], failure }));
    return [...failed, ...this.running()];
  }

  /** For a command that could not connect, perhaps to one of these. */
  failures(): string[] {
    return this.#failed().map(describe);
  }

  /** Gives the job's id, which no job of an earlier window has had. */
  async start(request: JobRequest, { signal }: CallContext): Promise<string> {
    const id = newId().slice(0, 6);
    const maySend = async (): Promise<boolean> => {
      await this.look();
      const job = this.#jobs.get(id);
      return job !== undefined && !job.hasSeenSecret;
    };
    const network = { ...request.network, maySend };
    const child = await this.#launch({ ...request, network }, signal).catch(async (error: unknown) => {
      await request.covered?.end();
      throw error;
    });
    const job: Job = {
      id,
      command: request.command,
      child,
      output: new JobOutput(),
      printed: new Map(),
      isWatched: child.network !== undefined && "relayFolder" in child.network.access,
    };
    job.ended = this.#follow(job, request);
    const ended = [...this.#jobs.values()].filter(({ ending }) => ending);
    for (const old of ended.slice(0, -mostEnded)) this.#jobs.delete(old.id);
    for (const earlier of ended) if (earlier.command === job.command) earlier.failure = undefined;
    this.#jobs.set(job.id, job);
    if (child.hidden && network.hosts.length > 0) void this.#keepLooking(job);
    this.changed.fire();
    if (!signal.aborted) return job.id;
    await this.stop(job.id);
    throw new Error("The command was stopped.");
  }

  /** A job that has failed is dismissed. */
  async stop(id: string, cause = "was stopped"): Promise<void> {
    const job = this.#find(id);
    job.cause ??= cause;
    await job.child.stop();
    await job.ended;
    job.failure = undefined;
    this.changed.fire();
  }

  async close(): Promise<void> {
    await Promise.all(this.running().map(({ id }) => this.stop(id)));
  }

  async output(id: string, signal: AbortSignal): Promise<ToolResult> {
    const job = this.#find(id);
    await job.child.network?.refresh();
    // Taken first, so that it holds nothing of a file that the search comes too early for.
    const [text, status] = [job.output.text(job.ending !== undefined), describe(job)];
    // This also learns what to mask, since it may have made a secret file, and printed it too.
    const found = await this.#secrets.find(signal, job.child.hidden !== undefined);
    await this.#endThoseThatSee(found);
    if (job.hasSeenSecret) {
      const incomplete =
        "Its output is not shown, since it could read a secret file that was made while it ran.";
      return { ...dataResult("", `[${describe(job)} ${incomplete}]`), incomplete };
    }
    const notes = [...this.#hindrances(job, text), text ? status : `No output. ${status}`];
    return {
      ...dataResult(text, ...notes.map((each) => `[${each}]`)),
      incomplete: job.output.isWhole ? undefined : "Only the start and the end of a job's output are kept.",
    };
  }

  list(): ToolResult {
    const lines = [...this.#jobs.values()].map(
      (job) => `${describe(job)} Its line: ${oneLine(job.command, 2_000)}`,
    );
    return dataResult(lines.join("\n"), lines.length === 0 && "[There are no jobs.]");
  }

  /**
   * Looks for new secrets, but not in dependencies, where a job that installs would be ended for a package's samples.
   * The search begins after this call, so it finds any file that the job had read by then. Callers share it.
   */
  look(): Promise<string[]> {
    this.#lastLook = (this.#nextLook ??= this.#lastLook.then(async () => {
      // Lets in what has arrived on other connections, or each piece would get a search of its own.
      await nextTurn();
      this.#nextLook = undefined;
      const found = await this.#secrets.find();
      await this.#endThoseThatSee(found);
      return found;
    })).catch(() => {});
    return this.#nextLook;
  }

  async #keepLooking(job: Job): Promise<void> {
    for (let tookMs = 0; ;) {
      await sleep(Math.max(lookEveryMs, 20 * tookMs), undefined, { ref: false });
      if (job.endedAt) return;
      const start = performance.now();
      await this.look().catch(() => {});
      tookMs = performance.now() - start;
    }
  }

  /** A running sandbox cannot be made to hide more, and a later command could ask the job for the file. */
  async #endThoseThatSee(secrets: string[]): Promise<void> {
    for (const job of this.#jobs.values()) {
      const hidden = job.child.hidden && new Set(job.child.hidden);
      const isSeen = (path: string): boolean =>
        !hidden?.has(path) &&
        (orNothing(() => lstatSync(path).birthtimeMs) ?? 0) <= (job.endedAt ?? Infinity);
      const seen = hidden && secrets.find(isSeen);
      if (!seen) continue;
      job.hasSeenSecret = true;
      if (job.ending) continue;
      job.cause ??= `was ended, because the secret file ${oneLine(basename(seen), 100)} was made after it started. Start it again`;
      await job.child.stop();
      await job.ended;
    }
  }

  #failed(): Job[] {
    return [...this.#jobs.values()].filter(({ failure }) => failure).slice(-mostFailuresShown);
  }

  #hindrances({ child: { network }, failure }: Job, output: string): string[] {
    if (!network) return [];
    const taken = /EADDRINUSE|already in use/i.test(output) ? network.forwardedPorts() : [];
    const notes = [
      ...network.notes(),
      ...taken.map(
        (port) =>
          `\`hosts\` gave port ${port} to the user's machine. To listen on it, leave localhost:${port} out of \`hosts\`.`,
      ),
    ];
    if (notes.length > 0) return notes;
    const mirrors = (): string[] => this.#shell.mirrorHosts();
    return [networkHint({ output, hasFailed: failure !== undefined, mirrors, failedJobs: [] }) ?? []].flat();
  }

  #find(id: string): Job {
    const job = this.#jobs.get(id);
    if (job) return job;
    throw new Error(`There is no job ${JSON.stringify(id)}. Jobs end with their window or command line.`);
  }

  async #launch(
    { command, access, network, covered }: JobRequest,
    signal: AbortSignal,
  ): Promise<StartedCommand> {
    if (this.running().length >= mostRunning)
      throw new Error(`${mostRunning} jobs are running, so nothing ran. Stop one first.`);
    // A line such as `npm start &` would otherwise end at once, and take its server with it.
    const mustWait = parseCommandLine(command).startsBackgroundJob && this.#shell.bash();
    return this.#shell.start(
      mustWait ? `${command}\n${waitForAll}` : command,
      access,
      signal,
      network,
      covered?.cover,
    );
  }

  async #follow(job: Job, { timeoutSeconds, covered }: JobRequest): Promise<void> {
    const learn = this.#secrets.watchGit(parseCommandLine(job.command).commands);
    const { child, output, printed } = job;
    const take = (chunk: Buffer): void => {
      learn(chunk);
      // A server names its address as it starts. Later ones are more likely those of its requests.
      const isEarly = output.isWhole;
      output.add(chunk);
      if (!isEarly) return;
      const known = printed.size;
      for (const [, scheme = "", port] of `${output.text(false)} `.matchAll(printedAddress))
        if (Number(port) < 65_536 && printed.size < 4) printed.set(Number(port), scheme);
      if (printed.size > known) this.changed.fire();
    };
    const drained = Promise.allSettled(
      [child.stdout, child.stderr].map((each) => finished(each.on("data", take))),
    );
    const deadline =
      timeoutSeconds &&
      setTimeout(
        () => void this.stop(job.id, `was ended after ${count(timeoutSeconds, "second")}`),
        timeoutSeconds * 1000,
      );
    const exit = await child.exited;
    const ending = job.cause ?? describeExit(exit);
    job.endedAt = Date.now();
    const hasFailed = job.cause ? job.hasSeenSecret : exit.code !== 0;
    clearTimeout(deadline);
    await untilAborted(drained, AbortSignal.timeout(lastOutputMs));
    await this.#shell.stop(child);
    // The job has ended, even if its changes could not be recorded.
    await covered?.end().catch(() => {});
    job.ending = ending;
    if (hasFailed) {
      this.#secrets.readChanged();
      const lines = this.#secrets.mask(output.text(true)).split("\n");
      job.failure = { how: ending, lastOutput: lines.slice(-20).join("\n") };
    }
    this.changed.fire();
  }
}

function linksOf({ child, printed, isWatched }: Job): string[] {
  if (!isWatched) return [...printed].map(([port, scheme]) => `${scheme}://localhost:${port}/`);
  const ports = child.network?.ports() ?? [];
  // The other ports are those of its debugger, its reloader and the like.
  const announced = ports.filter(({ inside }) => printed.has(inside));
  return (announced.length > 0 ? announced : ports.slice(0, 4)).map(
    ({ inside, outside }) => `${printed.get(inside) ?? "http"}://127.0.0.1:${outside}/`,
  );
}

function describe({ id, ending, child }: Job): string {
  if (ending) return `Job ${id} ${ending}.`;
  const ports = (child.network?.ports() ?? []).map(({ inside, outside }) =>
    inside === outside
      ? `localhost:${inside}`
      : `localhost:${inside} (port ${outside} for the user's browser)`,
  );
  return `Job ${id} is running${ports.length > 0 ? `, and listens on ${ports.join(", ")}` : ""}.`;
}
