// What Holdfast is compared with, on the same workers: a bare fetch loop, or the Anthropic SDK's tool runner.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { part } from "./rig.mjs";

const [kind, ...workers] = process.argv.slice(2);
const clients = [];

async function connect(worker) {
  const client = new Client({ name: "peer", version: "1.0.0" });
  clients.push(client);
  await client.connect(new StdioClientTransport({ command: process.execPath, args: [part("worker.mjs")] }));
  return (await client.listTools()).tools.map(({ name, description, inputSchema }) => ({
    name: `${worker}__${name}`,
    description,
    input_schema: inputSchema,
    parse: (input) => input,
    run: async (input) => (await client.callTool({ name, arguments: input })).content,
  }));
}

const tools = (await Promise.all(workers.map(connect))).flat();
const request = {
  model: "claude-sonnet-5-6",
  max_tokens: 32_000,
  stream: true,
  tools,
  messages: [{ role: "user", content: "Go" }],
};

async function bareLoop() {
  for (;;) {
    const response = await fetch(`${process.env.ANTHROPIC_BASE_URL}/v1/messages`, {
      method: "POST",
      body: JSON.stringify(request),
    });
    const calls = [];
    for (const [, data] of (await response.text()).matchAll(/^data: (.*)$/gm)) {
      const { content_block: block, delta } = JSON.parse(data);
      if (block?.type === "tool_use") calls.push(block);
      if (delta?.partial_json) calls.at(-1).input = JSON.parse(delta.partial_json);
    }
    if (calls.length === 0) return;
    const run = async ({ id, name, input }) => ({
      type: "tool_result",
      tool_use_id: id,
      content: await tools.find((tool) => tool.name === name).run(input),
    });
    request.messages.push(
      { role: "assistant", content: calls },
      { role: "user", content: await Promise.all(calls.map(run)) },
    );
  }
}

async function toolRunner() {
  const { default: Anthropic } = await import("@anthropic-ai/sdk");
  await new Anthropic().beta.messages.toolRunner({ ...request, thread: false }).runUntilDone();
}

await (kind === "bare" ? bareLoop() : toolRunner());
await Promise.all(clients.map((client) => client.close()));
