import { expect, test } from "vitest";
import { renderMarkdown } from "../../src/webview/markdown";

test.each([
  "<img src=https://example.com/a.png>",
  "<script>1</script>",
  "![a](https://example.com/a.png)",
  "![<img src=x>](https://example.com/a.png)",
  "![a][b]\n\n[b]: https://example.com/a.png",
  '```"><img src=x>\n1\n```',
])("nothing is loaded or run by %j", (text) => {
  expect(renderMarkdown(text)).not.toMatch(/<(img|script)/);
});

test.each([
  "[a](command:holdfast.stop)",
  "[a](javascript:void(0))",
  "[a](file:///tmp/a)",
  "[a](//example.com)",
  "<vscode://a/b>",
  "notes.md and someone@example.com",
])("there is no link in %j", (text) => {
  expect(renderMarkdown(text)).not.toContain("<a");
});

test("a web link's tooltip is its true address", () => {
  expect(renderMarkdown('[a](https://example.com/?a=1&b=2 "https://example.org")')).toContain(
    '<a href="https://example.com/?a=1&amp;b=2" title="https://example.com/?a=1&amp;b=2">a</a>',
  );
});

test("code is highlighted, and stays text", () => {
  const html = renderMarkdown('```js\nconst tag = "<img src=x>";\n```');
  expect(html).toContain('<span class="hljs-keyword">const</span>');
  expect(html).not.toContain("<img");
});

test.each([
  ["See src/a.ts:12.", ["src/a.ts 12"]],
  ["`a.test.tsx:3:7` and b.py:4-9", ["a.test.tsx 3", "b.py 4"]],
  ["[a.ts:1](https://example.com) then a.ts:2", ["a.ts 2"]],
  ['"><img src=x a.ts:5', ["a.ts 5"]],
  ["[README](README.md), [b](<my docs/b.md#L7>), [c](c.ts:3)", ["README.md 1", "my docs/b.md 7", "c.ts 3"]],
  ["Node.js:18, [a](gone.md), [b](command:a.b) and [c](#top)", []],
  ["example.com:8080, 10.0.0.1:80, //host/a.ts:1 and 12:30", []],
])("the places in %j can be clicked", (text, places) => {
  const found = renderMarkdown(text, (path) => !/^(Node|gone)/.test(path)).matchAll(
    /data-path="([^"]*)" data-line="(\d+)"/g,
  );
  expect(Array.from(found, ([, path, line]) => `${path} ${line}`)).toEqual(places);
});

test("columns are aligned without inline styles", () => {
  expect(renderMarkdown("| a |\n|--:|\n| 1 |")).toContain('<td class="align-right">1</td>');
});

test("a task list has boxes", () => {
  const html = renderMarkdown("- [ ] one\n- [x] two\n- three [ ] four");
  expect(html.replace(/<span[^>]*aria-label="([^"]*)"><\/span>/g, "$1: ")).toMatch(
    /To do: one.*Done: two.*>three \[ \] four/s,
  );
});
