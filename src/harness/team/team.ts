// A workspace's place in its team: which store the configuration names now, and that this has the workspace's writes.
import { Emitter } from "../../core/emitter";
import { UsageError } from "../../core/errors";
import { unfinishedForMs, type TeamSettings, type TeamStatus, type Wanted } from "../../core/ledger";
import type { Outcome } from "../../core/tool";
import { orNothing } from "../../system/files";
import {
  hasOwnOutcome,
  isWorkers,
  type Entries,
  type Entry,
  type Intent,
  type LedgerLine,
  type Selection,
} from "../entries";
import { describeFailure, wordsOf } from "./connection";
import { endingLines, historyLines, intentLines, stillCounts, type Copying } from "./copying";
import type { SharedHoldLine, TeamLine } from "./lines";
import { pageLines, setUpTables, type TeamSetUp } from "./tables";
import { TeamStore, type Member } from "./team-store";

/** If the team has so many of the workspace's latest writes, it is taken to have the earlier ones too. */
const latestChecked = 50;

export interface TeamOptions extends Copying {
  /** While it has a `fault`, the configuration says nothing of the ledger. */
  configured(): { ledger?: TeamSettings; fault?: string };
  /** The ids of the shared holds that this machine has. */
  holdIds(): string[];
}

/** The ledger that the team's lines are folded into. */
interface Fold {
  entries: Entries;
  take(line: LedgerLine, login: string): void;
  recount(): void;
  startOver(): void;
  onNews(): void;
}

export class Team {
  readonly holdLines = new Emitter<{ line: SharedHoldLine; login: string }>();
  /** Fires after a round that brought something new, before the ledger's own listeners hear of it. */
  readonly caughtUp = new Emitter();
  readonly #options?: TeamOptions;
  readonly #fold: Fold;
  #settings?: TeamSettings;
  #store?: TeamStore;
  /** With those that the configuration named earlier, which may still owe outcomes. */
  readonly #stores: TeamStore[] = [];
  /** Where each write that is under way was begun. The configuration may name another store before it ends. */
  readonly #begunIn = new Map<string, TeamStore>();
  #copying?: { member: Member; done: Promise<void>; isDone: boolean };
  /** The ids of writes that were copied while they ran, until the team is seen to have them. */
  readonly #copiedRunning = new Set<string>();
  readonly #underWay = new Set<Promise<unknown>>();
  #wantedSoon: Wanted[] = [];
  #isClosed = false;

  /** Without options there is never a team. */
  constructor(options: TeamOptions | undefined, fold: Fold) {
    this.#options = options;
    this.#fold = fold;
  }

  /** Whether there is anything to close. */
  get isOpen(): boolean {
    return this.#store !== undefined || this.#underWay.size > 0;
  }

