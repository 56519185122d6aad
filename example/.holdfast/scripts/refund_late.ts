import { asyncTools, tools } from "holdfast";

export const meta = {
  description: "Refund every order that was delivered late",
  tools: ["orders__list_late", "orders__issue_refund"],
  input: {
    type: "object",
    properties: { days: { type: "number", default: 3, description: "How many days late, at least" } },
    required: ["days"],
  },
};

export async function run({ days }: { days: number }) {
  const { orders } = tools.orders__list_late({ days });
  const unpaid = orders.filter((order) => order.refunded === 0);
  console.log(`${orders.length} orders were late, and ${unpaid.length} have had no refund.`);

  const results = await Promise.allSettled(
    unpaid.map(({ id, total }) =>
      // With a key, an order is refunded once, however often this runs.
      asyncTools.orders__issue_refund({ order_id: id, amount: total, reason: "late" }, { key: `late-${id}` }),
    ),
  );
  const skipped = unpaid.filter((_, index) => results[index].status === "rejected").map(({ id }) => id);
  return { refunded: unpaid.length - skipped.length, skipped };
}
