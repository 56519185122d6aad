import { join } from "node:path";
import type { Chat } from "../agent/chat";
import { Chats } from "../agent/chats";
import { converse } from "../agent/loop";
import { announcePin } from "../agent/pin";
import { Configuration } from "../config/configuration";
import type { Call } from "../core/call";
import { Emitter } from "../core/emitter";
import { UsageError } from "../core/errors";
import type { Pin, RunEnding } from "../core/events";
import type { ModelSettings } from "../core/model";
import type { Problem } from "../core/policy";
import type { Run } from "../core/run";
import { shorten, showJson } from "../core/text";
import { resultText, type Args } from "../core/tool";
import { callsOf, type RunView } from "../core/view";
import type { WorkerServices } from "../core/worker";
import { Harness } from "../harness/harness";
import { connectModel } from "../models/connect";
import { noteTools } from "../notes/tools";
import { Scripts } from "../scripts/scripts";
import { newId } from "../system/ids";
import { untilAborted } from "../system/waiting";
import { Bridge } from "../workers/bridge";
import type { FilesEditor } from "../workspace/editor";
import { Files } from "../workspace/files";
import { holdfastHome, realPath, stateFolder } from "./locations";

export type { Chat, FilesEditor };

const refreshMs = 500;

export interface WorkspaceOptions extends WorkerServices {
  root: string;
  /** The folder of the built files. */
  assets: string;
  editor?: FilesEditor;
  env: NodeJS.ProcessEnv;
  /** The editor's Workspace Trust. While false, nothing in the workspace's files starts or loosens anything. */
  isTrusted(): boolean;
  /** Asked at the start of each run, so that a new key applies at once. */
  modelSettings(): Promise<ModelSettings>;
  /** Treats the workspace's configuration as accepted, without remembering that. */
  acceptOnce?: boolean;
  /** Globs of tools that count as `allow` rules. */
  approve?: string[];
}

/** An open workspace: the one place where the rooms are wired together. Front ends use nothing else. */
export class Workspace {
  readonly root: string;
  readonly config: Configuration;
  readonly workers: Bridge;
  readonly scripts: Scripts;
  readonly files: Files;
  readonly harness: Harness;
  readonly chats: Chats;
  /** Runs made by hand on the command line. They are kept apart, so that none becomes the latest chat. */
  readonly errands: Chats;
  readonly problemsChanged = new Emitter();
  readonly #options: WorkspaceOptions;
  #timer?: NodeJS.Timeout;

  /** Starts no process. Throws a `UsageError` if what is stored was written by a newer Holdfast. */
  constructor(options: WorkspaceOptions) {
    this.#options = options;
    this.root = realPath(options.root);
    const home = holdfastHome(options.env);
    const folder = stateFolder(home, this.root);
    const shared = { ...options, root: this.root, home, folder };
    this.scripts = new Scripts(shared);
    this.config = new Configuration({ ...shared, guards: () => this.scripts.guards() });
    this.workers = new Bridge(shared);
    this.files = new Files({ ...shared, workers: () => this.config.current().workers });
    this.harness = new Harness({
      folder,
      tools: () => [...noteTools, ...this.files.tools(), ...this.scripts.tools(), ...this.workers.tools()],
      policy: () => this.config.current().policy,
      approve: options.approve ?? [],
    });
    this.chats = new Chats(join(folder, "chats"), this.harness.records);
    this.errands = new Chats(join(folder, "errands"), this.harness.records);
  }

