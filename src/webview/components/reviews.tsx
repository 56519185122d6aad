// The calls that wait for approval: a card for a single call, and a table for several.
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { scriptEnders, spellOutUnseen, unreached, type Hold } from "../../core/approval";
import { count, oneLine, showJson, withoutControls } from "../../core/text";
import type { Args } from "../../core/tool";
import { closePanel, setFollowing } from "../navigation";
import type { ListedHold, Waiting } from "../protocol";
import { Button, Icon, isComposing, Refusal } from "./controls";
import {
  Asker,
  ChangeDiff,
  Description,
  HeldCall,
  HeldCard,
  ReasonInput,
  Repeats,
  rowKey,
  useAnswering,
  useRows,
  type ReviewProps,
  type Row,
} from "./held-card";
import { SqlOffer } from "./read-grants";

/** How long buttons ignore clicks after the rows change, since a click may be meant for the old ones. */
const pauseMs = 600;

interface ReviewsProps {
  holds: ListedHold[];
  waiting: Waiting;
  isListed?: boolean;
}

/** Every held call of the workspace, in the conversation's place. Those of commands are in no chat. */
export function HeldCallsPanel({ holds, waiting }: ReviewsProps): JSX.Element {
  return (
    <section
      class="held-calls"
      aria-label="Held calls"
      data-landmark="panel"
      tabIndex={-1}
      onKeyDown={(event) => {
        if (event.key === "Escape" && !isComposing(event)) void closePanel();
      }}
    >
      <header>
        <h2>Held calls</h2>
        <Button icon="close" label="Close" onPress={closePanel} />
      </header>
      {holds.length === 0 && <p class="muted">No call is waiting for an answer.</p>}
      <Reviews holds={holds} waiting={waiting} isListed />
    </section>
  );
}

