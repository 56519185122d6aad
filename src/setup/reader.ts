import { readdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import type { LoadedItem } from "../core/setup";
import { errorMessage } from "../core/text";
import { orNothing, readSmallFile, stampOf, unlessMissing } from "../system/files";
import { below } from "./paths";

const deepestFolder = 4;
const mostEntries = 2_000;

/** The workspace's judgement of files. Making one is costly, so it serves many. */
export interface FileRisks {
  /** Why a person must agree before a file of the workspace is read. */
  ofProjectFile(file: string): string | undefined;
  /** Whether a file elsewhere is secret by its own name, or by the user's globs. */
  isSecretByName(file: string): boolean;
}

export interface Places {
  root: string;
  userHome: string;
  /** The root, and the editor's other folders. */
  folders: () => string[];
  isTrusted: () => boolean;
  risks(): FileRisks;
  /** Whether a rule stops `read_file` at this path. */
  isRuledOut: (label: string) => boolean;
}

export interface SourceFile {
  path: string;
  /** The user's own files may be links to anywhere. A repository's may not. */
  owner: "user" | "project";
}

export interface TextFile extends SourceFile {
  real: string;
  label: string;
  text: string;
}

/** Every file of the set-up reaches the model through here, since none of them passes the gate. */
export class SetupReader {
  readonly places: Places;
  readonly leftOut = new Map<string, LoadedItem>();
  #risks?: FileRisks;

  constructor(places: Places) {
    this.places = places;
  }

  label(path: string): string {
    const inHome = below(this.places.userHome, path);
    return below(this.places.root, path) ?? (inHome === undefined ? path : `~/${inHome}`);
  }

  /** Undefined if it is missing, or the folder is not trusted. Throws with words that follow the file's name. */
  readOrThrow({ path, owner }: SourceFile, kind: "markdown" | "any" = "markdown"): TextFile | undefined {
    const { folders, isTrusted, isRuledOut } = this.places;
    if (owner === "project" && !isTrusted()) return undefined;
    const real = stampOf(path) && unlessMissing(() => realpathSync.native(path));
    if (!real) return undefined;
    const isInside = folders().some((folder) => below(folder, real) !== undefined);
    // A link in a cloned repository could otherwise send any of the user's files to the model.
    if (owner === "project" && !isInside) throw new Error("it leads out of this workspace.");
    if (kind === "markdown" && !/\.mdc?$/i.test(real))
      throw new Error("it leads to something other than Markdown.");
    this.#risks ??= this.places.risks();
    const risk = owner === "project" ? this.#risks.ofProjectFile(path) : undefined;
    if (risk) throw new Error(risk);
    if (owner === "user" && this.#risks.isSecretByName(real)) throw new Error("it usually holds secrets.");
    if (kind === "any" && [path, real].some((each) => isRuledOut(below(this.places.root, each) ?? each)))
      throw new Error("a rule keeps the model from reading it.");
    const text = readSmallFile(real)?.replace(/\r\n?/g, "\n").trim() ?? "";
    return { path, owner, real, label: this.label(path), text };
  }

  /** A file that cannot be used is noted, and stops nothing. */
  read(file: SourceFile, kind?: "markdown" | "any"): TextFile | undefined {
    try {
      return this.readOrThrow(file, kind);
    } catch (error) {
      return this.leaveOut(file.path, errorMessage(error));
    }
  }

  leaveOut(path: string, why: string): undefined {
    this.leftOut.set(path, { kind: "left-out", label: this.label(path), detail: why });
  }

  /** The files with this ending in a folder and those below it, in order. `name` is the way there, less the ending. */
  find(folder: SourceFile, ending: string): (SourceFile & { name: string })[] {
    if (folder.owner === "project" && !this.places.isTrusted()) return [];
    const found: string[] = [];
    const queue = [""];
    let entries = 0;
    for (const subfolder of queue) {
      const children =
        orNothing(() => readdirSync(join(folder.path, subfolder), { withFileTypes: true })) ?? [];
      const names = children.map(({ name }) => `${subfolder}/${name}`);
      // All else in a skill's folder is the skill's own material.
      const isSkill = ending.startsWith("/") && subfolder !== "" && names.includes(subfolder + ending);
      found.push(...names.filter((name) => name.endsWith(ending) && name !== ending));
      if (isSkill || subfolder.split("/").length > deepestFolder) continue;
      const inner = names.filter(
        (name, at) => !children[at]!.isFile() && !/\/(node_modules|\.git)$/.test(name),
      );
      queue.push(...inner);
      if ((entries += names.length) <= mostEntries) continue;
      this.leaveOut(folder.path, `it has over ${mostEntries} entries, and only the first were looked at.`);
      break;
    }
    return found
      .slice(0, mostEntries)
      .sort()
      .map((name) => ({ ...folder, path: join(folder.path, name), name: name.slice(1, -ending.length) }));
  }
}
