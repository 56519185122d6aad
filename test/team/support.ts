import { callsOf } from "../../src/core/view";
import { startTeam, type CloneOptions } from "../support/team";
import { openWindow, until } from "../support/workspace";

export async function setUp() {
  const team = await startTeam();
  await team.init();
  function open(project) {
    const t = openWindow(project);
    /** In a chat of its own, so that nothing but the ledger connects it with an earlier call. */
    const send = async (args: object, key?: string, tool = "a__write") =>
      callsOf(await t.workspace.call(t.workspace.chats.create(), tool, { ...args }, key))[0]!.result!;
    const seen = async (count = 1) => {
      await until(() => t.approvals.all().length === count);
      return t.approvals.all();
    };
    return { ...t, send, seen };
  }
  const join = async (login: string, options: CloneOptions = {}) =>
    open(await team.clone(login, { workers: ["a"], ...options }));
  const stored = async () => JSON.stringify(await team.query("select * from holdfast.lines"));
  const outcomes = (count: number) =>
    until(
      async () => (await team.query("select from holdfast.lines where type = 'outcome'")).length >= count,
    );
  return { ...team, open, join, stored, outcomes };
}
