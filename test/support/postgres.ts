// A real PostgreSQL on loopback, and the published MCP server DBHub in front of it.
import { createHash } from "node:crypto";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "pg";
import { onTestFinished } from "vitest";
import { cached, makeServer, run } from "../../dev/postgres.mjs";
import { discard, repository } from "./folders";

export type Postgres = Awaited<ReturnType<typeof startPostgres>>;

/** An empty server that ends with the test. `url` is its superuser's. */
export async function startPostgres(settings: string[] = []) {
  const server = await makeServer(["fsync=off", "shared_buffers=8MB", "autovacuum=off", ...settings]);
  const { url, port } = server;
  const clients: Client[] = [];
  onTestFinished(async () => {
    await Promise.all(clients.map((client) => client.end()));
    await server.stop();
    discard(server.folder);
  });

  /** A client of the `pg` package, which is closed with the server. */
  async function connect(connectionString: string = url) {
    const client = new Client({ connectionString, ssl: false }).on("error", () => {});
    await client.connect();
    clients.push(client);
    return client;
  }
  let own: Client;
  async function start() {
    await server.start();
    own = await connect();
  }
  await start();
  return {
    url,
    port,
    connect,
    /** An immediate shutdown. `start` brings it back on the same port, with all that was committed. */
    stop: server.stop,
    start,
    restart: () => server.stop().then(start),
    /** The rows of the last statement, run by the superuser. */
    query: async (sql: string, values?: unknown[]): Promise<any[]> =>
      [await own.query(sql, values)].flat().at(-1)!.rows,
    /** An entry for `workers`. Its tool `execute_sql` takes `sql`. */
    worker: async (dsn = url) => ({
      command: process.execPath,
      args: [
        join(await installDbhub(), "node_modules/@bytebase/dbhub/dist/index.js"),
        "--transport",
        "stdio",
      ],
      env: { DSN: `${dsn}?sslmode=disable` },
    }),
  };
}

/** Installed on first use, without the optional drivers of other databases. */
function installDbhub() {
  const source = join(repository, "test/support/dbhub");
  const lock = createHash("sha256").update(readFileSync(join(source, "package-lock.json")));
  return cached(`dbhub-${lock.digest("hex").slice(0, 8)}`, async (draft: string) => {
    cpSync(source, draft, { recursive: true });
    const flags = ["--omit=optional", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", draft];
    await run("npm", ["ci", ...flags], { cwd: draft });
  });
}
