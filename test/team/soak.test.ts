// Eight command lines with homes of their own run one keyed script against a team's ledger, while they, their
// connections and the database fail. `npm run soak` does it with 500 writes.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { UsageError } from "../../src/core/errors";
import { holdfast } from "../support/cli";
import { write } from "../support/folders";
import { members, startTeam } from "../support/team";
import { openWindow } from "../support/workspace";

const writes = Number(process.env.SOAK_WRITES ?? 24);
const isLong = "SOAK_WRITES" in process.env;
const seed = Number(process.env.SOAK_SEED ?? 19);
/** Each round has one fault, and begins when the test says so, so that the script cannot outrun its faults. */
const perRound = isLong ? 10 : 3;
const rounds = Math.ceil(writes / perRound);
const intentCommit = /"type":"intent"[^]*commit$/;
const lockTaking = /holdfast\.enter\([^]*(?<!commit)$/;

// Machines start a round at different writes, so some race for one key while others send side by side.
const script = `import { tools } from "holdfast";
  export const meta = { tools: ["w__*"], input: { type: "object", additionalProperties: true } };
  export function run({ offset }) {
    const results = [];
    for (let round = 0; round < ${rounds}; round++) {
      tools.w__read({ until: "round-" + round });
      for (let step = 0; step < ${perRound}; step++) {
        const place = (step + offset) % ${perRound};
        const id = round * ${perRound} + place;
        const pace = place === 2 ? { until: "slow-" + round } : { delayMs: id % 4 };
        // Reading the result ends a look-ahead, which would otherwise wait for the next round.
        results[id] = String(tools.w__write({ id, ...pace }, { key: "write-" + id }));
      }
    }
    return results;
  }`;

type Soak = Awaited<ReturnType<typeof startSoak>>;
type Round = ReturnType<typeof roundOf>;
type Machine = Soak["machines"][number];
/** One process. Its worker logs under this name. */
type Life = { name: string; running: ReturnType<typeof holdfast>; ending?: Awaited<Life["running"]> };

async function startSoak() {
  const team = await startTeam();
  await team.init();
  await team.setLease("1 second");
  const person = openWindow(await team.clone("bob"));
  const { ledger } = person.workspace;
  const lives: Life[] = [];
  const settled: string[] = [];

  async function makeMachine(index: number) {
    const [login, proxy] = [members[index % members.length]!, await team.proxy()];
    const workers = { w: person.countingWorker("${env:LIFE}") };
    const config = { workers, rules: [{ tool: "w__write", then: "allow" }] };
    const clone = await team.clone(login, { through: proxy, config });
    write(join(clone.root, ".holdfast/scripts/send.js"), script);
    function start() {
      const name = `life-${lives.length}`;
      // A CI job gets a new machine each time, and leaves its questions behind.
      const home = login === "ci" && { HOLDFAST_HOME: join(clone.home, name) };
      const onHold = login === "ci" && isLong ? "park" : "wait";
      const where = { ...clone, env: { ...clone.env, ...home, LIFE: name } };
      const input = JSON.stringify({ offset: index >> 1 });
      const life: Life = {
        name,
        running: holdfast(where, "script", "send", input, "--trust", "--on-hold", onHold),
      };
      void life.running.then((ending) => (life.ending = ending));
      lives.push(life);
      return life;
    }
    return { proxy, start, life: start() };
  }
  const machines = await Promise.all(Array.from({ length: 8 }, (_, index) => makeMachine(index)));

  const arrivals = () => person.arrivals().filter(({ tool }) => tool === "write");
  const senderOf = ({ owner }: { owner: string }) =>
    lives.findLast(({ running }) => running.child.pid === Number.parseInt(owner))!;
  /** A worker may still be reading its last call, so its log is final only once it has gone too. */
  const hasGone = ({ name, ending }: Life) =>
    ending &&
    !execFileSync("ps", ["-A", "-ww", "-o", "args="], { encoding: "utf8" }).includes(`${name} ${team.data}`);

  /** It is refused if the sender's own outcome has just come, or the connection has just gone. */
  const settle = (id: string, outcome: "done" | "not-run") =>
    ledger.settle(id, outcome).then(
      () => void settled.push(outcome),
      (error) => expect(error).toBeInstanceOf(UsageError),
    );

  /** What the team does meanwhile: it settles dead senders' writes from the workers' log, and runs failed jobs again. */
  async function tend() {
    await person.workspace.team.load();
    for (const entry of person.ledger.unsettled()) {
      const sender = senderOf(entry);
      if (!hasGone(sender)) continue;
      const hasArrived = arrivals().some(({ key, worker }) => key === entry.key && worker === sender.name);
      await settle(entry.id, hasArrived ? "done" : "not-run");
    }
    if (person.ledger.unsettled().length > 0) return;
    for (const machine of machines) {
      const { status = 0, stderr } = machine.life.ending ?? {};
      if (status === 0) continue;
      // A job may give up only for want of the ledger, or of a person.
      if (status !== null && status !== 3) expect(stderr).toMatch(/team's ledger|lease ran out/);
      machine.life = machine.start();
    }
  }

  async function waitFor<Value>(check: () => Value) {
    for (const deadline = Date.now() + 120_000; Date.now() < deadline; await sleep(40)) {
      await tend();
      const ids = arrivals().map(({ args }) => args.id);
      expect(
        ids.filter((id, at) => ids.indexOf(id) !== at),
        "no write arrives twice",
      ).toEqual([]);
      const value = check();
      if (value) return value;
    }
    const said = machines.map(({ life }) => `${life.name}: ${life.running.output.stderr.slice(-300)}`);
    throw new Error(`Waited in vain for ${String(check)}\n${said.join("\n")}`);
  }

  return { team, person, machines, lives, settled, arrivals, senderOf, settle, waitFor };
}

/** The steps that faults are made of, in one round. */
function roundOf(soak: Soak, round: number) {
  const { person, machines, waitFor } = soak;
  const begin = () => person.release(`round-${round}`);
  const letSlowWriteEnd = () => person.release(`slow-${round}`);
  return {
    ...soak,
    round,
    begin,
    letSlowWriteEnd,
    /** Begins the round, and waits until a worker is in the middle of its slow write. */
    inFlight: async () => {
      begin();
      const { key, worker } = await waitFor(() =>
        soak.arrivals().find(({ args }) => args.until === `slow-${round}`),
      );
      const sent = () =>
        person.ledger
          .entries()
          .findLast((entry) => entry.key === key && soak.senderOf(entry).name === worker);
      const { id } = await waitFor(sent);
      return { id, machine: machines.find(({ life }) => life.name === worker)! };
    },
    /** Begins the round, and acts on the first machine that sends such a query, before the reply can reach it. */
    atQuery: async (
      pattern: RegExp,
      trap: "nextQuery" | "loseQuery" | "loseReply",
      act?: (machine: Machine) => void,
    ) => {
      let caught: { id: string; machine: Machine } | undefined;
      for (const machine of machines) {
        void machine.proxy[trap](pattern).then((query: string) => {
          if (caught) return;
          for (const { proxy } of machines) proxy.disarm();
          act?.(machine);
          caught = { id: /"type":"intent","subject":"(\w+)"/.exec(query)?.[1] ?? "", machine };
        });
      }
      letSlowWriteEnd();
      begin();
      return waitFor(() => caught);
    },
    outcomeBecomes: (id: string, outcome: string) =>
      waitFor(() => person.ledger.get(id)?.outcome === outcome),
  };
}

const signal = (name: NodeJS.Signals) => (machine: Machine) => void machine.life.running.child.kill(name);
const [kill, freeze, thaw] = [signal("SIGKILL"), signal("SIGSTOP"), signal("SIGCONT")];

/** Each one waits for the sign that it has struck where it was meant to. */
const faults: Record<string, (round: Round) => Promise<unknown>> = {
  async "killed in flight"({ inFlight, waitFor, person }) {
    const { id, machine } = await inFlight();
    kill(machine);
    await waitFor(() => person.ledger.get(id)?.settledAt);
  },
  async "killed after a commit"({ atQuery, outcomeBecomes }) {
    await outcomeBecomes((await atQuery(intentCommit, "nextQuery", kill)).id, "not-run");
  },
  async "frozen in flight"({ inFlight, outcomeBecomes, letSlowWriteEnd }) {
    const { id, machine } = await inFlight();
    freeze(machine);
    await outcomeBecomes(id, "unknown");
    letSlowWriteEnd();
    thaw(machine);
    await outcomeBecomes(id, "done");
  },
  // Only the lease keeps this sender from repeating what another has sent in its place.
  async "frozen after a commit"({ atQuery, outcomeBecomes, person, settle, waitFor, arrivals }) {
    const { id, machine } = await atQuery(intentCommit, "nextQuery", freeze);
    await outcomeBecomes(id, "unknown");
    while (!person.ledger.get(id)!.settledAt) await settle(id, "not-run");
    await waitFor(() => arrivals().some(({ key }) => key === person.ledger.get(id)!.key));
    thaw(machine);
  },
  async "cut before a commit"({ atQuery, team }) {
    const { id } = await atQuery(intentCommit, "loseQuery");
    expect(await team.query("select from holdfast.lines where subject = $1", [id])).toEqual([]);
  },
  async "cut between a commit and its reply"({ atQuery, outcomeBecomes }) {
    await outcomeBecomes((await atQuery(intentCommit, "loseReply")).id, "not-run");
  },
  async "cut off in flight"({ inFlight, machines, outcomeBecomes, letSlowWriteEnd }) {
    const { id, machine } = await inFlight();
    machine.proxy.silence();
    const others = machines.filter((each) => each !== machine);
    expect(Math.max(...others.map(({ proxy }) => proxy.cut()))).toBeGreaterThan(0);
    letSlowWriteEnd();
    await outcomeBecomes(id, "unknown");
    await machine.proxy.restore();
    await outcomeBecomes(id, "done");
  },
  async "server restarted"({ inFlight, team, outcomeBecomes, letSlowWriteEnd }) {
    const { id } = await inFlight();
    await team.stop();
    await expect(team.connect()).rejects.toThrow("ECONNREFUSED");
    letSlowWriteEnd();
    await team.start();
    await outcomeBecomes(id, "done");
  },
};

const blow = fc.record({
  kind: fc.constantFrom("kill", "kill", "freeze", "cut", "refuse", "restart"),
  machine: fc.nat(7),
  afterMs: fc.nat(60),
});

/** The server takes five seconds to free the lock, so only the long form has this. */
async function freezeWithLock({ atQuery, waitFor, arrivals, round }: Round) {
  const { machine } = await atQuery(lockTaking, "nextQuery", freeze);
  await waitFor(() => arrivals().length === (round + 1) * perRound);
  thaw(machine);
}

/** For the moments that nobody thought of. */
async function strikeAtRandom({ begin, letSlowWriteEnd, machines, team, round }: Round) {
  letSlowWriteEnd();
  begin();
  const blows = fc.sample(fc.noBias(blow), { seed: seed + round, numRuns: 4 });
  const struck: Machine[] = [];
  for (const { kind, afterMs, ...chosen } of blows) {
    const machine = machines[chosen.machine]!;
    await sleep(afterMs);
    if (kind === "restart") await team.restart();
    else if (kind === "kill") kill(machine);
    else if (kind === "freeze") freeze(machine);
    else machine.proxy[kind]();
    struck.push(machine);
  }
  await sleep(1500);
  for (const machine of struck) {
    thaw(machine);
    await machine.proxy.restore();
  }
}

test(
  `eight processes send each of ${writes} keyed writes once, through kills, freezes, cuts and restarts`,
  { timeout: 240_000 + rounds * 30_000 },
  async () => {
    const soak = await startSoak();
    const { team, person, machines, lives, settled, arrivals, senderOf, waitFor } = soak;
    const kinds = [
      ...Object.values(faults),
      ...(isLong ? [freezeWithLock, ...Array(3).fill(strikeAtRandom)] : []),
    ];
    expect(rounds, "every fault has its round").toBeGreaterThanOrEqual(kinds.length);
    for (let round = 0; round < rounds; round++) {
      const steps = roundOf(soak, round);
      const isReady = ({ life }: Machine) =>
        person.arrivals().some(({ worker, args }) => worker === life.name && args.until === `round-${round}`);
      await waitFor(() => machines.every(isReady));
      await kinds[round % kinds.length](steps);
      steps.letSlowWriteEnd();
    }
    await waitFor(() => machines.every(({ life }) => life.ending?.status === 0));
    await waitFor(() => person.ledger.running().length + person.ledger.unsettled().length === 0);

    const arrived = arrivals().sort((a, b) => a.args.id - b.args.id);
    expect(arrived.map(({ args }) => args.id)).toEqual([...Array(rounds * perRound).keys()]);
    // A sender's own word on its write counts before a person's.
    const stored = await team.query(`
      select line::json as intent, (
        select line::json ->> 'outcome' from holdfast.lines ending
        where subject = lines.subject and type in ('outcome', 'settled')
        order by type = 'outcome' and line::json ->> 'outcome' <> 'unknown' desc, number desc limit 1
      ) as outcome, exists (select from holdfast.lines its where subject = lines.subject and type = 'settled') as settled
      from holdfast.lines where type = 'intent'`);
    const sent = stored.filter(({ outcome }) => outcome !== "not-run");
    expect(
      sent.map(({ intent, outcome }) => `${intent.key} ${senderOf(intent).name} ${outcome}`).sort(),
    ).toEqual(arrived.map(({ key, worker }) => `${key} ${worker} done`).sort());
    // Everyone was given the result of the one send, unless that died with its sender.
    const lost = new Set(sent.flatMap((each) => (each.settled ? each.intent.args.id : [])));
    for (const { life } of machines) {
      const results: string[] = JSON.parse(life.ending!.stdout);
      expect(
        results.filter((text, id) => !lost.has(id) && !text.startsWith(`${arrived[id].worker} write ${id} `)),
      ).toEqual([]);
    }
    console.log(
      `${rounds} rounds of faults, ${lives.length} processes, ${arrived.length} writes, ` +
        `${stored.length - sent.length} intents never sent, ${settled.length} unknown outcomes settled, no duplicate.`,
    );
  },
);
