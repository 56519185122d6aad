// Drives the gate with random calls, answers, stops and crashes, and checks its promises from the tools' side.
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as tick } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Chats } from "../../src/agent/chats";
import type { Caller } from "../../src/core/call";
import type { Rule } from "../../src/core/policy";
import { textResult, type Outcome, type Tool } from "../../src/core/tool";
import { callsOf } from "../../src/core/view";
import { Harness } from "../../src/harness/harness";
import { thisOwner } from "../../src/system/owner";
import { defer, untilAborted } from "../../src/system/waiting";
import { filesUnder, makeFolder } from "../support/folders";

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
      kind: fc.constantFrom("approve", "approve", "approve", "edit", "decline"),
      pick: fc.nat(),
    }),
  },
  {
    weight: 8,
    arbitrary: fc.record({
      kind: fc.constant("finish"),
      pick: fc.nat(),
      outcome: fc.constantFrom("done", "done", "done", "failed", "unknown"),
    }),
  },
  { weight: 1, arbitrary: fc.record({ kind: fc.constantFrom("stop", "settle"), pick: fc.nat() }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant("crash"), afterSteps: fc.nat(12) }) },
);

const rules: Rule[] = [
  { tool: "*__allowed", action: "allow", source: { by: "rule" } },
  { tool: "*__denied", action: "deny", source: { by: "rule" } },
];

/** The world outside Holdfast, which outlives its crashes. */
class World {
  readonly sends: { call: string; worker: string; action: string; value: number; key?: string }[] = [];
  /** The calls that a person has approved, with the earlier sends that they were warned of. */
  readonly approvals = new Map<string, { args: unknown; wasWarned: boolean }>();
  readonly seen = { crashes: 0, faults: [] as string[] };
  crashIn = Infinity;
  calls = 0;
  life: Life;

  constructor(readonly folder: string) {
    this.life = new Life(this, join(folder, "0"));
  }

  /** Copies the disk as it is at this instant, and marks its owner as dead. */
  crash() {
    const [dying, copy] = [this.life, join(this.folder, String(++this.seen.crashes))];
    this.crashIn = Infinity;
    dying.isDead = true;
    cpSync(dying.folder, copy, { recursive: true });
    for (const file of filesUnder(copy)) {
      if (file.includes("@")) rmSync(file);
      else writeFileSync(file, readFileSync(file, "utf8").replaceAll(thisOwner(), "0-dead"));
    }
    this.life = new Life(this, copy);
    this.life.closing = Promise.all([dying.closing, tick().then(() => dying.close())]);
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
      folder,
      tools: () => tools,
      policy: () => ({ rules, guards: [], maxParallel: 2 }),
      approve: [],
    });
    this.chats = new Chats(join(folder, "chats"), this.harness.records);
    for (const emitter of [this.chat.events, this.harness.ledger.changed]) emitter.on(() => this.step());
  }

  get chat() {
    return this.chats.open("chat");
  }

  /** A crash can come after any line of the chat or the ledger, and after any send. */
  step() {
    if (!this.isDead && this.world.crashIn-- === 0) this.world.crash();
  }

  tool(worker: string, action: string): Tool {
    const isWrite = action !== "read";
    return {
      name: `${worker}__${action}`,
      description: "",
      inputSchema: { type: "object" },
      worker,
      lane: { name: worker },
      effect: isWrite ? "irreversible" : "read",
      run: async (args, { callId, signal, idempotencyKey }) => {
        if (this.isDead) return textResult("unknown", "");
        const clash = [...this.inFlight.keys()].some(
          (other) => other.worker === worker && (isWrite || other.isWrite),
        );
        if (clash) this.world.seen.faults.push(`${callId} overlapped a write`);
        this.world.sends.push({
          call: callId,
          worker,
          action,
          value: args.value as number,
          key: idempotencyKey,
        });
        const [flight, ended] = [{ worker, isWrite }, defer<Outcome>()];
        this.inFlight.set(flight, ended.resolve);
        this.step();
        await untilAborted(ended.promise, signal);
        this.inFlight.delete(flight);
        return textResult(signal.aborted ? "unknown" : await ended.promise, callId);
      },
    };
  }

  reply(calls: { worker: string; action: string; value: number }[]) {
    if (this.chat.isRunningHere) return;
    void this.chat.start({ kind: "model", text: "Go" }, async (run) => {
      const caller: Caller = { kind: "model", run, signal: run.signal, mayUse: () => true };
      const blocks = calls.map(({ worker, action, value }) => ({
        type: "call" as const,
        id: String(++this.world.calls),
        name: `${worker}__${action}`,
        args: { value },
      }));
      run.emit({ type: "replied", blocks, final: false });
      await Promise.all(
        blocks.map(({ id, name, args }) =>
          this.harness.gate.call({ id, tool: name, args, batch: run.id }, caller),
        ),
      );
      return { status: "finished" };
    });
  }

  async close() {
    await this.chats.close();
    this.harness.close();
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
    const entry = pick(harness.ledger.unsettled());
    if (entry) await harness.ledger.settle(entry.id, "done");
  } else {
    const hold = pick(harness.approvals.pending());
    const args = next.kind === "edit" ? { value: next.pick % 3 } : hold?.args;
    if (hold && next.kind !== "decline")
      world.approvals.set(hold.call, { args, wasWarned: hold.repeats.length > 0 });
    if (hold)
      harness.approvals.answer(
        hold.id,
        next.kind === "decline" ? { kind: "decline" } : { kind: "approve", args },
      );
  }
  // Long enough for a synced intent to turn into a send, so that later moves meet calls in every state.
  do await tick();
  while (
    world.life.harness.ledger.running().length >
    [...world.life.inFlight.keys()].filter(({ isWrite }) => isWrite).length
  );
}

