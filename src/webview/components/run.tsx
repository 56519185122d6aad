// One run of a chat: the user's message, the model's reply and how it ended.
import type { ComponentChildren, JSX } from "preact";
import { memo } from "preact/compat";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Attachment, RunEnding } from "../../core/events";
import { count, oneLine, showJson, withoutControls } from "../../core/text";
import { canResume, guardedWritesOf, type ProseView, type RunView } from "../../core/view";
import { arrange, type RunPart } from "../call-groups";
import { lookUp, send } from "../host";
import { renderMarkdown } from "../markdown";
import { reveal, setFollowing } from "../navigation";
import type { ListedHold, Lookups, Waiting } from "../protocol";
import { describeSpend } from "../spend-summary";
import { Calls } from "./calls";
import { ChangedFiles } from "./changed-files";
import { suggest } from "./composer";
import { Button, Fold, Icon, isPlainEnter, Pictures, Refusal, useSender } from "./controls";
import { Reviews } from "./reviews";

interface RunProps {
  run: RunView;
  /** Not used in drawing. `run` is changed in place, so `memo` needs this to see that it changed. */
  revision: number | undefined;
  isLatest: boolean;
  /** It ended with a plan, and nothing has been asked since. */
  isOpenPlan: boolean;
  runningHere: boolean;
  /** Only the latest run can have calls that wait. */
  holds?: ListedHold[];
  waiting?: Waiting;
}

export const Run = memo((props: RunProps): JSX.Element => {
  if (!props.run.isSetAside) return <RunBody {...props} />;
  return (
    <Fold label="Set aside:" detail={oneLine(props.run.text, 200)}>
      {() => <RunBody {...props} />}
    </Fold>
  );
});

const looks = {
  stopped: { icon: "debug-stop", tone: "quiet", title: "Stopped", action: "Resume" },
  paused: { icon: "debug-pause", tone: "warning", title: "Paused", action: "Continue" },
  interrupted: { icon: "debug-disconnect", tone: "warning", title: "Interrupted", action: "Resume" },
  failed: { icon: "error", tone: "bad", title: "Failed", action: "Retry" },
};

interface EndingProps {
  run: RunView;
  ending: RunEnding;
  isLatest: boolean;
}

function RunBody({ run, isLatest, isOpenPlan, runningHere, holds = [], waiting }: RunProps): JSX.Element {
  const byHand = run.kind === "call";
  const { parts, nested } = arrange(
    run.items,
    new Set(holds.flatMap(({ call, planned }) => (planned ? [] : call))),
  );

  function draw(part: RunPart, index: number): JSX.Element {
    if (Array.isArray(part)) return <Calls key={index} calls={part} nested={nested} startOpen={byHand} />;
    switch (part.type) {
      case "notice":
        return <Notice key={index} icon="info" text={part.text} />;
      case "steer":
        return <MessageBubble key={index} text={part.text} attachments={part.attachments} />;
      case "summary":
        return (
          <Fold key={index} label="Compacted:" detail="the model now sees this summary">
            {() => <Markdown text={part.text} state="whole" />}
          </Fold>
        );
      default:
        // Spread into props, so that it is redrawn only when one of its own fields has changed.
        return <Prose key={index} {...part} />;
    }
  }

  // Its cards then say how it goes on.
  const isLeftWaiting = holds.length > 0 && (run.ending?.status === "interrupted" || run.ending?.isParked);
  const isUnfinished = isLatest && !run.ending;
  return (
    <article class={run.isSetAside ? "run set-aside" : "run"}>
      <UserMessage run={run} />
      {parts.map(draw)}
      {(run.files.length > 0 || guardedWritesOf(run).length > 0) && <ChangedFiles run={run} />}
      {waiting && <Reviews holds={holds} waiting={waiting} />}
      {run.ending && !isLeftWaiting && <Ending run={run} ending={run.ending} isLatest={isLatest} />}
      {isOpenPlan && <PlanActions run={run.id} />}
      {run.ending && run.spend.requests > 0 && <p class="spend">{describeSpend(run.spend)}</p>}
      {isUnfinished && runningHere && holds.length === 0 && <Notice icon="loading" text="Working…" />}
      {isUnfinished && !runningHere && holds.length === 0 && (
        <Notice
          icon="multiple-windows"
          text={
            run.agent === undefined
              ? "Running in another window or on the command line. Stop it there."
              : `${run.agent} is connected. Its calls through the gate show here.`
          }
        />
      )}
    </article>
  );
}

