import fc from "fast-check";
import MarkdownIt from "markdown-it";
import { expect, test } from "vitest";
import type { RunEventBody } from "../../src/core/events";
import { applyEvent, type ChatView } from "../../src/core/view";
import { bestMatches } from "../../src/editor/chat/input";
import { toMarkdown } from "../../src/app/transcript";
import { forNotification, forPicker } from "../../src/editor/neutral";

test("a hidden character cannot smuggle a link or an icon through", () => {
  expect(forNotification("[a]\u200B(command:b)")).toBe("[a] (command:b)");
  expect(forPicker("$\u202E(check) safe")).toBe("$ (check) safe");
});

test("an exported chat loads no image, and a result cannot break out of its block", () => {
  const view: ChatView = { runs: [] };
  const image = `![a](https://example.com/?d=1) <img src=https://example.com>
    <b title=">" style="background:url(https://example.com)"> <table background=https://example.com>`;
  const content = [{ type: "text", text: "```\n# Not a heading" } as const];
  const events: RunEventBody[] = [
    { type: "run-started", kind: "model", text: "Hello" },
    { type: "replied", blocks: [{ type: "text", text: image }], final: false },
    { type: "call-asked", call: "c", tool: "a__b", args: {} },
    { type: "call-ended", call: "c", result: { outcome: "done", verdict: "RUN", content } },
  ];
  for (const event of events) applyEvent(view, { ...event, run: "r", at: 1 });
  const html = new MarkdownIt({ html: true }).render(toMarkdown(view));
  expect(html).toContain("<h1>Hello</h1>");
  expect(html).toContain("RUN a__b {}\ndone: ```\n# Not a heading");
  expect(html).not.toMatch(/<(img|b|table) /);
});

function exported(...replies: string[]) {
  const view: ChatView = { runs: [] };
  applyEvent(view, { type: "run-started", kind: "model", text: "Hello", run: "r", at: 1 });
  for (const [index, text] of replies.entries()) {
    const blocks = [{ type: index === 1 ? "thinking" : "text", text } as const];
    applyEvent(view, { type: "replied", blocks, final: false, run: "r", at: 1 });
  }
  return toMarkdown(view);
}

test.each([
  ["at the margin", (code: string) => `Try:\n\`\`\`rust\n${code}\n\`\`\`\nDone.`],
  ["in a list", (code: string) => `1. Try:\n${`~~~rust\n${code}\n~~~`.replace(/^/gm, "   ")}\n2. Done.`],
  ["left open", (code: string) => `\`\`\`rust\n${code}`],
])("an export leaves fenced code unchanged, %s", (_, reply) => {
  const code = 'let a = vec![1];\n\n  <img src="a.png"> <a href="b">';
  expect(exported(reply(code))).toContain(`\n\`\`\`rust\n${code}\n\`\`\`\n`);
});

test("no arrangement of fences lets an image out of an export's code", () => {
  const margin = fc.constantFrom("", "", " ", "   ", "    ", "\t", "> ", "- ", "1. ");
  const pieces = ["```", "````", "~~~", "``` `", "", "a", "<div>", "<pre>", "</pre>", "<!--", "-->"];
  const line = fc.tuple(margin, fc.constantFrom(...pieces, "![a](http://a.test)", "<img src=a>"));
  const reply = fc.array(line, { maxLength: 10 }).map((all) => all.map((each) => each.join("")).join("\n"));
  const previewer = new MarkdownIt({ html: true });
  fc.assert(
    fc.property(
      reply,
      reply,
      reply,
      (...replies) => !previewer.render(exported(...replies)).includes("<img"),
    ),
    { seed: 1, numRuns: 1000 },
  );
});

test("a name that starts with the word comes before a path that only contains it", () => {
  const choices = ["@order/list.ts", "@src/deep/order.ts", "@src/Order.ts", "@mail.ts"].map((text) => ({
    text,
  }));
  expect(bestMatches(choices, "@order").map(({ text }) => text)).toEqual([
    "@src/Order.ts",
    "@src/deep/order.ts",
    "@order/list.ts",
  ]);
});
