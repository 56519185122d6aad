// A team's holds in the editor, with a real PostgreSQL.
import { expect, test } from "vitest";
import { openChatWindow } from "../support/chat-page";
import { call } from "../support/model-server";
import { startTeam } from "../support/team";
import { openWindow, until } from "../support/workspace";

test("another machine's call can only be approved or declined, and an outage is never taken for an empty list", async () => {
  const team = await startTeam();
  await team.init();
  const proxy = await team.proxy();
  const t = await openChatWindow(await team.clone("bob", { through: proxy }), { accept: true });
  const job = openWindow(await team.clone("ci", { workers: ["a"] }), { askedFrom: "command line" });
  // What a teammate's own window asks is listed, after the review that was announced, and raises no notification.
  const alice = openWindow(await team.clone("alice", { workers: ["a"] }));
  void alice.call("a__purge", { id: 0 });
  await expect.poll(t.statusBar).toEqual([expect.stringContaining("1 call held")]);
  const sending = job.call("a__write", { id: 1 });
  const toast = await t.notification("from ci on");
  expect(toast.buttons).toEqual(["Review"]);
  toast.press("Review");
  await t.heldCard.first().getByText("Asked by ci on").waitFor();
  await alice.answer({ kind: "decline" });
  await expect.poll(() => t.heldCard.count()).toBe(1);
  expect(t.notifications().filter((message) => message.includes("alice"))).toEqual([]);
  await t.heldCard.getByText(/The asker's worker a is .*counting-worker/).waitFor();
  expect(await t.heldCard.getByRole("button").allTextContents()).toEqual(["Approve", "Decline", "Show JSON"]);
  await t.photograph("team-remote");
  void proxy.loseQuery(/"approved"/).then(proxy.refuse);
  await t.button("Approve").click();
  await t.notification("Your answer may not have been stored");
  await proxy.restore();
  await expect.poll(t.statusBar).toEqual([expect.stringContaining("1 call held")]);
  await t.button("Approve").click();
  await t.notification("Approved for ci to send");
  expect([(await sending).outcome, t.arrivedIds()]).toEqual(["done", [1]]);

  const nothingWaits = t.page.getByText("No call is waiting");
  await nothingWaits.waitFor();
  proxy.refuse();
  await t.page.getByText("may be missing here").waitFor();
  expect([await nothingWaits.count(), t.statusBar()]).toEqual([0, [expect.stringContaining("unreachable")]]);
  await proxy.restore();
  await nothingWaits.waitFor();
  expect(t.statusBar()).toEqual([]);

  proxy.silence();
  await t.reload();
  await t.command("holdfast.reviewHolds");
  await t.page.getByText("Connecting to the team's ledger").waitFor();
  expect(await nothingWaits.count()).toBe(0);
  await proxy.restore();
  await nothingWaits.waitFor();

  t.configure({ ledger: { url: "${env:HOLDFAST_LEDGER}", project: "other" } });
  await expect.poll(t.statusBar).toEqual([expect.stringContaining("Team ledger awaits acceptance")]);
});

test("Approve passes over the rows that need a second person, who is not this one", async () => {
  const team = await startTeam();
  await team.init();
  const rules = [{ tool: "a__purge", then: "ask", secondPerson: true }];
  const t = await openChatWindow(await team.clone("alice", { workers: ["a"], config: { rules } }), {
    accept: true,
  });
  t.model.reply([call("a__write", { id: 1 }), call("a__purge", { id: 2 })], "Both.");
  await t.say("Go");
  await t.page.getByText("Approving leaves 1 row waiting").waitFor();
  await t.photograph("team-mixed");
  await t.button("Open in a tab").click();
  const totals = (await t.editorTab()).page.getByRole("list", { name: "Totals" });
  await expect.poll(() => totals.textContent()).toMatch(/^To be sent 1 row(?!s)/);
  await t.button("Approve 1").click();
  await t.heldCard
    .getByText(/second person/)
    .first()
    .waitFor();
  expect(await t.button("Approve").isDisabled()).toBe(true);
  expect(t.notifications().filter((message) => message.includes("a__purge"))).toEqual([]);

  const { holds, team: shared } = openWindow(await team.clone("bob")).workspace;
  await shared.load();
  const hold = await until(() => holds.all().find(({ tool }) => tool === "a__purge"));
  holds.answer(hold.id, { kind: "approve" });
  await t.answered("Both.");
  expect(t.arrivedIds()).toEqual([1, 2]);
});
