import { join } from "node:path";
import { Journal } from "../system/journal";
import { hashBytes } from "./undo/run-changes";

const formatVersion = 1;

interface Line {
  path: string;
  hash: string;
}

/** What each chat last saw of each file, so that nothing is rewritten from an old memory of it. */
export class Sightings {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  note(chat: string, path: string, bytes: Buffer): void {
    const journal = this.#journal(chat);
    try {
      journal.append({ path, hash: hashBytes(bytes) });
    } catch {
      // A full disk must not stop reading. An older note can only refuse a write, never allow one.
    } finally {
      journal.close();
    }
  }

  compare(chat: string, path: string, bytes: Buffer): "unseen" | "same" | "changed" {
    const journal = this.#journal(chat);
    let seen: string | undefined;
    journal.readNew((line) => (seen = line.path === path ? line.hash : seen));
    journal.close();
    if (seen === undefined) return "unseen";
    return seen === hashBytes(bytes) ? "same" : "changed";
  }

  #journal(chat: string): Journal<Line> {
    return new Journal(join(this.#folder, `${chat}.jsonl`), formatVersion);
  }
}
