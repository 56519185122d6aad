// Skills, which the model loads when it wants one, and commands, which the user calls by name.
import { realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import * as z from "zod";
import { defineTool } from "../core/built-in";
import { errorMessage, oneLine } from "../core/text";
import type { Tool } from "../core/tool";
import { orNothing } from "../system/files";
import { flagField, parseDocument, textField } from "./front-matter";
import { below } from "./paths";
import type { SetupReader, SourceFile, TextFile } from "./reader";

const skillFile = "/SKILL.md";

/** Of two with one name, the earlier wins. */
const skillFolders = [
  ["project", ".agents/skills", skillFile],
  ["project", ".claude/skills", skillFile],
  ["project", ".github/skills", skillFile],
  ["user", ".agents/skills", skillFile],
  ["user", ".claude/skills", skillFile],
] as const;
const commandFolders = [
  ["project", ".claude/commands", ".md"],
  ["project", ".github/prompts", ".prompt.md"],
  ["user", ".claude/commands", ".md"],
] as const;

export interface Skill {
  name: string;
  description: string;
  /** What to type after the command. */
  hint: string;
  body: string;
  file: TextFile;
  isForModel: boolean;
  isForUser: boolean;
}

type Folders = typeof skillFolders | typeof commandFolders;

export function findSkills(reader: SetupReader, more: (SourceFile & { name: string })[] = []): Skill[] {
  const found = [...filesIn(reader, skillFolders), ...more].map((file) => ({
    ...file,
    name: basename(file.name),
  }));
  return firstOfEachName(readAll(reader, found)).filter(({ isForModel }) => isForModel);
}

/** With `name`, only the files that could be that command are read. */
export function findCommands(reader: SetupReader, name?: string): Skill[] {
  const skills = filesIn(reader, skillFolders).map((file) => ({ ...file, name: basename(file.name) }));
  const found = [...skills, ...filesIn(reader, commandFolders)]
    .filter((file) => name === undefined || toName(file.name) === name)
    .sort((a, b) => Number(a.owner === "user") - Number(b.owner === "user"));
  return firstOfEachName(readAll(reader, found).filter(({ isForUser }) => isForUser));
}

function filesIn(reader: SetupReader, folders: Folders): (SourceFile & { name: string })[] {
  const { root, userHome } = reader.places;
  return folders.flatMap(([owner, folder, ending]) =>
    reader.find({ path: join(owner === "user" ? userHome : root, folder), owner }, ending),
  );
}

function readAll(reader: SetupReader, found: (SourceFile & { name: string })[]): Skill[] {
  return found.flatMap(({ name, ...source }) => {
    const file = reader.read(source);
    if (!file?.text) return [];
    const document = parseDocument(file.text);
    const { body } = document;
    const firstLine = body.split("\n", 1)[0]!.replace(/^#+/, "");
    return {
      name: toName(name),
      description: oneLine(textField(document, "description") || firstLine, 1_024),
      hint: oneLine(textField(document, "argument-hint"), 100),
      body,
      file,
      isForModel: flagField(document, "disable-model-invocation") !== true,
      isForUser: flagField(document, "user-invocable") !== false,
    };
  });
}

function toName(path: string): string {
  return path
    .normalize("NFC")
    .replaceAll("/", ":")
    .replace(/[^\p{L}\p{N}_.:-]/gu, "-");
}

function firstOfEachName(skills: Skill[]): Skill[] {
  const names = new Set<string>();
  return skills.filter(({ name }) => !names.has(name) && names.add(name));
}

/** The text that the model gets, with the user's words in their places. Nothing in it is run. */
export function fillIn({ name, body, file }: Skill, typed?: string): string {
  const words = [...(typed ?? "").matchAll(/"([^"]*)"|'([^']*)'|\S+/g)].map(([all, a, b]) => a ?? b ?? all);
  // Older commands count their arguments from $1, and newer ones from $0.
  const first = /\$0(?![\d.])/.test(body) ? 0 : 1;
  const filled = body.replace(
    /\$ARGUMENTS\[(\d+)\]|\$\{?ARGUMENTS\b\}?|\$(\d)(?!\d|[.,]\d)|\$\{CLAUDE_SKILL_DIR\}/g,
    (all, index?: string, digit?: string) => {
      if (all.includes("SKILL_DIR")) return dirname(file.label);
      if (typed === undefined) return all;
      if (digit) return words[Number(digit) - first] ?? all;
      return index ? (words[Number(index)] ?? "") : typed;
    },
  );
  const notes = [
    /(^|\s)!`|^```!/m.test(body) && "The commands marked with ! have not been run. Run those that you need.",
    body.includes("${input:") && "Take each ${input:…} from the user's message, or ask for it.",
    file.label.endsWith(skillFile) &&
      `This skill's folder is ${dirname(file.label)}. The skill tool reads a file in it as ${name}/PATH.`,
  ];
  return [filled, ...notes.flatMap((each) => (each ? `(${each})` : []))].join("\n\n");
}

/** `find` looks afresh, so that a skill which has since become secret is not given. */
export function skillTool(newReader: () => SetupReader, find: (reader: SetupReader) => Skill[]): Tool {
  return defineTool({
    name: "skill",
    description: "Loads a skill: the user's own directions for a kind of task.",
    effect: "read",
    schema: z.lazy(() =>
      z.object({ name: z.string().describe("NAME, or NAME/PATH for a file in the skill's folder.") }),
    ),
    run(args) {
      const [name, ...rest] = args.name.split("/");
      const reader = newReader();
      const skills = find(reader);
      const skill = skills.find((each) => each.name === name);
      if (!skill)
        throw new Error(`There is no such skill. Skills: ${skills.map((each) => each.name).join(", ")}.`);
      try {
        return rest.join("") ? readMaterial(reader, skill, rest.join("/")) : fillIn(skill);
      } catch (error) {
        throw new Error(`${args.name} cannot be read: ${errorMessage(error)}`);
      }
    },
  });
}

function readMaterial(reader: SetupReader, { file }: Skill, given: string): string {
  const folder = realpathSync.native(dirname(file.path));
  const path = resolve(folder, given);
  const real = below(folder, path) && orNothing(() => realpathSync.native(path));
  const subpath = real && file.label.endsWith(skillFile) ? below(folder, real) : undefined;
  const isOpen = subpath && !/(^|\/)\./.test(subpath);
  const material = isOpen ? reader.readOrThrow({ path, owner: file.owner }, "any") : undefined;
  if (!material) throw new Error("the skill's folder has no such file, or it is hidden.");
  return material.text;
}
