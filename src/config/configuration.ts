import { statSync } from "node:fs";
import { join, relative } from "node:path";
import type { LedgerCredentials } from "../core/credentials";
import { Emitter } from "../core/emitter";
import { UsageError } from "../core/errors";
import { matchesGlob } from "../core/glob";
import type { PriceEntry } from "../core/model";
import {
  isPermission,
  awaitsAcceptance,
  describeProblem,
  type Acceptance,
  type Budget,
  type CodeReview,
  type Denials,
  type FileGlobs,
  type Guard,
  type Importable,
  type ImportableWorker,
  type NewWorker,
  type Policy,
  type Problem,
  type Rule,
  type WorkerInput,
} from "../core/policy";
import type { Effect, Tool } from "../core/tool";
import type { SecretStore, WorkerSpec, WorkerStatus } from "../core/worker";
import { orNothing, stampOf } from "../system/files";
import { digest } from "../system/ids";
import { Journal, unchanged } from "../system/journal";
import { sleepNow } from "../system/waiting";
import { guardClause, ofKind, type Clause, type ClauseOf } from "./clauses";
import { compileAmount, compileCondition } from "./condition";
import { isBareBudget, workOutConsent } from "./consent";
import { addWorkers, readHoldfastFile, removeWorker, setEffect } from "./holdfast-file";
import { findImportable, isSameProgram } from "./importable";
import { inputKey, Inputs } from "./inputs";
import { readMcpFile } from "./mcp-file";
import { defaultLimits, type ConfigLimits } from "./schema";
import { describeWaiting, ledgerCredentials, mentionsLedger, teamSettings } from "./team-ledger";
import { findUnmatchedGlobs } from "./unmatched-globs";
import { commandLineOf, workerSpec, type SpecContext } from "./worker-specs";

const longestSaveMs = 500;

export interface ConfigurationOptions {
  root: string;
  home: string;
  /** The workspace's state folder. */
  folder: string;
  env: NodeJS.ProcessEnv;
  secrets?: SecretStore;
  /** The same array until a guard changes. */
  guards(): Guard[];
  /** What other agents are forbidden. It only tightens, so nobody need accept it. */
  denials?(dependOn: (file: string) => string): Denials[];
  isTrusted(): boolean;
  /** What the model has changed in workers' code. `acceptOnce` does not cover it, since nobody reviews anything then. */
  reviewCode?(): CodeReview;
  acceptOnce?: boolean;
  /** Whether a command line is `holdfast serve` of this workspace. Such an entry is meant for other agents. */
  isOwnGate?: (commandLine: { cwd: string; words: string[] }) => boolean;
}

/** Keeps the configuration in step with its files, and remembers what the user has accepted. */
export class Configuration {
  readonly changed = new Emitter();
  readonly files: { user: string; workspace: string };
  readonly inputs: Inputs;
  readonly #options: ConfigurationOptions;
  readonly #acceptances: Journal<{ at: number; clauses: Clause[] }>;
  #accepted: Clause[] = [];
  /** Each says whether something that the last load looked at is still the same. */
  #checks: (() => boolean)[] = [];
  /** The files that had something in them when last read. */
  readonly #filled = new Set<string>();
  #loaded: Loaded;
  #turn?: NodeJS.Immediate;

