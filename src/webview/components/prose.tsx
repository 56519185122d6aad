import type { JSX } from "preact";
import { memo } from "preact/compat";
import type { ProseView } from "../../core/view";
import { renderMarkdown } from "../markdown";

export const Prose = memo(({ type, text, state }: ProseView): JSX.Element => {
  const body = <div class={`prose ${state}`} dangerouslySetInnerHTML={{ __html: renderMarkdown(text) }} />;
  if (type === "text") return body;
  return (
    <details class="thinking">
      <summary>Thinking</summary>
      {body}
    </details>
  );
});
