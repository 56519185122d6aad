// Connections that are lost at one exact moment.
import { expect, test, vi } from "vitest";
import { allowWrites, imports, script, writeFiles } from "../scripts/support";
import { startTeam } from "../support/team";
import { openWindow, until } from "../support/workspace";
import { setUp } from "./support";

test("a cut after a last check that cleared nothing only asks for a new ruling", async () => {
  const team = await startTeam();
  await team.init();
  const through = await team.proxy();
  const { ledger } = openWindow(await team.clone("alice", { through }));
  await ledger.team.load();
  const cut = through.loseQuery();
  expect(await ledger.begin(true, () => undefined)).toBeUndefined();
  await cut;
});

test("on a silent network Stop answers at once and leaving gives up soon, with nothing sent or lost", async () => {
  const team = await setUp();
  const guard = `${imports} export const meta = { guards: "a__write", tools: [] }; export async function check() {}`;
  const moments = [
    { project: "locking", at: /holdfast\.enter/ },
    { project: "committing", at: /"type":"intent".*commit$/s },
    { project: "turn", at: /guard-/, files: { "guards/g.ts": guard } },
    {
      project: "script",
      at: /holdfast\.enter/,
      tool: "script__main",
      files: { "scripts/main.ts": script("tools.a__write({ id: 1 });") },
    },
  ];
  const stopAt = async ({ project, at, tool = "a__write", files = {} }: (typeof moments)[number]) => {
    const through = await team.proxy();
    const t = await team.join("alice", { project, through, config: allowWrites });
    writeFiles(t, files);
    const silent = through.nextQuery(at).then(through.silence);
    const running = t.call(tool, tool === "a__write" ? { id: 1 } : {});
    await Promise.race([silent, running.then((result) => expect.fail(JSON.stringify(result)))]);
    t.chat.stop();
    await running;
    // The query's own time-out would have changed this.
    expect(t.workspace.team.status()!.state, project).toBe("connected");
    await t.workspace.close();
    expect(t.workspace.team.status()!.problem, project).toMatch(/did not answer in time/);
    await through.restore();
    return t;
  };
  const [, committed] = await Promise.all(moments.map(stopAt));
  team.open(committed);
  await team.outcomes(1);
  const bob = await team.join("bob", { project: "committing" });
  await bob.workspace.team.load({ since: 0 });
  expect([bob.ledger.entries().map(({ outcome }) => outcome), bob.arrivals()]).toEqual([["not-run"], []]);
});

test("a script's next write is looked up under the lock, and a cut then or at its commit doubles nothing", async () => {
  const team = await setUp();
  const through = await team.proxy();
  const t = await team.join("alice", { through, config: allowWrites });
  const loop = `for (let id = 1; id <= 40; id++) tools.a__write({ id }, { key: "write-" + id });`;
  writeFiles(t, { "scripts/main.ts": script(loop) });
  const lookUp = /holdfast\.enter.*holdfast\.find/s;
  const cuts = (async () => {
    await through.loseReply(lookUp);
    await through.nextQuery(lookUp);
    await through.loseQuery();
    await through.nextQuery(lookUp);
    await through.loseReply();
  })();
  expect((await t.send({}, undefined, "script__main")).outcome).toBe("done");
  await cuts;
  await t.workspace.close();

  const ids = Array.from({ length: 40 }, (_, at) => at + 1);
  const bob = await team.join("bob", { config: allowWrites });
  await bob.workspace.team.load({ since: 0 });
  const sent = bob.ledger.entries().filter(({ outcome }) => outcome !== "not-run");
  expect(sent.map(({ args, outcome }) => [args.id, outcome])).toEqual(ids.map((id) => [id, "done"]));
  expect(bob.arrivals().map(({ args }) => args.id)).toEqual(ids);
});

test("a second window that copies an intent whose commit is then lost leaves the team nothing to settle", async () => {
  const team = await setUp();
  const [first, second] = [await team.proxy(), await team.proxy()];
  const t = await team.join("alice", { through: first, config: allowWrites });
  const store = t.workspace.team.store()!;
  const transact = store.transact.bind(store);
  vi.spyOn(store, "transact").mockImplementationOnce((check) => transact(() => (first.silence(), check())));
  const sending = t.send({ id: 1 }, "k");
  await until(() => t.ledger.running().length === 1);

  // Its copy is held up until the first window has given that intent up and sent the write under another.
  const other = team.open({ ...t, env: { ...t.env, HOLDFAST_LEDGER: team.urlOf("alice", second) } });
  const copying = second.loseQuery(/"type":"intent"/).then(second.silence);
  const loaded = other.workspace.team.load();
  await copying;
  first.cut();
  await first.restore();
  expect((await sending).outcome).toBe("done");
  await second.restore();
  await loaded;
  await Promise.all([t.workspace.close(), other.workspace.close()]);

  const bob = await team.join("bob");
  await bob.workspace.team.load({ since: 0 });
  expect(bob.ledger.entries().map(({ outcome }) => outcome)).toEqual(["not-run", "done"]);
  expect(bob.arrivedIds()).toEqual([1]);
});
