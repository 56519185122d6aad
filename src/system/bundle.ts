// Loads a built bundle with the code that V8 compiled for it before, since compiling is most of what starting costs.
// That code is kept in a folder beside the bundle, so that only what could change the bundle itself can change it.
import { createHash } from "node:crypto";
import {
  accessSync,
  constants,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";
import { cachedDataVersionTag } from "node:v8";
import { Script } from "node:vm";

/** By then start-up is over, and V8 has not yet dropped the code that only start-up ran. */
const keepAfterMs = 5000;
const sumBytes = 32;

const loaded = new Map<string, { exports: unknown }>();
const unkept = new Set<() => void>();

/**
 * The exports of `file`, whose own bundles load likewise. V8 compiles only the functions that run, so what is kept
 * grows once for each `use`, such as a command's name.
 */
export function loadBundle(file: string, use: string): unknown {
  const known = loaded.get(file);
  if (known) return known.exports;
  const folder = dirname(file);
  const plain = createRequire(file);
  const require = (name: string): unknown =>
    /^\.\/[\w-]+\.js$/.test(name) ? loadBundle(join(folder, name), use) : plain(name);
  const module = { exports: {} };
  const run = compile(file, use).runInThisContext() as (...names: unknown[]) => void;
  run.call(module.exports, module.exports, Object.assign(require, plain), module, file, folder);
  loaded.set(file, module);
  return module.exports;
}

function compile(file: string, use: string): Script {
  const source = readFileSync(file);
  const wrapped = `(function (exports, require, module, __filename, __dirname) {\n${source.toString()}\n})`;
  const origin = { filename: file, lineOffset: -1 };
  if (isProjectsDependency(file)) return new Script(wrapped, origin);
  const engine = [process.versions.v8, process.platform, process.arch, cachedDataVersionTag()].join("-");
  const keptIn = join(dirname(file), "compiled", `${basename(file, ".js")}-${engine}`);
  // V8 checks neither that the code is whole nor that it is this source's.
  const sumOf = (body: Buffer): Buffer => createHash("sha256").update(source).update(body).digest();
  const kept = readKept(keptIn, sumOf);
  const script = new Script(wrapped, { ...origin, cachedData: kept?.code });
  const uses = kept && !script.cachedDataRejected ? kept.uses : [];
  if (!uses.includes(use) && isOwn(file)) keepLater(() => keep(keptIn, sumOf, [...uses, use], script));
  return script;
}

/** Whatever is written there while a command runs counts as the model's change, and stops the project's workers. */
function isProjectsDependency(file: string): boolean {
  const project = /^(.*?[\\/])node_modules[\\/]/.exec(file)?.[1];
  return project !== undefined && existsSync(join(project, "package.json"));
}

/** What `sudo` left in a user's installation, that user could not remove to upgrade it. */
function isOwn(file: string): boolean {
  return !process.getuid || statSync(file, { throwIfNoEntry: false })?.uid === process.getuid();
}

/** The file holds a checksum, a line of the uses that it covers, and the code. */
function readKept(
  file: string,
  sumOf: (body: Buffer) => Buffer,
): { uses: string[]; code: Buffer } | undefined {
  try {
    const bytes = readFileSync(file);
    const body = bytes.subarray(sumBytes);
    if (!sumOf(body).equals(bytes.subarray(0, sumBytes))) return undefined;
    const end = body.indexOf("\n");
    return { uses: body.toString("utf8", 0, end).split(" "), code: body.subarray(end + 1) };
  } catch {
    return undefined;
  }
}

function keep(file: string, sumOf: (body: Buffer) => Buffer, uses: string[], script: Script): void {
  const draft = `${file}.${process.pid}`;
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o755 });
    accessSync(dirname(file), constants.W_OK);
    const body = Buffer.concat([Buffer.from(`${uses.join(" ")}\n`), script.createCachedData()]);
    try {
      writeFileSync(draft, Buffer.concat([sumOf(body), body]), { flag: "wx", mode: 0o644 });
      renameSync(draft, file);
    } finally {
      rmSync(draft, { force: true });
    }
  } catch {
    // An installation that cannot be written to only starts more slowly.
  }
}

function keepLater(keepOne: () => void): void {
  if (unkept.add(keepOne).size > 1) return;
  setTimeout(keepAll, keepAfterMs).unref();
  process.once("exit", keepAll);
}

/** A process that failed early has compiled too little to be worth keeping. */
function keepAll(status = 0): void {
  process.off("exit", keepAll);
  if (status === 0) for (const keepOne of unkept) keepOne();
  unkept.clear();
}
