// A team: a database with an owner and members, and clones of one project that each have their own home.
import { onTestFinished } from "vitest";
import { startProxy } from "../../dev/postgres-proxy.mjs";
import { makeFolder } from "./folders";
import { startPostgres } from "./postgres";
import { makeProject, type ProjectOptions } from "./project";
import { openWindow } from "./workspace";

export const members = ["alice", "bob", "ci"];
export const passwordOf = (login: string) => `${login}-password-7f3a9c`;

export type Team = Awaited<ReturnType<typeof startTeam>>;

export interface CloneOptions extends ProjectOptions {
  /** The team's project, `desk` by default. */
  project?: string;
  /** A proxy through which it reaches the database. */
  through?: { port: number };
}

/** The login `owner` owns the database, and is no superuser. The ledger is not set up until `init`. */
export async function startTeam(settings: string[] = []) {
  const postgres = await startPostgres(settings);
  for (const login of ["owner", ...members])
    await postgres.query(`create role ${login} login password '${passwordOf(login)}'`);
  await postgres.query("alter database postgres owner to owner");
  const data = makeFolder();
  const urlOf = (login: string, { port }: { port: number } = postgres) =>
    `postgres://${login}:${passwordOf(login)}@127.0.0.1:${port}/postgres`;

  /** A project on a new machine. The workers of all clones are launched alike, and share one log. */
  async function clone(login: string, { project = "desk", through, ...options }: CloneOptions = {}) {
    const ledger = { url: "${env:HOLDFAST_LEDGER}", project };
    const made = await makeProject({ data, ...options, config: { ledger, ...options.config } });
    made.env.HOLDFAST_LEDGER = urlOf(login, through);
    return { ...made, configure: (config = {}) => made.configure({ ledger, ...config }) };
  }

  return {
    ...postgres,
    data,
    urlOf,
    clone,
    /** A client of the `pg` package with this login. */
    connectAs: (login: string) => postgres.connect(urlOf(login)),
    /** Sets the ledger up for the three members, as its owner. */
    async init() {
      const { workspace } = openWindow(await clone("owner"));
      await workspace.team.setUp(members);
      await workspace.close();
    },
    /** Takes an interval such as "2 seconds". */
    setLease: (lease: string) => postgres.query("update holdfast.settings set lease = $1", [lease]),
    async proxy(options?: { delayMs?: number }) {
      const proxy = await startProxy(postgres.port, options);
      onTestFinished(proxy.close);
      return proxy;
    },
  };
}
