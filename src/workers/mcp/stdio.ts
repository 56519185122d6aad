import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { JSONRPCMessage, Transport } from "@modelcontextprotocol/client";
import { digest } from "../../system/ids";
import { readLines } from "../../system/lines";
import { describeExit, type Supervised } from "../../system/process";
import { untilAborted } from "../../system/waiting";
import type { WorkerProcess } from "../connection";
import { maxMessageBytes, tokenOf, tooLarge, type Link, type LinkHost } from "./link";
import { readMessage, readTrailingAnswer } from "./messages";

const maxLogLineBytes = 64 * 1024;
/** A grandchild can hold the pipes open after the worker has gone. */
const lastOutputMs = 500;
const exitPatienceMs = 2000;
/** An answer at the end of other output may be only a logged copy. The real one, on its own line, gets this long to come. */
const cleanAnswerMs = 250;

/** The SDK's own stdio transport leaves grandchildren behind and copies its buffer for every chunk. */
export function stdioLink(process: WorkerProcess, host: LinkHost): Link {
  let child: Supervised | undefined;
  /** Holdfast's answers to the worker's own requests, which must not be taken for the worker's answers if it logs them. */
  const replies = new Set<string>();
  let transport: Transport | undefined;
  const start = async (): Promise<void> => {
    if (child) return;
    child = await process.started;
    listen(child, host, replies, (message) => transport?.onmessage?.(message));
  };
  const send = async (message: JSONRPCMessage): Promise<void> => {
    if (!child?.stdin.writable) throw new Error("Its process no longer reads its input.");
    const line = `${JSON.stringify(message)}\n`;
    const flight = host.flights.get(tokenOf(message));
    if (flight) flight.sent = true;
    if (!("method" in message)) replies.add(digest(readMessage(line)));
    child.stdin.write(line);
  };
  const close = async (): Promise<void> => transport?.onclose?.();
  return {
    newTransport: () => (transport = { start, send, close }),
    async release() {
      await process.release();
      await close();
    },
  };
}

function listen(
  { stdout, stderr, exited }: Supervised,
  host: LinkHost,
  replies: Set<string>,
  deliver: (message: JSONRPCMessage) => void,
): void {
  let lastLines: string[] = [];
  let lateAnswer = Promise.resolve();
  const onOutput = (line: string): void => {
    const message = readMessage(line.trimStart());
    if (message) return deliver(message);
    host.log(line);
    const answer = readTrailingAnswer(line);
    if (!answer || (replies.size > 0 && replies.has(digest(answer)))) return;
    lateAnswer = sleep(cleanAnswerMs).then(() => deliver(answer));
  };
  const onDiagnostic = (line: string): void => {
    lastLines = [...lastLines.slice(-19), line];
    host.log(line);
  };
  readLines(stdout, maxMessageBytes, onOutput, () => host.onBroken(new Error(tooLarge)));
  readLines(stderr, maxLogLineBytes, onDiagnostic, () => host.log("(A very long line was left out.)"));
  for (const stream of [stdout, stderr]) stream.removeAllListeners("readable");
  stdout.once("close", () => {
    // An exit usually follows, and gives the better reason.
    setTimeout(() => host.onBroken(new Error("Its process closed its output.")), exitPatienceMs).unref();
  });
  const drained = Promise.allSettled([finished(stdout), finished(stderr)]);
  void exited.then(async (exit) => {
    await untilAborted(drained, AbortSignal.timeout(lastOutputMs));
    await lateAnswer;
    // The SDK hands an answer on asynchronously, and the last one must count before the exit does.
    await sleep(0);
    const telling = lastLines.findLast((line) => /error\b.*:/i.test(line)) ?? lastLines.at(-1);
    host.onBroken(
      new Error(`Its process ${describeExit(exit)}.${telling ? ` It said: ${telling.trim()}` : ""}`),
    );
  });
}