  /** Starts the accepted workers, and follows what the user and other windows change on disk. */
  start(): void {
    const applyConfiguration = (): void => {
      this.workers.configure(this.config.current().workers);
      this.harness.approvals.reconsider();
      this.problemsChanged.fire();
    };
    applyConfiguration();
    this.config.changed.on(applyConfiguration);
    for (const { changed } of [this.workers, this.scripts]) {
      changed.on(() => {
        if (this.#options.isTrusted()) this.scripts.writeTypes(this.harness.tools());
        this.problemsChanged.fire();
      });
    }
    this.#timer = setInterval(() => this.#refresh(), refreshMs).unref();
  }

  /** Faults in the configuration files, and globs that match no tool once the workers have connected. */
  problems(): Problem[] {
    return [
      ...this.config.problems(this.harness.tools(), this.workers.statuses()),
      ...this.scripts.problems(),
    ];
  }

  /** Waits, for a bounded time, for workers that are still starting. */
  async ready(signal: AbortSignal): Promise<void> {
    await untilAborted(this.config.inputs.loaded(), signal);
    await this.workers.ready(signal);
  }

  /** One run of the model. Rejects with a `UsageError` if it cannot start; otherwise resolves when it ends. */
  async ask(chat: Chat, text: string, pin?: Pin): Promise<RunView> {
    if (!text.trim()) throw new UsageError("The request is empty.");
    this.#checkConfiguration();
    const names = this.workers.statuses().map(({ name }) => name);
    if (pin?.worker !== undefined && !names.includes(pin.worker)) {
      throw new UsageError(`There is no worker "${pin.worker}". Workers: ${names.join(", ") || "none"}.`);
    }
    return chat.start({ kind: "model", text, pin }, (run) => {
      announcePin(run, chat.view);
      return this.#converse(chat, run);
    });
  }

  /** Carries on the chat's latest run, if `canResume` says so. */
  async resume(chat: Chat): Promise<RunView> {
    this.#checkConfiguration();
    return chat.resume((run) => {
      const [script] = callsOf(run.view);
      if (run.view.kind === "model" || !script) return this.#converse(chat, run);
      return this.#callByHand(run, { ...script, batch: run.id, isReplay: true });
    });
  }

  /** One tool or script called by hand, through the gate like any other. */
  async call(chat: Chat, tool: string, args: Args): Promise<RunView> {
    this.#checkConfiguration();
    const request = { kind: "call", text: `/call ${tool} ${showJson(args)}` } as const;
    return chat.start(request, (run) => this.#callByHand(run, { id: newId(), batch: run.id, tool, args }));
  }

  /** Runs in progress end as `interrupted`, so they can be resumed. */
  async close(): Promise<void> {
    clearInterval(this.#timer);
    await Promise.all([this.chats.close(), this.errands.close()]);
    await Promise.all([this.workers.close(), this.scripts.close(), this.files.close()]);
    this.harness.close();
    this.config.close();
  }

  async #converse(chat: Chat, run: Run): Promise<RunEnding> {
    const [model] = await Promise.all([
      this.#options.modelSettings().then(connectModel),
      this.ready(run.signal),
    ]);
    const { gate } = this.harness;
    const workers = (): ReturnType<Bridge["statuses"]> => this.workers.statuses();
    return converse({
      run,
      history: chat.history,
      model,
      gate,
      workers,
      ready: () => this.ready(run.signal),
      limits: () => this.config.current(),
    });
  }

  async #callByHand(run: Run, call: Call): Promise<RunEnding> {
    await this.ready(run.signal);
    const result = await this.harness.gate.call(call, {
      kind: "person",
      run,
      signal: run.signal,
      mayUse: () => true,
    });
    const sent = shorten(showJson(callsOf(run.view)[0]?.args), 2_000);
    run.emit({
      type: "model-told",
      role: "user",
      text: `The user called ${call.tool} ${sent} by hand: ${result.outcome}.`,
    });
    return result.resumable ? { status: "paused", message: resultText(result) } : { status: "finished" };
  }

  #checkConfiguration(): void {
    this.scripts.refresh();
    const { fault } = this.config.current().policy;
    if (fault) throw new UsageError(fault);
  }

  #refresh(): void {
    try {
      this.scripts.refresh();
      this.config.current();
      this.harness.refresh();
      this.chats.refresh();
    } catch {
      // Whatever is next asked of the same file meets the same fault, and has somebody to tell.
    }
  }
}
