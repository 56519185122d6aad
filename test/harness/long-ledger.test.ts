// A ledger with an index must answer as one that has read every line.
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { Ledger } from "../../src/harness/ledger";
import { FileStore } from "../../src/harness/store";
import { Journal } from "../../src/system/journal";
import { defer } from "../../src/system/waiting";
import { holdfast } from "../support/cli";
import { makeFolder, readLines } from "../support/folders";
import { makeProject } from "../support/project";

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
  (ledger) => names("print").map((print) => ledger.ofChat("chat0", print)),
  (ledger) => names("run").map((run) => ledger.ofRun(run)),
  (ledger) => names("key").map((key) => ledger.sentWithKey(key)),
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
  const fate = fc.constantFrom("kept", "kept", "deleted", "cut", "flipped", "unwritable", "extended");
  const order = fc.shuffledSubarray(questions, { minLength: 3 });
  let withIndex = 0;
  const property = fc.property(
    fc.array(step, { minLength: 12, maxLength: 60 }),
    fate,
    fc.nat(),
    order,
    // Hours by which the clock is behind at each step, so that times also fall and are equal.
    fc.array(fc.constantFrom(0, 0, 1, 5), { minLength: 60, maxLength: 60 }),
    (steps, fate, place, order, behind) => {
      const now = Date.now();
      const folder = makeFolder();
      const [file, index] = [join(folder, "ledger.jsonl"), join(folder, "ledger.jsonl.index")];
      const add = (line: object) => appendFileSync(file, `${JSON.stringify({ v: 2, ...line })}\n`);
      let [intents, reopenings] = [0, 0];
      for (const [number, line] of (steps as any[]).entries()) {
        const at = now - (steps.length - number - 0.3 + behind[number]!) * hourMs;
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
        withIndex += 1;
        const bytes = readFileSync(index);
        if (fate === "flipped") for (let at = place % 30; at < 600; at += 29) bytes[at]! ^= 1;
        writeFileSync(index, fate === "cut" ? bytes.subarray(0, place % bytes.length) : bytes);
        if (fate === "deleted" || fate === "unwritable") rmSync(index);
        if (fate === "extended") new Ledger(folder, { longestTail: 0 }).close();
        if (fate === "unwritable") mkdirSync(`${index}.draft`);
        ledger.close();
      }
      const whole = new Ledger(folder, { longestTail: Infinity });
      for (const ask of order) expect(ask(ledger)).toEqual(ask(whole));
      expect(ledger.entries()).toEqual(whole.entries());
      const ofOneCall = whole.ofChat("chat0").filter(({ fingerprint }) => fingerprint === "print0");
      expect(whole.ofChat("chat0", "print0")).toEqual(ofOneCall);
      // One question may recall what another would miss.
      for (const ask of questions) {
        const fresh = new Ledger(folder, { longestTail: 700 });
        expect(ask(fresh)).toEqual(ask(whole));
        fresh.close();
      }
      const other = new Ledger(folder, { longestTail: 700, onlyKeyed: true });
      const outcomes = (of: Ledger) => names("key").map((key) => of.sentWithKey(key).map((e) => e.outcome));
      expect(outcomes(other)).toEqual(outcomes(whole));
      for (const each of [ledger, whole, other]) each.close();
    },
  );
  fc.assert(property, { seed: 20, numRuns: 60 });
  expect(withIndex).toBeGreaterThan(25);
});

const written = (id: string, more = {}) => [
  { type: "intent", id, key: id, at: Date.now(), owner: "0", ...more },
  { type: "outcome", id, outcome: "done" },
];
const textOf = (lines: object[]) => lines.map((line) => `${JSON.stringify({ v: 2, ...line })}\n`).join("");

/** A ledger whose index covers all of these lines. */
function indexed(lines: object[] = ["a", "b", "c"].flatMap((id) => written(id))) {
  const folder = makeFolder();
  const file = join(folder, "ledger.jsonl");
  writeFileSync(file, textOf(lines));
  const open = (options = {}) => {
    const ledger = new Ledger(folder, { longestTail: 200, ...options });
    onTestFinished(() => ledger.close());
    return ledger;
  };
  open({ longestTail: 0 });
  return { file, open };
}

test.for([
  ["overwritten", (bytes: Buffer) => bytes.fill(0, 20, 60)],
  ["blanked", (bytes: Buffer) => bytes.fill("\n", 0, bytes.indexOf("\n"))],
  ["deleted", (bytes: Buffer) => bytes.subarray(bytes.indexOf("\n") + 1)],
] as const)(
  "an indexed line that is %s is reported as damage by the time that its key is asked for",
  ([, damage]) => {
    const { file, open } = indexed();
    writeFileSync(file, damage(readFileSync(file)));
    const ledger = open();
    expect([ledger.sentWithKey("a"), ids(ledger.sentWithKey("b"))]).toEqual([[], ["b"]]);
    expect(ledger.damage()).not.toEqual([]);
  },
);

test("damage that a listing meets is reported, to later processes too", () => {
  const { file, open } = indexed();
  writeFileSync(file, readFileSync(file).fill(0, 20, 60));
  const ledger = open();
  expect(ids(ledger.entries())).toEqual(["b", "c"]);
  expect(ledger.damage()).not.toEqual([]);
  expect(open().damage()).toEqual(ledger.damage());
});

