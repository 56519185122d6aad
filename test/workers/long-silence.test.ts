// Apart from http.test.ts, since it changes the clocks of its process.
import { createRequire } from "node:module";
import { expect, it, onTestFinished, vi } from "vitest";
import { answerTo, eventStream, startRemote } from "../fixtures/remote-worker";
import { openBridge, spec } from "./support";

it("waits through 14 silent minutes, before the headers and after them", async () => {
  const remote = await startRemote();
  onTestFinished(() => remote.close());
  const { call } = await openBridge([spec("w", { url: remote.url }, { timeoutSeconds: 900 })]);
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"], shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  remote.onCall = ({ response }) => response.setHeaders(new Headers(eventStream));
  const result = call("w__write");
  await expect.poll(() => remote.arrivals(), { timeout: 20_000 }).toHaveLength(1);
  const { response, message } = remote.arrivals()[0]!;
  // The HTTP client keeps a clock of its own.
  const { tick } = createRequire(import.meta.url)("undici/lib/util/timers.js");
  for (let minute = 0; minute < 14; minute++) {
    if (minute === 7) response.flushHeaders();
    tick(60_000);
    await vi.advanceTimersByTimeAsync(60_000);
  }
  response.end(`data: ${answerTo(message)}\n\n`);
  expect((await result).outcome).toBe("done");
});
