import { findInexactNumber } from "../core/json";

const suspect = /\d{16}|\d[eE]\+?\d{3}|NaN|Infinity/;
/** Strings are tracked by their quotes, since a pattern for a whole one overflows on megabytes of escapes. */
const token = /\\.|"|(?<=^|[:,[\s])(?:-?\d[\d.eE+-]*|NaN|-?Infinity)/g;

/** Makes strings of the numbers that parsing would change or refuse: a 64-bit id, or Python's `NaN`. */
export function quoteInexactNumbers(json: string): string {
  if (!suspect.test(json)) return json;
  let isInString = false;
  return json.replace(token, (found) => {
    if (found === '"') isInString = !isInString;
    if (isInString || found === '"') return found;
    return !Number.isFinite(Number(found)) || findInexactNumber(found) ? `"${found}"` : found;
  });
}
