import { tools, type ToolArgs, type Write } from "holdfast";

export const meta = {
  guards: "orders__issue_refund",
  tools: ["orders__lookup_order", "orders__reverse_refund"],
};

/** Runs before anyone is asked, whether the model, a script or a person proposes the refund. */
export function check({ order_id, amount }: ToolArgs<"orders__issue_refund">) {
  const order = tools.orders__lookup_order({ order_id });
  if (order.status !== "delivered") return `${order_id} has not been delivered.`;
  if (amount > order.total) return `${amount} is more than the order's total of ${order.total}.`;
}

/** A line for the card. If it has changed by the time that the refund is sent, you are asked again. */
export function describe({ order_id, amount }: ToolArgs<"orders__issue_refund">) {
  const { customer, total, refunded } = tools.orders__lookup_order({ order_id });
  return `Pays ${amount} of ${total} to ${customer}${refunded > 0 ? `, who has had ${refunded} already` : ""}`;
}

/** Runs when you undo a refund. Its write waits for your approval like any other. */
export function undo({ result }: Write<"orders__issue_refund">) {
  if (!result) throw new Error("The refund's id is not known. Look it up, and call orders__reverse_refund.");
  tools.orders__reverse_refund({ refund_id: result.refund_id });
}
