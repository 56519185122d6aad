import { realpathSync, statSync } from "node:fs";
import { join, posix, sep } from "node:path";
import { errorMessage } from "../../core/text";
import { loadBundle } from "../../system/bundle";
import { readSmallFile, stampOf } from "../../system/files";
import { digest } from "../../system/ids";
import { inMebibytes, limits } from "../limits";
import type { Program } from "../sandbox/protocol";
import type * as Compiler from "./compiler";

/** A fault at a line of a file whose name is relative to the workspace. */
export class SourceFault extends Error {
  readonly file: string;
  readonly line: number;

  constructor(file: string, line: number, message: string) {
    super(message);
    this.file = file;
    this.line = line;
  }

  describe(): string {
    return `${this.file}:${this.line}: ${this.message}`;
  }
}

/** Gathers a module and all that it imports into a program, so that what was checked is what runs. */
export class Linker {
  readonly #assets: string;
  #compiler?: typeof Compiler;

  constructor(assets: string) {
    this.#assets = assets;
  }

  compile(name: string, text: string): Compiler.Compiled {
    const bundle = join(this.#assets, "script-compiler.js");
    this.#compiler ??= loadBundle(bundle, "scripts") as typeof Compiler;
    const source = name.endsWith(".json") ? `export default JSON.parse(${JSON.stringify(text)});` : text;
    const compiled = this.#compiler.compile(source, /\.m?ts$/.test(name));
    if ("fault" in compiled) throw new SourceFault(name, compiled.line, compiled.fault);
    return compiled;
  }

  /** Without `sources`, the module can import no file. */
  link(entry: string, first: Compiler.Compiled, sources?: SourceFiles): Program {
    const modules: Program["modules"] = {};
    const add = (name: string, { code, imports }: Compiler.Compiled): void => {
      const module = (modules[name] = { code, imports: {} as Record<string, string> });
      for (const { specifier, line } of imports) {
        if (specifier === "holdfast") continue;
        const [found, text] = resolve(name, specifier, line, sources);
        module.imports[specifier] = found;
        if (!modules[found]) add(found, this.compile(found, text));
      }
    };
    add(entry, first);
    return { entry, modules, digest: digest(sources ? [...sources.texts] : first.code) };
  }
}

function resolve(from: string, specifier: string, line: number, sources?: SourceFiles): [string, string] {
  const refusal = (why: string): Error =>
    new SourceFault(from, line, `"${specifier}" cannot be imported. ${why}`);
  if (!sources) throw refusal('Only "holdfast" can.');
  if (!/^\.\.?\/[^\\]*$/.test(specifier)) throw refusal('Only "holdfast" and files beside the script can.');
  const path = posix.join(posix.dirname(from), specifier);
  const names = /\.(m?[jt]s|json)$/.test(path)
    ? [path, path.replace(/js$/, "ts")]
    : [".ts", ".js", "/index.ts", "/index.js"].map((ending) => `${path}${ending}`);
  for (const name of names) {
    let text: string | undefined;
    try {
      text = sources.read(name);
    } catch (error) {
      throw refusal(withoutPath(error));
    }
    if (text !== undefined) return [name, text];
  }
  throw refusal("There is no such file.");
}

/** The system's own message would show a path of the host. */
export function withoutPath(error: unknown): string {
  const code = error instanceof Error && "code" in error && String(error.code);
  return code ? `The system reports ${code}.` : errorMessage(error).replace(/^it /, "It ");
}

export const folders = { script: ".holdfast/scripts", guard: ".holdfast/guards" };

/** The files that one program was made from, by their names relative to the workspace. */
export class SourceFiles {
  readonly texts = new Map<string, string>();
  readonly #root: string;
  /** Also of the files that were looked for in vain, since creating one changes the program. */
  readonly #stamps = new Map<string, string>();

  constructor(root: string) {
    this.#root = root;
  }

  get haveChanged(): boolean {
    return [...this.#stamps].some(([name, stamp]) => stamp !== stampOf(join(this.#root, name)));
  }

  /** Undefined if there is no such file. Throws if it may not be read. */
  read(name: string): string | undefined {
    const file = join(this.#root, name);
    this.#checkIsInFolders(file);
    this.#stamps.set(name, stampOf(file));
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile()) return undefined;
    this.#checkIsInFolders(realpathSync.native(file));
    if (stats.size > limits.fileBytes) throw new Error(`It is larger than ${inMebibytes(limits.fileBytes)}.`);
    // A checkout with other line endings is the same program, and needs no new acceptance.
    const text = readSmallFile(file)?.replaceAll("\r\n", "\n");
    if (text !== undefined) this.texts.set(name, text);
    return text;
  }

  #checkIsInFolders(file: string): void {
    const allowed = Object.values(folders);
    if (allowed.some((folder) => file.startsWith(`${join(this.#root, folder)}${sep}`))) return;
    throw new Error(`It lies outside ${allowed.join(" and ")}.`);
  }
}
