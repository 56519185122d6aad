import { join } from "node:path";
import type { Chat } from "../agent/chat";
import { Chats } from "../agent/chats";
import { compact } from "../agent/compaction";
import { runLoop } from "../agent/loop";
import { openRun } from "../agent/opening";
import type { AgentParts } from "../agent/parts";
import { askModelTool } from "../agent/structured";
import { Configuration } from "../config/configuration";
import type { Hold } from "../core/approval";
import type { Call, CallResult, Gate, Run } from "../core/call";
import { Emitter } from "../core/emitter";
import { UsageError } from "../core/errors";
import type { Attachment, Pin, RunEnding } from "../core/events";
import { matchesGlob, mayMatchToolOf } from "../core/glob";
import { stringsIn } from "../core/json";
import { joined } from "../core/memoize";
import type { ModelChoice } from "../core/model";
import type { Problem } from "../core/policy";
import { shorten, showJson } from "../core/text";
import { resultText, type Args, type JsonSchema, type Tool } from "../core/tool";
import { undoWritesTool } from "../core/undoing";
import { callsOf, findCall, type RunView } from "../core/view";
import type { WorkerServices } from "../core/worker";
import type { Approvals } from "../harness/approvals";
import type { Grants } from "../harness/grants";
import { Harness } from "../harness/harness";
import type { Ledger } from "../harness/ledger";
import type { LedgerNotes } from "../harness/ledger-notes";
import type { OtherWorkspaces } from "../harness/repeats";
import { matchesAnyName } from "../harness/rules";
import type { Team } from "../harness/team/team";
import { noteTools } from "../notes/tools";
import { Scripts } from "../scripts/scripts";
import type { Setup } from "../setup/setup";
import { newId } from "../system/ids";
import { defer, untilAborted } from "../system/waiting";
import { Bridge } from "../workers/bridge";
import { Files } from "../workspace/files";
import type { FilesEditor } from "../workspace/options";
import { holdfastHome, realPath, stateFolder } from "./locations";
import { Models, type ModelOptions } from "./models";
import { markWorkersOf, servesWorkspace } from "./own-gate";
import { openSetup } from "./setup";
import { WriteUndo } from "./undo-writes";

export type { Chat, FilesEditor };

/** The calls that wait for a person, and the ways to answer them. */
export type Holds = Pick<
  Approvals,
  | "changed"
  | "marked"
  | "grantFailed"
  | "pending"
  | "all"
  | "marksOf"
  | "schemaOf"
  | "mark"
  | "answer"
  | "answerShown"
  | "isAnswered"
  | "hasAnyOf"
  | "dismiss"
  | "delivered"
  | "whyNotApprove"
>;

/** What a person may see of the ledger and do to it. Only the gate records a write. */
type LedgerAccess = Pick<
  Ledger,
  | "changed"
  | "entries"
  | "isWhole"
  | "ofRun"
  | "ofChat"
  | "get"
  | "unsettled"
  | "settle"
  | "damage"
  | "acknowledge"
>;

const refreshMs = 500;

export interface WorkspaceOptions extends WorkerServices, ModelOptions {
  root: string;
  /** The folder of the built files. */
  assets: string;
  editor?: FilesEditor;
  /** The editor's Workspace Trust. While false, nothing in the workspace's files starts or loosens anything. */
  isTrusted(): boolean;
  /** Treats the workspace's configuration as accepted, without remembering that. */
  acceptOnce?: boolean;
  /** Globs of tools that count as `allow` rules. */
  approve?: string[];
  /** Shown with its holds. A window, unless this says otherwise. */
  askedFrom?: Hold["askedFrom"];
}

export interface AskOptions {
  pin?: Pin;
  /** Plan mode: the gate lets only reads through. */
  isPlan?: boolean;
  attachments?: Attachment[];
  answerSchema?: JsonSchema;
  /** The run that this one takes the place of, when a message is edited or retried. */
  replaces?: string;
}

