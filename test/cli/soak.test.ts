// Kills the real command line at random moments of a run of writes. `npm run soak` does it at length.
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { holdfast } from "../support/cli";
import { call, type ModelRequest } from "../support/model-server";
import { makeProject } from "../support/project";
import { seriesOf, seriesTimeout, untilWorkersHaveGone } from "../support/soak";
import { openWindow, until } from "../support/workspace";

const allowed = ["--trust", "--approve", "*"];
/** Random moments could all fall between writes, so the first kill waits for this one, which lasts until after it. */
const slowWrite = 6;
const argsOf = (id: number) => ({ id, delayMs: id % 5, ...(id === slowWrite && { until: "killed" }) });

/** The writes that the model has not seen succeed. It ignores every warning, and simply asks for them again. */
function stillOwed({ messages }: ModelRequest) {
  const blocks: any[] = messages.flatMap(({ content }) => content as any);
  const ids = new Map(
    blocks.filter(({ type }) => type === "tool_use").map(({ id, input }) => [id, input.id as number]),
  );
  const succeeded = blocks.filter(
    (block) =>
      block.type === "tool_result" && (!block.is_error || JSON.stringify(block).includes("already run")),
  );
  const done = new Set(succeeded.map(({ tool_use_id }) => ids.get(tool_use_id)));
  return {
    owed: [...new Set(ids.values())].filter((id) => !done.has(id)),
    next: Math.max(0, ...ids.values()) + 1,
  };
}

test.each(seriesOf(Number(process.env.SOAK_KILLS ?? 8)))(
  "$kills kills send no write twice, and none that the ledger lacks (seed $seed)",
  { timeout: seriesTimeout },
  async ({ kills, seed }) => {
    const p = await makeProject({ workers: ["a", "b"], config: { maxSteps: 100_000, maxCostUsd: 100_000 } });
    let [requests, isLastRound, settled] = [0, false, 0];
    let onRequest = () => {};
    /** The writes that reached a worker, and whose outcome a kill left unknown. */
    const killedInFlight: number[] = [];
    const play = (request: ModelRequest) => {
      onRequest();
      requests += 1;
      p.model.requests.length = 0;
      p.model.reply(play);
      const { owed, next } = stillOwed(request);
      const ids = owed.length > 0 || isLastRound ? owed : [next, next + 1, next + 2, next + 3];
      return ids.length > 0 ? ids.map((id) => call(`${id % 2 ? "a" : "b"}__write`, argsOf(id))) : "Done.";
    };
    p.model.reply(play);
    const { ledger } = openWindow(p, { acceptOnce: false });

    /** Once a write is settled as done, the model's next call of its tool needs a person. This one declines true repeats. */
    async function attend(doubted: Set<string>) {
      const { workspace, chat, approvals } = openWindow(p, { approve: ["*"] });
      approvals.changed.on(() => {
        for (const { id, tool, repeats } of approvals.pending()) {
          const isRepeat = repeats.some(({ sameArgs }) => sameArgs);
          if (!isRepeat) doubted.delete(tool);
          approvals.answer(id, isRepeat ? { kind: "decline", reason: "already run" } : { kind: "approve" });
        }
      });
      onRequest = () => doubted.size === 0 && chat.stop();
      expect((await workspace.resume(chat)).ending).toEqual({ status: "stopped" });
      onRequest = () => {};
      await workspace.close();
    }

    // A moment is counted in writes, so that on a slow or busy machine the kills still fall among them.
    const moment = fc.record({
      isWhileStarting: fc.nat(4).map((n) => n === 0),
      afterWrites: fc.nat(6),
      delayMs: fc.nat(30),
    });
    const moments = fc.sample(fc.noBias(moment), { seed, numRuns: kills });
    for (const [round, { isWhileStarting, afterWrites, delayMs }] of moments.entries()) {
      const [asked, sent] = [requests, p.arrivals().length];
      const running = holdfast(p, "run", round === 0 ? "Write" : "--continue", ...allowed);
      const isEarly = isWhileStarting && round > 0;
      if (round === 0) await until(() => p.arrivedIds().includes(slowWrite));
      else if (!isEarly) await until(() => requests > asked && p.arrivals().length >= sent + afterWrites);
      await sleep(isEarly ? delayMs * 12 : delayMs);
      running.child.kill("SIGKILL");
      expect(await running).toMatchObject({ status: null });
      await untilWorkersHaveGone(p);
      p.release("killed");

      const arrived = new Set(p.arrivals().map(({ key }) => key));
      const doubted = new Set<string>();
      ledger.refresh();
      for (const { id, tool, args } of ledger.unsettled()) {
        await ledger.settle(id, arrived.has(id) ? "done" : "not-run");
        settled += 1;
        if (!arrived.has(id)) continue;
        doubted.add(tool);
        killedInFlight.push(args.id as number);
      }
      if (doubted.size > 0) await attend(doubted);
    }
    expect(killedInFlight).toContain(slowWrite);
    isLastRound = true;
    expect((await holdfast(p, "run", "--continue", ...allowed)).stdout).toBe("Done.\n");

    const ids = p.arrivedIds().sort((a, b) => a - b);
    expect(ids).toEqual(ids.map((_, index) => index + 1));
    const listed = (await holdfast(p, "ledger", "--json")).lines();
    const done = listed.filter(({ outcome }) => outcome !== "not-run");
    expect(done.map(({ id, outcome }) => `${id} ${outcome}`).sort()).toEqual(
      p
        .arrivals()
        .map(({ key }) => `${key} done`)
        .sort(),
    );
    console.log(
      `${kills} kills, ${ids.length} writes, ${killedInFlight.length} killed in flight, ${settled} unknown outcomes settled, no duplicate.`,
    );
  },
);
