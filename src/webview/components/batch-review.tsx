import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Hold } from "../../core/approval";
import { count, oneLine, withoutControls } from "../../core/text";
import { setFollowing } from "../navigation";
import { declineWith, ReasonInput, useAnswering } from "./answering";
import { BatchRow, sharedColumns } from "./batch-row";
import { Button, Icon, Refusal } from "./controls";

/** Calls that were held together, or a script's coming writes, as one table. What is unticked is declined. */
export function BatchReview({ holds, byHand }: { holds: Hold[]; byHand: boolean }): JSX.Element {
  const [choices, setChoices] = useState<ReadonlyMap<string, boolean>>(new Map());
  const [opened, setOpened] = useState<string>();
  const [reason, setReason] = useState("");
  const { error, answer } = useAnswering();
  const { planned, tool, reasons } = holds[0]!;
  const ticked = new Set(holds.filter((hold) => choices.get(rowKey(hold)) ?? !mayRepeat(hold)));
  const unticked = holds.length - ticked.size;
  const sharedReasons = reasons.filter((one) => holds.every((hold) => hold.reasons.includes(one)));
  const columns = sharedColumns(holds);

  function choose(chosen: Hold[], tick: boolean): void {
    setChoices(new Map([...choices, ...chosen.map((hold) => [rowKey(hold), tick] as const)]));
  }

  function approveOnly(approved: Set<Hold>): Promise<void> {
    return answer(
      holds.map((hold) => ({
        hold: hold.id,
        answer: approved.has(hold) ? { kind: "approve" } : declineWith(reason),
      })),
    );
  }

  const title = `${count(holds.length, planned ? "write" : "call")} to review`;
  return (
    <section class="card held warning" aria-label={title} data-landmark="holds" tabIndex={-1}>
      <header>
        <Icon name="shield" />
        <h3>{title}</h3>
        <Button look="link" onPress={() => choose(holds, unticked > 0)}>
          {unticked > 0 ? "Tick all" : "Untick all"}
        </Button>
      </header>
      {sharedReasons.length > 0 && <p class="muted">For each: {withoutControls(sharedReasons.join(" "))}</p>}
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
        {holds.map((hold) => (
          <BatchRow
            key={hold.id}
            hold={hold}
            columns={columns}
            ownReasons={hold.reasons.filter((one) => !sharedReasons.includes(one))}
            isTicked={ticked.has(hold)}
            isOpen={opened === hold.id}
            onTick={(tick) => choose([hold], tick)}
            onToggle={() => {
              setFollowing(false);
              setOpened(opened === hold.id ? undefined : hold.id);
            }}
          />
        ))}
      </table>
      {/* Hidden while one call is open, since its edits would not be part of approving them all. */}
      {!holds.some(({ id }) => id === opened) && (
        <div class={columns ? "verdict pinned" : "verdict"}>
          <Refusal error={error} />
          <div class="actions">
            <Button look="primary" disabled={ticked.size === 0} onPress={() => approveOnly(ticked)}>
              {unticked > 0 ? `Approve ${ticked.size}, decline ${unticked}` : `Approve all ${holds.length}`}
            </Button>
            <Button onPress={() => approveOnly(new Set())}>Decline all</Button>
          </div>
          {!byHand && <ReasonInput reason={reason} onChange={setReason} />}
        </div>
      )}
    </section>
  );
}

/** By call where there is one, so that a choice outlasts its hold being replaced. */
function rowKey({ planned, id, call }: Hold): string {
  return planned ? id : call;
}

/** A possible repeat is approved only by ticking it. */
function mayRepeat({ repeats, planned }: Hold): boolean {
  return repeats.length > 0 || planned?.repeatsRow === true;
}
