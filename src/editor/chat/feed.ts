import type { CallResult } from "../../core/call";
import type { Attachment, RunEvent } from "../../core/events";
import { addSpend, noSpend } from "../../core/model";
import type { ChatView, Item, RunView } from "../../core/view";
import { BatchTimer } from "../../system/waiting";
import type {
  Excerpt,
  ListedHold,
  PagingDirection,
  Patch,
  ChatSnapshot,
  Surroundings,
  Waiting,
} from "../../webview/protocol";

/** Gathers a stream's many small events into a few messages. */
const gatherMs = 30;
/** Past this, as when catching up with another window, a snapshot is the smaller message. */
const mostEvents = 1000;

type FeedSection = "surroundings" | "holds" | "waiting";

export interface FeedSource {
  chat(): { view: ChatView; isRunningHere: boolean };
  surroundings(): Surroundings;
  holds(): ListedHold[];
  waiting(): Waiting;
  draft(): string;
  /** Unknown outcomes that the user has settled in the ledger. The chat may not have recorded them yet. */
  settlements(): Iterable<RunEvent>;
}

/** Keeps one page up to date: a snapshot when it asks, then numbered patches. */
export class Feed {
  readonly #source: FeedSource;
  readonly #post: (message: ChatSnapshot | Patch) => void;
  /** Where each excerpt that the user has turned back to ends. Empty while the latest is shown. */
  readonly #ends: number[] = [];
  #from = 0;
  #number = 0;
  #events: RunEvent[] = [];
  readonly #changed = new Set<FeedSection>();
  readonly #timer = new BatchTimer(gatherMs, () => this.#sendPatch());

  constructor(source: FeedSource, post: (message: ChatSnapshot | Patch) => void) {
    this.#source = source;
    this.#post = post;
  }

