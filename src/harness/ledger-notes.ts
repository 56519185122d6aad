// What the ledger's readers are told besides its writes: how each result began, and the writes that were refused.
// It is a file of its own that the gate never reads, so nothing in it can pass for a send.
import { statSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { hasTrait, type Call, type Caller, type CallResult, type Gate, type Run } from "../core/call";
import type { Refusal, WriteFacts } from "../core/ledger";
import type { Secrets } from "../core/masker";
import { count, oneLine } from "../core/text";
import { resultText, type Args, type Tool } from "../core/tool";
import { findCall } from "../core/view";
import { digest } from "../system/ids";
import { Journal } from "../system/journal";
import { thisUser } from "../system/owner";
import { originOf, requestOf } from "./proposal";

const startLength = 200;
/** Masked before it is cut, since half a secret would not be recognised. */
const maskedLength = 20_000;

type NoteLine = { type: "result"; id: string; result: string } | ({ type: "refusal" } & Refusal);

/** A write as it is recorded. The ledger is kept for good, and may be handed to others. */
export function factsOf(tool: Tool, args: Args, run: Run, secrets: Secrets): WriteFacts {
  const { fileTexts = [], inputSchema } = tool;
  // A refused call may have a file's text under a misspelt name.
  const isText = (name: string): boolean =>
    fileTexts.includes(name) || (fileTexts.length > 0 && !Object.hasOwn(inputSchema.properties ?? {}, name));
  const digests = Object.keys(args)
    .filter(isText)
    .map((name) => [
      name,
      `(${count(String(args[name]).length, "character")}, digest ${digest(args[name])})`,
    ]);
  return {
    chat: run.chat,
    run: run.id,
    tool: tool.name,
    args: secrets.maskAll({ ...args, ...Object.fromEntries(digests) }),
    user: thisUser(),
    host: hostname(),
    origin: originOf(run),
    request: requestOf(run, secrets),
  };
}

export class LedgerNotes {
  readonly #reader: Journal<NoteLine>;
  readonly #writer: Journal<NoteLine>;
  readonly #secrets: Secrets;
  readonly #results = new Map<string, string>();
  readonly #refusals = new Map<string, Refusal>();

  constructor(folder: string, secrets: Secrets) {
    this.#reader = new Journal(join(folder, "ledger-notes.jsonl"));
    this.#writer = new Journal(this.#reader.file);
    this.#secrets = secrets;
  }

  /** The start of each write's result by its id, and the refusals, oldest first. It reads back no further than `mostBytes`. */
  read(mostBytes = Infinity): {
    results: ReadonlyMap<string, string>;
    refusals: ReadonlyMap<string, Refusal>;
  } {
    const { size = 0 } = statSync(this.#reader.file, { throwIfNoEntry: false }) ?? {};
    if (size - this.#reader.readTo > mostBytes) this.#reader.startAt(size - mostBytes);
    // A resumed script meets its calls again. The first note of each stands.
    this.#reader.readNew((line) => {
      if (line.type === "result" && !this.#results.has(line.id)) this.#results.set(line.id, line.result);
      if (line.type === "refusal" && !this.#refusals.has(line.id)) this.#refusals.set(line.id, line);
    });
    return { results: this.#results, refusals: this.#refusals };
  }

  /** For a hold to keep. Whoever declines it may know neither its tool nor all of the secrets. */
  factsOf(tool: Tool, args: Args, run: Run): WriteFacts {
    return factsOf(tool, args, run, this.#secrets);
  }

  /** A person's decline is noted when it is given, since its call may never be made again. */
  noteDecline(hold: string, facts: WriteFacts, reason = "", declinedBy = thisUser()): void {
    const refusal = { id: hold, at: Date.now(), outcome: "declined", declinedBy } as const;
    this.#tryToAdd(() => ({ type: "refusal", ...facts, ...refusal, result: this.#startOf(reason) }));
  }

  /** Notes the result of a write that was sent, or why the gate would not send one. */
  noteEnd(call: Call, tool: Tool | undefined, caller: Caller, result: CallResult, gate: Gate): void {
    const { run } = caller;
    const outcome = refusalIn(result);
    if ((!outcome && result.verdict !== "RUN") || hasTrait(caller, "onlyReads")) return;
    this.#tryToAdd(() => {
      const { entry, args = call.args } = findCall(run.view, call.id) ?? {};
      // After its first line, what an edit says may quote the file.
      const start = (): string =>
        this.#startOf(tool?.fileTexts ? resultText(result).split("\n", 1).join() : resultText(result));
      if (!outcome) return entry === undefined ? undefined : { type: "result", id: entry, result: start() };
      if (!tool || gate.isRead({ tool: tool.name, args }, caller)) return undefined;
      const id = digest([run.chat, call.id, outcome]).slice(0, 16);
      return {
        type: "refusal",
        id,
        at: Date.now(),
        ...this.factsOf(tool, args, run),
        outcome,
        result: start(),
      };
    });
  }

  close(): void {
    this.#reader.close();
    this.#writer.close();
  }

  #startOf(text: string): string {
    return oneLine(this.#secrets.mask(text.slice(0, maskedLength)), startLength);
  }

  /** Neither locked nor synced. A line is one append, and nothing depends on one that is lost. */
  #tryToAdd(makeLine: () => NoteLine | undefined): void {
    try {
      const line = makeLine();
      if (line) this.#writer.append(line);
    } catch {
      // A full disk must not cost a call its result, or a person their answer.
    }
  }
}

/** A call that is parked, stopped or met by an outage has not been refused. */
function refusalIn({ verdict, declinedBy, isOutage }: CallResult): Refusal["outcome"] | undefined {
  if (declinedBy === "nobody-to-ask") return "declined";
  if (verdict === "REJECT" && !isOutage) return "rejected";
  return verdict === "DENY" && !isOutage ? "denied" : undefined;
}
