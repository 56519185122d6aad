// The lines of a team's ledger, and how they become rows of its table and back.
import * as z from "zod";
import type { Hold, Marks } from "../../core/approval";
import { isObject, parseOrNothing } from "../../core/json";
import type { WriteFacts } from "../../core/ledger";
import type { Args } from "../../core/tool";
import { digest } from "../../system/ids";
import { refuseNewerFormat } from "../../system/journal";
import type { LedgerLine } from "../entries";

const version = 1;
/** A longer result is not shared. */
const longestAttachment = 4_000_000;

export interface AskedLine {
  type: "asked";
  id: string;
  at: number;
  /** With its secrets masked. */
  hold: Hold;
  host: string;
  marks: Marks;
  print: string;
  question: string;
  argsDigest: string;
  facts?: WriteFacts;
}

export type SharedHoldLine =
  | AskedLine
  | { type: "approved"; id: string; at: number; args?: Args; argsDigest?: string }
  | { type: "declined"; id: string; at: number; reason?: string }
  | { type: "closed"; id: string; at: number };

/** An attachment is stored with its line, but read only on demand: a write's result, or a script's clock. */
export type TeamLine = (LedgerLine | SharedHoldLine | { type: "clock"; id: string; at: number }) & {
  attachment?: unknown;
};

export type Row = [number: number, login: string, type: string, subject: string, at: number, line: string];

const text = z.string();
const object = z.looseObject({});
const facts = { chat: text, run: text, tool: text, args: object };

/** A line can never be deleted, so one that a faulty client wrote must not break the others. */
const shapes = (): Record<string, z.ZodType> => ({
  intent: z.object({ ...facts, call: text, fingerprint: text, authority: z.object({ by: text }) }),
  outcome: z.object({ outcome: z.enum(["done", "failed", "not-run", "unknown"]) }),
  settled: z.object({ outcome: z.enum(["done", "not-run"]) }),
  asked: z.object({
    hold: z.object({
      ...facts,
      origin: text,
      request: text,
      batch: text,
      reasons: z.array(text),
      repeats: z.array(object),
    }),
    host: text,
    marks: object,
  }),
  declined: z.object({ reason: text.optional() }),
});
let knownShapes: Record<string, z.ZodType> | undefined;

/** As JSON. `skewMs` turns this machine's times into the database's. */
export function toRow({ attachment, ...line }: TeamLine, skewMs: number): string {
  const attached = JSON.stringify(attachment) as string | undefined;
  const intent = line.type === "intent" ? line : undefined;
  return JSON.stringify({
    type: line.type,
    subject: "id" in line ? line.id : line.type === "finished" ? line.script : "",
    at: Math.round(("at" in line ? line.at : Date.now()) + skewMs),
    key: intent?.key === undefined ? undefined : (intent.keyDigest ?? digest(intent.key)),
    // Only a script's writes are looked up by their arguments.
    print: intent?.script && intent.fingerprint,
    script: intent?.script,
    hold: intent?.hold,
    line: JSON.stringify({ ...line, v: version }),
    attachment: attached && attached.length <= longestAttachment ? attached : undefined,
    stays_open: line.type === "outcome" && line.outcome === "unknown",
    needs_second_person: line.type === "asked" && line.hold.needsSecondPerson,
  });
}

/** Undefined if the line is damaged. What the database has checked comes from its columns, never from the line. */
export function fromRow([, , type, id, at, stored]: Row, skewMs: number): TeamLine | undefined {
  const line = parseOrNothing(stored);
  if (!isObject(line) || typeof line.v !== "number") return undefined;
  refuseNewerFormat("A line of it", line.v, version);
  if ((knownShapes ??= shapes())[type]?.safeParse(line).success === false) return undefined;
  return { ...line, type, [type === "finished" ? "script" : "id"]: id, at: at - skewMs } as TeamLine;
}