/** An open workspace: the one place where the rooms are wired together. Front ends use nothing else. */
export class Workspace {
  readonly root: string;
  readonly config: Configuration;
  readonly workers: Bridge;
  readonly scripts: Scripts;
  readonly files: Files;
  readonly setup: Setup;
  readonly holds: Holds;
  readonly ledger: LedgerAccess;
  /** `ledger.changed` fires when its status changes. */
  readonly team: Pick<Team, "status" | "load" | "setUp">;
  /** Undoes workers' writes. */
  readonly writes: WriteUndo;
  readonly ledgerNotes: Pick<LedgerNotes, "read">;
  /** The ledgers of the home's other workspaces, whose damage can hold a keyed write here. */
  readonly otherLedgers: Pick<OtherWorkspaces, "refresh" | "damage">;
  readonly grants: Pick<Grants, "list" | "revoke" | "revokeOfWorker">;
  /** For `app` and for tests. Front ends use the narrower members above. */
  readonly harness: Harness;
  readonly chats: Chats;
  /** Runs made by hand on the command line. They are kept apart, so that none becomes the latest chat. */
  readonly errands: Chats;
  readonly problemsChanged = new Emitter();
  readonly #options: WorkspaceOptions;
  readonly #agentParts: AgentParts;
  readonly #models: Models;
  #timer?: NodeJS.Timeout;
  #isClosing = false;

