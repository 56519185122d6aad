// What the user said, and the ways to edit it, ask it again or take it back.
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Attachment } from "../../core/events";
import { isMentioned, withoutMention } from "../../core/mention";
import { count, oneLine, showJson, withoutControls } from "../../core/text";
import type { RunView, SteerView } from "../../core/view";
import { lookUp } from "../host";
import { reveal, setFollowing } from "../navigation";
import type { Lookups } from "../protocol";
import { AttachedChip } from "./composer";
import { Button, Icon, isPlainEnter, Pictures, Refusal, useSender } from "./controls";

const writesNamed = 5;

interface BubbleProps {
  text: string;
  attachments?: Attachment[];
  look?: string;
  children?: ComponentChildren;
}

export function MessageBubble({ text, attachments = [], look = "", children }: BubbleProps): JSX.Element {
  return (
    <div class={`request ${look}`}>
      <h2 class="unseen">You</h2>
      {children}
      {text && <p>{withoutControls(text)}</p>}
      {attachments.map(({ label, content }, index) => (
        <div key={index} class="attachment">
          <span class="muted">
            <Icon name="attach" /> {oneLine(label, 200)}
          </span>
          <Pictures content={content} alt="Attached by you" />
        </div>
      ))}
    </div>
  );
}

export function UserMessage({ run }: { run: RunView }): JSX.Element {
  // Present while the message is being edited.
  const [writes, setWrites] = useState<Lookups["writes"]>();
  const { error, setError, attempt } = useSender();
  const canBranch = run.kind === "model" && !run.isSetAside;

  async function branch(text: string, removed?: number[]): Promise<void> {
    setFollowing(true);
    if (await attempt({ type: "branch", run: run.id, text, removed })) reveal("input");
  }

  /** A retry goes straight ahead only when there are no writes to warn of. */
  async function begin(isRetry: boolean): Promise<void> {
    const { found, error: fault } = await lookUp("writes", run.id);
    setError(fault);
    if (isRetry && found?.length === 0) return branch(run.text);
    setFollowing(false);
    setWrites(found);
  }

  function cancel(): void {
    setWrites(undefined);
    setError(undefined);
    reveal("input");
  }

  return (
    <>
      {writes && canBranch ? (
        <MessageEditor run={run} writes={writes} onSend={branch} onCancel={cancel} />
      ) : (
        <div class="asking">
          {canBranch && (
            <div class="asking-actions">
              <Button icon="edit" label="Edit message" onPress={() => begin(false)} />
              <Button icon="refresh" label="Ask again" onPress={() => begin(true)} />
            </div>
          )}
          <MessageBubble
            text={run.text}
            attachments={run.attachments}
            look={run.kind === "model" ? "" : "by-hand"}
          >
            {run.isPlan && <span class="chip">plan mode</span>}
            {run.pin && <span class="chip">{withoutControls(run.pin.worker ?? "workers")} only</span>}
          </MessageBubble>
        </div>
      )}
      <Refusal error={error} />
    </>
  );
}

interface MessageEditorProps {
  run: RunView;
  writes: Lookups["writes"];
  onSend: (text: string, removed: number[]) => unknown;
  onCancel: () => void;
}

function MessageEditor({ run, writes, onSend, onCancel }: MessageEditorProps): JSX.Element {
  const [text, setText] = useState(run.text);
  const [removed, setRemoved] = useState<number[]>([]);
  const [mentioned, setMentioned] = useState<string[]>([]);
  useEffect(() => {
    let isWanted = true;
    void lookUp("mentions", text).then(({ found = [] }) => isWanted && setMentioned(found));
    return () => (isWanted = false);
  }, [text]);
  const beside = [...(run.attachments ?? []).entries()].filter(
    ([index, { label, isCommand }]) =>
      !isCommand && !isMentioned(run.text, label) && !removed.includes(index),
  );
  const input = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => input.current?.focus(), []);

  function onKeyDown(event: KeyboardEvent): void {
    if (event.key === "Escape" && !event.isComposing) onCancel();
    if (!isPlainEnter(event)) return;
    event.preventDefault();
    // A key that is still down from opening this must not skip the warning.
    if (!event.repeat) onSend(text, removed);
  }

  return (
    <div class="card" role="group" aria-label="Ask again from here">
      {writes.length > 0 && (
        <div class="repeat warning" role="alert">
          <p>
            <Icon name="warning" /> Going back does not undo the {count(writes.length, "write")} made since.
            Asking for one again counts as a repeat.
          </p>
          {writes.slice(0, writesNamed).map(({ id, tool, args, outcome }) => (
            <code key={id}>{`${oneLine(`${tool} ${showJson(args)}`, 160)}: ${outcome}`}</code>
          ))}
          {writes.length > writesNamed && <p>The Ledger lists the other {writes.length - writesNamed}.</p>}
        </div>
      )}
      {beside.length + mentioned.length > 0 && (
        <ul class="attached" aria-label="Attached to the edited request">
          {beside.map(([index, { label, content }]) => (
            <AttachedChip
              key={index}
              label={label}
              pictures={content}
              onRemove={() => setRemoved([...removed, index])}
            />
          ))}
          {mentioned.map((label) => (
            <AttachedChip key={label} label={label} onRemove={() => setText(withoutMention(text, label))} />
          ))}
        </ul>
      )}
      <textarea
        ref={input}
        aria-label="Edited request"
        value={text}
        onInput={({ currentTarget }) => setText(currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      <div class="actions">
        <Button
          look="primary"
          disabled={!text.trim() && beside.length === 0}
          onPress={() => onSend(text, removed)}
        >
          Ask from Here
        </Button>
        <Button onPress={onCancel}>Cancel</Button>
      </div>
    </div>
  );
}

/** A message that was sent during the run, and that the model has not been given yet. */
export function WaitingMessage({
  id,
  text,
  attachments,
  hasEnded,
}: SteerView & { hasEnded: boolean }): JSX.Element {
  const { error, attempt } = useSender();
  return (
    <div class="waiting-message" role="group" aria-label="Waiting message">
      <MessageBubble text={text} attachments={attachments} />
      <p class="muted">
        {hasEnded ? "Not sent yet. It goes when the chat goes on." : "Waiting for the model's next step."}{" "}
        <Button look="link" onPress={() => attempt({ type: "take-back", id }).then(() => reveal("input"))}>
          Take Back
        </Button>
      </p>
      <Refusal error={error} />
    </div>
  );
}

export function SwitchBranch({ run }: { run: string }): JSX.Element {
  const { error, attempt } = useSender();

  async function goBack(): Promise<void> {
    setFollowing(true);
    if (await attempt({ type: "switch-branch", run })) reveal("input");
  }

  return (
    <>
      <p class="switch-branch">
        <Button look="link" onPress={goBack}>
          Switch to This Branch
        </Button>
      </p>
      <Refusal error={error} />
    </>
  );
}
