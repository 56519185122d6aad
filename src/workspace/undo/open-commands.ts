// The commands and jobs whose changes are not yet on record. They are listed for the whole home, since a worker of
// one workspace can run the code of another.
import { existsSync, lstatSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseOrNothing } from "../../core/json";
import { makePrivateFolder, orNothing, readText, syncFolder } from "../../system/files";
import { newId } from "../../system/ids";
import { refuseNewerFormat } from "../../system/journal";
import { isAlive, thisOwner } from "../../system/owner";
import { replaceFile } from "../../system/replace-file";
import { foldersAbove, pathsIn } from "../paths";
import type { RunName } from "./changes";
import type { Cover } from "./cover";
import { isChangedSince } from "./regenerated";
import type { Difference } from "./snapshot";

const formatVersion = 1;
/** The supervisor ends a command within two seconds of Holdfast's death. */
const endingMs = 4_000;
const listingMs = 20_000;

export interface CommandFacts {
  root: string;
  folders: string[];
  run: RunName;
  call: string;
  isJob: boolean;
  isConfined: boolean;
  /** The user's own, so no worker waits for what it changes. */
  isSeen: boolean;
  /** False if it runs although no snapshot could be had. */
  isSaved: boolean;
}

/** Whether a command made a change. */
export type Attribution = "yes" | "perhaps" | "no";

export class OpenCommand {
  readonly id: string;
  readonly facts: CommandFacts;
  /** By the disk's clock, which is coarser than the process's. */
  readonly startedAt: number;
  readonly #folder: string;
  #markedAt?: number;
  #end?: { at: number; paths?: Set<string> } | "unknown";

  private constructor(folder: string, facts: CommandFacts, startedAt: number) {
    [this.id, this.#folder, this.facts, this.startedAt] = [basename(folder), folder, facts, startedAt];
  }

  static begin(home: string, facts: CommandFacts): OpenCommand {
    const folder = join(home, "commands", `${thisOwner()}@${newId()}`);
    const file = join(folder, "command.json");
    makePrivateFolder(folder);
    replaceFile(file, Buffer.from(JSON.stringify({ v: formatVersion, ...facts })), { newMode: 0o600 });
    [folder, dirname(folder)].forEach(syncFolder);
    return new OpenCommand(folder, facts, statSync(file).mtimeMs);
  }

  static all(home: string): OpenCommand[] {
    const commands = join(home, "commands");
    // This is asked before every served call, and an error for a missing folder is slow to make.
    if (!existsSync(commands)) return [];
    return pathsIn(commands).flatMap((folder) => {
      const file = join(folder, "command.json");
      const startedAt = orNothing(() => statSync(file).mtimeMs);
      const facts = parseOrNothing(readText(file) ?? "") as (CommandFacts & { v: number }) | undefined;
      if (!facts || startedAt === undefined) return [];
      refuseNewerFormat(file, facts.v, formatVersion);
      if (existsSync(join(folder, "unsaved"))) facts.isSaved = false;
      return new OpenCommand(folder, facts, startedAt);
    });
  }

  get places(): Omit<Cover, "unsaved"> {
    const endRecord = { file: join(this.#folder, "ended"), folders: this.facts.folders };
    return { asideFolder: join(this.#folder, "aside"), endRecord };
  }

  /** Its process has died or given up, so whoever comes next records its changes. */
  isAbandoned(): boolean {
    return !isAlive(this.id.split("@")[0] ?? "") || existsSync(join(this.#folder, "abandoned"));
  }

  mark(as: "ended" | "abandoned"): void {
    orNothing(() => writeFileSync(join(this.#folder, as), ""));
  }

  /** The snapshot from its start is gone, so every file would look like its work. */
  loseSnapshot(): void {
    writeFileSync(join(this.#folder, "unsaved"), "");
    this.facts.isSaved = false;
  }

  /** Waits for the supervisor of an abandoned command, which may still be ending it. */
  async findEnd(): Promise<void> {
    const { file } = this.places.endRecord;
    const until = async (isDone: () => boolean, ms: number): Promise<void> => {
      for (const deadline = Date.now() + ms; !isDone() && Date.now() < deadline;) await sleep(20);
    };
    await until(() => existsSync(file), endingMs);
    await until(() => !existsSync(`${file}.part`), listingMs);
    const at = orNothing(() => statSync(file).mtimeMs);
    const paths = orNothing(() => new Set(readFileSync(`${file}.paths`, "utf8").split("\0")));
    this.#end = at === undefined ? "unknown" : { at, paths };
  }

  /** For a difference that has arisen since the command began. */
  made({ path, was, is }: Difference): Attribution {
    const end = this.#end;
    if (!end) return this.#isChangedAfterEnd(is) ? "perhaps" : "yes";
    if (end === "unknown") return "perhaps";
    const wasThere = end.paths?.has(path);
    if (!is && wasThere !== undefined) return wasThere ? "no" : "yes";
    if (!was && wasThere === false) return "no";
    // A folder's times change with what is in it.
    if (!was && wasThere && is?.entry.kind === "folder") return "yes";
    const stats = [path, ...foldersAbove(path)].map((each) => orNothing(() => lstatSync(each))).find(Boolean);
    return stats && !isChangedSince(stats, end.at + 0.001) ? "yes" : "perhaps";
  }

  /** The snapshot that follows a command takes a moment, in which other programs may write. */
  #isChangedAfterEnd(is: Difference["is"]): boolean {
    this.#markedAt ??= lstatSync(join(this.#folder, "ended"), { throwIfNoEntry: false })?.ctimeMs ?? Infinity;
    const changedAt = is?.entry.kind === "folder" ? 0 : Math.abs(is?.stamp?.[3] ?? 0);
    // A time in the future is that of a disk with another clock, and says nothing.
    return changedAt > this.#markedAt && changedAt <= Date.now() + 1;
  }

  /** For an abandoned command, the last moment at which it is known to have run. */
  get endedAt(): number | undefined {
    return this.#end === "unknown" ? this.startedAt : this.#end?.at;
  }

  remove(): void {
    rmSync(join(this.#folder, "command.json"), { force: true });
    rmSync(this.#folder, { recursive: true, force: true });
  }
}
