import { createHash } from "node:crypto";
import { Journal } from "../../system/journal";

const formatVersion = 1;

/** One write. An absent side means that there was no file. */
export interface Step {
  before?: Buffer;
  after?: Buffer;
}

/** An undo or a redo replaces a file's steps with its own, so each is reversed just as an edit is. */
export type StepKind = "edit" | "undo" | "redo";

export interface FileHistory {
  path: string;
  steps: Step[];
  isUndone: boolean;
  /** The outermost folder that was made for it. */
  madeFolder?: string;
  /** The hunks that a person has reviewed. */
  kept: string[];
}

type Line =
  | { type: "bytes"; hash: string; base64: string }
  | { type: StepKind; path: string; before?: string; after?: string; madeFolder?: string }
  /** The step before this line was recorded, and then could not be written. */
  | { type: "failed"; path: string }
  | { type: "kept"; path: string; hunks: string[] };

export function hashBytes(bytes: Buffer): string {
  return createHash("sha256").update(bytes).digest("hex");
}

/** What one run did to files, with the bytes before and after. Writers hold the workspace's file lock. */
export class RunChanges {
  readonly run: string;
  readonly files = new Map<string, FileHistory>();
  readonly #journal: Journal<Line>;
  readonly #bytes = new Map<string, Buffer>();
  #beforeLastStep?: FileHistory;

  constructor(run: string, file: string) {
    this.run = run;
    this.#journal = new Journal(file, formatVersion);
  }

  refresh(): void {
    try {
      this.#journal.readNew((line) => this.#apply(line));
    } finally {
      this.#journal.close();
    }
  }

  /** The way back is on disk before `write` is called. */
  async record(
    { kind, path, madeFolder, ...step }: Step & { kind: StepKind; path: string; madeFolder?: string },
    write: () => Promise<void>,
  ): Promise<void> {
    const [before, after] = [step.before, step.after].map((bytes) => bytes && this.#save(bytes));
    this.#append({ type: kind, path, before, after, madeFolder });
    try {
      await this.#sync();
      await write();
    } catch (error) {
      this.#append({ type: "failed", path });
      throw error;
    }
  }

  keep(path: string, hunks: string[]): void {
    this.#append({ type: "kept", path, hunks });
  }

  /** Through a journal of its own, since a reader may close the shared one meanwhile. */
  async #sync(): Promise<void> {
    const journal = new Journal(this.#journal.file, formatVersion);
    await journal.sync().finally(() => journal.close());
  }

  #save(bytes: Buffer): string {
    const hash = hashBytes(bytes);
    if (!this.#bytes.has(hash)) this.#append({ type: "bytes", hash, base64: bytes.toString("base64") });
    return hash;
  }

  #append(line: Line): void {
    try {
      this.#journal.append(line);
      this.#apply(line);
    } finally {
      this.#journal.close();
    }
  }

  #apply(line: Line): void {
    if (line.type === "bytes") return void this.#bytes.set(line.hash, Buffer.from(line.base64, "base64"));
    const { path } = line;
    const known = this.files.get(path);
    if (line.type === "kept") return void known?.kept.push(...line.hunks);
    if (line.type === "failed") {
      if (this.#beforeLastStep?.path === path) this.files.set(path, this.#beforeLastStep);
      else this.files.delete(path);
      return;
    }
    const step = { before: this.#load(line.before), after: this.#load(line.after) };
    const earlier = line.type === "edit" && known && !known.isUndone ? known : { steps: [], kept: [] };
    this.#beforeLastStep = known;
    this.files.set(path, {
      path,
      steps: [...earlier.steps, step],
      kept: earlier.kept,
      isUndone: line.type === "undo",
      madeFolder: known?.madeFolder ?? line.madeFolder,
    });
  }

  #load(hash: string | undefined): Buffer | undefined {
    if (hash === undefined) return undefined;
    const bytes = this.#bytes.get(hash);
    // Missing bytes must never read as "there was no file", which undo would act on.
    if (!bytes) throw new Error(`The undo data in ${this.#journal.file} is damaged.`);
    return bytes;
  }
}
