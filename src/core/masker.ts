import { mapStrings, stringsIn } from "./json";

/** Anything shorter turns up by chance, and masking it would hide more than it protects. */
export const shortestSecret = 8;
const maskStart = "***masked";
/** Holdfast marks with this wherever it cuts a text, which may be in the middle of a secret. */
const cutMark = "…";

export interface Secret {
  /** What it is called where it was found. The mask shows this. */
  name: string;
  value: string;
}

/** Takes secret values out of text. A value is never forgotten, since one that was just replaced may still work. */
export class Masker {
  readonly #masks = new Map<string, string>();
  /** The values' lengths by a hash of their first characters, so that thousands cost one pass over a text. */
  readonly #lengths = new Map<number, Set<number>>();

  add(secrets: Secret[]): void {
    for (const { name, value } of secrets) {
      const mask = `${maskStart} ${name.replace(/[^\w.-]/g, "").slice(-40) || "secret"}***`;
      for (const line of value.split(/[\r\n]+/)) {
        const forms = [line, JSON.stringify(line).slice(1, -1), encodeURIComponent(line.toWellFormed())];
        if (line.length >= shortestSecret) for (const form of forms) this.#addForm(form, mask);
      }
    }
  }

  mask(text: string): string {
    if (this.#masks.size === 0) return text;
    const found = [...this.#findWhole(text), ...this.#findCut(text)].sort(
      (a, b) => a.start - b.start || b.end - a.end,
    );
    let [masked, copiedTo] = ["", 0];
    for (const { start, end, value } of found) {
      if (start >= copiedTo) masked += text.slice(copiedTo, start) + this.#masks.get(value);
      copiedTo = Math.max(copiedTo, end);
    }
    return masked + text.slice(copiedTo);
  }

  /** Every string in a JSON value. It is the same object if none holds a secret. */
  maskAll<Value>(value: Value): Value {
    return mapStrings(value, (text) => this.mask(text));
  }

  #addForm(value: string, mask: string): void {
    if (this.#masks.has(value)) return;
    this.#masks.set(value, mask);
    const hash = hashAt(value, 0);
    this.#lengths.set(hash, (this.#lengths.get(hash) ?? new Set<number>()).add(value.length));
  }

  *#findWhole(text: string): Generator<Found> {
    for (const [start, lengths] of placesIn(text, this.#lengths))
      for (const length of lengths) {
        const value = text.slice(start, start + length);
        if (this.#masks.has(value)) yield { start, end: start + value.length, value };
      }
  }

  /** The start of a value before a cut, and its end after one. */
  *#findCut(text: string): Generator<Found> {
    if (!text.includes(cutMark)) return;
    const [byBefore, byAfter] = [cutsByHash(text, -shortestSecret), cutsByHash(text, 1)];
    for (const value of this.#masks.keys()) {
      for (const [at, ends] of placesIn(value, byBefore)) {
        const head = value.slice(0, at + shortestSecret);
        for (const end of ends) if (text.endsWith(head, end)) yield { start: end - head.length, end, value };
      }
      for (const [at, marks] of placesIn(value, byAfter)) {
        const tail = value.slice(at);
        for (const cut of marks)
          if (text.startsWith(tail, cut + 1)) yield { start: cut + 1, end: cut + 1 + tail.length, value };
      }
    }
  }
}

interface Found {
  start: number;
  end: number;
  value: string;
}

/** After eight characters, the first has left the hash. */
function roll(hash: number, code: number): number {
  return (hash << 4) ^ code;
}

function hashAt(text: string, start: number): number {
  let hash = 0;
  for (let at = start; at < start + shortestSecret; at++) hash = roll(hash, text.charCodeAt(at));
  return hash;
}

/** Where the text is cut, by the hash of what stands at this distance from there. */
function cutsByHash(text: string, distance: number): Map<number, number[]> {
  const cuts = new Map<number, number[]>();
  for (let cut = text.indexOf(cutMark); cut >= 0; cut = text.indexOf(cutMark, cut + 1)) {
    const hash = hashAt(text, cut + distance);
    if (!cuts.get(hash)?.push(cut)) cuts.set(hash, [cut]);
  }
  return cuts;
}

/** Each place in the text whose hash has an entry. */
function placesIn<Entry>(text: string, byHash: Map<number, Entry>): [start: number, entry: Entry][] {
  const places: [number, Entry][] = [];
  for (let at = 0, hash = 0; at < text.length; at++) {
    hash = roll(hash, text.charCodeAt(at));
    const entry = byHash.get(hash);
    if (entry && at + 1 >= shortestSecret) places.push([at + 1 - shortestSecret, entry]);
  }
  return places;
}

export function holdsMask(value: unknown): boolean {
  return stringsIn(value).some((text) => text.includes(`${maskStart} `));
}

/** The workspace's one masker, which keeps up with the files that hold its secrets. */
export interface Secrets extends Pick<Masker, "add" | "mask" | "maskAll"> {
  /** Resolves once the secrets that can be known by now are. Never rejects. */
  upToDate(): Promise<void>;
  /** Begins a search for the files that hold them, which `upToDate` then waits for. */
  search(): void;
}
