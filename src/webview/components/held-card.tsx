// The card of one call that waits for approval.
import type { JSX } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import {
  describeGrant,
  mayRepeat,
  offersOnlyReads,
  type Decision,
  type GrantRequest,
  type Hold,
  type Marks,
  type Repeat,
  type ShownHold,
} from "../../core/approval";
import { diffLines } from "../../core/diff";
import { parseArgs } from "../../core/json";
import { addressesOf } from "../../core/team-wording";
import { errorMessage, oneLine, showJson, withoutControls } from "../../core/text";
import type { FileChange } from "../../core/tool";
import { send } from "../host";
import { reveal, setFollowing } from "../navigation";
import type { ListedHold, UserIntent, Waiting } from "../protocol";
import { AnswerBar } from "./answer-bar";
import { ToolName } from "./calls";
import { Button, Icon, isPlainEnter, Refusal, Settle, useSender, type IntentSender } from "./controls";
import { EditForm } from "./edit-form";
import { Code, DiffLines, Exact, Fields } from "./fields";
import { OnlyReadsChoice, SqlOffer } from "./read-grants";

interface HeldProps extends ReviewProps {
  row: HoldRow;
}

interface GrantProps {
  hold: ListedHold;
  /** Its review has other rows. */
  hasOthers: boolean;
  isPaused: boolean;
  onGrant: (grant: GrantRequest) => unknown;
}

export function HeldCard(props: HeldProps): JSX.Element {
  const tool = oneLine(props.row.tool, 100);
  return (
    <section class="card held warning" aria-label={`Held: ${tool}`} data-landmark="holds" tabIndex={-1}>
      <header>
        <Icon name="shield" />
        <h3 title={tool}>
          <ToolName {...props.row} />
        </h3>
        <span class="badge">Waiting</span>
      </header>
      <Asker {...props} />
      <HeldCall {...props} />
    </section>
  );
}