test("holdfast ledger reports damage in the indexed part the first time", async () => {
  const p = await makeProject({ workers: ["a"] });
  await holdfast(p, "call", "a__write", '{"id":1}', "--trust", "--approve", "*");
  expect(p.arrivedIds()).toEqual([1]);
  const file = p.state("ledger.jsonl");
  // Long enough to be indexed by the command itself.
  const padding = "x".repeat(5_000_000);
  appendFileSync(file, textOf([{ type: "heard", id: "none", padding }, readLines(file).at(-1)!]));
  await holdfast(p, "ledger", "--since", "1h");
  expect(existsSync(`${file}.index`)).toBe(true);
  writeFileSync(file, readFileSync(file).fill(0, 20, 60));
  expect((await holdfast(p, "ledger")).stderr).toContain("holdfast ledger acknowledge");
});

test("a run of many writes is recalled whole and in order", () => {
  const many = Array.from({ length: 1_200 }, (_, number) =>
    written(`w${number}`, { run: `run${number % 2}` }),
  );
  const { open } = indexed(many.flat());
  const ledger = open();
  ledger.get("w601");
  expect(ledger.ofRun("run1")).toEqual(open({ longestTail: Infinity }).ofRun("run1"));
});

test.for([0, 1_500, 2_999])("a budget's window has write %i, after which the clock was set back", (late) => {
  const many = Array.from({ length: 3_000 }, (_, n) => written(`w${n}`, { at: n === late ? 9_000 : n }));
  const { entries } = indexed(many.flat()).open().recent(2_998);
  expect(ids(entries)).toEqual(
    [...new Set([`w${late}`, "w2998", "w2999"])].sort((a, b) => +a.slice(1) - +b.slice(1)),
  );
});

test("writes that leave together share a sync, and none relies on one that began before its line", async () => {
  const folder = makeFolder();
  const syncs: { lines: number; end: () => void }[] = [];
  const spy = vi.spyOn(Journal.prototype, "sync").mockImplementation(() => {
    const { promise, resolve } = defer<void>();
    syncs.push({ lines: readLines(join(folder, "ledger.jsonl")).length, end: resolve });
    return promise;
  });
  onTestFinished(() => spy.mockRestore());
  const store = new FileStore(folder, { take() {}, startOver() {} });
  const left: string[] = [];
  const send = (id: string) => store.transact(() => [{ type: "heard", id }]).then(() => left.push(id));
  const together = [send("a"), send("b")];
  await expect.poll(() => syncs).toMatchObject([{ lines: 2 }]);
  const late = send("c");
  await expect.poll(() => syncs).toMatchObject([{ lines: 2 }, { lines: 3 }]);
  expect(left).toEqual([]);
  syncs[0]!.end();
  await Promise.all(together);
  expect(left).toEqual(["a", "b"]);
  syncs[1]!.end();
  await late;
  store.close();
});

test("a key is still found after a search for it has failed", () => {
  const { file, open } = indexed();
  const ledger = open();
  const whole = readFileSync(file, "utf8");
  // While this stands, the key's intent can be read and its outcome cannot.
  writeFileSync(file, whole.replace('{"v":2,"type":"outcome"', '{"v":9,"type":"outcome"'));
  expect(() => ledger.sentWithKey("a")).toThrow("newer Holdfast");
  writeFileSync(file, whole);
  expect(ledger.sentWithKey("a")).toMatchObject([{ outcome: "done" }]);
});

test("another workspace sees an outcome that overrides an indexed settlement", () => {
  const [intent, outcome] = written("z");
  const { file, open } = indexed([
    ...written("a"),
    intent!,
    { type: "settled", id: "z", at: 1, outcome: "not-run" },
  ]);
  appendFileSync(file, textOf([outcome!]));
  expect(open({ onlyKeyed: true }).sentWithKey("z")).toMatchObject([{ outcome: "done" }]);
});

test("an unfinished script's write counts, however often a finished one has repeated it", () => {
  const by = (script: string, id: string) => written(id, { script, fingerprint: "same" });
  const repeats = Array.from({ length: 30 }, (_, number) => by("other", `r${number}`)).flat();
  const { open } = indexed([
    ...by("crashed", "a"),
    ...repeats,
    { type: "finished", script: "other", at: Date.now() },
  ]);
  expect(ids(open().sentByUnfinishedScripts("same"))).toEqual(["a"]);
});

test.for(["in place", "by a rename"])(
  "a ledger that is restored %s is not read through the old index",
  (how) => {
    const { file, open } = indexed();
    const running = open();
    const copy = textOf(["a", "x"].flatMap((id) => written(id)));
    writeFileSync(how === "in place" ? file : `${file}.copy`, copy);
    if (how !== "in place") renameSync(`${file}.copy`, file);
    running.refresh();
    appendFileSync(file, textOf(["y", "z"].flatMap((id) => written(id))));
    running.refresh();
    for (const ledger of [running, open()])
      expect("abcxyz".split("").flatMap((key) => ids(ledger.sentWithKey(key)))).toEqual(["a", "x", "y", "z"]);
  },
);
