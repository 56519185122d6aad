import type { OfferedTool } from "../core/model";
import type { Run } from "../core/run";
import { count, oneLine } from "../core/text";
import type { Tool } from "../core/tool";
import type { WorkerStatus } from "../core/worker";
import { digest } from "../system/ids";
import type { History } from "./history";
import { systemPrompt } from "./prompt";

/** Past this, workers' declarations stay out of the prompt until the model looks for them. */
const upFrontBytes = 10_000;
const maxNameLength = 64;

/**
 * Keeps a chat's declarations in step with the tools that exist. What was once declared never changes,
 * since the provider has signed and cached it: a late or altered tool is appended, deferred.
 */
export class Offer {
  readonly #history: History;
  readonly #checked = new WeakSet<Tool>();

  constructor(history: History) {
    this.#history = history;
  }

  update(run: Run, tools: Tool[], workers: () => WorkerStatus[]): void {
    const isFirst = this.#history.system === "";
    const unseen = tools.filter((tool) => !this.#checked.has(tool));
    for (const tool of unseen) this.#checked.add(tool);
    const added = unseen.filter((tool) => !this.#isOffered(tool));
    if (added.length === 0 && !isFirst) return;

    const workerBytes = Buffer.byteLength(JSON.stringify(added.filter(({ worker }) => worker).map(declare)));
    const isDeferred = (tool: Tool): boolean =>
      !isFirst || (tool.worker !== undefined && workerBytes > upFrontBytes);
    const offered = added.map((tool) => ({
      ...declare(tool),
      name: this.#freeName(tool),
      deferred: isDeferred(tool),
      strict: !tool.worker && !tool.nests,
    }));
    run.emit({ type: "tools-offered", system: isFirst ? systemPrompt : undefined, tools: offered });
    const deferred = added.filter(isDeferred);
    if (deferred.length > 0)
      run.emit({ type: "model-told", role: "user", text: announce(deferred, workers()) });
  }

  #isOffered(tool: Tool): boolean {
    const offered = this.#history.offerOf(tool.name);
    return offered !== undefined && digest(offered.inputSchema) === digest(declare(tool).inputSchema);
  }

  #freeName({ name }: Tool): string {
    const { tools } = this.#history;
    if (!tools.some((offered) => offered.name === name)) return name;
    const suffix = `_${digest([name, tools.length]).slice(0, 6)}`;
    return name.slice(0, maxNameLength - suffix.length) + suffix;
  }
}

function declare({ name, description, inputSchema, forModel }: Tool): OfferedTool {
  return { name, tool: name, description, inputSchema: forModel?.inputSchema ?? inputSchema };
}

function announce(tools: Tool[], workers: WorkerStatus[]): string {
  const byWorker = workers.flatMap(({ name, description }) => {
    const amount = tools.filter(({ worker }) => worker === name).length;
    const about = description ? `: ${oneLine(description, 200)}` : "";
    return amount > 0 ? `- worker ${name} (${count(amount, "tool")})${about}` : [];
  });
  const others = tools.filter(({ worker }) => !worker).map(({ name }) => `- ${name}`);
  return [
    "These have new or changed tools, which you can load with find_tools:",
    ...byWorker,
    ...others,
  ].join("\n");
}
