// A program of its own, for Linux. It runs in a new, empty network, and starts the sandbox there.
// The command cannot see it or its socket files: all that the command can reach is the ports that it opens.
// Its arguments are the folder of those files, how many descriptors to pass on, and the program to start.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { constants } from "node:os";
import { createInterface } from "node:readline";
import { errorMessage } from "../../core/text";
import { orNothing } from "../../system/files";
import {
  controlSocket,
  dialFile,
  dialLoopback,
  forward,
  forwardLoopback,
  offeredSocket,
  proxyPort,
  secretsList,
  type Listener,
  type RelayOrders,
  type RelayReport,
} from "./sockets";
import { isLost, type GuardedPath } from "./watch-mounts";

const countEveryMs = 100;
const lookEveryMs = 3_000;
const mostPorts = 32;

const [folder = "", descriptors = "", program = "", ...args] = process.argv.slice(2);
const control = connect(controlSocket(folder)).on("error", () => {});
const secrets = JSON.parse(readFileSync(secretsList(folder), "utf8")) as GuardedPath[];
const forwarded = new Map<number, { path: string; listener: Listener }>();
const offered = new Map<number, Listener>();
let orders: RelayOrders | undefined;
let reported = "";

/**
 * A secret file that is replaced from outside can be read until the command has been ended, so this is looked
 * for before anything that the command sends is passed on.
 */
function checkOutput(fromCommand: Socket): Socket {
  return fromCommand.on("data", () => {
    if (secrets.some(isLost)) process.exit(128 + constants.signals.SIGKILL);
  });
}

/** The command's own ports. Offering one of the relay's would lend this command's hosts to others. */
function listeningPorts(): number[] {
  const rows = networkTables("tcp").matchAll(/^ *\d+: \w+:(\w{4}) \S+ 0A /gm);
  const ports = new Set([...rows].map(([, port = ""]) => parseInt(port, 16)));
  return [...ports]
    .filter((port) => port !== proxyPort && !forwarded.has(port))
    .sort((a, b) => a - b)
    .slice(0, mostPorts);
}

async function update({ turn, forward: wanted, isJob }: RelayOrders): Promise<void> {
  for (const [port, { path, listener }] of forwarded) {
    if (wanted[port] === path) continue;
    listener.close();
    forwarded.delete(port);
  }
  const failed: number[] = [];
  for (const [name, path] of Object.entries(wanted)) {
    const port = Number(name);
    if (forwarded.has(port)) continue;
    await forwardLoopback(port, () => dialFile(path), checkOutput).then(
      (listener) => forwarded.set(port, { path, listener }),
      () => failed.push(port),
    );
  }
  const listening = isJob ? listeningPorts() : [];
  for (const [port, listener] of offered) {
    if (listening.includes(port)) continue;
    listener.close();
    offered.delete(port);
  }
  for (const port of listening.filter((each) => !offered.has(each)))
    offered.set(
      port,
      await forward({ path: offeredSocket(folder, port) }, () => checkOutput(dialLoopback(port))),
    );
  const report = JSON.stringify({ turn, listening, failed } satisfies RelayReport);
  if (report !== reported) control.write(`${(reported = report)}\n`);
}

async function start(first: RelayOrders): Promise<void> {
  const { proxy } = first;
  if (proxy) await forwardLoopback(proxyPort, () => dialFile(proxy), checkOutput);
  await update(first);
  const { ELECTRON_RUN_AS_NODE: _forRelay, ...env } = process.env;
  spawn(program, args, {
    env,
    stdio: Array.from({ length: Number(descriptors) }, (_each, descriptor) => descriptor),
  })
    .on("error", fail)
    .on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal!]));
  if (first.isJob) watchPorts(() => inTurn(() => update(orders ?? first)));
}

/** Linux walks the whole machine's connections to list ours, so that is done mainly when their number has changed. */
function watchPorts(look: () => void): void {
  let [counted, lookedAt] = ["", 0];
  setInterval(() => {
    const counts = String(networkTables("sockstat").match(/^TCP6?: inuse \d+/gm));
    if (counts === counted && Date.now() - lookedAt < lookEveryMs) return;
    [counted, lookedAt] = [counts, Date.now()];
    look();
  }, countEveryMs);
}

function networkTables(name: string): string {
  return [name, `${name}6`]
    .map((each) => orNothing(() => readFileSync(`/proc/net/${each}`, "utf8")))
    .join("\n");
}

function fail(error: unknown): never {
  process.stderr.write(`The sandbox's network failed: ${errorMessage(error)}\n`);
  process.exit(126);
}

let work = Promise.resolve();
function inTurn(step: () => Promise<void>): void {
  work = work.then(step).catch(fail);
}

control.once("close", () => orders ?? fail("Holdfast has gone."));
createInterface({ input: control })
  .on("error", () => {})
  .on("line", (line) => {
    const isFirst = !orders;
    const given = (orders = JSON.parse(line) as RelayOrders);
    inTurn(() => (isFirst ? start(given) : update(given)));
  });
