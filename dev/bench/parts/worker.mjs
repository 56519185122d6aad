// An MCP server whose `read` answers 1 KB at once, and whose `write` takes as long as it is told to.
import { setTimeout as sleep } from "node:timers/promises";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const inputSchema = { type: "object", properties: { n: { type: "number" }, ms: { type: "number" } } };
const tools = [
  { name: "read", description: "Reads.", inputSchema, annotations: { readOnlyHint: true } },
  { name: "write", description: "Writes.", inputSchema },
];
// With a number as its argument, it has that many tools in all.
for (let n = tools.length; n < Number(process.argv[2]); n++)
  tools.push({ name: `other_${n}`, description: "Is never called.", inputSchema });
const finished = [];

const server = new Server({ name: "bench", version: "1.0.0" }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, () => ({ tools }));
server.setRequestHandler(CallToolRequestSchema, async ({ params: { name, arguments: args } }) => {
  if (args.ms) await sleep(args.ms);
  const text = name === "read" ? String(args.n).padEnd(1024, "x") : `finished as ${finished.push(args.n)}`;
  return { content: [{ type: "text", text }] };
});
await server.connect(new StdioServerTransport());
