import { matchesGlob } from "../core/glob";
import { memoize } from "../core/memoize";
import { oneLine, safeName } from "../core/text";
import {
  textResult,
  type Args,
  type CallContext,
  type Effect,
  type Tool,
  type ToolResult,
} from "../core/tool";
import type { WorkerStatus } from "../core/worker";
import { digest, maxNameLength, withHash } from "../system/ids";
import { BatchTimer } from "../system/waiting";
import { findTools } from "./find-tools";
import type { CheckedTool } from "./inventory";
import type { WorkerMemory } from "./memory";
import { convertResult } from "./results";
import type { Worker } from "./worker";

type Effects = Pick<Tool, "effect" | "isUndeclared" | "isPinnedWrite">;

const strictestFirst: Effect[] = ["irreversible", "reversible", "read"];

/** Turns what workers list into `Tool`s. An object is replaced only when it would differ, so others can cache by identity. */
export class Catalogue {
  tools: Tool[] = [findTools];
  readonly #memory: WorkerMemory;
  readonly #made = new WeakMap<Worker, Map<string, Tool>>();
  readonly #ownNames = new WeakMap<Tool, string>();
  /** By worker. Each step of a run asks for the workers' statuses. */
  readonly #described = memoize((tools: Tool[]) => {
    const described = new Map<string | undefined, WorkerStatus["tools"]>();
    for (const tool of tools) {
      const { name, description, effect, worker } = tool;
      const own = described.get(worker) ?? [];
      own.push({ name, ownName: this.#ownNames.get(tool) ?? name, description, effect });
      described.set(worker, own);
    }
    return described;
  });

  constructor(memory: WorkerMemory) {
    this.#memory = memory;
  }

  update(workers: Worker[]): void {
    // The tools of a worker that is down still count in name clashes, so nothing is renamed when it comes back.
    const nameOf = namerFor(
      workers.flatMap((worker) => worker.inventory.checked.tools.map((tool) => originOf(worker, tool))),
    );
    const connected = workers.filter(({ condition }) => condition.state === "connected");
    const tools = [findTools, ...connected.flatMap((worker) => this.#toolsOf(worker, nameOf))];
    tools.sort((a, b) => (a.name < b.name ? -1 : 1));
    if (tools.length !== this.tools.length || tools.some((tool, at) => tool !== this.tools[at]))
      this.tools = tools;
  }

  describe({ spec }: Worker): WorkerStatus["tools"] {
    return this.#described(this.tools).get(spec.name) ?? [];
  }

  #toolsOf(worker: Worker, nameOf: (origin: Origin) => string): Tool[] {
    const before = this.#made.get(worker);
    const made = new Map<string, Tool>();
    for (const checked of worker.inventory.checked.tools) {
      const name = nameOf(originOf(worker, checked));
      const effects = this.#effectsOf(worker, checked);
      const { description, exclusive, address } = worker.spec;
      const key = digest([name, effects, checked.digest, description, exclusive, address]);
      const tool = before?.get(key) ?? makeTool(worker, checked, name, effects);
      made.set(key, tool);
      this.#ownNames.set(tool, checked.name);
    }
    this.#made.set(worker, made);
    return [...made.values()];
  }

  #effectsOf({ spec }: Worker, { name, claimsReadOnly, declaresEffect }: CheckedTool): Effects {
    const configured = spec.effects.filter(({ glob }) => matchesGlob(glob, name)).map(({ effect }) => effect);
    const declared = claimsReadOnly && !this.#memory.wasWrite(spec.name, name) ? "read" : "irreversible";
    return {
      effect: strictestFirst.find((effect) => configured.includes(effect)) ?? declared,
      isUndeclared: !declaresEffect && configured.length === 0,
      isPinnedWrite: configured.includes("irreversible"),
    };
  }
}

function originOf(worker: Worker, tool: CheckedTool): Origin {
  return { worker: worker.spec.name, tool: tool.name };
}

