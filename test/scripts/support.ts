import { cpSync } from "node:fs";
import { join } from "node:path";
import { resultText } from "../../src/core/tool";
import { callsOf } from "../../src/core/view";
import { repository, write } from "../support/folders";
import { makeProject, type Project, type ProjectOptions } from "../support/project";
import { openWindow, until } from "../support/workspace";

export const imports =
  'import { tools, asyncTools, listTools, ToolNotAllowed, ToolTimeout, ToolCallError } from "holdfast";';

/** A script whose body starts on line 3. */
export function script(body: string, meta: object = {}) {
  return `${imports} export const meta = ${JSON.stringify({ tools: ["*"], ...meta })};\nexport async function run(input: any) {\n${body}\n}\n`;
}

/** By their paths inside `.holdfast`. */
export function writeFiles({ root }: Pick<Project, "root">, files: Record<string, string>) {
  for (const [name, text] of Object.entries(files)) write(join(root, ".holdfast", name), text);
}

export function addExample({ root }: Pick<Project, "root">) {
  for (const folder of ["scripts", "guards"]) {
    cpSync(join(repository, "example/.holdfast", folder), join(root, ".holdfast", folder), {
      recursive: true,
    });
  }
}

export const allowWrites = { rules: [{ tool: "*__write", then: "allow" }] };

export async function openScripts(files: Record<string, string> = {}, options: ProjectOptions = {}) {
  const project = await makeProject(options);
  writeFiles(project, files);
  const t = openWindow(project);
  let reviews = 0;
  t.chat.events.on(({ type }) => (reviews += Number(type === "plan-held" || type === "call-held")));

  async function ended(running: ReturnType<typeof t.workspace.resume>) {
    const [call] = callsOf(await running);
    const result = t.records.whole(t.chat.id, call!.result!);
    return { ...result, text: resultText(result), log: call!.log ?? "" };
  }
  const start = (name: string, input = {}) => ended(t.workspace.call(t.chat, `script__${name}`, input));

  return {
    ...t,
    start,
    resume: () => ended(t.workspace.resume(t.chat)),
    /** Saves the body as the script `main`, and runs it. */
    run(body: string, meta: object = {}) {
      writeFiles(project, { "scripts/main.ts": script(body, meta) });
      return start("main");
    },
    /** How often a person has been asked. */
    reviews: () => reviews,
    /** Answers one review of this many writes. */
    async review(count: number, unticked: number[] = []) {
      const holds = await t.held(count);
      for (const [index, { id }] of holds.entries()) {
        t.approvals.answer(id, { kind: unticked.includes(index) ? "decline" : "approve" });
      }
      return holds;
    },
    writes: () =>
      t
        .arrivals()
        .filter(({ tool }) => tool === "write")
        .map(({ args }) => args.id),
    arrived: (count: number) => until(() => t.arrivals().length >= count),
  };
}
