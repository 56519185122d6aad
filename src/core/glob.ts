import picomatch from "picomatch";
import { matcherFor, remembering, type Matcher } from "./pattern";
import { safeName } from "./text";

const nameMatcher = remembering((glob) =>
  /^[\w*-]+$/.test(glob) ? starMatcher(glob) : globMatcher(glob, { bash: true, nonegate: true }),
);

/** Matches names, not paths: `*` also crosses slashes and leading dots. */
export function matchesGlob(glob: string, name: string): boolean {
  return nameMatcher(glob)(name);
}

/** Judges by the worker's name alone, for when its tools are not known. */
export function mayMatchToolOf(glob: string, worker: string): boolean {
  const [start = ""] = glob.split(/[*?[{(@+!]/);
  const prefix = `${safeName(worker)}__`;
  return start.startsWith(prefix) || (start !== glob && prefix.startsWith(start));
}

/** Matches relative paths that have forward slashes and no `.` or `..` among their names. */
export function globMatcher(glob: string, options: picomatch.PicomatchOptions = {}): Matcher {
  const { source, flags } = picomatch.makeRe(glob, { dot: true, windows: false, ...options });
  // RE2 has no look-ahead. picomatch uses it to keep a star from matching `.`, `..` or nothing at all.
  const plain = source
    .replaceAll(String.raw`(?!\.{1,2}(?:\/|$))`, "")
    .replaceAll(String.raw`(?!(?:^|\/)\.{1,2}(?:\/|$))`, "")
    .replace(/\(\?=\.\)(\[\^\/\]|\.)\*\?(?=\\\/|\)?\$)/g, "$1+")
    .replaceAll("(?=.)", "");
  const matches = matcherFor(new RegExp(plain, `${flags}s`));
  return (path) => path === glob || (path !== "" && matches(path));
}

/** Nearly every rule's glob is only words and stars. Those are matched at start-up, and so without RE2. */
export function starMatcher(glob: string): Matcher {
  const [first = "", ...middle] = glob.split("*");
  const last = middle.pop();
  if (last === undefined) return (name) => name === glob;
  return (name) => {
    let end = first.length;
    for (const word of middle) {
      const start = name.indexOf(word, end);
      if (start < 0) return false;
      end = start + word.length;
    }
    return name.startsWith(first) && name.slice(end).endsWith(last);
  };
}
