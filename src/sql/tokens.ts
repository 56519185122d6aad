// Splits SQL into tokens, but only where PostgreSQL, MySQL and SQLite would all find the same strings, comments
// and statements. Where they could disagree, what is a string to one may be a DELETE to another.

export interface Token {
  kind: "word" | "quoted" | "string" | "number" | "symbol";
  /** A quoted name is as it was written, without its quotes. Anything else is in lower case. */
  text: string;
  /** MySQL takes `#` for the start of a comment, so it does not see the rest of that line. */
  isAfterHash: boolean;
}

const maxLength = 100_000;
const maxTokens = 20_000;

const letter = "a-z_\\u0080-\\uffff";
const patterns = {
  space: /[ \t\r\n]+/y,
  // MySQL needs the space after `--`, and runs what is in `/*!`, `/*M!` and `/*+`. Only PostgreSQL nests comments.
  comment: /--(?=[ \t\r\n]|$)[^\n]*|\/\*(?![!+]|m!)(?:(?!\/\*)[^])*?\*\//iy,
  // Whether a backslash escapes a quote depends on the dialect, and on the server's settings.
  string: /[benx]?(?:'[^']*(?<!\\)')+/iy,
  quoted: /(?:"[^"]*(?<!\\)")+|`[\w \u0080-\uffff]+`/y,
  // To MySQL, `1or` is a name. Elsewhere it is two tokens.
  number: new RegExp(`(?:\\$\\d+|(?:\\d+(?:\\.\\d*)?|\\.\\d+)(?:e[-+]?\\d+)?)(?![${letter}\\d$.])`, "iy"),
  // `U&"…"` spells a name in escapes. A `$` is left out, since it may begin a string in PostgreSQL alone.
  word: new RegExp(`(?!u&)[${letter}][${letter}\\d]*`, "iy"),
  symbol: /[(),;.[\]]|::|:(?!=)|(?:(?!--|\/\*)[-+*/<>=~!@#%^&|?])+/y,
};
const kinds = Object.keys(patterns) as (keyof typeof patterns)[];

/** Before the first statement, `--` needs no space. To MySQL it is then a syntax error, and hides nothing. */
const heading = /--[\w ,.]*\r?\n/y;
const unclearWithin: Partial<Record<keyof typeof patterns, RegExp>> = {
  // A server may split the text at every semicolon before the database sees it.
  comment: /;(?!\s*(\*\/)?$)/,
  // SQLite skips a byte order mark, and MySQL may skip a no-break space.
  word: /\s/,
};
/** Only PostgreSQL ends a comment at a lone carriage return, and a NUL ends the text for some drivers. */
const unclearCharacter = /\0|\r(?!\n)/;
/** To SQLite, `@name(` begins a variable, which runs on through any quote to the next `)`. */
const unclearVariable = new RegExp(
  `[@:#][${letter}\\d:]{1,200}\\((?![\\w, ]{0,200}\\))|[@:#][${letter}\\d:]{200}`,
  "iy",
);

/** Undefined if the dialects could disagree about the text, or it is too long. */
export function tokenize(sql: string): Token[] | undefined {
  if (sql.length > maxLength || unclearCharacter.test(sql)) return undefined;
  const tokens: Token[] = [];
  let isAfterHash = false;
  /** To SQLite, `[` quotes a name up to the very next `]`. */
  let isInBrackets = false;
  for (let at = 0; at < sql.length;) {
    if (tokens.length === 0 && matchesAt(heading, sql, at)) {
      at = heading.lastIndex;
      continue;
    }
    const kind = kinds.find((each) => matchesAt(patterns[each], sql, at));
    if (!kind || tokens.length === maxTokens) return undefined;
    const source = sql.slice(at, patterns[kind].lastIndex);
    at += source.length;
    if (kind === "space") {
      isAfterHash &&= !source.includes("\n");
      continue;
    }
    if (kind === "symbol") {
      if (matchesAt(unclearVariable, sql, at - 1)) return undefined;
      isAfterHash ||= source.includes("#");
      isInBrackets = source === "[" || (isInBrackets && source !== "]");
    } else if ((isAfterHash && source.includes("\n")) || (isInBrackets && source.includes("]")))
      return undefined;
    if (unclearWithin[kind]?.test(source)) return undefined;
    if (kind === "comment") continue;
    const text = kind === "quoted" ? source.slice(1, -1) : toLowerCase(source);
    tokens.push({ kind, text, isAfterHash });
  }
  return tokens;
}

function matchesAt(pattern: RegExp, text: string, at: number): boolean {
  pattern.lastIndex = at;
  return pattern.test(text);
}

/** For ASCII alone, or the Kelvin sign would pass for a `k`. */
export function toLowerCase(text: string): string {
  return text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}