  /** Starts no process. Throws a `UsageError` if what is stored was written by a newer Holdfast. */
  constructor(options: WorkspaceOptions) {
    this.#options = options;
    this.root = realPath(options.root);
    const home = holdfastHome(options.env);
    const folder = stateFolder(home, this.root);
    const shared = { ...options, root: this.root, home, folder };
    this.scripts = new Scripts({ ...shared, undoRecords: () => this.harness.kept });
    this.setup = openSetup(
      shared,
      () => this.config,
      () => this.files.pathPolicy(),
    );
    this.config = new Configuration({
      ...shared,
      denials: (dependOn) => this.setup.denials.read(dependOn),
      guards: () => this.scripts.guards(),
      isOwnGate: (commandLine) => servesWorkspace(this.root, commandLine, options.env),
      reviewCode: () => this.files.workerCode.review(),
    });
    this.files = new Files({
      ...shared,
      workers: () => this.config.inThisTurn().workers,
      reconsiderWorkers: () => this.workers.reconsider(),
      globs: () => this.config.inThisTurn().files,
      asksForCommands: () => this.config.inThisTurn().asksForCommands,
      ledgerCredentials: () => this.config.inThisTurn().ledgerCredentials,
    });
    const { secrets } = this.files;
    this.workers = new Bridge({
      ...shared,
      env: markWorkersOf(this.root, options.env),
      masker: secrets,
      checkCode: (launch) => this.files.workerCode.check(launch),
    });
    this.#models = new Models(options, secrets, () => this.config.inThisTurn().prices);
    const forModels = {
      secrets,
      modelFor: (run: Run) => this.#models.of(run),
      limits: () => this.config.inThisTurn(),
    };
    const builtIns = [...noteTools, askModelTool(forModels)];
    this.harness = new Harness({
      folder,
      tools: joined(() => [
        builtIns,
        this.files.tools(),
        this.setup.tools(),
        this.scripts.tools(),
        this.workers.tools(),
      ]),
      workers: () => this.workers.statuses(),
      startingAt: (worker) => this.workers.startingAt(worker),
      policy: () => this.config.inThisTurn().policy,
      secrets,
      approve: options.approve ?? [],
      askedFrom: options.askedFrom ?? "window",
    });
    this.holds = this.harness.approvals;
    this.ledger = this.harness.ledger;
    this.team = this.harness.ledger.team;
    this.ledgerNotes = this.harness.notes;
    this.otherLedgers = this.harness.others;
    this.grants = this.harness.grants;
    this.#agentParts = {
      ...forModels,
      gate: this.harness.gate,
      workers: () => this.workers.statuses(),
      ready: (signal) => this.ready(signal),
      guidance: () => this.setup.guidance(),
    };
    this.chats = new Chats(join(folder, "chats"), this.harness.records, secrets);
    this.errands = new Chats(join(folder, "errands"), this.harness.records, secrets);
    this.writes = new WriteUndo({
      harness: this.harness,
      chats: this.chats,
      refreshGuards: () => this.scripts.refresh(),
      start: (chat, args, text) => this.#startCall(chat, text, { tool: undoWritesTool, args }),
    });
  }

  /** Starts the accepted workers, and follows what the user and other windows change on disk. */
  start(): void {
    const applyConfiguration = (): void => {
      this.workers.configure(this.config.current().workers);
      void this.team.load();
      this.harness.approvals.reconsider();
      this.problemsChanged.fire();
    };
    applyConfiguration();
    void this.files.tidy();
    this.config.changed.on(applyConfiguration);
    this.files.workerCode.changed.on(() => this.config.changed.fire());
    for (const { changed } of [this.workers, this.scripts]) {
      changed.on(() => {
        // Closing takes the workers' tools away, but the editor still needs their types.
        if (this.#options.isTrusted() && !this.#isClosing) this.scripts.writeTypes(this.tools());
        this.problemsChanged.fire();
      });
    }
    this.#timer = setInterval(() => this.#refresh(), refreshMs).unref();
  }

  /** Every tool, whatever the rules say of it. */
  tools(): Tool[] {
    return this.harness.tools();
  }

  /** The result of which a chat has only an excerpt. */
  wholeResult(chat: string, result: CallResult): CallResult {
    return this.harness.records.whole(chat, result);
  }

  /** A line on how much is spent of each budget that outlasts a run. */
  describeBudgets(): Promise<string[]> {
    return this.harness.describeBudgets();
  }

  /** With nobody there to mend a faulty configuration, calls are denied and do not wait for that. */
  setAttended(isAttended: boolean): void {
    this.harness.isAttended = isAttended;
  }

  /** Faults in the configuration files, and globs that match no tool once the workers have connected. */
  problems(): Problem[] {
    return [...this.config.problems(this.tools(), this.workers.statuses()), ...this.scripts.problems()];
  }

  /** Waits for the search for secrets and, for a bounded time, for workers that are still starting. */
  ready(signal: AbortSignal): Promise<void> {
    const inOrder = async (): Promise<void> => {
      await this.config.inputs.loaded();
      await this.files.commands.recover();
      await this.workers.ready(signal);
      await this.files.secrets.firstSearch;
    };
    return untilAborted(inOrder(), signal);
  }

  /**
   * As `ready`, and then waits for the workers that this call, its script or their guards may need, until each has started or failed.
   * Unlike a model, it cannot go on without them, and a second command would only start them anew.
   */
  async readyFor({ tool, args }: Pick<Call, "tool" | "args">, signal: AbortSignal): Promise<void> {
    await this.ready(signal);
    if (this.startingWorkers().length === 0) return;
    const globs = [tool, ...this.scripts.calledBy(tool, args)];
    await this.workersStarted(globs, signal);
    const called = this.tools().filter(({ name }) => globs.some((glob) => matchesGlob(glob, name)));
    const readByGuards = this.scripts
      .guards()
      .flatMap(({ guards = "*", tools }) =>
        called.some((each) => matchesAnyName(guards, each)) ? tools : [],
      );
    await this.workersStarted(readByGuards, signal);
  }

  /** The names of those that may have a tool which one of the globs matches. */
  startingWorkers(globs = ["*"]): string[] {
    return this.workers
      .statuses()
      .filter(({ name, state }) => state === "starting" && globs.some((glob) => mayMatchToolOf(glob, name)))
      .map(({ name }) => name);
  }

  async workersStarted(globs: string[], signal: AbortSignal): Promise<void> {
    while (!signal.aborted && this.startingWorkers(globs).length > 0) {
      const change = defer();
      const stopListening = this.workers.changed.on(change.resolve);
      await untilAborted(change.promise, signal);
      stopListening();
    }
  }

  /** One run of the model. Rejects with a `UsageError` if it cannot start; otherwise resolves when it ends. */
  async ask(chat: Chat, text: string, options: AskOptions = {}): Promise<RunView> {
    if (!text.trim() && !options.attachments?.length) throw new UsageError("The request is empty.");
    this.#prepareRun();
    // Built-in tools make these on first use, which is best while the workers are still starting.
    this.tools().forEach(({ inputSchema }) => inputSchema);
    const names = this.workers.statuses().map(({ name }) => name);
    const worker = options.pin?.worker;
    if (worker !== undefined && !names.includes(worker)) {
      throw new UsageError(`There is no worker "${worker}". Workers: ${names.join(", ") || "none"}.`);
    }
    const attachments = this.setup.withCommand(text, options.attachments);
    if (attachments) await this.files.secrets.upToDate();
    return chat.start({ kind: "model", text, ...options, attachments }, (run) => {
      openRun(run, chat.view, options.replaces !== undefined);
      const waiting = this.files.workerCode.describeWaiting(this.workers.statuses());
      if (waiting) run.emit({ type: "model-told", role: "user", text: waiting });
      return runLoop(chat, run, this.#agentParts);
    });
  }

  /** Carries on the chat's latest run, if `canResume` says so. */
  async resume(chat: Chat): Promise<RunView> {
    this.#prepareRun();
    return chat.resume((run) => {
      const [script] = callsOf(run.view);
      if (run.view.kind === "model" || !script) return runLoop(chat, run, this.#agentParts);
      // The chat has a held call's arguments only with their secrets masked.
      const hold = script.nests ? undefined : this.harness.approvals.questions.holdOf(run.id, script.id);
      const { tool, args } = hold ?? script;
      return this.#callByHand(run, { id: script.id, tool, args, key: hold?.key, isReplay: true });
    });
  }

  /** One tool or script called by hand, through the gate like any other. */
  async call(chat: Chat, tool: string, args: Args, key?: string): Promise<RunView> {
    return this.#startCall(chat, `/call ${tool} ${showJson(args)}`, { tool, args, key });
  }

  /** Whether a run's open calls, or one of them, only wait for a person, so that leaving now loses nothing. */
  isAtRest(run: string, call?: string): boolean {
    return this.harness.gate.isAtRest(run, call);
  }

  async compact(chat: Chat): Promise<RunView> {
    if (!chat.history.system) throw new UsageError("There is nothing to compact yet.");
    return chat.start({ kind: "compact", text: "/compact" }, async (run) => {
      await compact(chat, run, await this.#models.of(run));
      return { status: "finished" };
    });
  }

  /** What the provider offers, which also checks the connection. Rejects with a `ModelError`. */
  async models(): Promise<ModelChoice[]> {
    return (await this.#models.connect()).list();
  }

  /** Runs in progress end as `interrupted`, so they can be resumed. */
  async close(): Promise<void> {
    this.#isClosing = true;
    clearInterval(this.#timer);
    await Promise.all([this.chats.close(), this.errands.close()]);
    await Promise.all([this.workers.close(), this.scripts.close(), this.files.close()]);
    await this.harness.close();
    this.config.close();
  }

  #startCall(chat: Chat, text: string, call: Pick<Call, "tool" | "args" | "key">): Promise<RunView> {
    this.#prepareRun();
    return chat.start({ kind: "call", text }, (run) => this.#callByHand(run, { id: newId(), ...call }));
  }

  async #callByHand(run: Run, call: Omit<Call, "batch">): Promise<RunEnding> {
    await this.readyFor(call, run.signal);
    const ending = await callByHand(this.harness.gate, run, call);
    if (call.tool === undoWritesTool) this.writes.tellChats(stringsIn(call.args.writes));
    return ending;
  }

  #prepareRun(): void {
    this.scripts.refresh();
    const { fault } = this.config.current().policy;
    if (fault) throw new UsageError(fault);
    this.files.secrets.search();
  }

  #refresh(): void {
    try {
      this.scripts.refresh();
      this.config.current();
      this.files.workerCode.refresh();
      this.harness.refresh();
      this.chats.refresh();
    } catch {
      // A timer has nobody to report to. The user's next action on that file hits the same error, and reports it.
    }
  }
}

/** A run that is one call by a person. The model is told of it, in case the chat goes on. */
async function callByHand(gate: Gate, run: Run, call: Omit<Call, "batch">): Promise<RunEnding> {
  const result = await gate.call(
    { ...call, batch: run.id },
    { kind: "person", run, signal: run.signal, mayUse: () => true, typedByUser: () => stringsIn(call.args) },
  );
  if (result.resumable && result.outcome === "not-run") return { status: "paused" };
  const sent = shorten(showJson(findCall(run.view, call.id)?.args), 2_000);
  run.emit({
    type: "model-told",
    role: "user",
    text: `The user called ${call.tool} ${sent} by hand: ${result.outcome}.`,
  });
  return result.resumable ? { status: "paused", message: resultText(result) } : { status: "finished" };
}
