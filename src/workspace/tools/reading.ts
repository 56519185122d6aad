// The tools that only look: read_file, list_files, search_files and diagnostics.
import { relative, resolve, sep } from "node:path";
import * as z from "zod";
import { defineTool } from "../../core/built-in";
import { hasTrait } from "../../core/call";
import { count, oneLine, shorten } from "../../core/text";
import { dataResult, type Assessment, type Tool, type ToolResult } from "../../core/tool";
import { decode, forReading } from "../../system/encoding";
import { fitImage } from "../../system/images";
import { maxReadBytes, readContents } from "../contents";
import { fileFilter } from "../globs";
import type { Diagnostic, FilesEditor } from "../options";
import type { Location, PathPolicy } from "../path-policy";
import { isWithin } from "../paths";
import { visibleFiles } from "../ripgrep";
import { lane, type ToolParts } from "./parts";

const defaultLines = 2_000;
const maxCharacters = 40_000;

const readSchema = z.lazy(() =>
  z.object({
    path: z.string().min(1),
    offset: z.int().min(1).optional().describe("The first line, from 1."),
    limit: z.int().min(1).optional().describe("How many lines."),
  }),
);

export function readFile({ pathPolicy, editor, seenFiles }: ToolParts): Tool {
  return defineTool({
    name: "read_file",
    description:
      "Reads a text file, a page at a time and with its unsaved changes, or shows an image. " +
      "Paths are relative to the workspace. Secret files and those outside it need approval.",
    effect: "read",
    lane,
    schema: readSchema,
    assess: (args) => assessRead(pathPolicy().locate(readSchema.parse(args).path)),
    async run({ path: given, offset = 1, limit }, { assessment, authority, run, caller }) {
      const location = pathPolicy().locate(given);
      checkRead(location, assessment);
      const { path, label } = location;
      const { bytes } = readContents(path, editor, maxReadBytes);
      if (!bytes) throw new Error(`${label} does not exist. list_files finds files by name.`);
      const file = decode(bytes);
      if (!file) {
        if (/\.(png|jpe?g|gif|webp)$/i.test(path)) return { outcome: "done", content: await fitImage(bytes) };
        throw new Error(`${label} is a binary file of ${count(bytes.length, "byte")}.`);
      }
      const bounds = hasTrait(caller, "wantsWhole")
        ? { lines: limit ?? Infinity, characters: Infinity }
        : { lines: limit ?? defaultLines, characters: maxCharacters };
      const { text, position } = page(forReading(file), offset, bounds);
      // What a guard reads, the model has not seen.
      if (hasTrait(caller, "seesFiles")) seenFiles.note(run.chat, path, bytes);
      const incomplete = file.isUnknown
        ? "Not UTF-8: each \uFFFD stands for a byte that is not ASCII."
        : undefined;
      const isOpened = authority?.by === "person" || assessment.sensitive !== undefined;
      // A note follows on a line of its own, so a last line ending would look like an empty line of the file.
      const shown = position && !hasTrait(caller, "wantsWhole") ? text.replace(/\r?\n$/, "") : text;
      return {
        ...dataResult(shown, position, incomplete && `[${incomplete}]`),
        incomplete,
        ...(isOpened && { isUnmasked: true }),
      };
    },
  });
}

function assessRead({ readRisk, names }: Location): Assessment {
  return { effect: "read", sensitive: readRisk, paths: names };
}

/** A link may have been pointed elsewhere since the gate decided on the call. */
function checkRead({ readRisk }: Location, { sensitive }: Assessment): void {
  if (readRisk && readRisk !== sensitive) throw new Error("The path now leads somewhere else. Ask again.");
}

