import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import * as z from "zod";
import { appendRecord, readRecords } from "./records.mjs";
import { orders } from "./seed.mjs";

const orderId = z
  .string()
  .regex(/^ord_\d+$/)
  .describe("For example ord_8841");
const orderShape = z.object({
  id: z.string(),
  customer: z.string(),
  status: z.enum(["delivered", "in_transit"]),
  total: z.number(),
  days_late: z.number(),
  refunded: z.number(),
});

function findOrder(id) {
  const order = orders.find((each) => each.id === id);
  if (!order) throw new Error(`There is no order ${id}.`);
  return order;
}

function withRefunds(order) {
  const reversed = new Set(readRecords("reversals").map(({ refund_id }) => refund_id));
  const refunds = readRecords("refunds").filter(
    (refund) => refund.order_id === order.id && !reversed.has(refund.refund_id),
  );
  return { ...order, refunded: refunds.reduce((sum, refund) => sum + refund.amount, 0) };
}

function answer(value) {
  return { content: [{ type: "text", text: JSON.stringify(value) }], structuredContent: value };
}

const server = new McpServer({ name: "orders", version: "1.0.0" });

server.registerTool(
  "lookup_order",
  {
    description: "Look up one order: its customer, status, total, lateness and the amount refunded so far.",
    inputSchema: z.strictObject({ order_id: orderId }),
    outputSchema: orderShape,
    annotations: { readOnlyHint: true },
  },
  ({ order_id }) => answer(withRefunds(findOrder(order_id))),
);

server.registerTool(
  "list_late",
  {
    description: "List the orders that were delivered at least this many days late.",
    inputSchema: z.strictObject({ days: z.number().min(0) }),
    outputSchema: z.object({ orders: z.array(orderShape) }),
    annotations: { readOnlyHint: true },
  },
  ({ days }) => {
    const late = orders.filter((order) => order.days_late > 0 && order.days_late >= days);
    return answer({ orders: late.map(withRefunds) });
  },
);

server.registerTool(
  "issue_refund",
  {
    description: "Pay money back to an order's customer.",
    inputSchema: z.strictObject({ order_id: orderId, amount: z.number(), reason: z.string() }),
    outputSchema: z.object({ refund_id: z.string(), order_id: z.string(), amount: z.number() }),
  },
  // Naive on purpose: it pays any amount, and pays again if asked again. Stopping that is Holdfast's job.
  ({ order_id, amount, reason }) => {
    findOrder(order_id);
    const refund = { refund_id: `re_${readRecords("refunds").length + 1}`, order_id, amount };
    appendRecord("refunds", { ...refund, reason });
    return answer(refund);
  },
);

server.registerTool(
  "reverse_refund",
  {
    description: "Take a refund back from the customer, in full.",
    inputSchema: z.strictObject({ refund_id: z.string().describe("For example re_1") }),
    outputSchema: z.object({ refund_id: z.string(), order_id: z.string(), amount: z.number() }),
  },
  ({ refund_id }) => {
    const isIt = (record) => record.refund_id === refund_id;
    const refund = readRecords("refunds").find(isIt);
    if (!refund) throw new Error(`There is no refund ${refund_id}.`);
    if (readRecords("reversals").some(isIt)) throw new Error(`${refund_id} has been reversed already.`);
    const reversal = { refund_id, order_id: refund.order_id, amount: refund.amount };
    appendRecord("reversals", reversal);
    return answer(reversal);
  },
);

await server.connect(new StdioServerTransport());
