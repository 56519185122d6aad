// Text from a model, a tool or a repository passes through here before the editor shows it,
// since each of the editor's surfaces gives some characters a meaning.
import { oneLine, shorten, withoutControls } from "../core/text";

/** Where VS Code cuts a notification. */
const notificationLimit = 1000;

/** Takes the whole message, since a link could be spread over its parts. */
export function forNotification(message: string): string {
  return shorten(withoutControls(message).replace(/\s/g, " ").replaceAll("](", "] ("), notificationLimit);
}

/** For quick picks and the status bar, which draw `$(name)` as an icon. */
export function forPicker(text: string): string {
  return forTree(text).replaceAll("$(", "$ (");
}

export function forTree(text: string): string {
  return oneLine(text, 300);
}

/** The result must stay a string: a `MarkdownString` would bring links back. */
export function forTooltip(text: string): string {
  return shorten(withoutControls(text), 2000);
}

export function forHtml(text: string): string {
  return withoutControls(text).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
