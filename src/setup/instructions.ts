import { statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { UsageError } from "../core/errors";
import type { Instruction } from "../core/setup";
import { errorMessage } from "../core/text";
import { orNothing, stampOf } from "../system/files";
import { flagField, listField, parseDocument, textField } from "./front-matter";
import { anchored, below, treeMatcher } from "./paths";
import type { SetupReader, SourceFile, TextFile } from "./reader";

const deepestImport = 5;
/** For all that is given up front beside the main file, and again for all that one run touches. */
const mostKilobytes = 100;
const longestGlob = 1_000;

const folderFiles = ["AGENTS.md", "CLAUDE.md", "CLAUDE.local.md"];
const topFiles = [...folderFiles, ".claude/CLAUDE.md", ".github/copilot-instructions.md"];
/** Each with the ending of its files, and the field that holds their globs. */
const ruleFolders = [
  [".github/instructions", ".instructions.md", "applyto"],
  [".cursor/rules", ".mdc", "globs"],
  [".claude/rules", ".md", "paths"],
] as const;

interface ScopedFile {
  file: TextFile;
  scope: string;
  /** The folder that has the rule. It holds nowhere else. */
  base: string;
  matches(path: string): boolean;
}

/** The instructions of one run. No text is given twice, however many links, copies and imports lead to it. */
export class Instructions {
  readonly upFront: Instruction[];
  /** Rules that name no files, and say when they are wanted. The model loads one as it does a skill. */
  readonly onRequest: (SourceFile & { name: string })[] = [];
  readonly #reader: SetupReader;
  readonly #scoped: ScopedFile[] = [];
  /** Real paths and texts. */
  readonly #given = new Set<string>();
  readonly #foldersSeen = new Set<string>();
  #room = mostKilobytes * 1_000;

  /** Throws a `UsageError` if the main file is there and cannot be used. */
  constructor(reader: SetupReader, holdfastHome: string) {
    this.#reader = reader;
    const { root } = reader.places;
    this.#foldersSeen.add(root);
    const main = this.#readMain();
    const fromMain = this.#take(main, { isMain: true });
    this.upFront = [
      ...this.#take(reader.read({ path: join(holdfastHome, "AGENTS.md"), owner: "user" })),
      ...fromMain,
      ...topFiles.flatMap((name) => this.#take(reader.read({ path: join(root, name), owner: "project" }))),
      ...this.#readRules(root),
    ];
    this.#room = mostKilobytes * 1_000;
  }

  /** Those of the folders above each path, from the top down, and then the rules whose globs match it. */
  for(paths: string[]): Instruction[] {
    const { root, folders } = this.#reader.places;
    return paths.flatMap((given) => {
      const path = resolve(root, given);
      const top = folders().find((folder) => below(folder, path) !== undefined);
      const subpath = top && below(top, path);
      // A package's instructions are for those who work on it, and are not the user's.
      if (!top || !subpath || /(^|\/)(node_modules|site-packages|\.git)\//.test(subpath)) return [];
      const names = subpath.split("/");
      const above = [top, ...names.map((_name, at) => join(top, ...names.slice(0, at + 1)))];
      const ofFolders = above.flatMap((folder) => this.#ofFolder(folder));
      // People write a nested rule's globs from its own folder, or from the top.
      const rules = this.#scoped.filter((rule) => {
        const near = below(rule.base, path);
        return near && orNothing(() => rule.matches(near) || rule.matches(subpath));
      });
      return [...ofFolders, ...rules.flatMap(({ file, scope }) => this.#take(file, { scope }))];
    });
  }

  #readMain(): TextFile | undefined {
    const { root, isRuledOut } = this.#reader.places;
    const name = folderFiles.slice(0, 2).find((each) => stampOf(join(root, each)));
    if (!name) return undefined;
    const path = join(root, name);
    try {
      return this.#reader.readOrThrow({ path, owner: "project" });
    } catch (error) {
      // A file that the user keeps from agents on purpose is no fault.
      if (isRuledOut(name)) return undefined;
      throw new UsageError(`${path} cannot be read: ${errorMessage(error)}`);
    }
  }

  /** Gives those that always apply in `base`, and keeps the rest. `scope` is absent at the top. */
  #readRules(base: string, scope?: string): Instruction[] {
    const reader = this.#reader;
    return ruleFolders.flatMap(([folder, ending, field]) =>
      reader.find({ path: join(base, folder), owner: "project" }, ending).flatMap((found) => {
        const whole = reader.read(found);
        if (!whole) return [];
        const document = parseDocument(whole.text);
        const file = { ...whole, text: document.body };
        const globs = listField(document, field).filter(({ length }) => length <= longestGlob);
        const isForAll = globs.length > 0 ? globs.some((glob) => /^[*/]+$/.test(glob)) : field === "paths";
        if (flagField(document, "alwaysapply") === true || isForAll) return this.#take(file, { scope });
        const named = globs.join(", ") + (scope ? ` in ${scope}` : "");
        if (globs.length > 0) this.#scoped.push({ file, scope: named, base, matches: anyOfGlobs(globs) });
        else if (!textField(document, "description")) return [];
        // The list of skills has been sent by the time that a folder is touched.
        else if (scope) return this.#take(file, { scope });
        else this.onRequest.push(found);
        return [];
      }),
    );
  }

  #ofFolder(folder: string): Instruction[] {
    if (this.#foldersSeen.has(folder)) return [];
    this.#foldersSeen.add(folder);
    if (!orNothing(() => statSync(folder).isDirectory())) return [];
    const scope = `${this.#reader.label(folder)}/`;
    const own = folderFiles.flatMap((name) =>
      this.#take(this.#reader.read({ path: join(folder, name), owner: "project" }), { scope }),
    );
    return [...own, ...this.#readRules(folder, scope)];
  }

  /** A file, followed by what it imports. */
  #take(
    file: TextFile | undefined,
    about: Pick<Instruction, "isMain" | "scope"> = {},
    depth = 0,
  ): Instruction[] {
    if (!file?.text || this.#given.has(file.real)) return [];
    const { label, text, real, path, owner } = file;
    this.#given.add(real);
    const isCopy = this.#given.has(text);
    const bytes = about.isMain || isCopy ? 0 : Buffer.byteLength(text);
    if (bytes > this.#room) {
      this.#reader.leaveOut(path, `the instructions would come to over ${mostKilobytes} KB.`);
      return [];
    }
    this.#room -= bytes;
    this.#given.add(text);
    const imported = this.#importsOf(file).flatMap((target) => {
      if (depth === deepestImport)
        return this.#reader.leaveOut(target, `imports go ${deepestImport} deep at most.`) ?? [];
      const read = this.#reader.read({ path: target, owner }, owner === "user" ? "markdown" : "any");
      return this.#take(read, { scope: about.scope }, depth + 1);
    });
    return isCopy ? imported : [{ label, text, ...about }, ...imported];
  }

  /** Most words after an `@` are packages or people, so only one that names a file counts. */
  #importsOf({ text, real }: TextFile): string[] {
    const { userHome } = this.#reader.places;
    const words = [...withoutCode(text).matchAll(/(?<=^|[\s(*])@((?:\\ |[^\s`]){1,500})/g)];
    return [...new Set(words.map(([, word]) => word!))].flatMap((word) => {
      const path = word.replaceAll("\\ ", " ").replaceAll("\\", "/");
      // On Windows, merely looking at a network path signs in to its host.
      if (path.startsWith("//")) return [];
      const forms = [path, path.replace(/#.*|[.,;:!?)*]+$/, "")].map((form) =>
        form.startsWith("~/") ? join(userHome, form.slice(2)) : resolve(dirname(real), form),
      );
      return forms.find((form) => orNothing(() => statSync(form, { throwIfNoEntry: false })?.isFile())) ?? [];
    });
  }
}

function anyOfGlobs(globs: string[]): (path: string) => boolean {
  const [unwanted, wanted] = [true, false].map((isNegated) =>
    globs
      .filter((glob) => glob.startsWith("!") === isNegated)
      .map((glob) => treeMatcher(anchored(glob.replace(/^!/, "").replace(/\\(?![()[\]])/g, "/")))),
  );
  return (path) => wanted!.some((matches) => matches(path)) && !unwanted!.some((matches) => matches(path));
}

function withoutCode(markdown: string): string {
  let fence: string | undefined;
  const prose = markdown.split("\n").filter((line) => {
    const mark = /^\s*(`{3,}(?!.*`)|~{3,})/.exec(line)?.[1];
    if (fence && mark?.startsWith(fence)) fence = undefined;
    else fence ??= mark;
    return !fence && !mark;
  });
  return prose.join("\n").replace(/`[^`\n]*`/g, "");
}
