// A running sandbox cannot be made to hide a new secret file, so a command that could send one to its hosts is ended.
// A command may use a file that it made itself, as with `cp .env.example .env`, and Linux does not say who made one.
import type { PathPolicy } from "../path-policy";
import { foldersAbove, followLinks, isFolder, walk } from "../paths";
import type { StartedCommand } from "./shell";

/** Follows the secret files that are known not to be a foreground command's own. */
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
    this.add(this.#early);
  }

  /** For paths that the user changes in the editor. They need not exist yet. */
  addAmong(changed: string[]): void {
    const pathPolicy = this.#pathPolicy();
    const paths = changed.map((path) => followLinks(path)).filter((path) => pathPolicy.contains(path));
    const inside = [...walk(paths.filter(isFolder), () => true)].map(({ path }) => path);
    this.add([...paths, ...inside].filter((path) => !isFolder(path) && pathPolicy.isSecret(path)));
  }

  add(secrets: string[]): void {
    if (!this.#child) return void this.#early.push(...secrets);
    const hidden = new Set(this.#child.hidden);
    const pathPolicy = this.#pathPolicy();
    // A workspace may lie in a hidden folder, and is shown all the same.
    const isHidden = (path: string): boolean =>
      hidden.has(path) || foldersAbove(path).some((each) => hidden.has(each) && pathPolicy.contains(each));
    const seen = secrets.find((path) => !isHidden(path));
    if (!seen) return;
    // At once, since the editor writes the file next.
    this.#child.network?.close();
    this.#found.abort(pathPolicy.label(seen));
  }
}