function makeTool(worker: Worker, checked: CheckedTool, name: string, effects: Effects): Tool {
  const { spec } = worker;
  const plain = plainName(originOf(worker, checked));
  const about = [spec.description, checked.description].filter(Boolean).join("\n");
  return {
    name,
    plainName: plain === name ? undefined : plain,
    description: `[worker: ${spec.name}] ${about}`.trimEnd(),
    worker: spec.name,
    workerAddress: spec.address,
    inputSchema: checked.inputSchema,
    outputSchema: checked.outputSchema,
    forModel: checked.forModel,
    isClosedWorld: checked.isClosedWorld,
    lane: { name: `worker:${spec.name}`, exclusive: spec.exclusive },
    ...effects,
    run: (args, context) => callTool(worker, checked, args, context),
  };
}

/** Scripts are the only built-ins with two underscores in their names. */
const builtInPrefix = "script__";

interface Origin {
  worker: string;
  tool: string;
}

function plainName({ worker, tool }: Origin): string {
  return safeName(`${worker}__${tool}`);
}

/** All tools whose names clash get a hash added, so that no name depends on which worker connected first. */
export function namerFor(all: Origin[]): (origin: Origin) => string {
  const uses = new Map<string, number>();
  for (const name of all.map(plainName)) uses.set(name, (uses.get(name) ?? 0) + 1);
  const needsHash = (name: string): boolean =>
    name.length > maxNameLength || uses.get(name) !== 1 || name.startsWith(builtInPrefix);
  const hashed = (origin: Origin): string => withHash(plainName(origin), [origin.worker, origin.tool]);
  // A tool may also be named exactly like another's hashed name.
  const taken = new Set(all.filter((origin) => needsHash(plainName(origin))).map(hashed));
  return (origin) => {
    const name = plainName(origin);
    return needsHash(name) || taken.has(name) ? hashed(origin) : name;
  };
}

const progressIntervalMs = 500;
const outcomes = { error: "failed", "not-sent": "not-run", unanswered: "unknown" } as const;

async function callTool(
  worker: Worker,
  tool: CheckedTool,
  args: Args,
  context: CallContext,
): Promise<ToolResult> {
  const { signal, idempotencyKey } = context;
  const progress = throttleProgress(context);
  const meta = idempotencyKey === undefined ? {} : { "holdfast/idempotencyKey": idempotencyKey };
  const outcome = await worker.send({
    method: "tools/call",
    params: { name: tool.name, arguments: args, _meta: meta },
    inputSchema: tool.inputSchema,
    signal,
    onProgress: progress.report,
    isRead: context.assessment.effect === "read" && idempotencyKey === undefined,
    whyNotSend: () => findChange(worker, tool),
  });
  progress.stop();
  // A script gets a structure only where its types promise one. Another agent gets whatever the worker gave.
  const isPassedOn = context.run.view.agent !== undefined && !context.caller.parent;
  if (outcome.kind === "answered")
    return convertResult(outcome.result, isPassedOn || tool.outputSchema !== undefined);
  const result = textResult(outcomes[outcome.kind], `Worker "${worker.spec.name}": ${outcome.reason}`);
  return outcome.kind === "unanswered" && outcome.timedOut ? { ...result, timedOut: true } : result;
}

const byName = memoize((tools: CheckedTool[]) => new Map(tools.map((tool) => [tool.name, tool])));

/** A call can wait long for approval, and the worker may meanwhile have changed the tool that the gate judged. */
function findChange(worker: Worker, judged: CheckedTool): string | undefined {
  const current = byName(worker.inventory.checked.tools).get(judged.name);
  if (!current) return `It no longer offers "${judged.name}".`;
  if (judged.claimsReadOnly && !current.claimsReadOnly) return `"${judged.name}" is no longer read-only.`;
  return undefined;
}

/** Every report is stored, so the first shows at once, and after it only the latest of each interval. */
function throttleProgress({ run, callId }: CallContext): {
  report: (text: string) => void;
  stop: () => void;
} {
  let unshown: string | undefined;
  let isQuiet = true;
  const timer = new BatchTimer(progressIntervalMs, () => {
    isQuiet = unshown === undefined;
    if (unshown === undefined) return;
    const text = oneLine(unshown, 200);
    unshown = undefined;
    timer.start();
    try {
      run.emit({ type: "call-progress", call: callId, text });
    } catch {
      // A full disk must not crash a timer. The call's own result will meet the same fault and report it.
    }
  });
  function report(text: string): void {
    unshown = text;
    timer.start();
    if (isQuiet) timer.flush();
  }
  return { report, stop: () => timer.cancel() };
}
