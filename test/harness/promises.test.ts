// Drives the gate with random calls, ticks, edits, answers, grants, settlements, stops and crashes,
// and checks its promises from the tools' side. It does so with the ledger in files, and with a team's.
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as tick } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Chats } from "../../src/agent/chats";
import type { Hold, ShownHold } from "../../src/core/approval";
import type { Caller } from "../../src/core/call";
import { UsageError } from "../../src/core/errors";
import type { TeamSettings } from "../../src/core/ledger";
import { Masker } from "../../src/core/masker";
import type { Rule } from "../../src/core/policy";
import { textResult, type Outcome, type Tool } from "../../src/core/tool";
import { callsOf } from "../../src/core/view";
import { Harness } from "../../src/harness/harness";
import { thisOwner } from "../../src/system/owner";
import { defer, untilAborted } from "../../src/system/waiting";
import { filesUnder, makeFolder } from "../support/folders";
import { startTeam } from "../support/team";

const proposal = fc.record({
  worker: fc.constantFrom("a", "b"),
  action: fc.constantFrom("read", "write", "write", "allowed", "denied"),
  value: fc.integer({ min: 0, max: 2 }),
});
const move = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({
      kind: fc.constant("reply"),
      calls: fc.array(proposal, { minLength: 1, maxLength: 5 }),
    }),
  },
  {
    weight: 8,
    arbitrary: fc.record({
      kind: fc.constantFrom("approve", "approve", "approve", "approve", "decline", "grant"),
      surface: fc.constantFrom("card", "card", "row", "notification", "late page"),
      pick: fc.nat(),
    }),
  },
  {
    weight: 6,
    arbitrary: fc.record({ kind: fc.constantFrom("tick", "tick", "untick", "edit", "look"), pick: fc.nat() }),
  },
  {
    weight: 8,
    arbitrary: fc.record({
      kind: fc.constant("finish"),
      pick: fc.nat(),
      outcome: fc.constantFrom("done", "done", "done", "failed", "unknown"),
    }),
  },
  { weight: 1, arbitrary: fc.record({ kind: fc.constantFrom("stop", "revoke"), pick: fc.nat() }) },
  {
    weight: 2,
    arbitrary: fc.record({ kind: fc.constant("settle"), pick: fc.nat(), happened: fc.boolean() }),
  },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant("crash"), afterSteps: fc.nat(12) }) },
);

const secrets = Object.assign(new Masker(), { search() {}, upToDate: async () => {} });
const rules: Rule[] = [
  { tool: "*__allowed", action: "allow", source: { by: "rule" } },
  { tool: "*__denied", action: "deny", source: { by: "rule" } },
];

interface Send {
  call: string;
  worker: string;
  action: string;
  value: number;
  key?: string;
  wasGranted: boolean;
  /** As far as the person had said by then. */
  isRepeat: boolean;
  followsDoubt: boolean;
  outcome: Outcome;
}
type Shown = ShownHold & { hold: Hold };

/** What differs between the two stores. */
interface Store {
  settings?: TeamSettings;
  longestTail?: number;
  /** At the instant of a crash. */
  cutOff?: () => void;
  /** Once the crashed process has gone. */
  recover?: () => Promise<void>;
  /** The writes that a machine with no files of ours would find. */
  sharedIds?: () => Promise<string[]>;
}

/** Gives each world a project of its own. To the database, a crash is a cut connection and then an expired lease. */
async function teamStores() {
  const team = await startTeam();
  await team.init();
  await team.setLease("1 hour");
  const proxy = await team.proxy();
  let worlds = 0;
  return (): Store => {
    const project = String(++worlds);
    return {
      settings: { url: team.urlOf("alice", proxy), project },
      cutOff: proxy.refuse,
      async recover() {
        // The server may still be committing what it was sent last.
        while ((await team.query("select from pg_stat_activity where usename = 'alice'")).length > 0);
        await team.query("update holdfast.senders set expires = now()");
        await proxy.restore();
      },
      async sharedIds() {
        const intents = "select subject from holdfast.lines where project = $1 and type = 'intent'";
        return (await team.query(intents, [project])).map(({ subject }) => subject);
      },
    };
  };
}

