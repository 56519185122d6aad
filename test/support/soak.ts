import { execFileSync } from "node:child_process";
import type { Project } from "./project";
import { until } from "./workspace";

const killsInSeries = 40;

/** Each series has its own seed and project. In a single chat, every kill would take longer than the one before. */
export function seriesOf(kills: number) {
  return Array.from({ length: Math.ceil(kills / killsInSeries) }, (_, at) => ({
    kills: Math.min(killsInSeries, kills - at * killsInSeries),
    seed: Number(process.env.SOAK_SEED ?? 41) + at,
  }));
}

export const seriesTimeout = killsInSeries * 30_000;

/** A worker may still be reading its last call, so its log is final only once it has gone. */
export function untilWorkersHaveGone({ data }: Project) {
  return until(() => !execFileSync("ps", ["-A", "-ww", "-o", "args="], { encoding: "utf8" }).includes(data));
}
