// The model's words as the page shows them, and other text that can name places in files.
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { withoutControls } from "../../core/text";
import type { ProseView, RunView } from "../../core/view";
import { lookUp } from "../host";
import { linkPlaces, renderMarkdown, type IsFile } from "../markdown";
import { Button, Refusal, useSender } from "./controls";

const copiedMs = 1500;
const mostPaths = 200;

/** Only the extension knows which paths lead to a file, so they become links a moment after they are drawn. */
function useFileLinks(render: (isFile: IsFile) => string): string {
  const [files, setFiles] = useState<string[]>([]);
  const named = new Set<string>();
  const html = render((path) => named.add(path) && files.includes(path));
  const paths = [...named].slice(0, mostPaths).join("\n");
  useEffect(() => {
    if (paths)
      void lookUp("files", paths).then(({ found = [] }) =>
        setFiles((known) => [...new Set([...known, ...found])]),
      );
  }, [paths]);
  return html;
}

function Rendered({ look, html }: { look: string; html: string }): JSX.Element {
  const { error, attempt } = useSender();

  /** The buttons are part of the rendered text, so one listener serves them all. */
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
      <div class={look} onClick={(event) => void onClick(event)} dangerouslySetInnerHTML={{ __html: html }} />
      <Refusal error={error} />
    </>
  );
}

export function Markdown({ text, state }: Pick<ProseView, "text" | "state">): JSX.Element {
  return <Rendered look={`prose ${state}`} html={useFileLinks((isFile) => renderMarkdown(text, isFile))} />;
}

/** Plain text, such as an error, in which `path:line` opens the file. */
export function TextWithPlaces({ text }: { text: string }): JSX.Element {
  return (
    <Rendered look="places" html={useFileLinks((isFile) => linkPlaces(withoutControls(text), isFile))} />
  );
}

/** Copies what the model said in a run, as Markdown. */
export function CopyReply({ run }: { run: RunView }): JSX.Element | null {
  const [isCopied, setCopied] = useState(false);
  const { attempt } = useSender();
  const said = run.items.flatMap((item) => (item.type === "text" && item.state === "whole" ? item.text : []));
  if (said.length === 0) return null;

  async function copy(): Promise<void> {
    setCopied(await attempt({ type: "copy", text: withoutControls(said.join("\n\n")) }));
    setTimeout(() => setCopied(false), copiedMs);
  }

  return <Button icon={isCopied ? "check" : "copy"} label="Copy reply" onPress={copy} />;
}
