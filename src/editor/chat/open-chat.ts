import type * as vscode from "vscode";
import type { Chat, Workspace } from "../../app/workspace";
import { Emitter } from "../../core/emitter";
import { UsageError } from "../../core/errors";
import type { RunEvent } from "../../core/events";
import { showError } from "../wiring";

const memoryKey = "openChat";

/** The chat that this window shows. Views listen here, so they need not follow it when it is replaced. */
export class OpenChat {
  readonly events = new Emitter<RunEvent>();
  readonly replaced = new Emitter();
  readonly runningChanged = new Emitter();
  readonly #workspace: Workspace;
  readonly #memory: vscode.Memento;
  #chat: Chat;
  #stopListening: () => void;

  constructor(workspace: Workspace, memory: vscode.Memento) {
    this.#workspace = workspace;
    this.#memory = memory;
    const { chats } = workspace;
    const remembered = memory.get<string>(memoryKey);
    this.#chat = remembered ? chats.open(remembered) : (chats.latest() ?? chats.create());
    this.#stopListening = this.#follow();
  }

  get chat(): Chat {
    return this.#chat;
  }

  startNew(): void {
    // Otherwise its held calls would wait in a chat that nobody can see.
    this.#checkIdle();
    this.#stopListening();
    this.#chat = this.#workspace.chats.create();
    this.#stopListening = this.#follow();
    this.replaced.fire();
  }

  /** Resolves once the run is under way, and rejects if it could not begin. */
  async begin(run: (chat: Chat) => Promise<unknown>): Promise<void> {
    this.#checkIdle();
    let stopWaiting = (): void => {};
    const begun = new Promise<void>((resolve) => {
      stopWaiting = this.events.on(({ type }) => {
        if (type === "run-started" || type === "run-resumed") resolve();
      });
    });
    const ended = run(this.#chat).finally(() => this.runningChanged.fire());
    await Promise.race([begun, ended]).finally(stopWaiting);
    this.runningChanged.fire();
    ended.catch(showError);
  }

  #follow(): () => void {
    void this.#memory.update(memoryKey, this.#chat.id);
    return this.#chat.events.on((event) => this.events.fire(event));
  }

  #checkIdle(): void {
    if (this.#chat.isRunningHere)
      throw new UsageError("A run is in progress. Stop it, or wait for it to end.");
  }
}
