// How a scan tells that files have not changed. Reading their stats is most of its time, so a second thread helps.
import { lstatSync, type Stats } from "node:fs";
import { Worker } from "node:worker_threads";

/** The inode, size, mtime and ctime. The last is negative if it was too recent to vouch for the contents. */
export type Stamp = [number, number, number, number];

/** The files of one folder that need no look while they have their stamps. */
export interface StampBatch {
  files: string[];
  /** Four numbers for each file. */
  stamps: Float64Array;
}

/** What `stamps-thread.ts` is sent for each scan. */
export interface StampsRequest {
  /** A number stands for the batch at that place in the last request. */
  batches: (StampBatch | number)[];
  /** Shared, with a verdict for each batch. */
  verdicts: Uint8Array;
}

export const verdict = { none: 0, unchanged: 1, taken: 2 };
export const mayBeMissing = { throwIfNoEntry: false };
/** A scan of fewer is over before a thread could help. */
const filesForAThread = 10_000;

export function hasStamp(stats: Stats, stamps: ArrayLike<number> | undefined, at = 0): boolean {
  return (
    stamps?.[at + 3] === stats.ctimeMs &&
    stamps[at] === stats.ino &&
    stamps[at + 1] === stats.size &&
    stamps[at + 2] === stats.mtimeMs
  );
}

export function isUnchanged({ files, stamps }: StampBatch): boolean {
  try {
    return files.every((file, at) => hasStamp(lstatSync(file), stamps, 4 * at));
  } catch {
    return false;
  }
}

/**
 * The thread goes through the batches from the last to the first, to meet a scan that goes the other way.
 * The scan never waits for it, so a thread that is slow or has failed costs only time.
 */
export class StampChecker {
  readonly #threadFile: string;
  #thread?: Worker;
  /** The batches that the thread has, and their places. */
  #sent = new Map<StampBatch, number>();

  constructor(threadFile: string) {
    this.#threadFile = threadFile;
  }

  /** Gives the test for one scan, which trusts nothing that was seen before this call. */
  begin(batches: StampBatch[]): (batch: StampBatch) => boolean {
    if (batches.reduce((sum, { files }) => sum + files.length, 0) < filesForAThread) return isUnchanged;
    if (!this.#thread) {
      this.#thread = new Worker(this.#threadFile, { env: {}, execArgv: [] }).on("error", () => {});
      this.#thread.unref();
    }
    const verdicts = new Uint8Array(new SharedArrayBuffer(batches.length));
    const request: StampsRequest = { batches: batches.map((each) => this.#sent.get(each) ?? each), verdicts };
    this.#thread.postMessage(request, []);
    const places = (this.#sent = new Map(batches.map((batch, at) => [batch, at])));
    return (batch) => {
      const at = places.get(batch);
      const isVouchedFor =
        at !== undefined && Atomics.exchange(verdicts, at, verdict.taken) === verdict.unchanged;
      return isVouchedFor || isUnchanged(batch);
    };
  }

  close(): void {
    void this.#thread?.terminate();
    [this.#thread, this.#sent] = [undefined, new Map()];
  }
}
