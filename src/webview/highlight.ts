import highlighter from "highlight.js/lib/common";

/** Longer code stays plain, since a block is highlighted afresh while it streams. */
const mostCharacters = 20_000;
const mostRemembered = 50;

const remembered = new Map<string, string>();

/** Escaped HTML, or undefined where the code is to stay plain. */
export function highlight(code: string, language: string): string | undefined {
  if (code.length > mostCharacters || !highlighter.getLanguage(language)) return undefined;
  const key = `${language} ${code}`;
  const html = remembered.get(key) ?? highlighter.highlight(code, { language, ignoreIllegals: true }).value;
  // The finished blocks of a streaming reply are asked for again and again, and so stay the most recent.
  remembered.delete(key);
  remembered.set(key, html);
  if (remembered.size > mostRemembered) remembered.delete(remembered.keys().next().value!);
  return html;
}
