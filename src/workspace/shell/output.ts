import { isUtf8 } from "node:buffer";
import { StringDecoder } from "node:string_decoder";
import { stripVTControlCharacters } from "node:util";
import { count } from "../../core/text";
import { dataResult, type ToolResult } from "../../core/tool";
import { BatchTimer } from "../../system/waiting";

const headBytes = 8_000;
const tailBytes = 16_000;
const maxWholeBytes = 16 * 2 ** 20;
const logEveryMs = 200;
const maxLoggedAtOnce = 8_000;
/** Whatever is logged is stored with the chat. */
const maxLogged = 256_000;
/** A word that has not ended waits for its rest, since half a secret could not be masked. */
const longestWord = 2_000;

/** Keeps a command's output, or its start and its end, and passes it on at a rate that a card can follow. */
export class Output {
  readonly #log: (text: string) => void;
  readonly #timer = new BatchTimer(logEveryMs, () => this.#flush());
  readonly #decoder = new StringDecoder();
  /** All of it, until there is too much. */
  #chunks?: Buffer[] = [];
  #head = Buffer.of();
  #tail = Buffer.of();
  #size = 0;
  #flushedTo = 0;
  #logged = 0;
  #unended = "";

  constructor(log: (text: string) => void) {
    this.#log = log;
  }

  add(chunk: Buffer): void {
    if (this.#size < headBytes) this.#head = Buffer.concat([this.#head, chunk]).subarray(0, headBytes);
    this.#tail = Buffer.concat([this.#tail, chunk.subarray(-tailBytes)]).subarray(-tailBytes);
    this.#size += chunk.length;
    if (this.#size > maxWholeBytes) this.#chunks = undefined;
    this.#chunks?.push(chunk);
    this.#timer.start();
  }

  finish(isWholeWanted: boolean): ToolResult {
    this.#timer.flush();
    if (this.#unended) this.#log(this.#unended);
    if (isWholeWanted && this.#chunks) {
      const bytes = Buffer.concat(this.#chunks);
      return {
        ...dataResult(bytes.toString()),
        incomplete: isUtf8(bytes) ? undefined : "The output is not UTF-8.",
      };
    }
    const incomplete = isWholeWanted ? `The output is over ${maxWholeBytes / 2 ** 20} MiB.` : undefined;
    return { ...dataResult(excerpt(this.#head, this.#tail, this.#size).trimEnd()), incomplete };
  }

  #flush(): void {
    const waiting = this.#size - this.#flushedTo;
    this.#flushedTo = this.#size;
    if (waiting === 0 || this.#logged >= maxLogged) return;
    const shown = this.#tail.subarray(-Math.min(waiting, maxLoggedAtOnce));
    this.#logged += shown.length;
    const gap = shown.length < waiting ? "…\n…" : "";
    let text = this.#unended + gap + stripVTControlCharacters(this.#decoder.write(shown));
    if (this.#logged >= maxLogged) text += "…\n[The end of the output will be in the result.]\n";
    this.#unended = text.slice(endOfWholeWords(text));
    if (text.length > this.#unended.length) this.#log(text.slice(0, text.length - this.#unended.length));
  }
}

const jobHeadBytes = 2_000;
const jobTailBytes = 8_000;

/** The start and the latest of a job's output. Reading uses nothing up, so it can be read by anyone, at any time. */
export class JobOutput {
  #head = Buffer.of();
  #tail = Buffer.of();
  #size = 0;

  add(chunk: Buffer): void {
    if (this.#size < jobHeadBytes) this.#head = Buffer.concat([this.#head, chunk]).subarray(0, jobHeadBytes);
    this.#tail = Buffer.concat([this.#tail, chunk.subarray(-jobTailBytes)]).subarray(-jobTailBytes);
    this.#size += chunk.length;
  }

  get isWhole(): boolean {
    return this.#size <= jobHeadBytes + jobTailBytes;
  }

  text(hasEnded: boolean): string {
    const text = excerpt(this.#head, this.#tail, this.#size);
    return (hasEnded ? text : text.slice(0, endOfWholeWords(text))).trimEnd();
  }
}

function excerpt(head: Buffer, tail: Buffer, size: number): string {
  const omitted = size - head.length - tail.length;
  const gap = omitted > 0 ? `…\n[${count(omitted, "byte")} left out]\n…` : "";
  const bytes = Buffer.concat([head, Buffer.from(gap), tail.subarray(Math.max(0, -omitted))]);
  return stripVTControlCharacters(bytes.toString());
}

function endOfWholeWords(text: string): number {
  const ended = Math.max(text.lastIndexOf(" "), text.lastIndexOf("\n"), text.lastIndexOf("\r")) + 1;
  return text.length - ended > longestWord ? text.length : ended;
}
