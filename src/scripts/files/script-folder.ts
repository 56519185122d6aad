import { readdirSync } from "node:fs";
import { join, posix } from "node:path";
import * as z from "zod";
import { safeStoredName } from "../../core/text";
import { inputSchema } from "../../schema/user-schemas";
import { digest } from "../../system/ids";
import { limits } from "../limits";
import type { Script } from "../running/script";
import type { Compiled } from "./compiler";
import { folders, SourceFault, SourceFiles, withoutPath, type Linker } from "./linker";

const noInput = { type: "object", properties: {}, additionalProperties: false };

// All lazy, so that a workspace without scripts never builds them.
const shared = z.lazy(() =>
  z.strictObject({
    description: z.string().default(""),
    tools: z.array(z.string().min(1)).default([]),
    timeoutSeconds: z.number().positive().max(86_400).optional(),
  }),
);
const scriptMeta = z.lazy(() => shared.unwrap().extend({ input: inputSchema.default(noInput) }));
const guardMeta = z.lazy(() => shared.unwrap().extend({ guards: z.string().min(1) }));

export type ScriptMeta = z.output<typeof scriptMeta>;
export type GuardMeta = z.output<typeof guardMeta>;

/** How scripts and guards differ. `seconds` is the time limit of one that sets none. */
interface FileKind<Meta> extends Pick<Script, "main" | "seconds"> {
  folder: string;
  schema: z.ZodType<Meta>;
  /** The functions that will do in place of `main`. */
  others?: readonly Script["main"][];
}

export const fileKinds = {
  script: { folder: folders.script, schema: scriptMeta, main: "run", seconds: limits.scriptSeconds },
  guard: {
    folder: folders.guard,
    schema: guardMeta,
    main: "check",
    others: ["describe", "save", "undo"],
    seconds: limits.guardSeconds,
  },
} as const;

function readMeta<Meta>(name: string, { meta }: Compiled, schema: z.ZodType<Meta>): Meta {
  if (!meta) throw new SourceFault(name, 1, 'It needs "export const meta = { ... }".');
  const parsed = schema.safeParse(meta.value);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.map(
    ({ path, message }) => `${["meta", ...path].join(".")}: ${message}.`,
  );
  throw new SourceFault(name, meta.line, faults.join(" "));
}

/** With `script__` before it, a name must fit the 64 characters allowed for a tool's name. */
const longestName = 56;

/** A script or a guard. It has either `script` or `fault`. */
export interface ScriptFile<Meta> {
  name: string;
  /** Relative to the workspace. */
  file: string;
  imports: string[];
  digest: string;
  /** Its own text and that of its imports, by file. */
  texts: Record<string, string>;
  exports?: string[];
  meta?: Meta;
  script?: Script;
  fault?: SourceFault;
}

/** The scripts or the guards in one folder. Each file is read by itself, so a broken one hides no other. */
export class ScriptFolder<Meta extends ScriptMeta | GuardMeta> {
  #entries?: ScriptFile<Meta>[];
  readonly #root: string;
  readonly #linker: Linker;
  readonly #kind: FileKind<Meta>;
  /** A file that exports neither `meta` nor a main function is only there to be imported, and has no entry. */
  #files = new Map<string, { sources: SourceFiles; entry?: ScriptFile<Meta> }>();

  constructor(root: string, linker: Linker, kind: FileKind<Meta>) {
    this.#root = root;
    this.#linker = linker;
    this.#kind = kind;
  }

  /** The folder is first read when this is first needed. */
  get entries(): ScriptFile<Meta>[] {
    if (!this.#entries) this.refresh();
    return (this.#entries ??= []);
  }

  /** Says whether anything changed. */
  refresh(): boolean {
    const before = this.#files;
    const names = this.#list();
    const stale = new Set(names.filter((file) => before.get(file)?.sources.haveChanged ?? true));
    if (stale.size === 0 && names.length === before.size) return false;
    this.#files = new Map(
      names.map((file) => [file, stale.has(file) ? this.#load(file) : before.get(file)!]),
    );
    this.#entries = [...this.#files.values()].flatMap(({ entry }) => entry ?? []).map(refuseClash);
    return true;
  }

  #list(): string[] {
    const { folder } = this.#kind;
    const isModule = (name: string): boolean =>
      /^[^.].*\.[jt]s$/.test(name) && !/\.(d|test|spec)\.[jt]s$/.test(name);
    try {
      return readdirSync(join(this.#root, folder))
        .filter(isModule)
        .sort()
        .map((name) => `${folder}/${name}`);
    } catch {
      // A folder that cannot be read counts as empty. That is safe: the calls of a removed guard need approval.
      return [];
    }
  }

  #load(file: string): { sources: SourceFiles; entry?: ScriptFile<Meta> } {
    const { main, others = [], schema, seconds } = this.#kind;
    const sources = new SourceFiles(this.#root);
    const name = safeStoredName(posix.parse(file).name);
    const found: Pick<ScriptFile<Meta>, "exports" | "meta" | "script" | "fault"> = {};
    try {
      const text = sources.read(file);
      const compiled = text === undefined ? undefined : this.#linker.compile(file, text);
      if (!compiled?.exports.some((each) => each === "meta" || each === main)) return { sources };
      found.meta = readMeta(file, compiled, schema);
      if (![main, ...others].some((each) => compiled.exports.includes(each))) {
        const instead = others.length > 0 ? `, or one of ${others.join(", ")}` : "";
        throw new Error(`It needs "export function ${main}"${instead}.`);
      }
      found.exports = compiled.exports;
      if (name.length > longestName) throw new Error(`Its name is longer than ${longestName} characters.`);
      const program = this.#linker.link(file, compiled, sources);
      found.script = {
        program,
        main,
        tools: found.meta.tools,
        seconds: found.meta.timeoutSeconds ?? seconds,
      };
    } catch (error) {
      found.fault = error instanceof SourceFault ? error : new SourceFault(file, 1, withoutPath(error));
    }
    const imports = [...sources.texts.keys()].filter((each) => each !== file);
    const texts = Object.fromEntries(sources.texts);
    return { sources, entry: { name, file, imports, texts, digest: digest([...sources.texts]), ...found } };
  }
}

function refuseClash<Meta>(
  entry: ScriptFile<Meta>,
  _index: number,
  all: ScriptFile<Meta>[],
): ScriptFile<Meta> {
  const other = all.find((each) => each !== entry && each.name === entry.name);
  if (!other) return entry;
  const fault = new SourceFault(entry.file, 1, `${other.file} has the same name. Rename one of them.`);
  return { ...entry, script: undefined, fault };
}
