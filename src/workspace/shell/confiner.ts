// Holdfast's end of confine.ts. Starting Node takes longer than most commands do, so one process runs them in turn.
import { join } from "node:path";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { parseOrNothing } from "../../core/json";
import { startProcess, type EndRecord, type Supervised } from "../../system/process";
import { defer, untilAborted } from "../../system/waiting";
import { asLine, type ConfineRequest } from "./confinement";

const maxTidyingMs = 60_000;

type Exit = Awaited<Supervised["exited"]>;

/**
 * A line of the program's error stream. `status` says that the command has left nothing behind, so that another may
 * follow. `printed` counts the bytes of its output.
 */
export type ConfineReport = { told: string } | { status: number; printed: number };

export type RunningCommand = Pick<Supervised, "stdout" | "stderr" | "exited" | "stop">;

interface CurrentCommand {
  stdout: PassThrough;
  stderr: PassThrough;
  received: number;
  /** The two streams may arrive in either order. */
  end?: { status: number; printed: number };
  onExit(exit: Exit): void;
  onFree(): void;
}

export class Confiner {
  readonly #process: Supervised;
  #current?: CurrentCommand;
  #hasExited = false;

  private constructor(child: Supervised) {
    this.#process = child;
    child.stdout.on("data", (chunk: Buffer) => this.#takeOutput(chunk));
    child.stdout.once("end", () => this.#current?.stdout.end());
    createInterface({ input: child.stderr })
      .on("error", () => {})
      .on("line", (line) => this.#takeReport(line))
      .once("close", () => this.#current?.stderr.end());
    void child.exited.then((exit) => {
      this.#hasExited = true;
      this.#current?.onExit(exit);
    });
  }

  /** It does nothing until it is given a command. */
  static async start(assets: string, userHome: string, cwd: string): Promise<Confiner> {
    const env = { ELECTRON_RUN_AS_NODE: "1", PATH: "/usr/bin:/bin", HOME: userHome };
    const args = [join(assets, "confine.js")];
    return new Confiner(await startProcess({ command: process.execPath, args, env, cwd }));
  }

  get isUsable(): boolean {
    return !this.#hasExited && this.#process.stdin.writable;
  }

  /** `onFree` is called if it can then run another. Otherwise it ends with the command. */
  run(request: ConfineRequest, endRecord: EndRecord | undefined, onFree: () => void): RunningCommand {
    const [stdout, stderr] = [new PassThrough(), new PassThrough()];
    const { promise: exited, resolve: onExit } = defer<Exit>();
    const current: CurrentCommand = (this.#current = { stdout, stderr, received: 0, onExit, onFree });
    const resume = (): void => void this.#process.stdout.resume();
    stdout.on("drain", resume).once("close", resume);
    if (this.#hasExited) void this.#process.exited.then(onExit);
    this.#process.recordEnd(endRecord);
    this.#process.stdin.write(asLine(request));
    // On Linux it ends all that the command started, and then tidies up. Elsewhere that is left to the supervisor.
    const stop = async (): Promise<void> => {
      if (this.#current === current) await (request.linux ? this.close() : this.#process.stop());
    };
    return { stdout, stderr, exited, stop };
  }

  /** Tidying up may take longer than the supervisor allows, so that comes first. */
  async close(): Promise<void> {
    this.#process.stdin.end();
    await untilAborted(this.#process.exited, AbortSignal.timeout(maxTidyingMs));
    await this.#process.stop();
  }

  #takeOutput(chunk: Buffer): void {
    const current = this.#current;
    if (!current) return;
    current.received += chunk.length;
    if (current.stdout.writable && !current.stdout.write(chunk)) this.#process.stdout.pause();
    this.#freeIfOver(current);
  }

  #takeReport(line: string): void {
    const current = this.#current;
    if (!current) return;
    // Any other line is Node's own, as after a crash.
    const report = (line.startsWith("{") && (parseOrNothing(line) as ConfineReport)) || { told: `${line}\n` };
    if ("status" in report) current.end = report;
    else if (current.stderr.writable) current.stderr.write(report.told);
    this.#freeIfOver(current);
  }

  #freeIfOver(current: CurrentCommand): void {
    // One that is being stopped ends with its process.
    if (current.end?.printed !== current.received || !this.isUsable) return;
    this.#current = undefined;
    this.#process.recordEnd(undefined);
    this.#process.stdout.resume();
    current.stdout.end();
    current.stderr.end();
    current.onFree();
    current.onExit({ code: current.end.status, signal: null });
  }
}
