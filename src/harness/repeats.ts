import type { Repeat } from "../core/approval";
import type { Caller } from "../core/call";
import type { Args, Tool } from "../core/tool";
import { fingerprint, type Entry, type Ledger } from "./ledger";

const repeatsShown = 5;

/** What the ledger says of an irreversible call. The first field that is set decides. */
export interface Precedents {
  /** The very same call is being sent now, perhaps by another window. */
  isInFlight: boolean;
  /** The model has just made this call, and is given its result again. */
  duplicate?: Entry;
  /** Sends that this call may repeat. A person must see them, whatever the rules allow. */
  repeats: Repeat[];
}

export const noPrecedents: Precedents = { isInFlight: false, repeats: [] };

export class Repeats {
  readonly #ledger: Ledger;
  readonly #givenAgain = new WeakSet<Entry>();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  find(tool: Tool, args: Args, { kind, run }: Caller): Precedents {
    this.#ledger.refresh();
    const print = fingerprint(tool.name, args);
    const isInFlight = this.#ledger.running().some((entry) => entry.fingerprint === print);
    const twins = this.#ledger.sentInChat(run.chat, print).filter(wasSent);
    const last = twins.at(-1);
    const isDuplicate =
      kind === "model" &&
      last?.outcome === "done" &&
      last.run === run.id &&
      !this.#givenAgain.has(last) &&
      last === this.#ledger.entries().findLast((entry) => entry.lane === last.lane && wasSent(entry));
    // A retry is often reworded, so any unknown outcome of a worker's tool counts.
    const unknowns = tool.worker ? this.#ledger.unsettled().filter((entry) => entry.tool === tool.name) : [];
    const repeats = [...new Set([...twins.slice(-repeatsShown), ...unknowns])].map(
      ({ id, at, args: sent, outcome, fingerprint: sentPrint }) => {
        return { id, at, args: sent, outcome, sameArgs: sentPrint === print };
      },
    );
    return { isInFlight, duplicate: isDuplicate ? last : undefined, repeats };
  }

  /** A result is given again only once. A model that insists may mean it, so then the user is asked. */
  noteGivenAgain(entry: Entry): void {
    this.#givenAgain.add(entry);
  }
}

function wasSent({ outcome }: Entry): boolean {
  return outcome !== "not-run";
}

export function warnOf(repeats: Repeat[]): string[] {
  const warnings = repeats.map(({ sameArgs, outcome }) => {
    if (!sameArgs)
      return "An earlier call to this tool has an unknown outcome. This may be the same write, reworded.";
    if (outcome === "done") return "This exact call has already run. Approving sends it again.";
    if (outcome === "failed")
      return "This exact call was sent before and failed, but its write may have landed.";
    return "This exact call was sent before, and its outcome is unknown.";
  });
  return [...new Set(warnings)];
}
