// A bad network on loopback, between PostgreSQL's clients and its server. It reads queries, so it carries no TLS.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { freePort } from "./postgres.mjs";

/** `delayMs` is added to each round trip. */
export async function startProxy(serverPort, { delayMs = 0 } = {}) {
  const port = await freePort();
  const sockets = new Set();
  const traps = [];
  /** While the network is silent, what waits to be passed on. */
  let backlog;
  const pass = (step) => (backlog ? backlog.push(step) : step());

  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ port: serverPort, host: "127.0.0.1", noDelay: true });
    const drop = () => [client, server].forEach((each) => each.destroy());
    const reply = (step) => (delayMs ? setTimeout(pass, delayMs, step) : pass(step));
    let losing;
    for (const socket of [client, server])
      sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket)));
    client.on("close", () => pass(() => server.end()));
    server.on("close", () => reply(() => client.end()));

    readMessages(client, (message) => {
      const text = message[0] === "Q".charCodeAt(0) ? message.toString("utf8", 5, message.length - 1) : "";
      const index = text ? traps.findIndex(({ pattern }) => pattern.test(text)) : -1;
      const [trap] = index < 0 ? [] : traps.splice(index, 1);
      if (trap?.loses === "reply") losing = () => trap.resolve(text);
      else trap?.resolve(text);
      if (trap?.loses === "query") drop();
      else pass(() => server.write(message));
    });
    server.on("data", (data) => {
      if (!losing) return reply(() => client.write(data));
      // Only "ready for query" shows that the server has done it all.
      if (!data.includes("Z\0\0\0\u0005")) return undefined;
      drop();
      return losing();
    });
  });
  const listen = () => once(listener.listen(port, "127.0.0.1"), "listening");
  await listen();

  const trap = (pattern, loses) => new Promise((resolve) => traps.push({ pattern, loses, resolve }));
  const cut = () => [...sockets].map((each) => each.destroy()).length / 2;
  function refuse() {
    listener.close();
    cut();
  }
  return {
    port,
    /** Ends every open connection, and gives their number. New ones are taken. */
    cut,
    /** Ends every connection and stops listening, until `restore`. */
    refuse,
    /** Passes nothing either way, not even a close. After `restore` it all arrives late. */
    silence: () => void (backlog ??= []),
    async restore() {
      const late = backlog ?? [];
      backlog = undefined;
      for (const step of late) step();
      if (!listener.listening) await listen();
    },
    /** The server runs the next simple query that matches, and the client sees only a cut. Gives its text. */
    loseReply: (pattern = /commit;?\s*$/i) => trap(pattern, "reply"),
    /** The connection is cut before the server has that query. */
    loseQuery: (pattern = /commit;?\s*$/i) => trap(pattern, "query"),
    /** Resolves when that query passes, before its reply can. */
    nextQuery: (pattern = /./) => trap(pattern),
    /** Forgets the queries that those three still wait for. */
    disarm: () => void traps.splice(0),
    close: refuse,
  };
}

/** Each message is a type byte and a length, except that the first has no type. */
function readMessages(socket, take) {
  let rest = Buffer.alloc(0);
  let offset = 0;
  socket.on("data", (data) => {
    rest = Buffer.concat([rest, data]);
    while (rest.length >= offset + 4 && rest.length >= offset + rest.readUInt32BE(offset)) {
      const message = rest.subarray(0, offset + rest.readUInt32BE(offset));
      rest = rest.subarray(message.length);
      // A request for TLS is eight bytes long, and comes before the first message.
      if (message.length > 8) offset = 1;
      take(message);
    }
  });
}
