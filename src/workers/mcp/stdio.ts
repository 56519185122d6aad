import { finished } from "node:stream/promises";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import type { JSONRPCMessage } from "@modelcontextprotocol/sdk/types.js";
import { describeExit, startProcess, type Command, type Supervised } from "../../system/process";
import { untilAborted } from "../../system/waiting";
import { resolveCommand } from "../environment";
import { readLines } from "./lines";
import { maxMessageBytes, tokenOf, tooLarge, type Link, type LinkHost } from "./link";
import { readMessage } from "./messages";

const maxLogLineBytes = 64 * 1024;
/** A grandchild can hold the pipes open after the worker has gone. */
const lastOutputMs = 500;
const exitPatienceMs = 2000;

/** The SDK's own stdio transport leaves grandchildren behind and copies its buffer for every chunk. */
export function stdioLink(command: Command, host: LinkHost): Link {
  let starting: Promise<Supervised> | undefined;
  let child: Supervised | undefined;
  let isReleased = false;
  const transport: Transport = {
    async start() {
      const resolved = await resolveCommand(command, host.env);
      if (isReleased) throw new Error("The worker was closed before it started.");
      starting = startProcess(resolved);
      child = await starting;
      listen(child, host, (message) => transport.onmessage?.(message));
    },
    async send(message) {
      if (!child?.stdin.writable) throw new Error("Its process no longer reads its input.");
      const line = `${JSON.stringify(message)}\n`;
      const flight = host.flights.get(tokenOf(message));
      if (flight) flight.sent = true;
      child.stdin.write(line);
    },
    close: async () => transport.onclose?.(),
  };
  return {
    transport,
    async release() {
      isReleased = true;
      const started = await starting?.catch(() => undefined);
      await started?.stop();
      for (const stream of [started?.stdin, started?.stdout, started?.stderr]) stream?.destroy();
    },
  };
}

function listen(
  { stdout, stderr, exited }: Supervised,
  host: LinkHost,
  deliver: (message: JSONRPCMessage) => void,
): void {
  let lastLines: string[] = [];
  const onOutput = (line: string): void => {
    const message = readMessage(line.trimStart());
    if (message) deliver(message);
    else host.log(line);
  };
  const onDiagnostic = (line: string): void => {
    lastLines = [...lastLines.slice(-19), line];
    host.log(line);
  };
  readLines(stdout, maxMessageBytes, onOutput, () => host.onBroken(new Error(tooLarge)));
  readLines(stderr, maxLogLineBytes, onDiagnostic, () => host.log("(A very long line was left out.)"));
  stdout.once("close", () => {
    // An exit usually follows, and gives the better reason.
    setTimeout(() => host.onBroken(new Error("Its process closed its output.")), exitPatienceMs).unref();
  });
  const drained = Promise.allSettled([finished(stdout), finished(stderr)]);
  void exited.then(async (exit) => {
    await untilAborted(drained, AbortSignal.timeout(lastOutputMs));
    const telling = lastLines.findLast((line) => /error\b.*:/i.test(line)) ?? lastLines.at(-1);
    host.onBroken(
      new Error(`Its process ${describeExit(exit)}.${telling ? ` It said: ${telling.trim()}` : ""}`),
    );
  });
}