  constructor(options: ConfigurationOptions) {
    this.#options = options;
    this.files = {
      user: join(options.home, "config.json"),
      workspace: join(options.root, ".holdfast", "config.json"),
    };
    this.inputs = new Inputs(options.env, options.secrets);
    this.inputs.changed.on(() => this.#reload());
    this.#acceptances = new Journal(join(options.folder, "accepted.jsonl"), [unchanged]);
    this.#loaded = this.#load();
  }

  /** Looks at the files each time, so that a rule holds from the moment it is saved. */
  current(): InForce {
    return this.#fresh().inForce;
  }

  /** For the gate, which asks many times a call. It looks once in each turn of the event loop, and so after every wait. */
  inThisTurn(): InForce {
    if (!this.#turn) {
      this.#turn = setImmediate(() => (this.#turn = undefined));
      this.#fresh();
    }
    return this.#loaded.inForce;
  }

  /** Whether a team's ledger is configured or has been accepted, as far as faulty files let that be seen. */
  mayHaveTeam(): boolean {
    return this.current().policy.ledger !== undefined || Object.values(this.files).some(mentionsLedger);
  }

  acceptance(): Acceptance {
    return this.#withCode(this.#options.reviewCode?.());
  }

  /** The inputs that accepted workers use, whether or not they have a value yet. */
  workerInputs(): WorkerInput[] {
    return this.#fresh().inputs;
  }

  fileProblems(): Problem[] {
    return this.#fresh().problems;
  }

  problems(tools: Tool[], workers: WorkerStatus[]): Problem[] {
    const { own, workspace, problems } = this.#fresh();
    return [...problems, ...findUnmatchedGlobs([...own, ...workspace], tools, workers)];
  }

  accept(shown: string): Promise<void> {
    return this.#accept(shown, () => this.#options.reviewCode?.());
  }

  /** Other tools' servers that the user lacks here. `editorFolder` is the editor's own `User` folder. */
  async importable(editorFolder?: string): Promise<Importable> {
    const root = this.#options.isTrusted() ? this.#options.root : undefined;
    const { workers, faults } = await findImportable({ env: this.#options.env, root, editorFolder });
    const { own, workspace } = this.#fresh();
    const isNew = ({ entry, isForWorkspace }: ImportableWorker): boolean =>
      !ofKind(isForWorkspace ? workspace : own, "launch").some(({ value }) => isSameProgram(value, entry));
    const isOwnGate = ({ entry: { command = "", args = [] } }: ImportableWorker): boolean =>
      this.#options.isOwnGate?.({ cwd: this.#options.root, words: [command, ...args] }) === true;
    return { workers: workers.filter((worker) => isNew(worker) && !isOwnGate(worker)), faults };
  }

  /** Their inputs' values are stored first, so that no worker is ever defined without its key. */
  async addWorkers(where: "user" | "workspace", workers: NewWorker[]): Promise<void> {
    const file = this.files[where];
    for (const { id, value } of workers.flatMap(({ inputs = [] }) => inputs))
      if (value !== undefined) await this.inputs.set(inputKey(file, id), value);
    const declared = workers.map((worker) => ({
      ...worker,
      inputs: worker.inputs?.map(({ value: _stored, ...input }) => input),
    }));
    await this.#edit(() => addWorkers(file, declared));
  }

  /** Another program's file comes first, since removing what overrides it would only uncover it. */
  fileOfWorker(worker: string): string {
    const { own, workspace } = this.#fresh();
    const clauses = [...workspace, ...own].filter((clause) => "worker" in clause && clause.worker === worker);
    const [first] = [...ofKind(clauses, "launch"), ...clauses];
    if (!first) throw new UsageError(`There is no worker "${worker}".`);
    return first.place.file;
  }

  /** `file` is one of `files`. The inputs that no other worker uses go too, with their values. */
  async removeWorker(worker: string, file: string): Promise<void> {
    let unused: string[] = [];
    await this.#edit(() => (unused = removeWorker(file, worker)));
    for (const id of unused) await this.inputs.forget(inputKey(file, id));
  }

  /** Written where the worker is defined, so that it cannot reach another workspace's worker of the same name. */
  setEffect(worker: string, tool: string, effect: Effect): Promise<void> {
    const isTheWorkspaces = ofKind(this.#fresh().workspace, "launch").some(
      (clause) => clause.worker === worker,
    );
    return this.#edit(() =>
      setEffect(this.files[isTheWorkspaces ? "workspace" : "user"], worker, tool, effect),
    );
  }

  close(): void {
    this.#acceptances.close();
  }

  async #accept(shown: string, reviewCode?: () => CodeReview | undefined): Promise<void> {
    await this.#acceptances.locked(() => {
      const code = reviewCode?.();
      const acceptance = this.#withCode(code);
      const { inForce, acceptable } = this.#loaded;
      if (inForce.policy.fault) throw new UsageError(inForce.policy.fault);
      if (shown !== acceptance.digest)
        throw new UsageError(
          "The configuration or a worker's code changed after it was shown. Review it again.",
        );
      this.#acceptances.append({ at: Date.now(), clauses: acceptable });
      this.#accepted = acceptable;
      code?.accept();
    });
    this.#reload();
  }

  #withCode(code?: CodeReview): Acceptance {
    const { acceptance, inForce } = this.#fresh();
    if (!code?.items.length || inForce.policy.fault) return acceptance;
    return { digest: digest([acceptance.digest, code.digest]), items: [...acceptance.items, ...code.items] };
  }

  /** An edit made through Holdfast is accepted at once, unless other changes were already waiting. */
  async #edit(change: () => void): Promise<void> {
    const { fault } = this.current().policy;
    if (fault) throw new UsageError(fault);
    const wasWaiting = awaitsAcceptance(this.#fresh().acceptance);
    change();
    this.#loaded = this.#load();
    if (wasWaiting) this.changed.fire();
    else await this.#accept(this.#loaded.acceptance.digest);
  }

  #fresh(): Loaded {
    if (!this.#checks.every((isSame) => isSame())) this.#reload();
    return this.#loaded;
  }

  #reload(): void {
    const { workers, files, ledgerCredentials: credentials, policy } = this.#loaded.inForce;
    this.#loaded = this.#load();
    const { inForce } = this.#loaded;
    // A half-typed edit must not end workers or the ledger's connection in the middle of calls, nor uncover a secret file.
    if (inForce.policy.fault) {
      Object.assign(inForce, { workers, files, ledgerCredentials: credentials });
      inForce.policy.ledger = policy.ledger;
    }
    this.changed.fire();
  }

  /** Editors save by emptying or removing a file and then writing it. Read in between, it would have no rules. */
  #awaitSave(file: string): void {
    const deadline = Date.now() + longestSaveMs;
    const wasFilled = this.#filled.delete(file);
    for (; Date.now() < deadline; sleepNow(5)) {
      const stats = orNothing(() => statSync(file));
      // The sandbox's placeholder for a missing file, whose going is no save.
      if (stats?.isDirectory()) return;
      if (stats?.size) return void this.#filled.add(file);
      if (!wasFilled && Math.abs(Date.now() - (stats?.mtimeMs ?? 0)) > longestSaveMs) return;
    }
  }

  #load(): Loaded {
    const options = this.#options;
    const checks: (() => boolean)[] = [];
    const watch = <Value>(look: () => Value): Value => {
      const seen = look();
      checks.push(() => look() === seen);
      return seen;
    };
    const dependOn = (file: string): string => {
      this.#awaitSave(file);
      watch(() => stampOf(file));
      return file;
    };
    watch(() => stampOf(this.#acceptances.file));
    this.#acceptances.readNew(
      ({ clauses }) => (this.#accepted = clauses),
      () => (this.#accepted = []),
    );
    const loaded = load({
      ...options,
      files: this.files,
      inputs: this.inputs,
      guards: watch(() => options.guards()),
      isTrusted: watch(() => options.isTrusted()),
      accepted: this.#accepted,
      dependOn,
    });
    this.#checks = checks;
    return loaded;
  }
}

/** Later files win, and the workspace's `config.json` comes last of all. */
const mcpFiles = [
  [".cursor/mcp.json", "vscode"],
  [".mcp.json", "claude"],
  [".vscode/mcp.json", "vscode"],
] as const;

/** What is in force: the user's own configuration, and as much of the workspace's as they have accepted. */
interface InForce extends ConfigLimits {
  policy: Policy;
  workers: WorkerSpec[];
  files: FileGlobs;
  asksForCommands: boolean;
  prices: PriceEntry[];
  ledgerCredentials: LedgerCredentials;
}

interface Loaded {
  inForce: InForce;
  own: Clause[];
  workspace: Clause[];
  acceptance: Acceptance;
  acceptable: Clause[];
  problems: Problem[];
  inputs: WorkerInput[];
}

interface LoadContext extends Pick<
  ConfigurationOptions,
  "root" | "home" | "env" | "denials" | "isOwnGate" | "acceptOnce"
> {
  files: Configuration["files"];
  inputs: Inputs;
  guards: Guard[];
  isTrusted: boolean;
  accepted: Clause[];
  /** Told of each file just before it is read. Returns its argument. */
  dependOn: (file: string) => string;
}

function load(context: LoadContext): Loaded {
  const { root, files, guards, isTrusted, dependOn } = context;
  const user = readHoldfastFile(dependOn(files.user));
  const parsed = mcpFiles.map(([path, dialect]) => readMcpFile(dependOn(join(root, path)), dialect));
  // In the user's home folder both are one file.
  if (files.workspace !== files.user) parsed.push(readHoldfastFile(dependOn(files.workspace)));
  // The user's own workers start outside the repository, or its files could stand in for their programs.
  const baseOf = ({ place }: Clause): string => (place.file === files.user ? context.home : root);
  const isForOthers = (clause: Clause): boolean =>
    clause.kind === "launch" && context.isOwnGate?.(commandLineOf(clause, { ...context, baseOf })) === true;
  const own = user.clauses.filter((clause) => !isForOthers(clause));
  const workspace = [
    ...parsed.flatMap(({ clauses }) => clauses.filter((clause) => !isForOthers(clause))),
    ...guards.map(guardClause),
  ];
  const denials = context.denials?.(dependOn) ?? [];
  const found = { problems: [user, ...parsed, ...denials].flatMap(({ problems }) => problems), inputs: [] };
  // A file that cannot be read may well name a ledger.
  if (!describeFault(found.problems)) found.problems.push(...findLoneSecondPersons([...own, ...workspace]));
  const fault = describeFault(found.problems);

  const accepted = context.acceptOnce ? acceptedOnce(workspace, context.accepted) : context.accepted;
  const consent = workOutConsent(
    { root, current: workspace, accepted, own, ownLimits: limitsOf(own) },
    isTrusted,
  );
  const clauses = [...own, ...consent.inForce];
  const waitsFor = `Waiting for you to ${isTrusted ? "accept this workspace's configuration" : "trust this workspace"}.`;
  const specContext: SpecContext = {
    ...context,
    found,
    declared: ofKind([...own, ...workspace], "launch"),
    baseOf,
    waitsFor: (worker) => (consent.waiting.has(worker) ? waitsFor : undefined),
  };
  const ownWorkers = ofKind(own, "launch").filter(({ value }) => value.command ?? value.url);
  const names = new Set(
    [...ownWorkers, ...workspace].flatMap((clause) => ("worker" in clause ? clause.worker : [])),
  );
  const workers = [...names].map((name) => workerSpec(name, clauses, specContext));

  const limits = limitsOf(clauses);
  const prices = ofKind(clauses, "price").map(({ glob, value: price }) => ({ glob, price }));
  const ledger = ofKind(clauses, "ledger").at(-1);
  const policy: Policy = {
    rules: [
      ...ofKind(clauses, "rule").flatMap((clause) => (isBareBudget(clause) ? [] : toRule(clause, context))),
      ...denials.flatMap(({ rules }) => rules),
    ],
    budgets: ofKind(clauses, "rule").flatMap((clause) => toBudget(clause, context) ?? []),
    guards: guards.filter(({ file }) => ofKind(clauses, "guard").some(({ place }) => place.file === file)),
    hosts: ofKind(clauses, "host").map(({ value }) => value),
    maxParallel: limits.maxParallel,
    ledger: consent.waitingLedger
      ? { fault: describeWaiting(consent.waitingLedger, isTrusted), awaitsAcceptance: isTrusted }
      : ledger && teamSettings(ledger, context),
    fault,
  };
  const acceptance = fault ? { digest: "", items: [] } : consent.acceptance;
  return {
    inForce: {
      ...limits,
      prices,
      workers,
      policy,
      asksForCommands: clauses.some(asksForCommands),
      files: fileGlobsOf(clauses, denials),
      // An address that waits for acceptance, or whose removal does, opens the ledger all the same.
      ledgerCredentials: ledgerCredentials(
        ofKind([...own, ...workspace, ...context.accepted], "ledger"),
        context,
      ),
    },
    own,
    workspace,
    acceptance,
    acceptable: consent.acceptable,
    ...found,
  };
}

/** Whatever the files say, but not that the team's ledger has gone: on an old branch, that would repeat the team's writes. */
function acceptedOnce(workspace: Clause[], forGood: Clause[]): Clause[] {
  return ofKind(workspace, "ledger").length > 0 ? workspace : [...workspace, ...ofKind(forGood, "ledger")];
}

function findLoneSecondPersons(clauses: Clause[]): Problem[] {
  if (ofKind(clauses, "ledger").length > 0) return [];
  const message = '"secondPerson" needs a team\'s "ledger", which is what tells one person from another.';
  return ofKind(clauses, "rule")
    .filter(({ value }) => value.secondPerson)
    .map(({ place }) => ({ ...place, severity: "error", message }));
}

function describeFault(problems: Problem[]): string | undefined {
  const errors = problems.filter(({ severity }) => severity === "error").map(describeProblem);
  return errors.length > 0
    ? ["Nothing runs until the configuration is mended.", ...errors].join("\n")
    : undefined;
}

function toRule({ value, place: { file, line } }: ClauseOf<"rule">, { root, files }: LoadContext): Rule {
  const { when, then: action, budget, ...rest } = value;
  const detail = `${file === files.user ? file : relative(root, file)}:${line}`;
  return {
    ...rest,
    action,
    hasBudget: budget !== undefined,
    when: when ? compileCondition(when) : undefined,
    source: { by: "rule", detail },
  };
}

function toBudget(clause: ClauseOf<"rule">, context: LoadContext): Budget | undefined {
  const { tool, when, command, budget: terms } = clause.value;
  if (!terms) return undefined;
  const key = digest([tool, when, command, terms.of]).slice(0, 16);
  return {
    rule: toRule(clause, context),
    terms,
    key,
    measure: terms.of ? compileAmount(terms.of) : undefined,
  };
}

function fileGlobsOf(clauses: Clause[], denials: Denials[]): FileGlobs {
  const globs: FileGlobs = { secret: [], protected: [], notSecret: [], readable: [] };
  for (const { list, value } of ofKind(clauses, "files")) globs[list].push(value);
  for (const list of ["secret", "protected"] as const)
    globs[list].push(...denials.flatMap((each) => each[list]));
  return globs;
}

function limitsOf(clauses: Clause[]): ConfigLimits {
  return {
    ...defaultLimits,
    ...Object.fromEntries(ofKind(clauses, "limit").map(({ name, value }) => [name, value])),
  };
}

/** A rule or a guard that checks only the file tools would otherwise have the shell as a way round it. */
function asksForCommands(clause: Clause): boolean {
  if (clause.kind === "ask-for-commands") return true;
  const isStrictRule = clause.kind === "rule" && !isPermission(clause.value.then);
  const hasBudget = clause.kind === "rule" && clause.value.budget !== undefined;
  const glob = isStrictRule || hasBudget ? clause.value.tool : clause.kind === "guard" && clause.value.guards;
  if (!glob || matchesGlob(glob, "shell")) return false;
  return matchesGlob(glob, "edit_file") || matchesGlob(glob, "write_file");
}
