// A call's arguments as people read them. Nothing is left out or reordered, so a person can approve from these.
import highlighter from "highlight.js/lib/common";
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { isObject, quoteIfUnclear } from "../../core/json";
import { showJson, unseen } from "../../core/text";
import type { Args } from "../../core/tool";

/** Past these, a value is shown as JSON, which is as exact and much cheaper to draw. */
const deepest = 3;
const mostMembers = 100;
const mostHighlighted = 20_000;
/** A longer text goes under its label, where it has the whole width. */
const longestBeside = 48;

const unseenTitle = "A character that cannot be seen";

function nameOf(character: string): string {
  if (character === "\r") return "CR";
  return `U+${character.codePointAt(0)!.toString(16).toUpperCase().padStart(4, "0")}`;
}

export function hasUnseen(text: string): boolean {
  return text.search(unseen()) >= 0;
}

/** Text with each character that cannot be seen drawn as a mark. */
export function Exact({ text }: { text: string }): JSX.Element {
  return (
    <span class="exact">
      {text.split(unseen()).map((part, index) =>
        index % 2 === 0 ? (
          part
        ) : (
          <span key={index} class="escape" title={unseenTitle}>
            {nameOf(part)}
          </span>
        ),
      )}
    </span>
  );
}

/** One value. A string has quotes only where it could be taken for another value, as `"42"` or `"a "` could. */
export function Value({ value }: { value: unknown }): JSX.Element {
  if (typeof value !== "string") {
    return (
      <code class="literal">
        <Exact text={showJson(value)} />
      </code>
    );
  }
  return <Exact text={quoteIfUnclear(value)} />;
}

/** Highlighted, with the same marks as `Exact`. */
export function Code({ text, language }: { text: string; language: string }): JSX.Element {
  const html = useMemo(() => {
    if (text.length > mostHighlighted || !highlighter.getLanguage(language)) return undefined;
    return highlighter
      .highlight(text, { language, ignoreIllegals: true })
      .value.replace(
        unseen(),
        (found) => `<span class="escape" title="${unseenTitle}">${nameOf(found)}</span>`,
      );
  }, [text, language]);
  return (
    <pre class="code source" data-language={language}>
      {html === undefined ? <Exact text={text} /> : <span dangerouslySetInnerHTML={{ __html: html }} />}
    </pre>
  );
}

interface FieldsProps {
  args: Args;
  /** Tells which arguments of a built-in tool are code. */
  tool?: string;
  depth?: number;
}

/** Each argument beside or under its name, in the order in which they are sent. */
export function Fields({ args, tool, depth = 0 }: FieldsProps): JSX.Element {
  return (
    <dl class="fields">
      {Object.entries(args).map(([name, value]) => {
        const language = languageOf(args, name, tool);
        return (
          <div key={name} class={language === undefined && isShort(value) ? undefined : "long"}>
            <dt>
              <Value value={name} />
            </dt>
            <dd>
              {language === undefined ? (
                <Member value={value} depth={depth} />
              ) : (
                <Code text={String(value)} language={language} />
              )}
            </dd>
          </div>
        );
      })}
    </dl>
  );
}

export function Member({ value, depth = 0 }: { value: unknown; depth?: number }): JSX.Element {
  if (typeof value !== "object" || value === null || isShort(value)) return <Value value={value} />;
  if (depth >= deepest || Object.keys(value).length > mostMembers) return <Value value={value} />;
  if (isObject(value)) return <Fields args={value} depth={depth + 1} />;
  return (
    <ol>
      {Object.values(value).map((member, index) => (
        <li key={index}>
          <Member value={member} depth={depth + 1} />
        </li>
      ))}
    </ol>
  );
}

function isShort(value: unknown): boolean {
  if (typeof value === "string") return value.length <= longestBeside && !value.includes("\n");
  if (isObject(value)) return Object.keys(value).length === 0;
  return !(Array.isArray(value) && value.some(isObject)) && showJson(value).length <= longestBeside;
}

const startOfSql =
  /^[\s(]*(--|\/\*|(select|insert|update|delete|with|create|alter|drop|truncate|merge|grant|revoke|explain|begin|pragma)\s)/i;

/** Undefined unless the argument is code. */
export function languageOf(args: Args, name: string, tool?: string): string | undefined {
  const value = args[name];
  if (typeof value !== "string" || value.trim() === "") return undefined;
  if (tool === "shell" && name === "command") return "bash";
  if (tool === "run_code" && name === "code") return "typescript";
  if ((tool === "write_file" || tool === "edit_file") && name !== "path")
    return /\.(\w+)$/.exec(String(args.path))?.[1] ?? "";
  const isSql = /sql$/i.test(name) || (/(query|statement)$/i.test(name) && startOfSql.test(value));
  return isSql ? "sql" : undefined;
}

const lineLooks: Record<string, string> = { "+": "after", "-": "before", "@": "muted" };

export function DiffLines({ lines }: { lines: string[] }): JSX.Element {
  return (
    <pre class="diff">
      {lines.map((line, index) => (
        <span key={index} class={lineLooks[line.charAt(0)]}>
          <Exact text={line} />
        </span>
      ))}
    </pre>
  );
}
