import picomatch from "picomatch";

const matchers = new Map<string, (name: string) => boolean>();

/** Matches names, not paths: `*` also crosses slashes and leading dots. */
export function matchesGlob(glob: string, name: string): boolean {
  let matcher = matchers.get(glob);
  if (!matcher) {
    matcher = picomatch(glob, { bash: true, dot: true, nonegate: true, windows: false });
    matchers.set(glob, matcher);
  }
  return matcher(name);
}