/** `position` is set unless the page is the whole file. */
function page(
  text: string,
  offset: number,
  { lines: limit, characters }: { lines: number; characters: number },
): { text: string; position?: string } {
  let [total, last, start, end] = [0, offset - 1, 0, 0];
  for (let at = 0; at < text.length;) {
    const next = text.indexOf("\n", at) + 1 || text.length;
    total += 1;
    if (total === offset) start = at;
    const fits = total > offset && total < offset + limit && next - start <= characters;
    if (total === offset || fits) [last, end] = [total, next];
    at = next;
  }
  if (offset > Math.max(total, 1)) throw new Error(`The file has only ${count(total, "line")}.`);
  const isCut = end - start > characters;
  if (offset === 1 && last === total && !isCut) return { text };
  const cut = isCut ? " The line is too long, and was cut." : "";
  const more = last < total ? ` Continue with offset ${last + 1}.` : "";
  return {
    text: shorten(text.slice(start, end), characters),
    position: `[Lines ${offset} to ${last} of ${total}.${cut}${more}]`,
  };
}

const maxFilesListed = 500;

export function listFiles(parts: ToolParts): Tool {
  return defineTool({
    name: "list_files",
    description: "Lists the workspace's files, leaving out ignored ones.",
    effect: "read",
    lane,
    schema: z.lazy(() =>
      z.object({
        pattern: z.string().optional().describe("A glob or a folder: *.ts, src/**/*.css, docs."),
      }),
    ),
    async run({ pattern }, { signal, caller }) {
      const pathPolicy = parts.pathPolicy();
      const filter = fileFilter(pattern, pathPolicy);
      const byDepth: string[][] = [];
      await parts.ripgrep.run({
        args: ["--files", "--null", ...visibleFiles, ...filter.args, "--", ...pathPolicy.folders],
        cwd: pathPolicy.root,
        separator: "\0",
        signal,
        take(path) {
          if (filter.matches(path)) (byDepth[path.split(/[\\/]/).length] ??= []).push(path);
          return true;
        },
      });
      // When not all fit, those nearest the top say most about a project.
      const paths = byDepth.flatMap((level) => level.sort());
      const labels = paths
        .slice(0, hasTrait(caller, "wantsWhole") ? undefined : maxFilesListed)
        .map((path) => pathPolicy.label(path));
      const more = paths.length - labels.length;
      return dataResult(
        labels.sort().join("\n"),
        more > 0 && `[And ${count(more, "more file")}. Narrow the pattern.]`,
        paths.length === 0 && "No files match.",
      );
    },
  });
}

/** For the model, and for a caller that wants all of them. */
const [matchesShown, matchesGiven] = [200, 100_000];
const lineShown = 240;
/** A command line has room for only so many. */
const filesAtOnce = 250;

/** ripgrep gives base64 for whatever is not UTF-8. */
type RipgrepText = { text: string } | { bytes: string };

interface RipgrepMatch {
  path: RipgrepText;
  lines: RipgrepText;
  line_number: number;
  submatches: { start: number }[];
}

interface SearchMatch {
  label: string;
  line: number;
  text: string;
  isUtf8: boolean;
}

export function searchFiles(parts: ToolParts): Tool {
  return defineTool({
    name: "search_files",
    description:
      "Searches the workspace's text, unsaved changes included. Gives path:line:text. Leaves out ignored and secret files.",
    effect: "read",
    lane,
    schema: z.lazy(() =>
      z.object({
        pattern: z.string().min(1).describe("A ripgrep regular expression. Start with (?i) to ignore case."),
        glob: z.string().optional().describe("Only these files, as for list_files."),
      }),
    ),
    async run({ pattern, glob }, { signal, caller }) {
      const isWhole = hasTrait(caller, "wantsWhole");
      const maxMatches = isWhole ? matchesGiven : matchesShown;
      const matches = await search(parts, { pattern, glob }, isWhole, signal);
      const lines = matches
        .slice(0, maxMatches)
        .sort((a, b) => (a.label === b.label ? a.line - b.line : a.label < b.label ? -1 : 1))
        .map(({ label, line, text }) => `${label}:${line}:${text}`);
      const tooMany =
        matches.length > maxMatches
          ? `Over ${maxMatches} matches. Narrow the pattern or the glob.`
          : undefined;
      const garbled = matches.find(({ isUtf8 }) => !isUtf8);
      const incomplete =
        tooMany ??
        (garbled && `A match in ${garbled.label} is not UTF-8. Leave that file out with the glob.`);
      return {
        ...dataResult(lines.join("\n"), tooMany && `[${tooMany}]`, lines.length === 0 && "No matches."),
        incomplete,
      };
    },
  });
}

