// Turns what a user pastes, or another tool's settings, into worker definitions for the configuration.
import { soundsSecret } from "../../core/credentials";
import { UsageError } from "../../core/errors";
import type { ImportableWorker, NewWorker } from "../../core/policy";
import { count, safeName } from "../../core/text";
import { digest } from "../../system/ids";

// Reading a typed command or address. No shell runs it, so this does a shell's splitting.

export type WorkerEntry = NewWorker["entry"] & {
  env?: Record<string, string>;
  headers?: Record<string, string>;
  oauth?: object;
};

/** A single quote opens only a word or a value, so that a folder called O'Brien needs no escape. */
const windowsPart = /"[^"]*"|(?<=^|[\s=])'[^']*'|[^]/g;
/** A backslash escapes only what needs it, so that a pasted Windows path survives here too. */
const posixPart = /"(?:\\[^]|[^"\\])*"|(?<=^|[\s=])'[^']*'|\\[ "'$&|;<>()]|[^]/g;
/** A program in a folder with a space in its name, pasted without quotes. */
const unquotedProgram = /^[a-z]:\\[^"':.]* [^"':\s]*\\[^"':\s]*?\.(?:exe|cmd|bat)(?=\s|$)/i;
const assignment = /^([A-Za-z_]\w*)=(.*)$/s;
/** Words that start a server or point at one, and say nothing about which it is. */
const genericWord =
  /^(mcp|server|main|index|cli|run|exec|dist|build|src|bin|stdio|www|api|com|org|app|dev|io|ai|lib|out)$/i;
/** Programs, and their subcommands, that run whatever server comes after them. */
const launcher =
  /^(node|npx|npm|pnpm|yarn|bunx?|deno|tsx|uvx?|pipx|py|python[\d.]*|java|dotnet|go|docker|podman|cmd|c|env|(ba|z)?sh|run|exec|dlx|tool|mcp-remote)$/i;
/** The word after any other flag is taken for that flag's value. */
const flagBeforeServer =
  /^(-[ymiqA]|-it|-jar|--|--(yes|rm|init|interactive|quiet|directory|project)|--allow-\w+|--\S+=.*)$/;

/** Throws a `UsageError` that says what to change. */
export function parseEntry(typed: string, platform: NodeJS.Platform = process.platform): WorkerEntry {
  const line = typed.trim();
  if (/^[a-z][\w+.-]+:\/\//i.test(line)) {
    if (!/^https?:\S+$/i.test(line) || !URL.canParse(line))
      throw new UsageError("Give a whole http or https address, with no spaces.");
    return { url: line };
  }
  const words = split(line.replace(unquotedProgram, '"$&"'), platform);
  const start = words.findIndex((word) => !assignment.test(word));
  const command = words[start];
  if (!command) throw new UsageError("Give a command or an address.");
  const variables = words.slice(0, start).map((word) => assignment.exec(word)?.slice(1) as [string, string]);
  return { command, args: words.slice(start + 1), ...(start > 0 && { env: Object.fromEntries(variables) }) };
}

/** From the package, image, script or address that is the server. Never from its settings, which may hold a key. */
export function suggestName({ command = "", args = [], url }: WorkerEntry): string {
  const words = [command, ...args];
  const isLauncher = (word: string): boolean => launcher.test(fileName(word));
  const isSetting = (word: string, at: number): boolean =>
    /^-|=/.test(word) || (words[at - 1]?.startsWith("-") === true && !flagBeforeServer.test(words[at - 1]!));
  const candidates = url ? [url] : words.filter((word, at) => !isSetting(word, at) && !isLauncher(word));
  const name = candidates.slice(0, 2).flatMap(namesIn).map(withoutGenericWords).find(Boolean);
  return name?.slice(0, 40).replace(/-$/, "") ?? "worker";
}

/** The best comes first: a script called `index.js` is named after its folder. */
function namesIn(word: string): string[] {
  if (/^[a-z][\w+.-]+:\/\//i.test(word)) {
    const host = URL.canParse(word) ? new URL(word).hostname : "";
    return /^[\d.]+$|^\[|^localhost$/.test(host) ? [] : [host.replace(/\.\w+$/, "")];
  }
  const parts = word.replace(/\$\{[^}]*\}/g, "").split(/[\\/]/);
  return parts.reverse().slice(0, 4).map(fileName);
}

function fileName(path: string): string {
  const name = path.split(/[\\/]/).at(-1) ?? "";
  return name.replace(/^@/, "").replace(/[@:].*$|\.(exe|cmd|bat|[mc]?[jt]s|py|sh|jar|dll)$/i, "");
}

function withoutGenericWords(name: string): string {
  const words = name.toLowerCase().split(/[\W_]+/);
  return words.filter((word) => word && !genericWord.test(word)).join("-");
}

