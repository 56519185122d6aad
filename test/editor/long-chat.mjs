// A stored chat of 5,000 messages of 4 KB, for the tests and the benchmark.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const exchanges = 2500;

const paragraph = "The **order** arrived late, so `issue_refund` pays its total back to the customer. ";
const code = '```ts\nconst refund = { order_id: "ord_8841", amount: 42 };\n```';

/** Markdown of about 4 KB. */
export function longMessage(start) {
  return [start, ...Array(8).fill(paragraph.repeat(6)), code].join("\n\n");
}

/** It ends compacted, as a real one would have been, so the model can still be asked in it. */
export function writeLongChat(chatsFolder, id, title) {
  const events = Array.from({ length: exchanges }, (_, index) =>
    [
      { type: "run-started", kind: "model", text: longMessage(`Question ${index + 1}.`) },
      { type: "metered", usage: { input: 1000, cacheWrite: 0, cacheRead: 0, output: 1000, costUsd: 0.01 } },
      { type: "replied", blocks: [{ type: "text", text: longMessage(`Answer ${index + 1}.`) }], final: true },
      ...(index === exchanges - 1 ? [{ type: "compacted", summary: "Many refunds were discussed." }] : []),
      { type: "run-ended", status: "finished" },
    ].map((event) => ({ ...event, run: `run${index}` })),
  ).flat();
  const lines = [...events, { type: "chat-renamed", title, run: "" }].map((event) =>
    JSON.stringify({ v: 1, at: 1, ...event }),
  );
  mkdirSync(chatsFolder, { recursive: true });
  writeFileSync(join(chatsFolder, `${id}.jsonl`), `${lines.join("\n")}\n`);
}
