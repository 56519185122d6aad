// Which values look like credentials. Too wide, and ordinary text is masked; too narrow, and a secret leaks.
import type { Secret } from "./masker";
import type { WorkerSpec } from "./worker";

const secretName =
  /token(?!i[sz])|secret|passw|passphrase|credential|cookie|(?<![a-z])(key|(db)?pass|pwd?|salt|auth|pat|sig)(?![a-z])|(key|authorization|signature)s?$/;
/** `TOKEN_URL` and `KEY_FILE` say where a secret is, and are none. */
const nameOfPlace =
  /(url|uri|file|path|dir|sock|host|domain|endpoint|region|ttl|expiry|name|user|username|type)$/;
/** Whatever has such a name is a credential, even if it looks like a number or a path. */
const surestName = /(passw(or)?d|passphrase|pass|pwd?|secret|token)$/i;
/** `AUTH_PROVIDER` and a table's `hash_key` only sound secret. */
const nameOfSetting =
  /(provider|strategy|method|mode|algorithm|issuer|audience|scopes?|header|field|prefix|(hash|range|partition|sort|primary|foreign|index|cache|project|routing)_?key)$/i;
const plainWord = /^[A-Z]?[a-z]{1,13}$/;
const camelCase = /^[A-Z]?[a-z]{2,}([A-Z][a-z]{2,})+$/;
const reference = /\$\{|^\$(\(|[A-Z_]+$)|^(process\.env|os\.environ)/;
const path = /^(\.{0,2}\/|~|[a-z]:[\\/])/i;
const fileName = /\.(json|pem|key|p12|ya?ml|txt)$/;
/** A round number, a date or some folders. */
const settingValue = /^(\d{1,10}00|\d{4}-\d\d-\d\d|[a-z_.-]+\/[a-z_./-]+)$/;
const address = /(?<![\w+.-])[a-z][\w+.-]{1,30}:\/\/[^\s"'<>]{1,4096}/gi;
/** Go's MySQL driver takes `user:password@tcp(host)`. */
const goAddress = /:([^\s:]{1,200})@(?:tcp|unix)\(/g;
const entry = /^(?:- )?["']?([\w.-]{1,100})["']?[ \t]*(?:=|:(?![^ \t"]))[ \t]*(.*)$/;
const blockStart = /^([|>][+-]?|[[{]|"""|'{3})?$/;
const assignment =
  /(?<![\w.-])([\w.-]{1,100})["']?[ \t]{0,20}[:=][ \t]{0,20}(?=("(?:[^"\\\n]|\\.){0,8192}"|'[^'\n]{0,8192}'|(?:(?:Bearer|Basic|Token) )?[^\s"',;=:]{1,8192}={0,2}))/gi;
/** `--token X`, in a command line or a list of arguments, and `password X` in a `.netrc`. */
const flag = /(?<![\w-])(--?[\w-]{1,60}|password)["',\s]{1,200}([^\s"',-][^\s"']{0,4096})/g;

/** What opens a team's ledger, and so can approve calls. It is masked, and no command is given it. */
export interface LedgerCredentials {
  secrets: Secret[];
  /** The names of the environment variables that hold any of it. */
  variables: string[];
}

export function soundsSecret(name: string): boolean {
  const words = name.replace(/([a-z])([A-Z])/g, "$1_$2").toLowerCase();
  return secretName.test(words) && !nameOfPlace.test(words);
}

/** The credentials in one named value: itself, or parts of it. */
export function credentialsOf(name: string, given: string): Secret[] {
  const value = given.trim().replace(/^(Bearer|Basic|Token) /i, "");
  if (reference.test(value) || plainWord.test(value)) return [];
  if (value.search(address) === 0) return inAddress(name, value);
  return isCredential(name, value) ? inLines(name, value) : namedIn(value);
}

/** Whether a value is a credential by its name, and not only by looking random. */
export function namesCredential(name: string, value: string): boolean {
  return soundsSecret(name) && isCredential(name, value);
}

function isCredential(name: string, value: string): boolean {
  if (!soundsSecret(name))
    return looksRandom(value) && !path.test(value) && !fileName.test(value) && !/\s/.test(value);
  if (surestName.test(name)) return true;
  const mayBeSetting = nameOfSetting.test(name) || path.test(value) || settingValue.test(value);
  return !fileName.test(value) && (!mayBeSetting || looksRandom(value));
}

/** Those that a text names as secret, in whatever format: `KEY=…`, JSON, YAML, a command line or an address. */
export function namedIn(text: string): Secret[] {
  const pairs = [
    ...pairsIn(text),
    ...Array.from(text.matchAll(goAddress), ([, value = ""]) => ({ name: "password", value })),
    ...Array.from(text.matchAll(flag), ([, name = "", value = ""]) => ({ name, value })),
  ];
  return [
    ...pairs
      .filter(({ name }) => soundsSecret(name))
      .flatMap(({ name, value }) => credentialsOf(name.replace(/^-+/, ""), value)),
    ...(text.match(address) ?? []).flatMap((found) => inAddress("password", found)),
  ];
}

/** In a file that is there to hold secrets, whatever looks random is one too. */
export function credentialsIn(text: string, file: string): Secret[] {
  const named = [
    ...namedIn(text),
    ...entriesIn(text).flatMap(({ name, value }) => credentialsOf(name, value)),
  ];
  // Terraform's state is full of ids that look random, and that the model needs to see.
  if (file.includes(".tfstate")) return named;
  const lines = text.split(/[\r\n]+/).map((line) => line.trim());
  const bare = lines.filter((line) => /^[\w+/.-]+={0,2}$/.test(line) && looksRandom(line));
  // A line of .pgpass.
  const lastFields = lines.flatMap((line) => /^[^\s:=]+:(?:\d+|\*):[^:]+:[^:]+:(.+)$/.exec(line)?.[1] ?? []);
  return [
    ...named,
    ...pairsIn(text).flatMap(({ name, value }) => credentialsOf(name, value)),
    ...bare.map((value) => ({ name: file, value })),
    ...lastFields.flatMap((value) => credentialsOf("password", value)),
  ];
}

export function credentialsOfWorker({
  launch,
  secrets = [],
}: Pick<WorkerSpec, "launch" | "secrets">): Secret[] {
  const named = (values: Record<string, string>): Secret[] =>
    Object.entries(values).flatMap(([name, value]) => credentialsOf(name, value));
  const filledIn = secrets.flatMap((value) => credentialsOf("secret", value));
  if (launch.transport === "none") return filledIn;
  if (launch.transport === "stdio")
    return [...named(launch.env), ...namedIn(JSON.stringify(launch.args)), ...filledIn];
  return [
    ...named({ ...launch.headers, address: launch.url, clientSecret: launch.oauth?.clientSecret ?? "" }),
    ...filledIn,
  ];
}

function pairsIn(text: string): Secret[] {
  return [...text.matchAll(assignment)].flatMap(([, name = "", value = ""]) =>
    unquoted(value).map((each) => ({ name, value: each })),
  );
}

/** The values that are more than one word after their name: a line's rest, a list, a block, or a `value` below. */
function entriesIn(text: string): Secret[] {
  let owner = "";
  return text.split(/\r?\n/).flatMap((whole) => {
    const line = whole.trim().replace(/,$/, "");
    const [, key, rest = line.replace(/^- /, "")] = entry.exec(line) ?? [];
    const name = key === undefined || key === "value" ? owner : key;
    if (key !== undefined) owner = blockStart.test(rest) ? key : key === "name" ? unquoted(rest)[0]! : "";
    else if (/^($|[#[\]}]|"""|'{3})/.test(line)) owner = "";
    if (!soundsSecret(name) || /^[#{]/.test(rest)) return [];
    const quoted = rest.match(rest.startsWith("[") ? /"[^"]*"|'[^']*'/g : /^("(?:[^"\\]|\\.)*"|'[^']*')/g);
    const values = quoted ?? rest.split(" #", 1);
    return values.flatMap(unquoted).map((value) => ({ name, value }));
  });
}

/** As it is written and as it is meant, since only some formats have escapes. */
function unquoted(value: string): string[] {
  if (!/^["']/.test(value)) return [value];
  const inner = value.slice(1, -1);
  return inner.includes("\\") ? [inner, inner.replace(/\\(["\\/])/g, "$1")] : [inner];
}

/** A key's lines are masked one by one, but not the words that begin and end every key. */
function inLines(name: string, value: string): Secret[] {
  const lines = value.split(/[\r\n]+|\\n/).filter((line) => !line.startsWith("-----"));
  return lines.map((line) => ({ name, value: line }));
}

/** Its password, and the tokens in its user, path and query. The rest of an address is worth seeing. */
function inAddress(name: string, text: string): Secret[] {
  // A password often has a slash that nobody escaped, while digits before a slash are a port.
  const [, user = "", password = "", rest = ""] =
    /^[^/]*\/\/(?:([^:/@]*)(?::([^/]*|(?!\d*\/)[^@]*))?@)?(.*)$/s.exec(text) ?? [];
  const [place = "", query = ""] = rest.split("?");
  const tokens = [user, ...place.split("/").slice(1)].filter(
    (part) => part.length >= 20 && looksRandom(part),
  );
  const passwords = [password, unescapeAddress(password)].filter(
    (value) => !plainWord.test(value) && !value.includes("${"),
  );
  return [
    ...[...passwords, ...tokens].map((value) => ({ name, value })),
    ...[...new URLSearchParams(query)].flatMap(([key, value]) => credentialsOf(key, value)),
  ];
}

export function unescapeAddress(text: string): string {
  return new URLSearchParams(`v=${text.replace(/[+&]/g, encodeURIComponent)}`).get("v") ?? text;
}

/** Unlike a name, a version or a date, such as `us-east-1`, `claude-sonnet-4-5-20250929` or `MyShop2024`. */
export function looksRandom(value: string): boolean {
  const switches = (run: string): number => run.match(/\d(?=\D)|\D(?=\d)|[a-z](?=[A-Z])/g)?.length ?? 0;
  const isMixed = /[a-z]/.test(value) && /[A-Z]/.test(value) && /\d/.test(value);
  if (isMixed && /[!#$%^&*+]/.test(value)) return true;
  return (value.match(/[a-z\d]{10,}/gi) ?? []).some(
    (run) => !camelCase.test(run) && (switches(run) >= 3 || (run.length >= 20 && /\d/.test(run))),
  );
}