  /** Undefined if workers' writes are recorded only in files. It does not connect. */
  status(): TeamStatus | undefined {
    const store = this.store();
    if (!this.#settings || "url" in this.#settings) return store?.status;
    const { fault: problem, awaitsAcceptance } = this.#settings;
    return { state: "unusable", problem, awaitsAcceptance, since: 0 };
  }

  /** The one that the configuration names at this moment, if that can be used. */
  store(): TeamStore | undefined {
    const { ledger, fault } = this.#isClosed ? { fault: "closed" } : (this.#options?.configured() ?? {});
    if (!fault && ledger !== this.#settings) this.#follow(ledger);
    return this.#store;
  }

  /** Known from the first connection on, also through an outage. */
  member(): Member | undefined {
    return this.store()?.member;
  }

  /** Whether a ruling on a worker's write can be made now, from what is in memory. */
  knows(wanted: Wanted): boolean {
    const store = this.store();
    if (!store) return this.#settings === undefined;
    return store.knows(wanted) && this.#copying?.member === store.member && this.#copying?.isDone === true;
  }

  /** Connects if need be, catches up, and reads the older entries that are wanted. Never rejects: see `status`. */
  async load(...wanted: Wanted[]): Promise<void> {
    const store = this.store();
    await store?.load(wanted);
    if (store) await this.#copyOwnWrites(store);
  }

  /** For a question that waits while the log is read anew. The ledger's listeners hear when this has been loaded. */
  loadSoon(wanted: Wanted): void {
    if (this.status()?.state !== "connected" || this.#wantedSoon.push(wanted) > 1) return;
    const loaded = Promise.resolve().then(() => this.load(...this.#wantedSoon));
    void loaded.then(() => {
      this.#wantedSoon = [];
      this.#announce();
    });
  }

  /** Undefined without a team. Throws a `UsageError` if there is one that cannot be reached. */
  async connected(wanted: Wanted): Promise<TeamStore | undefined> {
    await this.load(wanted);
    const problem = this.status()?.problem;
    if (problem) throw new UsageError(problem);
    return this.store();
  }

  /** Whether it was made in this workspace, or by this login elsewhere. */
  isOwn(entry: Entry): boolean {
    return !entry.isRemote || entry.user === this.#store?.member?.login;
  }

  /** Made here under another database or project, whose worker of that name may reach another system. */
  isOfAnother({ team }: Entry): boolean {
    const current = this.#store?.member?.team;
    return team !== undefined && current !== undefined && team !== current;
  }

  hasLeaseEnded({ inTeam, sender, isRemote }: Entry): boolean {
    if (!inTeam || !this.#store) return false;
    // A write that was copied while it ran has no lease, and only its own machine can tell.
    return sender === undefined ? isRemote === true : !this.#store.isAlive(sender);
  }

  noteIntent(intent: Intent, store: TeamStore): TeamLine[] {
    this.#begunIn.set(intent.id, store);
    return intentLines(intent, this.#options!);
  }

  /** The write's caller does not wait for this. The file has the outcome, should it be lost on the way. */
  noteEnd(id: string, outcome: Outcome): void {
    const known = this.#fold.entries.get(id);
    // One that began before there was a team is copied while it runs.
    const store = this.#begunIn.get(id) ?? (known && !known.team && isWorkers(known) && this.#store);
    const options = this.#options!;
    if (!store) return;
    this.#begunIn.delete(id);
    const send = async (): Promise<void> => {
      await options.secrets.upToDate();
      const entry = this.#fold.entries.get(id);
      const [whole] = entry && hasOwnOutcome(entry) ? endingLines(entry, options) : [];
      // Any other outcome may hold a teammate's call, so it does not wait.
      if (outcome === "done") await store.awaitCompany();
      await store.append(whole ?? { type: "outcome", id, at: Date.now(), outcome });
      if (store !== this.#store && !store.isSending) await store.close();
    };
    this.#track(send());
  }

  async setUp(members: string[]): Promise<TeamSetUp> {
    const { ledger, fault } = this.#options?.configured() ?? {};
    if (fault !== undefined) throw new UsageError(fault);
    if (!ledger)
      throw new UsageError('No team\'s ledger is configured. Add "ledger" to .holdfast/config.json first.');
    if ("fault" in ledger) throw new UsageError(ledger.fault);
    return setUpTables(ledger.url, members).catch((error: unknown) => {
      const { state, problem } = describeFailure(error);
      if (error instanceof UsageError) throw error;
      if (state === "unreachable") throw new Error(problem);
      throw new UsageError(
        `Nothing was set up: ${wordsOf(error)} This takes the login that owns the database, and members that exist.`,
      );
    });
  }

  rewind(): void {
    this.#store?.rewind();
  }

  /** Waits for `lastWords` and the lines that are on their way, but only briefly for a server that is silent. */
  async close(lastWords: Promise<void>): Promise<void> {
    for (const store of this.#stores) store.hurry();
    await lastWords;
    this.#isClosed = true;
    await Promise.all(this.#underWay);
    await this.#store?.close();
  }

  #follow(settings: TeamSettings | undefined): void {
    const isSame = JSON.stringify(settings) === JSON.stringify(this.#settings);
    this.#settings = settings;
    if (isSame) return;
    const old = this.#store;
    this.#store = settings && "url" in settings ? this.#open(settings) : undefined;
    if (old && !old.isSending) this.#track(old.close());
    if (old?.member) this.#fold.startOver();
    queueMicrotask(() => this.#announce());
  }

  #open({ url, project }: { url: string; project: string }): TeamStore {
    const fold = this.#fold;
    const isCurrent = (): boolean => store === this.#store;
    let windowsLoaded = 0;
    const store: TeamStore = new TeamStore(url, project, {
      take: (line, login) => {
        if (!isCurrent() || line.type === "clock") return;
        if (isAboutHold(line)) this.holdLines.fire({ line, login });
        else fold.take(line, login);
      },
      startOver: () => {
        store.rewind();
        if (isCurrent()) fold.startOver();
      },
      knownIds: () => {
        const latest = this.#ownWrites(store.member).slice(-latestChecked);
        const own = [...fold.entries.unsettled(), ...fold.entries.running(), ...latest];
        return [...own.map(({ id }) => id), ...this.#options!.holdIds()];
      },
      onNews: () => {
        if (!isCurrent()) return;
        if (windowsLoaded !== store.windowsLoaded) fold.recount();
        windowsLoaded = store.windowsLoaded;
        void this.#copyOwnWrites(store);
        this.#announce();
        this.#endCopiesGivenUp(store);
      },
    });
    this.#stores.push(store);
    return store;
  }

  /** A timer or a socket has nobody to report to. The user's next action on that file meets the same error. */
  #announce(): void {
    if (this.#isClosed) return;
    orNothing(() => this.caughtUp.fire());
    orNothing(() => this.#fold.onNews());
  }

  /** Those that this team should have: made in it by this login, or without any team. Oldest first. */
  #ownWrites(
    member?: Member,
    selection: Selection = { latest: latestChecked, keyed: latestChecked },
  ): Entry[] {
    const isIts = ({ team, user }: Entry): boolean =>
      !team || (team === member?.team && user === member.login);
    return this.#fold.entries
      .entries(selection)
      .filter((entry) => !entry.isRemote && isWorkers(entry) && isIts(entry) && stillCounts(entry));
  }

  /** Once for each reading of the log: writes from before the team or lost in a restore, and outcomes that never arrived. */
  #copyOwnWrites(store: TeamStore): Promise<void> | undefined {
    const { member, status } = store;
    if (!member || status.state !== "connected" || store !== this.#store) return undefined;
    if (this.#copying?.member === member) return this.#copying.done;
    const copying = { member, isDone: false, done: Promise.resolve() };
    copying.done = this.#copy(store, member)
      .catch(() => {})
      .then(() => void (copying.isDone = true));
    this.#track((this.#copying = copying).done);
    return copying.done;
  }

  /** After a failure the lines wait in the store, and go before any write of this process. */
  async #copy(store: TeamStore, member: Member): Promise<void> {
    const options = this.#options!;
    const own = this.#ownWrites(member);
    const all = { since: Date.now() - unfinishedForMs, keyed: Infinity };
    const isUnseen = ({ inTeam }: Entry): boolean => !inTeam;
    // With fewer in sight, the others may lie in the index, behind file edits or another project's writes.
    const hasLatest = own.length >= latestChecked && !own.slice(-latestChecked).some(isUnseen);
    const unseen = hasLatest ? [] : this.#ownWrites(member, all).filter(isUnseen);
    for (let at = 0; at < unseen.length; at += pageLines)
      await store.load([{ ids: unseen.slice(at, at + pageLines).map(({ id }) => id) }]);
    const isAhead = (entry: Entry): boolean =>
      hasOwnOutcome(entry) ? entry.inTeam !== "outcome" : !!entry.settledAt && entry.inTeam === "intent";
    const missing = unseen.filter(isUnseen);
    const unended = this.#fold.entries
      .entries({})
      .filter((each) => each.inTeam && !each.isRemote && isAhead(each));
    if (missing.length + unended.length === 0) return;
    options.secrets.search();
    await options.secrets.upToDate();
    const lines = [
      ...missing.flatMap((entry) => historyLines(entry, options)),
      ...unended.flatMap((entry) => endingLines(entry, options)),
    ];
    for (const { id, outcome } of missing) if (outcome === "running") this.#copiedRunning.add(id);
    await lines.map((line) => store.append(line)).at(-1);
  }

  /** Another process's commit may have failed, and the team passed over its outcome if that came before the copy. */
  #endCopiesGivenUp(store: TeamStore): void {
    for (const id of this.#copiedRunning) {
      const entry = this.#fold.entries.get(id);
      if (!entry?.inTeam) continue;
      this.#copiedRunning.delete(id);
      if (entry.outcome === "not-run" && entry.inTeam === "intent")
        for (const line of endingLines(entry, this.#options!)) void store.append(line);
    }
  }

  #track(work: Promise<unknown>): void {
    const ended = work.catch(() => {}).finally(() => this.#underWay.delete(ended));
    this.#underWay.add(ended);
  }
}

function isAboutHold(line: TeamLine): line is SharedHoldLine {
  return ["asked", "approved", "declined", "closed"].includes(line.type);
}