/** The world outside Holdfast, which outlives its crashes. */
class World {
  readonly sends: Send[] = [];
  /** What the person last did to each call's row, kept apart from the gate's own record of that. */
  readonly rows = new Map<string, { isTicked?: boolean; args?: unknown }>();
  /** What a notification, and a page that is behind, still show. */
  lateViews = { notification: [] as Shown[], "late page": [] as Shown[] };
  /** What the person has said of unknown outcomes, by ledger id. */
  readonly settled = new Map<string, boolean>();
  /** The tools of those said to have happened, by ledger id, until the person approves a call of that tool. */
  readonly confirmed = new Map<string, string>();
  readonly granted = new Set<string>();
  /** The calls that a person has approved, with the earlier sends that they were warned of. */
  readonly approvals = new Map<string, { args: unknown; wasWarned: boolean }>();
  readonly seen = { crashes: 0, resumes: 0, lateAnswersRefused: 0, faults: [] as string[] };
  crashIn = Infinity;
  calls = 0;
  steps = 0;
  life: Life;

  constructor(
    readonly folder: string,
    readonly store: Store,
  ) {
    this.life = new Life(this, join(folder, "0"));
  }

  /** Copies the disk as it is at this instant, and marks its owner as dead. */
  crash() {
    const [dying, copy] = [this.life, join(this.folder, String(++this.seen.crashes))];
    this.crashIn = Infinity;
    dying.isDead = true;
    this.store.cutOff?.();
    cpSync(dying.folder, copy, { recursive: true });
    for (const file of filesUnder(copy)) {
      if (file.includes("@")) rmSync(file);
      else writeFileSync(file, readFileSync(file, "utf8").replaceAll(thisOwner(), "0-dead"));
    }
    this.life = new Life(this, copy);
    const gone = Promise.all([dying.closing, tick().then(() => dying.close())]);
    this.life.closing = gone.then(this.store.recover);
  }

  /** Long enough for a synced intent to turn into a send, so that later moves meet calls in every state. */
  async wait() {
    for (let isBusy = true; isBusy;) {
      const { life, steps } = this;
      if (this.store.settings) {
        await life.closing;
        await life.harness.approvals.delivered().catch(() => {});
        await life.harness.ledger.team.load();
      }
      await tick();
      const { harness, inFlight } = this.life;
      isBusy = harness.ledger.running().length > [...inFlight.keys()].filter(({ isWrite }) => isWrite).length;
      if (this.store.settings)
        isBusy ||= steps !== this.steps || harness.ledger.team.status()!.state !== "connected";
    }
  }
}

/** One process's worth of Holdfast. */
class Life {
  readonly inFlight = new Map<{ worker: string; isWrite: boolean }, (outcome: Outcome) => void>();
  readonly harness: Harness;
  readonly chats: Chats;
  isDead = false;
  closing?: Promise<unknown>;

  constructor(
    readonly world: World,
    readonly folder: string,
  ) {
    const tools = ["a", "b"].flatMap((worker) =>
      ["read", "write", "allowed", "denied"].map((action) => this.tool(worker, action)),
    );
    this.harness = new Harness({
      startingAt: () => undefined,
      workers: () => [],
      folder,
      tools: () => tools,
      policy: () => ({
        rules,
        budgets: [],
        guards: [],
        hosts: [],
        maxParallel: 2,
        ledger: world.store.settings,
      }),
      secrets,
      approve: [],
      askedFrom: "window",
      longestTail: world.store.longestTail,
    });
    this.chats = new Chats(join(folder, "chats"), this.harness.records, secrets);
    for (const emitter of [this.chat.events, this.harness.ledger.changed]) emitter.on(() => this.step());
  }

  get chat() {
    return this.chats.open("chat");
  }

