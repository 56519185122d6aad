import { resolve } from "node:path";
import { parseEnv } from "node:util";
import { errorMessage } from "../core/text";
import type { Launch, WorkerSpec } from "../core/worker";
import { ofKind, type Clause, type ClauseOf } from "./clauses";
import { readSmallFile } from "./json-file";
import { defaultTimeoutSeconds, type LaunchEntry } from "./schema";
import { fillVariables, type Surroundings } from "./variables";

export interface Setting extends Surroundings {
  /** The folder that a clause's relative paths start from. */
  baseOf(clause: Clause): string;
  /** Why a worker waits for the user, if it does. */
  waitsFor(worker: string): string | undefined;
  /** Told of each further file that the result depends on. */
  dependOn(file: string): void;
}

/** Later clauses win. One that has a command or an address replaces those before it; any other adds to them. */
export function workerSpec(name: string, clauses: Clause[], setting: Setting): WorkerSpec {
  const options = ofKind(clauses, "options")
    .filter(({ worker }) => worker === name)
    .map(({ value }) => value);
  return {
    name,
    launch: launchOf(
      name,
      ofKind(clauses, "launch").filter(({ worker }) => worker === name),
      setting,
    ),
    description: options.findLast((each) => each.description)?.description,
    timeoutSeconds: options.findLast((each) => each.timeoutSeconds)?.timeoutSeconds ?? defaultTimeoutSeconds,
    exclusive: options.some((each) => each.exclusive),
    effects: ofKind(clauses, "effect")
      .filter(({ worker }) => worker === name)
      .map(({ glob, value }) => ({ glob, effect: value })),
  };
}

function launchOf(name: string, clauses: ClauseOf<"launch">[], setting: Setting): WorkerSpec["launch"] {
  const reason = setting.waitsFor(name);
  if (reason) return { transport: "none", state: "waiting", reason };
  try {
    const first = clauses.findLastIndex(({ value }) => value.command ?? value.url);
    const base = clauses[first];
    if (!base) throw new Error('It has neither a "command" nor a "url".');
    const entries = clauses.slice(first).map((clause) => filled(clause, setting));
    return toLaunch(entries.reduce(overlay), setting.baseOf(base));
  } catch (error) {
    return { transport: "none", state: "down", reason: errorMessage(error) };
  }
}

function filled(clause: ClauseOf<"launch">, setting: Setting): LaunchEntry {
  const fill = (_key: string, value: unknown): unknown =>
    typeof value === "string" ? fillVariables(value, clause.dialect, setting) : value;
  const entry = JSON.parse(JSON.stringify(clause.value), fill) as LaunchEntry;
  const base = setting.baseOf(clause);
  if (entry.cwd) entry.cwd = resolve(base, entry.cwd);
  if (entry.envFile) entry.env = { ...readEnvFile(resolve(base, entry.envFile), setting), ...entry.env };
  return entry;
}

function readEnvFile(file: string, setting: Setting): Record<string, string> {
  setting.dependOn(file);
  const text = readSmallFile(file);
  if (text === undefined) throw new Error(`Its envFile ${file} does not exist.`);
  return parseEnv(text) as Record<string, string>;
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
  { command, args = [], env = {}, cwd, url = "", headers = {} }: LaunchEntry,
  base: string,
): Launch {
  if (command !== undefined) return { transport: "stdio", command, args, env, cwd: cwd ?? base };
  // The address itself is left out of the message, since a variable may have put a secret in it.
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url))
    throw new Error('Its "url" is not an http or https address.');
  return { transport: "http", url, headers };
}