/** For display. The quoting is not safe for a shell. */
export function showCommandLine({ command = "", args = [] }: WorkerEntry): string {
  return [command, ...args].map((word) => (/^$|\s/.test(word) ? `"${word}"` : word)).join(" ");
}

function split(line: string, platform: NodeJS.Platform): string[] {
  const isWindows = platform === "win32";
  const words: string[] = [];
  let word: string | undefined;
  // Marks the dollar signs that are not to be expanded.
  const literalDollar = "\0";
  const finish = (): void => {
    if (word !== undefined) words.push(withVariables(word).replaceAll(literalDollar, "$"));
    word = undefined;
  };
  for (const [part] of line.matchAll(isWindows ? windowsPart : posixPart)) {
    if (/^\s$/.test(part)) finish();
    else if (part === '"' || (part === "'" && !word)) throw new UsageError("A quote is not closed.");
    else if (/^[|<>]$/.test(part) || (/^[&;]$/.test(part) && word === undefined))
      throw new UsageError(`No shell runs this, so ${part} means nothing. Quote it, or use a script.`);
    else if (part.length === 1) word = (word ?? "") + part;
    else {
      const inner = part.startsWith("\\") ? part.slice(1) : part.slice(1, -1);
      const literal = !part.startsWith('"')
        ? inner.replaceAll("$", literalDollar)
        : isWindows
          ? inner
          : inner.replaceAll('\\"', '"').replaceAll("\\$", literalDollar);
      word = (word ?? "") + literal;
    }
  }
  finish();
  return words;
}

/** The configuration's own spelling of what a shell would have filled in. */
function withVariables(word: string): string {
  return word
    .replace(/\$([A-Z_][A-Z\d_]*)\b|\$\{([A-Z_][A-Z\d_]*)\}|%([A-Z_][A-Z\d_]{2,})%/g, "${env:$1$2$3}")
    .replace(/^~(?=[\\/]|$)/, "${userHome}");
}

// Importing. Each server gets a name and inputs of its own, so that any choice of them fits in one file.

export interface Import extends NewWorker, Pick<ImportableWorker, "isForWorkspace" | "leftOut"> {
  entry: WorkerEntry;
  /** The other tools, such as Cursor, whose settings hold this same definition. */
  sources: string[];
  /** Its name in the other tool, if it had to be renamed because that name is taken. */
  formerName?: string;
}

interface TakenNames {
  names: string[];
  inputIds: string[];
}

export function planImports(found: ImportableWorker[], taken: TakenNames): Import[] {
  const imports = new Map<string, Import>();
  const names = new Set(taken.names);
  const ownInputs = inputRenamer(taken.inputIds);
  for (const worker of found) {
    const { isForWorkspace, leftOut, denied } = worker;
    const definition = digest([worker.name, worker.entry, worker.inputs, isForWorkspace, leftOut, denied]);
    const twin = imports.get(definition);
    if (twin) {
      twin.sources = [...new Set([...twin.sources, worker.source])];
      continue;
    }
    const isClash = names.has(worker.name);
    const suffixed = `${worker.name}-${worker.source.toLowerCase().replaceAll(" ", "-")}`;
    const name = isClash ? freeName(suffixed, [...names, ...found.map((each) => each.name)]) : worker.name;
    names.add(name);
    const formerName = isClash ? worker.name : undefined;
    imports.set(definition, {
      ...ownInputs(worker),
      name,
      formerName,
      sources: [worker.source],
      isForWorkspace,
      leftOut,
      denied,
    });
  }
  return [...imports.values()];
}

export function freeName(wanted: string, taken: string[]): string {
  let name = wanted;
  for (let number = 2; taken.includes(name); number++) name = `${wanted}-${number}`;
  return name;
}

/** Two files may both say `${input:token}`. Were that one input here, one server would get the other's token. */
function inputRenamer(taken: string[]): (worker: ImportableWorker) => Omit<NewWorker, "name"> {
  const ids = new Map<string, string>();
  const idFor = (file: string, id: string): string => {
    const origin = JSON.stringify([file, id]);
    const given = ids.get(origin) ?? freeName(id, [...taken, ...ids.values()]);
    ids.set(origin, given);
    return given;
  };
  return ({ file, entry, inputs = [] }) => {
    const rename = (_key: string, value: unknown): unknown =>
      typeof value === "string"
        ? value.replace(/\$\{input:([^{}]+)\}/g, (_whole, id: string) => `\${input:${idFor(file, id)}}`)
        : value;
    return {
      entry: JSON.parse(JSON.stringify(entry), rename) as WorkerEntry,
      inputs: inputs.map((input) => ({ ...input, id: idFor(file, input.id) })),
    };
  };
}

// Keys. A pasted or imported definition often holds one, which must not be written to a shared file.

