import type { Chat } from "../agent/chat";
import type { Chats } from "../agent/chats";
import { UsageError } from "../core/errors";
import type { LedgerEntry } from "../core/ledger";
import { count, listFirst } from "../core/text";
import type { Args } from "../core/tool";
import { describeWrite } from "../core/undoing";
import { findCall, type RunView } from "../core/view";
import type { Harness } from "../harness/harness";

/** Each takes two or more of the calls that one script may make. */
const mostAtOnce = 1_000;
const namedToModel = 10;

type NamedWrite = Pick<LedgerEntry, "tool" | "args">;

export interface UndoPlan {
  /** What an undo would take back now, newest first. */
  writes: LedgerEntry[];
  /** The workers' writes that it would leave, each with the reason as a sentence. */
  left: { write: LedgerEntry; why: string }[];
  /** Those that have been undone already. */
  undone: LedgerEntry[];
}

export interface WriteUndoParts {
  harness: Harness;
  chats: Chats;
  /** Reads the guards again, if their files have changed. */
  refreshGuards(): void;
  /** Runs the undo script in the chat, as a call by hand under this title. */
  start(chat: Chat, input: Args, title: string): Promise<RunView>;
}

/** Takes workers' writes back with their guards' `undo`. Files are undone in undo.ts. */
export class WriteUndo {
  readonly #parts: WriteUndoParts;

  constructor(parts: WriteUndoParts) {
    this.#parts = parts;
  }

  /** Why this write cannot be undone now, as a sentence. Undefined if it can. */
  whyNot(write: LedgerEntry): string | undefined {
    return this.#parts.harness.kept.whyNot(write);
  }

  /** Takes an entry's id or a run's. It sends nothing, and is empty for any other id. */
  plan(id: string): UndoPlan {
    const { ledger } = this.#parts.harness;
    this.#parts.refreshGuards();
    ledger.refresh();
    const named = ledger.get(id);
    const isWorkers = ({ tool, kept, outcome }: LedgerEntry): boolean =>
      outcome !== "not-run" && (kept !== undefined || tool.includes("__"));
    const all = named ? [named] : ledger.ofRun(id).filter(isWorkers);
    const plan: UndoPlan = { writes: [], left: [], undone: [] };
    let inTheWay: string | undefined;
    for (const write of all.toReversed()) {
      const { kept, outcome, undone } = write;
      const hasFailed = !named && outcome === "failed" && !undone;
      const why = this.whyNot(write) ?? (hasFailed ? onlyByName : inTheWay);
      if (undone === "wholly") plan.undone.push(write);
      else if (why) plan.left.push({ write, why });
      else if (plan.writes.push(write) === mostAtOnce)
        inTheWay = `One undo takes ${count(mostAtOnce, "write")}. Undo again for the rest.`;
      if (kept && (outcome === "unknown" || outcome === "running"))
        inTheWay = `A later write's outcome is not known yet, and the newest is undone first.`;
    }
    return plan;
  }

  /**
   * Undoes the plan's writes as a run of this chat, with one review. It stops at the first that is declined or
   * fails, and a new plan carries on from there.
   */
  async undo(chat: Chat, { writes }: UndoPlan): Promise<RunView> {
    if (writes.length === 0) throw new UsageError("There is no write to undo.");
    const title = `Undo ${writes.length === 1 ? describeWrite(writes[0]!) : count(writes.length, "write")}`;
    return this.#parts.start(chat, { writes: writes.map(({ id }) => id) }, title);
  }

  /** Tells the chats that made these entries, and their models, of those that are undone. Each is told of once. */
  tellChats(ids: string[]): void {
    const { harness, chats } = this.#parts;
    const undone = ids
      .flatMap((id) => harness.ledger.get(id) ?? [])
      .filter((each) => each.undone === "wholly");
    for (const id of new Set(undone.map(({ run }) => run))) {
      const writes = undone.filter(({ run }) => run === id);
      const chat = chats.open(writes[0]!.chat);
      chat.refresh();
      const run = chat.view.runs.find((each) => each.id === id);
      const news = run ? writes.filter(({ call }) => findCall(run, call)?.undo !== "done") : [];
      if (news.length === 0) continue;
      const events = news.map(({ call }) => ({ type: "call-undone", call }) as const);
      chat.tell(id, `Undone by the user: ${nameWrites(news, namedToModel)}.`, [], events);
    }
  }
}

const onlyByName = "It failed. If it took effect all the same, undo it by itself.";

/** A sentence for each reason. */
export function describeLeft(left: { write: NamedWrite; why: string }[], limit = Infinity): string[] {
  return [...new Set(left.map(({ why }) => why))].map((reason) => {
    const writes = left.flatMap(({ write, why }) => (why === reason ? write : []));
    return `Cannot be undone: ${nameWrites(writes, limit)}. ${reason}`;
  });
}

export function nameWrites(writes: NamedWrite[], limit: number): string {
  return listFirst(writes.map(describeWrite), limit);
}