/** A card for each group of calls that wait together. */
export function Reviews({ holds, waiting, isListed = false }: ReviewsProps): JSX.Element[] {
  const { rows: all, mark } = useRows(holds, waiting);
  // A row that comes or goes moves the other cards too.
  const isPaused = useJustChanged(all.map(({ id }) => id).join());
  return [...new Set(all.map(({ batch }) => batch))].map((batch) => {
    const rows = all.filter((row) => row.batch === batch);
    const first = rows[0]!;
    const props = { rows, byHand: !/^(chat|agent)/.test(first.origin), isListed, isPaused, mark };
    if (rows.length === 1 && !first.planned) return <HeldCard key={rowKey(first)} row={first} {...props} />;
    return <BatchReview key={batch} {...props} />;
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

/** Calls that were held together, or a script's coming writes, as one table. What is unticked is declined. */
function BatchReview(props: ReviewProps): JSX.Element {
  const { rows, byHand, isPaused, mark } = props;
  const [opened, setOpened] = useState<string>();
  const { error, decide } = useAnswering();
  const { planned, tool, reasons } = rows[0]!;
  const ticked = new Set(rows.filter(({ marks }) => marks.isTicked).map(({ id }) => id));
  const cutOff = unreached(rows, ({ id }) => ticked.has(id));
  const approved = ticked.size - cutOff.size;
  const ending = new Set(scriptEnders(rows));
  const eachEndsScript = ending.size > 0 && ending.size === rows.length - 1;
  const isAllTicked = ticked.size === rows.length;
  const hasFaultyEdit = rows.some(({ marks }) => marks.isTicked && marks.fault);
  const sharedReasons = reasons.filter((one) => rows.every((row) => row.reasons.includes(one)));
  const columns = sharedColumns(rows);
  const sharing = rows.filter(({ marks }) => !marks.isOwnReason);
  const reason = sharing.find(({ marks }) => marks.reason)?.marks.reason ?? "";
  // A row that joined after the reason was typed is declined for it too.
  const shown = rows.map((row) =>
    row.marks.isOwnReason ? row : { ...row, marks: { ...row.marks, reason } },
  );
  const queries = shown.filter(
    (row) =>
      row.readOffers?.sql &&
      ticked.has(row.id) &&
      !row.marks.args &&
      ![...cutOff].some(({ id }) => id === row.id),
  );

  const title = `${count(rows.length, planned ? "write" : "call")} to review`;
  return (
    <section class="card held warning" aria-label={title} data-landmark="holds" tabIndex={-1}>
      <header>
        <Icon name="shield" />
        <h3>{title}</h3>
        <Button look="link" isPaused={isPaused} onPress={() => mark(rows, { isTicked: !isAllTicked })}>
          {isAllTicked ? "Untick all" : "Tick all"}
        </Button>
      </header>
      <Asker {...props} />
      {sharedReasons.length > 0 && <p class="muted">For each: {withoutControls(sharedReasons.join(" "))}</p>}
      {eachEndsScript && (
        <p class="muted">Declining a write ends this script, and the writes after it are not made.</p>
      )}
      {planned?.cutShort && (
        <p class="repeat warning">
          More may follow, and you will be asked again if so. {withoutControls(planned.cutShort)}
        </p>
      )}
      <table class="batch">
        {columns && (
          <caption>
            <code>{oneLine(tool, 100)}</code>
          </caption>
        )}
        <thead class={columns ? undefined : "unseen"}>
          <tr>
            <th>
              <span class="unseen">Approve</span>
            </th>
            {(columns ?? ["Call"]).map((name) => (
              <th key={name}>{name}</th>
            ))}
          </tr>
        </thead>
        {rows.map((row) => (
          <BatchRow
            key={rowKey(row)}
            {...props}
            row={row}
            columns={columns}
            ownReasons={row.reasons.filter((one) => !sharedReasons.includes(one))}
            isUnreached={cutOff.has(row)}
            endsScript={!eachEndsScript && ending.has(row)}
            isOpen={opened === rowKey(row)}
            onToggle={() => {
              setFollowing(false);
              setOpened(opened === rowKey(row) ? undefined : rowKey(row));
            }}
          />
        ))}
      </table>
      {/* Hidden while one call is open, so that there is only one Approve to press. */}
      {!rows.some((row) => rowKey(row) === opened) && (
        <div class={columns ? "verdict pinned" : "verdict"}>
          <Refusal error={error} />
          {cutOff.size > 0 && (
            <p class="repeat warning" role="status">
              The script ends at an unticked write, so {count(cutOff.size, "ticked write")} after it will not
              be made.
            </p>
          )}
          <div class="actions">
            <Button
              look="primary"
              disabled={approved === 0 || hasFaultyEdit}
              isPaused={isPaused}
              onPress={() => decide(shown, { kind: "approve" })}
            >
              {isAllTicked
                ? `Approve all ${approved}`
                : `Approve ${approved}, decline ${rows.length - approved}`}
            </Button>
            <Button isPaused={isPaused} onPress={() => decide(shown, { kind: "decline" })}>
              Decline all
            </Button>
          </div>
          {!byHand && sharing.length > 0 && (
            <ReasonInput reason={reason} onChange={(typed) => mark(sharing, { reason: typed })} />
          )}
          <SqlOffer
            holds={queries}
            isPaused={isPaused}
            onGrant={(grant) => decide(queries, { kind: "approve", grant })}
          />
        </div>
      )}
    </section>
  );
}

const mostColumns = 3;
const longestCell = 40;

/** The arguments' names, where a script's writes are alike and short enough to share columns. */
function sharedColumns(holds: Hold[]): string[] | undefined {
  const { tool, args, planned } = holds[0]!;
  const names = Object.keys(args);
  const fits = (hold: Hold): boolean =>
    hold.tool === tool &&
    Object.keys(hold.args).length === names.length &&
    names.every((name) => Object.hasOwn(hold.args, name) && showJson(hold.args[name]).length <= longestCell);
  const areHeadings = names.length > 0 && names.length <= mostColumns && names.every(isPlainName);
  return planned && areHeadings && holds.every(fits) ? names : undefined;
}

interface RowProps extends ReviewProps {
  row: Row;
  columns: string[] | undefined;
  ownReasons: string[];
  /** The script would end at an earlier, unticked write, and never make this one. */
  isUnreached: boolean;
  /** Declining it would end its script. False if the table already says that of all its rows. */
  endsScript: boolean;
  isOpen: boolean;
  onToggle: () => void;
}

function BatchRow(props: RowProps): JSX.Element {
  const { row, columns, ownReasons, isUnreached, isOpen, isPaused, mark, onToggle } = props;
  const { id, tool, planned, repeats, marks } = row;
  const { isTicked, fault } = marks;
  const args = marks.args ?? row.args;
  // The diff shows the proposed arguments, so it is hidden once they are edited.
  const change = marks.args ? undefined : row.change;
  const notes = notesOn(row, props.endsScript);
  const hasMore =
    isOpen || ownReasons.length + repeats.length + notes.length > 0 || change || fault || row.description;
  return (
    <tbody class={(isTicked && !isUnreached) || isOpen ? undefined : "unticked"}>
      <tr>
        <td class="tick">
          <input
            type="checkbox"
            aria-label={oneLine(`${tool} ${showJson(args)}`, 500)}
            aria-disabled={isPaused || undefined}
            checked={isTicked}
            onClick={(event) => isPaused && event.preventDefault()}
            onChange={() => mark([row], { isTicked: !isTicked })}
          />
        </td>
        {columns?.map((name) => (
          <td key={name}>
            <code>{showJson(args[name])}</code>
          </td>
        )) ?? (
          <td>
            <div class="entry">
              <span>
                <code class="tool">{oneLine(tool, 100)}</code>{" "}
                {marks.args && <span class="badge">EDITED</span>}
                {!isOpen && !change && !fault && <InlineArgs args={args} />}
              </span>
              {!planned && (
                <Button
                  icon={isOpen ? "chevron-up" : "chevron-down"}
                  label={isOpen ? "Back to the list" : "Edit or answer this call alone"}
                  expanded={isOpen}
                  onPress={onToggle}
                />
              )}
            </div>
          </td>
        )}
      </tr>
      {hasMore && (
        <tr>
          <td colSpan={1 + (columns?.length ?? 1)}>
            <div class="stack">
              {isOpen ? (
                <HeldCall {...props} />
              ) : (
                <>
                  <Description {...row} />
                  {ownReasons.length > 0 && (
                    <p class={planned?.repeatsRow ? "repeat bad" : "muted"}>
                      {withoutControls(ownReasons.join(" "))}
                    </p>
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
                  <Repeats repeats={repeats} />
                  {change && <ChangeDiff hold={id} change={change} />}
                </>
              )}
            </div>
          </td>
        </tr>
      )}
    </tbody>
  );
}

function notesOn({ marks }: Row, endsScript: boolean): string[] {
  const { isTicked, isLate, reason, isOwnReason } = marks;
  return [
    isLate && !isTicked && "Joined after this review opened, so it started unticked.",
    endsScript && "Declining this ends the script, and the writes after it are not made.",
    isOwnReason && reason && `Reason to decline: ${reason}`,
  ].flatMap((note) => note || []);
}

/** Every argument in full, in less space than indented JSON takes. */
function InlineArgs({ args }: { args: Args }): JSX.Element {
  return (
    <code class="args">
      {Object.entries(args).map(([name, value]) => (
        <span key={name}>
          <span class="key">{isPlainName(name) ? name : showJson(name)}:</span> {showJson(value)}{" "}
        </span>
      ))}
    </code>
  );
}

function isPlainName(name: string): boolean {
  return /^\w+$/.test(name);
}
