import type { Client, QueryResult } from "pg";
import { UsageError } from "../../core/errors";
import type { TeamStatus } from "../../core/ledger";
import { errorMessage, oneLine } from "../../core/text";

const connectMs = 5_000;
const queryMs = 20_000;
const hurriedMs = 4_000;
const givenUp = "The server did not answer in time.";
/** The classes of PostgreSQL's errors that pass by themselves, as when it restarts or has too many clients. */
const passingErrors = /^(08|25P03|40|53|55P03|57)/;
/** The client's own errors that do not: a certificate that is refused or missing, no TLS, or no password. */
const lastingErrors = /certificate|does not support SSL|ENOENT.*open|SASL/i;

// Loaded on first use, since most workspaces have no team.
let loaded: typeof import("pg") | undefined;
const pg = (): typeof import("pg") => (loaded ??= require("pg"));

/** One connection to PostgreSQL, made when it is first needed and again after it has failed. */
export class TeamConnection {
  readonly #url: string;
  #client?: Client;
  #isConnected = false;
  #isRunning = false;
  #isHurried = false;
  #hasGivenUp = false;
  #patience?: NodeJS.Timeout;

  constructor(url: string) {
    const [address, query = ""] = url.split(/\?(.*)/s);
    const given = query.split("&").filter(Boolean);
    // To psql this is no file: it asks for a full check against the usual authorities.
    const others = given.filter((each) => each !== "sslrootcert=system");
    const mode = others.length < given.length ? ["sslmode=verify-full"] : [];
    // The last makes `require` and `verify-ca` mean what they do to psql.
    this.#url = `${address}?${[...others, ...mode, "uselibpqcompat=true"].join("&")}`;
  }

  get isOpen(): boolean {
    return this.#client !== undefined;
  }

  /** Sends statements in one round trip, and gives the first row of each. It keeps no state in the server's session. */
  async run<Rows extends unknown[]>(...statements: string[]): Promise<Rows> {
    if (this.#hasGivenUp) throw new Error(givenUp);
    try {
      this.#watch(true);
      const client = this.#client ?? (await this.#connect());
      const results: QueryResult | QueryResult[] = await client.query(statements.join(";\n"));
      return [results].flat().map(({ rows }) => rows[0]) as Rows;
    } catch (error) {
      this.close();
      throw this.#hasGivenUp ? new Error(givenUp) : error;
    } finally {
      this.#watch(false);
    }
  }

  /** For a process that is leaving. From now on, a server that is silent for a few seconds is given up for good. */
  hurry(): void {
    this.#isHurried = true;
    this.#watch(this.#isRunning);
  }

  literal(value: string): string {
    return pg().escapeLiteral(value);
  }

  name(value: string): string {
    return pg().escapeIdentifier(value);
  }

  /** Does not wait for a server that may be silent. An open transaction is rolled back. */
  close(): void {
    const client = this.#client;
    // Ending a client that is still connecting would leave that waiting for ever.
    if (this.#isConnected) client?.end().catch(() => {});
    [this.#client, this.#isConnected] = [undefined, false];
    client?.connection.stream.destroy();
  }

  #watch(isRunning: boolean): void {
    this.#isRunning = isRunning;
    clearTimeout(this.#patience);
    if (!isRunning || !this.#isHurried) return;
    this.#patience = setTimeout(() => {
      this.#hasGivenUp = true;
      this.close();
    }, hurriedMs);
  }

  async #connect(): Promise<Client> {
    const client = new (pg().Client)({
      connectionString: this.#url,
      fallback_application_name: "holdfast",
      connectionTimeoutMillis: connectMs,
      query_timeout: queryMs,
    });
    // An idle connection that is lost fails its next query.
    this.#client = client.on("error", () => {});
    await client.connect();
    this.#isConnected = true;
    return client;
  }
}

/** What a failure means for the user. */
export function describeFailure(error: unknown): Required<Pick<TeamStatus, "state" | "problem">> {
  const { code = "", severity } = error as { code?: string; severity?: string };
  const words = wordsOf(error);
  const isOfSettings = error instanceof UsageError || error instanceof URIError;
  if (!isOfSettings && (severity ? passingErrors.test(code) : !lastingErrors.test(words)))
    return { state: "unreachable", problem: `The team's ledger is unreachable: ${words}` };
  const advice: Record<string, string> = {
    "42P01": 'It has not been set up. The database\'s owner does that with "holdfast ledger init".',
    "42501": `This login is not a member. The database's owner adds it with "holdfast ledger init LOGIN".`,
  };
  const isAboutSchema = words.includes("holdfast");
  return {
    state: "unusable",
    problem: `The team's ledger cannot be used: ${(isAboutSchema && advice[code]) || words}`,
  };
}

/** As one sentence, without the password. */
export function wordsOf(error: unknown): string {
  if (error instanceof URIError)
    return 'Its "url" has a % that begins no character. In a password, write % as %25.';
  // After a mistyped ? or &, the server takes the password for part of a name, and quotes that.
  const words = errorMessage(error).replace(/(password=).*/is, "$1***") || (error as { code?: string }).code;
  return oneLine(words ?? "", 300).replace(/(?<![.\u2026])$/, ".");
}
