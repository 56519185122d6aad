import type { CallResult } from "../core/call";
import { describeSettlement, type CallRecords, type Settlement } from "../core/ledger";
import { textResult, type ToolResult } from "../core/tool";
import type { CallView } from "../core/view";
import type { Entry, Ledger } from "./ledger";
import { notRun, sent } from "./outcomes";
import type { Results } from "./results";

/** Answers for calls that were made earlier, perhaps by a process that has since died. */
export class Records implements CallRecords {
  readonly #ledger: Ledger;
  readonly #results: Results;

  constructor(ledger: Ledger, results: Results) {
    this.#ledger = ledger;
    this.#results = results;
  }

  recover(chat: string, call: CallView): CallResult {
    const entry = this.#entryOf(chat, call);
    if (entry) return sent(this.resultOf(entry));
    if (call.sentAt === undefined) return notRun(undefined, "Holdfast was closed before this call was sent.");
    return sent(textResult(call.entry ? "unknown" : "failed", "Holdfast was closed while this call ran."));
  }

  settlementOf(chat: string, call: CallView): Settlement | undefined {
    const entry = this.#entryOf(chat, call);
    return entry?.settledAt ? (entry.outcome as Settlement) : undefined;
  }

  forget(chat: string): void {
    this.#results.forget(chat);
  }

  resultOf({ chat, id, outcome, settledAt }: Entry): ToolResult {
    if (outcome === "running" || outcome === "unknown") {
      return textResult("unknown", "Holdfast was closed while this call ran.");
    }
    if (settledAt) return textResult(outcome, describeSettlement(outcome as Settlement));
    return (
      this.#results.load(chat, id) ??
      textResult(outcome, `The call ended as ${outcome}. Its result was not kept.`)
    );
  }

  #entryOf(chat: string, call: CallView): Entry | undefined {
    this.#ledger.refresh();
    if (call.entry) return this.#ledger.get(call.entry);
    // The process may have died between the ledger's line and the chat's.
    return this.#ledger.entries().findLast((entry) => entry.chat === chat && entry.call === call.id);
  }
}
