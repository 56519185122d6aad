// A real PostgreSQL on loopback, for tests and benchmarks.
import { execFile, spawn } from "node:child_process";
import { createHash, randomBytes, randomInt } from "node:crypto";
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
  statSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { cache } from "./paths.mjs";
import { SetupError } from "./programs.mjs";

export const run = promisify(execFile);
// PostgreSQL refuses to run as root.
const account = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : undefined;

/** An empty server, not yet started, with its files in `folder`. The caller stops it and removes that. */
export async function makeServer(settings = []) {
  const programs = findPrograms();
  const template = await emptyData(programs);
  const folder = mkdtempSync(join(tmpdir(), "holdfast-postgres-"));
  cpSync(template, folder, { recursive: true });
  handOver(folder);
  const password = readFileSync(join(folder, "password"), "utf8");
  const port = await freePort();
  const address = ["listen_addresses=127.0.0.1", `port=${port}`, "unix_socket_directories="];
  const args = ["-D", "data", ...[...address, ...settings].flatMap((each) => ["-c", each])];
  let server, ended;

  async function start() {
    server = spawn(join(programs, "postgres"), args, optionsIn(folder));
    ended = once(server, "close");
    let log = "";
    const ready = new Promise((resolve) => {
      server.stderr.on("data", function watch(text) {
        if (!(log += text).includes("ready to accept")) return;
        server.stderr.off("data", watch).resume();
        resolve(true);
      });
    });
    if ((await Promise.race([ready, ended])) !== true) throw new Error(`PostgreSQL did not start:\n${log}`);
  }

  /** An immediate shutdown, which the next start treats as a crash. */
  async function stop() {
    server?.kill("SIGQUIT");
    await ended;
  }

  return { folder, port, url: `postgres://postgres:${password}@127.0.0.1:${port}/postgres`, start, stop };
}

/** It is below the ports that systems give to outgoing connections, so it stays free while its server is down. */
export async function freePort() {
  for (let tries = 1; ; tries++) {
    const port = randomInt(20_000, 32_000);
    const probe = createServer().listen(port, "127.0.0.1");
    try {
      await once(probe, "listening");
      await once(probe.close(), "close");
      return port;
    } catch (error) {
      if (tries === 20) throw error;
    }
  }
}

/** The folder of this name in .cache, which `fill` makes on first use. */
export async function cached(name, fill) {
  const folder = join(cache, name);
  if (existsSync(folder)) return folder;
  mkdirSync(cache, { recursive: true });
  const draft = mkdtempSync(`${folder}-`);
  try {
    await fill(draft);
    // Another process may have been quicker.
    if (!existsSync(folder)) renameSync(draft, folder);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return folder;
}

/** initdb takes far longer than a start, so its result is kept for each build of the server. */
function emptyData(programs) {
  const { size, mtimeMs } = statSync(join(programs, "postgres"));
  const build = createHash("sha256").update(`${programs} ${size} ${mtimeMs}`).digest("hex");
  return cached(`postgres-lean-${build.slice(0, 8)}`, async (draft) => {
    // The server's account may be unable to reach .cache.
    const folder = mkdtempSync(join(tmpdir(), "holdfast-initdb-"));
    try {
      writeFileSync(join(folder, "password"), randomBytes(12).toString("hex"));
      handOver(folder);
      const flags = ["--username=postgres", "--pwfile=password", "--auth=password", "--encoding=UTF8"];
      await run(
        join(programs, "initdb"),
        [...flags, "--no-sync", "--wal-segsize=1", "data"],
        optionsIn(folder),
      );
      await dropTemplates(programs, folder);
      cpSync(folder, draft, { recursive: true });
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  });
}

/** They are two thirds of the files that each server copies. Without them, a new database names `postgres` as its template. */
async function dropTemplates(programs, folder) {
  const settings = ["exit_on_error=on", "fsync=off", "min_wal_size=2MB", "max_wal_size=2MB"];
  const args = ["--single", "-D", "data", ...settings.flatMap((each) => ["-c", each]), "postgres"];
  const running = run(join(programs, "postgres"), args, optionsIn(folder));
  running.child.stdin.end(
    "update pg_database set datistemplate = false\ndrop database template0\ndrop database template1\n",
  );
  await running;
}

const optionsIn = (cwd) => ({ ...account, cwd, env: { LC_ALL: "C" } });

function handOver(folder) {
  if (!account) return;
  for (const each of ["", ...readdirSync(folder, { recursive: true })])
    chownSync(join(folder, each), account.uid, account.gid);
}

/** Debian keeps the server's programs off the PATH. */
function findPrograms() {
  const debian = "/usr/lib/postgresql";
  const versions = existsSync(debian) ? readdirSync(debian).sort((a, b) => Number(b) - Number(a)) : [];
  const folders = [
    ...versions.map((each) => join(debian, each, "bin")),
    ...process.env.PATH.split(delimiter),
  ];
  const found = folders.find((each) => ["initdb", "postgres"].every((name) => existsSync(join(each, name))));
  if (found) return found;
  throw new SetupError(
    'This needs PostgreSQL\'s server. Install it with "apt-get install postgresql" or "brew install postgresql", or put initdb on the PATH.',
  );
}
