import { applyEvent } from "../core/view";
import type { Patch, ChatSnapshot } from "./protocol";

/** After this many events a new snapshot takes the excerpt's place, so that the page stays small all day. */
const mostGrowth = 500;

export interface Mirrored extends Omit<ChatSnapshot, "type" | "number"> {
  /** By run, the last patch that changed it. The view changes in place, so this says what to redraw. */
  revisions: Map<string, number>;
}

/** The page's copy of what the extension knows. It can be thrown away and asked for again at any time. */
export class Mirror {
  state?: Mirrored;
  readonly #askForSnapshot: () => void;
  readonly #mayTrim: () => boolean;
  /** Absent while a snapshot is awaited. */
  #expected?: number;
  #growth = 0;

  /** `mayTrim` says no while the user is reading what a new snapshot might leave out. */
  constructor(askForSnapshot: () => void, mayTrim: () => boolean) {
    this.#askForSnapshot = askForSnapshot;
    this.#mayTrim = mayTrim;
  }

  take(message: ChatSnapshot | Patch): void {
    if (message.type === "snapshot") {
      this.state = { ...message, revisions: new Map() };
      this.#expected = message.number + 1;
      this.#growth = 0;
    } else if (this.state && message.number === this.#expected) {
      applyPatch(this.state, message);
      this.#expected = message.number + 1;
      this.#growth += message.events.filter(({ type }) => type !== "streamed").length;
      if (this.#growth > mostGrowth && this.#mayTrim()) this.#startOver();
    } else if (this.#expected !== undefined) {
      this.#startOver();
    }
  }

  #startOver(): void {
    this.#expected = undefined;
    this.#askForSnapshot();
  }
}

function applyPatch(state: Mirrored, patch: Patch): void {
  const { number, events, runningHere, surroundings, holds, waiting } = patch;
  for (const event of events) {
    applyEvent(state.excerpt.view, event);
    state.revisions.set(event.run, number);
  }
  state.runningHere = runningHere;
  state.surroundings = surroundings ?? state.surroundings;
  state.holds = holds ?? state.holds;
  state.waiting = waiting ?? state.waiting;
}