  /** A crash can come after any line of the chat or the ledger, and after any send. */
  step() {
    this.world.steps += 1;
    if (!this.isDead && this.world.crashIn-- === 0) this.world.crash();
  }

  tool(worker: string, action: string): Tool {
    const isWrite = action !== "read";
    return {
      name: `${worker}__${action}`,
      description: "",
      inputSchema: { type: "object" },
      worker,
      lane: { name: `worker:${worker}` },
      effect: isWrite ? "irreversible" : "read",
      run: async (args, { callId, signal, idempotencyKey }) => {
        if (this.isDead) return textResult("unknown", "");
        const clash = [...this.inFlight.keys()].some(
          (other) => other.worker === worker && (isWrite || other.isWrite),
        );
        if (clash) this.world.seen.faults.push(`${callId} overlapped a write`);
        const { sends, settled, confirmed, granted } = this.world;
        const earlier = sends.filter(
          (other) => other.worker === worker && other.action === action && settled.get(other.key!) !== false,
        );
        const send: Send = {
          call: callId,
          worker,
          action,
          value: args.value as number,
          key: idempotencyKey,
          wasGranted: granted.has(`${worker}__${action}`),
          isRepeat: earlier.some(({ value }) => value === args.value),
          followsDoubt:
            [...confirmed.values()].includes(`${worker}__${action}`) ||
            earlier.some(({ outcome, key }) => outcome === "unknown" && !settled.has(key!)),
          outcome: "unknown",
        };
        sends.push(send);
        const [flight, ended] = [{ worker, isWrite }, defer<Outcome>()];
        this.inFlight.set(flight, ended.resolve);
        this.step();
        await untilAborted(ended.promise, signal);
        this.inFlight.delete(flight);
        if (!signal.aborted) send.outcome = await ended.promise;
        return textResult(send.outcome, callId);
      },
    };
  }

  reply(calls: { worker: string; action: string; value: number }[]) {
    if (this.chat.isRunningHere) return;
    const left = this.chat.history.unansweredCalls();
    if (left.length > 0 && calls.length % 2 === 1) {
      this.world.seen.resumes += 1;
      void this.chat.resume((run) => this.dispatch(run, left, true));
      return;
    }
    void this.chat.start({ kind: "model", text: "Go" }, async (run) => {
      const blocks = calls.map(({ worker, action, value }) => ({
        type: "call" as const,
        id: String(++this.world.calls),
        name: `${worker}__${action}`,
        args: { value },
      }));
      run.emit({ type: "replied", blocks, final: false });
      return this.dispatch(run, blocks, false);
    });
  }

  async dispatch(run: Caller["run"], blocks: { id: string; name: string; args: any }[], isReplay: boolean) {
    const caller: Caller = { kind: "model", run, signal: run.signal, mayUse: () => true };
    await Promise.all(
      blocks.map(({ id, name, args }) =>
        this.harness.gate.call({ id, tool: name, args, batch: run.id, isReplay }, caller),
      ),
    );
    return { status: "finished" } as const;
  }

  async close() {
    await this.chats.close();
    await this.harness.close();
  }
}

