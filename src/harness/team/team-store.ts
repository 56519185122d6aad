// A project's log in PostgreSQL. All talk with the database happens in rounds, one at a time, and each round
// carries whatever has been asked for since the last, so writes that leave together share one transaction.
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { UsageError } from "../../core/errors";
import { parseOrNothing } from "../../core/json";
import type { TeamStatus, Wanted } from "../../core/ledger";
import { digest, newId } from "../../system/ids";
import { BatchTimer, defer, unlessAborted, type Deferred } from "../../system/waiting";
import type { Store, Turn } from "../store";
import { TeamConnection, describeFailure } from "./connection";
import { fromRow, toRow, type Row, type TeamLine } from "./lines";
import { pageLines, refuseNewerTables } from "./tables";

const pollMs = { connecting: 500, connected: 500, unreachable: 1_000, unusable: 10_000 };
/** After a failure, whoever asks within this time is told of that, and causes no new attempt. */
const restMs = 500;
const turnPollMs = 25;
/** Long enough for a script to reach its next write, with one round trip to a nearby server. */
const companyMs = 40;
/** A page ends once it has so many characters, or a slow link would never get it through in time. */
const pageLength = 1_000_000;
/** A smaller difference between two clocks is left alone, so that every machine reads the same times. */
const toleratedSkewMs = 60_000;
// The time-out frees the project's lock from a process that has frozen while it held that.
const begin = [
  "begin isolation level read committed",
  "set local idle_in_transaction_session_timeout = '5s'",
];

/** Who this process is to the team. It is a new object whenever the log is read from its start. */
export interface Member {
  /** Names the database and the project, by whatever address they are reached. */
  team: string;
  login: string;
}

export interface TeamReader {
  take(line: TeamLine, login: string): void;
  /** The log is no longer the one that was read, as after a restore from a backup. */
  startOver(): void;
  /** The writes and holds to look up at the start, beside those that the database has as open. */
  knownIds(): string[];
  /** A round has brought something new, or changed the status. The project's lock is free. */
  onNews(): void;
}

interface News {
  id: string;
  version: number;
  login: string;
  leaseMs: number;
  now: number;
  upTo: number;
  isBehind: boolean;
  /** When the reader's last line was stored, and when the last of these was. */
  earlierMark: number | null;
  mark: number | null;
  rows: Row[];
  senders: string[];
  turns: [name: string, sender: string, token: string][];
}

interface Topic {
  kind: string;
  value?: string;
  since?: number;
}

interface Query {
  /** A function of the schema, given the number of the last line that has been read. */
  call(upTo: number): string;
  use(value: unknown): void;
}

interface Check {
  run(): TeamLine[];
  resolve(isLeased: () => boolean): void;
  reject(error: unknown): void;
}

interface Pending {
  topics: Map<string, Topic>;
  queries: Query[];
  checks: Check[];
  /** Resolves if the topics have been read while the round is still open. */
  found: Deferred<void>;
}