function check({ sends, approvals, life, seen }: World) {
  expect(seen.faults).toEqual([]);
  expect(new Set(sends.map(({ call }) => call)).size, "nothing is sent twice").toBe(sends.length);

  const results = new Map(life.chat.view.runs.flatMap(callsOf).map(({ id, result }) => [id, result]));
  const writes = sends.filter(({ action }) => action !== "read");
  for (const [index, { call, worker, action, value, key }] of writes.entries()) {
    const isRepeat = writes
      .slice(0, index)
      .some((other) => other.worker === worker && other.action === action && other.value === value);
    expect(action).not.toBe("denied");
    if (action === "write" || isRepeat)
      expect(approvals.get(call)?.args, "a write has authority").toEqual({ value });
    if (isRepeat) expect(approvals.get(call)?.wasWarned, "a repeat comes with a warning").toBe(true);
    expect(life.harness.ledger.get(key!), "a write is in the ledger").toMatchObject({
      call,
      outcome: expect.not.stringMatching(/not-run|running/),
    });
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

test("nothing runs without authority, twice or out of order, and every call gets one result", async () => {
  const reached = { writes: 0, crashes: 0, unknowns: 0, warnedRepeats: 0 };
  const property = fc.asyncProperty(fc.array(move, { minLength: 30, maxLength: 60 }), async (moves) => {
    const world = new World(makeFolder());
    world.life.chat.rename("Stored from the start");
    for (const next of moves) await play(world, next);
    world.crashIn = Infinity;
    await world.life.closing;
    await world.life.chats.close();
    check(world);
    await world.life.close();
    reached.writes += world.sends.filter(({ key }) => key).length;
    reached.crashes += world.seen.crashes;
    reached.unknowns += world.life.harness.ledger.unsettled().length;
    reached.warnedRepeats += [...world.approvals.values()].filter(({ wasWarned }) => wasWarned).length;
  });
  await fc.assert(property, { seed: 8841, numRuns: 150 });
  expect(Math.min(...Object.values(reached)), JSON.stringify(reached)).toBeGreaterThan(30);
}, 120_000);
