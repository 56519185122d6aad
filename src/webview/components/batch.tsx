// What the card and the tab of a review of several calls share, so that both say and send the same.
import { Fragment, type ComponentChildren, type JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { scriptEnders, spellOutUnseen, unreached, type Hold } from "../../core/approval";
import { count, withoutControls } from "../../core/text";
import type { ListedHold, Waiting } from "../protocol";
import { AnswerBar } from "./answer-bar";
import { Button, Refusal } from "./controls";
import {
  Asker,
  ChangeDiff,
  Description,
  ReasonInput,
  Repeats,
  useAnswering,
  useRows,
  type ReviewProps,
  type HoldRow,
} from "./held-card";
import { SqlOffer } from "./read-grants";

/** How long buttons ignore clicks after the rows change, since a click may be meant for the old ones. */
const pauseMs = 600;
/** A reason for the whole review is stored at each keystroke, so only with this many of its rows. */
const mostGivenReason = 200;

/** The held calls, in the groups in which they wait. */
export function useReviews(holds: ListedHold[], waiting: Waiting, isListed: boolean): ReviewProps[] {
  const { rows: all, mark } = useRows(holds, waiting);
  // A row that comes or goes moves the other cards too.
  const isPaused = useJustChanged(all.map(({ id }) => id).join());
  return [...new Set(all.map(({ batch }) => batch))].map((batch) => {
    const rows = all.filter((row) => row.batch === batch);
    return { rows, byHand: !/^(chat|agent)/.test(rows[0]!.origin), isListed, isPaused, mark };
  });
}

/** True from the render in which `content` changes, until it has stayed the same for `pauseMs`. */
function useJustChanged(content: string): boolean {
  const [seen, setSeen] = useState<string>();
  useEffect(() => {
    setSeen(undefined);
    const timer = setTimeout(() => setSeen(content), pauseMs);
    return () => clearTimeout(timer);
  }, [content]);
  return seen !== content;
}

export interface Batch {
  title: string;
  /** Why every row is held. */
  sharedReasons: string[];
  /** Ticked, but the script would end at an earlier, unticked write. */
  cutOff: Set<Hold>;
  /** Declining one of these would end its script. */
  enders: Set<Hold>;
  eachEndsScript: boolean;
  /** Whether Approve would send it. */
  isSent: (row: HoldRow) => boolean;
}

/** `rows` are all of one review, in the order in which they would be sent. */
export function readBatch(rows: HoldRow[]): Batch {
  const { planned, reasons } = rows[0]!;
  const cutOff = unreached(rows, (row) => (row as HoldRow).marks.isTicked);
  const enders = new Set(scriptEnders(rows));
  return {
    title: `${count(rows.length, planned ? "write" : "call")} to review`,
    sharedReasons: reasons.filter((one) => rows.every((row) => row.reasons.includes(one))),
    cutOff,
    enders,
    eachEndsScript: enders.size > 0 && enders.size === rows.length - 1,
    isSent: (row) => row.marks.isTicked && !cutOff.has(row),
  };
}

interface BatchProps extends ReviewProps {
  batch: Batch;
}

/** What is true of the whole review. */
export function BatchNotes(props: BatchProps): JSX.Element {
  const { sharedReasons, eachEndsScript } = props.batch;
  const cutShort = props.rows[0]!.planned?.cutShort;
  return (
    <>
      <Asker {...props} />
      {sharedReasons.length > 0 && <p class="muted">For each: {withoutControls(sharedReasons.join(" "))}</p>}
      {eachEndsScript && (
        <p class="muted">Declining a write ends this script, and the writes after it are not made.</p>
      )}
      {cutShort && (
        <p class="repeat warning">
          More may follow, and you will be asked again if so. {withoutControls(cutShort)}
        </p>
      )}
    </>
  );
}

/** What is true of one row alone. */
export function RowNotes({ row, batch }: { row: HoldRow; batch: Batch }): JSX.Element {
  const { id, planned, change, marks } = row;
  const { isTicked, isLate, reason, isOwnReason, fault } = marks;
  const ownReasons = row.reasons.filter((one) => !batch.sharedReasons.includes(one));
  const notes = [
    isLate && !isTicked && "Joined after this review opened, so it started unticked.",
    !batch.eachEndsScript &&
      batch.enders.has(row) &&
      "Declining this ends the script, and the writes after it are not made.",
    isOwnReason && reason && `Reason to decline: ${reason}`,
  ].flatMap((note) => note || []);
  return (
    <>
      <Description {...row} />
      {ownReasons.length > 0 && (
        <p class={planned?.repeatsRow ? "repeat bad" : "muted"}>{withoutControls(ownReasons.join(" "))}</p>
      )}
      {fault && (
        <>
          <pre>{spellOutUnseen(marks.draft ?? "")}</pre>
          <Refusal error={`This edit cannot be sent. ${fault}`} />
        </>
      )}
      {notes.map((note) => (
        <p key={note} class="muted">
          {withoutControls(note)}
        </p>
      ))}
      <Repeats {...row} />
      {/* The diff shows the proposed arguments, so it is hidden once they are edited. */}
      {change && !marks.args && <ChangeDiff hold={id} change={change} />}
    </>
  );
}

export function CutOffWarning({ batch: { cutOff } }: { batch: Batch }): JSX.Element | null {
  if (cutOff.size === 0) return null;
  return (
    <p class="repeat warning" role="status">
      The script ends at an unticked write, so {count(cutOff.size, "ticked write")} after it will not be made.
    </p>
  );
}

interface VerdictProps extends BatchProps {
  /** A row that would be sent is not shown, so nothing may be approved from here. */
  hidesSent: boolean;
  /** The buttons stay in view while the rows are scrolled. */
  isPinned?: boolean;
  /** Warnings that go wherever the buttons do. */
  children?: ComponentChildren;
}

/** The buttons that answer every row at once. What is unticked is declined. */
export function Verdict(props: VerdictProps): JSX.Element {
  const { rows, batch, byHand, isPaused, hidesSent, isPinned, mark, children } = props;
  const Bar = isPinned ? AnswerBar : Fragment;
  const { error, decide } = useAnswering();
  // Approve passes over a ticked row that this login may not approve, which goes on waiting.
  const isLeft = (row: HoldRow): boolean => row.whyNotApprove !== undefined && batch.isSent(row);
  const [left, answered] = [rows.filter(isLeft), rows.filter((row) => !isLeft(row))];
  const sent = answered.filter(batch.isSent);
  const [approved, declined] = [sent.length, answered.length - sent.length].map((n) =>
    n.toLocaleString("en"),
  );
  const whyNotApprove = left[0]?.whyNotApprove;
  const hasFaultyEdit = rows.some(({ marks }) => marks.isTicked && marks.fault);
  const sharing = rows.filter(({ marks }) => !marks.isOwnReason);
  const reason = sharing.find(({ marks }) => marks.reason)?.marks.reason ?? "";
  // A row that joined after the reason was typed is declined for it too.
  const withReason = (row: HoldRow): HoldRow =>
    row.marks.isOwnReason ? row : { ...row, marks: { ...row.marks, reason } };
  const queries = hidesSent ? [] : sent.filter(({ readOffers, marks }) => readOffers?.sql && !marks.args);
  return (
    <>
      <Bar>
        {children}
        {whyNotApprove && (
          <p class="repeat warning">
            {sent.length > 0
              ? `Approving leaves ${count(left.length, "row")} waiting for a second person.`
              : withoutControls(whyNotApprove)}
          </p>
        )}
        <Refusal error={error} />
        <div class="actions">
          <Button
            look="primary"
            disabled={sent.length === 0 || hasFaultyEdit || hidesSent}
            isPaused={isPaused}
            onPress={() => decide(answered.map(withReason), { kind: "approve" })}
          >
            {sent.length === rows.length
              ? `Approve all ${approved}`
              : sent.length === answered.length
                ? `Approve ${sent.length > 0 ? approved : ""}`.trim()
                : `Approve ${approved}, decline ${declined}`}
          </Button>
          <Button isPaused={isPaused} onPress={() => decide(rows.map(withReason), { kind: "decline" })}>
            Decline all
          </Button>
        </div>
        <SqlOffer
          holds={queries}
          isPaused={isPaused}
          onGrant={(grant) => decide(queries.map(withReason), { kind: "approve", grant })}
        />
      </Bar>
      {!byHand && sharing.length > 0 && (
        <ReasonInput
          reason={reason}
          onChange={(typed) => mark(sharing.slice(0, mostGivenReason), { reason: typed })}
        />
      )}
    </>
  );
}