export class TeamStore implements Store<TeamLine> {
  /** Names this process's lease. */
  readonly sender = newId();
  status: TeamStatus;
  member?: Member;
  /** The database's clock less this machine's, if they are far apart. */
  skewMs = 0;
  leaseMs = 0;
  /** Grows whenever writes are loaded by their time. */
  windowsLoaded = 0;
  readonly #project: string;
  readonly #reader: TeamReader;
  readonly #connection: TeamConnection;
  /** Lines that need no check. They stay here through an outage. */
  #outbox: TeamLine[] = [];
  #pending = nothingPending();
  #latest: Promise<void> = Promise.resolve();
  #next?: Promise<void>;
  #timer?: NodeJS.Timeout;
  #company = defer();
  readonly #companyTimer = new BatchTimer(companyMs, () => {
    this.#company.resolve();
    this.#company = defer();
  });
  #read?: Pick<News, "upTo" | "mark" | "isBehind">;
  readonly #known = new Set<string>();
  #knownSince = Infinity;
  readonly #damaged = new Set<string>();
  #senders = new Set<string>();
  #turns = new Map<string, { sender: string; token: string }>();
  readonly #wantedTurns = new Set<string>();
  /** The intents whose outcome this process still owes. */
  readonly #unended = new Set<string>();
  #enteredAt?: number;
  #mustEnter = false;
  #failedAt = -Infinity;
  #hasNews = false;
  #isLeaving = false;

  constructor(url: string, project: string, reader: TeamReader) {
    this.#project = project;
    this.#reader = reader;
    this.#connection = new TeamConnection(url);
    this.status = { state: "connecting", project };
  }

  get isSending(): boolean {
    return this.#unended.size > 0;
  }

  /** Connects if need be, sends what waits and reads what is new. Never rejects: see `status`. */
  catchUp(): Promise<void> {
    if (this.#isLeaving) return Promise.resolve();
    this.#next ??= this.#latest.then(() => nextTurn()).then(() => this.#exchange());
    return (this.#latest = this.#next);
  }

  /** Resolves to whether the lease that covers these lines still runs. If it rejects, they may be stored all the same. */
  transact(lastCheck: () => TeamLine[]): Promise<() => boolean> {
    return new Promise((resolve, reject) => {
      if (this.#isLeaving) throw new UsageError("The connection to the team's ledger has been closed.");
      this.#pending.checks.push({ run: lastCheck, resolve, reject });
      this.#companyTimer.flush();
      void this.catchUp();
    });
  }

  /** Waits a moment for the next transaction. A line that is appended then shares its commit. */
  awaitCompany(): Promise<void> {
    this.#companyTimer.start();
    return this.#company.promise;
  }

  append(line: TeamLine): Promise<void> {
    if (line.type === "outcome") this.#unended.delete(line.id);
    this.#outbox.push(line);
    this.#companyTimer.flush();
    return this.catchUp();
  }

  /** Whether all lines on these subjects have been read. Later ones come with the news. */
  knows(wanted: Wanted): boolean {
    if (this.status.state !== "connected" || (wanted.since ?? Infinity) < this.#knownSince) return false;
    return this.#topicsOf(wanted).every(([name]) => this.#known.has(name));
  }

  /** Catches up, and reads older lines too. Never rejects: see `status`. */
  async load(wanted: Wanted[]): Promise<void> {
    for (const [name, topic] of wanted.flatMap((each) => this.#topicsOf(each)))
      if (!this.#known.has(name)) this.#pending.topics.set(name, topic);
    await Promise.race([this.#pending.found.promise, this.catchUp()]);
    for (const { since, latest } of wanted)
      if ((since ?? latest) !== undefined && !this.status.problem)
        await this.#loadWindow(since ?? 0, latest ?? Infinity);
  }

  /** The latest one stored for this id. Rejects if that cannot be known. */
  async attachmentOf(id: string): Promise<unknown> {
    let found: { value: unknown } | undefined;
    const call = (): string =>
      `(select attachment from holdfast.lines where project = ${this.#literal(this.#project)} and subject = ${this.#literal(id)}
        and attachment is not null order by number desc limit 1)`;
    this.#pending.queries.push({ call, use: (text) => (found = { value: parseOrNothing(String(text)) }) });
    await this.catchUp();
    if (!found) throw new UsageError(this.status.problem);
    return found.value ?? undefined;
  }

  /** It lasts as long as this process's lease. Undefined if `givesUp` says so first, or the ledger cannot be reached. */
  async takeTurn(name: string, givesUp: () => boolean, signal?: AbortSignal): Promise<Turn | undefined> {
    const held = (): string | undefined => {
      const { sender, token } = this.#turns.get(name) ?? {};
      return sender === this.sender ? token : undefined;
    };
    const want = (isWanted: boolean): Promise<void> => {
      if (isWanted) this.#wantedTurns.add(name);
      else this.#wantedTurns.delete(name);
      this.#mustEnter = true;
      this.#companyTimer.flush();
      return this.catchUp();
    };
    for (; ; await sleep(turnPollMs)) {
      await unlessAborted(want(true), signal);
      const token = held();
      const isUsable = this.status.state === "connected" && !this.#isLeaving && !signal?.aborted;
      if (token && isUsable) return { isHeld: () => held() === token, release: () => void want(false) };
      if (!isUsable || givesUp()) return void want(false);
    }
  }

  isOthersTurn(name: string): boolean {
    const { sender = this.sender } = this.#turns.get(name) ?? {};
    return sender !== this.sender && this.isAlive(sender);
  }

  /** By the database's clock. While lines are left to read, one of them may yet say how a sender ended. */
  isAlive(sender: string): boolean {
    return this.#read?.isBehind !== false || this.#senders.has(sender) || sender === this.sender;
  }

  damaged(): string[] {
    return [...this.#damaged];
  }

  rewind(): void {
    [this.#read, this.#knownSince] = [undefined, Infinity];
    this.#known.clear();
    if (this.status.state === "connected") this.status = { ...this.status, state: "connecting" };
  }

  hurry(): void {
    this.#companyTimer.flush();
    this.#connection.hurry();
  }

  /** Sends what waits, if it can, and ends the lease. */
  async close(): Promise<void> {
    if (this.#isLeaving) return;
    this.#isLeaving = true;
    clearTimeout(this.#timer);
    const hasBusiness = this.#outbox.length > 0 || (this.#enteredAt !== undefined && !this.status.problem);
    if (!hasBusiness) this.#connection.close();
    await this.#latest;
    this.#wantedTurns.clear();
    [this.#mustEnter, this.#failedAt] = [true, -Infinity];
    if (hasBusiness) await this.#exchange(true);
    this.#connection.close();
  }

  async #exchange(isLast = false): Promise<void> {
    const pending = this.#pending;
    [this.#pending, this.#next] = [nothingPending(), undefined];
    const isResting = performance.now() < this.#failedAt + restMs;
    if (!isResting && this.#isLeaving === isLast) await this.#tryRounds(pending, isLast);
    for (const check of pending.checks) check.reject(new UsageError(this.status.problem));
    clearTimeout(this.#timer);
    if (!this.#isLeaving) {
      const renewalMs = this.#needsLease() ? this.leaseMs / 6 : Infinity;
      this.#timer = setTimeout(
        () => void this.catchUp(),
        Math.min(pollMs[this.status.state], renewalMs),
      ).unref();
    }
    if (!this.#hasNews) return;
    this.#hasNews = false;
    this.#reader.onNews();
  }

  async #tryRounds(pending: Pending, isLast: boolean): Promise<void> {
    // A connection may have been lost while it was idle, so one failure of an old one means nothing yet.
    const mayRetry = this.#connection.isOpen;
    try {
      do await this.#round(pending, isLast);
      while (
        !this.#known.has("open") ||
        this.#read?.isBehind ||
        this.#mustEnter ||
        this.#outbox.length + pending.checks.length > 0
      );
      this.#setStatus({ state: "connected" });
    } catch (error) {
      this.#connection.close();
      if (this.#isLeaving && !isLast) return;
      const failure = describeFailure(error);
      if (mayRetry && failure.state === "unreachable") return this.#tryRounds(pending, isLast);
      this.#failedAt = performance.now();
      this.#setStatus({ ...failure, since: this.status.since ?? (this.member ? Date.now() : 0) });
    }
  }

  async #round(pending: Pending, isLast: boolean): Promise<void> {
    if (!this.#connection.isOpen) {
      const [{ version }] = await this.#connection.run<[News]>("select version from holdfast.settings");
      refuseNewerTables(version);
    }
    if (!this.#read) await this.#talk([], []);
    if (!this.#known.has("open")) {
      const topics = this.#topicsOf({ ids: this.#reader.knownIds() });
      for (const [name, topic] of [...topics, ["open", { kind: "open" }] as const])
        pending.topics.set(name, topic);
    }
    const startedAt = [Date.now(), performance.now()] as const;
    let lines = this.#nextPage();
    const isLastPage = (): boolean => lines.length === this.#outbox.length;
    const expectsCheck = this.#expectsCheck(pending);
    const checks = expectsCheck || (isLastPage() && pending.checks.length > 0);
    const isDue = this.#needsLease() && startedAt[1] > (this.#enteredAt ?? 0) + this.leaseMs / 6;
    const enters = checks || lines.length > 0 || this.#mustEnter || isDue;
    if (!enters) return this.#talk([], [], pending);

    [this.#mustEnter, this.#enteredAt] = [false, startedAt[1]];
    const names = `array[${[...this.#wantedTurns].map((name) => this.#literal(name)).join()}]::text[]`;
    const enter = [...begin, `select ${this.#call("enter", this.#literal(this.sender), names, !isLast)}`];
    const cleared: Check[] = [];
    try {
      if (checks) await this.#talk(enter, [], pending);
      if (expectsCheck) {
        await this.#awaitCheck(pending);
        lines = this.#nextPage();
      }
      const mayCheck = checks && (!expectsCheck || isLastPage()) && this.#read?.isBehind === false;
      const checked = mayCheck ? this.#runChecks(pending, cleared) : [];
      const rows = [...lines, ...checked.map((line) => toRow(line, this.skewMs))];
      const append = `select ${this.#call("append", this.#literal(`[${rows.join()}]`))}`;
      await this.#talk(checks ? [append] : [...enter, append], ["commit"], pending);
    } catch (error) {
      this.#mustEnter = true;
      for (const check of cleared) check.reject(new UsageError(describeFailure(error).problem));
      throw error;
    }
    this.#outbox = this.#outbox.slice(lines.length);
    // One clock may be set back, and the other stands still while the machine sleeps.
    const elapsedMs = (): number => Math.max(Date.now() - startedAt[0], performance.now() - startedAt[1]);
    for (const check of cleared) check.resolve(() => elapsedMs() < this.leaseMs * 0.9);
  }

  /**
   * A look-up on the heels of a write is most likely for the next one, and saves a round trip by being part of its
   * transaction. That keeps the lock for longer, so it is done only while nobody else is writing.
   */
  #expectsCheck({ topics, checks }: Pending): boolean {
    const isAlone = this.#senders.size === 1 && this.#senders.has(this.sender);
    return isAlone && this.#companyTimer.isRunning && topics.size > 0 && checks.length === 0;
  }

  /** Lets whoever waits for the topics go on, and takes what is asked for until the next line into this round. */
  async #awaitCheck(pending: Pending): Promise<void> {
    // Nobody may go on before the reader has heard of news, which it does only once the lock is free.
    if (this.#hasNews || this.status.state !== "connected") return;
    if (this.#next || this.#isLeaving || !this.#companyTimer.isRunning) return;
    [this.#pending, this.#next] = [pending, this.#latest];
    pending.found.resolve();
    pending.found = defer();
    await this.#company.promise;
    await nextTurn();
    [this.#pending, this.#next] = [nothingPending(), undefined];
  }

  /** The first of the lines that wait, as rows. */
  #nextPage(): string[] {
    const rows: string[] = [];
    let length = 0;
    for (const line of this.#outbox.slice(0, pageLines)) {
      if (length >= pageLength) break;
      rows.push(toRow(line, this.skewMs));
      length += rows.at(-1)!.length;
    }
    return rows;
  }

  #runChecks(pending: Pending, cleared: Check[]): TeamLine[] {
    return pending.checks.splice(0).flatMap((check) => {
      try {
        const lines = check.run();
        for (const line of lines) if (line.type === "intent") this.#unended.add(line.id);
        // With nothing to store, it must not fail with the commit.
        if (lines.length === 0) check.resolve(() => false);
        else cleared.push(check);
        return lines;
      } catch (error) {
        check.reject(error);
        return [];
      }
    });
  }

  /** One round trip: these statements around the pending queries and the news. Older lines are taken first. */
  async #talk(before: string[], after: string[], pending = nothingPending()): Promise<void> {
    const read = this.#read;
    const queries = read ? [...this.#findTopics(pending.topics), ...pending.queries] : [];
    const calls = [
      ...queries.map((query) => query.call(read!.upTo)),
      this.#call("news", read?.upTo ?? "null"),
    ];
    const sentAt = Date.now();
    const rows = await this.#connection.run<{ value: unknown }[]>(
      ...before,
      ...calls.map((call) => `select ${call} as value`),
      ...after,
    );
    const values = rows.slice(before.length).map((row) => row?.value);
    const news = values[queries.length] as News;
    refuseNewerTables(news.version);
    if (read !== this.#read) return;
    const team = digest([news.id, this.#project]);
    if (read && (news.earlierMark !== read.mark || team !== this.member?.team))
      return this.#reader.startOver();
    if (!read) this.member = { team, login: news.login };
    const offsetMs = Math.round(news.now - sentAt);
    if (Date.now() - sentAt < toleratedSkewMs / 2 && Math.abs(offsetMs - this.skewMs) > toleratedSkewMs)
      this.skewMs = offsetMs;
    for (const [at, query] of queries.entries()) query.use(values[at]);
    if (read) pending.queries.length = 0;
    this.#take(news.rows);
    const { upTo, mark, isBehind, senders, turns } = news;
    this.#hasNews ||=
      senders.length !== this.#senders.size || senders.some((each) => !this.#senders.has(each));
    [this.#read, this.leaseMs, this.#senders] = [{ upTo, mark, isBehind }, news.leaseMs, new Set(senders)];
    this.#turns = new Map(turns.map(([name, sender, token]) => [name, { sender, token }]));
  }

  #findTopics(topics: Pending["topics"]): Query[] {
    if (topics.size === 0) return [];
    const call = (upTo: number): string => {
      const given = [...topics.values()].map((each) => ({ ...each, since: (each.since ?? 0) + this.skewMs }));
      return this.#call("find", upTo, this.#literal(JSON.stringify(given)));
    };
    const use = (rows: unknown): void => {
      this.#take(rows as Row[]);
      for (const name of topics.keys()) this.#known.add(name);
      topics.clear();
    };
    return [{ call, use }];
  }

  async #loadWindow(since: number, most: number): Promise<void> {
    const { member } = this;
    let before = [Number.MAX_SAFE_INTEGER, 0];
    for (let loaded = 0; loaded < most && since < this.#knownSince; loaded += pageLines) {
      let intents: Row[] | undefined;
      const from = Math.floor(Math.max(0, since) + this.skewMs);
      const use = (rows: unknown): void => {
        this.#take(rows as Row[]);
        this.windowsLoaded += 1;
        intents = (rows as Row[]).filter(([, , type]) => type === "intent");
      };
      this.#pending.queries.push({ call: (upTo) => this.#call("page", upTo, from, ...before), use });
      await this.catchUp();
      if (!intents || member !== this.member || !this.#read) return;
      if (intents.length < pageLines) this.#knownSince = Math.min(this.#knownSince, since);
      const [number = 0, , , , at = 0] = intents.sort((a, b) => a[4] - b[4] || a[0] - b[0])[0] ?? [];
      before = [at, number];
    }
  }

  #take(rows: Row[]): void {
    this.#hasNews ||= rows.length > 0;
    for (const row of rows) {
      const line = fromRow(row, this.skewMs);
      if (line) this.#reader.take(line, row[1]);
      else if (row[2] === "intent") this.#damaged.add(row[5]);
    }
  }

  #topicsOf({ key, print, hold, script, ids = [] }: Wanted): [name: string, Topic][] {
    const topics: Topic[] = [
      { kind: "key", value: key === undefined ? undefined : digest(key) },
      { kind: "print", value: print },
      { kind: "hold", value: hold },
      { kind: "script", value: script?.print, since: script?.since },
      ...ids.map((value) => ({ kind: "id", value: value.toWellFormed().replaceAll("\0", "") })),
    ];
    return topics.flatMap((each) => (each.value ? [[`${each.kind} ${each.value} ${each.since}`, each]] : []));
  }

  #needsLease(): boolean {
    return this.#unended.size + this.#wantedTurns.size > 0;
  }

  #setStatus(now: Pick<TeamStatus, "state" | "problem" | "since">): void {
    this.#hasNews ||= now.state !== this.status.state || now.problem !== this.status.problem;
    this.status = { ...now, project: this.#project, login: this.member?.login };
  }

  #call(name: string, ...args: (string | number | boolean)[]): string {
    return `holdfast.${name}(${[this.#literal(this.#project), ...args].join()})`;
  }

  #literal(value: string): string {
    return this.#connection.literal(value);
  }
}

function nothingPending(): Pending {
  return { topics: new Map(), queries: [], checks: [], found: defer() };
}
