import type { JSX } from "preact";
import { memo } from "preact/compat";
import type { ProseView } from "../../core/view";
import { renderMarkdown } from "../markdown";
import { Refusal, useSender } from "./controls";
import { Fold } from "./fold";

const copiedMs = 1500;

export const Prose = memo(({ type, text, state }: ProseView): JSX.Element => {
  const body = (): JSX.Element => <Markdown text={text} state={state} />;
  if (type === "text") return body();
  return <Fold label={state === "streaming" ? "Thinking…" : "Thinking"}>{body}</Fold>;
});

export function Markdown({ text, state }: Pick<ProseView, "text" | "state">): JSX.Element {
  const { error, attempt } = useSender();

  /** The buttons are part of the rendered Markdown, so one listener serves them all. */
  async function onClick({ target }: Event): Promise<void> {
    const button = target instanceof Element ? target.closest("button") : null;
    if (!button) return;
    const { action, path, line } = button.dataset;
    if (path) return void attempt({ type: "open-file", path, line: Number(line) });
    const code = button.closest(".code")?.querySelector("code")?.textContent ?? "";
    const isDone = await attempt({ type: action === "insert" ? "insert" : "copy", text: code });
    button.classList.toggle("succeeded", isDone);
    setTimeout(() => button.classList.remove("succeeded"), copiedMs);
  }

  return (
    <>
      <div
        class={`prose ${state}`}
        onClick={(event) => void onClick(event)}
        dangerouslySetInnerHTML={{ __html: renderMarkdown(text) }}
      />
      <Refusal error={error} />
    </>
  );
}
