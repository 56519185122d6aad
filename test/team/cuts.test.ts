// Connections that are lost at one exact moment.
import { expect, test } from "vitest";
import { startTeam } from "../support/team";
import { openWindow } from "../support/workspace";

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
