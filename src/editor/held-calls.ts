// Every held call of the workspace as this window shows it, and what follows from answering one.
import type { Workspace } from "../app/workspace";
import type { Decision, Hold, ShownHold } from "../core/approval";
import { Emitter } from "../core/emitter";
import { UsageError } from "../core/errors";
import type { TeamStatus } from "../core/ledger";
import { describeRemoteApproval, describeTeamProblem, nameAsker } from "../core/team-wording";
import { count, oneLine } from "../core/text";
import { canResume } from "../core/view";
import type { ListedHold } from "../webview/protocol";
import type { OpenChat } from "./chat/open-chat";
import { showError, tell } from "./wiring";

/** A process that dies or parks its run writes nothing to the holds, so that has to be looked for. */
const lookMs = 500;

type AskerState = Pick<ListedHold, "isInChat"> & { isRunning: boolean };

export class HeldCalls {
  /** A hold has come or gone, or its asker has, or the team's ledger. */
  readonly changed = new Emitter();
  readonly #workspace: Workspace;
  readonly #open: OpenChat;
  readonly #stops: (() => void)[];
  #all: ListedHold[] = [];
  #summary = "";
  #team?: TeamStatus;

  constructor(workspace: Workspace, open: OpenChat) {
    this.#workspace = workspace;
    this.#open = open;
    const update = (): void => this.#update();
    const timer = setInterval(() => this.#all.length > 0 && this.#updateQuietly(), lookMs).unref();
    const sources = [workspace.holds.changed, workspace.holds.marked, open.runningChanged];
    this.#stops = [
      ...sources.map((source) => source.on(update)),
      workspace.ledger.changed.on(() => {
        if (!isAlike(workspace.team.status(), this.#team)) this.#updateQuietly();
      }),
      workspace.holds.grantFailed.on(showError),
      () => clearInterval(timer),
    ];
    update();
  }

  /** Oldest first. */
  get all(): readonly ListedHold[] {
    return this.#all;
  }

  /** While there is one, `all` may lack other machines' holds. */
  get teamProblem(): string | undefined {
    return describeTeamProblem(this.#team);
  }

  /** Likewise until the team's ledger has first been read. */
  get isTeamConnecting(): boolean {
    return this.#team?.state === "connecting";
  }

  /** Answers what a card showed. That card then goes, so whatever is left to say is said in a notification. */
  answer(shown: ShownHold[], decision: Decision): void {
    const first = this.#all.find(({ id }) => id === shown[0]?.id);
    // In the past tense, since the card keeps this after the ledger is back.
    if (first?.team && this.teamProblem)
      throw new UsageError(
        "Your click did nothing, since the team's ledger was out of reach at that moment.",
      );
    const answered = this.#workspace.holds.answerShown(shown, decision);
    const missed = shown.length - answered;
    if (answered === 0) return tell("That request is no longer open, so your click did nothing.");
    if (missed > 0)
      tell(`Your click did nothing to ${count(missed, "call")} that had been answered or withdrawn.`);
    this.sayWhatFollows(decision.kind === "approve" ? first : undefined);
  }

  /**
   * An answer that missed the team's ledger would otherwise look as if it counted, and an approval that nobody is
   * there to act on as if it had been sent.
   */
  sayWhatFollows(approved: ListedHold | undefined): void {
    const say = (): void => {
      if (!approved?.asker) return;
      const { remoteHost, askedBy = "its asker", asker } = approved;
      // Short, since only a notification's first line is shown.
      if (remoteHost !== undefined) tell(`Approved for ${oneLine(askedBy, 63)} to send within 24 hours.`);
      else if (asker.hasGone && !goesOnByItself(approved)) tell(`Nothing is sent yet. ${asker.next}`);
    };
    this.#workspace.holds.delivered().then(say, showError);
  }

  /** Takes questions away with no answer, so that they are asked anew if their calls are made again. */
  dismiss(ids: string[]): void {
    this.#update();
    const wanted = new Set(ids);
    const holds = this.#all.filter(({ id }) => wanted.has(id));
    if (holds.some(({ remoteHost }) => remoteHost !== undefined))
      throw new UsageError("Another machine asked this. Approve or decline it.");
    if (holds.some(({ asker }) => !asker?.hasGone))
      throw new UsageError("Its asker has come back and is waiting. Approve or decline it.");
    if (holds.length === 0) return tell("That request is no longer open, so your click did nothing.");
    this.#workspace.holds.dismiss(ids);
  }

  dispose(): void {
    for (const stop of this.#stops) stop();
  }

  #updateQuietly(): void {
    try {
      this.#update();
    } catch {
      // A timer has nobody to report to. An answer hits the same error, and reports it.
    }
  }

  #update(): void {
    const { holds, team } = this.#workspace;
    const stored = holds.all();
    const awaited = new Set(holds.pending().map(({ id }) => id));
    const states = new Map<string, AskerState>();
    const listed = stored.map((each): ListedHold => {
      const hold = { ...each, whyNotApprove: holds.whyNotApprove(each.id) };
      const isHere = awaited.has(hold.id) || this.#open.running.has(hold.chat);
      if (isHere) return { ...hold, isInChat: true };
      if (hold.remoteHost !== undefined) {
        const next = hold.whyNotApprove ? "" : describeRemoteApproval(hold);
        const asker = { name: nameAsker(hold), hasGone: false, next };
        return { ...hold, isInChat: false, asker };
      }
      const state = states.get(hold.chat) ?? this.#askerStateOf(hold.chat);
      states.set(hold.chat, state);
      return { ...hold, isInChat: state.isInChat, asker: askerOf(hold, state.isRunning) };
    });
    const summary = listed
      .map(({ id, batch, run, asker, whyNotApprove }) => [id, batch, run, asker?.next, whyNotApprove])
      .join();
    const status = team.status();
    if (summary === this.#summary && isAlike(status, this.#team)) return;
    const answered = this.#all.filter((hold) => goesOnByItself(hold) && holds.isAnswered(hold.id));
    [this.#all, this.#summary, this.#team] = [listed, summary, status];
    this.changed.fire();
    // Later, since this may be in the middle of the store's news.
    for (const hold of new Map(answered.map((each) => [each.chat, each])).values())
      Promise.resolve(hold)
        .then((each) => this.#carryOn(each))
        .catch(showError);
  }

  #askerStateOf(id: string): AskerState {
    const { chats, errands } = this.#workspace;
    const isInChat = chats.has(id);
    return { isInChat, isRunning: (isInChat ? chats : errands).isRunning(id) };
  }

  /** Every window tries this, wherever the answer was given. The chat's lock lets one of them. */
  async #carryOn({ chat: id, run }: Hold): Promise<void> {
    const workspace = this.#workspace;
    if (!workspace.chats.has(id)) return;
    const chat = workspace.chats.open(id);
    chat.refresh();
    const latest = chat.view.runs.at(-1);
    // Another window may have carried it on already, and the user stopped it there.
    if (latest?.id !== run || !canResume(latest) || latest.ending?.status === "stopped") return;
    await this.#open
      .begin((each) => workspace.resume(each), chat)
      .catch((error: unknown) => {
        if (!workspace.chats.isRunning(id)) throw error;
      });
  }
}

/** What another machine's window asks is answered there as a rule, so here it is listed and calls for no attention. */
export function isForItsAsker({ remoteHost, askedFrom, needsSecondPerson }: Hold): boolean {
  return remoteHost !== undefined && askedFrom === "window" && !needsSecondPerson;
}

function isAlike(a?: TeamStatus, b?: TeamStatus): boolean {
  return a?.state === b?.state && a?.problem === b?.problem;
}

/** A window's chat that nobody is running. What a command or another agent asked is theirs to go on with. */
function goesOnByItself({ askedFrom, origin, asker }: ListedHold): boolean {
  return askedFrom === "window" && !origin.startsWith("agent") && asker?.hasGone === true;
}

function askerOf(hold: Hold, isRunning: boolean): ListedHold["asker"] {
  const named = oneLine(nameAsker(hold), 100);
  const name = isRunning ? named.replace(/ in the editor$/, " in another window") : named;
  return { name, hasGone: !isRunning, next: whatFollows(hold, isRunning) };
}

function whatFollows(hold: Omit<ListedHold, "isInChat">, isRunning: boolean): string {
  if (hold.whyNotApprove)
    return isRunning
      ? "It is waiting."
      : "Once it is approved, it is sent if it is asked for again within 24 hours.";
  if (hold.origin.startsWith("agent"))
    return isRunning
      ? "What you approve is sent while the agent waits, or when it asks again."
      : "What you approve is sent if the agent asks again within 24 hours.";
  if (isRunning) return "It is waiting for your answer.";
  if (hold.askedFrom === "window") return "The run was interrupted, and your answer carries it on.";
  return hold.origin.startsWith("chat")
    ? 'What you approve is sent if the chat goes on within 24 hours, here or by "holdfast run --continue".'
    : "What you approve is sent if the same command is run again within 24 hours.";
}
