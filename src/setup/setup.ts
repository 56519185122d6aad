import { dirname, join } from "node:path";
import { UsageError } from "../core/errors";
import type { Attachment } from "../core/events";
import { matchesGlob } from "../core/glob";
import type { Rule } from "../core/policy";
import type { Guidance, LoadedItem } from "../core/setup";
import { count, showJson } from "../core/text";
import type { Tool } from "../core/tool";
import { orNothing, readSmallFile } from "../system/files";
import { OtherAgentsDenials } from "./denials";
import { Instructions } from "./instructions";
import { SetupReader, type Places } from "./reader";
import { fillIn, findCommands, findSkills, skillTool, type Skill } from "./skills";

export interface SetupOptions extends Omit<Places, "isRuledOut"> {
  /** Holdfast's home. */
  home: string;
  rules(): Rule[];
  /** Where git would keep this folder's `HEAD`, if the folder were the top of a repository. */
  gitFolderOf(folder: string): string;
}

const systemNames: Record<string, string> = { darwin: "macOS", linux: "Linux", win32: "Windows" };

/** What the user has written for agents, Holdfast or any other. Making one touches no file. */
export class Setup {
  readonly denials: OtherAgentsDenials;
  readonly #options: SetupOptions;
  readonly #skillTool: Tool;
  #onRequest: Instructions["onRequest"] = [];
  #tools: Tool[] = [];

  constructor(options: SetupOptions) {
    this.#options = options;
    this.denials = new OtherAgentsDenials(options.root, options.userHome);
    this.#skillTool = skillTool(
      () => this.#newReader(),
      (reader) => findSkills(reader, this.#onRequest),
    );
  }

  /** Once a run has found a skill. The tool then stays, since a chat may have been offered it. */
  tools(): Tool[] {
    return this.#tools;
  }

  /** Reads the files afresh. Throws a `UsageError` if the main file of instructions cannot be used. */
  guidance(): Guidance {
    const reader = this.#newReader();
    const instructions = new Instructions(reader, this.#options.home);
    this.#onRequest = instructions.onRequest;
    const skills = findSkills(reader, this.#onRequest);
    if (skills.length > 0 && this.#tools.length === 0) this.#tools = [this.#skillTool];
    const denials = this.denials.counts().map(({ file, amount }): LoadedItem => ({
      kind: "denials",
      label: reader.label(file),
      detail: count(amount, "denial"),
    }));
    return {
      instructions: instructions.upFront,
      skills,
      surroundings: this.#surroundings(),
      remarks: () => [...denials, ...reader.leftOut.values()],
      instructionsFor: (paths) => instructions.for(paths),
    };
  }

  commands(): Pick<Skill, "name" | "description" | "hint">[] {
    return findCommands(this.#newReader());
  }

  /**
   * A message's attachments, with the text of the command that it starts with, if any. That is an
   * attachment so that a repository's words never pass for the user's.
   */
  withCommand(text: string, attachments: Attachment[] = []): Attachment[] | undefined {
    const all = attachments.filter(({ isCommand }) => !isCommand);
    const [, name, typed = ""] = /^\/(\S+)\s*(.*)$/s.exec(text.trim()) ?? [];
    const reader = this.#newReader();
    const [command] = name ? findCommands(reader, name) : [];
    const [refused] = reader.leftOut.values();
    if (command) {
      const content = [{ type: "text" as const, text: fillIn(command, typed) || command.description }];
      all.push({ label: `the command /${name}, from ${command.file.label}`, content, isCommand: true });
    } else if (refused) throw new UsageError(`${refused.label} cannot be read: ${refused.detail}`);
    return all.length > 0 ? all : undefined;
  }

  #newReader(): SetupReader {
    const stopsReading = ({ tool, action, when }: Rule, path: string): boolean =>
      action !== "allow" && matchesGlob(tool, "read_file") && (orNothing(() => when?.({ path })) ?? true);
    const isRuledOut = (path: string): boolean =>
      this.#options.rules().some((rule) => !rule.command && !rule.isAboutMcp && stopsReading(rule, path));
    return new SetupReader({ ...this.#options, isRuledOut });
  }

  /** Nothing in it changes more often than the day or the branch, since each change is sent to the model. */
  #surroundings(): string {
    const now = new Date();
    const day = new Date(now.getTime() - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
    const branch = this.#branch(this.#options.root);
    return [
      `Date: ${day}`,
      `System: ${systemNames[process.platform] ?? process.platform}`,
      `Folders: ${this.#options
        .folders()
        .map((folder) => showJson(folder))
        .join(", ")}`,
      ...(branch ? [`Git branch: ${branch}`] : []),
    ].join("\n");
  }

  /** Read from the disk, since git can run programs that a repository names. */
  #branch(folder: string): string | undefined {
    const head = orNothing(() => readSmallFile(join(this.#options.gitFolderOf(folder), "HEAD")))?.trim();
    if (!head) return dirname(folder) === folder ? undefined : this.#branch(dirname(folder));
    // A repository that keeps its refs in a table has `.invalid` here.
    const name = /^ref: refs\/heads\/([^\s.]\S{0,200})$/.exec(head)?.[1];
    return name ? showJson(name) : /^[\da-f]{40,64}$/.test(head) ? "none (detached)" : undefined;
  }
}
