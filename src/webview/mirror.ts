import { applyEvent, type ChatView } from "../core/view";
import type { Patch, Snapshot, Surroundings } from "./protocol";

export interface Mirrored {
  view: ChatView;
  runningHere: boolean;
  surroundings: Surroundings;
  /** By run, the last patch that changed it. The view changes in place, so this says what to redraw. */
  revisions: Map<string, number>;
}

/** The page's copy of what the extension knows. It can be thrown away and asked for again at any time. */
export class Mirror {
  state?: Mirrored;
  readonly #askForSnapshot: () => void;
  /** Absent while a snapshot is awaited. */
  #expected?: number;

  constructor(askForSnapshot: () => void) {
    this.#askForSnapshot = askForSnapshot;
  }

  take(message: Snapshot | Patch): void {
    if (message.type === "snapshot") {
      const { view, runningHere, surroundings } = message;
      this.state = { view, runningHere, surroundings, revisions: new Map() };
      this.#expected = message.number + 1;
    } else if (this.state && message.number === this.#expected) {
      applyPatch(this.state, message);
      this.#expected = message.number + 1;
    } else if (this.#expected !== undefined) {
      this.#expected = undefined;
      this.#askForSnapshot();
    }
  }
}

function applyPatch(state: Mirrored, { number, events, runningHere, surroundings }: Patch): void {
  for (const event of events) {
    applyEvent(state.view, event);
    state.revisions.set(event.run, number);
  }
  state.runningHere = runningHere;
  state.surroundings = surroundings ?? state.surroundings;
}
