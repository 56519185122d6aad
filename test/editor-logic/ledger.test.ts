import { expect, test } from "vitest";
import type { LedgerEntry } from "../../src/core/ledger";
import { ledgerPage } from "../../src/editor/trees/ledger-page";
import { ledgerRows, nameEach, type LedgerLookups } from "../../src/editor/trees/ledger-rows";

let made = 0;
const entry = (tool: string, args: object, more: object = {}) =>
  ({
    id: `w${made++}`,
    at: 0,
    chat: "c",
    run: "r1",
    call: "c1",
    tool,
    args,
    authority: { by: "person" },
    outcome: "done",
    ...more,
  }) as LedgerEntry;

const lookups: LedgerLookups = {
  requestOf: ({ request }) => request,
  resultOf: () => undefined,
  whyNotUndo: ({ kept }) => (kept ? undefined : "It has no guard."),
  showTime: () => "noon",
};

test.each([
  ["refund", [{ order_id: "ord_1", amount: 42 }], "ord_1 · amount 42"],
  [
    "refund",
    [1, 2].map((n) => ({ shop: "eu", currency: "EUR", why: "late", order: { id: `ord_${n}` }, amount: n })),
    "ord_1 · amount 1 · eu",
  ],
  [
    "send",
    [{ body: "Dear customer. ".repeat(9), to: "a@b.example", cc: [], subject: "Hi" }],
    "a@b.example · Hi",
  ],
  ["send", [{ to: "a\u202Eb" }], "a\\u202eb"],
  ["shell", [{ access: "workspace", command: "npm\ntest" }], "npm test"],
  ["post", ["One. ", "Two. "].map((word) => ({ room: "news", text: word.repeat(9) })), /^news · One/],
  ["launch", [{}], "launch"],
])("a call to %s is named by what tells it apart: %#", (tool, calls, name) => {
  const [first] = nameEach(calls.map((args) => entry(tool, args))).values();
  expect(first).toEqual(typeof name === "string" ? name : expect.stringMatching(name));
});

test("unknown outcomes come first however old, then runs with their edits folded", () => {
  const second = { run: "r2", request: "Mend it" };
  const entries = [
    entry("refund", { order: "ord_0" }, { outcome: "unknown", request: "Refund them" }),
    entry("refund", { order: "ord_1" }),
    entry("refund", { order: "ord_2" }, { kept: { guard: "g", name: "n" } }),
    entry("edit_file", { path: "a.js", old: "(digest)" }, second),
    entry("shell", { command: "npm test" }, { ...second, outcome: "failed" }),
    entry("write_file", { path: "b.js" }, second),
  ];
  const [teammates] = ledgerRows([{ ...entries[0]!, isRemote: true, user: "ana" }], 1, lookups);
  expect(teammates!.description).toMatch(/^outcome unknown · ana · refund/);
  const rows = ledgerRows(entries, 4, lookups);
  expect(rows).toMatchObject([
    { label: "ord_0", description: expect.stringMatching(/^outcome unknown.*Refund them$/), menu: "unknown" },
    {
      label: "Mend it",
      description: "1 write · 2 file edits · noon",
      menu: undefined,
      children: [
        { label: "npm test", description: "failed · shell · approved by a person" },
        { label: "2 file edits", children: [{ label: "b.js" }, { label: "a.js" }] },
      ],
    },
    { id: "r1", label: "Refund them", menu: "undoableRun", children: [{ label: "ord_2", menu: "undoable" }] },
    { label: "Show older writes", description: "1 more" },
  ]);
  expect(rows[1]!.children![1]!.expanded).toBeUndefined();
});

test("a write's page keeps foreign text as text, and a long number whole", () => {
  const link = '<a href="command:holdfast.settleDone">x</a>';
  const write = entry(link, { [link]: link, to: "a\u202Eb" }, { request: link, key: link });
  const html = ledgerPage(
    write,
    link,
    { text: `{"id":12345678901234567890,"x":"<a>"}`, isWhole: true },
    lookups,
  );
  expect(html).not.toMatch(/<a\b|\u202E/);
  expect(html).toContain("12345678901234567890");
  expect(html).toContain("<dd>a\\u202eb</dd>");
});

test("a run claims no count where a long ledger is only partly loaded", () => {
  const entries = [{ outcome: "unknown" }, {}, {}].map((more) => entry("refund", {}, more));
  const [, run] = ledgerRows(entries, 1, { ...lookups, isPartial: true });
  expect(run!.description).toBe("at least 3 writes · noon");
});

test("a teammate's run names its login, claims no count that it lacks, and flags a late outcome", () => {
  const remote = { isRemote: true, user: "ci" };
  const entries = [{}, {}, { overrode: "not-run" }].map((more) =>
    entry("refund", {}, { ...remote, ...more }),
  );
  const team = { ...lookups, project: "desk", isPartial: true };
  expect(ledgerRows(entries, 3, team)).toMatchObject([{ description: "ci · 3 writes · noon" }]);
  expect(ledgerRows(entries, 1, team)).toMatchObject([
    { description: "ci · at least 3 writes · noon", children: [{ icon: { name: "warning" } }] },
    { label: "Show older writes", description: undefined },
  ]);
});