/** Everything there is to know about one held call, and every way to answer it. */
export function HeldCall({ row, rows, byHand, isPaused, mark }: HeldProps): JSX.Element {
  const { id, marks, whyNotApprove } = row;
  // An edit goes only with an approval, and never to another machine.
  const canEdit = row.remoteHost === undefined && !whyNotApprove;
  const proposed = showJson(row.args, 2);
  const edited = marks.draft ?? (marks.args && showJson(marks.args, 2));
  const wasUnticked = !marks.isTicked && !marks.isLate && !mayRepeat(row);
  // A grant for a command line or a host would cover the proposed arguments, not the edited ones.
  const canGrant = row.grantable && !(row.grantOnly && marks.args);
  const others = rows.filter((other) => other !== row);
  const mayOnlyRead = offersOnlyReads(rows) && !marks.args;
  const [choice, setChoice] = useState<"allow" | "only-reads">();
  const toggle = (which: typeof choice): void => setChoice(choice === which ? undefined : which);
  const [isRaw, setRaw] = useState(false);
  const { error, setError, decide } = useAnswering();
  const decline = (): Promise<void> => decide([row], { kind: "decline" });

  function approve(grant?: GrantRequest): Promise<void> {
    // Approving one call by itself is as deliberate as ticking it.
    if (!marks.isTicked) mark([row], { isTicked: true });
    const unwanted = others.filter(
      (other) => grant && !grant.reads && other.tool === row.tool && !other.marks.isTicked,
    );
    return decide([{ ...row, marks: { ...marks, isTicked: true } }, ...unwanted], { kind: "approve", grant });
  }

  function edit(draft: string | undefined): void {
    if (draft === undefined) void send({ type: "discard-edit", hold: id });
    else mark([row], { draft });
    // The form grows as it is typed in, and must stay where it is.
    setFollowing(false);
    setError(undefined);
  }

  return (
    <>
      <Description {...row} />
      <p class="muted">{withoutControls(row.reasons.join(" "))}</p>
      {wasUnticked && <p class="repeat warning">You unticked this call.</p>}
      <Repeats {...row} />
      {edited === undefined ? (
        <Proposed row={row} isRaw={isRaw} />
      ) : (
        <EditForm hold={id} tool={row.tool} draft={edited} fault={marks.fault} isRaw={isRaw} onEdit={edit} />
      )}
      <AnswerBar>
        {marks.fault !== undefined && <p class="muted">Mend or discard the edit to approve.</p>}
        {whyNotApprove && <p class="repeat warning">{withoutControls(whyNotApprove)}</p>}
        <Refusal error={error} />
        <div class="actions">
          <Button
            look={wasUnticked ? "secondary" : "primary"}
            disabled={marks.fault !== undefined || whyNotApprove !== undefined}
            isPaused={isPaused}
            onPress={() => approve()}
          >
            {wasUnticked ? "Approve anyway" : "Approve"}
          </Button>
          <Button look={wasUnticked ? "primary" : "secondary"} isPaused={isPaused} onPress={decline}>
            Decline
          </Button>
        </div>
      </AnswerBar>
      {row.readOffers?.sql && !marks.args && <SqlOffer holds={[row]} isPaused={isPaused} onGrant={approve} />}
      {!byHand && (
        <ReasonInput
          reason={marks.reason ?? ""}
          onChange={(reason) => mark([row], { reason, isOwnReason: reason !== "" })}
          onEnter={decline}
        />
      )}
      <div class="actions links">
        {canEdit && (
          <Button look="link" onPress={() => edit(edited === undefined ? proposed : undefined)}>
            {edited === undefined ? "Edit arguments" : "Discard edits"}
          </Button>
        )}
        <Button look="link" onPress={() => setRaw(!isRaw)}>
          {isRaw ? "Hide JSON" : "Show JSON"}
        </Button>
        {canGrant && (
          <Button look="link" expanded={choice === "allow"} onPress={() => toggle("allow")}>
            Always allow…
          </Button>
        )}
        {mayOnlyRead && (
          <Button look="link" expanded={choice === "only-reads"} onPress={() => toggle("only-reads")}>
            This tool only reads…
          </Button>
        )}
      </div>
      {mayOnlyRead && choice === "only-reads" && (
        <OnlyReadsChoice hold={row} isPaused={isPaused} onGrant={approve} />
      )}
      {canGrant && choice === "allow" && (
        <GrantChoice hold={row} hasOthers={others.length > 0} isPaused={isPaused} onGrant={approve} />
      )}
    </>
  );
}

function Proposed({ row: { id, tool, args, change }, isRaw }: { row: HoldRow; isRaw: boolean }): JSX.Element {
  if (isRaw) return <Code text={showJson(args, 2)} language="json" />;
  if (change) return <ChangeDiff hold={id} change={change} />;
  return Object.keys(args).length > 0 ? <Fields args={args} tool={tool} /> : <p>It has no arguments.</p>;
}

/** It is about the proposed arguments, so it is hidden once they are edited. */
export function Description({ description, marks }: HoldRow): JSX.Element | null {
  if (!description || marks.args) return null;
  return <p class="description">{withoutControls(description)}</p>;
}

function GrantChoice({ hold, hasOthers, isPaused, onGrant }: GrantProps): JSX.Element {
  const [repeatable, setRepeatable] = useState(false);
  const element = useRef<HTMLDivElement>(null);
  useEffect(() => {
    element.current?.scrollIntoView({ block: "nearest" });
  }, []);
  return (
    <div ref={element} class="grant" role="group" aria-label="Always allow">
      <p>Approves this call, and always allows {describeGrant({ tool: hold.tool, ...hold.grantOnly })}.</p>
      {hasOthers && (
        <p class="muted">
          Ticked calls in this review that it covers are sent too, unless you have edited them. This tool's
          unticked ones are declined.
        </p>
      )}
      {!hold.grantOnly && (
        <label>
          <input type="checkbox" checked={repeatable} onChange={() => setRepeatable(!repeatable)} />
          Let it repeat without asking
        </label>
      )}
      <div class="actions">
        {hold.isInChat && (
          <Button isPaused={isPaused} onPress={() => onGrant({ scope: "chat", repeatable })}>
            In this chat
          </Button>
        )}
        <Button isPaused={isPaused} onPress={() => onGrant({ scope: "workspace", repeatable })}>
          In this workspace
        </Button>
      </div>
    </div>
  );
}

