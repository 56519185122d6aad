// Kills `holdfast serve`, its client and `holdfast review` at random moments. `npm run soak` does it at length.
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { orNothing } from "../../src/system/files";
import { holdfastOnTerminal } from "../support/cli";
import { makeProject, type Project } from "../support/project";
import { connect, eras } from "../support/served";
import { seriesOf, seriesTimeout, untilWorkersHaveGone } from "../support/soak";
import { openWindow, until } from "../support/workspace";

const victims = ["client", "serve", "review"] as const;
const isRefused = (id: number) => id % 5 === 0;

/** `holdfast review` with a person at it, who says yes except to every fifth write and to one that has been sent. */
function startReview(p: Project, approved: Set<number>, onStep: (step: string) => void) {
  const review = holdfastOnTerminal(p, "review");
  review.child.stdin.on("error", () => {});
  let read = 0;
  review.child.stdout.on("data", () => {
    const shown = review.output.stdout.slice(read);
    if (!/(decline|May repeat)[^]*> /.test(shown)) return;
    read += shown.length;
    onStep("asked");
    const rows = shown.split(/^ +\d+\. a__write /m).slice(1);
    const refused = rows.flatMap((row, at) => {
      const id = Number(/"id":(\d+)/.exec(row)![1]);
      if (isRefused(id) || row.includes("This exact call")) return at + 1;
      approved.add(id);
      return [];
    });
    const answer = refused.length === 0 ? "y" : rows.length === 1 ? "n" : `x ${refused.join(" ")}`;
    review.child.stdin.write(`${answer}\n`);
    onStep("answered");
  });
  return review;
}

test.each(seriesOf(Number(process.env.SOAK_SERVED_KILLS ?? victims.length)))(
  "$kills kills of a client, its server or a review send no write twice, and none without a yes (seed $seed)",
  { timeout: seriesTimeout },
  async ({ kills, seed }) => {
    const p = await makeProject({ workers: ["a"] });
    const { approvals: holds, ledger } = openWindow(p, { acceptOnce: false });
    const approved = new Set<number>();
    /** What the agent has had no last word on, and asks for again and again: one write, or a script of three. */
    const owed = new Set<number[]>();
    const args = (id: number) => ({ id, delayMs: 40 });
    const script = (ids: number[]) => `import { asyncTools } from "holdfast";
      export const run = () => Promise.allSettled(${JSON.stringify(ids.map(args))}.map((each) => asyncTools.a__write(each)));`;
    let settled = 0;

    async function play(round: number, kill?: { step: string; delayMs: number; wait: string }) {
      const client = await connect(p, { era: eras[round % 2], flags: ["--wait", kill?.wait ?? "5"] });
      const steps = new Set<string>();
      const arrivals = p.arrivals().length;
      let review: ReturnType<typeof startReview> | undefined;
      let isOver = false;
      const reviewing = (async () => {
        while (await until(() => isOver || holds.all().length > 0).then(() => !isOver))
          await (review = startReview(p, approved, (step) => steps.add(step)));
      })();
      const asking = [...owed].map(async (ids) => {
        while (owed.has(ids) && !isOver) {
          const { text } = await (ids.length > 1
            ? client.call("run_code", { code: script(ids) })
            : client.call("a__write", args(ids[0]!)));
          if (text.includes("Ask again")) await sleep(100);
          else owed.delete(ids);
        }
      });
      const asked = kill ? Promise.allSettled(asking) : Promise.all(asking);
      const killReview = () => {
        // The review is the child of the program that gives it a terminal.
        const processes = execFileSync("ps", ["-A", "-o", "pid=", "-o", "ppid="], { encoding: "utf8" });
        const pid =
          review?.child.exitCode === null &&
          new RegExp(`(\\d+) +${review.child.pid}$`, "m").exec(processes)?.[1];
        if (pid) orNothing(() => process.kill(Number(pid), "SIGKILL"));
      };
      if (kill) {
        await until(() => (kill.step === "sent" ? p.arrivals().length > arrivals : steps.has(kill.step)));
        await sleep(kill.delayMs);
        const victim = victims[round % victims.length];
        if (victim === "serve") client.process.kill("SIGKILL");
        if (victim === "review") killReview();
        if (victim !== "review") await client.leave();
        // Another review takes over from one that was killed, and one goes on while nobody is asking.
        await (victim === "review" ? asked : sleep(kill.delayMs));
      } else await asked;
      isOver = true;
      // Its terminal closes. A typed Ctrl-C could fall between two prompts, and be lost.
      review?.child.kill();
      await Promise.all([client.leave(), asked, reviewing]);
      await untilWorkersHaveGone(p);

      const arrived = new Set(p.arrivals().map(({ key }) => key));
      ledger.refresh();
      // Only a server that is killed leaves a write in doubt.
      if (!kill || victims[round % victims.length] !== "serve") expect(ledger.unsettled()).toEqual([]);
      for (const { id } of ledger.unsettled()) {
        await ledger.settle(id, arrived.has(id) ? "done" : "not-run");
        settled += 1;
      }
    }

    const moment = fc.record({
      step: fc.constantFrom("asked", "answered", "sent"),
      delayMs: fc.nat(60),
      wait: fc.constantFrom("0", "0.3", "5"),
    });
    for (const [round, kill] of fc.sample(fc.noBias(moment), { seed, numRuns: kills }).entries()) {
      const first = round * 5 + 1;
      for (const ids of [[first], [first + 1], [first + 2, first + 3, first + 4]]) owed.add(ids);
      await play(round, kill);
    }
    await play(kills);

    const ids = p.arrivedIds().sort((a, b) => a - b);
    expect(ids).toEqual(Array.from({ length: kills * 5 }, (_, at) => at + 1).filter((id) => !isRefused(id)));
    const sent = ledger.entries().filter(({ outcome }) => outcome !== "not-run");
    expect(sent.map(({ id }) => id).sort()).toEqual(
      p
        .arrivals()
        .map(({ key }) => String(key))
        .sort(),
    );
    expect(new Set(sent.map(({ hold }) => hold ?? "unapproved")).size).toBe(ids.length);
    expect(
      sent.filter(({ args, authority }) => !approved.has(args.id as number) || authority.by !== "person"),
    ).toEqual([]);
    console.log(
      `${kills} kills, ${ids.length} served writes, ${settled} unknown outcomes settled, no duplicate.`,
    );
  },
);
