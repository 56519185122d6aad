import { StringDecoder } from "node:string_decoder";
import { stripVTControlCharacters } from "node:util";
import { count } from "../../core/text";

const headBytes = 8_000;
const tailBytes = 16_000;
const logEveryMs = 200;
const maxLoggedAtOnce = 8_000;
/** Whatever is logged is stored with the chat. */
const maxLogged = 256_000;

/** Keeps the start and the end of a command's output, and passes it on at a rate that a card can follow. */
export class Output {
  readonly #log: (text: string) => void;
  readonly #timer = setInterval(() => this.#flush(), logEveryMs);
  readonly #decoder = new StringDecoder();
  #head = Buffer.of();
  #tail = Buffer.of();
  #size = 0;
  #flushedTo = 0;
  #logged = 0;

  constructor(log: (text: string) => void) {
    this.#log = log;
  }

  add(chunk: Buffer): void {
    if (this.#size < headBytes) this.#head = Buffer.concat([this.#head, chunk]).subarray(0, headBytes);
    this.#tail = Buffer.concat([this.#tail, chunk.subarray(-tailBytes)]).subarray(-tailBytes);
    this.#size += chunk.length;
  }

  finish(): string {
    clearInterval(this.#timer);
    this.#flush();
    const omitted = this.#size - this.#head.length - this.#tail.length;
    const gap = omitted > 0 ? `\n[${count(omitted, "byte")} left out]\n` : "";
    const bytes = Buffer.concat([this.#head, Buffer.from(gap), this.#tail.subarray(Math.max(0, -omitted))]);
    return stripVTControlCharacters(bytes.toString());
  }

  #flush(): void {
    const waiting = this.#size - this.#flushedTo;
    this.#flushedTo = this.#size;
    if (waiting === 0 || this.#logged >= maxLogged) return;
    const shown = this.#tail.subarray(-Math.min(waiting, maxLoggedAtOnce));
    this.#logged += shown.length;
    const text = stripVTControlCharacters(this.#decoder.write(shown));
    const ending = this.#logged >= maxLogged ? "\n[The end of the output will be in the result.]\n" : "";
    this.#log(`${shown.length < waiting ? "\n…\n" : ""}${text}${ending}`);
  }
}
