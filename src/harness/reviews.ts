import type { Hold, Tick } from "../core/approval";
import type { Caller, Lookahead, Plan } from "../core/call";
import type { Run } from "../core/run";
import { count, errorMessage, shorten, showJson } from "../core/text";
import { findCall } from "../core/view";
import { newId } from "../system/ids";
import { untilAborted } from "../system/waiting";
import { askPerson, makeHold, type HoldingParts } from "./holding";
import { fingerprint, type Ledger } from "./ledger";
import { forecastRows, type Row } from "./plans";
import type { Grounds, Proposal } from "./proposal";

const unusedNamed = 10;

interface Parts extends HoldingParts {
  ledger: Ledger;
}

/** One running script's review: its coming writes are asked about together, and each tick serves one call. */
export class Review {
  readonly #parts: Parts;
  readonly #script: Lookahead;
  readonly #run: Run;
  /** Ticks whose call has not ended, each with the call that has taken it. */
  readonly #ticks = new Map<Tick, { print: string; takenBy?: Proposal }>();
  /** Calls that are held and have no tick. */
  readonly #waiting = new Map<Proposal, Grounds>();
  #asking?: Promise<void>;

  constructor(parts: Parts, script: Lookahead, run: Run) {
    this.#parts = parts;
    this.#script = script;
    this.#run = run;
    this.#keep(unspentTicks(parts.ledger, run, script.call));
  }

  /** Undefined when the call is best asked about by itself, or has been stopped. */
  async tickFor(proposal: Proposal, grounds: Grounds, signal: AbortSignal): Promise<Tick | undefined> {
    this.#waiting.set(proposal, grounds);
    try {
      while (this.#asking && !signal.aborted) await untilAborted(this.#asking, signal);
      const tick = signal.aborted ? undefined : this.#take(proposal);
      if (tick ?? signal.aborted) return tick;
      this.#asking = this.#ask(proposal.caller).finally(() => (this.#asking = undefined));
      await untilAborted(this.#asking, signal);
      return this.#take(proposal);
    } finally {
      this.#waiting.delete(proposal);
    }
  }

  release(proposal: Proposal): void {
    for (const [tick, { takenBy }] of this.#ticks) if (takenBy === proposal) this.#ticks.delete(tick);
  }

  #take(proposal: Proposal): Tick | undefined {
    const wanted = fingerprint(proposal.tool.name, proposal.args);
    for (const [tick, state] of this.#ticks) {
      if (state.print !== wanted || state.takenBy) continue;
      state.takenBy = proposal;
      return tick;
    }
    return undefined;
  }

  #keep(ticks: Tick[]): void {
    for (const tick of ticks) this.#ticks.set(tick, { print: fingerprint(tick.hold.tool, tick.hold.args) });
  }

  async #ask(caller: Caller): Promise<void> {
    const plan = await this.#script
      .plan()
      .catch((error: unknown): Plan => ({ writes: [], cutShort: errorMessage(error) }));
    const rows = this.#unanswered(plan, caller);
    if (caller.signal.aborted || (rows.length <= 1 && !plan.cutShort)) return;
    const { call } = this.#script;
    const batch = newId();
    const questions = rows.map(({ proposal, grounds, repeatsRow }) => {
      const hold: Hold = {
        ...makeHold(proposal, grounds, { call, batch }),
        planned: { cutShort: plan.cutShort, repeatsRow },
      };
      return { proposal, hold };
    });
    this.#run.emit({ type: "plan-held", call, holds: questions.map(({ hold }) => hold) });
    const answers = await Promise.all(
      questions.map(({ proposal, hold }) => askPerson(this.#parts, proposal, hold, caller.signal)),
    );
    const ticks = questions.flatMap(({ hold }, index) => {
      const answer = answers[index];
      return answer ? { hold, answer } : [];
    });
    this.#run.emit({ type: "plan-answered", call, ticks });
    this.#keep(ticks);
  }

  /** The plan's held writes, with any waiting call that the plan missed, less those that have a tick. */
  #unanswered(plan: Plan, caller: Caller): Row[] {
    // A script that this one calls has its own list of tools, so only the real call can be held to one.
    const planned = forecastRows(this.#parts, plan, { ...caller, mayUse: () => true }).flatMap(
      ({ row }) => row ?? [],
    );
    const known = new Set(planned.map(({ print }) => print));
    const missed = [...this.#waiting]
      .map(([proposal, grounds]) => ({
        proposal,
        grounds,
        print: fingerprint(proposal.tool.name, proposal.args),
      }))
      .filter(({ print }) => !known.has(print));
    const answered = Array.from(this.#ticks.values(), ({ print }) => print);
    return [...missed, ...planned].filter(({ print }) => {
      const index = answered.indexOf(print);
      if (index >= 0) answered.splice(index, 1);
      return index < 0;
    });
  }
}

/** The ledger, not the chat, says which ticks are spent, so that a crash can neither lose nor double one. */
function unspentTicks(ledger: Ledger, run: Run, call: string): Tick[] {
  const ticks = findCall(run.view, call)?.ticks ?? [];
  if (ticks.length === 0) return ticks;
  const spent = new Set(ledger.ofChat(run.chat).map(({ authority }) => authority.tick));
  return ticks.filter(({ hold }) => !spent.has(hold.id));
}

/** What to say when a script has ended without making every write that was approved. */
export function describeUnused(ledger: Ledger, run: Run, call: string): string[] {
  const unused = unspentTicks(ledger, run, call).filter(({ answer }) => answer.kind === "approve");
  if (unused.length === 0) return [];
  const named = unused
    .slice(0, unusedNamed)
    .map(({ hold }) => `${hold.tool} ${shorten(showJson(hold.args), 200)}`);
  const more = unused.length > named.length ? ` and ${unused.length - named.length} more` : "";
  return [`${count(unused.length, "approved write")} not made: ${named.join(", ")}${more}.`];
}