// What this card shares with the table of several held calls

export interface ReviewProps {
  /** All of one review. */
  rows: HoldRow[];
  /** A call made by hand has no model to give a reason to. */
  byHand: boolean;
  /** It is in the list of all held calls, and not in its chat. */
  isListed: boolean;
  /** Rows have just come or gone, so a click may be meant for what was there before. */
  isPaused: boolean;
  mark: Mark;
}

/** Who asked and what an answer leads to, unless a run in this window is waiting for it. */
export function Asker({ rows, isPaused, isListed }: ReviewProps): JSX.Element | null {
  const { error, attempt } = useSender();
  const { asker, request, origin, askedAt, askedFrom, chat, isInChat, remoteHost } = rows[0]!;
  if (!asker && !isListed) return null;
  // Any other request only repeats the call, or names its agent.
  const hasRequest = (isListed || remoteHost !== undefined) && /^(chat|script)/.test(origin);
  const isOwn = !isListed && askedFrom === "window" && asker?.hasGone;
  const dismiss = (): unknown => attempt({ type: "dismiss", holds: rows.map(({ id }) => id) });
  return (
    <div class="asker">
      <p>
        {isOwn ? "Asked on" : `Asked by ${asker?.name ?? "a chat in this window"},`} {showMoment(askedAt)}.
      </p>
      {hasRequest && <code>{withoutControls(request)}</code>}
      {addressesOf(rows).map(({ worker, address }) => (
        <p key={`${worker} ${address}`}>
          The asker's worker <strong>{oneLine(worker, 100)}</strong> is{" "}
          <code>
            <Exact text={address} />
          </code>
        </p>
      ))}
      <p class="muted">
        {asker?.next}{" "}
        {asker?.hasGone && (
          <Button look="link" isPaused={isPaused} onPress={dismiss}>
            Dismiss
          </Button>
        )}{" "}
        {isListed && isInChat && (
          <Button look="link" onPress={() => send({ type: "open-chat", chat })}>
            Open its chat
          </Button>
        )}
      </p>
      <Refusal error={error} />
    </div>
  );
}

