import { homedir } from "node:os";
import { basename, resolve, sep } from "node:path";
import type { Problem, WorkerInput } from "../core/policy";
import { errorMessage } from "../core/text";
import type { Launch, WorkerSpec } from "../core/worker";
import { parseEnvFile } from "../system/env-file";
import { readSmallFile } from "../system/files";
import { ofKind, type Clause, type ClauseOf, type Dialect } from "./clauses";
import { describeInput, type Inputs } from "./inputs";
import { defaultTimeoutSeconds, type LaunchEntry } from "./schema";
import { describeLaunch, forDigest, forShowing, type ValueFiller } from "./worker-address";

export interface SpecContext {
  root: string;
  /** Holdfast's home. */
  home: string;
  env: NodeJS.ProcessEnv;
  inputs: Inputs;
  /** The folder that a clause's relative paths start from. */
  baseOf(clause: Clause): string;
  /** Every launch in the files, accepted or not. */
  declared: ClauseOf<"launch">[];
  /** Why a worker waits for the user's acceptance, if it does. */
  waitsFor(worker: string): string | undefined;
  /** Told of each further file that the result depends on. */
  dependOn(file: string): void;
  /** Collects the warnings and the inputs that are met while variables are filled in. */
  found: { problems: Problem[]; inputs: WorkerInput[] };
}

/** `uses` collects the files and the secret values that went into one worker's definition. */
type FillContext = SpecContext & { uses: { envFiles: string[]; secrets: string[] } };

/** Later clauses win. One that has a command or an address replaces those before it; any other adds to them. */
export function workerSpec(name: string, clauses: Clause[], context: SpecContext): WorkerSpec {
  const own = clauses.filter((clause) => "worker" in clause && clause.worker === name);
  const options = ofKind(own, "options").map(({ value }) => value);
  const uses: FillContext["uses"] = { envFiles: [], secrets: [] };
  const { launch, address } = launchOf(name, ofKind(own, "launch"), { ...context, uses });
  return {
    name,
    launch,
    address,
    ...uses,
    commandLines: context.declared
      .filter(({ worker }) => worker === name)
      .map((clause) => commandLineOf(clause, context)),
    description: options.findLast((each) => each.description)?.description,
    timeoutSeconds: options.findLast((each) => each.timeoutSeconds)?.timeoutSeconds ?? defaultTimeoutSeconds,
    exclusive: options.some((each) => each.exclusive),
    effects: ofKind(own, "effect").map(({ glob, value }) => ({ glob, effect: value })),
  };
}

export function commandLineOf(
  clause: ClauseOf<"launch">,
  context: Pick<SpecContext, "root" | "env" | "baseOf">,
): { cwd: string; words: string[] } {
  const { root, env } = context;
  const variables: Variables = {
    root,
    home: homeOf(env),
    env: (name) => env[name],
    input: () => "",
    onUnset: () => {},
    onUnknown: () => {},
  };
  const { cwd = ".", command = [], args = [], envFile = [] } = clause.value;
  const fill = (text: string): string => fillVariables(text, clause.dialect, variables);
  const base = context.baseOf(clause);
  const files = [envFile].flat().map((file) => resolve(base, fill(file)));
  return { cwd: resolve(base, fill(cwd)), words: [...[command, args].flat().map(fill), ...files] };
}

function launchOf(
  name: string,
  clauses: ClauseOf<"launch">[],
  context: FillContext,
): Pick<WorkerSpec, "launch" | "address"> {
  const none = (state: "waiting" | "down", reason: string): Pick<WorkerSpec, "launch"> => ({
    launch: { transport: "none", state, reason },
  });
  const reason = context.waitsFor(name);
  if (reason) return none("waiting", reason);
  try {
    const first = clauses.findLastIndex(({ value }) => value.command ?? value.url);
    const base = clauses[first];
    if (!base) throw new Error('It has neither a "command" nor a "url".');
    const parts = clauses.slice(first).map((clause) => filled(clause, context));
    const missing = context.found.inputs.find(({ worker, isSet }) => worker === name && !isSet);
    if (missing) return none("waiting", context.inputs.whyWaiting(missing));
    const launch = toLaunch(parts.map(({ entry }) => entry).reduce(overlay), context.baseOf(base));
    return { launch, address: addressOf(parts, launch, context) };
  } catch (error) {
    return none("down", errorMessage(error));
  }
}

