// A review's calls as columns and cells, to be sorted, filtered and added up.
import { mayRepeat, type Hold } from "../core/approval";
import { oneLine, showJson } from "../core/text";
import type { Args } from "../core/tool";

/** With more argument names than this, they share one column. */
const mostArguments = 12;
const decimal = /^(-?\d+)(?:\.(\d+))?(?:e([+-]\d{1,3}))?$/;

/** A held call, with the arguments that would be sent. */
export interface Listed {
  hold: Hold;
  args: Args;
  isEdited: boolean;
}

export interface Column {
  title: string;
  kind: "position" | "tool" | "argument" | "remark";
  isNumeric: boolean;
  /** Whole and on one line, by the row's position. Empty where the row has nothing. */
  cells: string[];
}

export interface Sorting {
  column: Column;
  isDescending: boolean;
}

export function columnsOf(rows: Listed[], sharedReasons: string[]): Column[] {
  const column = (title: string, kind: Column["kind"], cell: (row: Listed, at: number) => string): Column => {
    return { title, kind, isNumeric: kind === "position", cells: rows.map(cell) };
  };
  const argument = (name: string): Column => ({
    ...column(showName(name), "argument", ({ args }) =>
      Object.hasOwn(args, name) ? showValue(args[name]) : "",
    ),
    isNumeric: areNumbers(rows.map(({ args }) => (Object.hasOwn(args, name) ? args[name] : null))),
  });
  const names = [...new Set(rows.flatMap(({ args }) => Object.keys(args)))];
  const hasManyTools = rows.some(({ hold }) => hold.tool !== rows[0]!.hold.tool);
  const remarks = [
    // A guard spoke of the proposed arguments, and not of an edit.
    column("Guard says", "remark", ({ hold, isEdited }) =>
      isEdited ? "" : oneLine(hold.description ?? "", Infinity),
    ),
    column("Notes", "remark", (row) => notesOf(row, sharedReasons)),
  ];
  return [
    column("#", "position", (_, at) => String(at + 1)),
    ...(hasManyTools ? [column("Tool", "tool", ({ hold }) => showValue(hold.tool))] : []),
    ...(names.length > mostArguments
      ? [column("Arguments", "argument", ({ args }) => showJson(args))]
      : names.map(argument)),
    ...remarks.filter(({ cells }) => cells.some(Boolean)),
  ];
}

function notesOf({ hold, isEdited }: Listed, sharedReasons: string[]): string {
  const notes = [
    isEdited && "Edited.",
    mayRepeat(hold) && "Possible repeat.",
    ...hold.reasons.filter((reason) => !sharedReasons.includes(reason)),
  ];
  return oneLine(notes.filter(Boolean).join(" "), Infinity);
}

function showName(name: string): string {
  return /^\w+$/.test(name) ? name : showJson(name);
}

/** Text keeps its quotes only where it could be mistaken without them, as for a number or for nothing. */
function showValue(value: unknown): string {
  const json = showJson(value);
  const isPlainText = typeof value === "string" && !/^$|^[\s"[{]|\s$|^(true|false|null)$/.test(value);
  return isPlainText && !decimal.test(value) ? json.slice(1, -1) : json;
}

/** Money often comes as text, such as "42.50". Text that is only digits is more likely a code. */
function areNumbers(values: unknown[]): boolean {
  const given = values.filter((value) => value !== null);
  return (
    given.every((value) => typeof value === "number" || (typeof value === "string" && decimal.test(value))) &&
    given.some((value) => typeof value === "number" || showJson(value).includes("."))
  );
}

function digitsOf(cell: string): string | undefined {
  return cell === "" || cell === "null" ? undefined : cell.replaceAll('"', "");
}

/** The rows' positions in this order. Rows that have no value go last, either way. */
export function sorted({ column: { cells, isNumeric }, isDescending }: Sorting): number[] {
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  const numbers = isNumeric ? cells.map((cell) => Number(digitsOf(cell))) : undefined;
  const isBlank = (at: number): number => Number(numbers ? Number.isNaN(numbers[at]) : cells[at] === "");
  const order = (a: number, b: number): number =>
    numbers ? numbers[a]! - numbers[b]! : compare(cells[a]!, cells[b]!);
  return [...cells.keys()].sort(
    (a, b) => isBlank(a) - isBlank(b) || (isDescending ? order(b, a) : order(a, b)) || 0,
  );
}

/** Every word must be somewhere in the row. A word such as `amount>100` compares a column of numbers. */
export function matcher(columns: Column[], filter: string): (at: number) => boolean {
  const searched = columns.filter(({ kind }) => kind !== "position");
  const words = filter
    .toLowerCase()
    .replace(/\s*([<>]=?|=)\s*(?=-?\d)/g, "$1")
    .split(/\s+/);
  const tests = words.filter(Boolean).map((word) => {
    const [, name, sign = "", limit] = /^(.+?)([<>]=?|=)(-?\d+(?:\.\d+)?)$/.exec(word) ?? [];
    const compared = columns.find(({ title, isNumeric }) => isNumeric && title.toLowerCase() === name);
    if (!compared)
      return (at: number) => searched.some(({ cells }) => cells[at]!.toLowerCase().includes(word));
    return (at: number) => {
      const excess = Number(digitsOf(compared.cells[at]!)) - Number(limit);
      return !Number.isNaN(excess) && sign.includes(excess > 0 ? ">" : excess < 0 ? "<" : "=");
    };
  });
  return (at) => tests.every((test) => test(at));
}

export interface Total {
  label: string;
  sum: string;
}

/** Each column of amounts, added up over the rows at these positions. Tools and currencies are kept apart. */
export function totalsOf(columns: Column[], positions: number[]): Total[] {
  const units = columns.filter(
    ({ kind, title }) => kind === "tool" || /(^|_)(currency|unit)(_?code)?$/i.test(title),
  );
  const isIdentifier = (name: string): boolean =>
    /(^|_)(id|number)$/i.test(name) || /[a-z](Id|ID|Number)$/.test(name);
  return columns
    .filter(({ kind, isNumeric, title }) => kind === "argument" && isNumeric && !isIdentifier(title))
    .flatMap(({ title, cells }) => {
      const byUnit = new Map<string, string[]>();
      for (const at of positions) {
        const digits = digitsOf(cells[at]!);
        if (digits === undefined) continue;
        const unit = units.flatMap((each) => each.cells[at] || []).join(", ");
        if (!byUnit.has(unit)) byUnit.set(unit, []);
        byUnit.get(unit)!.push(digits);
      }
      return [...byUnit].map(([unit, all]) => ({
        label: unit ? `${title} (${unit})` : title,
        sum: addUp(all),
      }));
    });
}

/** In decimal, so that 0.1 and 0.2 make 0.3. */
function addUp(numbers: string[]): string {
  let sum = 0n;
  let places = 0;
  for (const number of numbers) {
    const [, whole = "", fraction = "", exponent = 0] = decimal.exec(number)!;
    const own = fraction.length - Number(exponent);
    if (own > places) [sum, places] = [sum * 10n ** BigInt(own - places), own];
    sum += BigInt(whole + fraction) * 10n ** BigInt(places - own);
  }
  const size = sum < 0n ? -sum : sum;
  const one = 10n ** BigInt(places);
  const fraction = places > 0 ? `.${String(size % one).padStart(places, "0")}` : "";
  return `${sum < 0n ? "-" : ""}${(size / one).toLocaleString("en")}${fraction}`;
}
