import { join } from "node:path";
import * as z from "zod";
import { defineTool } from "../core/built-in";
import type { Caller, Gate, ScriptPlan } from "../core/call";
import { Emitter } from "../core/emitter";
import type { Guard, GuardFunction, Problem } from "../core/policy";
import type { Args, CallContext, JsonSchema, Tool, ToolResult } from "../core/tool";
import type { UndoRecords } from "../core/undoing";
import type { CallView } from "../core/view";
import { orNothing } from "../system/files";
import { newId } from "../system/ids";
import { readLine, readReason } from "./api/guard-answers";
import { Linker, SourceFault } from "./files/linker";
import {
  fileKinds,
  ScriptFolder,
  type GuardMeta,
  type ScriptFile,
  type ScriptMeta,
} from "./files/script-folder";
import { inMebibytes, limits } from "./limits";
import { lookAhead, ScriptGroup } from "./running/look-ahead";
import { isUnchanged, runGuard, runScript } from "./running/run-script";
import { narrow, scriptTraits, type Runner, type Script } from "./running/script";
import type { GuardHook } from "./sandbox/protocol";
import { ThreadPool } from "./sandbox/sandbox";
import { undoScriptOf, undoTools, type UndoParts } from "./undo-scripts";
import { writeTypes } from "./write-types";

export interface ScriptsOptions {
  /** A real path. */
  root: string;
  /** The workspace's state folder. */
  folder: string;
  /** The folder of the built files. */
  assets: string;
  undoRecords: () => UndoRecords;
}

/** What a front end shows of a script. */
export interface ScriptListing {
  name: string;
  tool: string;
  file: string;
  description: string;
  input: JsonSchema;
  /** Why it cannot run. */
  problem?: Problem;
}

const runCodeName = "run_code";
const codeFile = "code.ts";

/** The workspace's scripts as tools, and its guards. They are read on first use, and again only by `refresh`. */
export class Scripts {
  readonly changed = new Emitter();
  readonly #options: ScriptsOptions;
  readonly #linker: Linker;
  readonly #runner: Runner;
  readonly #scriptFolder: ScriptFolder<ScriptMeta>;
  readonly #guardFolder: ScriptFolder<GuardMeta>;
  readonly #undoParts: UndoParts;
  #builtIns?: Tool[];
  #tools?: Tool[];
  #guards?: Guard[];
  #hasRefreshed = false;

