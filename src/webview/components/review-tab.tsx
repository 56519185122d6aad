// One review at the full width of the editor. Its ticks are those of its card.
import type { JSX } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { mayRepeat } from "../../core/approval";
import { count, oneLine } from "../../core/text";
import type { ListedHold, Waiting } from "../protocol";
import { columnsOf, matcher, sorted, totalsOf, type Column, type Total } from "../review-table";
import { BatchNotes, CutOffWarning, readBatch, RowNotes, useReviews, Verdict, type Batch } from "./batch";
import { Button, isComposing, IsConfigFaulty } from "./controls";
import { Fields } from "./fields";
import type { ReviewProps, HoldRow } from "./held-card";
import { ReviewGrid, type RowSelection } from "./review-grid";

const mostTotals = 12;

interface TabProps {
  holds: ListedHold[];
  waiting: Waiting;
  isFaulty: boolean;
}

export function ReviewTab({ holds, waiting, isFaulty }: TabProps): JSX.Element {
  const [review] = useReviews(holds, waiting, false);
  return (
    <IsConfigFaulty.Provider value={isFaulty}>
      <main class="review-tab">
        {isFaulty && (
          <p class="repeat bad">Nothing runs until the configuration is mended. Held calls wait.</p>
        )}
        {review ? <Review {...review} holds={holds} /> : <h1>Nothing in this review is waiting any more.</h1>}
      </main>
    </IsConfigFaulty.Provider>
  );
}

function Review(props: ReviewProps & Pick<TabProps, "holds">): JSX.Element {
  const { rows, holds, isPaused, mark } = props;
  const [filter, setFilter] = useState("");
  const [order, setOrder] = useState({ kind: "position", title: "#", isDescending: false });
  const [chosen, setChosen] = useState<RowSelection>({ current: -1, anchor: -1 });
  const filterBox = useRef<HTMLInputElement>(null);
  const batch = useMemo(() => readBatch(rows), [rows]);

  // A tick changes no cell, so it costs no new sorting.
  const edits = useMemo(
    () => JSON.stringify(rows.flatMap(({ id, marks }) => (marks.args ? [id, marks.args] : []))),
    [rows],
  );
  const columns = useMemo(() => {
    const listed = rows.map((row) => ({
      hold: row,
      args: row.marks.args ?? row.args,
      isEdited: !!row.marks.args,
    }));
    return columnsOf(listed, batch.sharedReasons);
  }, [holds, rows.length, edits]);
  const column =
    columns.find(({ kind, title }) => kind === order.kind && title === order.title) ?? columns[0]!;
  const sorting = { column, isDescending: order.isDescending };
  const all = useMemo(() => sorted(sorting), [column, order]);
  const shown = useMemo(() => all.filter(matcher(columns, filter)), [all, filter]);
  const sent = useMemo(() => [...rows.keys()].filter((at) => batch.isSent(rows[at]!)), [batch]);
  // Approve leaves a row waiting if it needs a second person.
  const approved = useMemo(() => sent.filter((at) => !rows[at]!.whyNotApprove), [sent]);
  const totals = useMemo(() => totalsOf(columns, approved), [columns, approved]);
  const hidden = useMemo(() => {
    const inTable = new Set(shown);
    return sent.flatMap((at) => (inTable.has(at) ? [] : rows[at]!));
  }, [shown, sent]);
  const selection = shown.includes(chosen.current)
    ? chosen
    : { current: shown[0] ?? -1, anchor: shown[0] ?? -1 };
  const repeats = sent.filter((at) => mayRepeat(rows[at]!)).length;
  const faulty = rows.findIndex(({ marks }) => marks.isTicked && marks.fault);

  function sortBy(next: Column): void {
    setOrder({ kind: next.kind, title: next.title, isDescending: next === column && !order.isDescending });
  }

  function goToFilter(event: KeyboardEvent): void {
    const isTyping = (event.target as Element).matches('input[type="text"]');
    if (event.key !== "/" || isTyping) return;
    event.preventDefault();
    filterBox.current?.select();
  }

  return (
    <div class="review warning" onKeyDown={goToFilter}>
      <header>
        <h1>
          {batch.title}{" "}
          {!columns.some(({ kind }) => kind === "tool") && <code>{oneLine(rows[0]!.tool, 100)}</code>}
        </h1>
        <span class="muted" role="status">
          {shown.length < rows.length &&
            `${shown.length.toLocaleString("en")} of ${count(rows.length, "row")} shown`}
        </span>
        <input
          ref={filterBox}
          type="text"
          aria-label="Filter"
          placeholder={`Filter by words${exampleFilter(columns)}`}
          spellcheck={false}
          value={filter}
          onInput={({ currentTarget }) => setFilter(currentTarget.value)}
          onKeyDown={(event) => {
            if (isComposing(event)) return;
            if (event.key === "Escape") setFilter("");
            if (event.key === "Enter" || event.key === "ArrowDown")
              document.querySelector<HTMLElement>(".grid")?.focus();
          }}
        />
      </header>
      <BatchNotes {...props} batch={batch} />
      {/* Above the table, where the editor's notifications do not cover it. */}
      <div class="deciding">
        <Totals totals={totals} sent={approved.length} />
        <div class="verdict">
          <Verdict {...props} batch={batch} hidesSent={hidden.length > 0} />
        </div>
      </div>
      {hidden.length > 0 && (
        <div class="repeat warning" role="status">
          <p>
            The filter hides {count(hidden.length, "ticked row")}. Only rows that are shown can be approved.{" "}
            <Button look="link" onPress={() => setFilter("")}>
              Clear the filter
            </Button>{" "}
            or{" "}
            <Button look="link" isPaused={isPaused} onPress={() => mark(hidden, { isTicked: false })}>
              untick the hidden rows
            </Button>
            .
          </p>
        </div>
      )}
      <div class="sheet">
        <ReviewGrid
          {...{ rows, isPaused, mark, columns, shown, sorting, selection }}
          arrangement={JSON.stringify([order, filter])}
          isSent={batch.isSent}
          onSort={sortBy}
          onSelect={setChosen}
        />
        <Details row={rows[selection.current]} position={selection.current} batch={batch} />
      </div>
      {/* Below the table, so that no row moves under the pointer when one of these comes or goes. */}
      <CutOffWarning batch={batch} />
      {repeats > 0 && <p class="repeat bad">{count(repeats, "ticked row")} may repeat an earlier call.</p>}
      {faulty >= 0 && (
        <p class="repeat bad">The edit of row {faulty + 1} cannot be sent. Mend it on its card.</p>
      )}
      <p id="grid-help" class="muted">
        Space ticks, Shift takes a range, and / filters. A value that ends in … is whole in its row's details.
        Sorting does not change the order of sending.
      </p>
    </div>
  );
}

