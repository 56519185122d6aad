// The answering side of a hold: what any window or terminal can see of it and do to it. holding.ts is the asking side.
import { hostname } from "node:os";
import {
  offersOnlyReads,
  unreached,
  type Answer,
  type Decision,
  type GrantRequest,
  type Hold,
  type Marks,
  type MarksChange,
  type ShownHold,
} from "../core/approval";
import { Emitter } from "../core/emitter";
import { UsageError } from "../core/errors";
import { parseArgs } from "../core/json";
import type { Secrets } from "../core/masker";
import { errorMessage } from "../core/text";
import type { Args, JsonSchema } from "../core/tool";
import { checkArguments } from "../schema/arguments";
import { digest } from "../system/ids";
import { thisUser } from "../system/owner";
import type { Grants } from "./grants";
import { HoldStore, type HoldRecord } from "./hold-store";
import { Questions, type QuestionsOptions } from "./holding";
import type { LedgerNotes } from "./ledger-notes";
import { SharedHolds } from "./team/shared-holds";
import type { Team } from "./team/team";

/** The calls that wait for a person, with their ticks and edits. Any process may answer, and only the first answer counts. */
export class Approvals {
  /** A call was held, or is no longer, here or anywhere else. */
  readonly changed = new Emitter();
  /** A tick, an edit or a reason has changed. */
  readonly marked = new Emitter();
  /** A grant that was given for a call of another process could not be saved. */
  readonly grantFailed = new Emitter<string>();
  readonly questions: Questions;
  readonly #store: HoldStore;
  readonly #grants: Grants;
  readonly #notes: LedgerNotes;
  readonly #team: Team;
  readonly #shared: SharedHolds;
  /** Of answers to a team's holds, until they end. */
  readonly #deliveries = new Set<Promise<void>>();
  /** The run that last asked each open question, to tell a new question from a new mark. */
  readonly #open = new Map<string, string>();
  /** The grant of the answer that is being stored. */
  #lastGrant?: { terms: string; saved: Promise<void> };

  constructor(
    folder: string,
    grants: Grants,
    secrets: Secrets,
    options: Omit<QuestionsOptions, "store" | "shared" | "changed">,
  ) {
    this.#grants = grants;
    this.#notes = options.notes;
    const team = (this.#team = options.ledger.team);
    const onChange = (ids: Set<string>): void => this.#notice(ids);
    const store = (this.#store = new HoldStore(folder, onChange));
    const shared = (this.#shared = new SharedHolds({
      folder,
      team,
      store,
      notes: options.notes,
      secrets,
      onChange,
    }));
    this.questions = new Questions({ ...options, store, shared, changed: this.changed });
  }

  /** The holds that calls in this window or command line wait for. */
  pending(): Hold[] {
    return this.questions.awaited();
  }

  /** Every hold of the workspace or its team that has no answer, oldest first. Its asker may have gone. */
  all(): Hold[] {
    this.refresh();
    return this.#store.records().flatMap(({ hold }) => this.#unanswered(hold.id)?.hold ?? []);
  }

  /** The ids of this machine's holds that are in a team's ledger. */
  sharedIds(): string[] {
    this.#store.refresh();
    return this.#store.records().flatMap(({ hold }) => (hold.team ? hold.id : []));
  }

