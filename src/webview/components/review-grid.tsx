// The table of the review tab. It draws only the rows that are in sight.
import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { mayRepeat } from "../../core/approval";
import { shorten } from "../../core/text";
import type { Column, Sorting } from "../review-table";
import { Icon } from "./controls";
import { Exact } from "./fields";
import type { ReviewProps, HoldRow } from "./held-card";

const rowHeight = 26;
/** Drawn beyond each edge, so that quick scrolling shows no gap. */
const spareRows = 10;
/** In characters. Text narrows to `narrowest` before the table scrolls sideways. */
const narrowest = 14;
const widest = 60;

/** Rows by their position in the review, which neither sorting nor a filter changes. */
export interface RowSelection {
  current: number;
  /** The other end of the range. */
  anchor: number;
}

interface GridProps extends Pick<ReviewProps, "rows" | "isPaused" | "mark"> {
  columns: Column[];
  /** The positions of the rows that pass the filter, as they are sorted. */
  shown: number[];
  isSent: (row: HoldRow) => boolean;
  sorting: Sorting;
  onSort: (column: Column) => void;
  /** Changes when the user sorts or filters, which leads back to the first row. */
  arrangement: string;
  selection: RowSelection;
  onSelect: (selection: RowSelection) => void;
}

export function ReviewGrid(props: GridProps): JSX.Element {
  const { rows, columns, shown, isSent, isPaused, mark, selection, onSelect } = props;
  const scroller = useRef<HTMLDivElement>(null);
  const [top, setTop] = useState(0);
  const [height, setHeight] = useState(0);
  const template = useMemo(() => ["46px", ...columns.map(widthOf)].join(" "), [columns]);
  useLayoutEffect(() => {
    const element = scroller.current!;
    const observer = new ResizeObserver(() => setHeight(element.clientHeight));
    observer.observe(element);
    setHeight(element.clientHeight);
    // Only once the editor has given this page the focus, or the table would take keys meant for a file.
    const takeFocus = (): void => {
      if (document.hasFocus() && document.activeElement === document.body) element.focus();
    };
    takeFocus();
    window.addEventListener("focus", takeFocus);
    return () => {
      observer.disconnect();
      window.removeEventListener("focus", takeFocus);
    };
  }, []);
  useLayoutEffect(() => {
    scroller.current!.scrollTop = 0;
    // A range that was kept would now take in other rows.
    onSelect({ current: -1, anchor: -1 });
  }, [props.arrangement]);

  // From here on, a row goes by its line in the table.
  const current = shown.indexOf(selection.current);
  const anchor = shown.includes(selection.anchor) ? shown.indexOf(selection.anchor) : current;
  const inSight = Math.max(1, Math.floor(height / rowHeight) - 1);
  const first = Math.max(0, Math.min(top, shown.length - inSight) - spareRows);
  const lines = shown.slice(first, first + inSight + 2 * spareRows).map((_, offset) => first + offset);
  // A screen reader follows the current row, so that stays in the page wherever the table is scrolled.
  if (current >= 0 && !lines.includes(current)) lines[current < first ? "unshift" : "push"](current);

  function select(wanted: number, isExtending: boolean): void {
    const line = Math.max(0, Math.min(shown.length - 1, wanted));
    onSelect({ current: shown[line]!, anchor: shown[isExtending ? anchor : line]! });
    const element = scroller.current!;
    const lowest = (line + 2) * rowHeight - element.clientHeight;
    element.scrollTop = Math.min(line * rowHeight, Math.max(element.scrollTop, lowest));
  }

  function tick(from: number, to: number, isTicked: boolean): void {
    const range = shown.slice(Math.min(from, to), Math.max(from, to) + 1).map((at) => rows[at]!);
    const changing = range.filter(({ marks }) => marks.isTicked !== isTicked);
    if (!isPaused && changing.length > 0) mark(changing, { isTicked });
  }

  function onKeyDown(event: KeyboardEvent): void {
    if (event.target !== event.currentTarget || current < 0) return;
    const moves: Record<string, number> = {
      ArrowUp: current - 1,
      ArrowDown: current + 1,
      PageUp: current - inSight,
      PageDown: current + inSight,
      Home: 0,
      End: shown.length - 1,
    };
    if (event.key in moves) select(moves[event.key]!, event.shiftKey);
    else if (event.key === " ") {
      select(current, true);
      tick(anchor, current, !rows[selection.current]!.marks.isTicked);
    } else return;
    event.preventDefault();
  }

  function onClick(event: MouseEvent, line: number): void {
    select(line, event.shiftKey);
    scroller.current!.focus({ preventScroll: true });
    if (!(event.target instanceof HTMLInputElement)) return;
    if (isPaused) event.preventDefault();
    tick(event.shiftKey ? anchor : line, line, !rows[shown[line]!]!.marks.isTicked);
  }

  const ticked = shown.filter((at) => rows[at]!.marks.isTicked).length;
  return (
    <div
      ref={scroller}
      class="grid"
      role="grid"
      aria-label="Calls"
      aria-describedby="grid-help"
      aria-rowcount={shown.length + 1}
      aria-multiselectable
      aria-activedescendant={current < 0 ? undefined : `row-${selection.current}`}
      tabIndex={0}
      style={{ "--columns": template, "--row": `${rowHeight}px` }}
      onScroll={({ currentTarget }) => setTop(Math.floor(currentTarget.scrollTop / rowHeight))}
      onKeyDown={onKeyDown}
    >
      <div role="rowgroup" style={{ height: `${(shown.length + 1) * rowHeight}px` }}>
        <div class="headings" role="row" aria-rowindex={1}>
          <div role="columnheader">
            <span class="unseen">Approve</span>
            <input
              type="checkbox"
              aria-label="Tick the rows that are shown"
              aria-disabled={isPaused || undefined}
              checked={ticked > 0 && ticked === shown.length}
              indeterminate={ticked > 0 && ticked < shown.length}
              onClick={(event) => (isPaused || shown.length === 0) && event.preventDefault()}
              onChange={() => tick(0, shown.length - 1, ticked < shown.length)}
            />
          </div>
          {columns.map((column) => (
            <Heading key={column.kind + column.title} column={column} {...props} />
          ))}
        </div>
        {lines.map((line) => {
          const at = shown[line]!;
          const row = rows[at]!;
          return (
            <div
              key={row.id}
              id={`row-${at}`}
              class={`${isSent(row) ? "" : "unsent"} ${line === current ? "current" : ""}`}
              role="row"
              aria-rowindex={line + 2}
              aria-selected={line >= Math.min(anchor, current) && line <= Math.max(anchor, current)}
              style={{ top: `${(line + 1) * rowHeight}px` }}
              onClick={(event) => onClick(event, line)}
            >
              <div role="gridcell" class="bad">
                <input
                  type="checkbox"
                  tabIndex={-1}
                  aria-label={`Row ${at + 1}`}
                  aria-disabled={isPaused || undefined}
                  checked={row.marks.isTicked}
                />
                {(mayRepeat(row) || row.marks.fault) && <Icon name="warning" />}
              </div>
              {columns.map((column) => (
                <div key={column.kind + column.title} role="gridcell" class={lookOf(column)}>
                  <Exact text={shorten(column.cells[at]!, 300)} />
                </div>
              ))}
            </div>
          );
        })}
      </div>
    </div>
  );
}

function Heading({ column, sorting, onSort }: GridProps & { column: Column }): JSX.Element {
  const isSorted = sorting.column === column;
  const direction = sorting.isDescending ? "descending" : "ascending";
  return (
    <div role="columnheader" class={lookOf(column)} aria-sort={isSorted ? direction : undefined}>
      <button type="button" title={`Sort by ${column.title}`} onClick={() => onSort(column)}>
        <Exact text={column.title} />
        {isSorted && <Icon name={sorting.isDescending ? "arrow-down" : "arrow-up"} />}
      </button>
    </div>
  );
}

function lookOf({ kind, isNumeric }: Column): string {
  return isNumeric ? `${kind} numeric` : kind;
}

/** Every row is a grid of its own, so no width may depend on a row's content. A number is never narrowed. */
function widthOf({ title, cells, isNumeric }: Column): string {
  const longest = cells.reduce((most, { length }) => Math.max(most, length), title.length + 4);
  const full = Math.min(longest, widest) + 3;
  return isNumeric || full <= narrowest ? `${full}ch` : `minmax(${narrowest}ch, ${full}ch)`;
}
