// A model that does as little as it can, so that the time measured is the client's.
import { once } from "node:events";
import { createServer } from "node:http";

export const frame = (event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;

export function stream(step, calls) {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const message = {
    id: `msg_${step}`,
    type: "message",
    role: "assistant",
    model: "bench",
    content: [],
    usage,
  };
  const blocks = calls?.map(([name, input], index) => [
    { type: "tool_use", id: `toolu_${step}_${index}`, name, input: {} },
    { type: "input_json_delta", partial_json: JSON.stringify(input) },
  ]) ?? [
    [
      { type: "text", text: "" },
      { type: "text_delta", text: "Done." },
    ],
  ];
  return [
    { type: "message_start", message },
    ...blocks.flatMap(([content_block, delta], index) => [
      { type: "content_block_start", index, content_block },
      { type: "content_block_delta", index, delta },
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: { stop_reason: calls ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ]
    .map(frame)
    .join("");
}

/** Plays `steps`, each a list of `[tool, arguments]`, to `client`. Gives the time from its first request to its last. */
export async function play(steps, client) {
  const arrivals = [];
  let last = [];
  const server = createServer((request, response) => {
    if (request.method !== "POST") return void response.writeHead(404).end();
    const chunks = (last = []);
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => {
      const step = arrivals.push(performance.now()) - 1;
      response.writeHead(200, { "content-type": "text/event-stream" }).end(stream(step, steps[step]));
    });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  try {
    const output = await client({
      ANTHROPIC_API_KEY: "fake",
      ANTHROPIC_BASE_URL: `http://127.0.0.1:${server.address().port}`,
    });
    const results = JSON.parse(Buffer.concat(last))
      .messages.flatMap(({ content }) => content)
      .filter(({ type }) => type === "tool_result");
    if (results.length !== steps.flat().length || results.some(({ is_error }) => is_error)) {
      throw new Error(`The client did not make every call. ${output.stderr.slice(-1000)}`);
    }
    return { ms: arrivals.at(-1) - arrivals[0], results, output };
  } finally {
    server.close().closeAllConnections();
  }
}
