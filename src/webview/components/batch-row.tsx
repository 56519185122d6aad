import type { JSX } from "preact";
import type { Hold } from "../../core/approval";
import { oneLine, showJson, withoutControls } from "../../core/text";
import type { Args } from "../../core/tool";
import { Repeats } from "./answering";
import { ChangeDiff } from "./change-diff";
import { Button, Icon } from "./controls";
import { Decision } from "./held-card";

const mostColumns = 3;
const longestCell = 40;

/** The arguments' names, where a script's writes are alike and short enough to share columns. */
export function sharedColumns(holds: Hold[]): string[] | undefined {
  const { tool, args, planned } = holds[0]!;
  const names = Object.keys(args);
  const fits = (hold: Hold): boolean =>
    hold.tool === tool &&
    Object.keys(hold.args).length === names.length &&
    names.every((name) => Object.hasOwn(hold.args, name) && showJson(hold.args[name]).length <= longestCell);
  const areHeadings = names.length > 0 && names.length <= mostColumns && names.every(isPlainName);
  return planned && areHeadings && holds.every(fits) ? names : undefined;
}

interface RowProps {
  hold: Hold;
  columns: string[] | undefined;
  ownReasons: string[];
  isTicked: boolean;
  isOpen: boolean;
  onTick: (tick: boolean) => void;
  onToggle: () => void;
}

export function BatchRow(props: RowProps): JSX.Element {
  const { hold, columns, ownReasons, isTicked, isOpen, onTick, onToggle } = props;
  const { id, tool, args, planned, repeats, change } = hold;
  const hasMore = isOpen || ownReasons.length > 0 || repeats.length > 0 || change !== undefined;
  return (
    <tbody class={isTicked || isOpen ? undefined : "unticked"}>
      <tr>
        <td class="tick">
          <input
            type="checkbox"
            aria-label={oneLine(`${tool} ${showJson(args)}`, 500)}
            checked={isTicked}
            onChange={() => onTick(!isTicked)}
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
                {!isOpen && !change && <InlineArgs args={args} />}
              </span>
              {!planned && (
                <Button
                  look="icon"
                  label={isOpen ? "Back to the list" : "Edit or answer this call alone"}
                  expanded={isOpen}
                  onPress={onToggle}
                >
                  <Icon name={isOpen ? "chevron-up" : "chevron-down"} />
                </Button>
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
                <Decision hold={hold} />
              ) : (
                <>
                  {ownReasons.length > 0 && (
                    <p class={planned?.repeatsRow ? "repeat bad" : "muted"}>
                      {withoutControls(ownReasons.join(" "))}
                    </p>
                  )}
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