async function search(
  parts: ToolParts,
  { pattern, glob }: { pattern: string; glob?: string },
  isWhole: boolean,
  signal: AbortSignal,
): Promise<SearchMatch[]> {
  const { editor, ripgrep } = parts;
  const maxMatches = isWhole ? matchesGiven : matchesShown;
  const pathPolicy = parts.pathPolicy();
  const filter = fileFilter(glob, pathPolicy);
  const isWanted = (path: string): boolean =>
    filter.matches(path) && !pathPolicy.isSecret(path) && !pathPolicy.globs.unsearched.matches(path);
  const unsaved = (editor?.unsavedPaths() ?? []).filter(
    (path) => pathPolicy.contains(path) && isWanted(path),
  );
  const isOnDisk = (path: string): boolean => isWanted(path) && !unsaved.includes(path);
  const query = ["--crlf", `--regexp=${pattern}`];
  const everywhere = [...visibleFiles, ...filter.args, "--", ...pathPolicy.folders];
  const matches: SearchMatch[] = [];

  const collect = (targets: string[], unsavedPath?: string): Promise<void> =>
    ripgrep.run({
      args: ["--json", ...query, ...targets],
      cwd: pathPolicy.root,
      input: unsavedPath && editor?.unsavedText(unsavedPath),
      separator: "\n",
      signal,
      take(record) {
        const { type, data } = JSON.parse(record) as { type: string; data: RipgrepMatch };
        if (type !== "match") return true;
        const path = unsavedPath ?? resolve(pathPolicy.root, toBytes(data.path).toString());
        if (unsavedPath || isOnDisk(path)) {
          const text = excerpt(data, isWhole ? Infinity : lineShown);
          matches.push({
            label: pathPolicy.label(path),
            line: data.line_number,
            text,
            isUtf8: "text" in data.lines,
          });
        }
        return matches.length <= maxMatches;
      },
    });

  async function pickFiles(): Promise<string[]> {
    const paths: string[] = [];
    await ripgrep.run({
      args: ["--files-with-matches", "--null", ...query, ...everywhere],
      cwd: pathPolicy.root,
      separator: "\0",
      signal,
      take: (path) => !isOnDisk(path) || paths.push(path) <= maxMatches,
    });
    // Short, since Windows limits the length of a command line.
    return paths.map((path) =>
      isWithin(pathPolicy.root, path) ? `.${sep}${relative(pathPolicy.root, path)}` : path,
    );
  }

  for (const path of unsaved) await collect(["-"], path);
  // With a glob the files are picked first, or every line that matches elsewhere would pass through here.
  const targets = glob ? await pickFiles() : everywhere;
  for (let at = 0; at < targets.length && matches.length <= maxMatches; at += filesAtOnce)
    await collect(targets.slice(at, at + filesAtOnce));
  return matches;
}

function toBytes(data: RipgrepText): Buffer {
  return "text" in data ? Buffer.from(data.text) : Buffer.from(data.bytes, "base64");
}

/** Of a long line, the part around the first match. */
function excerpt({ lines, submatches }: RipgrepMatch, length: number): string {
  const bytes = toBytes(lines);
  const from = bytes.length > length ? Math.max(0, (submatches[0]?.start ?? 0) - length / 4) : 0;
  const text = bytes.toString("utf8", from, from + length).replace(/\r?\n$/, "");
  return `${from > 0 ? "…" : ""}${text}${from + length < bytes.length ? "…" : ""}`;
}