  /** Why this login may not approve it, as a sentence. */
  whyNotApprove(id: string): string | undefined {
    const hold = this.#unanswered(id)?.hold;
    if (!hold?.needsSecondPerson || !this.#shared.isOwn(hold)) return undefined;
    return `This needs a second person. It was asked as ${hold.askedBy}, so another login must approve it.`;
  }

  /** Waits until the answers just given are in the team's ledger. Rejects with a `UsageError` if one did not count. */
  async delivered(): Promise<void> {
    await Promise.all(this.#deliveries);
  }

  /** What an edit of this call is checked against. */
  schemaOf(id: string): JsonSchema | undefined {
    return this.#unanswered(id)?.inputSchema;
  }

  marksOf(id: string): Marks | undefined {
    return this.#unanswered(id)?.marks;
  }

  /**
   * Ticks, edits or notes a reason, and answers nothing. Calls that are no longer held are passed over.
   * Faulty `args` throw, while a faulty `draft` is kept with its fault. Either, as `undefined`, takes an edit back.
   */
  mark(ids: string[], change: MarksChange): void {
    this.#store.transact(() => {
      for (const record of ids.flatMap((id) => this.#unanswered(id) ?? [])) {
        const edit = "args" in change || "draft" in change ? readEdit(record, change) : {};
        const marks = { ...record.marks, ...change, ...edit, isTouched: true };
        this.#store.write({ type: "marked", id: record.hold.id, marks });
      }
    });
  }

  /**
   * Answers the calls that a card or a notification showed, and no others. Gives how many were still open.
   * Throws a `UsageError`, and answers none, if it would approve a call whose tick or edit is no longer as shown.
   */
  answerShown(shown: ShownHold[], decision: Decision): number {
    return this.#store.transact(() => {
      const open = shown.flatMap((each) => {
        this.#refuseInOutage(each.id);
        const record = this.#unanswered(each.id);
        return record ? { ...each, record } : [];
      });
      if (decision.kind === "approve" && !open.every((each) => isAsShown(each.record, each))) {
        throw new UsageError("A tick or an edit has changed since this was shown, so nothing was answered.");
      }
      // The person was told that these would not be made, so they must not be, whatever the script then does.
      const ticked = new Set(open.filter(({ isTicked }) => isTicked).map(({ id }) => id));
      const cutOff = unreached(
        open.map(({ record }) => record.hold),
        ({ id }) => ticked.has(id),
      );
      for (const { id } of cutOff) ticked.delete(id);
      const refusal =
        decision.kind === "approve" && [...ticked].flatMap((id) => this.whyNotApprove(id) ?? [])[0];
      if (refusal) throw new UsageError(refusal);
      // Declines go first, since a grant would answer some of them without the reason that was shown.
      const isApproved = ({ id }: ShownHold): boolean => decision.kind === "approve" && ticked.has(id);
      return [
        ...open.filter(
          (each) => !isApproved(each) && this.answer(each.id, { kind: "decline", reason: each.reason }),
        ),
        ...open.filter((each) => isApproved(each) && this.answer(each.id, decision)),
      ].length;
    });
  }

  /**
   * Answers one call whatever its tick, with its edit or reason unless the answer brings one. False if it is
   * no longer open. Throws a `UsageError` rather than approve a faulty edit.
   */
  answer(id: string, given: Answer): boolean {
    if (given.kind === "nobody-to-ask") return this.questions.giveUp(id);
    return this.#store.transact(() => {
      this.#refuseInOutage(id);
      const record = this.#unanswered(id);
      if (!record || this.questions.isBeingWithdrawn(id)) return false;
      const { hold, marks } = record;
      const refusal = given.kind === "approve" && this.whyNotApprove(id);
      if (refusal) throw new UsageError(refusal);
      const answer: Answer =
        given.kind === "approve"
          ? { kind: "approve", args: given.args ? checkEdit(record, given.args) : checkedEdit(marks) }
          : { kind: "decline", reason: (given.reason ?? marks.reason)?.trim() || undefined };
      const grant = given.kind === "approve" && hold.grantable ? given.grant : undefined;
      if (grant?.reads) this.#checkOffer(hold, grant.reads);
      const granted = digest([hold.batch, hold.tool, hold.grantOnly, grant?.reads && hold.readOffers, grant]);
      // A review of thousands of rows gives the same grant with each.
      const isNewGrant = grant !== undefined && granted !== this.#lastGrant?.terms;
      if (isNewGrant) this.#declineUnticked(hold, grant);
      const stored = hold.team ? this.#sendAnswer(record, answer) : this.#storeAnswer(record, answer);
      if (!grant) return true;
      // Only once every row of this answer is stored, or the grant would withdraw the rest.
      if (isNewGrant) {
        const saved = Promise.resolve()
          .then(() => {
            this.#lastGrant = undefined;
            return stored;
          })
          .then(() => this.#grants.add(hold, record.schemaDigest, grant));
        this.#lastGrant = { terms: granted, saved };
      }
      this.questions.afterGrant(
        id,
        this.#lastGrant!.saved,
        (text) => isNewGrant && this.grantFailed.fire(text),
      );
      return true;
    });
  }

  /** Whether it has an answer that has not been used up. */
  isAnswered(id: string): boolean {
    return this.#store.get(id)?.answer !== undefined || this.#shared.isAnswerOnItsWay(id);
  }

  /** Whether a question or an answer of this chat is still in use. */
  hasAnyOf(chat: string): boolean {
    return this.#store.records().some(({ hold }) => hold.chat === chat);
  }

  /** Takes questions away, except another login's, and records no answer. An answer that came first stands. */
  dismiss(ids: string[]): void {
    const isOwn = (id: string): boolean => {
      const hold = this.#unanswered(id)?.hold;
      return hold !== undefined && this.#shared.isOwn(hold);
    };
    this.#store.transact(() => this.questions.close(ids.filter(isOwn)));
  }

  /** Withdraws the questions that are out of date. Their calls go through the gate's steps again. */
  reconsider(): void {
    this.questions.reconsider();
  }

  /** Takes in what other processes have asked, marked and answered. */
  refresh(): void {
    this.#store.refresh();
    this.questions.takeAbandoned();
    this.questions.tidy();
  }

  /** Hands the team's ledger what it has yet to be told. */
  async finish(): Promise<void> {
    await Promise.allSettled(this.#deliveries);
    this.#shared.publish();
  }

  close(): void {
    this.#store.close();
    this.#shared.close();
  }

  #refuseInOutage(id: string): void {
    const problem = this.#store.get(id)?.hold.team && !this.isAnswered(id) && this.#team.status()?.problem;
    if (problem) throw new UsageError(problem);
  }

  #storeAnswer({ hold: { id }, facts }: HoldRecord, answer: Answer): void {
    this.#store.write({ type: "answered", id, answer, answeredAt: Date.now(), approver: thisUser() });
    if (answer.kind === "decline" && facts) this.#notes.noteDecline(id, facts, answer.reason);
  }

  #sendAnswer(record: HoldRecord, answer: Answer): Promise<void> {
    const args = answer.kind === "approve" ? answer.args : undefined;
    // The team gets an edit masked, so its real values wait here.
    if (args) this.#store.write({ type: "marked", id: record.hold.id, marks: { ...record.marks, args } });
    const delivery = this.#shared.answer(record, answer);
    const forget = (): boolean => this.#deliveries.delete(delivery);
    if (!this.#deliveries.has(delivery)) void delivery.then(forget, forget);
    this.#deliveries.add(delivery);
    return delivery;
  }

  /** As this login may deal with it. Two logins may share a workspace, and neither may edit or grant the other's. */
  #unanswered(id: string): HoldRecord | undefined {
    const record = this.#store.get(id);
    if (!record || record.answer) return undefined;
    const { hold, marks } = record;
    if (!hold.team) return record;
    if (!this.#shared.isCurrent(hold) || this.#shared.isAnswerOnItsWay(id)) return undefined;
    if (hold.remoteHost || this.#shared.isOwn(hold)) return record;
    return {
      ...record,
      hold: {
        ...hold,
        remoteHost: hostname(),
        grantable: false,
        grantOnly: undefined,
        readOffers: undefined,
      },
      marks: { ...marks, args: undefined, draft: undefined, fault: undefined },
      inputSchema: undefined,
    };
  }

  #notice(ids: Set<string>): void {
    let hasChanged = false;
    let isMarked = false;
    for (const id of ids) {
      const run = this.#unanswered(id)?.hold.run;
      if (run !== this.#open.get(id)) hasChanged = true;
      else if (run) isMarked = true;
      if (run) this.#open.set(id, run);
      else this.#open.delete(id);
    }
    this.questions.update(ids);
    if (hasChanged) this.changed.fire();
    if (isMarked) this.marked.fire();
  }

  #checkOffer(hold: Hold, offer: "sql" | "all"): void {
    const review = (): Hold[] =>
      this.#store
        .records()
        .flatMap((each) => (each.hold.batch === hold.batch && !each.answer ? each.hold : []));
    if (offer === "sql" ? !hold.readOffers?.sql : !offersOnlyReads(review()))
      throw new UsageError("That grant is not offered for this call, so it was not answered.");
  }

  /** A grant answers the rest of its review too, and what the person has unticked there is not meant by it. */
  #declineUnticked(granted: Hold, { reads }: GrantRequest): void {
    for (const { hold, marks } of this.#store.records()) {
      const isAlike = hold.batch === granted.batch && hold.tool === granted.tool && hold.id !== granted.id;
      if (reads && !hold.readOffers?.[reads]) continue;
      if (isAlike && marks.isTouched && !marks.isTicked) this.answer(hold.id, { kind: "decline" });
    }
  }
}