async function play(world: World, next: any) {
  const { harness, inFlight, chat } = world.life;
  const pick = <Item>(items: Item[]) => items[next.pick % items.length];
  if (next.kind === "reply") world.life.reply(next.calls);
  else if (next.kind === "finish") pick([...inFlight.values()])?.(next.outcome);
  else if (next.kind === "stop") chat.stop();
  else if (next.kind === "crash") world.crashIn = next.afterSteps;
  else if (next.kind === "settle") {
    const entry = pick(
      harness.ledger.entries().filter(({ outcome, settledAt }) => outcome === "unknown" || settledAt),
    );
    if (entry) await settle(world, entry, next.happened);
  } else if (next.kind === "revoke") {
    const grant = pick(harness.grants.list());
    if (grant) await harness.grants.revoke(grant.id);
    if (grant) world.granted.delete(grant.tool);
  } else {
    const { approvals } = harness;
    const card = approvals.pending().map((hold) => ({ id: hold.id, hold, ...approvals.marksOf(hold.id)! }));
    const row = pick(card);
    if (next.surface === "row" && row) {
      // Approving one row by itself ticks it.
      approvals.mark([row.id], { isTicked: true });
      world.rows.set(row.hold.call, { ...world.rows.get(row.hold.call), isTicked: true });
      answer(world, [{ ...row, isTicked: true }], next.kind);
    } else if (next.surface) {
      const views = { card, row: [], ...world.lateViews };
      answer(world, views[next.surface as "card"], next.kind);
    } else if (next.kind === "look") world.lateViews = { notification: row ? [row] : [], "late page": card };
    else if (row) {
      if (next.pick % 2) world.lateViews = { notification: [row], "late page": card };
      const change =
        next.kind === "edit" ? { args: { value: next.pick % 3 } } : { isTicked: next.kind === "tick" };
      approvals.mark([row.id], change);
      world.rows.set(row.hold.call, { ...world.rows.get(row.hold.call), ...change });
      // Chance alone seldom puts a grant beside a row that was just edited.
      const alike = card.find(
        ({ id, hold, isTicked }) => id !== row.id && hold.tool === row.hold.tool && isTicked,
      );
      if (alike && next.kind === "edit") answer(world, [alike], "grant");
    }
  }
  await world.wait();
}

async function settle(world: World, { id, tool }: { id: string; tool: string }, happened: boolean) {
  // The ledger tells what came after a settlement by the clock.
  for (const now = Date.now(); Date.now() === now;);
  world.settled.set(id, happened);
  if (happened) world.confirmed.set(id, tool);
  else world.confirmed.delete(id);
  const { life } = world;
  await life.harness.ledger.settle(id, happened ? "done" : "not-run").catch(async (error) => {
    if (!life.isDead) throw error;
    await world.wait();
    await settle(world, { id, tool }, happened);
  });
}

function answer(world: World, shown: Shown[], kind: string) {
  const { life } = world;
  const { approvals } = life.harness;
  const open = shown.filter(({ id }) => approvals.marksOf(id));
  const grant = kind === "grant" ? ({ scope: "workspace", repeatable: false } as const) : undefined;
  try {
    approvals.answerShown(shown, kind === "decline" ? { kind } : { kind: "approve", grant });
  } catch (error) {
    expect(error).toBeInstanceOf(UsageError);
    world.seen.lateAnswersRefused += 1;
    return;
  }
  // An answer that a crash kept from a team's ledger is asked for again, and the person may then say otherwise.
  const rowsBefore = new Map(world.rows);
  approvals.delivered().catch((error) => {
    if (!life.isDead) world.seen.faults.push(String(error));
    for (const { hold } of open) world.rows.set(hold.call, rowsBefore.get(hold.call) ?? {});
  });
  for (const { hold, isTicked, args = hold.args } of open) {
    if (kind === "decline" || !isTicked) world.rows.set(hold.call, { isTicked: false });
    else {
      world.approvals.set(hold.call, { args, wasWarned: hold.repeats.length > 0 });
      if (grant) world.granted.add(hold.tool);
      for (const [id, tool] of world.confirmed) if (tool === hold.tool) world.confirmed.delete(id);
    }
  }
}

