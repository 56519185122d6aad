// A real PostgreSQL on loopback, and the published MCP server DBHub in front of it.
import { execFile, spawn } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import {
  chownSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { createRequire } from "node:module";
import { createServer, type AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { onTestFinished, vi } from "vitest";
import { cache } from "../../dev/paths.mjs";
import { repository } from "./folders";

const run = promisify(execFile);

export type Postgres = Awaited<ReturnType<typeof startPostgres>>;

/** An empty server that ends with the test. `url` is its superuser's. */
export async function startPostgres() {
  const programs = findPrograms();
  const packages = await installDbhub();
  const { Client } = createRequire(join(packages, "package.json"))("pg");
  // PostgreSQL refuses to run as root.
  const account = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : undefined;
  const folder = mkdtempSync(join(tmpdir(), "holdfast-postgres-"));
  const data = join(folder, "data");
  const options = { ...account, cwd: folder, env: { LC_ALL: "C" } };
  const password = randomBytes(12).toString("hex");
  const clients: { end(): Promise<void> }[] = [];
  let stop = async () => {};
  onTestFinished(async () => {
    await Promise.all(clients.map((client) => client.end()));
    await stop();
    rmSync(folder, { recursive: true, force: true });
  });

  writeFileSync(join(folder, "password"), password);
  if (account)
    for (const each of [folder, join(folder, "password")]) chownSync(each, account.uid, account.gid);
  const flags = [
    "--username=postgres",
    "--pwfile=password",
    "--auth=password",
    "--encoding=UTF8",
    "--no-sync",
  ];
  await run(join(programs, "initdb"), [...flags, "--wal-segsize=1", data], options);

  const port = await freePort();
  const settings = ["listen_addresses=127.0.0.1", `port=${port}`, "unix_socket_directories=", "fsync=off"];
  const args = [...settings, "shared_buffers=8MB", "autovacuum=off"].flatMap((each) => ["-c", each]);
  const server = spawn(join(programs, "postgres"), ["-D", data, ...args], options);
  let log = "";
  server.stderr.on("data", (text) => (log += text));
  const ended = once(server, "exit");
  stop = async () => {
    server.kill("SIGQUIT");
    await ended;
  };
  await vi.waitUntil(() => log.includes("ready to accept") || server.exitCode !== null, {
    timeout: 60_000,
    interval: 10,
  });
  if (server.exitCode !== null) throw new Error(`PostgreSQL did not start:\n${log}`);

  const url = `postgres://postgres:${password}@127.0.0.1:${port}/postgres`;
  /** A client of the `pg` package, which is closed with the server. */
  async function connect(connectionString = url) {
    const client = new Client({ connectionString, ssl: false }).on("error", () => {});
    await client.connect();
    clients.push(client);
    return client;
  }
  const own = await connect();
  return {
    url,
    port,
    connect,
    stop,
    /** The rows of the last statement. */
    query: async (sql: string, values?: unknown[]): Promise<any[]> =>
      [await own.query(sql, values)].flat().at(-1).rows,
    /** An entry for `workers`. Its tool `execute_sql` takes `sql`. */
    worker: (dsn = url) => ({
      command: process.execPath,
      args: [join(packages, "node_modules/@bytebase/dbhub/dist/index.js"), "--transport", "stdio"],
      env: { DSN: `${dsn}?sslmode=disable` },
    }),
  };
}

/** Debian keeps the server's programs off the PATH. */
function findPrograms() {
  const debian = "/usr/lib/postgresql";
  const versions = existsSync(debian) ? readdirSync(debian).sort((a, b) => Number(b) - Number(a)) : [];
  const folders = [
    ...versions.map((each) => join(debian, each, "bin")),
    ...process.env.PATH!.split(delimiter),
  ];
  const found = folders.find((each) => ["initdb", "postgres"].every((name) => existsSync(join(each, name))));
  if (found) return found;
  throw new Error(
    'This test needs PostgreSQL\'s server. Install it with "apt-get install postgresql" or "brew install postgresql", or put initdb on the PATH.',
  );
}

async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return port;
}

/** Installed on first use, without the optional drivers of other databases, and kept in .cache. */
async function installDbhub() {
  const source = join(repository, "test/support/dbhub");
  const lock = createHash("sha256").update(readFileSync(join(source, "package-lock.json")));
  const folder = join(cache, `dbhub-${lock.digest("hex").slice(0, 8)}`);
  if (existsSync(folder)) return folder;
  mkdirSync(cache, { recursive: true });
  const draft = mkdtempSync(`${folder}-`);
  try {
    cpSync(source, draft, { recursive: true });
    const flags = ["--omit=optional", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", draft];
    await run("npm", ["ci", ...flags], { cwd: draft });
    // Another test file may have been quicker.
    if (!existsSync(folder)) renameSync(draft, folder);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return folder;
}
