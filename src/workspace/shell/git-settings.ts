// The user's git settings for a confined command, which cannot see the home that they are in.
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { followLinks, isFile, subpathOf } from "../paths";
import type { Repository } from "./repositories";

export interface Git {
  /** Absent where git is not installed. */
  program?: string;
  /** What tells git where the user's settings are. */
  env: Record<string, string>;
  repositories: Repository[];
  /** Those of which the workspace is only a part. git would take the rest for deleted, so they are never written. */
  enclosing: Repository[];
}

export interface Tracked {
  path: string;
  /** Of its blob. */
  id: string;
  /** As the index has it. 0 if git does not know. */
  size: number;
  isProgram: boolean;
}

/** Gives git the text that it already has for a hidden file, so a stub is never a change. */
export const hiddenFilter = "holdfast-hidden";

/** The sections that say how git works on a repository. The others are about reaching servers, or are other programs'. */
const localSections = new RegExp(
  "^(add|advice|alias|am|apply|author|blame|branch|checkout|clean|column|commit|committer|core|diff|feature|" +
    "filter|format|gpg|grep|i18n|index|init|log|mailmap|merge|notes|pretty|pull|push|rebase|rerere|revert|safe|" +
    "stash|status|submodule|tag|trailer|user|versionsort|worktree)\\.",
);
const leftOut = /^core\.(askpass|sshcommand|gitproxy|fsmonitor)$|token|passw|secret|api-?key/i;
const holdsCredential = /:\/\/[^/\s]*@|(token|passw\w*|secret|api.?key|authorization)\s*[=:]|bearer\s/i;
const namesFile = /^(core\.(excludesfile|attributesfile)|commit\.template|mailmap\.file)$/;

const fixed: [string, string][] = [
  [`filter.${hiddenFilter}.clean`, "git cat-file blob :0:%f"],
  [`filter.${hiddenFilter}.smudge`, "cat"],
  [`filter.${hiddenFilter}.required`, "true"],
  // A commit must not go on to prune anything.
  ["gc.auto", "0"],
  ["maintenance.auto", "false"],
];

/** Writes them into `folder`. Returns the file, and the user's own folder of hooks if there is one. */
export function writeGitSettings(
  git: Git,
  root: string,
  folder: string,
  mayShow: (path: string) => boolean,
): { file: string; hooks: string[] } {
  const { HOME: home = "/", XDG_CONFIG_HOME: configuration = join(home, ".config") } = git.env;
  const hasSettings = [
    git.env.GIT_CONFIG_GLOBAL,
    join(home, ".gitconfig"),
    join(configuration, "git/config"),
  ];
  const listed = hasSettings.some((path) => path && isFile(path))
    ? ask(git, root, ["config", "--list", "--show-scope", "-z"])
    : "";
  const own = [...listed.matchAll(/([^\0]*)\0([^\0\n]*)(?:\n([^\0]*))?\0/g)]
    .filter(([, scope]) => scope === "global")
    .map(([, , key = "", value = "true"]): [string, string] => [key, value])
    .filter(([key, value]) => localSections.test(key) && !leftOut.test(key) && !holdsCredential.test(value));
  const defaults: [string, string][] = [
    ["core.excludesfile", join(configuration, "git/ignore")],
    ["core.attributesfile", join(configuration, "git/attributes")],
  ];
  const hooks: string[] = [];
  const settings = [...defaults, ...own, ...fixed].flatMap(([key, value], at) => {
    const named = value.replace(/^~(?=\/)/, () => home);
    if (!isAbsolute(named) || !(namesFile.test(key) || key === "core.hookspath")) return section(key, value);
    const path = followLinks(named);
    if (![named, path].every(mayShow)) return [];
    if (key === "core.hookspath") {
      hooks.push(path);
      return section(key, path);
    }
    const copy = join(folder, `git-${at}`);
    writeFileSync(copy, isFile(path) ? readFileSync(path) : "");
    return section(key, copy);
  });
  const file = join(folder, "gitconfig");
  writeFileSync(file, settings.join(""));
  return { file, hooks };
}

/** Those among `paths`, or in them, and perhaps others. */
export function trackedFiles(git: Git, top: string, paths: string[]): Tracked[] {
  // Matching many paths is slower than listing everything.
  const only = paths.length > 50 ? [] : paths.map((path) => subpathOf(top, path)!);
  const listed = ask(git, top, [
    "--literal-pathspecs",
    "ls-files",
    "--stage",
    "--debug",
    "-z",
    "--",
    ...only,
  ]);
  return [...listed.matchAll(/(\d{6}) (\w+) \d\t([^\0]*)\0[^\0]*?size: (\d+)/g)].map(
    ([, mode, id, name, size]) => ({
      path: join(top, name!),
      id: id!,
      size: Number(size),
      isProgram: mode === "100755",
    }),
  );
}

/** This git is not confined. Neither listing runs anything that a repository names, once it can neither monitor nor fetch. */
function ask({ program, env }: Git, cwd: string, args: string[]): string {
  if (!program) return "";
  const options = {
    cwd,
    env: { ...env, GIT_ALLOW_PROTOCOL: "" },
    encoding: "utf8",
    timeout: 20_000,
    maxBuffer: 2 ** 29,
  } as const;
  return spawnSync(program, ["-c", "core.fsmonitor=", ...args], options).stdout ?? "";
}

function section(key: string, value: string): string {
  const [, name, subsection, variable] = /^([^.]*)(?:\.(.*))?\.([^.]*)$/.exec(key) ?? [];
  const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
  return `[${name}${subsection === undefined ? "" : ` ${quoted(subsection)}`}]\n\t${variable} = ${quoted(value)}\n`;
}
