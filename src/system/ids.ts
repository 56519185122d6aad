import { hash, randomUUID } from "node:crypto";
import { stringify } from "safe-stable-stringify";

export function newId(): string {
  // Node draws these in bulk, unlike random bytes. Both ends of one are wholly random.
  const uuid = randomUUID();
  return uuid.slice(0, 8) + uuid.slice(-8);
}

/** The same for equal JSON values, whatever the order of their keys. */
export function digest(value: unknown): string {
  // A slice of a longer text would be several times slower to compare.
  return hash("sha256", stringify(value) ?? "", "buffer").toString("hex", 0, 16);
}

export function hashBytes(bytes: Buffer | string): string {
  return hash("sha256", bytes);
}

/** The longest name of a tool or an argument that every provider takes. */
export const maxNameLength = 64;

/** The name, cut to fit and ended with a hash of what it stands for, so that it clashes with no other. */
export function withHash(name: string, original: unknown): string {
  const suffix = `_${digest(original).slice(0, 8)}`;
  return name.slice(0, maxNameLength - suffix.length) + suffix;
}
