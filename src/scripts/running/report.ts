import type { Run } from "../../core/run";
import { count } from "../../core/text";
import { findCall } from "../../core/view";

const gatherMs = 100;

/** A script's log and progress, as events of its call. They are gathered, so a busy script cannot flood the chat. */
export class Report {
  text = "";
  readonly #run: Run;
  readonly #call: string;
  #shown: number;
  #calls?: { asked: number; ended: number };
  #progress = "";
  #timer?: NodeJS.Timeout;

  constructor(run: Run, call: string) {
    this.#run = run;
    this.#call = call;
    // A resumed script logs again what its card already shows.
    this.#shown = findCall(run.view, call)?.log?.length ?? 0;
  }

  log(text: string): void {
    this.text += text;
    this.#schedule();
  }

  progress(calls: { asked: number; ended: number }): void {
    this.#calls = calls;
    this.#schedule();
  }

  flushLog(): void {
    if (this.text.length <= this.#shown) return;
    this.#run.emit({ type: "call-logged", call: this.#call, text: this.text.slice(this.#shown) });
    this.#shown = this.text.length;
  }

  close(): void {
    clearTimeout(this.#timer);
    this.flushLog();
  }

  #schedule(): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.flushLog();
      this.#flushProgress();
    }, gatherMs);
  }

  #flushProgress(): void {
    if (!this.#calls?.asked) return;
    const text = `${this.#calls.ended} of ${count(this.#calls.asked, "call")} ended`;
    if (text !== this.#progress) this.#run.emit({ type: "call-progress", call: this.#call, text });
    this.#progress = text;
  }
}
