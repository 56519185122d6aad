// What a confined command can connect to: its hosts, the ports that it named, and the ports of jobs.
//
// On Linux each command has an empty network of its own, and relay.ts carries connections out of it through socket
// files. On macOS commands share the machine's network, and their profile says which of its ports they may use.
import { mkdtempSync, rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { Emitter } from "../../core/emitter";
import { isNearby, localPortOf } from "../../core/hosts";
import { oneLine } from "../../core/text";
import { newId } from "../../system/ids";
import { untilAborted } from "../../system/waiting";
import { refusedHosts } from "./network-hints";
import {
  controlSocket,
  dialFile,
  dialLoopback,
  forward,
  forwardLoopback,
  listen,
  offeredSocket,
  type Listener,
  type RelayOrders,
  type RelayReport,
} from "./sockets";

const answerMs = 2_000;
const mostNotes = 20;

export interface NetworkRequest {
  /** As `commandHost` spells them. */
  hosts: string[];
  isJob: boolean;
  reachesJobs: boolean;
  /** Is asked before each piece that the command sends to its hosts. */
  maySend?: () => Promise<boolean>;
}

/** What the sandbox needs to know. */
export type NetworkAccess =
  | { relayFolder: string; hasProxy: boolean }
  | { ports: number[]; mayListen: boolean; proxy?: { port: number; token: string } };

/** The networks of one workspace's commands. */
export class Networks {
  /** A job has opened or closed a port. */
  readonly changed = new Emitter();
  readonly #open = new Set<CommandNetwork>();
  readonly #env: NodeJS.ProcessEnv;

  constructor(env: NodeJS.ProcessEnv) {
    this.#env = env;
  }

  /** The socket file behind each port that a job listens on. */
  jobPorts(): Map<number, string> {
    return new Map([...this.#open].toReversed().flatMap((network) => network.offers()));
  }

  /** Undefined when there is nothing to reach, which spares the command a relay. */
  async open(request: NetworkRequest, hasRelay: boolean): Promise<CommandNetwork | undefined> {
    const jobs = request.reachesJobs && hasRelay ? [...this.#open].filter(({ isJob }) => isJob) : [];
    if (request.hosts.length === 0 && !request.isJob && jobs.length === 0) return undefined;
    await Promise.all(jobs.map((job) => job.refresh()));
    const network: CommandNetwork = new CommandNetwork(request, {
      jobPorts: () => this.jobPorts(),
      portsChanged: () => this.#announce(),
      closed: () => this.#open.delete(network),
    });
    try {
      await network.open(this.#env, hasRelay);
    } catch (error) {
      network.close();
      throw error;
    }
    this.#open.add(network);
    return network;
  }

  #announce(): void {
    for (const network of this.#open) void network.refresh();
    this.changed.fire();
  }
}

interface OtherNetworks {
  jobPorts(): Map<number, string>;
  portsChanged(): void;
  closed(): void;
}

export class CommandNetwork {
  readonly isJob: boolean;
  access: NetworkAccess = { ports: [], mayListen: false };
  readonly #request: NetworkRequest;
  readonly #others: OtherNetworks;
  readonly #listeners: Listener[] = [];
  /** By the job's port, the one that stands for it on the user's machine. */
  readonly #published = new Map<number, Listener>();
  readonly #unnamed = new Set<string>();
  readonly #faults = new Set<string>();
  readonly #reported = new Emitter<number>();
  readonly #orders: RelayOrders;
  #folder?: string;
  #control?: Socket;
  #isClosed = false;

  constructor(request: NetworkRequest, others: OtherNetworks) {
    this.isJob = request.isJob;
    this.#request = request;
    this.#others = others;
    this.#orders = { turn: 0, forward: {}, isJob: request.isJob };
  }

  async open(env: NodeJS.ProcessEnv, hasRelay: boolean): Promise<void> {
    const { hosts, isJob, maySend } = this.#request;
    const ports = hosts.flatMap((host) => localPortOf(host) ?? []);
    const token = hasRelay ? undefined : newId();
    const refused = (host: string, why?: string): void =>
      why ? this.#note(this.#faults, `${host} was not reached: ${why}.`) : this.#note(this.#unnamed, host);
    const proxy =
      hosts.length > 0
        ? (await import("./host-proxy")).createProxy({ hosts, env, token, refused })
        : undefined;
    const kept = async (opening: Promise<Listener>): Promise<Listener> => {
      const listener = await opening;
      this.#listeners.push(listener);
      return listener;
    };
    if (token) {
      const at = { host: "127.0.0.1", port: 0 };
      const inner = proxy && (await kept(listen(proxy, at)));
      const listener =
        inner && maySend ? await kept(forward(at, () => dialLoopback(inner.port), { maySend })) : inner;
      this.access = { ports, mayListen: isJob, proxy: listener && { port: listener.port, token } };
      return;
    }
    // Every sandbox has a /dev of its own, so no setting can show these sockets to a command.
    const folder = (this.#folder = mkdtempSync("/dev/shm/holdfast-network-"));
    this.access = { relayFolder: folder, hasProxy: proxy !== undefined };
    if (proxy) {
      const [inner, checked] = [`${folder}/proxy`, `${folder}/checked`];
      await kept(listen(proxy, { path: inner }));
      if (maySend) await kept(forward({ path: checked }, () => dialFile(inner), { maySend }));
      this.#orders.proxy = maySend ? checked : inner;
    }
    for (const port of ports) {
      const path = (this.#orders.forward[port] = `${folder}/out-${port}`);
      const dial = (): Socket =>
        dialLoopback(port).once("error", (error) => {
          if (error instanceof AggregateError) refused(`localhost:${port}`, "nothing listens there");
        });
      await kept(forward({ path }, dial, { maySend }));
    }
    const control = createServer((socket) => (this.#control ? socket.destroy() : this.#attend(socket)));
    await kept(listen(control, { path: controlSocket(folder) }));
  }

  offers(): [port: number, socket: string][] {
    return [...this.#published.keys()].map((port) => [port, offeredSocket(this.#folder!, port)]);
  }

  /** The ports that a job listens on. `outside` differs if the user's machine already has that one in use. */
  ports(): { inside: number; outside: number }[] {
    return [...this.#published].map(([inside, { port }]) => ({ inside, outside: port }));
  }

  /** The ports that `hosts` names. Inside the sandbox the relay has them, so the command cannot listen there. */
  forwardedPorts(): string[] {
    return Object.keys(this.#orders.forward);
  }

  /** For the result: the connections that were refused. */
  notes(): string[] {
    const hosts = [...this.#unnamed].map((host) => (isNearby(host) ? host : host.replace(/:(80|443)$/, "")));
    return [...(hosts.length > 0 ? [refusedHosts(hosts)] : []), ...this.#faults];
  }

  /** Gives the relay the jobs' ports, and waits to hear of its own. */
  async refresh(): Promise<void> {
    if (!this.#control?.writable) return;
    const turn = ++this.#orders.turn;
    const ofJobs = this.#request.reachesJobs ? [...this.#others.jobPorts()] : [];
    const ofOthers = Object.fromEntries(ofJobs.filter(([port]) => !this.#published.has(port)));
    const orders: RelayOrders = { ...this.#orders, forward: { ...ofOthers, ...this.#orders.forward } };
    this.#control.write(`${JSON.stringify(orders)}\n`);
    let stopWaiting = (): void => {};
    const answered = new Promise<void>((resolve) => {
      stopWaiting = this.#reported.on((reached) => reached >= turn && resolve());
    });
    await untilAborted(answered, AbortSignal.timeout(answerMs));
    stopWaiting();
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    for (const listener of [...this.#listeners, ...this.#published.values()]) listener.close();
    this.#published.clear();
    if (this.#folder) rmSync(this.#folder, { recursive: true, force: true });
    this.#reported.fire(Infinity);
    this.#others.closed();
    if (this.isJob) this.#others.portsChanged();
  }

  #attend(control: Socket): void {
    this.#control = control;
    let work = Promise.resolve();
    createInterface({ input: control })
      .on("error", () => {})
      .on("line", (line) => {
        work = work.then(() => this.#take(JSON.parse(line) as RelayReport)).catch(() => {});
      });
    void this.refresh();
  }

  async #take({ turn, listening, failed }: RelayReport): Promise<void> {
    for (const port of failed.filter((each) => each in this.#orders.forward))
      this.#note(
        this.#faults,
        `localhost:${port} cannot be forwarded. A port below 1024 may need "full" access.`,
      );
    const gone = [...this.#published.keys()].filter((port) => !listening.includes(port));
    const added = listening.filter((port) => !this.#published.has(port));
    for (const port of gone) {
      this.#published.get(port)?.close();
      this.#published.delete(port);
    }
    for (const port of added) {
      const publish = (at: number): Promise<Listener> =>
        forwardLoopback(at, () => dialFile(offeredSocket(this.#folder!, port)));
      const listener = await publish(port).catch(() => publish(0));
      if (this.#isClosed) return listener.close();
      this.#published.set(port, listener);
    }
    if (gone.length + added.length > 0) this.#others.portsChanged();
    this.#reported.fire(turn);
  }

  #note(notes: Set<string>, text: string): void {
    if (notes.size < mostNotes) notes.add(oneLine(text, 300));
  }
}
