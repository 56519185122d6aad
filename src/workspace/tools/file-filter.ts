import { isAbsolute, relative } from "node:path";
import picomatch from "picomatch";
import { isWithin, withSlashes } from "../paths";
import type { Territory } from "../territory";

export interface FileFilter {
  /** Lets ripgrep skip most of what `matches` would refuse. */
  args: string[];
  matches: (path: string) => boolean;
}

/** ripgrep's own `--glob` overrides ignore files, so globs are matched here. A folder's name takes in its files. */
export function fileFilter(glob: string | undefined, { folders, root }: Territory): FileFilter {
  const pattern = withSlashes(glob ?? "").replace(/^\.(\/|$)|(?<=.)\/$/g, "");
  if (!pattern) return { args: [], matches: () => true };
  const isNegated = pattern.startsWith("!");
  const positive = pattern.slice(isNegated ? 1 : 0);
  const anchored = positive.includes("/") ? positive : `**/${positive}`;
  const isMatch = picomatch(anchored.endsWith("*") ? anchored : [anchored, `${anchored}/**`], { dot: true });
  const namesOf = (path: string): string[] => {
    if (isAbsolute(positive)) return [path];
    const bases = folders.length === 1 ? folders : [root, ...folders.filter((each) => isWithin(each, path))];
    return bases.map((base) => relative(base, path));
  };
  const extension = /^[\w*./-]*(\*\.\w+)$/.exec(pattern)?.[1];
  return {
    args: extension ? [`--type-add=wanted:${extension}`, "--type=wanted"] : [],
    matches: (path) => namesOf(path).some((name) => isMatch(withSlashes(name))) !== isNegated,
  };
}
