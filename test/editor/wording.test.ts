import { expect, test } from "vitest";
import type { Hold } from "../../src/core/approval";
import { holdMessage } from "../../src/editor/hold-message";
import { forNotification, forPicker } from "../../src/editor/neutral";

function hold(args: Hold["args"], repeats: Hold["repeats"] = []): Hold {
  const ids = { id: "h", chat: "c", run: "r", call: "k", batch: "b" };
  return { ...ids, tool: "mail__send", args, reasons: [], repeats, grantable: true };
}

test("a hidden character cannot smuggle a link or an icon through", () => {
  expect(forNotification("[a]\u200B(command:b)")).toBe("[a] (command:b)");
  expect(forPicker("$\u202E(check) safe")).toBe("$ (check) safe");
});

test("a notification shows short arguments whole, with hidden characters spelt out", () => {
  expect(holdMessage([hold({ to: "a\u202Eb" })], 7)).toBe(
    'Request 7: approve this call? mail__send { "to": "a\\u202eb" }',
  );
});

test("long arguments cannot push the warnings out of a notification", () => {
  const earlier = { id: "e", at: 0, args: {}, outcome: "done", sameArgs: true } as const;
  const message = holdMessage([hold({ body: "](".repeat(5000) }, [earlier])], 1);
  expect(message).toMatch(/may repeat an earlier call.*do not fit/);
  expect(message.length).toBeLessThanOrEqual(1000);
});