/** Returns the arguments as they would be sent, or throws a `UsageError` that names their faults. */
function checkEdit({ hold, inputSchema }: HoldRecord, edited: Args): Args {
  if (hold.remoteHost)
    throw new UsageError("Someone else's call can be approved or declined, but not edited.");
  if (!inputSchema) throw new UsageError("A script's planned write can be unticked, but not edited.");
  const checked = checkArguments(inputSchema, edited, false);
  if ("fault" in checked) throw new UsageError(checked.fault);
  return checked.args;
}

function readEdit(record: HoldRecord, { args, draft }: MarksChange): Pick<Marks, "args" | "draft" | "fault"> {
  const { hold, marks } = record;
  try {
    const edited = draft === undefined ? args : parseArgs(draft);
    const checked = edited && checkEdit(record, edited);
    const isChanged = checked && digest(checked) !== digest(hold.args);
    return { args: isChanged ? checked : undefined, draft, fault: undefined };
  } catch (error) {
    if (draft === undefined) throw error;
    return { args: marks.args ?? hold.args, draft, fault: errorMessage(error) };
  }
}

function checkedEdit({ args, fault }: Marks): Args | undefined {
  if (fault !== undefined) throw new UsageError(fault);
  return args;
}

function isAsShown(record: HoldRecord, shown: ShownHold): boolean {
  const { hold, marks } = record;
  if (!shown.isTicked || !marks.isTicked) return shown.isTicked === marks.isTicked;
  const kept = checkedEdit(marks) ?? hold.args;
  return digest(shown.args ? checkEdit(record, shown.args) : hold.args) === digest(kept);
}
