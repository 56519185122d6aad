import * as z from "zod";
import { defineTool } from "../../core/built-in";
import type { Tool } from "../../core/tool";
import type { Jobs } from "../shell/jobs";
import { lane } from "./parts";

export function jobTool(jobs: Jobs): Tool {
  return defineTool({
    name: "job",
    description: "Reads, stops or lists the shell's background jobs.",
    effect: "read",
    // Reads overlap, so it would otherwise not wait for a `sleep` or a `curl` that was asked for before it.
    lane: { ...lane, exclusive: true },
    schema: z.lazy(() => z.object({ action: z.enum(["output", "stop", "list"]), id: z.string().optional() })),
    assess: ({ action }) => ({ effect: action === "stop" ? "reversible" : "read", repeatable: true }),
    async run({ action, id }, { signal }) {
      if (action === "list") return jobs.list();
      if (id === undefined) throw new Error("Give the job's `id`.");
      if (action === "output") return jobs.output(id, signal);
      await jobs.stop(id);
      // A script must not be told that stopping failed because the output was long.
      return { ...(await jobs.output(id, signal)), incomplete: undefined };
    },
  });
}
