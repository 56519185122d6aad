import type { RunEvent } from "../../core/events";
import type { LedgerEntry } from "../../core/ledger";
import { callsOf, type ChatView } from "../../core/view";

/** A chat records a settlement only when its next run begins. Until then its cards learn of it from the ledger. */
export function* unrecordedSettlements(
  view: ChatView,
  ledger: { get(id: string): LedgerEntry | undefined },
): Generator<RunEvent> {
  for (const run of view.runs) {
    for (const { id, tool, entry, result, settled } of callsOf(run)) {
      if (result?.outcome !== "unknown" || settled || !entry) continue;
      const { outcome, settledAt: at } = ledger.get(entry) ?? {};
      if (at && (outcome === "done" || outcome === "not-run")) {
        yield { type: "call-settled", run: run.id, at, call: id, tool, outcome };
      }
    }
  }
}
