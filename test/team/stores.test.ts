// What the gate needs of a store, asked of both.
import { describe, expect, onTestFinished, test } from "vitest";
import { FileStore, type Store } from "../../src/harness/store";
import { setUpTables } from "../../src/harness/team/tables";
import { TeamStore } from "../../src/harness/team/team-store";
import { makeFolder } from "../support/folders";
import { startTeam } from "../support/team";
import { until } from "../support/workspace";

const intent = (id: string, args = {}) => {
  const facts = { chat: "c", run: "r", call: id, tool: "a__write", args, authority: { by: "rule" } };
  return { type: "intent", id, at: Date.now(), ...facts, owner: "1", fingerprint: id };
};

const kinds = {
  async files() {
    const folder = makeFolder();
    return (take) => new FileStore(folder, { take, startOver() {} });
  },
  async PostgreSQL() {
    const team = await startTeam();
    await setUpTables(team.urlOf("owner"), ["alice"]);
    const reader = { startOver() {}, knownIds: () => [], onNews() {} };
    return (take) => new TeamStore(team.urlOf("alice"), "desk", { ...reader, take });
  },
};

describe.for(Object.keys(kinds))("a store in %s", (kind) => {
  async function openStores(count: number) {
    const open = await kinds[kind]();
    const opened = Array.from({ length: count }, () => {
      const lines: any[] = [];
      const store: Store<any> = open((line) => lines.push(line));
      onTestFinished(() => store.close());
      return { store, lines, ids: () => lines.map(({ id }) => id) };
    });
    for (const { store } of opened) await store.catchUp();
    return opened;
  }

  test("shows each check every earlier line, and gives all readers the same lines in the same order", async () => {
    const all = await openStores(4);
    const awkward = { text: "\0 \uD800 '); -- \\ $$ é 😀\r\n" };
    await Promise.all(
      all.map(async ({ store, lines }) => {
        for (let round = 0; round < 10; round++)
          await store.transact(() => [intent(`w${lines.length}`, awkward)]);
      }),
    );
    const [first] = all;
    await first!.store.transact(() => []);
    const failing = first!.store.transact(() => {
      throw new Error("No.");
    });
    await expect(failing).rejects.toThrow("No.");
    await first!.store.append({ type: "outcome", id: "w0", at: 1, outcome: "done" });

    for (const { store, lines, ids } of all) {
      await store.catchUp();
      expect(ids()).toEqual([...Array.from({ length: 40 }, (_, at) => `w${at}`), "w0"]);
      expect(lines[7].args).toEqual(awkward);
      expect(store.damaged()).toEqual([]);
    }

    first!.lines.length = 0;
    first!.store.rewind();
    await first!.store.catchUp();
    expect(first!.ids()).toContain("w39");
  });

  test("gives a turn to one at a time", async () => {
    const [a, b] = (await openStores(2)).map(({ store }) => store);
    const turn = await a!.takeTurn("guard", () => false);
    expect(await b!.takeTurn("guard", () => true)).toBeUndefined();
    expect((await b!.takeTurn("other", () => true))?.isHeld()).toBe(true);

    let waits = 0;
    const next = b!.takeTurn("guard", () => ++waits < 0);
    await until(() => waits > 1);
    expect(turn!.isHeld()).toBe(true);
    turn!.release();
    expect((await next)!.isHeld()).toBe(true);
  });
});
