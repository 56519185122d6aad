// The calls that wait for approval: a card for a single call, and a table for several.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Hold } from "../../core/approval";
import { teamConnecting, teamHoldsUnknown } from "../../core/team-wording";
import { count, oneLine, showJson, withoutControls } from "../../core/text";
import type { Args } from "../../core/tool";
import { send } from "../host";
import { closePanel, setFollowing } from "../navigation";
import type { ListedHold, Surroundings, Waiting } from "../protocol";
import { BatchNotes, CutOffWarning, readBatch, RowNotes, useReviews, Verdict, type Batch } from "./batch";
import { Button, Icon, isComposing } from "./controls";
import { HeldCall, HeldCard, rowKey, type ReviewProps, type HoldRow } from "./held-card";

/** A longer review is read in its tab, which draws only the rows in sight. */
const mostOnCard = 200;

interface ReviewsProps {
  holds: ListedHold[];
  waiting: Waiting;
  isListed?: boolean;
}

/** Every held call of the workspace, in the conversation's place. Those of commands are in no chat. */
export function HeldCallsPanel({
  holds,
  waiting,
  teamProblem,
  isTeamConnecting,
}: ReviewsProps & Pick<Surroundings, "teamProblem" | "isTeamConnecting">): JSX.Element {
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
      {teamProblem && (
        <p class="repeat bad" role="status">
          {withoutControls(teamProblem)} {teamHoldsUnknown}
        </p>
      )}
      {isTeamConnecting && (
        <p class="muted" role="status">
          {teamConnecting}
        </p>
      )}
      {holds.length === 0 && !teamProblem && !isTeamConnecting && (
        <p class="muted">No call is waiting for an answer.</p>
      )}
      <Reviews holds={holds} waiting={waiting} isListed />
    </section>
  );
}

/** A card for each group of calls that wait together. */
export function Reviews({ holds, waiting, isListed = false }: ReviewsProps): JSX.Element[] {
  return useReviews(holds, waiting, isListed).map((props) => {
    const first = props.rows[0]!;
    if (props.rows.length === 1 && !first.planned)
      return <HeldCard key={rowKey(first)} row={first} {...props} />;
    return <BatchReview key={first.batch} {...props} />;
  });
}

/** Calls that were held together, or a script's coming writes, as one table. What is unticked is declined. */
function BatchReview(props: ReviewProps): JSX.Element {
  const { rows, isPaused, mark } = props;
  const [opened, setOpened] = useState<string>();
  const { tool, batch: id } = rows[0]!;
  const batch = readBatch(rows);
  const isAllTicked = rows.every(({ marks }) => marks.isTicked);
  const [drawn, rest] = [rows.slice(0, mostOnCard), rows.slice(mostOnCard)];
  const columns = sharedColumns(drawn);
  const openTab = (): unknown => send({ type: "open-review", batch: id });

  return (
    <section class="card held warning" aria-label={batch.title} data-landmark="holds" tabIndex={-1}>
      <header>
        <Icon name="shield" />
        <h3>{batch.title}</h3>
        <Button look="link" isPaused={isPaused} onPress={() => mark(rows, { isTicked: !isAllTicked })}>
          {isAllTicked ? "Untick all" : "Tick all"}
        </Button>
      </header>
      <p>
        <Button look="link" onPress={openTab}>
          Open in a tab
        </Button>{" "}
        <span class="muted">to sort and add up.</span>
      </p>
      <BatchNotes {...props} batch={batch} />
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
        {drawn.map((row) => (
          <BatchRow
            key={rowKey(row)}
            {...props}
            row={row}
            columns={columns}
            batch={batch}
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
        <Verdict {...props} batch={batch} hidesSent={rest.some(batch.isSent)} isPinned>
          <CutOffWarning batch={batch} />
          {rest.length > 0 && (
            <p class="repeat warning">
              This card leaves out {count(rest.length, "row")}.{" "}
              <Button look="link" onPress={openTab}>
                See and approve them in a tab
              </Button>
            </p>
          )}
        </Verdict>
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
  row: HoldRow;
  columns: string[] | undefined;
  batch: Batch;
  isOpen: boolean;
  onToggle: () => void;
}

function BatchRow(props: RowProps): JSX.Element {
  const { row, columns, batch, isOpen, isPaused, mark, onToggle } = props;
  const { tool, planned, marks } = row;
  const { isTicked, fault } = marks;
  const args = marks.args ?? row.args;
  // The diff shows the proposed arguments, so it is hidden once they are edited.
  const change = marks.args ? undefined : row.change;
  return (
    <tbody class={batch.isSent(row) || isOpen ? undefined : "unticked"}>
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
                  label={
                    isOpen
                      ? "Back to the list"
                      : `${row.remoteHost === undefined ? "Edit or answer" : "Answer"} this call alone`
                  }
                  expanded={isOpen}
                  onPress={onToggle}
                />
              )}
            </div>
          </td>
        )}
      </tr>
      <tr class="more">
        <td colSpan={1 + (columns?.length ?? 1)}>
          <div class="stack">{isOpen ? <HeldCall {...props} /> : <RowNotes row={row} batch={batch} />}</div>
        </td>
      </tr>
    </tbody>
  );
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
