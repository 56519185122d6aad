// A running sandbox cannot be made to hide a new secret file, so a command that could send one to its hosts is ended.
// Linux does not say who made a file, so one of the command's own counts too, unless it holds nothing new.
import { readFileSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { orNothing } from "../../system/files";
import type { PathPolicy } from "../path-policy";
import { foldersAbove, followLinks, isFile, isFolder, pathsIn, walk } from "../paths";
import type { StartedCommand } from "./shell";

const maxComparedBytes = 2 ** 20;

/** Follows the secret files that appear while a foreground command runs. */
export class NewSecrets {
  readonly #pathPolicy: () => PathPolicy;
  readonly #found = new AbortController();
  /** Those that came while the command was starting. */
  readonly #early: string[] = [];
  #child?: StartedCommand;

  constructor(pathPolicy: () => PathPolicy) {
    this.#pathPolicy = pathPolicy;
  }

  /** Aborts once the command has been cut off. Its reason is the file's label. */
  get signal(): AbortSignal {
    return this.#found.signal;
  }

  follow(child: StartedCommand): void {
    this.#child = child;
    this.#add(this.#early);
  }

  /** For paths that the user changes in the editor. They need not exist yet. */
  addAmong(changed: string[]): void {
    const pathPolicy = this.#pathPolicy();
    const paths = changed.map((path) => followLinks(path)).filter((path) => pathPolicy.contains(path));
    const inside = [...walk(paths.filter(isFolder), () => true)].map(({ path }) => path);
    this.#add([...paths, ...inside].filter((path) => !isFolder(path) && pathPolicy.isSecret(path)));
  }

  /** For what a search has found. */
  addFound(secrets: string[]): void {
    this.#add(secrets, (path) => holdsNothingNew(path, this.#pathPolicy()));
  }

  #add(secrets: string[], isHarmless?: (path: string) => boolean): void {
    if (!this.#child) return void this.#early.push(...secrets);
    const hidden = new Set(this.#child.hidden);
    const pathPolicy = this.#pathPolicy();
    // A workspace may lie in a hidden folder, and is shown all the same.
    const isHidden = (path: string): boolean =>
      hidden.has(path) || foldersAbove(path).some((each) => hidden.has(each) && pathPolicy.contains(each));
    const seen = secrets.find((path) => !isHidden(path) && !isHarmless?.(path));
    if (!seen) return;
    // At once, since the editor writes the file next.
    this.#child.network?.close();
    this.#found.abort(pathPolicy.label(seen));
  }
}

/** It is empty, or a copy of an ordinary file beside it, as after `cp .env.example .env`. */
function holdsNothingNew(path: string, pathPolicy: PathPolicy): boolean {
  const isCopy = (): boolean => {
    const { size } = statSync(path);
    if (!isFile(path) || size > maxComparedBytes) return false;
    const isOriginal = (other: string): boolean =>
      isFile(other) &&
      statSync(other).size === size &&
      !pathPolicy.isSecret(followLinks(other)) &&
      readFileSync(other).equals(readFileSync(path));
    return size === 0 || pathsIn(dirname(path)).some(isOriginal);
  };
  return orNothing(isCopy) ?? false;
}
