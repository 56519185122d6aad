import { asyncTools, tools } from "holdfast";

export const meta = {
  description: "Label each ticket with the model, and refund the late orders among them",
  tools: ["mail__list_tickets", "ask_model", "orders__lookup_order", "orders__issue_refund"],
};

interface Ticket {
  id: string;
  order_id: string;
  subject: string;
  body: string;
}

interface Labelling {
  label: "refund" | "shipping" | "other";
  confidence: number;
}

const leastConfidence = 0.7;

const schema = {
  type: "object",
  properties: {
    label: { type: "string", enum: ["refund", "shipping", "other"] },
    confidence: { type: "number", minimum: 0, maximum: 1 },
  },
  required: ["label", "confidence"],
  additionalProperties: false,
};

function label({ subject, body }: Ticket): Labelling {
  const prompt = `Label this support ticket: "refund" if it asks for money back, "shipping" if it asks where a parcel is, else "other". Give your confidence, from 0 to 1.\n\n${JSON.stringify({ subject, body })}`;
  return tools.ask_model({ prompt, schema });
}

export async function run() {
  const { tickets }: { tickets: Ticket[] } = JSON.parse(tools.mail__list_tickets());
  // A look-ahead does not ask the model, so all the labels come before the first write.
  const labels = tickets.map((ticket) => ({ id: ticket.id, order_id: ticket.order_id, ...label(ticket) }));

  // The model says what a customer wants. The order says whether that is due, and how much.
  const wanted = labels.filter((each) => each.label === "refund" && each.confidence >= leastConfidence);
  const due = [...new Set(wanted.map(({ order_id }) => order_id))]
    .map((order_id) => tools.orders__lookup_order({ order_id }))
    .filter((order) => order.days_late > 0 && order.refunded === 0);

  const results = await Promise.allSettled(
    due.map(({ id, total }) =>
      asyncTools.orders__issue_refund({ order_id: id, amount: total, reason: "late" }, { key: `late-${id}` }),
    ),
  );
  const refunded = due.filter((_, index) => results[index].status === "fulfilled").map(({ id }) => id);
  return { labels, refunded };
}
