import { readFileSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import {
  credentialsIn,
  credentialsOf,
  credentialsOfWorker,
  namedIn,
  soundsSecret,
} from "../core/credentials";
import { Masker, type Secret, type Secrets } from "../core/masker";
import type { WorkerSpec } from "../core/worker";
import { decode } from "../system/encoding";
import { parseEnvFile } from "../system/env-file";
import { stampOf } from "../system/files";
import type { FilesOptions } from "./options";
import { PathPolicy } from "./path-policy";
import { foldersAbove, isFile, namesIn } from "./paths";
import {
  gitFolders,
  isInDependencies,
  isSecretFile,
  isTellingName,
  mayBeSecretFile,
} from "./sensitive-names";
import { secretsFound } from "./shell/confinement";

/** The model may read these, and they often hold a token. */
const configurationFiles = [
  ".holdfast/config.json",
  ".mcp.json",
  ".vscode/mcp.json",
  ".vscode/settings.json",
  ".vscode/launch.json",
  ".cursor/mcp.json",
  ".claude/settings.json",
  ".claude/settings.local.json",
];
const projectMarks = new Set([".git", ...configurationFiles.map((name) => name.split("/")[0])]);
/** A run does not wait for the whole search. Its first message is masked with the secrets among this many entries. */
const entriesAtOnce = 5_000;
const maxFileBytes = 4 * 2 ** 20;
const maxOutputWatched = 16 * 2 ** 20;

/** Finds the secret values of a workspace, for its masker. Making one touches no file. */
export class SecretValues extends Masker implements Secrets {
  /** A request to the model waits only for this one. Later searches go on while the model thinks, and results wait for them. */
  firstSearch?: Promise<void>;
  readonly #options: FilesOptions;
  readonly #closed = new AbortController();
  readonly #secretFiles = new Set<string>();
  /** The configuration of the projects inside the workspace, and of the repositories around it. */
  #otherConfiguration: string[] = [];
  /** The stamp of each file when it was last read. */
  readonly #stamps = new Map<string, string>();
  readonly #tops = new Map<string, ProjectTop>();
  readonly #userConfiguration: string;
  #workers?: WorkerSpec[];
  #search?: Promise<void>;
  #isSearchWaiting = false;

  constructor(options: FilesOptions) {
    super();
    this.#options = options;
    this.#userConfiguration = join(options.home, "config.json");
  }

  override mask(text: string): string {
    if (!this.#workers) this.readChanged();
    return super.mask(text);
  }

  async upToDate(): Promise<void> {
    await this.#search;
    this.readChanged();
  }

  /** Searches for secret files in the background. Those in dependencies are only samples, and are skipped. */
  search(): void {
    const near = new PathPolicy(this.#options);
    this.#note(near.nearestSecrets(entriesAtOnce), near);
    this.readChanged();
    if (this.#isSearchWaiting) return;
    this.#isSearchWaiting = true;
    const look = async (): Promise<void> => {
      this.#isSearchWaiting = false;
      await this.find();
    };
    this.#search = Promise.resolve(this.#search)
      .then(look)
      .catch(() => {});
    this.firstSearch ??= this.#search;
  }

  /** Searches now, and lists the secret files. */
  async find(signal = this.#closed.signal, withDependencies = false): Promise<string[]> {
    const pathPolicy = new PathPolicy(this.#options);
    const survey = await pathPolicy.survey(signal, withDependencies);
    const isOwn = (path: string): boolean => !withDependencies || !isInDependencies(pathPolicy.label(path));
    this.#note(
      [...survey.secrets.map(({ path }) => path).filter(isOwn), ...pathPolicy.secretPaths],
      pathPolicy,
    );
    const inside = survey.protected
      .map(({ path }) => path)
      .filter((path) => projectMarks.has(basename(path)));
    this.#otherConfiguration = [
      ...[...new Set(inside.map((path) => dirname(path)))].flatMap((project) =>
        configurationIn(topOf(project, namesIn(project))),
      ),
      ...pathPolicy.folders.flatMap((folder) => foldersAbove(folder)).map(gitConfiguration),
      join(pathPolicy.userHome, ".gitconfig"),
    ].filter(isFile);
    this.readChanged();
    return secretsFound(survey, pathPolicy);
  }

  /** Reads, if they have changed, the secret files already found and those at the top of each folder. */
  readChanged(): void {
    const { root, env, editor } = this.#options;
    const workers = this.#options.workers();
    this.add(this.#options.ledgerCredentials().secrets);
    if (!this.#workers) this.add(inEnvironment(env));
    if (workers !== this.#workers) {
      this.add(workers.flatMap(credentialsOfWorker));
      for (const path of workers.flatMap(({ envFiles = [] }) => envFiles)) this.#secretFiles.add(path);
    }
    this.#workers = workers;
    const configuration = new Set<string>();
    for (const folder of new Set([root, ...(editor?.folders() ?? [])])) {
      const top = this.#topOf(folder);
      for (const path of top.telling) if (this.#isNewSecretFile(path)) this.#secretFiles.add(path);
      for (const path of configurationIn(top)) configuration.add(path);
    }
    for (const path of this.#otherConfiguration) configuration.add(path);
    configuration.add(this.#userConfiguration);
    for (const path of this.#secretFiles) this.#read(path, (text) => inSecretFile(text, basename(path)));
    for (const path of configuration) if (!this.#secretFiles.has(path)) this.#read(path, namedIn);
  }

  /**
   * git can print what a secret file held once, which no file tells. So the returned function takes a git
   * command's output, and learns from the parts of it that are such a file's text.
   */
  watchGit(commands: string[][]): (chunk: Buffer) => void {
    const words = commands.flat().flatMap((word) => word.split(/\s+/));
    if (!words.some((word) => /\bgit\b/.test(word))) return () => {};
    const pathPolicy = new PathPolicy(this.#options);
    const judged = new Map<string, boolean>();
    const isSecret = (name: string): boolean => {
      if (name.length > 1_000) return false;
      // What a `.pem` or `.npmrc` held then cannot be told from a few of its lines.
      if (!judged.has(name))
        judged.set(name, mayBeSecretFile(basename(name)) || pathPolicy.isSecret(join(pathPolicy.root, name)));
      return judged.get(name)!;
    };
    // A word such as `process.env` names no file. These forms do, and print its text with no heading.
    const isBare = words.some((word) => /^(blame|annotate|-h)$/.test(word));
    const named = words
      .flatMap((word) => /:([^:!^(][^:]*)$/.exec(word.slice(-1_000))?.[1] ?? (isBare ? word : []))
      .find(isSecret);
    const isSearch = words.includes("grep");
    let [file, rest, size] = [named, "", 0];
    return (chunk) => {
      if ((size += chunk.length) > maxOutputWatched) return;
      const output = rest + chunk.toString();
      // An unfinished line is read now in case no more comes, and again once it is whole.
      rest = output.slice(output.lastIndexOf("\n") + 1).slice(-65_536);
      const texts = new Map<string, string>();
      const take = (name: string, text: string): void => {
        if (isSecret(name)) texts.set(name, `${texts.get(name) ?? ""}${text}\n`);
      };
      for (const line of stripVTControlCharacters(output).split("\n")) {
        const changed = /^diff --(?:git .* "?[a-z]\/|git .* |cc )(.*?)"?$/.exec(line.slice(0, 2_000))?.[1];
        if (changed !== undefined) file = changed;
        // The next commit's heading ends a diff.
        else if (/^(commit |[\da-f]{7,40}( |$))/.test(line) && file !== named) file = named;
        else if (file && !/^(commit|index|Author:|Merge:|---|\+\+\+) /.test(line))
          take(file, line.replace(/^[+-]{1,2}(?!-)/, "").replace(/\[-|-\]|\{\+|\+\}/g, "\n"));
        // A match is `FILE:` or `COMMIT:FILE:`, perhaps a line's number, and the text.
        for (const form of isSearch ? [/^([^:]+):(?:\d+:)?(.*)/, /^[^:]+:([^\s:]+):(?:\d+:)?(.*)/] : []) {
          const [, name, text = ""] = form.exec(line) ?? [];
          if (name) take(name, text);
        }
      }
      for (const [name, text] of texts) this.add(inSecretFile(text, basename(name)));
    };
  }

  close(): void {
    this.#closed.abort();
  }

  #note(paths: string[], pathPolicy: PathPolicy): void {
    for (const path of paths)
      if (pathPolicy.contains(path) || isSecretFile(path)) this.#secretFiles.add(path);
  }

  /** The folder is listed each time. What its names mean is worked out again only if they have changed. */
  #topOf(folder: string): ProjectTop {
    const names = namesIn(folder);
    const known = this.#tops.get(folder);
    if (known?.names === names.join("/")) return known;
    const top = topOf(folder, names);
    this.#tops.set(folder, top);
    return top;
  }

  #isNewSecretFile(path: string): boolean {
    if (this.#secretFiles.has(path) || !isSecretFile(path)) return false;
    return !new PathPolicy(this.#options).globs.notSecret.matches(path);
  }

  #read(path: string, find: (text: string) => Secret[]): void {
    const stamp = stampOf(path);
    if (!stamp || stamp === this.#stamps.get(path)) return;
    this.#stamps.set(path, stamp);
    try {
      if (isFile(path) && statSync(path).size <= maxFileBytes)
        this.add(find(decode(readFileSync(path))?.text ?? ""));
    } catch {
      // What Holdfast cannot read, its tools cannot either.
    }
  }
}

/** What the names at the top of a project tell. They spare looking, before every result, for files that cannot be there. */
interface ProjectTop {
  names: string;
  /** The files that may be secret. */
  telling: string[];
  configuration: string[];
  repository?: string;
}

function topOf(project: string, names: string[]): ProjectTop {
  const present = new Set(names.map((name) => name.toLowerCase()));
  const inProject = (name: string): string => join(project, name);
  return {
    names: names.join("/"),
    telling: names.filter(isTellingName).map(inProject),
    configuration: configurationFiles.filter((name) => present.has(name.split("/")[0]!)).map(inProject),
    repository: present.has(".git") ? project : undefined,
  };
}

function configurationIn({ configuration, repository }: ProjectTop): string[] {
  return repository === undefined ? configuration : [...configuration, gitConfiguration(repository)];
}

function gitConfiguration(repository: string): string {
  return join(gitFolders(repository).shared, "config");
}

function inSecretFile(text: string, name: string): Secret[] {
  const variables = Object.entries(parseEnvFile(text)).flatMap(([key, value]) => credentialsOf(key, value));
  return [...variables, ...credentialsIn(text, name)];
}

function inEnvironment(env: NodeJS.ProcessEnv): Secret[] {
  return Object.entries(env).flatMap(([name, value = ""]) =>
    // A shell's `PWD` is no password.
    soundsSecret(name) && name !== "PWD" ? credentialsOf(name, value) : namedIn(value),
  );
}
