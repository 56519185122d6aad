import { fakeTools, fakeWrite } from "holdfast/testing";
import { expect, onTestFinished, test } from "vitest";
import * as guard from "./refund_limit";

test("describes a refund, and reverses it by its id", async () => {
  const { calls, restore } = fakeTools({
    orders__lookup_order: () => ({ status: "delivered", customer: "a@example.com", total: 42, refunded: 0 }),
    orders__reverse_refund: () => ({}),
  });
  onTestFinished(restore);

  const write = await fakeWrite(guard, { order_id: "ord_1", amount: 10 }, () => ({ refund_id: "re_7" }));
  expect(write.description).toBe("Pays 10 of 42 to a@example.com");
  await write.undo();
  expect(calls.at(-1)).toEqual({ tool: "orders__reverse_refund", args: { refund_id: "re_7" } });
});
