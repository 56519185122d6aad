import type { RunEvent } from "../../core/events";
import type { ChatView } from "../../core/view";
import type { Patch, Snapshot, Surroundings } from "../../webview/protocol";

/** Gathers a stream's many small events into a few messages. */
const gatherMs = 30;

export interface FeedSource {
  chat(): { view: ChatView; isRunningHere: boolean };
  surroundings(): Surroundings;
}

/** Keeps one page up to date: a snapshot when it asks, then numbered patches. */
export class Feed {
  readonly #source: FeedSource;
  readonly #post: (message: Snapshot | Patch) => void;
  #number = 0;
  #events: RunEvent[] = [];
  #surroundingsChanged = false;
  #timer?: NodeJS.Timeout;

  constructor(source: FeedSource, post: (message: Snapshot | Patch) => void) {
    this.#source = source;
    this.#post = post;
  }

  sendSnapshot(): void {
    // The view already holds the events that were waiting.
    this.discard();
    const { view, isRunningHere: runningHere } = this.#source.chat();
    const surroundings = this.#source.surroundings();
    this.#post({ type: "snapshot", number: ++this.#number, view, runningHere, surroundings });
  }

  add(event: RunEvent): void {
    // These are large, and only for the model.
    if (event.type === "tools-offered" || event.type === "model-told") return;
    this.#events.push(event);
    this.#schedule();
  }

  touch(): void {
    this.#surroundingsChanged = true;
    this.#schedule();
  }

  flush(): void {
    if (!this.#timer) return;
    const events = this.#events;
    const surroundings = this.#surroundingsChanged ? this.#source.surroundings() : undefined;
    const runningHere = this.#source.chat().isRunningHere;
    this.discard();
    this.#post({ type: "patch", number: ++this.#number, events, runningHere, surroundings });
  }

  discard(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#events = [];
    this.#surroundingsChanged = false;
  }

  #schedule(): void {
    this.#timer ??= setTimeout(() => this.flush(), gatherMs);
  }
}
