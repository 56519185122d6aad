import { parse } from "jsonc-parser";
import { credentialsOf, unescapeAddress, type LedgerCredentials } from "../core/credentials";
import type { TeamSettings } from "../core/ledger";
import { shortestSecret, type Secret } from "../core/masker";
import { errorMessage, oneLine } from "../core/text";
import { orNothing, readSmallFile } from "../system/files";
import { digest } from "../system/ids";
import type { ClauseOf } from "./clauses";
import type { TeamEntry } from "./schema";
import { fillVariables, homeOf } from "./worker-specs";

interface LedgerContext {
  root: string;
  env: NodeJS.ProcessEnv;
}

const scheme = /^postgres(ql)?:\/\//i;
const variable = /\$\{[^{}]+\}/g;
const longestProject = 200;
/** The manual's name for the address. Commands lack it also in a workspace that has no ledger. */
const usualVariable = "HOLDFAST_LEDGER";
/** An address may use one, as for its login, but no program can do without them. */
const basicVariable = /^(PATH|HOME|USER|USERNAME|USERPROFILE|LOGNAME|PWD|TMPDIR)$/i;

export function ledgerClause(entry: TeamEntry, place: ClauseOf<"ledger">["place"]): ClauseOf<"ledger"> {
  const value = { url: withoutPasswords(entry.url), project: entry.project, digest: digest(entry) };
  return { kind: "ledger", value, url: entry.url, place };
}

/** No sentence quotes the address, since a mistyped one may have its password anywhere. */
export function teamSettings(clause: ClauseOf<"ledger">, context: LedgerContext): TeamSettings {
  try {
    const url = fill(clause.url ?? "", context);
    const project = fill(clause.value.project, context).normalize();
    if (!scheme.test(url)) throw new Error('Its "url" does not start with postgres:// or postgresql://.');
    if (!isWellFormed(url))
      throw new Error(
        'Its "url" is not a valid address. In a password, write / ? # and @ as %2F, %3F, %23 and %40.',
      );
    if (!project || project.length > longestProject || /\p{Cc}/u.test(project))
      throw new Error(`Its "project" must be one line of 1 to ${longestProject} characters.`);
    return { url, project };
  } catch (error) {
    const { file, line } = clause.place;
    return { fault: `The team's ledger (${file}:${line}) cannot be used. ${errorMessage(error)}` };
  }
}