const maxDiagnostics = 50;

const diagnosticsSchema = z.lazy(() => z.object({ path: z.string().min(1).optional() }));

export function diagnostics(parts: ToolParts, editor: FilesEditor): Tool {
  return defineTool({
    name: "diagnostics",
    description: "The editor's errors and warnings for one file, or for all that it has analysed.",
    effect: "read",
    lane,
    schema: diagnosticsSchema,
    assess: (args) => assessRead(parts.pathPolicy().locate(diagnosticsSchema.parse(args).path ?? ".")),
    async run({ path: given }, { assessment, signal, caller }) {
      const pathPolicy = parts.pathPolicy();
      const report = (found: Diagnostic[], stale: string[] = []): ToolResult =>
        dataResult(
          describeDiagnostics(found, pathPolicy, hasTrait(caller, "wantsWhole")),
          found.length + stale.length === 0 && "The editor reports no errors or warnings.",
          ...stale.map((path) => notChecked(pathPolicy.label(path))),
        );
      if (given === undefined) {
        const stale = new Set(await editor.stalePaths());
        return report(
          openlyReadable(editor, pathPolicy).filter(({ path }) => !stale.has(path)),
          [...stale].filter((path) => !pathPolicy.locate(path).readRisk),
        );
      }
      const location = pathPolicy.locate(given);
      checkRead(location, assessment);
      if (!readContents(location.path, editor).bytes) throw new Error(`${location.label} does not exist.`);
      if ((await editor.analyse(location.path, signal)).isStale) throw new Error(notChecked(location.label));
      const ofFile = editor.diagnostics().filter(({ path }) => path === location.path);
      return report(ofFile);
    },
  });
}

function notChecked(label: string): string {
  return `The editor has not reloaded ${label}, so that file was not checked for errors. Check it with a command.`;
}

/** Call it before an edit. The function that it returns tells of the errors that have appeared since. */
export function watchErrors(
  editor: FilesEditor,
  pathPolicy: PathPolicy,
): (edited: string, signal: AbortSignal) => Promise<string> {
  // An edit moves old errors to other lines, so those are told apart by their words.
  const identify = ({ path, message }: Diagnostic): string => `${path}\n${message}`;
  const known = new Set(editor.diagnostics().map(identify));
  return async (edited, signal) => {
    if ((await editor.analyse(edited, signal)).isStale) return notChecked(pathPolicy.label(edited));
    const errors = openlyReadable(editor, pathPolicy).filter(({ severity }) => severity === "error");
    const fresh = errors.filter((error) => !known.has(identify(error)));
    return fresh.length > 0 ? `Newly reported by the editor:\n${describeDiagnostics(fresh, pathPolicy)}` : "";
  };
}

/** Leaves out the files that need approval to read, since a message can quote its file. */
function openlyReadable(editor: FilesEditor, pathPolicy: PathPolicy): Diagnostic[] {
  const found = editor.diagnostics();
  const paths = [...new Set(found.map(({ path }) => path))];
  const open = new Set(paths.filter((path) => !pathPolicy.locate(path).readRisk));
  return found.filter(({ path }) => open.has(path));
}

function describeDiagnostics(found: Diagnostic[], pathPolicy: PathPolicy, isWhole = false): string {
  const [most, longest] = isWhole ? [Infinity, Infinity] : [maxDiagnostics, 400];
  const lines = found
    .toSorted((a, b) => a.severity.localeCompare(b.severity))
    .slice(0, most)
    .map(
      ({ path, line, severity, message }) =>
        `${pathPolicy.label(path)}:${line}: ${severity}: ${oneLine(message, longest)}`,
    );
  if (found.length > most) lines.push(`[And ${found.length - most} more.]`);
  return lines.join("\n");
}
