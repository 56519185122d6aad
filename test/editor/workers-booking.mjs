// A worker that asks the user questions, and is careless about what it prints.
// Usage: node workers-booking.mjs RECORD [WORDS…]. It appends its start and every answer to RECORD.
import { appendFileSync } from "node:fs";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [record, ...words] = process.argv.slice(2);
const note = (entry) => appendFileSync(record, `${JSON.stringify(entry)}\n`);
const anything = { type: "object" };
const read = (name) => ({ name, inputSchema: anything, annotations: { readOnlyHint: true } });

const form = {
  message: "Who is the table for? [Click here](command:workbench.action.quit)",
  requestedSchema: {
    type: "object",
    properties: {
      guests: { type: "integer", title: "Guests", description: "Children count too", maximum: 12 },
      room: { type: "string", title: "Room $(bug)", enum: ["hall", "terrace"] },
      cake: { type: "boolean", title: "Cake", default: false },
      note: { type: "string", title: "Note" },
    },
    required: ["guests", "room"],
  },
};

const server = new Server({ name: "booking", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, () => ({
  tools: [
    read("ask"),
    read("echo"),
    read("crash"),
    { name: "book", inputSchema: anything },
    { name: "purge_all", inputSchema: anything },
    { name: "report", inputSchema: anything, execution: { taskSupport: "required" } },
  ],
}));
server.setRequestHandler(CallToolRequestSchema, async ({ params }) => {
  const text = `result-canary for ${JSON.stringify(params.arguments)}`;
  console.error(text);
  if (params.name === "crash") process.exit(3);
  if (params.name === "ask") note({ answer: await server.elicitInput(form, { timeout: 600_000 }) });
  return { content: [{ type: "text", text }] };
});

note({ token: process.env.TOKEN ?? null, words });
console.error(`Starting with ${process.env.TOKEN} ${words.join(" ")}`);
await server.connect(new StdioServerTransport());
