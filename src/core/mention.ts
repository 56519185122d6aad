// What `@` in a message refers to. The page and the extension read a message's text by the same rules.

export type Mention =
  | { kind: "file" | "folder"; path: string }
  /** A document that has never been saved. */
  | { kind: "untitled"; name: string }
  | { kind: "problems" }
  | { kind: "resource"; worker: string; uri: string };

/** An `@` inside a word, as in an email address, mentions nothing. */
const start = String.raw`(?<=^|[\s(])@`;
/** What may follow a name in a sentence: a line number, a possessive, punctuation. */
const tail = String.raw`(?::\d+(?:-\d+)?)?(?:['\u2019]s)?[.,;:!?)"']{0,5}(?=\s|$)`;

function patternFor(label: string): RegExp {
  return new RegExp(`${start}(${label.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})(?=${tail})`, "g");
}

export function isMentioned(text: string, label: string): boolean {
  return patternFor(label).test(text);
}

/** Takes away only the `@`, so that the sentence still reads. */
export function withoutMention(text: string, label: string): string {
  return text.replace(patternFor(label), "$1");
}

/** The words after each `@`, which may or may not name anything. */
export function wordsMentioned(text: string): string[] {
  const found = text.matchAll(new RegExp(String.raw`${start}(\S{1,500}?)${tail}`, "g"));
  return [...new Set(Array.from(found, ([, word]) => word!))];
}

/** Whether the letters come in this order, with any others between them. Both are in lower case. */
export function hasLettersOf(text: string, letters: string): boolean {
  let at = 0;
  for (const letter of letters) {
    at = text.indexOf(letter, at) + 1;
    if (at === 0) return false;
  }
  return true;
}
