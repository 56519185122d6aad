import { ToolNotAllowed } from "holdfast";
import { fakeTools } from "holdfast/testing";
import { expect, onTestFinished, test } from "vitest";
import { run } from "./refund_late";

const orders = [
  { id: "ord_1", total: 10, refunded: 0 },
  { id: "ord_2", total: 20, refunded: 20 },
  { id: "ord_3", total: 30, refunded: 0 },
];

test("refunds each unpaid order in full, under a key", async () => {
  const { calls, restore } = fakeTools({
    orders__list_late: () => ({ orders }),
    orders__issue_refund: () => ({ refund_id: "re_1" }),
  });
  onTestFinished(restore);

  expect(await run({ days: 3 })).toEqual({ refunded: 2, skipped: [] });
  expect(calls.slice(1).map(({ args, key }) => [args.amount, key])).toEqual([
    [10, "late-ord_1"],
    [30, "late-ord_3"],
  ]);
});

test("goes on when one refund is declined", async () => {
  const { restore } = fakeTools({
    orders__list_late: () => ({ orders }),
    orders__issue_refund({ order_id }) {
      if (order_id === "ord_1") throw new ToolNotAllowed("orders__issue_refund", "Declined");
    },
  });
  onTestFinished(restore);

  expect(await run({ days: 3 })).toEqual({ refunded: 1, skipped: ["ord_1"] });
});
