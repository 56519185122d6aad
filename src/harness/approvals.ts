import type { Answer, Hold } from "../core/approval";
import { Emitter } from "../core/emitter";
import type { Args } from "../core/tool";
import { defer, untilAborted } from "../system/waiting";

export interface Question {
  hold: Hold;
  signal: AbortSignal;
  /** False once a rule, a grant or the ledger has changed why the call is held. */
  isCurrent(): boolean;
  /** Returns the arguments as they would be sent, or throws a `UsageError` that names their faults. */
  checkEdit(args: Args): Args;
}

/** The calls that wait for a person. Any front end may answer, and only the first answer counts. */
export class Approvals {
  readonly changed = new Emitter();
  readonly #waiting = new Map<string, Question & { finish(answer?: Answer): void }>();

  pending(): Hold[] {
    return [...this.#waiting.values()].map(({ hold }) => hold);
  }

  /** Undefined when the question was withdrawn. */
  async ask(question: Question): Promise<Answer | undefined> {
    const { promise, resolve } = defer<Answer | undefined>();
    const finish = (answer?: Answer): void => {
      if (!this.#waiting.delete(question.hold.id)) return;
      resolve(answer);
      this.changed.fire();
    };
    this.#waiting.set(question.hold.id, { ...question, finish });
    this.changed.fire();
    await untilAborted(promise, question.signal);
    finish();
    return promise;
  }

  /** False if that question is no longer open. */
  answer(id: string, answer: Answer): boolean {
    const question = this.#waiting.get(id);
    if (!question || question.signal.aborted) return false;
    const isEdited = answer.kind === "approve" && answer.args;
    question.finish(isEdited ? { ...answer, args: question.checkEdit(isEdited) } : answer);
    return true;
  }

  /** Withdraws the questions that are out of date. Their calls go through the gate's steps again. */
  reconsider(): void {
    for (const question of this.#waiting.values()) if (!question.isCurrent()) question.finish();
  }
}
