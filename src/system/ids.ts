import { createHash, randomBytes } from "node:crypto";
import { stringify } from "safe-stable-stringify";

export function newId(): string {
  return randomBytes(8).toString("hex");
}

/** The same for equal JSON values, whatever the order of their keys. */
export function digest(value: unknown): string {
  return createHash("sha256")
    .update(stringify(value) ?? "")
    .digest("hex")
    .slice(0, 32);
}
