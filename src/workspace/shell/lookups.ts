// Nothing sees what a command tries to reach in its empty network, and a relay would slow every command.
// But glibc first puts each name to nscd, through a socket. This listens there.
import { readFileSync, renameSync } from "node:fs";
import { createServer } from "node:net";
import { endianness, hostname } from "node:os";
import { join } from "node:path";
import { orNothing } from "../../system/files";
import { listen } from "./sockets";

export const nscdSocket = "/var/run/nscd/socket";

/** A request is three numbers (a version, its kind and a length) and a name. */
const headerBytes = 12;
const noHost = [2, 0, 0, 0, -1, -1, 0, 1];
/**
 * The reply that there is no such host, by the kind of request: gethostbyname for IPv4 and IPv6, and getaddrinfo.
 * After no reply, glibc looks for itself, and stops asking for a while.
 */
const notFound: Record<number, number[]> = { 4: noHost, 5: noHost, 14: [2, 0, 0, 0, 0, 1] };
const mostNames = 20;

/** Returns the socket, in `folder`. `onName` is called once with each name that is not the machine's own. */
export async function hearLookups(
  folder: string,
  onName: (name: string) => void,
  until: AbortSignal,
): Promise<string> {
  const heard = new Set<string>();
  const server = createServer((socket) =>
    socket.once("data", (request: Buffer) => {
      const kind = request.length > headerBytes ? request[`readInt32${endianness()}`](4) : -1;
      const name = request.toString("latin1", headerBytes, request.length - 1).toLowerCase();
      const reply = notFound[kind];
      if (!reply || !/^[\w.-]{1,253}$/.test(name) || isLocal(name)) return void socket.end();
      if (!heard.has(name) && heard.size < mostNames) {
        heard.add(name);
        onName(name);
      }
      socket.end(new Uint8Array(Int32Array.from(reply).buffer));
    }),
  );
  const [opened, path] = [join(folder, "opened"), join(folder, "lookups")];
  const listener = await listen(server, { path: opened });
  until.addEventListener("abort", () => listener.close());
  // Linux lists it under its first name. Another command that can see this folder would be ended for a new socket.
  renameSync(opened, path);
  return path;
}

/** Whether it may be found with no network. */
function isLocal(name: string): boolean {
  const listed = orNothing(() => readFileSync("/etc/hosts", "utf8")) ?? "";
  const names = `${hostname()} ${listed}`.toLowerCase().split(/[\s#]+/);
  return /(^|\.)localhost(\.localdomain)?\.?$/.test(name) || names.includes(name);
}
