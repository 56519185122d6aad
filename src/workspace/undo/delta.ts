import { hashBytes } from "../contents";
import { sharedEnds } from "../shared-ends";

/** Bytes, told as the two ends that they share with some others and what lies between. */
export interface Delta {
  head: number;
  base64: string;
  tail: number;
  hash: string;
}

export function toDelta(bytes: Buffer, base: Buffer = Buffer.of()): Delta {
  const [head, tail] = sharedEnds(base, bytes);
  return { head, base64: bytes.toString("base64", head, bytes.length - tail), tail, hash: hashBytes(bytes) };
}

/** Undefined if the delta is damaged, or was made against other bytes. */
export function fromDelta(
  { head, base64, tail, hash }: Delta,
  base: Buffer = Buffer.of(),
): Buffer | undefined {
  const middle = Buffer.from(base64, "base64");
  const bytes = Buffer.concat([base.subarray(0, head), middle, base.subarray(base.length - tail)]);
  return hashBytes(bytes) === hash ? bytes : undefined;
}
