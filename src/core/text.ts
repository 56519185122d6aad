/** Controls and invisible characters, which can move a cursor, reorder text or hide part of it. */
const controls =
  // oxlint-disable-next-line no-control-regex -- Spelt out, since Unicode's classes take milliseconds to load.
  /[\0-\x08\v-\x1F\x7F-\x9F\u061C\u200B\u200E\u200F\u2028-\u202E\u2060-\u2064\u2066-\u2069\uFEFF\u{E0000}-\u{E007F}]/gu;

export function withoutControls(text: string): string {
  return text.replace(controls, "");
}

let unseenPattern: RegExp | undefined;

/**
 * What draws as nothing or as a plain space, or turns the text around: all but tabs, line feeds, spaces, and the
 * selector and joiner inside an emoji. It is made on first use, for the time that its classes take to load.
 */
export function unseen(): RegExp {
  return (unseenPattern ??= new RegExp(
    String.raw`((?![\t\n ]|(?<=\p{ExtPict})\uFE0F|(?<=\p{ExtPict}[\uFE0F\p{EMod}]?)\u200D\p{ExtPict})[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{DI}\u2800])`,
    "gu",
  ));
}

export function replaceUnseen(text: string, spell: (character: string) => string): string {
  return /[^\t\n -~]/.test(text) ? text.replace(unseen(), spell) : text;
}

/** JSON for a person to approve: nothing is left out, and what cannot be seen is spelt as an escape. */
export function showJson(value: unknown, indent = 0): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return replaceUnseen(JSON.stringify(value, null, indent), (found) => found.split("").map(escape).join(""));
}

/** Cuts between code points and marks the cut. */
export function shorten(text: string, limit: number): string {
  return text.length <= limit ? text : `${text.slice(0, limit - 1).replace(/[\uD800-\uDBFF]$/, "")}…`;
}

export function oneLine(text: string, limit: number): string {
  return shorten(withoutControls(text).replace(/\s+/g, " ").trim(), limit);
}

/** Only the characters that every provider takes in a tool's name. */
export function safeName(text: string): string {
  return text.replace(/[^\w-]/gu, "_");
}

/** As `safeName`, for names that have been stored or sent. An emoji becomes two `_` here, and that may not change. */
export function safeStoredName(text: string): string {
  return text.replace(/[^\w-]/g, "_");
}

/** Such as "a, b and 2 more". */
export function listFirst(names: string[], limit: number): string {
  return names.slice(0, limit).join(", ") + (names.length > limit ? ` and ${names.length - limit} more` : "");
}

export function count(amount: number, noun: string): string {
  // `toLocaleString` would add some 20 ms to start-up.
  const grouped = String(amount).replace(/(?<=^\d+)(?=(\d{3})+(\.|$))/g, ",");
  return `${grouped} ${noun}${amount === 1 ? "" : "s"}`;
}

export function errorMessage(error: unknown): string {
  if (error instanceof Error) return error.message || error.name;
  return typeof error === "string" ? error : inspect(error);
}

function inspect(value: unknown): string {
  try {
    return JSON.stringify(value) ?? "undefined";
  } catch {
    return "a value that cannot be shown";
  }
}