  constructor(options: ScriptsOptions) {
    const { root, folder, assets } = options;
    this.#options = options;
    this.#linker = new Linker(assets);
    this.#runner = {
      folder,
      threads: new ThreadPool(assets),
      scriptOf: (tool, args) => this.#scriptOf(tool, args),
    };
    this.#scriptFolder = new ScriptFolder(root, this.#linker, fileKinds.script);
    this.#guardFolder = new ScriptFolder(root, this.#linker, fileKinds.guard);
    this.#undoParts = {
      runner: this.#runner,
      records: options.undoRecords,
      scriptOfGuard: (guard) => {
        // By its digest, so that only the text that was accepted can run.
        const entry = this.#guardFolder.entries.find((each) => each.digest === guard.digest);
        if (!entry) throw new Error(`The guard ${guard.name} has just changed.`);
        return toScript(entry);
      },
    };
  }

  tools(): Tool[] {
    this.#builtIns ??= [
      runCodeTool((args, context) => this.#run(runCodeName, args, context)),
      ...undoTools(this.#undoParts),
    ];
    return (this.#tools ??= [
      ...this.#builtIns,
      ...this.#scriptFolder.entries.flatMap((entry) => this.#toolOf(entry) ?? []),
    ]);
  }

  guards(): Guard[] {
    return (this.#guards ??= this.#guardFolder.entries.map((entry) => this.#guardOf(entry)));
  }

  list(): ScriptListing[] {
    return this.#scriptFolder.entries.map((entry) => ({
      name: entry.name,
      tool: toolName(entry),
      file: join(this.#options.root, entry.file),
      description: entry.meta?.description ?? "",
      input: entry.meta?.input ?? {},
      problem: this.#problemOf(entry),
    }));
  }

  problems(): Problem[] {
    const entries = [...this.#scriptFolder.entries, ...this.#guardFolder.entries];
    return entries.flatMap((entry) => this.#problemOf(entry) ?? []);
  }

  refresh(): void {
    const scriptsChanged = this.#scriptFolder.refresh();
    const guardsChanged = this.#guardFolder.refresh();
    if (scriptsChanged) this.#tools = undefined;
    if (guardsChanged) this.#guards = undefined;
    // The first refresh always fires, since files that were read on demand before it were never announced.
    const isNews = scriptsChanged || guardsChanged || !this.#hasRefreshed;
    this.#hasRefreshed = true;
    if (isNews) this.changed.fire();
  }

  /** The writes that a script would make. It makes its reads, and nothing else. */
  plan(tool: string, input: Args, gate: Gate, caller: Caller): Promise<ScriptPlan> {
    const id = newId();
    const script = this.#scriptOf(tool, input);
    const invocation = { id, script, input, caller: narrow({ ...caller, kind: "script" }, script), depth: 1 };
    return lookAhead(new ScriptGroup(id, gate, this.#runner), invocation);
  }

  /** Whether the script of a call that was cut short is unchanged. */
  canCarryOn(chat: string, { id, tool, args }: CallView): boolean {
    return isUnchanged(this.#scriptOf(tool, args), this.#options.folder, chat, id);
  }

  /** The globs of what a call may call in its turn. None if it is no script's, or the script cannot run. */
  calledBy(tool: string, args: Args): string[] {
    return orNothing(() => this.#scriptOf(tool, args).tools) ?? [];
  }

  writeTypes(tools: Tool[]): void {
    if (this.#scriptFolder.entries.length + this.#guardFolder.entries.length === 0) return;
    try {
      writeTypes(
        this.#options.root,
        this.#options.assets,
        tools.filter(({ isFor }) => !isFor),
      );
    } catch {
      // Types only help the editor. Scripts run without them, as they must in a read-only checkout.
    }
  }

  close(): Promise<void> {
    return this.#runner.threads.close();
  }

  async #run(tool: string, input: Args, context: CallContext): Promise<ToolResult> {
    return runScript(this.#runner, this.#scriptOf(tool, input), input, context);
  }

  #scriptOf(tool: string, args: Args): Script {
    if (tool === runCodeName) return scriptFromCode(this.#linker, String(args.code));
    const undo = undoScriptOf(this.#undoParts, tool, args);
    if (undo) return undo;
    const entry = this.#scriptFolder.entries.find((each) => toolName(each) === tool);
    if (!entry) throw new Error(`There is no tool "${tool}".`);
    return toScript(entry);
  }

  #toolOf(entry: ScriptFile<ScriptMeta>): Tool | undefined {
    if (!entry.script || !entry.meta) return undefined;
    const name = toolName(entry);
    return {
      name,
      description: `[script] ${entry.meta.description || entry.name}`,
      inputSchema: entry.meta.input,
      ...scriptTraits,
      run: (input, context) => this.#run(name, input, context),
    };
  }

  #guardOf(entry: ScriptFile<GuardMeta>): Guard {
    const { name, file, imports, texts, digest, meta, script } = entry;
    // One that is at fault has a `check` that fails, so it rejects its calls.
    const has = (hook: GuardHook): boolean =>
      script ? entry.exports?.includes(hook) === true : hook === "check";
    const hook = <Value>(
      main: GuardHook,
      read: (value: unknown) => Value,
    ): GuardFunction<Value> | undefined =>
      has(main)
        ? async (args, gate, caller) =>
            read(await runGuard(this.#runner, { ...toScript(entry), main }, args, gate, caller))
        : undefined;
    return {
      name,
      file: join(this.#options.root, file),
      guards: meta?.guards,
      tools: meta?.tools ?? [],
      imports,
      digest,
      texts,
      check: hook("check", readReason),
      describe: hook("describe", readLine),
      save: hook("save", (saved) => saved),
      canUndo: has("undo"),
    };
  }

  #problemOf({ fault }: ScriptFile<unknown>): Problem | undefined {
    if (!fault) return undefined;
    const { file, line, message } = fault;
    return { file: join(this.#options.root, file), line, severity: "warning", message };
  }
}

function toolName({ name }: ScriptFile<unknown>): string {
  return `script__${name}`;
}

function toScript({ script, fault }: ScriptFile<unknown>): Script {
  if (!script) throw new Error(fault?.describe());
  return script;
}

function runCodeTool(run: (args: Args, context: CallContext) => Promise<ToolResult>): Tool {
  return defineTool({
    name: runCodeName,
    description:
      "Runs a TypeScript module that calls your other tools. Use it for many similar calls, or to filter large results: " +
      "you get back only what `run` returns and what it logs, and the user reviews all its writes at once.\n" +
      'import { tools, asyncTools } from "holdfast";\n' +
      "export async function run() { const text = tools.NAME({ ... }); await asyncTools.NAME({ ... }); return ...; }\n" +
      "A call gives the tool's structured result if it has one, else its text, and throws if it fails or is declined. " +
      "Reading a write's result before the later writes are asked for costs the user another review. " +
      `There are no files, network or other imports, and it may compute for ${limits.scriptSeconds} s.`,
    schema: z.lazy(() => z.object({ code: z.string().describe("A module that exports `run`.") })),
    ...scriptTraits,
    run,
  });
}

/** The model's code lists no tools: it may call whatever its caller may. */
function scriptFromCode(linker: Linker, code: string): Script {
  if (Buffer.byteLength(code) > limits.fileBytes)
    throw new Error(`The code is larger than ${inMebibytes(limits.fileBytes)}.`);
  try {
    const compiled = linker.compile(codeFile, code);
    if (!compiled.exports.includes("run")) throw new Error('The code needs "export function run".');
    return {
      program: linker.link(codeFile, compiled),
      main: "run",
      tools: ["*"],
      seconds: limits.scriptSeconds,
    };
  } catch (error) {
    throw error instanceof SourceFault ? new Error(error.describe()) : error;
  }
}
