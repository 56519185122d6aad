import { tools } from "holdfast";

export const meta = { guards: "orders__issue_refund", tools: ["orders__lookup_order"] };

/** Runs before anyone is asked, whether the model, a script or a person proposes the refund. */
export function check({ order_id, amount }: { order_id: string; amount: number }) {
  const order = tools.orders__lookup_order({ order_id });
  if (order.status !== "delivered") return `${order_id} has not been delivered.`;
  if (amount > order.total) return `${amount} is more than the order's total of ${order.total}.`;
}