interface FilledClause {
  clause: ClauseOf<"launch">;
  entry: LaunchEntry;
  /** What its envFile sets. */
  fromFile: Record<string, string>;
}

function filled(clause: ClauseOf<"launch">, context: FillContext): FilledClause {
  const entry = fillClause(clause, variablesOf(clause, context));
  const base = context.baseOf(clause);
  let fromFile = {};
  if (entry.cwd) entry.cwd = resolve(base, entry.cwd);
  if (entry.envFile) {
    entry.envFile = resolve(base, entry.envFile);
    context.dependOn(entry.envFile);
    context.uses.envFiles.push(entry.envFile);
    fromFile = readEnvFile(entry.envFile);
    entry.env = { ...fromFile, ...entry.env };
  }
  return { clause, entry, fromFile };
}

function fillClause({ value, dialect }: ClauseOf<"launch">, variables: Variables): LaunchEntry {
  const { inputs: _declared, ...unfilled } = value;
  const fill = (_key: string, each: unknown): unknown =>
    typeof each === "string" ? fillVariables(each, dialect, variables) : each;
  return JSON.parse(JSON.stringify(unfilled), fill) as LaunchEntry;
}

function addressOf(parts: FilledClause[], launch: Launch, context: SpecContext): string {
  // Whatever filling in finds has been noted already.
  const quiet = { ...context, found: { problems: [], inputs: [] }, uses: { envFiles: [], secrets: [] } };
  const sources = new Set<string>();
  const readWith = (filler: ValueFiller): LaunchEntry =>
    parts
      .map(({ clause, fromFile }): LaunchEntry => {
        const real = variablesOf(clause, quiet);
        const read: ValueFiller = (name, ...rest) => (sources.add(name), filler(name, ...rest));
        const isPassword = (id: string): boolean =>
          clause.value.inputs?.find((each) => each.id === id)?.password === true;
        const entry = fillClause(clause, {
          ...real,
          env(name) {
            const value = real.env(name);
            return value && read(name, value);
          },
          input: (id) => read(id, real.input(id), isPassword(id)),
        });
        const lines = Object.entries(fromFile).map(([name, value]) => [name, filler(name, value)] as const);
        return { ...entry, env: { ...Object.fromEntries(lines), ...entry.env } };
      })
      .reduce(overlay);
  const { root, home, env } = context;
  const cwd = launch.transport === "stdio" ? launch.cwd : undefined;
  return describeLaunch({
    shown: readWith(forShowing),
    bound: { ...readWith(forDigest), cwd },
    sources: [...sources].sort(),
    folders: { workspaceFolder: root, holdfastHome: home, userHome: homeOf(env) },
  });
}

function variablesOf(
  { worker, value, dialect, place }: ClauseOf<"launch">,
  { root, env, inputs, found, uses }: FillContext,
): Variables {
  return {
    root,
    home: homeOf(env),
    env(name) {
      const given = env[name];
      if (given && /key|token|secret|pass|auth|credential|url/i.test(name)) uses.secrets.push(given);
      return given;
    },
    input(id) {
      const entry = value.inputs?.find((each) => each.id === id);
      if (!entry) throw new Error(`"inputs" does not declare "${id}".`);
      if (entry.type === "command")
        throw new Error(`The input "${id}" runs an editor command, which Holdfast does not do.`);
      const input = describeInput(worker, place.file, entry);
      const given = inputs.valueOf(input);
      const isListed = found.inputs.some((other) => other.key === input.key && other.worker === worker);
      if (!isListed) found.inputs.push({ ...input, isSet: given !== undefined });
      if (given && input.password) uses.secrets.push(given);
      return given ?? "";
    },
    onUnset(name) {
      const message = `The environment variable ${name} is not set.`;
      if (dialect === "holdfast") throw new Error(message);
      found.problems.push({ ...place, severity: "warning", message });
    },
    onUnknown(expression) {
      const message = `Holdfast cannot fill in \${${expression}}, so the worker gets it as it stands.`;
      found.problems.push({ ...place, severity: "warning", message });
    },
  };
}

