// The box in which a message is written.
import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Emitter } from "../../core/emitter";
import { withoutMention } from "../../core/mention";
import { count, oneLine } from "../../core/text";
import type { Content } from "../../core/tool";
import { typedIn, type RunView } from "../../core/view";
import { lookUp, send } from "../host";
import { closePanel, openPanel, reveal, setFollowing } from "../navigation";
import type { ModelStatus, OfferedMention, OpenTarget, Suggestion, Surroundings } from "../protocol";
import { Button, Icon, isComposing, isPlainEnter, OpenLink, Pictures, Refusal, useSender } from "./controls";

/** Changes to the draft that come from outside the input. */
const rewrites = new Emitter<(draft: string) => string>();

const mostMegabytes = 20;

/** Starts the draft with a command, in place of any other that was only begun. What was written stays. */
export function suggest(command: string): void {
  rewrites.fire(
    (draft) => command + draft.replace(/^\/(call\s+[^\s{]+|call|plan|dagent|workers)(\s+|$)/, ""),
  );
  reveal("input");
}

/** Puts a message that was not sent before the draft. */
export function returnText(text: string): void {
  rewrites.fire((draft) => (draft ? `${text}\n\n${draft}` : text));
}

interface ComposerProps {
  /** The saved draft. It is read only when the page loads, since after that the input is newer. */
  keptDraft: string;
  runs: RunView[];
  runningHere: boolean;
  /** Only a model can be steered, not a call or a script made by hand. */
  canSteer: boolean;
  surroundings: Surroundings;
}

export function Composer({
  keptDraft,
  runs,
  runningHere,
  canSteer,
  surroundings,
}: ComposerProps): JSX.Element {
  const input = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const recalled = useRef<{ index: number; text: string }>(undefined);
  const attaching = useRef<Promise<string | undefined>>(undefined);
  const [draft, setDraft] = useState(keptDraft);
  const [word, setWord] = useState<string>();
  const { error, setError, attempt } = useSender();
  const completions = useCompletions(word, complete);
  useLayoutEffect(() => void (input.current!.value = keptDraft), []);
  useLayoutEffect(() => rewrites.on(rewrite), []);
  useEffect(() => setError(undefined), [runningHere]);

  function noteCaret(): void {
    const { value, selectionStart } = input.current!;
    // The list would take the arrow keys from one who is stepping through old messages.
    setWord(
      value === recalled.current?.text ? undefined : wordBeingCompleted(value.slice(0, selectionStart)),
    );
  }

  function noteText(): void {
    const text = input.current!.value;
    setDraft(text);
    noteCaret();
    void send({ type: "keep-draft", text });
  }

  function replace(text: string, from: number, to: number): void {
    const { length } = input.current!.value;
    input.current!.setRangeText(text, from, Math.min(to, length), text ? "end" : "preserve");
    noteText();
  }

  function rewrite(change: (draft: string) => string): void {
    const { value } = input.current!;
    if (change(value) !== value) replace(change(value), 0, Infinity);
  }

  function complete(choice: Suggestion): void {
    const { text, mention } = choice;
    const caret = input.current!.selectionStart;
    replace(choice === imageChoice ? "" : `${text} `, caret - (word?.length ?? 0), caret);
    if (choice === imageChoice) picker.current!.click();
    if (!mention) return;
    const label = text.slice(1);
    const attach = send({ type: "mention", label, mention, isInText: true });
    track(attach.then((refusal) => (refusal && rewrite((now) => withoutMention(now, label)), refusal)));
  }

  /** Opens the list of what can be attached, as typing `@` does. */
  function offerAttachments(): void {
    const { value, selectionEnd: caret } = input.current!;
    const before = value.slice(0, caret);
    reveal("input");
    if (wordBeingCompleted(before) === "@") noteCaret();
    else replace(/\S$/.test(before) ? " @" : "@", caret, caret);
  }

  function detach({ id, label }: Surroundings["attached"][number]): void {
    // While the text mentions it, it would be attached again.
    rewrite((now) => withoutMention(now, label));
    void send({ type: "detach", id });
    reveal("input");
  }

  /** Steps through the chat's messages, but never over something that the user has typed. */
  function recall(step: -1 | 1): boolean {
    const { value, selectionStart: caret } = input.current!;
    const isBrowsing = value === recalled.current?.text;
    const passed = step < 0 ? value.slice(0, caret) : value.slice(caret);
    if (isBrowsing ? passed.includes("\n") : value !== "" || step > 0) return false;
    const messages = runs.flatMap(asTyped);
    const index = (isBrowsing ? recalled.current!.index : messages.length) + step;
    if (index < 0) return false;
    const text = messages[index] ?? "";
    recalled.current = text ? { index, text } : undefined;
    replace(text, 0, Infinity);
    return true;
  }

  function attachOffered(): void {
    if (offered) track(send({ type: "mention", ...offered }));
    reveal("input");
  }

  function track(work: Promise<string | undefined>): void {
    const all = Promise.all([attaching.current, work]).then((refusals) => refusals.find(Boolean));
    attaching.current = all;
    void all.then((refusal) => {
      if (attaching.current === all) attaching.current = undefined;
      setError(refusal);
    });
  }

  function takeFiles(event: Event, data: DataTransfer | null): void {
    // Office programs put a picture of the copied text beside the text itself.
    if (!data?.files.length || data.types.includes("text/rtf")) return;
    event.preventDefault();
    track(attachImages(Array.from(data.files)));
  }

  async function submit(): Promise<void> {
    const text = input.current!.value;
    // A quick Enter must not send the message without what is still being attached to it.
    const isEmpty = !text.trim() && attached.length === 0 && !attaching.current;
    if (isEmpty || (await attaching.current)) return;
    setFollowing(true);
    // The draft is cleared only once it is accepted, and whatever was typed meanwhile stays.
    const isSent = await attempt({ type: "submit", text });
    if (isSent && input.current!.value.startsWith(text)) replace("", 0, text.length);
  }

  /** The focus moves at once, or what is typed before the extension answers would be lost on the button. */
  function stop(): void {
    reveal("input");
    void send({ type: "stop" });
  }

  function onKeyDown(event: KeyboardEvent): void {
    if (completions.takeKey(event)) return event.preventDefault();
    if (isPlainEnter(event)) {
      event.preventDefault();
      return void submit();
    }
    if (isComposing(event) || event.shiftKey || event.ctrlKey || event.altKey || event.metaKey) return;
    if (event.key === "ArrowUp" && recall(-1)) event.preventDefault();
    if (event.key === "ArrowDown" && recall(1)) event.preventDefault();
    // A key that is still down from closing the list or a panel must not also stop the run.
    if (event.key !== "Escape" || event.repeat) return;
    if (surroundings.panel) void closePanel();
    else if (runningHere) stop();
  }

  const { model, workers, attached, offered } = surroundings;
  const connected = workers.filter(({ state }) => state === "connected").length;
  const hasText = draft.trim() !== "";
  const canSend = hasText || attached.length > 0;
  return (
    <>
      <Refusal error={error} />
      <div
        class="composer"
        onDragOver={(event) => event.dataTransfer?.types.includes("Files") && event.preventDefault()}
        onDrop={(event) => takeFiles(event, event.dataTransfer)}
      >
        {completions.list}
        {attached.length > 0 && (
          <ul class="attached" aria-label="Attached">
            {attached.map((each) => (
              <DraftChip key={each.id} id={each.id} label={each.label} onRemove={() => detach(each)} />
            ))}
          </ul>
        )}
        {offered && <OfferedFile {...offered} onAttach={attachOffered} />}
        <textarea
          ref={input}
          aria-label="Message"
          aria-autocomplete="list"
          {...completions.inputProps}
          data-landmark="input"
          placeholder={canSteer ? "Steer the run, or press Escape to stop" : "Ask, or type @ or /"}
          rows={2}
          onInput={() => {
            noteText();
            setError(undefined);
          }}
          onKeyDown={onKeyDown}
          onKeyUp={noteCaret}
          onClick={noteCaret}
          onBlur={() => setWord(undefined)}
          onPaste={(event) => takeFiles(event, event.clipboardData)}
        />
        <input
          ref={picker}
          type="file"
          accept="image/png,image/jpeg,image/gif,image/webp"
          multiple
          hidden
          onChange={({ currentTarget }) => {
            track(attachImages(Array.from(currentTarget.files ?? [])));
            currentTarget.value = "";
          }}
        />
        <div class="composer-bar">
          <Button icon="attach" label="Add an attachment" onPress={offerAttachments} />
          <OpenLink what={modelLinkTarget(model)}>{nameModel(model)}</OpenLink>
          <Button look="link" onPress={() => openPanel("workers")}>
            {connected < workers.length && `${connected} of `}
            {count(workers.length, "worker")}
          </Button>
          {(!runningHere || canSend) && (
            <Button
              key="send"
              icon="arrow-up"
              label={canSteer ? "Steer" : "Send"}
              disabled={!canSend}
              onPress={() => submit().then(() => reveal("input"))}
            />
          )}
          {runningHere && <Button key="stop" icon="debug-stop" label="Stop" onPress={stop} />}
        </div>
      </div>
    </>
  );
}

function nameModel({ lacks, name = "VS Code's model", effort, address, isChatsOwn }: ModelStatus): string {
  const host = isChatsOwn && URL.canParse(address) ? new URL(address).host : undefined;
  if (lacks === "key") return host ? `No API key at ${host}` : "No API key";
  if (lacks) return { address: "No address", model: "Choose a model" }[lacks];
  return oneLine([host, name, effort].filter(Boolean).join(" · "), 100);
}

function modelLinkTarget({ lacks, isChatsOwn }: ModelStatus): OpenTarget {
  if (lacks === "key" && isChatsOwn) return "api-key";
  return lacks === "key" || lacks === "address" ? "provider" : "model";
}

/** A run's messages as they would be typed again, with its limits on tools. */
function asTyped(run: RunView): string[] {
  if (run.kind === "served" || run.kind === "switch") return [];
  const [request, ...steering] = typedIn(run);
  const command = run.isPlan ? ["/plan"] : run.pin ? ["/dagent", run.pin.worker] : [];
  return [[...command, request].filter(Boolean).join(" "), ...steering].filter(Boolean);
}

interface ChipProps {
  label: string;
  pictures?: Content[];
  onRemove: () => void;
}

/** One thing that will go with a message. */
export function AttachedChip({ label, pictures = [], onRemove }: ChipProps): JSX.Element {
  return (
    <li>
      <Pictures content={pictures} alt="" />
      <span title={oneLine(label, 300)}>{oneLine(label, 300)}</span>
      <Button icon="close" label={`Remove ${oneLine(label, 100)}`} onPress={onRemove} />
    </li>
  );
}

/** Its picture is fetched once, and not with every change of the surroundings. */
function DraftChip({ id, ...chip }: ChipProps & { id: string }): JSX.Element {
  const [pictures, setPictures] = useState<Content[]>();
  useEffect(() => void lookUp("pictures", id).then(({ found }) => setPictures(found)), [id]);
  return <AttachedChip {...chip} pictures={pictures} />;
}

function OfferedFile({ label, onAttach }: OfferedMention & { onAttach: () => void }): JSX.Element {
  const name = `Attach ${oneLine(label, 300)}`;
  return (
    <button type="button" class="offered" aria-label={name} title={name} onClick={onAttach}>
      <Icon name="add" />
      <span>{oneLine(label.split(/[\\/]/).at(-1) ?? label, 100)}</span>
    </button>
  );
}

/** Attaches what was pasted or dropped. Resolves to the reasons why any of it could not be. */
async function attachImages(files: File[]): Promise<string | undefined> {
  const refusals: (string | undefined)[] = [];
  for (const file of files) refusals.push(await attachImage(file));
  return refusals.filter(Boolean).join("\n") || undefined;
}

async function attachImage(file: File): Promise<string | undefined> {
  const { name, type, size } = file;
  if (!type.startsWith("image/")) return `${name} is not an image. Type @ to attach a file.`;
  if (size > mostMegabytes * 2 ** 20) return `${name} cannot be attached. It is over ${mostMegabytes} MB.`;
  const address = await new Promise<unknown>((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(reader.result);
    reader.readAsDataURL(file);
  });
  if (typeof address !== "string") return `${name} could not be read.`;
  return send({ type: "attach-image", name, base64: address.slice(address.indexOf(",") + 1) });
}

// The list that opens above the input while a word starts with `@` or `/`

const listId = "completions";
const imageChoice: Suggestion = { text: "Image from this computer…", icon: "file-media" };

/** A command counts only at the start of the message. */
function wordBeingCompleted(beforeCaret: string): string | undefined {
  return /^\/[^\s/]*$|(?<=^|\s)@\S*$/.exec(beforeCaret)?.[0];
}

interface Completions {
  list: JSX.Element | undefined;
  /** What tells a screen reader of the list, while the focus stays in the input. */
  inputProps: { "aria-controls"?: string; "aria-activedescendant"?: string };
  /** Says whether the list has used the key. */
  takeKey: (event: KeyboardEvent) => boolean;
}

function useCompletions(word: string | undefined, onChoose: (choice: Suggestion) => void): Completions {
  const [found, setFound] = useState<{ word?: string; choices: Suggestion[] }>({ choices: [] });
  const [position, setPosition] = useState(0);
  const [isDismissed, setDismissed] = useState(false);

  useEffect(() => {
    let isWanted = true;
    setDismissed(false);
    setPosition(0);
    if (word === undefined) setFound({ choices: [] });
    else
      void lookUp("suggestions", word).then(
        (answer) => isWanted && setFound({ word, choices: answer.found ?? [] }),
      );
    return () => (isWanted = false);
  }, [word]);

  // Until the answer for this word arrives, the last one is narrowed, so that Enter never picks a stale choice.
  const isStale = found.word !== word;
  const fits = ({ text }: Suggestion): boolean =>
    word !== undefined && text[0] === word[0] && text.toLowerCase().includes(word.slice(1).toLowerCase());
  const fitting = isStale ? found.choices.filter(fits) : found.choices;
  const choices = isDismissed ? [] : word === "@" ? [imageChoice, ...fitting] : fitting;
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
