import { expect, test } from "vitest";
import { findScript, previewScript } from "../../src/app/scripts";
import { addExample, openScripts } from "./support";

test("the example's triage labels every ticket once, then proposes the due refunds as one batch", async () => {
  const t = await openScripts({}, { desk: true });
  addExample(t);
  const triage = findScript(t.workspace, "triage");
  const preview = await previewScript(t.workspace, triage, {}, new AbortController().signal);
  expect(preview).toEqual({ writes: [], cutShort: expect.stringContaining("result of ask_model") });

  const labels = ["refund", "refund", "other", "shipping", "refund"];
  t.model.reply(...labels.map((label) => JSON.stringify({ label, confidence: 0.9 })));
  const running = t.start("triage");
  await t.review(2);
  expect((await running).structured).toMatchObject({
    labels: labels.map((label) => ({ label })),
    refunded: ["ord_8841", "ord_8845"],
  });
  expect([t.model.requests.length, t.reviews(), t.refunds().length]).toEqual([5, 1, 2]);
});

test("a resumed script gets the model's answer from its journal", async () => {
  const t = await openScripts({}, { workers: ["a"] });
  t.model.reply('{"n": 7}');
  const running = t.run(`
    const { n } = tools.ask_model({ prompt: "Pick", schema: { type: "object", properties: { n: { type: "number" } } } });
    tools.a__read({ until: "go" });
    return n;`);
  await t.arrived(1);
  t.chat.stop();
  await running;
  t.release("go");
  expect([(await t.resume()).structured, t.model.requests.length]).toEqual([7, 1]);
});