function readEnvFile(file: string): Record<string, string> {
  let text: string | undefined;
  try {
    text = readSmallFile(file);
  } catch (error) {
    throw new Error(`Its envFile ${file} cannot be read: ${errorMessage(error)}`);
  }
  if (text === undefined) throw new Error(`Its envFile ${file} does not exist.`);
  return parseEnvFile(text);
}

function overlay(under: LaunchEntry, over: LaunchEntry): LaunchEntry {
  return {
    ...under,
    ...over,
    env: { ...under.env, ...over.env },
    headers: { ...under.headers, ...over.headers },
  };
}

function toLaunch(
  { command, args = [], env = {}, cwd, url = "", headers = {}, oauth, type }: LaunchEntry,
  base: string,
): Launch {
  if (command !== undefined) return { transport: "stdio", command, args, env, cwd: cwd ?? base };
  // The address itself is left out of the message, since a variable may have put a secret in it.
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url))
    throw new Error('Its "url" is not an http or https address.');
  return { transport: type === "sse" ? "sse" : "http", url, headers, ...(oauth && { oauth }) };
}

interface Variables {
  root: string;
  home: string;
  env(name: string): string | undefined;
  input(id: string): string;
  /** Told of an environment variable that is not set. Unless it throws, the variable is treated as the file's own tool would. */
  onUnset(name: string): void;
  /** Told of a variable that VS Code would fill in and Holdfast cannot. */
  onUnknown(expression: string): void;
}

/** These depend on the editor's settings, its other folders or its open file. */
const onlyInEditor =
  /^(config|command|extensionInstallFolder|workspace\w+):|^(cwd|file([A-Z]\w*)?|relativeFile\w*|exec(JsonPath|InstallFolder)|lineNumber|columnNumber|selectedText)$/;

/** Fills in variables. What is not a variable of this dialect stays as it is, since it may be meant for a shell. */
export function fillVariables(text: string, dialect: Dialect, variables: Variables): string {
  const fill = dialect === "claude" ? fillShellStyle : fillEditorStyle;
  return text.replace(/\$\{([^{}]+)\}/g, (whole, name: string) => fill(name, variables) ?? whole);
}

function fillShellStyle(expression: string, variables: Variables): string | undefined {
  const [, name, fallback] = /^(\w+)(?::-(.*))?$/s.exec(expression) ?? [];
  if (name === undefined) return fillEditorStyle(expression, variables);
  const value = fallback === undefined ? variables.env(name) : variables.env(name) || fallback;
  const filled = value ?? fillEditorStyle(name, variables);
  if (filled === undefined) variables.onUnset(name);
  return filled;
}

function fillEditorStyle(expression: string, variables: Variables): string | undefined {
  const { root, home } = variables;
  const [, kind, name = ""] = /^(env|input):(.*)$/s.exec(expression) ?? [];
  if (kind === "input") return variables.input(name);
  if (kind === "env" && /^\w+:-/.test(name)) return fillShellStyle(name, variables);
  if (kind === "env") {
    const value = variables.env(name);
    if (value === undefined) variables.onUnset(name);
    return value ?? "";
  }
  const folder = basename(root);
  const ofFolder = Object.entries({
    workspaceFolder: root,
    workspaceRoot: root,
    workspaceFolderBasename: folder,
    workspaceRootFolderName: folder,
  });
  const value = new Map([
    ...ofFolder,
    ...ofFolder.map(([key, filled]) => [`${key}:${folder}`, filled] as const),
    ["userHome", home],
    ["pathSeparator", sep],
    ["/", sep],
  ]).get(expression);
  if (value === undefined && onlyInEditor.test(expression)) variables.onUnknown(expression);
  return value;
}

export function homeOf(env: NodeJS.ProcessEnv): string {
  return (process.platform === "win32" ? env.USERPROFILE : env.HOME) || homedir();
}
