import { join } from "node:path";
import { expect, test } from "vitest";
import { holdfast } from "../support/cli";
import { write } from "../support/folders";
import { call } from "../support/model-server";
import { openWorkspace } from "../support/workspace";

async function giving(text: string) {
  const t = await openWorkspace({ workers: ["a"] });
  const args = { resultFile: join(t.data, "result.json") };
  write(args.resultFile, { content: [{ type: "text", text }] });
  return { t, args, first: (await t.steps([call("a__read", args)]))[0]!.text };
}

test("a huge result reaches the model as an excerpt with its true size, and a person whole", async () => {
  const text = "row\n".repeat(2_000_000);
  const { t, args, first } = await giving(text);
  expect(first.length).toBeLessThan(50_000);
  expect(first).toContain("of 8000000");
  expect((await holdfast(t, "call", "a__read", JSON.stringify(args), "--trust")).stdout.length).toBe(
    text.length + 1,
  );
  const events = (await holdfast(t, "call", "a__read", JSON.stringify(args), "--trust", "--json")).lines();
  expect(events.find(({ type }) => type === "call-ended").result.content[0].text.length).toBe(text.length);
  await t.expectUsable();
});

test("reading on gives every character once, and never half of one", async () => {
  const text = `x${"🦊".repeat(99_999)}`;
  const { t, first } = await giving(text);
  const pages = [first];
  for (let next; (next = /read_result (\{.*\})/.exec(pages.at(-1)!));) {
    pages.push((await t.steps([call("read_result", JSON.parse(next[1]!))]))[0]!.text);
  }
  expect(pages.map((page) => page.replace(/\n\[Characters.*$/, "")).join("")).toBe(text);
});