function showMoment(at: number): string {
  return new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

interface Answering extends Omit<IntentSender, "attempt"> {
  /** Answers exactly these rows, as they are drawn. */
  decide: (rows: HoldRow[], decision: Decision) => Promise<void>;
}

export function useAnswering(): Answering {
  const { error, setError, attempt } = useSender();
  async function decide(rows: HoldRow[], decision: Decision): Promise<void> {
    try {
      const shown = rows.map((row) => asShown(row, decision));
      if (!(await attempt({ type: "decide", shown, decision }))) return;
      // The button that had the focus is gone.
      setFollowing(true);
      reveal("input");
    } catch (fault) {
      setError(errorMessage(fault));
    }
  }
  return { error, setError, decide };
}

/** Throws if a row is to be sent and its edit is not JSON. */
function asShown({ id, marks: { isTicked, draft, args, reason } }: HoldRow, { kind }: Decision): ShownHold {
  const isSent = isTicked && kind === "approve";
  return { id, isTicked, reason, args: isSent && draft !== undefined ? parseArgs(draft) : args };
}

interface ReasonProps {
  reason: string;
  onChange: (reason: string) => void;
  onEnter?: () => unknown;
}

export function ReasonInput({ reason, onChange, onEnter }: ReasonProps): JSX.Element {
  return (
    <input
      type="text"
      aria-label="Reason for declining"
      placeholder="Reason to decline (optional)"
      value={reason}
      onInput={({ currentTarget }) => onChange(currentTarget.value)}
      onKeyDown={(event) => {
        if (isPlainEnter(event)) onEnter?.();
      }}
    />
  );
}

const outcomes: Record<Repeat["outcome"], string> = {
  done: "and it took effect",
  failed: "and it failed, perhaps after taking effect",
  unknown: "and nobody knows whether it took effect",
  running: "and it is still running",
  "not-run": "but it did not run",
};

const settlements = { done: "said that it happened", "not-run": "said that it did not happen" };

const undoings = { begun: "and is partly undone", wholly: "and has been undone" };

export function Repeats({ repeats, askedBy }: HoldRow): JSX.Element[] {
  const settler = askedBy === undefined ? "you" : "somebody on the team";
  return repeats.map(({ id, at, args, outcome, settledAt, undone, sameArgs, workspace }) => {
    const settled = settledAt && (outcome === "done" || outcome === "not-run") ? outcome : undefined;
    return (
      <div key={id} class="repeat bad">
        <p>
          <Icon name="history" /> {sameArgs ? "The same call" : "Another call to this tool"} was sent on{" "}
          {showMoment(at)},{" "}
          {undone ? undoings[undone] : settled ? `and ${settler} ${settlements[settled]}` : outcomes[outcome]}
          .
        </p>
        {!sameArgs && <Fields args={args} />}
        {(outcome === "unknown" || settled) && !workspace && !undone && (
          <Settle entry={id} settled={settled} />
        )}
      </div>
    );
  });
}

// The extension keeps the ticks, edits and reasons. The page shows a change early, until it is confirmed.

/** A held call with the user's tick, edit and reason. */
export type HoldRow = ListedHold & { marks: Marks };

type MarkChange = Extract<UserIntent, { type: "mark" }>["change"];
type Mark = (rows: HoldRow[], change: MarkChange) => void;

export function useRows(holds: ListedHold[], waiting: Waiting): { rows: HoldRow[]; mark: Mark } {
  const unconfirmed = useRef(new Set<{ ids: Set<string>; change: MarkChange }>()).current;
  const [, redraw] = useState({});

  function mark(rows: HoldRow[], change: MarkChange): void {
    const ids = rows.map(({ id }) => id);
    const sent = { ids: new Set(ids), change };
    unconfirmed.add(sent);
    redraw({});
    // The extension sends the new marks before it confirms, so dropping the early copy causes no flicker.
    void send({ type: "mark", holds: ids, change }).then(() => {
      unconfirmed.delete(sent);
      redraw({});
    });
  }

  const rows = holds.flatMap((hold) => {
    const now = waiting[hold.id];
    if (!now) return [];
    const marks = { ...now.marks };
    for (const { ids, change } of unconfirmed) if (ids.has(hold.id)) Object.assign(marks, change);
    return { ...hold, ...now, marks };
  });
  return { rows, mark };
}

/** A call that is held again gets a new hold id. Keyed by the call, its open card stays open. */
export function rowKey({ planned, id, call }: Hold): string {
  return planned ? id : call;
}

const linesShown = 200;

/** What a held edit would do to its file. */
export function ChangeDiff({ hold, change }: { hold: string; change: FileChange }): JSX.Element {
  const lines = useMemo(() => diffLines(change.before ?? "", change.after), [change]);
  return (
    <>
      <p class="path">
        <code>
          <Exact text={change.path} />
        </code>
        {change.before === undefined && <span class="muted"> (new file)</span>}
      </p>
      {lines && <DiffLines lines={lines.slice(0, linesShown)} />}
      <p>
        {(!lines || lines.length > linesShown) && (
          <strong>This change is too long to show whole here. </strong>
        )}
        <Button look="link" onPress={() => send({ type: "show-held-change", hold })}>
          Open the diff in the editor
        </Button>
      </p>
    </>
  );
}