const variable = /\$\{[^{}]*\}/;
const withDefault = /\$\{env:(\w+):-([^{}]+)\}/g;
const addressPassword = /(:\/\/[^\s/:]*:)([^\s/]+)(?=@)/;
/** As in `?key=X`, `Password=X;`, `Authorization:Bearer X` and `"apiKey": "X"`. */
const namedValue = /(?<![\w-])([\w-]+)(?:=|"\s*:\s*"|:(?=\s|B)\s*)(?:Bearer |Basic )?([^\s&;"']+)/;
const knownPrefix = /(?<![\w-])(?:sk|rk|gh[pousr]|github_pat|glpat|xox[abpr]|ntn|hf|sbp)[_-][\w-]{16,}/;
const longAndMixed = /(?<![\w-])(?=[\w-]*[a-z])(?=[\w-]*[A-Z])(?=[\w-]*\d)(?=[\w-]*[A-Za-z\d]{24})[\w-]+/;
const suspects = new RegExp(
  [variable, addressPassword, namedValue, knownPrefix, longAndMixed].map(({ source }) => source).join("|"),
  "g",
);
/** Such as the value of `MAX_TOKENS` or `CREDENTIALS_FILE`, or one that is filled in from elsewhere. */
const harmless = /^(\d{0,6}|true|false|none)$|^(~|\.\.?|[a-z]:)[\\/]|^\/[\w. /-]+$|\$\{/i;

/** What was private and moves to a shared file gets no benefit of the doubt: any long word with digits may be a key. */
const mayBeKey = new RegExp(`${variable.source}|(?<![\\w-])(?=(?:[a-z_-]*\\d){3})[\\w-]{16,}`, "gi");
const plainValue = /^[a-z_-]*$/i;

/** The same worker, with each key in it replaced by an input that carries its value. */
export function withSecretsAsInputs(worker: Omit<Import, "sources">, takenIds: string[]): NewWorker {
  const inputs: NonNullable<NewWorker["inputs"]> = [...(worker.inputs ?? [])];
  const asInput = (name: string, value: string): string => {
    if (harmless.test(value)) return value;
    const wanted = safeName(`${worker.name}-${name.replace(/^-+/, "")}`);
    let id = inputs.find((input) => input.value === value)?.id;
    if (!id) {
      id = freeName(wanted, [...takenIds, ...inputs.map((input) => input.id)]);
      inputs.push({ id, password: true, value });
    }
    return `\${input:${id}}`;
  };
  // An input cannot stand inside a variable, so a default that is a key takes the variable's place.
  const protectDefaults = (name: string, text: string): string =>
    text.replace(withDefault, (all: string, variableName: string, given: string) => {
      const safe = protect(soundsSecret(name) ? name : variableName, given);
      return safe === given ? all : safe;
    });
  const protect = (name: string, written: string): string => {
    const text = protectDefaults(name, written);
    if (soundsSecret(name) && !harmless.test(text)) return asInput(name, text);
    const safe = text.replace(
      suspects,
      (all: string, start?: string, password: string = "", key?: string, value: string = "") => {
        if (start) return start + asInput("password", password);
        if (key) return all.slice(0, -value.length) + protect(key, value);
        return all.startsWith("${") ? all : asInput("key", all);
      },
    );
    if (!worker.isForWorkspace || name === "redirectUrl") return safe;
    const isUnknownValue =
      /^\w/.test(name) && safe.length >= 8 && !plainValue.test(safe) && !harmless.test(safe);
    return isUnknownValue ? asInput(name, safe) : safe.replace(mayBeKey, (word) => asInput("key", word));
  };
  const protectAll = <Values extends object>(values?: Values): Values | undefined =>
    values &&
    (Object.fromEntries(
      Object.entries(values).map(([name, value]) => [
        name,
        typeof value === "string" ? protect(name, value) : value,
      ]),
    ) as Values);

  const { args, url, env, headers, oauth } = worker.entry;
  const flagBefore = (at: number): string => /^-[\w-]+$/.exec(args?.[at - 1] ?? "")?.[0] ?? "";
  const entry: WorkerEntry = {
    ...worker.entry,
    args: args?.map((word, at) => protect(word.startsWith("-") ? "" : flagBefore(at), word)),
    url: url && protect("", url),
    env: protectAll(env),
    headers: protectAll(headers),
    oauth: protectAll(oauth),
  };
  return { name: worker.name, entry, inputs, denied: worker.denied };
}

/** A sentence to add to a notice, or nothing. */
export function describeStored(workers: NewWorker[]): string {
  const stored = workers.flatMap(({ inputs = [] }) => inputs).filter(({ value }) => value !== undefined);
  return stored.length > 0
    ? ` ${count(stored.length, "key")} went to secret storage instead of the file.`
    : "";
}