function check({ sends, approvals, rows, settled, life, seen }: World) {
  expect(seen.faults).toEqual([]);
  expect(new Set(sends.map(({ call }) => call)).size, "nothing is sent twice").toBe(sends.length);

  const results = new Map(life.chat.view.runs.flatMap(callsOf).map(({ id, result }) => [id, result]));
  const writes = sends.filter(({ action }) => action !== "read");
  for (const { call, action, value, key, wasGranted, isRepeat, followsDoubt } of writes) {
    expect(action).not.toBe("denied");
    const { isTicked = true, args = { value } } = rows.get(call) ?? {};
    expect({ isTicked, args }, "the person's last tick and edit stand").toEqual({
      isTicked: true,
      args: { value },
    });
    const entry = life.harness.ledger.get(key!);
    expect(entry, "a write is in the ledger").toMatchObject({ call });
    // An approval whose write the person says never left is unspent, so an identical call may use it.
    const unsent = life.harness.ledger
      .entries()
      .find(
        ({ id, hold }) =>
          hold && hold === entry!.hold && settled.has(id) && !sends.some((each) => each.key === id),
      );
    const approval = approvals.get(call) ?? (unsent && approvals.get(unsent.call));
    if ((action === "write" && !wasGranted) || isRepeat || followsDoubt)
      expect(approval?.args, "a write has authority").toEqual({ value });
    if (isRepeat || followsDoubt) expect(approval?.wasWarned, "a repeat comes with a warning").toBe(true);
    if (!entry!.settledAt) expect(entry!.outcome).not.toMatch(/not-run|running/);
    expect(results.get(call)?.outcome, "a sent write never reads as not run").toMatch(/done|failed|unknown/);
  }

  for (const [index, send] of sends.entries()) {
    const overtaken = sends
      .slice(index + 1)
      .filter((later) => later.worker === send.worker && Number(later.call) < Number(send.call));
    expect(
      overtaken.filter(({ action }) => action !== "read" || send.action !== "read"),
      "order is kept",
    ).toEqual([]);
  }

  const { messages } = life.chat.history;
  const asked = messages.flatMap((message) =>
    message.role === "assistant" ? message.blocks.map((block: any) => block.id) : [],
  );
  expect(
    messages.flatMap((message) => (message.role === "tool" ? message.call : [])),
    "one result a call, in order",
  ).toEqual(asked);
}

const stores = [
  ["files", { start: async () => (): Store => ({}), numRuns: 150, least: 15 }],
  ["an indexed file", { start: async () => (): Store => ({ longestTail: 300 }), numRuns: 25, least: 0 }],
  ["a team's ledger", { start: teamStores, numRuns: 25, least: 0 }],
] as const;

test.for(stores)(
  "with %s, nothing runs without authority, twice or out of order, and every call gets one result",
  { timeout: 300_000 },
  async ([, { start, numRuns, least }]) => {
    const newStore = await start();
    const reached = {
      writes: 0,
      crashes: 0,
      resumes: 0,
      unknowns: 0,
      warnedRepeats: 0,
      granted: 0,
      edited: 0,
      settled: 0,
      lateAnswersRefused: 0,
    };
    const property = fc.asyncProperty(fc.array(move, { minLength: 50, maxLength: 90 }), async (moves) => {
      const world = new World(makeFolder(), newStore());
      world.life.chat.rename("Stored from the start");
      for (const next of moves) await play(world, next);
      world.crashIn = Infinity;
      await world.life.closing;
      await world.life.chats.close();
      // Calls that were left waiting get their result when the chat goes on to something else.
      await world.life.chat.start({ kind: "model", text: "Next" }, async () => ({ status: "finished" }));
      check(world);
      const ids = world.sends.flatMap(({ key }) => key ?? []);
      if (world.store.sharedIds) expect(await world.store.sharedIds()).toEqual(expect.arrayContaining(ids));
      await world.life.close();
      reached.writes += world.sends.filter(({ key }) => key).length;
      reached.granted += world.sends.filter(
        ({ call, wasGranted }) => wasGranted && !world.approvals.has(call),
      ).length;
      reached.edited += world.sends.filter(({ call }) => world.rows.get(call)?.args).length;
      reached.settled += world.settled.size;
      reached.lateAnswersRefused += world.seen.lateAnswersRefused;
      reached.resumes += world.seen.resumes;
      reached.crashes += world.seen.crashes;
      reached.unknowns += world.life.harness.ledger.unsettled().length;
      reached.warnedRepeats += [...world.approvals.values()].filter(({ wasWarned }) => wasWarned).length;
    });
    await fc.assert(property, { seed: 8841, numRuns });
    expect(Math.min(...Object.values(reached)), JSON.stringify(reached)).toBeGreaterThan(least);
  },
);
