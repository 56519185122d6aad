// Plumbing for both ends of a confined command's connections.
import { once } from "node:events";
import { connect, createServer, type ListenOptions, type Server, type Socket } from "node:net";
import { Transform } from "node:stream";

/** What Holdfast tells a relay. */
export interface RelayOrders {
  /** Comes back in the report, to show that these orders are in force. */
  turn: number;
  /** For each port inside the sandbox, the socket file that it leads to. */
  forward: Record<number, string>;
  /** The socket file of the proxy, if the command has hosts. */
  proxy?: string;
  /** Whether to offer the ports that the command listens on. */
  isJob: boolean;
}

export interface RelayReport {
  turn: number;
  listening: number[];
  /** The ports to forward that could not be opened. */
  failed: number[];
}

/** Where a command finds the proxy. It is above the ports that Linux hands out, and no program's usual one. */
export const proxyPort = 63_128;

export const controlSocket = (folder: string): string => `${folder}/control`;
/** Lists the secret files that the command is kept from, each as a `GuardedPath`. */
export const secretsList = (folder: string): string => `${folder}/secrets`;
/** Leads to a port that a job listens on. */
export const offeredSocket = (folder: string, port: number): string => `${folder}/in-${port}`;

export const dialFile = (path: string): Socket => connect({ path, allowHalfOpen: true });

/** A server may listen on either loopback address. Nothing is looked up, so it cannot be any other. */
export function dialLoopback(port: number): Socket {
  const addresses = [
    { address: "127.0.0.1", family: 4 },
    { address: "::1", family: 6 },
  ];
  return connect({
    host: "localhost",
    port,
    allowHalfOpen: true,
    noDelay: true,
    autoSelectFamily: true,
    lookup: (_name, _options, found) => process.nextTick(found, null, addresses),
  });
}

export interface Listener {
  /** 0 for a socket file. */
  port: number;
  /** Also ends the connections that are open. */
  close(): void;
}

export async function listen(server: Server, at: ListenOptions): Promise<Listener> {
  const open = new Set<Socket>();
  server.on("connection", (socket) => {
    open.add(socket);
    socket.on("error", () => {}).once("close", () => open.delete(socket));
  });
  await once(server.listen(at), "listening");
  const address = server.on("error", () => {}).address();
  const close = (): void => {
    server.close();
    for (const socket of open) socket.destroy();
  };
  return { port: typeof address === "object" ? (address?.port ?? 0) : 0, close };
}

interface Checks {
  /** Is given the caller's end first. */
  watch?: (near: Socket) => void;
  /** Each piece that the caller sends waits for this. Unless it gives true, the connection is cut. */
  maySend?: () => Promise<boolean>;
}

/** Joins each connection to one that `dial` makes. */
export function forward(
  at: ListenOptions,
  dial: () => Socket,
  { watch, maySend }: Checks = {},
): Promise<Listener> {
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (near) => {
    const far = dial().on("error", () => near.destroy());
    const cut = (): void => [near, far].forEach((end) => end.destroy());
    const sent = maySend ? near.pipe(heldFor(maySend)).on("error", cut) : near;
    // After an orderly close, the last bytes may still be on their way out.
    near.once("close", () => {
      if (!near.readableEnded) far.destroy();
      else if (sent.readableEnded) far.destroySoon();
      else sent.once("end", () => far.destroySoon());
    });
    watch?.(near);
    sent.pipe(far).pipe(near);
  });
  return listen(server, at);
}

function heldFor(maySend: () => Promise<boolean>): Transform {
  return new Transform({
    transform(piece: Buffer, _encoding, done) {
      maySend().then((may) => (may ? done(null, piece) : done(new Error("It may not be sent."))), done);
    },
  });
}

/** Takes the port on both loopback addresses, since `localhost` means either. Fails if one of them is in use. */
export async function forwardLoopback(
  port: number,
  dial: () => Socket,
  watch?: (near: Socket) => void,
): Promise<Listener> {
  const first = await forward({ host: "127.0.0.1", port }, dial, { watch });
  try {
    const second = await forward({ host: "::1", port: first.port }, dial, { watch });
    return { port: first.port, close: () => [first, second].forEach((each) => each.close()) };
  } catch (error) {
    // Not every system has IPv6.
    if (port === 0 || (error as NodeJS.ErrnoException).code !== "EADDRINUSE") return first;
    first.close();
    throw error;
  }
}