function exampleFilter(columns: Column[]): string {
  const numbers = columns.find(({ kind, isNumeric }) => kind === "argument" && isNumeric);
  return numbers ? `, or ${numbers.title}>100` : "";
}

function Totals({ totals, sent }: { totals: Total[]; sent: number }): JSX.Element {
  return (
    <ul class="totals" aria-label="Totals of what would be sent">
      <li>
        <span class="muted">To be sent</span> <strong>{count(sent, "row")}</strong>
      </li>
      {totals.slice(0, mostTotals).map(({ label, sum }) => (
        <li key={label}>
          <span class="muted">Total {oneLine(label, 80)}</span> <strong>{sum}</strong>
        </li>
      ))}
      {totals.length > mostTotals && (
        <li class="muted">{count(totals.length - mostTotals, "more total")} not shown</li>
      )}
    </ul>
  );
}

/** The current row, with nothing cut. */
function Details({ row, position, batch }: { row?: HoldRow; position: number; batch: Batch }): JSX.Element {
  return (
    <section key={row?.id} class="details stack" aria-label="Details" tabIndex={0}>
      {row ? (
        <>
          <h2>
            Row {position + 1} <code>{oneLine(row.tool, 100)}</code>
          </h2>
          {batch.cutOff.has(row) && <p class="repeat warning">The script ends before this write.</p>}
          <RowNotes row={row} batch={batch} />
          {!row.marks.fault && <Fields args={row.marks.args ?? row.args} />}
        </>
      ) : (
        <p class="muted">No row matches the filter.</p>
      )}
    </section>
  );
}
