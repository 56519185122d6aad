// The list that opens above the input while a word starts with `@` or `/`.
import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { oneLine } from "../../core/text";
import { lookUp } from "../host";
import type { Suggestion } from "../protocol";
import { Icon, isComposing, isPlainEnter } from "./controls";

const listId = "completions";

/** A command counts only at the start of the message. */
export function wordBeingCompleted(beforeCaret: string): string | undefined {
  return /^\/[^\s/]*$|(?<=^|\s)@\S*$/.exec(beforeCaret)?.[0];
}

interface Completions {
  list: JSX.Element | undefined;
  /** What tells a screen reader of the list, while the focus stays in the input. */
  inputProps: { "aria-controls"?: string; "aria-activedescendant"?: string };
  /** Says whether the list has used the key. */
  takeKey: (event: KeyboardEvent) => boolean;
}

export function useCompletions(
  word: string | undefined,
  onChoose: (choice: Suggestion) => void,
): Completions {
  const [found, setFound] = useState<Suggestion[]>([]);
  const [position, setPosition] = useState(0);
  const [isDismissed, setDismissed] = useState(false);

  useEffect(() => {
    let isWanted = true;
    setDismissed(false);
    setPosition(0);
    if (word === undefined) setFound([]);
    else void lookUp("suggestions", word).then((answer) => isWanted && setFound(answer.found ?? []));
    return () => (isWanted = false);
  }, [word]);

  // Until the answer for this word arrives, the last one is narrowed, so that Enter never picks a stale choice.
  const fits = ({ text }: Suggestion): boolean =>
    word !== undefined && text[0] === word[0] && text.toLowerCase().includes(word.slice(1).toLowerCase());
  const choices = isDismissed ? [] : found.filter(fits);
  const active = Math.min(position, choices.length - 1);
  const chosen = choices[active];
  const activeId = `${listId}-${active}`;
  useLayoutEffect(() => {
    document.getElementById(activeId)?.scrollIntoView({ block: "nearest" });
  }, [activeId]);

  function takeKey(event: KeyboardEvent): boolean {
    if (!chosen || isComposing(event)) return false;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    // A command that is typed out in full is sent by the first Enter.
    const needsChoosing = chosen.mention !== undefined || chosen.text !== word;
    if (step) setPosition((active + step + choices.length) % choices.length);
    else if (event.key === "Escape") setDismissed(true);
    else if ((event.key === "Tab" && !event.shiftKey) || (isPlainEnter(event) && needsChoosing))
      onChoose(chosen);
    else return false;
    return true;
  }

  if (!chosen) return { list: undefined, inputProps: {}, takeKey };
  const list = (
    <ul id={listId} class="completions" role="listbox" aria-label="Suggestions" tabIndex={0}>
      {choices.map((choice, index) => (
        <li
          key={index}
          id={`${listId}-${index}`}
          role="option"
          aria-selected={index === active}
          onMouseDown={(event) => event.preventDefault()}
          onClick={() => onChoose(choice)}
        >
          <Icon name={choice.icon} />
          <span title={oneLine(choice.text, 300)}>{oneLine(choice.text, 300)}</span>{" "}
          {choice.detail && <span class="detail">{oneLine(choice.detail, 200)}</span>}
        </li>
      ))}
    </ul>
  );
  return { list, inputProps: { "aria-controls": listId, "aria-activedescendant": activeId }, takeKey };
}
