import type { CallResult, Run } from "../core/call";
import { memoize } from "../core/memoize";
import { assumedPrice, countedUsd, describeCost } from "../core/model";
import { count } from "../core/text";
import type { Args } from "../core/tool";
import { digest } from "../system/ids";

const maxRounds = 5;
/** A model can go round in a circle of several calls, such as two edits that fail in turn. */
const longestCircle = 6;

export interface Limits {
  maxSteps: number;
  maxCostUsd: number;
}

export interface MadeCall {
  tool: string;
  args: Args;
  result: CallResult;
}

/** Pauses a run that is getting nowhere or costing too much. Continuing it starts every count afresh. */
export class Brakes {
  #steps = 0;
  #recent: string[] = [];

  noteStep(calls: MadeCall[]): void {
    this.#steps += 1;
    const prints = calls.map(({ tool, args, result }) =>
      digest([tool, args, result.outcome, result.content]),
    );
    this.#recent = [...this.#recent, ...prints].slice(-maxRounds * longestCircle);
  }

  whyPause(run: Run, limits: Limits): string | undefined {
    const why = this.#circling() ?? overBudget(run, limits) ?? this.#outOfSteps(limits);
    return why && `Paused: ${why} Cost so far: ${describeCost(run.view.spend)}.`;
  }

  #outOfSteps({ maxSteps }: Limits): string | undefined {
    return this.#steps >= maxSteps
      ? `the run has taken ${count(this.#steps, "step")}, the limit that maxSteps sets.`
      : undefined;
  }

  #circling(): string | undefined {
    for (let length = 1; length * maxRounds <= this.#recent.length; length++) {
      const rounds = this.#recent.slice(-length * maxRounds);
      if (rounds.some((print, index) => print !== rounds[index % length])) continue;
      const what = length === 1 ? "call with the same result" : "calls with the same results";
      return `the model has made the same ${what} ${maxRounds} times running.`;
    }
    return undefined;
  }
}

export function overBudget(run: Run, limits: Limits): string | undefined {
  if (leftToSpend(run, limits) > 0) return undefined;
  const reached = `the run has reached the $${limits.maxCostUsd} that maxCostUsd allows.`;
  if (run.view.spend.assumedUsd === 0) return reached;
  const { input, output } = assumedPrice;
  return `${reached} The model's price is not known, so a million tokens count as $${input} in and $${output} out. Give its real price under "prices" in config.json.`;
}

function leftToSpend({ view }: Run, { maxCostUsd }: Limits): number {
  return maxCostUsd - (countedUsd(view.spend) - (view.costWhenResumed ?? 0));
}

const requestsInFlight = memoize((_run: Run) => new Set<{ mostUsd: number; ended: Promise<unknown> }>());

/**
 * Sends a request that may cost up to `mostUsd`, or says why not if the budget is spent. It waits while those in flight
 * could use up the rest, so that many at once pass the limit by no more than one would.
 */
export async function withinBudget<Answer>(
  run: Run,
  limits: () => Limits,
  mostUsd: number,
  send: () => Promise<Answer>,
): Promise<Answer | { spent: string }> {
  const inFlight = requestsInFlight(run);
  for (;;) {
    const spent = overBudget(run, limits());
    if (spent) return { spent };
    const others = [...inFlight];
    if (others.reduce((sum, other) => sum + other.mostUsd, 0) < leftToSpend(run, limits())) break;
    await Promise.race(others.map(({ ended }) => ended));
  }
  const answer = send();
  const request = {
    mostUsd,
    ended: Promise.allSettled([answer]).then((): unknown => inFlight.delete(request)),
  };
  inFlight.add(request);
  return answer;
}
