import MarkdownIt from "markdown-it";
import { withoutControls } from "../core/text";

const markdown = new MarkdownIt({ html: false, linkify: true });
const { escapeHtml } = markdown.utils;
const { rules } = markdown.renderer;

// Otherwise file names such as notes.md would become addresses.
markdown.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
markdown.validateLink = (address) => /^https?:\/\//i.test(address);

// Loading an image would send whatever the model put in its address, with no click.
rules.image = (tokens, index) => {
  const description = tokens[index]?.content;
  return `<span class="placeholder">Image not loaded${description ? `: ${escapeHtml(description)}` : ""}</span>`;
};

// The tooltip is always the true address, never a title of the model's choosing.
rules.link_open = (tokens, index) => {
  const address = escapeHtml(String(tokens[index]?.attrGet("href")));
  return `<a href="${address}" title="${address}">`;
};

// The page's policy forbids the inline styles with which columns are usually aligned.
rules.th_open = rules.td_open = (tokens, index) => {
  const side = /right|center/.exec(String(tokens[index]?.attrGet("style")))?.[0];
  return `<${tokens[index]?.tag}${side ? ` class="align-${side}"` : ""}>`;
};

/** Safe to put in the page: it holds no HTML of the text's own and loads nothing. */
export function renderMarkdown(text: string): string {
  return markdown.render(withoutControls(text));
}
