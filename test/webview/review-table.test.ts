import fc from "fast-check";
import { expect, test } from "vitest";
import type { Hold } from "../../src/core/approval";
import type { Args } from "../../src/core/tool";
import { columnsOf, matcher, sorted, totalsOf } from "../../src/webview/review-table";

function table(all: Args[], fields: Partial<Hold>[] = []) {
  const rows = all.map((args, at) => {
    const hold = { tool: "pay", reasons: [], repeats: [], ...fields[at] } as Hold;
    return { hold, args, isEdited: args.isEdited === true };
  });
  const columns = columnsOf(rows, []);
  const column = (name: string) => columns.find(({ title }) => title === name)!;
  const totals = totalsOf(columns, [...all.keys()]).map(({ label, sum }) => `${label} ${sum}`);
  return { column, totals, filter: (words: string) => [...all.keys()].filter(matcher(columns, words)) };
}

test.each<[Args[], string[]]>([
  [[{ a: 0.1 }, { a: 0.2 }, {}, { a: null }], ["a 0.3"]],
  [[{ a: "1000.50" }, { a: "2" }, { a: -2000 }], ["a -997.50"]],
  [[{ a: 1e21 }, { a: 1e-7 }], ["a 1,000,000,000,000,000,000,000.0000001"]],
  [
    [
      { a: 1, currency: "EUR" },
      { a: 2, currency: "USD" },
    ],
    ["a (EUR) 1", "a (USD) 2"],
  ],
  [[{ a: 1, order_id: 7, userId: 8, zip: "10115" }, { a: "all" }], []],
])("%j adds up to %j", (all, totals) => expect(table(all).totals).toEqual(totals));

test("a total is exact to the cent", () => {
  const isExact = (cents: number[]) => {
    const [total = ""] = table(cents.map((each) => ({ a: each / 100 }))).totals;
    return Number(total.replace(/^a |,/g, "")) === cents.reduce((a, b) => a + b) / 100;
  };
  fc.assert(fc.property(fc.array(fc.integer(), { minLength: 1 }), isExact), { seed: 1 });
});

test("no two values look alike, and each tool has its own total", () => {
  const values = [1, "1", "", " ", null, "null", [], "[]", "a\nb", "a\\nb"];
  const { cells } = table([{}, ...values.map((a) => ({ a }))]).column("a");
  expect(new Set(cells).size).toBe(values.length + 1);
  expect(table([{ a: 1 }, { a: 2 }], [{ tool: "bill" }]).totals).toEqual(["a (bill) 1", "a (pay) 2"]);
});

test("rows sort and filter by number, and by what a guard says unless they were edited", () => {
  const said = { description: "Changes 200 rows" };
  const { column, filter } = table(
    [{ n: 10 }, {}, { n: -9 }, { n: 9.5, isEdited: true }],
    [said, {}, {}, said],
  );
  const orders = [false, true].map((isDescending) => sorted({ column: column("n"), isDescending }).join());
  expect(orders).toEqual(["2,3,0,1", "0,3,2,1"]);
  expect(["n>=9.5", "N < 0", "n=10 changes", "ROWS", "edited"].map(filter)).toEqual([
    [0, 3],
    [2],
    [0],
    [0],
    [3],
  ]);
});
