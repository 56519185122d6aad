import { relative, resolve, sep } from "node:path";
import * as z from "zod";
import { defineTool } from "../../core/built-in";
import type { Tool } from "../../core/tool";
import { isWithin } from "../paths";
import { visibleFiles } from "../ripgrep";
import { fileFilter } from "./file-filter";
import { lane, type Parts } from "./parts";

const maxMatches = 200;
const lineShown = 240;

/** ripgrep gives base64 for whatever is not UTF-8. */
type Data = { text: string } | { bytes: string };

interface RipgrepMatch {
  path: Data;
  lines: Data;
  line_number: number;
  submatches: { start: number }[];
}

interface Match {
  label: string;
  line: number;
  text: string;
}

export function searchFiles(parts: Parts): Tool {
  return defineTool({
    name: "search_files",
    description:
      "Searches the workspace's text, unsaved changes included. Gives path:line:text. Leaves out ignored and secret files.",
    effect: "read",
    lane,
    schema: z.object({
      pattern: z.string().min(1).describe("A ripgrep regular expression. Start with (?i) to ignore case."),
      glob: z.string().optional().describe("Only these files, as for list_files."),
    }),
    async run({ pattern, glob }, { signal }) {
      const matches = await search(parts, pattern, glob, signal);
      const lines = matches
        .slice(0, maxMatches)
        .sort((a, b) => (a.label === b.label ? a.line - b.line : a.label < b.label ? -1 : 1))
        .map(({ label, line, text }) => `${label}:${line}:${text}`);
      if (matches.length > maxMatches)
        lines.push(`[Over ${maxMatches} matches. Narrow the pattern or the glob.]`);
      return lines.join("\n") || "No matches.";
    },
  });
}

async function search(
  parts: Parts,
  pattern: string,
  glob: string | undefined,
  signal: AbortSignal,
): Promise<Match[]> {
  const { editor, ripgrep } = parts;
  const territory = parts.territory();
  const filter = fileFilter(glob, territory);
  const isWanted = (path: string): boolean => filter.matches(path) && !territory.isSecret(path);
  const unsaved = (editor?.unsavedPaths() ?? []).filter((path) => territory.contains(path) && isWanted(path));
  const isOnDisk = (path: string): boolean => isWanted(path) && !unsaved.includes(path);
  const query = ["--crlf", `--regexp=${pattern}`];
  const everywhere = [...visibleFiles, ...filter.args, "--", ...territory.folders];
  const matches: Match[] = [];

  const collect = (targets: string[], unsavedPath?: string): Promise<void> =>
    ripgrep.run({
      args: ["--json", ...query, ...targets],
      cwd: territory.root,
      input: unsavedPath && editor?.unsavedText(unsavedPath),
      separator: "\n",
      signal,
      take(record) {
        const { type, data } = JSON.parse(record) as { type: string; data: RipgrepMatch };
        if (type !== "match") return true;
        const path = unsavedPath ?? resolve(territory.root, toBytes(data.path).toString());
        if (unsavedPath || isOnDisk(path)) {
          matches.push({ label: territory.label(path), line: data.line_number, text: excerpt(data) });
        }
        return matches.length <= maxMatches;
      },
    });

  async function pickFiles(): Promise<string[]> {
    const paths: string[] = [];
    await ripgrep.run({
      args: ["--files-with-matches", "--null", ...query, ...everywhere],
      cwd: territory.root,
      separator: "\0",
      signal,
      take: (path) => !isOnDisk(path) || paths.push(path) <= maxMatches,
    });
    // Short, since Windows limits the length of a command line.
    return paths.map((path) =>
      isWithin(territory.root, path) ? `.${sep}${relative(territory.root, path)}` : path,
    );
  }

  for (const path of unsaved) await collect(["-"], path);
  // With a glob the files are picked first, or every line that matches elsewhere would pass through here.
  const targets = glob ? await pickFiles() : everywhere;
  if (targets.length > 0) await collect(targets);
  return matches;
}

function toBytes(data: Data): Buffer {
  return "text" in data ? Buffer.from(data.text) : Buffer.from(data.bytes, "base64");
}

/** Of a long line, the part around the first match. */
function excerpt({ lines, submatches }: RipgrepMatch): string {
  const bytes = toBytes(lines);
  const from = bytes.length > lineShown ? Math.max(0, (submatches[0]?.start ?? 0) - lineShown / 4) : 0;
  const text = bytes.toString("utf8", from, from + lineShown).replace(/\r?\n$/, "");
  return `${from > 0 ? "…" : ""}${text}${from + lineShown < bytes.length ? "…" : ""}`;
}