function Notice({ icon, text }: { icon: string; text: string }): JSX.Element {
  return (
    <p class="notice">
      <Icon name={icon} />
      <span>{withoutControls(text)}</span>
    </p>
  );
}

/** Why a run ended early, and the way on from there. */
function Ending({ run, ending: { status, message, failure }, isLatest }: EndingProps): JSX.Element | null {
  const { error, attempt } = useSender();
  if (status === "finished") return null;
  const { icon, tone, title, action } = looks[status];
  const needsKey = failure === "no-key" || failure === "bad-key";

  async function resume(): Promise<void> {
    setFollowing(true);
    if (await attempt({ type: "resume" })) reveal("input");
  }

  return (
    <div class={`card ending ${tone}`} role="group" aria-label={title}>
      <header>
        <Icon name={icon} />
        <h3>{title}</h3>
      </header>
      {message && <p>{withoutControls(message)}</p>}
      <Refusal error={error} />
      {isLatest && canResume(run) && (
        <div class="actions">
          {needsKey && (
            <Button look="primary" onPress={() => send({ type: "open", what: "api-key" })}>
              Set API Key
            </Button>
          )}
          {failure === "unreachable" && (
            <Button onPress={() => send({ type: "open", what: "provider" })}>Change Provider</Button>
          )}
          <Button look={needsKey || status === "stopped" ? "secondary" : "primary"} onPress={resume}>
            {action}
          </Button>
        </div>
      )}
    </div>
  );
}

function PlanActions({ run }: { run: string }): JSX.Element {
  const { error, attempt } = useSender();

  async function carryOut(): Promise<void> {
    setFollowing(true);
    if (await attempt({ type: "carry-out-plan", run })) reveal("input");
  }

  return (
    <div class="card ending quiet" role="group" aria-label="Plan">
      <p>Nothing has been changed. Your next message leaves plan mode, unless it starts with /plan.</p>
      <Refusal error={error} />
      <div class="actions">
        <Button look="primary" onPress={carryOut}>
          Carry Out Plan
        </Button>
        <Button onPress={() => suggest("/plan ", { keepsDraft: true })}>Revise</Button>
      </div>
    </div>
  );
}

const copiedMs = 1500;

const Prose = memo(({ type, text, state }: ProseView): JSX.Element => {
  const body = (): JSX.Element => <Markdown text={text} state={state} />;
  if (type === "text") return body();
  return <Fold label={state === "streaming" ? "Thinking…" : "Thinking"}>{body}</Fold>;
});

function Markdown({ text, state }: Pick<ProseView, "text" | "state">): JSX.Element {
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

// What the user said, and the way to edit it and ask again

const writesNamed = 5;

interface BubbleProps {
  text: string;
  attachments?: Attachment[];
  look?: string;
  children?: ComponentChildren;
}

function MessageBubble({ text, attachments = [], look = "", children }: BubbleProps): JSX.Element {
  return (
    <div class={`request ${look}`}>
      <h2 class="unseen">You</h2>
      {children}
      <p>{withoutControls(text)}</p>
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

function UserMessage({ run }: { run: RunView }): JSX.Element {
  // Present while the message is being edited.
  const [writes, setWrites] = useState<Lookups["writes"]>();
  const { error, setError, attempt } = useSender();
  const canBranch = run.kind === "model" && !run.isSetAside;

  async function branch(text: string): Promise<void> {
    setFollowing(true);
    if (await attempt({ type: "branch", run: run.id, text })) reveal("input");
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
        <MessageEditor original={run.text} writes={writes} onSend={branch} onCancel={cancel} />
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
  original: string;
  writes: Lookups["writes"];
  onSend: (text: string) => unknown;
  onCancel: () => void;
}

function MessageEditor({ original, writes, onSend, onCancel }: MessageEditorProps): JSX.Element {
  const [text, setText] = useState(original);
  const input = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => input.current?.focus(), []);

  function onKeyDown(event: KeyboardEvent): void {
    if (event.key === "Escape" && !event.isComposing) onCancel();
    if (!isPlainEnter(event)) return;
    event.preventDefault();
    // A key that is still down from opening this must not skip the warning.
    if (!event.repeat) onSend(text);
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
      <textarea
        ref={input}
        aria-label="Edited request"
        value={text}
        onInput={({ currentTarget }) => setText(currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      <div class="actions">
        <Button look="primary" disabled={!text.trim()} onPress={() => onSend(text)}>
          Ask from Here
        </Button>
        <Button onPress={onCancel}>Cancel</Button>
      </div>
    </div>
  );
}
