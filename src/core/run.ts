import type { RunEventBody } from "./events";
import type { RunView } from "./view";

/** One request up to its final answer. Everything that happens in it is an event. */
export interface Run {
  id: string;
  chat: string;
  /** Aborts when the run is stopped. */
  signal: AbortSignal;
  /** The run's own events so far, folded. */
  view: RunView;
  emit(event: RunEventBody): void;
}
