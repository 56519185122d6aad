import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import * as z from "zod";
import { appendRecord, readRecords } from "./records.mjs";
import { tickets } from "./seed.mjs";

const server = new McpServer({ name: "mail", version: "1.0.0" });

server.registerTool(
  "list_tickets",
  {
    description: "List the open support tickets.",
    inputSchema: z.strictObject({}),
    annotations: { readOnlyHint: true },
  },
  () => ({ content: [{ type: "text", text: JSON.stringify({ tickets }) }] }),
);

server.registerTool(
  "send",
  {
    description: "Send an email to a customer. This cannot be undone.",
    inputSchema: z.strictObject({ to: z.string(), subject: z.string(), body: z.string() }),
  },
  // Nothing leaves this machine: the message is only written down.
  (message) => {
    const id = `mail_${readRecords("sent").length + 1}`;
    appendRecord("sent", { id, ...message });
    return { content: [{ type: "text", text: `Sent ${id} to ${message.to}.` }] };
  },
);

await server.connect(new StdioServerTransport());
