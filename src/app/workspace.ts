import { join } from "node:path";
import type { Chat } from "../agent/chat";
import { Chats } from "../agent/chats";
import { converse } from "../agent/loop";
import { announcePin } from "../agent/pin";
import { Configuration } from "../config/configuration";
import type { Caller } from "../core/call";
import { Emitter } from "../core/emitter";
import { UsageError } from "../core/errors";
import type { Pin, RunEnding } from "../core/events";
import type { ModelSettings } from "../core/model";
import type { Problem } from "../core/policy";
import type { Run } from "../core/run";
import { shorten, showJson } from "../core/text";
import type { Args } from "../core/tool";
import { callsOf, type RunView } from "../core/view";
import { Harness } from "../harness/harness";
import { connectModel } from "../models/connect";
import { noteTools } from "../notes/tools";
import { newId } from "../system/ids";
import { Bridge } from "../workers/bridge";
import { holdfastHome, realPath, stateFolder } from "./locations";

export type { Chat };

const refreshMs = 500;

export interface WorkspaceOptions {
  root: string;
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
    this.config = new Configuration({ ...options, root: this.root, home, folder });
    this.workers = new Bridge({ folder, env: options.env });
    this.harness = new Harness({
      folder,
      tools: () => [...noteTools, ...this.workers.tools()],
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
    this.workers.changed.on(() => this.problemsChanged.fire());
    this.#timer = setInterval(() => this.#refresh(), refreshMs).unref();
  }

  /** Faults in the configuration files, and globs that match no tool once the workers have connected. */
  problems(): Problem[] {
    return this.config.problems(this.harness.tools(), this.workers.statuses());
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
    return chat.resume((run) => this.#converse(chat, run));
  }

  /** One call by hand, through the gate like any other. */
  async call(chat: Chat, tool: string, args: Args): Promise<RunView> {
    this.#checkConfiguration();
    return chat.start({ kind: "call", text: `/call ${tool} ${showJson(args)}` }, async (run) => {
      await this.workers.ready(run.signal);
      const caller: Caller = { kind: "person", run, mayUse: () => true };
      const { outcome } = await this.harness.gate.call({ id: newId(), batch: run.id, tool, args }, caller);
      const sent = shorten(showJson(callsOf(run.view)[0]?.args ?? args), 2_000);
      run.emit({
        type: "model-told",
        role: "user",
        text: `The user called ${tool} ${sent} by hand: ${outcome}.`,
      });
      return { status: "finished" };
    });
  }

  /** Runs in progress end as `interrupted`, so they can be resumed. */
  async close(): Promise<void> {
    clearInterval(this.#timer);
    await Promise.all([this.chats.close(), this.errands.close()]);
    await this.workers.close();
    this.harness.close();
    this.config.close();
  }

  async #converse(chat: Chat, run: Run): Promise<RunEnding> {
    const [model] = await Promise.all([
      this.#options.modelSettings().then(connectModel),
      this.workers.ready(run.signal),
    ]);
    const { gate } = this.harness;
    const workers = (): ReturnType<Bridge["statuses"]> => this.workers.statuses();
    return converse({
      run,
      history: chat.history,
      model,
      gate,
      workers,
      limits: () => this.config.current(),
    });
  }

  #checkConfiguration(): void {
    const { fault } = this.config.current().policy;
    if (fault) throw new UsageError(fault);
  }

  #refresh(): void {
    try {
      this.config.current();
      this.harness.refresh();
      this.chats.refresh();
    } catch {
      // Whatever is next asked of the same file meets the same fault, and has somebody to tell.
    }
  }
}
