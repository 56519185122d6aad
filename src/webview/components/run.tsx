// One run of a chat: the user's message, the model's reply and how it ended.
import type { JSX } from "preact";
import { memo } from "preact/compat";
import type { RunEnding } from "../../core/events";
import { oneLine, withoutControls } from "../../core/text";
import { toUndoer } from "../../core/undoing";
import { canResume, guardedWritesOf, type ProseView, type RunView } from "../../core/view";
import { arrange, type RunPart } from "../call-groups";
import { send } from "../host";
import { reveal, setFollowing } from "../navigation";
import type { ListedHold, Waiting } from "../protocol";
import { describeSpend } from "../spend-summary";
import { Calls } from "./calls";
import { ChangedFiles } from "./changed-files";
import { suggest } from "./composer";
import { Button, Fold, Icon, Refusal, useSender } from "./controls";
import { CopyReply, Markdown } from "./reply";
import { Reviews } from "./reviews";
import { MessageBubble, SwitchBranch, UserMessage, WaitingMessage } from "./user-message";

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
  if (props.run.kind === "switch")
    return props.run.isSetAside ? <></> : <Notice icon="git-branch" text={props.run.text} />;
  if (!props.run.isSetAside) return <RunBody {...props} />;
  return (
    <Fold label="Set aside:" detail={oneLine(props.run.text, 200)}>
      {() => (
        <>
          <SwitchBranch run={props.run.id} />
          <RunBody {...props} />
        </>
      )}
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
        return <Notice key={index} icon="info" text={toUndoer(part.text)} />;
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
      {run.ending && run.spend.requests > 0 && (
        <div class="run-foot">
          <CopyReply run={run} />
          <p class="spend">{describeSpend(run.spend)}</p>
        </div>
      )}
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
      {run.steering?.map((message, index) => (
        <WaitingMessage key={message.id ?? index} {...message} hasEnded={run.ending !== undefined} />
      ))}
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
        <Button onPress={() => suggest("/plan ")}>Revise</Button>
      </div>
    </div>
  );
}

const Prose = memo(({ type, text, state }: ProseView): JSX.Element => {
  const body = (): JSX.Element => <Markdown text={text} state={state} />;
  if (type === "text") return body();
  return <Fold label={state === "streaming" ? "Thinking…" : "Thinking"}>{body}</Fold>;
});
