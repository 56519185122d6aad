// A real MCP server that logs each call when it arrives and when it ends, and misbehaves on request.
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [worker, folder, ...extraProperties] = process.argv.slice(2);

const properties = {
  id: { type: ["string", "number"] },
  /** The call ends only once a file of this name exists. */
  until: { type: "string" },
  delayMs: { type: "number" },
  ending: { enum: ["fail", "crash"] },
  /** A file that holds the result to give. */
  resultFile: { type: "string" },
  ...Object.fromEntries(extraProperties.map((name) => [name, { type: "string" }])),
};
const inputSchema = { type: "object", properties };
const tools = [
  { name: "read", description: "Reads.", inputSchema, annotations: { readOnlyHint: true } },
  { name: "write", description: "Writes.", inputSchema },
  { name: "purge", description: "Purges.", inputSchema },
];

const log = (line) => appendFileSync(join(folder, "calls.jsonl"), `${JSON.stringify({ worker, ...line })}\n`);
let arrivals = 0;

const server = new Server({ name: worker, version: "1.0.0" }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, () => ({ tools }));
server.setRequestHandler(
  CallToolRequestSchema,
  async ({ params: { name: tool, arguments: args, _meta } }) => {
    const arrival = ++arrivals;
    log({ event: "arrived", tool, args, key: _meta?.["holdfast/idempotencyKey"] });
    if (args.ending === "crash") process.exit(1);
    if (args.delayMs) await sleep(args.delayMs);
    while (args.until && !existsSync(join(folder, args.until))) await sleep(5);
    log({ event: "ended", tool, args });
    if (args.resultFile) return JSON.parse(readFileSync(args.resultFile, "utf8"));
    return {
      content: [{ type: "text", text: `${worker} ${tool} ${String(args.id)} #${arrival}` }],
      isError: args.ending === "fail",
    };
  },
);
process.stdin.on("end", () => process.exit());
await server.connect(new StdioServerTransport());
