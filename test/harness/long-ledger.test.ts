// A ledger with an index must answer as one that has read every line.
import { appendFileSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Ledger } from "../../src/harness/ledger";
import { makeFolder } from "../support/folders";

const hourMs = 3_600_000;
const few = (name: string) => fc.nat(2).map((number) => `${name}${number}`);
const maybe = (name: string) => fc.option(few(name), { nil: undefined });
const earlier = fc.nat();
const step = fc.oneof(
  {
    weight: 5,
    arbitrary: fc.record({
      type: fc.constant("intent"),
      chat: few("chat"),
      run: few("run"),
      lane: fc.constantFrom("worker:a", "workspace"),
      fingerprint: few("print"),
      key: maybe("key"),
      hold: maybe("hold"),
      script: maybe("script"),
      origin: maybe("agent:"),
      undoes: fc.option(earlier, { nil: undefined }),
    }),
  },
  {
    weight: 5,
    arbitrary: fc.record({
      type: fc.constant("outcome"),
      id: earlier,
      outcome: fc.constantFrom("done", "failed", "not-run", "unknown"),
      isUnheard: fc.constantFrom(true, undefined),
    }),
  },
  fc.record({ type: fc.constant("settled"), id: earlier, outcome: fc.constantFrom("done", "not-run") }),
  fc.record({ type: fc.constantFrom("heard", "undone", "doubted"), id: earlier, chat: few("chat") }),
  fc.record({ type: fc.constant("finished"), script: few("script") }),
  fc.record({ type: fc.constantFrom("reopen", "reopen", "zeroes", "orphan", "acknowledged") }),
);

const names = (name: string) => [0, 1, 2].map((number) => `${name}${number}`);
const ids = (entries) => entries.map(({ id }) => id);
const questions: ((ledger: Ledger) => unknown)[] = [
  (ledger) => ids(ledger.unsettled()).sort(),
  (ledger) => [...new Set(ledger.damage())].sort(),
  (ledger) => ledger.get("w1"),
  (ledger) => names("chat").map((chat) => [ledger.ofChat(chat), ids(ledger.doubtsOf(chat)).sort()]),
  (ledger) => names("run").map((run) => ledger.ofRun(run)),
  (ledger) => names("key").map((key) => ledger.sentWithKey(key).toSorted((a, b) => a.at - b.at)),
  (ledger) => names("hold").map((hold) => ledger.hasSpent(hold)),
  (ledger) => names("agent:").map((origin) => ledger.ofAgent(origin)),
  (ledger) => names("print").map((print) => ledger.sentByUnfinishedScripts(print)),
  (ledger) => names("script").map((script) => [ledger.ofScript(script, 0), ledger["isUnfinished"](script)]),
  (ledger) => ledger.entries({ keyed: Infinity }).filter(({ key }) => key),
  (ledger) =>
    ledger
      .entries({ ofFiles: 2 })
      .filter(({ lane }) => lane === "workspace")
      .slice(-2),
  (ledger) => ledger.entries({ latest: 3 }).slice(-3),
  (ledger) => ledger.recent(Date.now() - 10.25 * hourMs).entries,
];

test("whatever is asked, in any order, and whatever has become of the index", { timeout: 120_000 }, () => {
  const fate = fc.constantFrom("kept", "kept", "deleted", "cut", "flipped");
  const order = fc.shuffledSubarray(questions, { minLength: 3 });
  let indexed = 0;
  const property = fc.property(
    fc.array(step, { minLength: 12, maxLength: 60 }),
    fate,
    fc.nat(),
    order,
    (steps, fate, place, order) => {
      const folder = makeFolder();
      const [file, index] = [join(folder, "ledger.jsonl"), join(folder, "ledger.jsonl.index")];
      const add = (line: object) => appendFileSync(file, `${JSON.stringify({ v: 2, ...line })}\n`);
      let [intents, reopenings] = [0, 0];
      for (const [number, line] of (steps as any[]).entries()) {
        const at = Date.now() - (steps.length - number - 0.3) * hourMs;
        const idOf = (pick?: number) =>
          pick === undefined || intents === 0 ? undefined : `w${pick % intents}`;
        if (line.type === "reopen")
          new Ledger(folder, { longestTail: reopenings++ < 2 ? 0 : Infinity }).close();
        else if (line.type === "zeroes") appendFileSync(file, `\0\0${number}\n`);
        else if (line.type === "orphan") add({ type: "outcome", id: `lost${number}`, at, outcome: "done" });
        else if (line.type === "acknowledged")
          add({ ...line, damage: new Ledger(folder).damage().slice(0, 1) });
        else if (line.type === "intent")
          add({ ...line, undoes: idOf(line.undoes), id: `w${intents++}`, at, owner: "0" });
        else if (line.type === "finished" || intents > 0) add({ ...line, id: idOf(line.id), at });
      }
      const ledger = new Ledger(folder, { longestTail: 700 });
      if (existsSync(index)) {
        indexed += 1;
        const bytes = readFileSync(index);
        if (fate === "flipped") bytes[place % 300]! ^= 1;
        writeFileSync(index, fate === "cut" ? bytes.subarray(0, place % bytes.length) : bytes);
        if (fate === "deleted") rmSync(index);
        ledger.close();
      }
      const whole = new Ledger(folder, { longestTail: Infinity });
      for (const ask of order) expect(ask(ledger)).toEqual(ask(whole));
      expect(ledger.entries()).toEqual(whole.entries());
      for (const each of [ledger, whole]) each.close();
    },
  );
  fc.assert(property, { seed: 20, numRuns: 40 });
  expect(indexed).toBeGreaterThan(25);
});

test.for([
  ["overwritten", (bytes: Buffer) => bytes.fill(0, 20, 60)],
  ["deleted", (bytes: Buffer) => bytes.subarray(bytes.indexOf("\n") + 1)],
] as const)(
  "an indexed line that is %s is reported as damage by the time that its key is asked for",
  ([, damage]) => {
    const folder = makeFolder();
    const file = join(folder, "ledger.jsonl");
    const lines = ["a", "b", "c"].flatMap((id) => [
      { v: 2, type: "intent", id, key: id, at: 1, owner: "0" },
      { v: 2, type: "outcome", id, outcome: "done" },
    ]);
    writeFileSync(file, lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
    new Ledger(folder, { longestTail: 0 }).close();
    writeFileSync(file, damage(readFileSync(file)));

    const ledger = new Ledger(folder, { longestTail: 0 });
    expect([ledger.sentWithKey("a"), ids(ledger.sentWithKey("b"))]).toEqual([[], ["b"]]);
    expect(ledger.damage()).not.toEqual([]);
    ledger.close();
  },
);
