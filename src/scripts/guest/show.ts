/** A value as one piece of a log line. */
export function show(value: unknown): string {
  if (typeof value !== "object" || value === null || value instanceof Error) return String(value);
  try {
    return JSON.stringify(value, spellOut) ?? "undefined";
  } catch {
    return "[an object that cannot be shown]";
  }
}

function spellOut(_name: string, value: unknown): unknown {
  if (value instanceof Map || value instanceof Set) return [...value];
  return typeof value === "bigint" || value instanceof Error ? String(value) : value;
}
