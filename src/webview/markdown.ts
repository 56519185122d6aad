import highlighter from "highlight.js/lib/common";
import MarkdownIt from "markdown-it";
import { withoutControls } from "../core/text";

const markdown = new MarkdownIt({ html: false, linkify: true });
const { escapeHtml } = markdown.utils;
const { rules } = markdown.renderer;

// Otherwise file names such as notes.md would become addresses.
markdown.linkify.set({ fuzzyLink: false, fuzzyEmail: false });

export type IsFile = (path: string) => boolean;
type Context = { isFile: IsFile; linkEnd?: string };

const webAddress = /^https?:\/\//i;
/** No scheme and no host. */
const filePath = /^(?![/#]{2}|#)[^:]+(:\d+){0,2}$/;
markdown.validateLink = (address) => webAddress.test(address) || filePath.test(address);

// Loading an image would send whatever the model put in its address, with no click.
rules.image = (tokens, index) => {
  const description = tokens[index]?.content;
  return `<span class="placeholder">Image not loaded${description ? `: ${escapeHtml(description)}` : ""}</span>`;
};

// The tooltip is always the true address, never a title of the model's choosing.
rules.link_open = (tokens, index, _, env) => {
  const address = String(tokens[index]?.attrGet("href"));
  const context = env as Context;
  if (webAddress.test(address)) {
    context.linkEnd = "</a>";
    return `<a href="${escapeHtml(address)}" title="${escapeHtml(address)}">`;
  }
  const [, path = "", line = "1"] =
    /^(.*?)(?:(?:#L|:)(\d+).*|#.*)?$/s.exec(markdown.normalizeLinkText(address)) ?? [];
  const isFile = context.isFile(path);
  context.linkEnd = isFile ? "</button>" : "";
  return isFile ? fileButton(path, line) : "";
};
rules.link_close = (_tokens, _index, _, env) => (env as Context).linkEnd ?? "";

function fileButton(path: string, line: string): string {
  const safe = escapeHtml(path);
  return `<button type="button" class="link" data-path="${safe}" data-line="${line}" title="${safe}">`;
}

// A list item that starts with `[ ]` or `[x]` is a task.
markdown.core.ruler.push("tasks", ({ tokens, Token }) => {
  for (const [index, { children, content }] of tokens.entries()) {
    const [item, first] = [tokens[index - 2], children?.[0]];
    if (item?.type !== "list_item_open" || first?.type !== "text" || !/^\[[ x]\] /i.test(content)) continue;
    const box = new Token("task_box", "", 0);
    box.info = content[1] === " " ? "" : "done";
    first.content = first.content.slice(4);
    children?.unshift(box);
    item.attrSet("class", "task");
  }
});
rules.task_box = (tokens, index) =>
  tokens[index]?.info
    ? '<span class="task-box codicon codicon-check" role="img" aria-label="Done"></span>'
    : '<span class="task-box" role="img" aria-label="To do"></span>';

// The page's policy forbids the inline styles with which columns are usually aligned.
rules.th_open = rules.td_open = (tokens, index) => {
  const side = /right|center/.exec(String(tokens[index]?.attrGet("style")))?.[0];
  return `<${tokens[index]?.tag}${side ? ` class="align-${side}"` : ""}>`;
};

rules.table_open = () => '<table tabindex="0">';

// A reply's headings sit below the page's own, whatever level the model chose.
rules.heading_open = (tokens, index) => `<h3 class="level-${tokens[index]?.tag.slice(1)}">`;
rules.heading_close = () => "</h3>";

rules.fence = rules.code_block = (tokens, index) => {
  const { info = "", content = "" } = tokens[index] ?? {};
  const language = /^[\w+#-]{1,20}/.exec(info.trim())?.[0] ?? "";
  const code = highlight(content, language) ?? escapeHtml(content);
  const buttons = codeButton("copy", "Copy code") + codeButton("insert", "Insert at cursor");
  return `<div class="code"><div class="code-bar"><span>${language}</span>${buttons}</div><pre tabindex="0"><code>${code}</code></pre></div>`;
};

/** Longer code stays plain, since a block is highlighted afresh while it streams. */
const mostCharacters = 20_000;
const mostRemembered = 50;

const remembered = new Map<string, string>();

function codeButton(action: "copy" | "insert", label: string): string {
  const icons = [action, "check"].map(
    (name) => `<span class="codicon codicon-${name}" aria-hidden="true"></span>`,
  );
  return `<button type="button" class="icon" data-action="${action}" title="${label}" aria-label="${label}">${icons.join("")}</button>`;
}

/** `path:line`, perhaps with a column or a last line. A host and its port look the same, so common ones are left out. */
const reference =
  /(?<![\w./@:-])(\/?(?!\/)[\w./@-]{1,300}\.(?!(?:com|org|net|io):)[a-zA-Z]\w*):(\d+)(?:[:-]\d+)?/g;

/** Escapes a text, and makes a button of each place in it whose file exists. */
export function linkPlaces(text: string, isFile: IsFile): string {
  // What the pattern matches holds no character that needs escaping.
  return escapeHtml(text).replace(reference, (whole, path: string, line: string) =>
    isFile(path) ? `${fileButton(path, line)}${whole}</button>` : whole,
  );
}

rules.text = rules.code_inline = (tokens, index, _, env) => {
  const { type, content = "" } = tokens[index] ?? {};
  const isInLink = (): boolean =>
    tokens.findLast((token, at) => at < index && token.type.startsWith("link_"))?.type === "link_open";
  const html = linkPlaces(content, (path) => !isInLink() && (env as Context).isFile(path));
  return type === "code_inline" ? `<code>${html}</code>` : html;
};

/** Safe to put in the page: it holds no HTML of the text's own and loads nothing. */
export function renderMarkdown(text: string, isFile: IsFile = () => false): string {
  return markdown.render(withoutControls(text), { isFile } satisfies Context);
}

/** Escaped HTML, or undefined where the code is to stay plain. */
function highlight(code: string, language: string): string | undefined {
  if (code.length > mostCharacters || !highlighter.getLanguage(language)) return undefined;
  const key = `${language} ${code}`;
  const html = remembered.get(key) ?? highlighter.highlight(code, { language, ignoreIllegals: true }).value;
  // The finished blocks of a streaming reply are asked for again and again, and so stay the most recent.
  remembered.delete(key);
  remembered.set(key, html);
  if (remembered.size > mostRemembered) remembered.delete(remembered.keys().next().value!);
  return html;
}
