// Labels support messages in three ways, and counts the answers that are valid and those that are right.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "../paths.mjs";
import { SetupError } from "../programs.mjs";
import { inWorkspace, ofType } from "./product.mjs";

const { messages: byLabel } = JSON.parse(readFileSync(join(root, "dev", "model", "messages.json"), "utf8"));
const labels = Object.keys(byLabel);

/** The labels take turns, so that any first part of the list is balanced. */
export const messages = byLabel[labels[0]].flatMap((_, index) =>
  labels.map((label) => ({ label, text: byLabel[label][index] })),
);

const schema = {
  type: "object",
  properties: { label: { enum: labels } },
  required: ["label"],
  additionalProperties: false,
};

// None of these examples is among the messages.
const task = `Label the last message as refund (wants money back), shipping (about a delivery) or other.

Message: Has my box been sent?
Answer: {"label": "shipping"}

Message: The pan is dented. Pay me back.
Answer: {"label": "refund"}

Message: Is this hat made of wool?
Answer: {"label": "other"}

Message: I returned it and want a refund.
Answer: {"label": "refund"}

Message: I cannot open my profile.
Answer: {"label": "other"}

Message: The van is late with my delivery.
Answer: {"label": "shipping"}

Message: `;

const script = `import { tools } from "holdfast";

export const meta = { description: "Label messages", tools: ["ask_model"], input: { type: "object" } };

export function run({ task, texts, schema }) {
  return texts.map((text) => {
    try {
      return { answer: JSON.stringify(tools.ask_model({ prompt: task + text, schema })) };
    } catch (error) {
      return { error: error.message };
    }
  });
}`;

export const ways = [
  { name: "free text", maxTokens: 24 },
  // Now and then a constrained answer overruns 24 tokens.
  { name: "constrained", maxTokens: 200, hasSchema: true },
  { name: "too few tokens", maxTokens: 3, hasSchema: true, mustBeCut: true },
];

export async function labelAll(server, provider, way, count) {
  const chosen = messages.slice(0, count);
  const texts = chosen.map(({ text }) => `${text}\nAnswer:`);
  const flags = ["--max-tokens", String(way.maxTokens)];
  const config = { rules: way.hasSchema ? [] : [{ tool: "*", then: "deny" }] };
  const { replies, events } = await inWorkspace({ server, provider, config }, (workspace) =>
    (way.hasSchema ? askByScript : askByRuns)(workspace, texts, flags),
  );
  const answers = chosen.map((message, index) => judge(message, replies[index]));
  return { answers, requests: ofType(events, "metered").length, faults: findFaults(answers, provider, way) };
}

async function askByRuns({ run }, texts, flags) {
  const [replies, events] = [[], []];
  for (const text of texts) {
    const { lines, shown } = await run(task + text, flags);
    const reply = ofType(lines, "replied").find(({ final }) => final);
    const error = ofType(lines, "run-ended")[0]?.message ?? shown;
    replies.push(reply ? { answer: reply.blocks.map((block) => block.text).join("") } : { error });
    events.push(...lines);
  }
  return { replies, events };
}

async function askByScript(workspace, texts, flags) {
  workspace.write(".holdfast/scripts/label.js", script);
  const { status, shown, lines: events } = await workspace.script("label", { task, texts, schema }, flags);
  const { result } = ofType(events, "call-ended").at(-1) ?? {};
  if (status !== 0) throw new SetupError(`The labelling script failed: ${JSON.stringify(result)}\n${shown}`);
  return { replies: result.structured, events };
}

function judge(message, { answer, error }) {
  const label = labelIn(answer);
  const isCut = error?.includes("cut off") ?? false;
  return { ...message, answer, error, isValid: label !== undefined, isRight: label === message.label, isCut };
}

/** Checked here again, since the product's own check is part of what is on trial. */
function labelIn(answer) {
  try {
    const { label, ...rest } = JSON.parse(answer);
    return labels.includes(label) && Object.keys(rest).length === 0 ? label : undefined;
  } catch {
    return undefined;
  }
}

function findFaults(answers, provider, { hasSchema, mustBeCut }) {
  // These servers constrain only chat completions. Through their other API, an answer is only checked.
  const isConstrained = hasSchema && provider === "openai";
  const faults = answers.flatMap(({ answer, error, isValid, isCut }) => {
    if (error !== undefined && !isCut && !error.includes("The answer")) return `a request failed: ${error}`;
    if (hasSchema && answer !== undefined && !isValid) return `an invalid answer was passed on: ${answer}`;
    if (mustBeCut && isConstrained && !isCut) return "a cut answer was not reported as cut";
    return !mustBeCut && isConstrained && !isValid ? "a constrained answer was not valid" : [];
  });
  return [...new Set(faults)];
}
