import * as z from "zod";
import { defineTool } from "../../core/built-in";
import { hasTrait, type Run } from "../../core/call";
import { errorMessage } from "../../core/text";
import type { Assessment, CallContext, Tool } from "../../core/tool";
import { decode, type Decoded } from "../../system/encoding";
import { digest } from "../../system/ids";
import { readContents, sameBytes, staleMessage, statOrNothing, type Contents } from "../contents";
import type { Location } from "../path-policy";
import { splice, withEndingsAt } from "../splice";
import { countLines, findHunks } from "../undo/hunks";
import { lane, type ToolParts } from "./parts";
import { watchErrors } from "./reading";

/** The one thing in which `edit_file` and `write_file` differ. */
interface Rewrite {
  /** The file's new text. Throws if there can be none. */
  text: (file: Decoded | undefined) => string;
  /** What is overwritten. Only `quoted` text proves by matching that it has not changed since it was read. */
  extent: "quoted" | "every-match" | "whole";
}

interface EditPlan {
  assessment: Assessment;
  location: Location;
  /** Throws the reason when the call cannot succeed. */
  outcome: () => { current: Contents; bytes: Buffer; isSeen: boolean };
}

function defineEditingTool<Schema extends z.ZodLazy<z.ZodObject<{ path: z.ZodString }>>>(
  parts: ToolParts,
  tool: { name: string; description: string; schema: Schema; fileTexts: string[] },
  rewriteFor: (args: z.output<Schema>) => Rewrite,
): Tool {
  const planFor = (args: z.output<Schema>, run: Run): EditPlan =>
    planEdit(parts, run, args.path, rewriteFor(args));
  return defineTool({
    ...tool,
    lane,
    effect: "reversible",
    assess: (args, run) => planFor(tool.schema.parse(args), run).assessment,
    run: (args, context) => applyEdit(parts, planFor(args, context.run), context),
  });
}

function planEdit(
  { pathPolicy, editor, seenFiles }: ToolParts,
  run: Run,
  given: string,
  rewrite: Rewrite,
): EditPlan {
  const location = pathPolicy().locate(given);
  const { path, label, names: paths, readRisk, writeRisk } = location;
  const assessment: Assessment = { effect: "reversible", sensitive: writeRisk, paths, repeatable: true };
  try {
    const current = readContents(path, editor);
    if ((statOrNothing(path)?.nlink ?? 1) > 1) {
      assessment.sensitive ??= `${label} is a hard link, so this also changes the file under its other names.`;
    }
    const file = current.bytes && decode(current.bytes);
    if (current.bytes && !file) throw new Error(`${label} is a binary file.`);
    const lastSeen = current.bytes && seenFiles.compare(run.chat, path, current.bytes);
    if (lastSeen === "changed" && rewrite.extent !== "quoted") {
      throw new Error(`${label} has changed since you last saw it, so nothing was written. Read it again.`);
    }
    const after = rewrite.text(file);
    const bytes = file ? file.encode(after) : Buffer.from(after);
    if (decode(bytes)?.text !== after.replace(/^\uFEFF/, ""))
      throw new Error("The result would not be valid text.");
    assessment.change = { path, before: file?.text, after };
    const isSeen = lastSeen === "same" || rewrite.extent === "whole";
    return { assessment, location, outcome: () => ({ current, bytes, isSeen }) };
  } catch (error) {
    // Even "no match" reveals something of a secret file, so such a failure waits for approval and quotes no lines.
    const message = errorMessage(error);
    if (!readRisk) assessment.failure = message;
    const outcome = (): never => {
      throw new Error(readRisk ? message.replace(/( The nearest lines:)?\n.*/s, "") : message);
    };
    return { assessment, location, outcome };
  }
}

async function applyEdit(
  parts: ToolParts,
  { assessment, location, outcome }: EditPlan,
  context: CallContext,
): Promise<string> {
  const { changes, editor, seenFiles } = parts;
  const { run, signal, caller } = context;
  const { path, label } = location;
  const { current, bytes, isSeen } = outcome();
  const fingerprint = ({ change, sensitive }: Assessment): string => digest({ change, sensitive });
  if (fingerprint(assessment) !== fingerprint(context.assessment)) throw new Error(staleMessage);
  if (sameBytes(current.bytes, bytes)) return `${label} already has that content.`;

  // Waiting for the language server after each of a script's many edits would cost minutes.
  const newErrors =
    editor && hasTrait(caller, "wantsDiagnostics") ? watchErrors(editor, parts.pathPolicy()) : undefined;
  await changes.edit(run, path, current, bytes).catch((error: unknown) => {
    throw new Error(`${label} is unchanged: ${errorMessage(error)}`);
  });
  if (isSeen) seenFiles.note(run.chat, path, bytes);
  run.emit({ type: "files-changed", files: [{ path, label, ...changes.review(run, path).lines }] });

  const { added, removed } = countLines(
    findHunks(assessment.change?.before ?? "", assessment.change?.after ?? ""),
  );
  const report = [`${current.bytes ? "Edited" : "Created"} ${label} (+${added} -${removed}).`];
  if (current.isUnsaved)
    report.push("It has unsaved changes, so commands see this edit only once the user saves.");
  const errors = await newErrors?.(path, signal);
  if (errors) report.push(errors);
  return report.join("\n");
}

export function editFile(parts: ToolParts): Tool {
  const tool = {
    name: "edit_file",
    description:
      "Replaces the literal text `old`, which must occur exactly once unless `all` is set, with `new`. " +
      "Needs no earlier read. The user can undo it, so prefer it to the shell for changing files.",
    schema: z.lazy(() =>
      z.object({
        path: z.string().min(1),
        old: z.string().min(1),
        new: z.string(),
        all: z.boolean().optional(),
      }),
    ),
    fileTexts: ["old", "new"],
  };
  return defineEditingTool(parts, tool, (args) => ({
    extent: args.all ? "every-match" : "quoted",
    text(file) {
      if (!file) throw new Error(`${args.path} does not exist. write_file creates files.`);
      return splice(file, args);
    },
  }));
}

export function writeFile(parts: ToolParts): Tool {
  const tool = {
    name: "write_file",
    description: "Creates a file, with its folders, or replaces all of its text. The user can undo it.",
    schema: z.lazy(() => z.object({ path: z.string().min(1), content: z.string() })),
    fileTexts: ["content"],
  };
  return defineEditingTool(parts, tool, ({ path, content }) => ({
    extent: "whole",
    text(file) {
      if (file?.isUnknown)
        throw new Error(`${path} is not UTF-8, so rewriting it would lose text. Use edit_file.`);
      return file ? withEndingsAt(file.text, 0, content.replace(/^\uFEFF/, "")) : content;
    },
  }));
}
