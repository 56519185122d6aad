import type { Readable } from "node:stream";

const newline = 0x0a;

/** Joins each line's chunks once, so a huge line costs no more than its size. A longer line than `maxBytes` is dropped. */
export function readLines(
  stream: Readable,
  maxBytes: number,
  onLine: (line: string) => void,
  onTooLong: () => void,
): void {
  let parts: Buffer[] = [];
  let size = 0;
  const take = (part: Buffer): void => {
    if (size > maxBytes) return;
    size += part.length;
    parts.push(part);
    if (size <= maxBytes) return;
    parts = [];
    onTooLong();
  };
  const finish = (): void => {
    const line = (parts.length === 1 ? parts[0]! : Buffer.concat(parts)).toString().trimEnd();
    parts = [];
    size = 0;
    if (line) onLine(line);
  };
  stream.on("data", (chunk: Buffer) => {
    let start = 0;
    while (start < chunk.length) {
      const end = chunk.indexOf(newline, start);
      if (end < 0) return take(chunk.subarray(start));
      take(chunk.subarray(start, end));
      finish();
      start = end + 1;
    }
  });
  stream.on("end", finish);
}