/** For a file that may be faulty. A missing brace can put the key at any depth, where a worker may have that name too. */
export function mentionsLedger(file: string): boolean {
  const text = orNothing(() => readSmallFile(file)) ?? "";
  if (/\bledger["']?\s*:/.test(text) && /\bproject["']?\s*:/.test(text)) return true;
  return orNothing(() => Object.hasOwn(parse(text), "ledger")) === true;
}

export function describeWaiting(
  change: "new" | "changed" | "removed" | "unchanged",
  isTrusted: boolean,
): string {
  const what = {
    new: "This workspace names a team's ledger that you have not accepted.",
    changed: "This workspace's team ledger has changed since you accepted it.",
    removed: "The team's ledger that you accepted is no longer in this workspace's configuration.",
    unchanged: "The team's ledger is not used in an untrusted workspace.",
  }[change];
  const accept = 'run "Holdfast: Review Workspace Configuration" in the editor, or "holdfast trust"';
  if (change === "unchanged") return `${what} Trust the workspace to use it.`;
  const how = `${change === "removed" ? "Put it back, or to do without it," : "To accept it,"} ${isTrusted ? "" : "trust the workspace and "}${accept}.`;
  return `${what} ${how}`;
}

export function ledgerCredentials(
  clauses: ClauseOf<"ledger">[],
  { root, env }: LedgerContext,
): LedgerCredentials {
  const names = [usualVariable, ...(clauses.length > 0 ? ["PGPASSWORD"] : [])];
  const filled = clauses.map(({ url, value }) =>
    fillVariables(url ?? value.url, "holdfast", {
      root,
      home: homeOf(env),
      env: (name) => (names.push(name), env[name]?.trim()),
      input: () => "",
      onUnset: () => {},
      onUnknown: () => {},
    }),
  );
  const secrets = [
    ...[...filled, ...clauses.flatMap(({ url }) => url ?? [])].flatMap(secretsIn),
    ...(clauses.length > 0 ? credentialsOf("PGPASSWORD", env.PGPASSWORD ?? "") : []),
  ].filter(({ value }) => value.length >= shortestSecret);
  // Windows ignores the case of a variable's name.
  const isNamed = (name: string): boolean =>
    names.some((other) => other.toUpperCase() === name.toUpperCase());
  const variables = Object.keys(env)
    .filter((name) => isNamed(name) || secrets.some(({ value }) => env[name]?.includes(value)))
    .filter((name) => !basicVariable.test(name));
  return { secrets, variables };
}

/** A short or plain password is not masked by itself, so it is masked together with what stands around it. */
function secretsIn(text: string): Secret[] {
  const address = text.trim();
  const unfilled = /\$\{|\*\*\*/;
  const [login, password] = /(?<=:\/\/|^(?!.*:\/\/))[^:/@]*:([^?]*|.*)@/s.exec(address) ?? [];
  const found = [
    ...(login && password ? [[login, password]] : []),
    ...address.matchAll(/\w*password=([^&\s]+)/gi),
  ].filter(([whole = ""]) => !unfilled.test(whole));
  const forms = (value = ""): string[] => [value, unescapeAddress(value)];
  const name = "ledger";
  return [
    ...(scheme.test(address) && !unfilled.test(address) ? forms(address) : []).map((value) => ({
      name,
      value,
    })),
    ...found.flatMap(([whole, value]) => [
      ...forms(whole).map((each) => ({ name, value: each })),
      ...forms(value).flatMap((each) => credentialsOf("password", each)),
    ]),
  ];
}

function fill(text: string, { root, env }: LedgerContext): string {
  const refuse = (message: string): never => {
    throw new Error(message);
  };
  const filled = fillVariables(text, "holdfast", {
    root,
    home: homeOf(env),
    // CI gives a secret that it lacks as an empty variable.
    env: (name) => env[name]?.trim() || undefined,
    input: () => refuse("It cannot use ${input:ID}. Use ${env:NAME}."),
    onUnset: (name) =>
      refuse(`The environment variable ${oneLine(name, 100)} is ${name in env ? "empty" : "not set"}.`),
    onUnknown: (expression) => refuse(`Holdfast cannot fill in \${${oneLine(expression, 100)}}.`),
  });
  return filled.trim();
}

/** With a bare / ? or # in its password, part of that password would be taken for a host, and looked up. */
function isWellFormed(url: string): boolean {
  const [, user = "", host = "", path = "", query = ""] =
    /^[^/]*\/\/(?:([^/?#]*)@)?([^/?#]*)([^?]*)(?:\?(.*))?$/s.exec(url) ?? [];
  const names = query.split("&").map((pair) => pair.split("=")[0]);
  if (/[#\p{Cc}]/u.test(url) || [path, ...names].join().includes("@")) return false;
  return URL.canParse(`postgres://${user}@${host || "localhost"}${path}`);
}

/** As it is written, for a review. Wherever a connection could follow, the host stays in sight. */
function withoutPasswords(written: string): string {
  // Whoever accepts must see which of their variables go to that host.
  const hide = (password: string): string =>
    password
      .split(/(\$\{(?:env|input):\w+)(?=\}|:-)/)
      .map((part, at) => (at % 2 === 1 ? `${part}}` : /^\}?$/.test(part) ? "" : "***"))
      .join("");
  // A variable's colon is not the one before a password.
  const plain = written.replace(variable, (whole) =>
    whole.includes(":-") ? whole : "0".repeat(whole.length),
  );
  if (!plain.includes("://"))
    return /^\$\{[\w:]+\}[\w/.?&=${}:-]*$/.test(written) && !/password/i.test(plain) ? written : "***";
  const start = plain.indexOf("://") + 3;
  const address = `postgres://${plain.slice(start)}`.replace(/\}$/, "");
  const authority = isWellFormed(address) ? plain.slice(start).split(/[/?]/, 1)[0]! : plain.slice(start);
  const [from, to] = [start + authority.indexOf(":") + 1, start + authority.lastIndexOf("@")];
  // The host may then be on either side of the last @.
  if (from > start && written.slice(from, Math.max(from, to)).includes("?"))
    return `${written.slice(0, start)}***`;
  const shown =
    from > start && from <= to
      ? written.slice(0, from) + hide(written.slice(from, to)) + written.slice(to)
      : written;
  return shown.replace(
    /([?&;\s]\w*password=)([^&]*)/gi,
    (_whole, name: string, value: string) => name + hide(value),
  );
}
