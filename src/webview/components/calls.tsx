// The calls of a run that are under way or over: their cards and their timelines.
import { Fragment, type ComponentChildren, type JSX } from "preact";
import { memo } from "preact/compat";
import { useState } from "preact/hooks";
import { describeAuthority } from "../../core/call";
import { count, oneLine } from "../../core/text";
import { undoWritesTool } from "../../core/undoing";
import type { CallView } from "../../core/view";
import { foldReads, sideBySide, type Nested } from "../call-groups";
import {
  commandOf,
  outputOf,
  previewArgs,
  remarksOn,
  showDuration,
  statusOf,
  tallyOutcomes,
  tallyTools,
  titleOf,
} from "../call-words";
import { setFollowing } from "../navigation";
import { CallDetails, Glimpse } from "./call-details";
import { Fold, Icon, Pictures, Settle } from "./controls";
import { TextWithPlaces } from "./reply";

const mostNestedUnfolded = 4;

interface CallsProps {
  calls: CallView[];
  nested: Nested;
  startOpen?: boolean;
}

interface Span {
  kind: "holding" | "running";
  from: number;
  to: number;
}

/** A stretch of calls, with a timeline of those that ran side by side. */
export function Calls({ calls, nested, startOpen }: CallsProps): JSX.Element {
  return (
    <>
      {foldReads(calls).map((part) =>
        Array.isArray(part) ? (
          <Fold
            key={part[0]?.id}
            label={`${count(part.length, "read")}:`}
            detail={oneLine(tallyTools(part), 200)}
          >
            {() => <Cards calls={part} nested={nested} />}
          </Fold>
        ) : (
          <Cards key={part.id} calls={[part]} nested={nested} startOpen={startOpen} />
        ),
      )}
      <Timelines calls={calls} />
    </>
  );
}

function Cards({ calls, nested, startOpen = false }: CallsProps): JSX.Element[] {
  return calls.map((call) => {
    const own = nested.get(call.id) ?? [];
    // One step of an undo says nothing that its calls do not, unless it went wrong.
    if (call.tool === "undo_write" && (!call.result || (call.result.outcome === "done" && own.length > 0)))
      return <Cards key={call.id} calls={own} nested={nested} />;
    const startsOpen =
      startOpen && call.tool !== undoWritesTool && (!call.nests || call.result !== undefined);
    // Spread into props, so that a card is redrawn only when one of its own fields has changed.
    return (
      <CallCard key={call.id} {...call} startsOpen={startsOpen}>
        {own.length > 0 &&
          (call.nests ? (
            <NestedCalls calls={own} nested={nested} isInReview={call.plan !== undefined} />
          ) : (
            <Fold label="Checked by a guard:" detail={count(own.length, "read")}>
              {() => <Cards calls={own} nested={nested} />}
            </Fold>
          ))}
      </CallCard>
    );
  });
}

function NestedCalls({ calls, nested, isInReview }: CallsProps & { isInReview: boolean }): JSX.Element {
  if (calls.length <= mostNestedUnfolded) return <Cards calls={calls} nested={nested} />;
  // An unknown outcome needs a person, so it is never folded away.
  const isUnknown = (call: CallView): boolean => statusOf(call).words === "outcome unknown";
  // Only the first few of a review's writes have been asked for yet, so a count of them would belie the review's.
  const label = isInReview ? "Calls so far" : tallyOutcomes(calls);
  return (
    <>
      <Fold label={label}>
        {() => (
          <>
            <Timelines calls={calls} />
            <Cards calls={calls.filter((call) => !isUnknown(call))} nested={nested} />
          </>
        )}
      </Fold>
      <Cards calls={calls.filter(isUnknown)} nested={nested} />
    </>
  );
}

function Timelines({ calls }: { calls: CallView[] }): JSX.Element[] {
  return sideBySide(calls).map((group) => <Timeline key={group[0]?.id} calls={group} />);
}

/** Calls that ran side by side: a lane for each worker, with the time spent held marked. */
function Timeline({ calls }: { calls: CallView[] }): JSX.Element {
  const all = calls.flatMap(spansOf);
  const start = Math.min(...all.map(({ from }) => from));
  const length = Math.max(1, ...all.map(({ to }) => to - start));
  const share = (ms: number): string => `${(100 * ms) / length}%`;
  const lanes = [...new Set(calls.map(({ worker }) => worker))].map((worker) => ({
    name: oneLine(worker ?? "", 100),
    spans: calls.filter((call) => call.worker === worker).flatMap(spansOf),
  }));
  return (
    <figure class="timeline" aria-label="Timeline">
      {lanes.map(({ name, spans }) => (
        <Fragment key={name}>
          <span class="lane-name">{name}</span>
          <span class="lane" role="img" aria-label={describe(spans)} title={describe(spans)}>
            {spans.map(({ kind, from, to }, index) => (
              <span key={index} class={kind} style={{ left: share(from - start), width: share(to - from) }} />
            ))}
          </span>
        </Fragment>
      ))}
      <figcaption>
        Side by side, {showDuration(length)}
        {all.some(({ kind }) => kind === "holding") && (
          <span>
            <span class="holding" /> held
          </span>
        )}
      </figcaption>
    </figure>
  );
}

