// A worker's address is shown to teammates and kept for good, and an approval binds it. So a launch is read twice:
// what is surely no secret is shown, and all that is not surely a credential goes into a digest.
import { looksRandom, namesCredential, soundsSecret } from "../core/credentials";
import { oneLine } from "../core/text";
import { digest } from "../system/ids";
import type { LaunchEntry } from "./schema";

/** What stands for a variable, an input or a line of an envFile. */
export type ValueFiller = (name: string, value: string, isPassword?: boolean) => string;

interface ReadLaunch {
  /** Filled in by `forShowing`. */
  shown: LaunchEntry;
  /** Filled in by `forDigest`. */
  bound: LaunchEntry;
  /** The variables and inputs that it names. STAGING_TOKEN for PROD_TOKEN is a change of target, and no rotation. */
  sources: string[];
  /** Those that differ between clones, by the names that stand for them. */
  folders: Record<string, string>;
}

const longestShown = 200;
/** A longer value goes into the digest whole, since searching it could take seconds. */
const longestSearched = 20_000;
const hidden = "…";
const addressStart = /^(jdbc:)?[a-z][\w+.-]{1,30}:\/\//i;
const connection = /[a-z]:\/\/|@(tcp|unix)\(|\b(host|server|endpoint|data source|database|dbname) ?=/i;
/** Only forms that are known to be tokens. One that merely looks random may be a tenant's or a project's id. */
const token =
  /(?<![\w-])(eyJ[\w-]{8,}\.[\w-]+\.[\w-]*|(gh[opsur]_|github_pat_|glpat-|glcbt-|xox[a-z]-|sk-|[rs]k_(test|live)_|npm_|hf_|ya29\.|AIza)(?=[\w.-]{0,40}[A-Z\d])[\w.-]{20,}|A[KS]IA[A-Z\d]{16})|(?<=\bBearer )[^\s"']+|-----BEGIN [A-Z ]*PRIVATE KEY[^]*?(END [A-Z ]*|$)/g;
const nameBeforeValue = /(?<![\w.-])(?:([\w.-]{1,100})(?: ?= ?|["'] ?: ?|: )|(--[\w-]{1,100}) (?!-))/g;
const valueAfterName =
  /^("(?:[^"\\]|\\.)*"|'[^']*'|((Bearer|Basic|Token) )?((?![;&,][\w .-]{1,40}=)[^\s"'])*)/;
const flag = /^(--[a-z][a-z_-]{0,40}|-[a-z])$/i;
/** These take no value, so `--no-auth` says nothing of the next word. */
const switchFlag = /^(-[yim]|--(yes|rm|(no|use|with|skip|enable|disable)-.*))$/;
const launcher =
  /(^|\/)(npx|bunx|uvx|pipx|pnpm|yarn|npm|uv|node|bun|deno|python[\d.]*|docker|podman|go)(\.\w+)?$/;
const fileOrPackage =
  /^(\$\{\w+\}|\.{1,2})(\/[\w@ .-]*)*$|^@[a-z-]+\/[a-z\d@.-]+$|^[\w@/.-]+\.([cm]?[jt]s|py|rb|sh|jar)$/;
/** Such as `AUTH0_TENANT` or `KEY_VAULT`, which only sound secret. */
const nameOfTarget =
  /((project|space|tenant|partition|routing)[_-]?key|project|tenant|server|vault|env|environment|stage|account|database|bucket|org|realm|[_-](db|port|arn))([_-]?id)?$/i;
/** They differ between machines, and choose no target. */
const ofMachine = /^(PATH|TMPDIR|TEMP|TMP)$/i;

export const forShowing: ValueFiller = (name, value) =>
  showAddress(value, false) ?? `\${${name.replace(/\W/g, "_")}}`;

export const forDigest: ValueFiller = (name, value, isPassword) =>
  isCredential(isPassword ? "password" : name, value) ? modeOf(value) : value;

export function describeLaunch({ shown, bound, sources, folders }: ReadLaunch): string {
  const portable = (text: string): string => withFolderNames(text, folders);
  const isLocal = bound.command !== undefined;
  const settingsOf = (entry: LaunchEntry): Record<string, string> =>
    (isLocal ? entry.env : entry.headers) ?? {};
  const settings = Object.entries(settingsOf(bound))
    .filter(([name]) => !ofMachine.test(name))
    .map(([name, value]) => [name, lessCredentials(name, portable(value))] as const)
    .filter(([, value]) => value !== "")
    .sort(([a], [b]) => (a < b ? -1 : 1));
  const wordsOf = ({ command = "", args = [] }: LaunchEntry): string[] => [command, ...args].map(portable);
  const target = isLocal
    ? [portable(bound.cwd ?? ""), ...wordsOf(bound).map((word, at, all) => bindWord(word, all[at - 1]))]
    : lessCredentials("url", bound.url ?? "");

  const start = isLocal ? showWords(wordsOf(shown)) : (showAddress(shown.url ?? "", true) ?? hidden);
  const named = settings.map(([name]) => {
    const address = showAddress(settingsOf(shown)[name] ?? "", false);
    return looksRandom(name) ? hidden : address ? `${name}=${address}` : name;
  });
  // Addresses say the most, so they are the last to be cut.
  named.sort((a, b) => Number(b.includes("=")) - Number(a.includes("=")));
  const line = oneLine(named.length > 0 ? `${start} with ${named.join(", ")}` : start, longestShown);
  return line === target && sources.length === 0
    ? line
    : `${line} #${digest([target, settings, sources]).slice(0, 12)}`;
}

function withFolderNames(text: string, folders: Record<string, string>): string {
  const slashed = (path: string): string => path.replaceAll("\\", "/");
  return Object.entries(folders)
    .filter(([, folder]) => /[^\\/:]$/.test(folder))
    .sort(([, a], [, b]) => b.length - a.length)
    .reduce((result, [name, folder]) => {
      const escaped = folder.replace(/[^\w]/g, (character) =>
        /[\\/]/.test(character) ? "[\\\\/]" : `\\${character}`,
      );
      const path = new RegExp(`(?<=^|[\\s"'=:;,]|://)${escaped}(?![\\w.-])([^\\s"']*)`, "g");
      return result.replace(path, (_whole, rest: string) => `\${${name}}${slashed(rest)}`);
    }, text);
}

/** Whatever it is called, a connection string also says where it leads. */
function isCredential(name: string, value: string): boolean {
  return namesCredential(name, value) && !nameOfTarget.test(name) && !connection.test(value);
}

/** Some services tell their sandbox from production by the key alone. */
function modeOf(credential: string): string {
  return /\b[a-z]{2,4}_(test|live)_/.exec(credential)?.[0] ?? "";
}

function bindWord(word: string, before = ""): string {
  if (/^(-H|--header)$/.test(before)) return lessCredentials("", word.replace(/: ?/, ": "));
  const isValue = flag.test(before) && !switchFlag.test(before) && !flag.test(word.split("=", 1)[0]!);
  return lessCredentials(isValue ? before : "", word);
}

function lessCredentials(name: string, value: string): string {
  if (isCredential(name, value)) return modeOf(value);
  if (value.length > longestSearched) return value;
  const text = value
    // A password often has a slash that nobody escaped, while digits before a slash are a port.
    .replace(/(:\/\/[^\s:/@]*):(?:[^\s/?]*|(?!\d*[/?])[^\s@]*)@/g, "$1@")
    .replace(/^([^\s:]*):\S*@(?=(tcp|unix)\()/, "$1@")
    .replace(token, modeOf);
  let [kept, from] = ["", 0];
  for (const { 0: lead, 1: key, 2: option = "", index } of text.matchAll(nameBeforeValue)) {
    const start = index + lead.length;
    if (index < from || switchFlag.test(option) || !soundsSecret(key ?? option)) continue;
    const [given = ""] = valueAfterName.exec(text.slice(start)) ?? [];
    if (!isCredential(key ?? option, given.replace(/^["']|["']$/g, ""))) continue;
    kept += text.slice(from, start) + modeOf(given);
    from = start + given.length;
  }
  return kept + text.slice(from);
}

/** The program, its flags, and the words that are plainly files, packages or addresses. */
function showWords([command = "", ...args]: string[]): string {
  const isPlain = (word: string): boolean => !looksRandom(word) && word.search(token) < 0;
  const showValue = (name: string, value: string): string =>
    showAddress(value, false) ??
    (fileOrPackage.test(value) && isPlain(value) && !namesCredential(name, "") ? value : hidden);
  const operand = launcher.test(command) ? args.findIndex((word) => !switchFlag.test(word)) : -1;
  const words = args.map((word, at) => {
    const before = args[at - 1] ?? "";
    const owner = flag.test(before) && !switchFlag.test(before) ? before : "";
    if (flag.test(word)) return isPlain(word) ? word : hidden;
    if (at === operand && /^[a-z][a-z\d@./-]*$/.test(word) && isPlain(word)) return word;
    const [, name, value = ""] = /^(--[a-z][a-z_-]{0,40}|[A-Z_]{2,40})=([^=].*)$/s.exec(word) ?? [];
    return name && !namesCredential(owner, "") ? `${name}=${showValue(name, value)}` : showValue(owner, word);
  });
  // A whole command line is sometimes given as the command.
  return [command.replace(/(\s|=).*/s, hidden), ...words].join(" ");
}

/** Without its login and query. A webhook's path is its secret, so words there show only if `showsPath`. */
function showAddress(text: string, showsPath: boolean): string | undefined {
  const [scheme] = addressStart.exec(text) ?? [];
  if (!scheme) return undefined;
  const [, login, host = "", path = "", rest = ""] =
    /^([^/?#;]*@)?([^/?#;]*)([^?#;]*)(.*)$/s.exec(text.slice(scheme.length)) ?? [];
  // With a later @, what looks like a host may be the start of a password.
  const isUnclear =
    (path + rest).includes("@") && (login !== undefined || /:/.test(host) || !path.startsWith("/@"));
  if (isUnclear || !/^([\w.,${}\u2026-]|\[[\da-f:]+\]|:(\d{1,5}|\$\{\w+\})(?=,|$))*$/i.test(host))
    return scheme + hidden;
  const isWeb = /^(http|ws)/i.test(scheme);
  const segments = path.split("/").map((segment, at) => {
    const isWord = (isWeb ? showsPath : at === 1) && /^@?[a-z]{1,12}([_-][a-z]{1,12})?$/.test(segment);
    return isWord || /^(|mcp|sse|api|v?\d|\$\{\w+\})$/.test(segment) ? segment : hidden;
  });
  const labels = host.split(".").map((label) => (looksRandom(label) ? hidden : label));
  return scheme + labels.join(".") + segments.join("/") + (rest && `?${hidden}`);
}
