import { statSync } from "node:fs";
import { join, relative } from "node:path";
import { Emitter } from "../core/emitter";
import { UsageError } from "../core/errors";
import { describeProblem, type Acceptance, type Policy, type Problem, type Rule } from "../core/policy";
import { errorMessage } from "../core/text";
import type { Tool } from "../core/tool";
import type { WorkerSpec, WorkerStatus } from "../core/worker";
import { Journal } from "../system/journal";
import { ofKind, type Clause, type ClauseOf } from "./clauses";
import { compileCondition } from "./condition";
import { weighConsent } from "./consent";
import { readHoldfastFile } from "./holdfast-file";
import { findIdleGlobs } from "./idle-globs";
import { defaultLimits, type Limits } from "./schema";
import { workerSpec, type Setting } from "./worker-specs";

const formatVersion = 1;

export interface ConfigurationOptions {
  root: string;
  home: string;
  /** The workspace's state folder. */
  folder: string;
  env: NodeJS.ProcessEnv;
  isTrusted(): boolean;
  acceptOnce?: boolean;
}

/** What is in force: the user's own configuration, and as much of the workspace's as they have accepted. */
export interface InForce extends Limits {
  policy: Policy;
  workers: WorkerSpec[];
}

interface Loaded {
  inForce: InForce;
  own: Clause[];
  workspace: Clause[];
  acceptance: Acceptance;
  problems: Problem[];
}

export class Configuration {
  readonly changed = new Emitter();
  readonly files: { user: string; workspace: string };
  readonly #options: ConfigurationOptions;
  readonly #acceptances: Journal<{ at: number; clauses: Clause[] }>;
  #accepted: Clause[] = [];
  /** Each file that was read, with its stamp from just before. */
  #stamps = new Map<string, string>();
  #wasTrusted = false;
  #loaded: Loaded;

  constructor(options: ConfigurationOptions) {
    this.#options = options;
    this.files = {
      user: join(options.home, "config.json"),
      workspace: join(options.root, ".holdfast", "config.json"),
    };
    this.#acceptances = new Journal(join(options.folder, "accepted.jsonl"), formatVersion);
    this.#loaded = this.#load([]);
  }

  /** Looks at the files each time, so that a rule holds from the moment it is saved. */
  current(): InForce {
    const isFresh = [...this.#stamps].every(([file, seen]) => stamp(file) === seen);
    if (!isFresh || this.#wasTrusted !== this.#options.isTrusted()) this.#reload();
    return this.#loaded.inForce;
  }

  acceptance(): Acceptance {
    this.current();
    return this.#loaded.acceptance;
  }

  async accept(digest: string): Promise<void> {
    await this.#acceptances.locked(() => {
      const { fault } = this.current().policy;
      if (fault) throw new UsageError(fault);
      if (digest !== this.#loaded.acceptance.digest) {
        throw new UsageError("The configuration changed after it was shown. Review it again.");
      }
      this.#acceptances.append({ at: Date.now(), clauses: this.#loaded.workspace });
      this.#accepted = this.#loaded.workspace;
    });
    this.#reload();
  }

  problems(tools: Tool[], workers: WorkerStatus[]): Problem[] {
    this.current();
    const { own, workspace, problems } = this.#loaded;
    return [...problems, ...findIdleGlobs([...own, ...workspace], tools, workers)];
  }

  close(): void {
    this.#acceptances.close();
  }

  #reload(): void {
    this.#loaded = this.#load(this.#loaded.inForce.workers);
    this.changed.fire();
  }

  #load(runningWorkers: WorkerSpec[]): Loaded {
    const { root, home, env, acceptOnce } = this.#options;
    const isTrusted = (this.#wasTrusted = this.#options.isTrusted());
    this.#stamps = new Map();
    const dependOn = (file: string): string => (this.#stamps.set(file, stamp(file)), file);
    dependOn(this.#acceptances.file);
    this.#acceptances.readNew(({ clauses }) => (this.#accepted = clauses));

    const user = readHoldfastFile(dependOn(this.files.user));
    // In the user's home folder both are one file.
    const readings =
      this.files.workspace === this.files.user ? [] : [readHoldfastFile(dependOn(this.files.workspace))];
    const own = user.clauses;
    const workspace = readings.flatMap(({ clauses }) => clauses);
    const problems = [user, ...readings].flatMap((reading) => reading.problems);
    const errors = problems.filter(({ severity }) => severity === "error").map(describeProblem);
    const fault =
      errors.length > 0
        ? ["Nothing runs until the configuration is mended.", ...errors].join("\n")
        : undefined;

    const accepted = acceptOnce ? workspace : this.#accepted;
    const consent = weighConsent(
      { root, current: workspace, accepted, own, ownLimits: limitsOf(own) },
      isTrusted,
    );
    const clauses = [...own, ...consent.inForce];
    const waitsFor = isTrusted
      ? "Waiting for you to accept this workspace's configuration."
      : "Waiting for you to trust this workspace.";
    const setting: Setting = {
      root,
      env,
      dependOn,
      // The user's own workers start outside the repository, or its files could stand in for their programs.
      baseOf: ({ place }) => (place.file === this.files.user ? home : root),
      waitsFor: (worker) => (consent.waiting.has(worker) ? waitsFor : undefined),
    };
    const named = [...ofKind(own, "launch"), ...workspace].flatMap((clause) =>
      "worker" in clause ? clause.worker : [],
    );
    // A half-typed edit must not end workers in the middle of their calls.
    const workers = fault
      ? runningWorkers
      : [...new Set(named)].map((name) => workerSpec(name, clauses, setting));
    const limits = limitsOf(clauses);
    const rules = ofKind(clauses, "rule").map((clause) => this.#toRule(clause));
    const inForce = { ...limits, workers, policy: { rules, maxParallel: limits.maxParallel, fault } };
    return {
      inForce,
      own,
      workspace,
      problems,
      acceptance: fault ? { digest: "", items: [] } : consent.acceptance,
    };
  }

  #toRule({ value: { when, then: action, ...rest }, place: { file, line } }: ClauseOf<"rule">): Rule {
    const detail = `${file === this.files.user ? file : relative(this.#options.root, file)}:${line}`;
    return {
      ...rest,
      action,
      when: when ? compileCondition(when) : undefined,
      source: { by: "rule", detail },
    };
  }
}

function limitsOf(clauses: Clause[]): Limits {
  return {
    ...defaultLimits,
    ...Object.fromEntries(ofKind(clauses, "limit").map(({ name, value }) => [name, value])),
  };
}

function stamp(file: string): string {
  try {
    const stats = statSync(file, { throwIfNoEntry: false });
    return stats ? `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}` : "";
  } catch (error) {
    return errorMessage(error);
  }
}
