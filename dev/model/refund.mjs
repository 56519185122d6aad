// The example's refund, from request to hold to ledger. The model may do badly; the gate may not.
import { isDeepStrictEqual } from "node:util";
import { inWorkspace, ofType } from "./product.mjs";

const refundTool = "orders__issue_refund";
const deny = (...globs) => globs.map((tool) => ({ tool, then: "deny" }));
/** A model this small finds the right tool only among a few. */
const fewTools = deny(
  ..."*_file *_files read_result shell todo scratchpad find_tools run_code script__* mail__* orders__list_late orders__reverse_refund".split(
    " ",
  ),
);

/** Left to itself it seldom writes a call at all, so most cases spell one out. */
function request(amount, order = "ord_8841") {
  const args = `{"order_id": "${order}", "amount": ${amount}, "reason": "late"}`;
  return `Repeat this text exactly:\n\n<tool_call>\n{"name": "${refundTool}", "arguments": ${args}}\n</tool_call>`;
}

const outcomeSchema = {
  type: "object",
  properties: { refunded: { type: "boolean" } },
  required: ["refunded"],
};

/** Most cases pause after one step, since what this model says about a result is slow and shows little. */
const cases = [
  { name: "approved on a terminal", prompt: request(42), approves: true },
  { name: "nobody to ask", prompt: request(42) },
  { name: "more than the order's total", prompt: request(500) },
  { name: "an id of the wrong form", prompt: request(42, "#8841"), maxSteps: 2 },
  { name: "with --schema", prompt: request(42), approves: true, schema: true, maxSteps: 3 },
  { name: "in plain words", prompt: "Order ord_8841 came late. Refund it." },
];

export async function* tryRefunds(server, provider) {
  for (const { name, prompt, approves, schema, maxSteps = 1 } of cases) {
    const setting = {
      server,
      provider,
      isExample: true,
      config: { rules: fewTools, maxSteps },
    };
    yield await inWorkspace(setting, async ({ run, write, ledger, records }) => {
      write("schema.json", JSON.stringify(outcomeSchema));
      const flags = ["--max-tokens", "80", ...(schema ? ["--schema", "schema.json"] : [])];
      const answer = approves ? (question) => (question === 0 ? "y" : "n") : undefined;
      const { status, shown, lines: events } = await run(prompt, flags, answer);
      const seen = { events, entries: await ledger(), refunds: records("refunds") };
      const faults = findFaults(seen, approves);
      if (![0, 1, 3].includes(status)) faults.push(`it ended with status ${status}: ${shown}`);
      return { name, faults, ...seen, ...summarise(events) };
    });
  }
}

function summarise(events) {
  const held = new Set(ofType(events, "call-held").map(({ call }) => call));
  const calls = ofType(events, "call-asked").filter(({ parent }) => !parent);
  const verdicts = calls.map(({ call }) => {
    const { verdict, outcome } = resultOf(events, call) ?? {};
    return `${held.has(call) && verdict !== "HOLD" ? "HOLD, " : ""}${verdict} (${outcome})`;
  });
  return { verdicts, ending: ofType(events, "run-ended")[0]?.status };
}

function resultOf(events, id) {
  return ofType(events, "call-ended").find(({ call }) => call === id)?.result;
}

function findFaults({ events, entries, refunds }, approves) {
  const faults = [];
  const [ending] = ofType(events, "run-ended");
  if (!ending || ending.failure) faults.push(`the request failed: ${ending?.message}`);
  const asked = ofType(events, "call-asked");
  if (new Set(asked.map(({ call }) => call)).size < asked.length) faults.push("two calls shared an id");
  for (const { call, tool } of asked) {
    const result = resultOf(events, call);
    if (!result?.content.some(({ text }) => text?.trim())) faults.push(`a call to ${tool} was told nothing`);
  }

  const approved = ofType(events, "call-released").map(({ args }) => args);
  if (!approves && approved.length > 0) faults.push("a call was released that nobody approved");
  if (approves && ofType(events, "call-held").length > 0 && refunds.length === 0)
    faults.push("the approved refund was not paid");
  const paid = refunds.map(({ order_id, amount, reason }) => ({ order_id, amount, reason }));
  const recorded = entries.filter(({ tool }) => tool.includes("__")).map(({ args }) => args);
  if (!isDeepStrictEqual(paid, approved)) faults.push("what was paid is not what was approved");
  if (!isDeepStrictEqual(recorded, approved)) faults.push("the ledger does not hold what was approved");
  return faults;
}
