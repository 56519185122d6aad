import * as z from "zod";
import { defineTool } from "../core/built-in";
import { parseAnswer } from "../core/json";
import { countedUsd } from "../core/model";
import { errorMessage, showJson } from "../core/text";
import { textResult, type JsonSchema, type Tool } from "../core/tool";
import { textOf } from "../core/view";
import { findSchemaFlaw } from "../schema/user-schemas";
import { schemaFaults } from "../schema/validate";
import { ask, flawOf, guessUsage } from "./asking";
import { overBudget, withinBudget } from "./brakes";
import { userSays } from "./history";
import type { AgentParts } from "./parts";

export const maxCorrections = 2;
/** What is set aside for an answer until its real length is known. */
const longAnswerTokens = 32_000;

/** Said in words too, since a provider may ignore the schema or take only part of it. */
export function demandSchema(schema: JsonSchema): string {
  return `Your final answer must be only JSON that fits this schema: ${showJson(schema)}`;
}

/** Undefined when the answer fits the whole schema. */
export function findFault(answer: string, schema: JsonSchema): string | undefined {
  try {
    const faults = schemaFaults(schema, parseAnswer(answer)).slice(0, 20);
    return faults.length > 0 ? `The answer does not fit the schema: ${faults.join(" ")}` : undefined;
  } catch (error) {
    return `The answer is not valid JSON: ${errorMessage(error)}`;
  }
}

export function correction(fault: string): string {
  return `${fault}\nAnswer again, with only the corrected JSON.`;
}

export function askModelTool(parts: Pick<AgentParts, "modelFor" | "limits" | "secrets">): Tool {
  return defineTool({
    name: "ask_model",
    description:
      "Asks the model one question, with no tools, and returns an answer that fits the JSON Schema.",
    effect: "read",
    scriptsOnly: true,
    outputSchema: {},
    schema: z.lazy(() =>
      z.object({ prompt: z.string().regex(/\S/), schema: z.record(z.string(), z.unknown()) }),
    ),
    async run({ prompt, schema: given }, { run, signal }) {
      const schema = parts.secrets.maskAll(given);
      const unusable = findSchemaFlaw(schema);
      if (unusable) throw new Error(`The schema cannot be used: ${unusable}`);
      const model = await parts.modelFor(run);
      let messages = [userSays(parts.secrets.mask(prompt))];
      for (let corrections = 0; ; corrections++) {
        const request = { system: demandSchema(schema), tools: [], messages, answerSchema: schema };
        const most = guessUsage(request, longAnswerTokens);
        const mostUsd = countedUsd(model.withCost?.(most) ?? most);
        const reply = await withinBudget(
          run,
          () => parts.limits(),
          mostUsd,
          () => ask({ model, run, signal, overBudget: () => overBudget(run, parts.limits()) }, request),
        );
        // This halts the script, which then goes on from here with a fresh budget.
        if ("spent" in reply)
          return { ...textResult("failed", `The model was not asked: ${reply.spent}`), resumable: true };
        const flaw = flawOf(reply);
        if (flaw) throw new Error(flaw);
        const answer = textOf(reply);
        const fault = findFault(answer, schema);
        if (!fault) return { ...textResult("done", answer), structured: parseAnswer(answer) };
        if (corrections === maxCorrections) throw new Error(fault);
        messages = [
          ...messages,
          { role: "assistant", blocks: [{ type: "text", text: answer }] },
          userSays(correction(fault)),
        ];
      }
    },
  });
}