function spansOf({ heldAt, sentAt, endedAt = 0 }: CallView): Span[] {
  const held: Span[] = heldAt ? [{ kind: "holding", from: heldAt, to: sentAt ?? endedAt }] : [];
  return sentAt ? [...held, { kind: "running", from: sentAt, to: endedAt }] : held;
}

function describe(spans: Span[]): string {
  const parts = spans.slice(0, 10).map(({ kind, from, to }) => {
    return `${kind === "holding" ? "held" : "ran"} for ${showDuration(to - from)}`;
  });
  return parts.join(", ");
}

/** A worker's tool under the worker's name, or a built-in one in plain words. */
export function ToolName({ tool, worker }: Pick<CallView, "tool" | "worker">): JSX.Element {
  return (
    <>
      {worker !== undefined && <span class="chip">{oneLine(worker, 100)}</span>}
      {oneLine(titleOf(tool, worker), 100)}
    </>
  );
}

interface CardProps extends CallView {
  startsOpen: boolean;
  /** The calls that it made, or that a guard made to check it. */
  children?: ComponentChildren;
}

const CallCard = memo((call: CardProps): JSX.Element => {
  const { tool, worker, result, sentAt, endedAt, progress, entry, nests, authority, children } = call;
  const [choice, setOpen] = useState<boolean>();
  const isOpen = choice ?? call.startsOpen;
  const { icon, tone, words } = statusOf(call);
  const isUnknown = words === "outcome unknown";
  const command = commandOf(call);
  const isBuiltIn = worker === undefined && !nests;
  // A built-in tool's successful call takes one line, so that the workers' calls stand out.
  const isMinor = isBuiltIn && words === "done" && !isOpen && command === undefined && tool !== "edit_file";
  const isTroubled = tone !== "good" && tone !== "quiet" && !isUnknown;
  const trouble = isTroubled && !(command && sentAt) && outputOf(call).trim();
  const allowance =
    authority && !["person", "reversible"].includes(authority.by) && describeAuthority(authority);
  const preview = progress && !call.plan ? oneLine(progress, 200) : previewArgs(call);
  const time = sentAt && endedAt && !isUnknown && showDuration(endedAt - sentAt);

  function toggle(event: Event): void {
    event.preventDefault();
    setFollowing(false);
    setOpen(!isOpen);
  }

  return (
    <div
      class={`call ${tone} ${isMinor ? "minor" : ""} ${isUnknown ? "unknown" : ""}`}
      role="group"
      aria-label={`${oneLine(tool, 100)}: ${words}`}
    >
      <details open={isOpen}>
        <summary class={isBuiltIn ? "one-line" : undefined} onClick={toggle}>
          <Icon name={icon} />
          <span class="name" title={oneLine(tool, 100)}>
            {command === undefined ? <ToolName {...call} /> : <code>$ {oneLine(command, 200)}</code>}
          </span>
          {command === undefined && <span class="preview">{preview}</span>}
          <span class="state">{isBuiltIn && words === "done" ? command && time : words}</span>
          {!isBuiltIn && time && <span class="time">{time}</span>}
        </summary>
        {isOpen && <CallDetails {...call} />}
      </details>
      {!isOpen && <Glimpse call={call} onShowAll={toggle} />}
      {trouble && !isOpen && (
        <p class="aside trouble">
          <TextWithPlaces text={trouble.slice(0, 1000)} />
        </p>
      )}
      {(isOpen || !isMinor) &&
        remarksOn(call).map((remark) => (
          <p key={remark} class="aside muted">
            {oneLine(remark, isOpen ? Infinity : 300)}
          </p>
        ))}
      {allowance && (
        <p class="aside muted">{oneLine(allowance.charAt(0).toUpperCase() + allowance.slice(1), 300)}</p>
      )}
      {children && <div class="nested">{children}</div>}
      {result && <Pictures content={result.content} alt="Returned by the tool" />}
      {call.settled && entry && (
        <div class="aside muted">
          <Settle entry={entry} settled={call.settled} />
        </div>
      )}
      {isUnknown && (
        <div class="doubt">
          <p>
            This call was sent, but no answer came back. Check whether it took effect. Holdfast will not send
            it again by itself.
          </p>
          {entry && <Settle entry={entry} />}
        </div>
      )}
    </div>
  );
});
