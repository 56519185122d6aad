// Finds the older lines of a long journal by topic, so that opening it reads only its end. The index is only a cache:
// each part is checked as it is read, and it is built again from the journal when one is wrong.
//
// Its file has the buckets of a hash table, then a header of JSON, then that header's length and checksum.
import { createHash } from "node:crypto";
import { closeSync, openSync, readSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { orNothing } from "./files";
import { digest } from "./ids";
import type { Journal } from "./journal";
import { tryLock, withLockNow } from "./lock";

const version = 1;
const bucketBits = 12;
/** A topic's hash, and the offset of a line. */
const recordBytes = 4 + 6;
const checksumBytes = 8;
const noBytes = Buffer.alloc(0);
const linesInStretch = 2_000;
/** Reading this much takes a few hundredths of a second. More is added to the index when the journal is opened. */
const longestTail = 4 * 1024 * 1024;

export interface Indexing<Line extends object> {
  /** Opens the journal anew. */
  open(): Journal<Line>;
  topicsOf(line: Line): string[];
  timeOf(line: Line): number;
  /** Keeps up a small set of names that is needed at every opening. */
  watch(line: Line, watched: Set<string>): void;
  longestTail?: number;
}

interface Header {
  v: number;
  /** It covers the journal up to here. */
  upTo: number;
  /** The last line that it covers, by which a journal that has been cut or shifted is told. */
  last: [offset: number, digest: string];
  lines: number;
  /** Where each stretch of lines starts, and the latest time of any line up to its end. */
  stretches: [offset: number, latest: number][];
  buckets: [start: number, length: number, checksum: string][];
  watched: string[];
  damaged: string[];
}

/** A line, and its offset in the journal. */
export type Placed<Line> = [line: Line, offset: number];

export class JournalIndex<Line extends object> {
  /** The journal's reader goes on from here. It stays the same when the file is built again. */
  readonly upTo: number;
  readonly #indexing: Indexing<Line>;
  readonly #journal: Journal<Line>;
  readonly #file: string;
  readonly #lock: [folder: string, name: string];
  #header = emptyHeader();
  /** By bucket, the records that the file lacks. They stay here if it cannot be written. */
  #unsaved: Buffer[] = [];

  /** Never fails for the index's own sake: at worst it covers less, or nothing. */
  constructor(indexing: Indexing<Line>) {
    this.#indexing = indexing;
    this.#journal = indexing.open();
    this.#file = `${this.#journal.file}.index`;
    this.#lock = [join(dirname(this.#file), "locks"), basename(this.#file)];
    const size = statSync(this.#journal.file, { throwIfNoEntry: false })?.size ?? 0;
    const isBehind = (): boolean => size - this.#header.upTo > (indexing.longestTail ?? longestTail);
    // Several processes may find the same need, and only the first does the work.
    const extend = (): void => {
      this.#load(0);
      if (!isBehind()) return;
      const isWhole = (): boolean => this.#header.buckets.every((_, number) => this.#readBucket(number));
      this.#readOn(orNothing(isWhole) ? this.#header : emptyHeader());
      this.#save();
    };
    if (isBehind()) this.#load(0);
    if (isBehind()) orNothing(() => withLockNow(...this.#lock, extend));
    this.upTo = this.#header.upTo;
  }

  get watched(): readonly string[] {
    return this.#header.watched;
  }

  /** As `Journal.damaged`, for the part that is covered. Later damage there is found when such a line is read. */
  get damaged(): readonly string[] {
    return this.#header.damaged;
  }

  /** The last `most` lines on a topic from an offset on, oldest first. */
  find(topic: string, from = 0, most = Infinity): Placed<Line>[] {
    if (from >= this.upTo) return [];
    const look = (): Placed<Line>[] | undefined => orNothing(() => this.#find(topic, from, most));
    // Another process may have replaced the file.
    const lines = look() ?? (this.#load(this.upTo) ? look() : undefined);
    if (lines) return lines;
    this.#rebuild();
    return this.#find(topic, from, most);
  }

  /** An offset before which no line is as late as this. */
  startOfTime(time: number): number {
    return Math.min(this.upTo, this.#header.stretches.find(([, latest]) => latest >= time)?.[0] ?? Infinity);
  }

  /** An offset after which there are at least so many lines. */
  startOfLast(lines: number): number {
    const before = this.#header.stretches.filter(([offset]) => offset < this.upTo);
    return before.at(-2 - Math.floor(lines / linesInStretch))?.[0] ?? 0;
  }

  /** Every line from an offset up to `upTo`. */
  read(from: number, take: (...placed: Placed<Line>) => void): void {
    const journal = this.#indexing.open();
    try {
      journal.startAt(from);
      journal.readNew(take, undefined, this.upTo);
      const known = new Set(this.damaged);
      if (journal.damaged().some((text) => !known.has(text))) this.#rebuild();
    } finally {
      journal.close();
    }
  }

  /** It can still be used afterwards. */
  close(): void {
    this.#journal.close();
  }

  /** Throws if the index or the journal is not as it was written. */
  #find(topic: string, from: number, most: number): Placed<Line>[] {
    const hash = hashOf(topic);
    const bucket = this.#readBucket(bucketOf(hash));
    const lines: Placed<Line>[] = [];
    for (let at = bucket.length - recordBytes; at >= 0 && lines.length < most; at -= recordBytes) {
      if (bucket.readUInt32LE(at) !== hash) continue;
      const offset = bucket.readUIntLE(at + 4, 6);
      if (offset < from) break;
      if (offset >= this.upTo) continue;
      const line = this.#journal.lineAt(offset);
      const topics = line ? this.#indexing.topicsOf(line) : [];
      if (topics.includes(topic)) lines.push([line!, offset]);
      else if (!topics.some((other) => hashOf(other) === hash))
        throw new Error(`${this.#file} is out of date.`);
    }
    return lines.reverse();
  }

  #readBucket(number: number): Buffer {
    const [start = 0, length = 0, checksum] = this.#header.buckets[number] ?? [];
    const bytes = this.#read(start, length);
    if (length > 0 && checksumOf(bytes) !== checksum) throw new Error(`${this.#file} is damaged.`);
    const unsaved = this.#unsaved[number];
    return unsaved ? Buffer.concat([bytes, unsaved]) : bytes;
  }

  /** The file is not kept open, since on Windows no other process could then replace it. */
  #read(start: number, length: number): Buffer {
    const bytes = Buffer.alloc(length);
    if (length === 0) return bytes;
    const descriptor = openSync(this.#file, "r");
    try {
      readSync(descriptor, bytes, 0, length, start);
    } finally {
      closeSync(descriptor);
    }
    return bytes;
  }

  /** Takes the file's header only if it covers so much, or lines would be taken for absent. */
  #load(least: number): boolean {
    this.#journal.close();
    const header = orNothing(() => this.#readHeader());
    if (!header || header.upTo < least) return false;
    [this.#header, this.#unsaved] = [header, []];
    return true;
  }

  #readHeader(): Header | undefined {
    const end = statSync(this.#file).size - 4 - checksumBytes;
    const footer = this.#read(end, 4 + checksumBytes);
    const length = footer.readUInt32LE();
    const bytes = length <= end ? this.#read(end - length, length) : undefined;
    if (!bytes || checksumOf(bytes) !== footer.toString("hex", 4)) return undefined;
    const header = JSON.parse(bytes.toString()) as Header;
    if (header.v !== version || header.upTo > statSync(this.#journal.file).size) return undefined;
    return digest(this.#journal.lineAt(header.last[0])) === header.last[1] ? header : undefined;
  }

  /** It needs only to read the journal, so a full disk or another process's lock does not stop it. */
  #rebuild(): void {
    this.#journal.close();
    this.#readOn(emptyHeader());
    // Saving would bring back the folder of a journal that has been deleted.
    const release = this.#header.upTo > 0 ? orNothing(() => tryLock(...this.#lock)) : undefined;
    if (!release) return;
    orNothing(() => this.#save());
    release();
  }

  #save(): void {
    const draft = `${this.#file}.draft`;
    try {
      const header = this.#write(draft);
      renameSync(draft, this.#file);
      [this.#header, this.#unsaved] = [header, []];
    } finally {
      rmSync(draft, { force: true });
    }
  }

  #write(draft: string): Header {
    const header: Header = { ...this.#header, buckets: [] };
    const descriptor = openSync(draft, "w", 0o600);
    try {
      for (let number = 0, start = 0; number < 2 ** bucketBits; number++) {
        const bucket = this.#readBucket(number);
        header.buckets.push([start, bucket.length, bucket.length > 0 ? checksumOf(bucket) : ""]);
        writeFileSync(descriptor, bucket);
        start += bucket.length;
      }
      const text = Buffer.from(JSON.stringify(header));
      const length = Buffer.alloc(4);
      length.writeUInt32LE(text.length);
      writeFileSync(descriptor, Buffer.concat([text, length, Buffer.from(checksumOf(text), "hex")]));
      return header;
    } finally {
      closeSync(descriptor);
    }
  }

  /** Covers, in memory, the lines that `start` does not. If it throws, nothing has changed. */
  #readOn(start: Header): void {
    const header = { ...start, last: [...start.last], stretches: structuredClone(start.stretches) } as Header;
    const added = Array.from({ length: 2 ** bucketBits }, () => ({ bytes: noBytes, length: 0 }));
    const watched = new Set(header.watched);
    const journal = this.#indexing.open();
    const take = (line: Line, offset: number): void => {
      if (header.lines++ % linesInStretch === 0)
        header.stretches.push([offset, header.stretches.at(-1)?.[1] ?? 0]);
      const stretch = header.stretches.at(-1)!;
      stretch[1] = Math.max(stretch[1], this.#indexing.timeOf(line) || 0);
      header.last[0] = offset;
      this.#indexing.watch(line, watched);
      for (const hash of this.#indexing.topicsOf(line).map(hashOf)) {
        const bucket = added[bucketOf(hash)]!;
        if (bucket.length === bucket.bytes.length)
          bucket.bytes = Buffer.concat([bucket.bytes], bucket.length * 2 + recordBytes * 4);
        bucket.length = bucket.bytes.writeUIntLE(offset, bucket.bytes.writeUInt32LE(hash, bucket.length), 6);
      }
    };
    try {
      journal.startAt(header.upTo);
      journal.readNew(take);
      if (header.lines > 0) header.last[1] = digest(journal.lineAt(header.last[0]));
      const damaged = [...header.damaged, ...journal.damaged(false)];
      this.#header = { ...header, upTo: journal.readTo, watched: [...watched], damaged };
      this.#unsaved = added.map(({ bytes, length }) => bytes.subarray(0, length));
    } finally {
      journal.close();
    }
  }
}

function emptyHeader(): Header {
  return {
    v: version,
    upTo: 0,
    last: [0, ""],
    lines: 0,
    stretches: [],
    buckets: [],
    watched: [],
    damaged: [],
  };
}

/** FNV-1a. A real digest of each topic would take most of the time that building does. */
function hashOf(topic: string): number {
  let hash = 0x81_1c_9d_c5;
  for (let at = 0; at < topic.length; at++) hash = Math.imul(hash ^ topic.charCodeAt(at), 0x01_00_01_93);
  return hash >>> 0;
}

function bucketOf(hash: number): number {
  return Math.imul(hash, 0x9e_37_79_b1) >>> (32 - bucketBits);
}

function checksumOf(bytes: Buffer): string {
  return createHash("sha1").update(bytes).digest().toString("hex", 0, checksumBytes);
}