  sendSnapshot(): void {
    // The view already holds the events that were waiting.
    this.discard();
    const { view, isRunningHere: runningHere } = this.#source.chat();
    const { excerpt, from } = excerptOf(view, this.#ends.at(-1));
    this.#from = from;
    const rest = {
      surroundings: this.#source.surroundings(),
      holds: this.#source.holds(),
      waiting: this.#source.waiting(),
      draft: this.#source.draft(),
    };
    this.#post({ type: "snapshot", number: ++this.#number, excerpt, runningHere, ...rest });
    this.addSettlements();
  }

  turn(to: PagingDirection | { word: string }): void {
    if (typeof to === "object") return this.#turnToWord(to.word);
    if (to === "latest") this.#ends.length = 0;
    else if (to === "later") this.#ends.pop();
    else if (this.#from > 0) this.#ends.push(this.#from);
    this.sendSnapshot();
  }

  /** Turns to the excerpt in which a word was first said. */
  #turnToWord(word: string): void {
    const { view } = this.#source.chat();
    const position = view.runs
      .flatMap(({ text, items }) => [
        text,
        ...items.map((item) => (item.type === "text" || item.type === "steer" ? item.text : "")),
      ])
      .findIndex((text) => text.toLowerCase().includes(word));
    this.#ends.length = 0;
    for (let { from } = excerptOf(view); position >= 0 && from > position; { from } = excerptOf(view, from))
      this.#ends.push(from);
    this.sendSnapshot();
  }

  add(event: RunEvent): void {
    const isTurnedBack = this.#ends.length > 0;
    // A branch may start before the excerpt does, where the page could not follow it.
    if (event.type === "run-started" && (isTurnedBack || event.replaces || event.restores))
      return this.turn("latest");
    const slim = isTurnedBack && event.type !== "call-settled" ? undefined : slimEvent(event);
    if (slim) this.#events.push(slim);
    this.#timer.start();
  }

  addSettlements(): void {
    for (const event of this.#source.settlements()) this.add(event);
  }

  touch(part: FeedSection): void {
    this.#changed.add(part);
    this.#timer.start();
  }

  flush(): void {
    this.#timer.flush();
  }

  #sendPatch(): void {
    const events = this.#events;
    if (events.length > mostEvents) return this.sendSnapshot();
    const surroundings = this.#changed.has("surroundings") ? this.#source.surroundings() : undefined;
    const holds = this.#changed.has("holds") ? this.#source.holds() : undefined;
    const waiting = (holds ?? this.#changed.has("waiting")) ? this.#source.waiting() : undefined;
    const runningHere = this.#source.chat().isRunningHere;
    this.discard();
    this.#post({ type: "patch", number: ++this.#number, events, runningHere, surroundings, holds, waiting });
  }

  discard(): void {
    this.#timer.cancel();
    this.#events = [];
    this.#changed.clear();
  }
}

// The page gets only a bounded stretch of a chat, without the parts that only the model needs.

/** A script's nested calls are folded, so they count only by their size. */
const mostEntries = 100;
const mostCharacters = 1_000_000;

/**
 * The entries before position `end`, where each request and each item takes one position.
 * `from` is the `end` of the excerpt before this one.
 */
function excerptOf(chat: ChatView, end = Infinity): { excerpt: Excerpt; from: number } {
  const total = chat.runs.reduce((sum, { items }) => sum + 1 + items.length, 0);
  const room = { entries: mostEntries, characters: mostCharacters };
  const hasRoom = (): boolean => room.entries > 0 && room.characters > 0;
  const runs: RunView[] = [];
  let otherSpend = noSpend;
  let from = Math.min(end, total);
  let start = total;

  for (const run of chat.runs.toReversed()) {
    start -= 1 + run.items.length;
    const last = from - start - 1;
    const isShown = last >= 0 && hasRoom();
    const showsEnd = isShown && last === run.items.length;
    if (!showsEnd) otherSpend = addSpend(otherSpend, run.spend);
    if (!isShown) continue;

    const head = slimRun(run, showsEnd);
    let first = last;
    while (first > 0 && hasRoom()) {
      const item = slimItem(run.items[--first]!);
      room.characters -= JSON.stringify(item).length;
      if (item.type !== "call" || !item.parent) room.entries--;
    }
    room.characters -= JSON.stringify(head).length;
    room.entries--;
    from = first === 0 ? start : start + 1 + first;
    runs.unshift({ ...head, items: withEarlierCalls(run.items.slice(0, last), first).map(slimItem) });
  }
  const view = { ...chat, runs };
  return { excerpt: { view, hasEarlier: from > 0, hasLater: end < total, otherSpend }, from };
}

/** The items from `first` on, plus any earlier call that is unfinished or is the parent of a kept call. */
function withEarlierCalls(items: Item[], first: number): Item[] {
  const parents = new Set<string | undefined>();
  const kept = items.toReversed().filter((item, fromEnd) => {
    const isInside = fromEnd < items.length - first;
    if (item.type !== "call") return isInside;
    const isKept = isInside || !item.result || parents.has(item.id);
    if (isKept) parents.add(item.parent);
    return isKept;
  });
  return kept.reverse();
}

/** Undefined for an event that the page has no use for. */
function slimEvent(event: RunEvent): RunEvent | undefined {
  switch (event.type) {
    case "prompt-set":
    case "tools-offered":
    case "model-told":
      return undefined;
    case "run-started":
    case "steered":
    case "compacted":
      return { ...event, attachments: event.attachments?.map(slimAttachment) };
    case "replied": {
      const prose = event.blocks.filter((block) => block.type !== "call");
      const blocks = prose.map((block) => (block.type === "text" ? block : { ...block, sealed: undefined }));
      return { ...event, blocks };
    }
    case "call-ended":
      return { ...event, result: slimResult(event.result) };
    case "plan-answered":
      return { ...event, ticks: [] };
    default:
      return event;
  }
}

function slimRun(run: RunView, showsEnd: boolean): RunView {
  const attachments = run.attachments?.map(slimAttachment);
  const steering = showsEnd
    ? run.steering?.map((each) => ({ ...each, attachments: each.attachments?.map(slimAttachment) }))
    : [];
  const head = { ...run, attachments, steering, items: [], notes: [], todos: [], answer: undefined };
  return showsEnd ? head : { ...head, ending: undefined, files: [], spend: noSpend };
}

function slimItem(item: Item): Item {
  if (item.type === "steer") return { ...item, attachments: item.attachments?.map(slimAttachment) };
  if (item.type !== "call") return item;
  return { ...item, ticks: undefined, result: item.result && slimResult(item.result) };
}

function slimResult(result: CallResult): CallResult {
  return { ...result, structured: undefined };
}

function slimAttachment({ label, content, isCommand }: Attachment): Attachment {
  return { label, isCommand, content: content.filter(({ type }) => type === "image") };
}
