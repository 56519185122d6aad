import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { defineTool } from "../core/built-in";
import { hasTrait, type Caller, type CallResult } from "../core/call";
import { describeSettlement, type CallRecords, type Settlement, type WriteIntent } from "../core/ledger";
import type { Secrets } from "../core/masker";
import { shorten } from "../core/text";
import { note, resultText, textResult, type Tool, type ToolResult } from "../core/tool";
import type { CallView } from "../core/view";
import { newId } from "../system/ids";
import { Journal, unchanged } from "../system/journal";
import type { Questions } from "./holding";
import { wasSent, type Entry } from "./entries";
import type { Ledger } from "./ledger";
import { leftWaiting, notRun, sent } from "./proposal";

const cutShort = "Holdfast was closed while this call ran.";

/** Stores the results of writes, and looks up those of earlier calls, even from a process that has since died. */
export class Records implements CallRecords {
  readonly #ledger: Ledger;
  readonly #results: Results;
  readonly #secrets: Secrets;
  readonly #questions: Questions;

  constructor(ledger: Ledger, results: Results, secrets: Secrets, questions: Questions) {
    this.#questions = questions;
    this.#secrets = secrets;
    this.#ledger = ledger;
    this.#results = results;
  }

  /** The result goes first, so that an outcome in the ledger always has one. */
  async keep(intent: WriteIntent, result: ToolResult, caller: Caller): Promise<void> {
    this.#results.save(
      resultsFolderOf(intent),
      intent.id,
      hasTrait(caller, "sharesResults") ? this.#masked(result) : result,
    );
    const isUnheard = caller.run.view.agent !== undefined && caller.signal.aborted;
    await this.#ledger.end(intent.id, result.outcome, isUnheard || undefined);
  }

  /** As `resultOf`, also for a write from another machine. Undefined while the team's ledger cannot be reached. */
  async fetch(entry: Entry): Promise<ToolResult | undefined> {
    if (!entry.isRemote || entry.settledAt) return this.resultOf(entry);
    const asked = this.#ledger.team.store()?.attachmentOf(entry.id);
    const found = await asked?.then(
      (value) => ({ value }),
      () => undefined,
    );
    if (!found) return undefined;
    const { content, structured, incomplete } = (found.value ?? {}) as Partial<ToolResult>;
    return Array.isArray(content)
      ? { outcome: "done", content, structured, incomplete }
      : this.resultOf(entry);
  }

  /** One of this workspace's results as a team may see it. */
  toShare(entry: Entry): ToolResult | undefined {
    const result = this.#results.load(resultsFolderOf(entry), entry.id);
    return result && this.#masked(result);
  }

  resultOf(entry: Entry): ToolResult {
    const { id, outcome, settledAt } = entry;
    if (outcome === "running" || outcome === "unknown") return textResult("unknown", cutShort);
    if (settledAt)
      return { ...textResult(outcome, describeSettlement(outcome as Settlement)), structured: null };
    const incomplete = `The call ended as ${outcome}. Its result was not kept.`;
    const lost = { outcome, content: [note(incomplete)], incomplete };
    return (entry.isRemote ? undefined : this.#results.load(resultsFolderOf(entry), id)) ?? lost;
  }

  /** The recorded result of a call that is met again. Undefined if it was never sent. */
  replay(chat: string, call: string): CallResult | undefined {
    const entry = this.#entryOf(chat, call);
    return entry && wasSent(entry) ? sent(this.resultOf(entry)) : undefined;
  }

  recover(chat: string, run: string, call: CallView): CallResult {
    // Asked of the ledger, since the process may have died between its line and the chat's.
    const entry = this.#entryOf(chat, call.id);
    if (entry) return excerpt(sent(this.#masked(this.resultOf(entry))), this.#results, chat);
    if (call.sentAt === undefined) {
      const unsent = notRun(call.hold && "HOLD", "Holdfast was closed before this call was sent.");
      return !call.parent && this.#questions.holdOf(run) ? leftWaiting(unsent) : unsent;
    }
    return { ...sent(textResult(call.entry ? "unknown" : "failed", cutShort)), resumable: call.nests };
  }

  loadSettlements(chat: string): Promise<void> | undefined {
    const { team } = this.#ledger;
    const status = team.status();
    if (!status || status.problem) return undefined;
    this.#ledger.refresh();
    const ids = this.#ledger
      .ofChat(chat)
      .flatMap(({ id, outcome, settledAt }) => (outcome === "unknown" || settledAt ? id : []));
    return ids.length === 0 || team.knows({ ids }) ? undefined : team.load({ ids });
  }

  settlementOf(chat: string, call: CallView): Settlement | undefined {
    const entry = this.#entryOf(chat, call.id);
    return entry?.settledAt ? (entry.outcome as Settlement) : undefined;
  }

  /**
   * As much of a result as belongs in the chat, less its secrets. The model never sees a nested call's, so a
   * glimpse will do.
   */
  forChat(result: CallResult, caller: Caller): CallResult {
    if (caller.parent) return this.#masked(glimpse(result));
    const masked = result.isUnmasked && hasTrait(caller, "sharesResults") ? result : this.#masked(result);
    return excerpt(masked, this.#results, caller.run.chat, hasTrait(caller, "seesSecrets") ? result : masked);
  }

  /** The result of which the chat has only an excerpt. */
  whole(chat: string, result: CallResult): CallResult {
    return { ...result, ...(result.stored && this.#results.load(chat, result.stored)) };
  }

  withdraw(chat: string): void {
    this.#questions.forget(chat);
  }

  forget(chat: string, spared?: string): void {
    this.withdraw(chat);
    this.#results.forget(chat, spared);
  }

  /** The same object if it holds no secret. */
  #masked<Result extends ToolResult>(result: Result): Result {
    // An image's bytes are no text, and would only take time.
    const words = {
      ...result,
      content: result.content.map((part) => (part.type === "text" ? part : undefined)),
    };
    const masked = this.#secrets.maskAll(words);
    return masked === words
      ? result
      : { ...masked, content: masked.content.map((part, at) => part ?? result.content[at]!) };
  }

  #entryOf(chat: string, call: string): Entry | undefined {
    this.#ledger.refresh();
    return this.#ledger.ofChat(chat).findLast((entry) => entry.call === call);
  }
}

/** Any chat may be given a keyed write's result again, so that is not deleted with the chat that made it. */
function resultsFolderOf({ chat, key }: WriteIntent): string {
  return key === undefined ? chat : "keyed";
}

const maxTextLength = 50_000;
const excerptLength = 20_000;
const pageLength = 40_000;
const glimpseLength = 2_000;

/** A long text is stored whole, and only its start enters the chat. `whole` is stored too if it differs. */
function excerpt(result: CallResult, results: Results, chat: string, whole = result): CallResult {
  const text = textOf(result);
  const isLong = text.length > maxTextLength;
  if (whole === result && !isLong && (JSON.stringify(result.structured)?.length ?? 0) <= maxTextLength)
    return result;
  const id = newId();
  const stored = results.save(chat, id, whole) ? id : undefined;
  if (!isLong) return { ...result, stored, structured: undefined };
  const others = result.content.filter(({ type }) => type !== "text");
  const start = { type: "text", text: page(text, 0, excerptLength, stored) } as const;
  return { ...result, stored, structured: undefined, content: [start, ...others] };
}

function glimpse(result: CallResult): CallResult {
  return {
    ...result,
    structured: undefined,
    content: [{ type: "text", text: shorten(resultText(result), glimpseLength) }],
  };
}

export function readResultTool(results: Results): Tool {
  return defineTool({
    name: "read_result",
    description: "Reads on in a result that was too long to show whole.",
    effect: "read",
    servesWorkers: true,
    schema: z.lazy(() =>
      z.object({
        id: z.string().regex(/^[0-9a-f]+$/),
        offset: z.int().min(0).describe("In characters."),
      }),
    ),
    run({ id, offset }, { run }) {
      const result = results.load(run.chat, id);
      if (!result) throw new Error(`This chat has no stored result "${id}".`);
      const text = textOf(result);
      if (offset >= text.length) throw new Error(`The result has only ${text.length} characters.`);
      return page(text, offset, pageLength, id);
    },
  });
}

function textOf({ content }: Pick<CallResult, "content">): string {
  return resultText({ content: content.filter(({ type }) => type === "text") });
}

function page(text: string, offset: number, length: number, id: string | undefined): string {
  // Copied, since a slice would keep the whole text in memory for as long as the chat is open.
  const part = structuredClone(text.slice(offset, offset + length)).replace(/[\uD800-\uDBFF]$/, "");
  const end = offset + part.length;
  if (offset + length >= text.length)
    return `${part}\n[Characters ${offset} to ${end} of ${text.length}: the end.]`;
  const onward = id
    ? `Read on with read_result {"id":"${id}","offset":${end}}.`
    : "The rest could not be stored.";
  return `${part}\n[Characters ${offset} to ${end} of ${text.length}. ${onward}]`;
}

/** Results that must outlive their process. They are kept by chat, apart from the ledger, and go with the chat. */
export class Results {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = join(folder, "results");
  }

  /** Says whether it was kept. A full disk must not turn a finished call into a failed one. */
  save(chat: string, id: string, result: ToolResult): boolean {
    const journal = this.#journal(chat, id);
    try {
      journal.append(result);
      return true;
    } catch {
      return false;
    } finally {
      journal.close();
    }
  }

  load(chat: string, id: string): ToolResult | undefined {
    const journal = this.#journal(chat, id);
    let result: ToolResult | undefined;
    journal.readNew(
      ({ outcome, content, structured, incomplete }) =>
        (result = { outcome, content, structured, incomplete }),
    );
    journal.close();
    return result;
  }

  forget(chat: string, spared?: string): void {
    const folder = join(this.#folder, chat);
    const isSpared = spared !== undefined && existsSync(join(folder, spared));
    for (const name of isSpared ? readdirSync(folder) : [""])
      if (name !== spared) rmSync(join(folder, name), { recursive: true, force: true });
  }

  #journal(chat: string, id: string): Journal<ToolResult> {
    return new Journal(join(this.#folder, chat, `${id}.jsonl`), [unchanged]);
  }
}
